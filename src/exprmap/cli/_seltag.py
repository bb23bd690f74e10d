"""SelTag's selection files and text report, for the ``som`` command."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from exprmap import io
from exprmap._axis import Axis, Items
from exprmap._axis.items import NOUNS
from exprmap._utils.messages import counted, inform, suggestion
from exprmap.io.internal import OtherFileError

if TYPE_CHECKING:
    from anndata import AnnData

_BREAKS_THE_TABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


def selected(adata: AnnData, path: Path, axis: Axis, samples_only: bool, any_source: bool) -> str:
    """Apply a selection file, and return the name of its column."""
    key = f"selected_{NOUNS[axis]}s"
    try:
        io.read_selection(adata, path, key, axis=axis, samples_only=samples_only, force=any_source)
    except OtherFileError as error:
        raise OtherFileError(error.problem, "add --any-source") from None
    if not getattr(adata, axis)[key].any():
        raise ValueError(f"The selection '{path}' is empty: it chooses no {NOUNS[axis]}s.")
    return key


def check_group(adata: AnnData, name: str) -> None:
    """Make sure that ``name`` is a group of samples with members."""
    groups: Mapping[str, np.ndarray] = adata.obs.select_dtypes(["bool", "boolean"])
    if name not in groups:
        raise ValueError(f"The data have no group '{name}'. {suggestion(name, groups)}")
    if not groups[name].any():
        raise ValueError(f"The group '{name}' is empty: it has no samples.")


def save_clusters(
    items: Items, clusters: np.ndarray, selections: Sequence[tuple[int, Path]]
) -> None:
    """Write the wanted clusters, given the cluster of every item on the axis."""
    for number, _ in selections:
        if number > clusters.max():
            raise ValueError(
                f"There is no cluster {number} to save: the map has "
                f"{counted(clusters.max(), 'cluster')}. No selection was written."
            )
    for number, path in selections:
        members = clusters == number
        comment = f"Cluster {number} of {clusters.max()} of a self-organizing map"
        io.write_selection(items.adata, path, members, axis=items.axis, comment=comment)
        inform(f"Wrote cluster {number}, with {counted(members.sum(), items.noun)}, to '{path}'.")


def report_clusters(items: Items, key: str) -> np.ndarray:
    """Return each item's cluster, counting only nodes with members from 1; 0 if unassigned."""
    return items.labels(key).codes.astype(np.int64) + 1


def report(items: Items, key: str, seconds: float) -> str:
    """Write out the map ``key`` for the selected ``items``, which must have a ``file_index``."""
    clusters, scores = report_clusters(items, key), items.column(f"{key}_score").to_numpy()
    sizes, totals = np.bincount(clusters), np.bincount(clusters, np.nan_to_num(scores))
    lines = [
        f"status=done [{seconds:.1f} sec]",
        f"Number of {items.noun} clusters obtained {len(sizes) - 1}.",
        "Cluster Sizes and Scores: ",
        *(f"Cluster {k}\t{sizes[k]}\t{totals[k] / sizes[k]:.4f}" for k in range(1, len(sizes))),
        f"List of selected {items.noun}s, their cluster indices and scores :",
        "No\tDataIndex\tName\tCluster\tScore",
    ]
    rows = zip(items.column("file_index"), items.names, clusters, scores, strict=True)
    for number, (position, name, cluster, score) in enumerate(rows, start=1):
        result = f"{cluster}\t{score:.4f}" if cluster else "NA\tNA"
        lines.append(f"{number}\t{position + 1}\t{_BREAKS_THE_TABLE.sub(' ', name)}\t{result}")
    return "\n".join(lines) + "\n"
