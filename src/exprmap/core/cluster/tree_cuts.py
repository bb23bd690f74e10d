"""The top of a tree: its cuts into 2, 3, ... clusters, and the clusters that occur in them."""

from __future__ import annotations

import numpy as np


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
