"""Agglomerative trees, as scipy's linkage matrices: building, cutting and comparing them."""

from __future__ import annotations

import numpy as np
from scipy.cluster import hierarchy

from exprmap._utils.checks import one_of
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import listed
from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.cluster.kmeans import KMEANS_METRICS
from exprmap.core.groups import largest_first
from exprmap.core.neighbors.distances import between, prepare

LINKAGES = ("average", "complete", "single", "ward")

_UNTANGLING_ROUNDS = 4


class NoDistanceError(ValueError):
    """Two ``rows`` share too few values to be compared."""

    def __init__(self, pair: int, n_items: int) -> None:
        ends = np.cumsum(np.arange(n_items - 1, 0, -1))
        first = int(np.searchsorted(ends, pair, side="right"))
        self.rows = [first, int(n_items - (ends[first] - pair))]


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
    n, profiles = len(x), prepare(x, metric)
    pairs = np.empty(n * (n - 1) // 2)

    def fill(_: None, rows: slice) -> None:
        block = between(profiles[rows], profiles[rows.start :])
        upper = block[np.arange(block.shape[1]) > np.arange(len(block))[:, None]]
        start = rows.start * (2 * n - rows.start - 1) // 2
        pairs[start : start + len(upper)] = upper

    for _ in run_tasks(fill, None, profiles.row_blocks(n), n_jobs=n_jobs, description="Distances"):
        pass
    return pairs


def build_tree(x: np.ndarray, metric: str, linkage: str, n_jobs: int | None = None) -> np.ndarray:
    """Join the rows of ``x``, all of which are ``comparable``."""
    pairs = pair_distances(x, metric, n_jobs)
    if np.isnan(pairs.max()):
        raise NoDistanceError(int(np.isnan(pairs).argmax()), len(x))
    if linkage == "ward" and metric != "euclidean":
        # Ward's method needs Euclidean distances, and these are the squares of some.
        np.sqrt(pairs, out=pairs)
    return hierarchy.linkage(pairs, linkage)


def cut(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Undo the last joins, so that exactly ``n_clusters`` remain even where heights tie."""
    steps = np.arange(len(tree), dtype=float)
    return largest_first(hierarchy.fcluster(tree, n_clusters, "maxclust_monocrit", monocrit=steps))


def leaf_positions(tree: np.ndarray) -> np.ndarray:
    """Return each item's place along the drawn tree, from 0."""
    return np.argsort(hierarchy.leaves_list(tree))


def _heights_between_leaves(tree: np.ndarray) -> np.ndarray:
    """Return the height at which each leaf joins the next one."""
    n = len(tree) + 1
    last = np.append(leaf_positions(tree), np.empty(n - 1, int))
    heights = np.empty(n - 1)
    for step, (left, right) in enumerate(tree[:, :2].astype(int)):
        heights[last[left]], last[n + step] = tree[step, 2], last[right]
    return heights


def cophenetic_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate the heights at which two trees join each pair, one item's pairs at a time."""
    n = len(first) + 1
    trees = []
    for tree in (first, second):
        sizes = np.append(np.ones(n), tree[:, 3])[tree[:, :2].astype(int)]
        mean = np.average(tree[:, 2], weights=sizes.prod(axis=1))
        if np.ptp(tree[:, 2]) <= 1e-12 * mean:
            return np.nan
        trees.append((leaf_positions(tree), _heights_between_leaves(tree) - mean))
    products, rows, along = np.zeros((2, 2)), np.empty((2, n)), np.empty(n)
    for item in range(n):
        checkpoint()
        for row, (positions, heights) in zip(rows, trees, strict=True):
            # Two leaves join at the greatest height that lies between them.
            place = positions[item]
            along[place] = 0
            along[place + 1 :] = np.maximum.accumulate(heights[place:])
            along[:place] = np.maximum.accumulate(heights[:place][::-1])[::-1]
            row[:] = along[positions]
        products += rows @ rows.T
    return float(np.clip(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1]), -1, 1))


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
