"""The methods that vote, each with its own number of clusters, and their neighbour graphs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from exprmap._utils.jit import kernel
from exprmap.core.cluster.tree_cuts import cut_nodes, max_clusters, top_cuts
from exprmap.core.embedding.pca import leading_eigenpairs
from exprmap.core.preprocess.scaling import unit_rows

# A graph cannot show a group that is smaller than its neighbourhoods. Ward's tree can, but fails
# where groups overlap, so its weight grows steeply with the silhouette. At these silhouettes, by
# distance and by angle, it is half a graph's. The first is higher, as any outlier raises it.
_FAIR_SILHOUETTES = (0.5, 0.3)
_STEEPNESS = 4
_GRAPH_WEIGHT = 2
# With `fine`, the broad graph only breaks ties.
_FINE_WEIGHTS = np.array([0.5, 2, 2])
_MAX_LEVELS = 50
# Sizes of a neighbourhood, in units of the square root of the number of points, times `reach`.
_SCALES = (0.7, 1.0, 1.4, 2.0)


@dataclass(frozen=True)
class Votes:
    """Each method's codes and weight, and flags for each branch of Ward's tree by distance."""

    codes: np.ndarray
    weights: np.ndarray
    branches: np.ndarray


def max_levels(n_points: int) -> int:
    """Return the most clusters into which a tree is cut."""
    return max(2, min(n_points // 2, _MAX_LEVELS))


def vote(points: np.ndarray, reach: float, fine: bool = False) -> Votes:
    """Cluster by each method. ``fine`` gives Ward's votes to a spectral cut of the fine graph.

    That suits groups that blend, as those of genes do, where the rest see only up against down.
    """
    ranks = neighbor_ranks(points)
    shared = shared_graph(ranks, reach)
    codes = [_spectral(mutual_graph(ranks, reach)), louvain(shared)]
    by_distance, distance_width, members = _ward(points)
    if fine:
        return Votes(np.array([*codes, _spectral(shared)]), _FINE_WEIGHTS, members)
    by_angle, angle_width, _ = _ward(unit_rows(points))
    weights = (np.maximum([distance_width, angle_width], 0) / _FAIR_SILHOUETTES) ** _STEEPNESS
    return Votes(
        np.array([*codes, by_distance, by_angle]),
        np.array([_GRAPH_WEIGHT, _GRAPH_WEIGHT, *weights]),
        members,
    )


def _codes(nodes: np.ndarray) -> np.ndarray:
    return np.unique(nodes, return_inverse=True)[1]


def _spectral(graph: np.ndarray) -> np.ndarray:
    """Cluster on the eigenvectors that come before the widest gap between eigenvalues."""
    # Those of a random walk, in which each separate group gives a value near 1.
    scale = np.maximum(graph.sum(axis=1), 1e-12) ** -0.5
    walk = graph * scale * scale[:, None]
    values, vectors = leading_eigenpairs(walk, max_clusters(len(graph)) + 1)
    k = 2 + int(np.diff(values)[1:].argmin())
    return _codes(cut_nodes(linkage(unit_rows(vectors[:, :k]), "ward"), k))


def _ward(points: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the cut with the best silhouette, its clusters' mean silhouette, and the branches."""
    distances = pdist(points)
    tree = linkage(distances, "ward")
    cuts = top_cuts(tree, max_levels(len(points)))[1:]
    # Cuts x the two branches that each adds x points.
    members = cuts[:, None] == tree[::-1][: len(cuts), :2, None].astype(int)
    branches = members.reshape(-1, len(points))
    sums = (branches @ squareform(distances)).reshape(members.shape)
    # A branch that has been split is never nearer, on average, than both of its parts.
    means = np.where(members, np.inf, sums / members.sum(axis=2, keepdims=True))
    nearest = np.minimum.accumulate(means.min(axis=1))
    # A point's own branch is the smallest so far that holds it.
    within = np.minimum.accumulate(np.where(members, sums, np.inf).min(axis=1))
    sizes = np.append(np.ones(len(points)), tree[:, 3])[cuts]
    within /= np.maximum(sizes - 1, 1)
    widths = (sizes > 1) * (nearest - within)
    widths /= np.maximum(within, nearest) + np.finfo(float).tiny
    best = widths.sum(axis=1).argmax()
    if np.sum(sizes[best] == 2) >= best + 2:
        # If half of the clusters are pairs, they are technical replicates, not classes.
        widths *= sizes > 2
        best = widths.sum(axis=1).argmax()
    # Clusters weigh equally, so that splitting off one outlier scores low.
    return _codes(cuts[best]), np.average(widths[best], weights=1 / sizes[best]), branches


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
