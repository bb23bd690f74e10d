"""The ``som`` command, with SelTag's options and its report."""

from __future__ import annotations

import math
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import exprmap as em
from exprmap._utils.messages import counted, inform, suggestion
from exprmap.cli._arguments import Data, check_outputs, grid_shape, inputs_of, with_shared_options

if TYPE_CHECKING:
    from anndata import AnnData

    from exprmap._axis import Axis, Items

# Also under their names in AnnData and SelTag.
_AXES = {"genes": "var", "var": "var", "samples": "obs", "fields": "obs", "obs": "obs"}
_BREAKS_THE_TABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


@with_shared_options
def som(
    data: Data,
    grid: Annotated[
        str | None, Option(metavar="ROWSxCOLS", help="The grid, such as 3x2. [default: by size]")
    ] = None,
    metric: Annotated[
        str,
        Option(
            metavar="NAME",
            help="euclidean, sqeuclidean, manhattan, chebyshev, pearson, spearman or kendall. "
            "The last three may have abs_ or anti_ before them.",
        ),
    ] = "pearson",
    iterations: Annotated[
        int | None,
        Option(min=1, help="Training steps of one item each, rounded up to whole passes."),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over all items. [default: by size]")
    ] = None,
    genes: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the genes to use.")
    ] = None,
    fields: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the samples to use.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="A group of the data file: the samples to use.")
    ] = None,
    samples_only: Annotated[
        bool, Option("--samples-only", help="--fields counts samples, not all declared fields.")
    ] = False,
    any_source: Annotated[
        bool, Option("--any-source", help="Apply selections made for a file of another name.")
    ] = False,
    axis: Annotated[str, Option(metavar="genes|samples", help="What to cluster.")] = "genes",
    layer: Annotated[
        str | None,
        Option(metavar="NAME", help="The layer to use; X takes values as they are."),
    ] = None,
    scale: Annotated[
        str, Option(metavar="none|zscore|minmax", help="How each item is scaled first.")
    ] = "none",
    method: Annotated[str, Option(metavar="online|batch", help="The training.")] = "online",
    topology: Annotated[
        str, Option(metavar="rectangular|hexagonal", help="The shape of the cells.")
    ] = "rectangular",
    toroidal: Annotated[bool, Option("--toroidal", help="Join the grid's opposite edges.")] = False,
    neighborhood: Annotated[
        str, Option(metavar="bubble|gaussian", help="How the winner's neighbours move.")
    ] = "bubble",
    restarts: Annotated[
        int | None, Option(min=1, help="Starts, of which the best is kept. [default: by size]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    jobs: Annotated[int | None, Option(help="Threads to use. [default: all cores]")] = None,
    save_cluster: Annotated[
        list[str] | None,
        Option(
            metavar="N=SEL.xml", help="Save cluster N of the report as a selection. Repeatable."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.h5ad", help="Save the data and the map."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace output files that exist.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Cluster genes or samples on a self-organizing map, and print SelTag's report."""
    from exprmap._axis import select
    from exprmap._axis.scale_check import why_unfit

    shape = grid_shape(grid)
    if axis.lower() not in _AXES:
        raise ValueError(f"--axis must be genes or samples, not '{axis}'.")
    if fields is not None and group is not None:
        raise ValueError("Pass --fields or --group, not both.")
    if iterations is not None and epochs is not None:
        raise ValueError("Pass --iterations or --epochs, not both.")
    if output is not None and output.suffix.lower() != ".h5ad":
        raise ValueError(f"--output must name an .h5ad file, not '{output}'.")
    selections = [_cluster_and_file(request) for request in save_cluster or []]
    inputs = [*inputs_of(data, reading), genes, fields]
    check_outputs([*(path for _, path in selections), output], inputs, force)

    adata = em.datasets.load(data, positions=True, **reading)
    chosen: dict[str, Any] = {"axis": _AXES[axis.lower()], "layer": layer, "mask_obs": group}
    if genes is not None:
        chosen["mask_var"] = _selected(adata, genes, "var", force=any_source)
    if fields is not None:
        chosen["mask_obs"] = _selected(
            adata, fields, "obs", samples_only=samples_only, force=any_source
        )
    groups = adata.obs.select_dtypes(["bool", "boolean"])
    if group is not None and group not in groups:
        raise ValueError(f"The data have no group '{group}'. {suggestion(group, groups)}")
    if group is not None and not groups[group].any():
        raise ValueError(f"The group '{group}' is empty: it has no samples.")
    if layer is None:
        everything = select(adata, axis=chosen["axis"])
        is_unfit = why_unfit(everything, everything.matrix(keep_sparse=True))
        chosen["layer"] = _normalized_layer(adata) if is_unfit else "X"
    items = select(adata, **chosen)
    started = time.perf_counter()
    em.tl.som(
        adata,
        shape,
        metric=metric,
        scale=scale,
        n_epochs=epochs if iterations is None else math.ceil(iterations / len(items)),
        method=method,
        topology=topology,
        toroidal=toroidal,
        neighborhood=neighborhood,
        n_restarts=restarts,
        rng=seed,
        n_jobs=jobs,
        **chosen,
    )
    key = items.key("som", None)
    # The files come first, as a reader such as `head` may close the output early.
    try:
        if output is not None:
            em.write(adata, output)
        _save_clusters(items.unmasked(), key, selections)
    finally:
        print(_report(items, key, time.perf_counter() - started))


def _cluster_and_file(request: str) -> tuple[int, Path]:
    found = re.fullmatch(r"\s*0*([1-9]\d*)\s*=(.+)", request)
    if not found:
        raise ValueError(
            f"--save-cluster must be a cluster's number and a file, such as 2=late.xml, "
            f"not '{request}'."
        )
    return int(found[1]), Path(found[2]).expanduser()


def _selected(adata: AnnData, path: Path, axis: Axis, **options: bool) -> str:
    """Apply a selection file, and return the name of its column."""
    nouns = "genes" if axis == "var" else "samples"
    try:
        key = em.io.read_selection(adata, path, f"selected_{nouns}", axis=axis, **options)
    except ValueError as error:
        # The command's own --force is about its outputs.
        raise ValueError(str(error).replace("set `force`", "add --any-source")) from None
    if not getattr(adata, axis)[key].any():
        raise ValueError(f"The selection '{path}' is empty: it chooses no {nouns}.")
    return key


def _normalized_layer(adata: AnnData) -> str:
    layer = "logcounts"
    while layer in adata.layers:
        layer += "_"
    em.pp.normalize(adata, key_added=layer)
    return layer


def _clusters(items: Items, key: str) -> Any:
    """Return each item's cluster, counting only nodes with members from 1; 0 if unassigned."""
    return items.labels(key).codes.astype(int) + 1


def _save_clusters(items: Items, key: str, selections: list[tuple[int, Path]]) -> None:
    clusters = _clusters(items, key)
    if absent := [number for number, _ in selections if number > clusters.max()]:
        raise ValueError(
            f"There is no cluster {absent[0]} to save: the map has "
            f"{counted(clusters.max(), 'cluster')}. No selection was written."
        )
    for number, path in selections:
        members = clusters == number
        comment = f"Cluster {number} of {clusters.max()} of a self-organizing map"
        em.io.write_selection(items.adata, path, members, axis=items.axis, comment=comment)
        inform(f"Wrote cluster {number}, with {counted(members.sum(), items.noun)}, to '{path}'.")


def _report(items: Items, key: str, seconds: float) -> str:
    """Write out the map ``key`` in SelTag's layout."""
    clusters, scores = _clusters(items, key), items.column(f"{key}_score")
    summary = scores.fillna(0).groupby(clusters).agg(["size", "mean"]).drop(0, errors="ignore")
    lines = [
        f"status=done [{seconds:.1f} sec]",
        f"Number of {items.noun} clusters obtained {len(summary)}.",
        "Cluster Sizes and Scores: ",
        *(f"Cluster {k}\t{size}\t{mean:.4f}" for k, size, mean in summary.itertuples()),
        f"List of selected {items.noun}s, their cluster indices and scores :",
        "No\tDataIndex\tName\tCluster\tScore",
    ]
    rows = zip(items.column("file_index"), items.names, clusters, scores, strict=True)
    for number, (position, name, cluster, score) in enumerate(rows, start=1):
        result = f"{cluster}\t{score:.4f}" if cluster else "NA\tNA"
        lines.append(f"{number}\t{position + 1}\t{_BREAKS_THE_TABLE.sub(' ', name)}\t{result}")
    return "\n".join(lines)
