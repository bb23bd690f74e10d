"""Dense neighbour graphs of a few hundred points, their spectra and their Louvain communities."""

from __future__ import annotations

import numpy as np

from exprmap._utils.jit import kernel
from exprmap.core.embedding.eigen import leading_eigenpairs
from exprmap.core.preprocess.scaling import unit_rows

# Sizes of a neighbourhood, in units of the square root of the number of points, times `reach`.
_SCALES = (0.7, 1.0, 1.4, 2.0)


def neighbor_ranks(points: np.ndarray) -> np.ndarray:
    """Rank all points from each one, itself at 0: by distance, and by angle. 2 x n x n."""
    n = len(points)
    ranks = np.empty((2, n, n), np.int16)
    for rank, rows in zip(ranks, (points, unit_rows(points)), strict=True):
        products = rows @ rows.T
        halves = products.diagonal() / 2
        farness = (halves - products + halves[:, None]).astype(np.float32)
        np.fill_diagonal(farness, -np.inf)
        places = farness.argsort(axis=1) + np.arange(0, n * n, n)[:, None]
        rank.reshape(-1)[places] = np.arange(n, dtype=np.int16)
    return ranks


def _sizes(n_points: int, reach: float) -> np.ndarray:
    return np.clip(np.round(reach * np.sqrt(n_points) * np.array(_SCALES)), 2, n_points - 1)


def mutual_graph(ranks: np.ndarray, reach: float) -> np.ndarray:
    """Link points by how early each comes among the other's neighbours, which reduces hubness."""
    n = ranks.shape[1]
    decay = np.exp(-np.arange(2 * n)[:, None] / _sizes(n, reach)).mean(axis=1)
    # The floor keeps float32 away from its slow subnormal numbers.
    weights = np.maximum(decay, 1e-12).astype(np.float32)
    weights[0] = 0
    return sum(weights.take(rank + rank.T) for rank in ranks)  # type: ignore[return-value]


def shared_graph(ranks: np.ndarray, reach: float) -> np.ndarray:
    """Link points by the Jaccard index of their smallest neighbourhoods."""
    size = int(_sizes(ranks.shape[1], reach)[0])
    graph = np.zeros(ranks.shape[1:], np.float32)
    for rank in ranks:
        near = (rank < size).astype(np.float32)
        shared = near @ near.T
        graph += shared / (2 * size - shared)
    np.fill_diagonal(graph, 0)
    return graph


def spectrum(graph: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading eigenpairs of a random walk. Each separate group gives a value near 1."""
    scale = np.maximum(graph.sum(axis=1), 1e-12) ** -0.5
    return leading_eigenpairs(graph * scale * scale[:, None], count)


def louvain(graph: np.ndarray) -> np.ndarray:
    """Maximise modularity by Louvain's method (Blondel et al. 2008), and return the codes."""
    codes = np.arange(len(graph))
    while True:
        # The best linked nodes move first, so neither a seed nor the order of rows matters.
        moved = _move_nodes(graph, np.argsort(-graph.sum(axis=1), kind="stable"))
        groups, merged = np.unique(moved, return_inverse=True)
        if len(groups) == len(graph):
            return codes
        codes = merged[codes]
        members = np.eye(len(groups), dtype=graph.dtype)[merged]
        graph = members.T @ graph @ members


@kernel()
def _move_nodes(graph: np.ndarray, order: np.ndarray) -> np.ndarray:
    n = len(graph)
    codes, degrees, links = np.arange(n), np.zeros(n), np.zeros(n)
    for i in range(n):
        for j in range(n):
            degrees[i] += graph[i, j]
    volumes, total = degrees.copy(), degrees.sum()
    moved = total > 0
    while moved:
        moved = False
        for i in order:
            links[:] = 0
            for j in range(n):
                if graph[i, j] > 0 and j != i:
                    links[codes[j]] += graph[i, j]
            own = best = int(codes[i])
            volumes[own] -= degrees[i]
            expected = degrees[i] / total
            # The margin keeps rounding from moving a node back and forth.
            gain = links[own] - expected * volumes[own] + 1e-6 * degrees[i]
            for group in range(n):
                if links[group] > 0 and links[group] - expected * volumes[group] > gain:
                    best, gain = group, links[group] - expected * volumes[group]
            codes[i] = best
            volumes[best] += degrees[i]
            moved |= best != own
    return codes
