"""Cuts, orders, compares and draws trees, which are scipy's linkage matrices.

Getters and plots load this module, so scipy's clustering is imported where it is needed.
"""

from __future__ import annotations

import numpy as np

from exprmap.core.groups import largest_first

# Putting like leaves side by side takes cubic time.
_MAX_PAIRS_TO_ORDER = 300 * 299 // 2
_UNTANGLING_ROUNDS = 4


def max_clusters(n_points: int) -> int:
    """Return the most clusters that are looked for."""
    return max(2, min(n_points // 2, int(2 * np.sqrt(n_points))))


def cut_nodes(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the node that holds each leaf once the last joins are undone, even if heights tie."""
    n = len(tree) + 1
    holder = np.arange(2 * n - 1)
    holder[tree[: n - n_clusters, :2].astype(int)] = np.arange(n, 2 * n - n_clusters)[:, None]
    # Each pass doubles the number of joins that a leaf has climbed.
    for _ in range(n.bit_length()):
        holder = holder[holder]
    return holder[:n]


def cut(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the codes of exactly ``n_clusters`` clusters."""
    return largest_first(cut_nodes(tree, n_clusters))


def top_cuts(tree: np.ndarray, n_levels: int) -> np.ndarray:
    """Return the node that holds each leaf, in a row for each of 1 to ``n_levels`` clusters."""
    cuts = [cut_nodes(tree, n_levels)]
    holder = np.arange(2 * len(tree) + 1)
    for step in range(len(tree) + 1 - n_levels, len(tree)):
        holder[int(tree[step, 0])] = holder[int(tree[step, 1])] = len(tree) + 1 + step
        cuts.append(holder[cuts[-1]])
    return np.array(cuts[::-1])


def branches(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of some cuts, and a row for each that marks its leaves."""
    leaves = np.zeros((2 * cuts.shape[1] - 1, cuts.shape[1]), bool)
    leaves[cuts, np.arange(cuts.shape[1])] = True
    nodes = np.flatnonzero(leaves.any(axis=1))
    return nodes, leaves[nodes]


def ordered_tree(pairs: np.ndarray, method: str) -> np.ndarray:
    """Return the linkage of condensed distances, with like leaves side by side if they are few."""
    from scipy.cluster.hierarchy import linkage

    return linkage(pairs, method, optimal_ordering=len(pairs) <= _MAX_PAIRS_TO_ORDER)


def leaf_order(tree: np.ndarray) -> np.ndarray:
    """List the leaves of a linkage from left to right."""
    from scipy.cluster.hierarchy import leaves_list

    return leaves_list(tree)


def leaf_positions(tree: np.ndarray) -> np.ndarray:
    """Return each item's place along the drawn tree, from 0."""
    return np.argsort(leaf_order(tree))


def tree_lines(tree: np.ndarray, leaf_places: np.ndarray | None = None) -> np.ndarray:
    """Return lines x 2 ends x (position, height). By default the leaves are at 1, 2, ..."""
    ranks = leaf_positions(tree)
    places = (ranks + 1.0 if leaf_places is None else leaf_places[ranks]).tolist()
    children = tree[:, :2].astype(int)
    for left, right in children.tolist():
        places.append((places[left] + places[right]) / 2)
    top = tree[:, 2]
    left, right = np.array(places)[children].T
    ends = [
        np.concatenate([left, right, left]),
        np.append(np.append(np.zeros(len(tree) + 1), top)[children.T], top),
        np.concatenate([left, right, right]),
        np.tile(top, 3),
    ]
    return np.column_stack(ends).reshape(-1, 2, 2)


def cophenetic_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate the heights at which two trees join each pair."""
    from scipy.cluster.hierarchy import cophenet

    if any(np.ptp(tree[:, 2]) <= 1e-12 * tree[:, 2].max() for tree in (first, second)):
        return np.nan
    # In place, as `np.corrcoef` would copy both tables.
    a, b = cophenet(first), cophenet(second)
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
