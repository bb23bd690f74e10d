"""The clustering methods that vote. Each chooses its own number of clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from exprmap._utils.jit import kernel
from exprmap.core.cluster.consensus._graphs import (
    louvain,
    mutual_graph,
    neighbor_ranks,
    shared_graph,
    spectrum,
)
from exprmap.core.cluster.tree_cuts import branches, max_clusters, top_cuts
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
    values, vectors = spectrum(graph, max_clusters(len(graph)) + 1)
    k = 2 + int(np.diff(values)[1:].argmin())
    return _codes(top_cuts(linkage(unit_rows(vectors[:, :k]), "ward"), k)[-1])


def _ward(points: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the cut with the best silhouette, its clusters' mean silhouette, and the branches."""
    distances = pdist(points)
    cuts = top_cuts(linkage(distances, "ward"), max_levels(len(points)))[1:]
    nodes, members = branches(cuts)
    own, sizes = np.searchsorted(nodes, cuts), members.sum(axis=1)
    widths = _silhouettes(members @ squareform(distances), sizes, own) * (sizes[own] > 1)
    best = widths.sum(axis=1).argmax()
    if np.mean(sizes[np.unique(own[best])] == 2) >= 0.5:
        # This many pairs are technical replicates, not classes.
        widths *= sizes[own] > 2
        best = widths.sum(axis=1).argmax()
    # Clusters weigh equally, so that splitting off one outlier scores low.
    return _codes(own[best]), np.average(widths[best], weights=1 / sizes[own[best]]), members


@kernel()
def _silhouettes(sums: np.ndarray, sizes: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Score each point in each cut, from its ``own`` branch and its distances to each branch."""
    widths, n = np.zeros(own.shape), own.shape[1]
    for cut in range(len(own)):
        nearest, seen = np.full(n, np.inf), np.zeros(len(sizes), np.bool_)
        for branch in own[cut]:
            if not seen[branch]:
                seen[branch] = True
                for i in range(n):
                    if own[cut, i] != branch:
                        nearest[i] = min(nearest[i], sums[branch, i] / sizes[branch])
        for i in range(n):
            within = sums[own[cut, i], i] / max(sizes[own[cut, i]] - 1, 1)
            if max(within, nearest[i]) > 0:
                widths[cut, i] = (nearest[i] - within) / max(within, nearest[i])
    return widths
