"""The top of a tree: its cuts into 2, 3, ... clusters, and the clusters that occur in them."""

from __future__ import annotations

import numpy as np

from exprmap._utils.jit import kernel


def max_clusters(n_points: int) -> int:
    """Return the most clusters that are looked for."""
    return max(2, min(n_points // 2, int(2 * np.sqrt(n_points))))


@kernel()
def top_cuts(tree: np.ndarray, n_levels: int) -> np.ndarray:
    """Return the node that holds each leaf, in a row for each of 1 to ``n_levels`` clusters."""
    n = len(tree) + 1
    cuts = np.empty((n_levels, n), np.int64)
    for row in range(n_levels):
        holder = np.arange(2 * n - 1)
        for step in range(n - 2 - row, -1, -1):
            holder[int(tree[step, 0])] = holder[int(tree[step, 1])] = holder[n + step]
        for leaf in range(n):
            cuts[row, leaf] = holder[leaf]
    return cuts


def branches(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of some cuts, and a row for each that marks its leaves."""
    nodes = np.unique(cuts)
    members = np.zeros((len(nodes), cuts.shape[1]), bool)
    members[np.searchsorted(nodes, cuts), np.arange(cuts.shape[1])] = True
    return nodes, members
