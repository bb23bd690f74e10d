"""The trees that tools store: of a consensus, and of hierarchical clustering."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, select, stored
from exprmap.core.cluster.trees import leaf_order, top_cuts, tree_lines
from exprmap.get._help import with_help

_SUFFIXES = {"expression": "", "map": "_map"}


def _clustered(adata: AnnData, key: str, axis: Axis) -> tuple[Items, np.ndarray]:
    """Return the items of a consensus, and the leaf of its tree, or row of its matrix, of each."""
    items = select(adata, axis=axis)
    leaves = items.kept_array(key, "leaf")[:, 0]
    clustered = ~np.isnan(leaves)
    return items.keep(clustered), leaves[clustered].astype(int)


def consensus_rows(adata: AnnData, key: str, axis: Axis) -> tuple[Items, np.ndarray]:
    """Return the items of a consensus, and the one that stands for each row of its matrix."""
    items, leaves = _clustered(adata, key, axis)
    return items, np.unique(leaves, return_index=True)[1]


@with_help
def consensus(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return each item's cluster from :func:`exprmap.tl.consensus`, at every level that holds.

    Returns
    -------
    pandas.DataFrame
        A row for each clustered item: ``name``, ``cluster`` and ``confidence``; then its cluster at
        each level, coarsest first, in columns such as ``level_2`` and ``level_7``.
    """
    key, entry = stored(adata, key, "consensus", allow_subset=True)
    items, leaves = _clustered(adata, key, entry["params"]["axis"])
    columns = {
        "name": items.names,
        "cluster": items.labels(key),
        "confidence": items.column(f"{key}_confidence").to_numpy(),
    }
    cuts = top_cuts(entry["linkage"], entry["tree"]["n_clusters"].max())
    for k, level in entry["tree"].groupby("n_clusters"):
        columns[f"level_{k}"] = pd.Categorical.from_codes(
            pd.Index(level["node"]).get_indexer(cuts[k - 1, leaves]),
            pd.Index(level["cluster"].tolist(), dtype=object),
        )
    return pd.DataFrame(columns)


@with_help
def consensus_matrix(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the share of votes that put each pair of items in one cluster.

    Where items were pooled into landmarks, one item stands for each landmark.

    Returns
    -------
    pandas.DataFrame
        A row for each ordered pair: ``first``, ``second`` and ``consensus``, in the tree's order.
    """
    key, entry = stored(adata, key, "consensus")
    items, rows = consensus_rows(adata, key, entry["params"]["axis"])
    order = leaf_order(entry["linkage"])
    names = np.asarray(items.names[rows[order]])
    pairs = {"first": np.repeat(names, len(names)), "second": np.tile(names, len(names))}
    shares = entry["matrix"][np.ix_(order, order)]
    return pd.DataFrame(pairs | {"consensus": shares.ravel().astype(float)})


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
    key, items, trees = _leaves(adata, key)
    table = pd.DataFrame({"name": items.names})
    for space, tree in trees.items():
        suffix = _SUFFIXES[space]
        table[f"position{suffix}"] = np.argsort(leaf_order(tree)) + 1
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
