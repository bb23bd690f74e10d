"""The views of the data, and the clustering methods that vote on them.

Many items are first pooled into landmarks. A view is a set of genes and a number of principal
components, and each suits some kind of grouping. Each method chooses its own number of clusters.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from exprmap._utils.arrays import dense
from exprmap._utils.jit import kernel
from exprmap._utils.parallel import checkpoint
from exprmap.core.cluster.trees import cut_nodes, max_clusters, top_cuts
from exprmap.core.embedding.pca import leading_eigenpairs, principal_components
from exprmap.core.groups import group_means
from exprmap.core.neighbors.cells import nearest_centres, settled
from exprmap.core.preprocess.scaling import unit_rows

_POOLING_COMPONENTS = 50
_SPLITTING_STEPS = 4
_N_NEAREST = 5

# Few components find broad groups through the noise, and many keep small groups apart.
N_COMPONENTS = (10, 20, 50)
# Some groups differ a little in most genes, and others a lot in a few.
_GENE_SHARES = (1, 4, 16)
_MIN_GENES = 50
_DOMINANT = 2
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
class Landmarks:
    """The landmarks' mean values, and each item's own landmark and few nearest ones."""

    values: np.ndarray
    own: np.ndarray
    nearest: np.ndarray
    # The items themselves, as principal components if they were pooled.
    points: np.ndarray


def find_landmarks(x: Any, count: int, n_jobs: int | None) -> Landmarks:
    """Cut the rows into at most ``count`` compact cells. Fewer rows stay as they are."""
    if x.shape[0] <= count:
        x, rows = np.asarray(dense(x), float), np.arange(x.shape[0])
        return Landmarks(x, rows, rows[:, None], x)
    scores = principal_components(x, _POOLING_COMPONENTS, n_jobs=n_jobs)
    points = scores.astype(np.float32)
    own, centres = settled(points, group_means(points, _bisect(points, count)), n_jobs)
    nearest = nearest_centres(points, centres, min(_N_NEAREST, len(centres)), n_jobs)
    return Landmarks(group_means(x, own).astype(float), own, nearest, scores)


def pool_replicates(landmarks: Landmarks, units: np.ndarray) -> Landmarks:
    """Join the landmarks of one unit that are closer to each other than to those of any other.

    Samples of a patient that differ, such as of two tissues, or cells of two types, stay apart.
    """
    n, own = len(landmarks.values), landmarks.own
    # The unit of each node of the tree, or -1 where it holds several.
    unit_of = np.full(2 * n - 1, -1)
    unit_of[own] = units
    unit_of[own[unit_of[own] != units]] = -1
    tree = linkage(group_means(landmarks.points, own), "ward")
    holder = np.arange(n)
    for node, (one, other) in enumerate(tree[:, :2].astype(int), n):
        if unit_of[one] == unit_of[other] >= 0:
            unit_of[node], holder[np.isin(holder, (one, other))] = unit_of[one], node
    codes = np.unique(holder, return_inverse=True)[1]
    values = group_means(landmarks.values, codes)
    return Landmarks(values, codes[own], codes[landmarks.nearest], landmarks.points)


def _bisect(points: np.ndarray, count: int) -> np.ndarray:
    """Keep halving the largest cell, so that the density of landmarks follows that of the items."""
    codes, n_cells = np.zeros(len(points), int), 1
    cells = [(-len(points), 0, np.arange(len(points)))]
    while cells and n_cells < count:
        checkpoint()
        _, code, rows = heapq.heappop(cells)
        far = _far_half(points[rows])
        if far.any() and not far.all():
            codes[rows[far]] = n_cells
            for name, part in ((code, rows[~far]), (n_cells, rows[far])):
                heapq.heappush(cells, (-len(part), name, part))
            n_cells += 1
    return codes


def _far_half(points: np.ndarray) -> np.ndarray:
    """Split by a few steps of 2-means, from a cut across the first principal axis."""
    points = points - points.mean(axis=0, dtype=float)
    axis = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(_SPLITTING_STEPS):
        axis = points.T @ (points @ axis)
        axis /= np.linalg.norm(axis) or 1
    far = points @ axis > 0
    for _ in range(_SPLITTING_STEPS if 0 < far.sum() < len(far) else 0):
        one, other = far @ points / far.sum(), ~far @ points / (~far).sum()
        far = points @ (one - other) > (one @ one - other @ other) / 2
    return far


def gene_set_scores(x: np.ndarray, are_genes: bool, n_jobs: int | None) -> list[np.ndarray]:
    """Return the principal component scores in each set of genes, if the columns are genes."""
    tables = _gene_views(x) if are_genes and x.shape[1] > _MIN_GENES else [x]
    scores = [principal_components(table, max(N_COMPONENTS), n_jobs=n_jobs) for table in tables]
    return [each for each in scores if each.any()]


def _gene_views(x: np.ndarray) -> list[np.ndarray]:
    x = x - x.mean(axis=0)
    # A sample's overall level is most often technical, so only one view keeps it, unless it is
    # far the strongest pattern that there is.
    level = x.mean(axis=1, keepdims=True)
    next_strongest = np.square(principal_components(x - level, 1)).sum()
    is_dominant = x.shape[1] * np.square(level).sum() > _DOMINANT * next_strongest
    leveled = x if is_dominant else x - level
    by_variance = np.argsort(-leveled.var(axis=0), kind="stable")
    tables = []
    for share in _GENE_SHARES:
        genes = leveled[:, by_variance[: max(len(by_variance) // share, _MIN_GENES)]]
        # A type is marked by the genes that it turns on, and low values are the noisiest.
        tables += [genes, np.maximum(genes, 0)]
    return [x, *tables[1:]]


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
        # Adding up a few rows of bytes is faster than a product of the whole tables.
        neighbors = np.flatnonzero(rank < size).reshape(-1, size) % len(rank)
        is_near = np.ascontiguousarray(size > rank.T).view(np.uint8)
        shared = is_near[neighbors].sum(axis=1, dtype=np.uint8).astype(np.float32)
        graph += shared / (2 * size - shared)
    np.fill_diagonal(graph, 0)
    return graph


def louvain(graph: np.ndarray) -> np.ndarray:
    """Maximise modularity by Louvain's method (Blondel et al. 2008), and return the codes."""
    codes = np.arange(len(graph))
    while True:
        # The best linked nodes move first, so neither a seed nor the order of rows matters.
        order = np.argsort(-graph.sum(axis=1), kind="stable")
        moved = _move_nodes(graph, graph.sum(axis=1, dtype=float), order)
        groups, merged = np.unique(moved, return_inverse=True)
        if len(groups) == len(graph):
            return codes
        codes = merged[codes]
        members = np.eye(len(groups), dtype=graph.dtype)[merged]
        graph = members.T @ graph @ members


@kernel()
def _move_nodes(graph: np.ndarray, degrees: np.ndarray, order: np.ndarray) -> np.ndarray:
    n = len(graph)
    codes, links = np.arange(n), np.zeros(n)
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
