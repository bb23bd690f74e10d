"""Agglomerative trees, as scipy's linkage matrices: building, cutting and comparing them."""

from __future__ import annotations

import numpy as np
from scipy.cluster import hierarchy

from exprmap._utils.checks import one_of
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import listed
from exprmap._utils.parallel import run_tasks
from exprmap.core.cluster.kmeans import KMEANS_METRICS
from exprmap.core.cluster.tree_cuts import cut_nodes
from exprmap.core.groups import largest_first
from exprmap.core.neighbors.distances import between, prepare

LINKAGES = ("average", "complete", "single", "ward")

_UNTANGLING_ROUNDS = 4


def check_linkage(linkage: str, metric: str, n_items: int) -> None:
    """Refuse a tree that has no meaning or cannot fit."""
    if one_of("linkage", linkage, LINKAGES) == "ward" and metric not in KMEANS_METRICS:
        raise ValueError(f"Ward's linkage needs one of {listed(KMEANS_METRICS)} as its `metric`.")
    # scipy works on a copy of the distances.
    require_memory(
        8.5 * n_items**2, f"A tree of {n_items:,} items", "Cluster a subset, with a mask."
    )


def pair_distances(x: np.ndarray, metric: str, n_jobs: int | None = None) -> np.ndarray:
    """Return the upper triangle of the distances, row by row, never holding the whole square."""
    profiles = prepare(x, metric)

    def upper(_: None, rows: slice) -> np.ndarray:
        block = between(profiles[rows], profiles[rows.start :])
        return block[np.arange(block.shape[1]) > np.arange(len(block))[:, None]]

    parts = profiles.row_blocks(len(x))
    found = run_tasks(upper, None, parts, n_jobs=n_jobs, description="Distances")
    return np.concatenate(list(found))


def build_tree(pairs: np.ndarray, metric: str, linkage: str) -> np.ndarray:
    """Join the items by their ``pair_distances``, which are overwritten."""
    if linkage == "ward" and metric != "euclidean":
        # Ward's method needs Euclidean distances, and these are the squares of some.
        np.sqrt(pairs, out=pairs)
    return hierarchy.linkage(pairs, linkage)


def cut(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the codes of exactly ``n_clusters`` clusters."""
    return largest_first(cut_nodes(tree, n_clusters))


def leaf_positions(tree: np.ndarray) -> np.ndarray:
    """Return each item's place along the drawn tree, from 0."""
    return np.argsort(hierarchy.leaves_list(tree))


def cophenetic_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate the heights at which two trees join each pair."""
    if any(np.ptp(tree[:, 2]) <= 1e-12 * tree[:, 2].max() for tree in (first, second)):
        return np.nan
    # In place, as `np.corrcoef` would copy both tables.
    a, b = hierarchy.cophenet(first), hierarchy.cophenet(second)
    a -= a.mean()
    b -= b.mean()
    return float(np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), -1, 1))


def untangle(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flip branches, which changes neither tree, so that both list the items in a like order."""
    for _ in range(_UNTANGLING_ROUNDS):
        second = _turned_toward(second, leaf_positions(first))
        first = _turned_toward(first, leaf_positions(second))
    return first, second


def _turned_toward(tree: np.ndarray, positions: np.ndarray) -> np.ndarray:
    tree = tree.copy()
    sums, sizes = positions.tolist(), [1] * len(positions)
    for step, (left, right) in enumerate(tree[:, :2].astype(int).tolist()):
        if sums[left] * sizes[right] > sums[right] * sizes[left]:
            tree[step, :2] = right, left
        sums.append(sums[left] + sums[right])
        sizes.append(sizes[left] + sizes[right])
    return tree
