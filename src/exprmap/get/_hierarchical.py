"""The trees of ``tl.hierarchical``, as lines and leaves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Items, select, stored
from exprmap.core.cluster.tree_lines import tree_lines
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData

_SUFFIXES = {"expression": "", "map": "_map"}


def _leaves(adata: AnnData, key: str | None) -> tuple[str, Items, dict[str, np.ndarray]]:
    """Return the items in the order of their leaf numbers, and each space's tree."""
    key, entry = stored(adata, key, "hierarchical")
    trees = {
        space: np.asarray(entry[f"linkage{suffix}"], float)
        for space, suffix in _SUFFIXES.items()
        if f"linkage{suffix}" in entry
    }
    items = select(adata, axis=entry["params"]["axis"])
    leaves = items.column(f"{key}_leaf").to_numpy(dtype=float, na_value=np.nan)
    order = np.argsort(leaves)[: np.isfinite(leaves).sum()]
    # Only a result without fingerprints can get here with other items than it was made on.
    n_leaves = len(trees["expression"]) + 1
    if not np.array_equal(leaves[order], np.arange(n_leaves)):
        raise ValueError(
            f"The trees of '{key}' join {n_leaves:,} {items.noun}s, and some of those have since "
            "been removed or repeated. Run tl.hierarchical again."
        )
    return key, items.keep(order), trees


@with_help
def dendrogram(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the lines that draw the trees of :func:`exprmap.tl.hierarchical`.

    Returns
    -------
    pandas.DataFrame
        A row for each straight line: its ``space`` (``"expression"`` or ``"map"``), from
        ``position`` and ``height`` to ``position_end`` and ``height_end``. Leaves are at 1, 2, ...
    """
    return lines_table(_leaves(adata, key)[2], "space")


@with_help
def tanglegram(adata: AnnData, color: str | None = None, *, key: str | None = None) -> pd.DataFrame:
    """Return each item's place in the trees of :func:`exprmap.tl.hierarchical`.

    Parameters
    ----------
    color
        An annotation column to add.

    Returns
    -------
    pandas.DataFrame
        A row for each item: ``name``; its ``position`` (from 1) and ``cluster`` in expression
        space; ``position_map`` and ``cluster_map`` if there is a tree on a map; and ``value`` if
        ``color`` is given.
    """
    from exprmap.core.cluster.hierarchy import leaf_positions

    key, items, trees = _leaves(adata, key)
    table = pd.DataFrame({"name": items.names})
    for space, tree in trees.items():
        suffix = _SUFFIXES[space]
        table[f"position{suffix}"] = leaf_positions(tree) + 1
        table[f"cluster{suffix}"] = items.labels(key + suffix)
    if color is not None:
        table["value"] = items.labels(select(adata, axis=items.axis, groupby=color).source)
    return table.sort_values("position", ignore_index=True)


def lines_table(trees: Mapping[str, np.ndarray | None], heading: str) -> pd.DataFrame:
    """List the lines that draw each tree, with its name in the column ``heading``."""
    lines = {name: tree_lines(tree) for name, tree in trees.items() if tree is not None}
    ends = np.concatenate([np.empty((0, 2, 2)), *lines.values()]).reshape(-1, 4)
    table = pd.DataFrame(ends, columns=["position", "height", "position_end", "height_end"])
    table.insert(0, heading, [name for name, part in lines.items() for _ in part])
    return table
