"""DBSCAN at every radius from one spanning tree, and the choice of radius by silhouette."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from exprmap._utils.jit import kernel
from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint
from exprmap.core.cluster.silhouette import mean_silhouettes
from exprmap.core.cluster.spanning_tree import VISITS_PER_CALL, linkage_order
from exprmap.core.groups import UNASSIGNED, largest_first

MIN_SAMPLES = 5
MAX_UNASSIGNED = 0.1

_GRID_RADII = 100
_N_TOP_LINKS = 60
# A radius keeps this far from the distances that it derives from, so rounding decides nothing.
_CLEARANCE = 1e-4


@dataclass(frozen=True)
class Reachability:
    """The points in the order of their single-linkage dendrogram, by mutual reachability.

    At any radius, the core points of a cluster are consecutive in that order. All other
    fields follow it too.
    """

    order: np.ndarray
    points: np.ndarray
    # The radius at which a point joins the one before it; infinite for the first.
    links: np.ndarray
    # The `min_samples` nearest points, itself included. The last makes it a core point.
    neighbors: np.ndarray
    distances: np.ndarray

    def clusters(self, eps: float) -> np.ndarray:
        """Return codes in that order. A border point goes with its nearest core point."""
        return _clusters(self.links, self.neighbors, self.distances, float(eps))

    def in_given_order(self, codes: np.ndarray) -> np.ndarray:
        """Put codes back in the order of the input, largest cluster first."""
        return largest_first(codes[np.argsort(self.order)])

    def radii(self, max_unassigned: float) -> np.ndarray:
        """Return the radii worth trying. They scale with the points."""
        links = np.sort(self.links[1:][self.links[1:] > 0])
        if not len(links):
            return np.empty(0)
        assigned_at = np.sort(np.maximum(self.distances, self.distances[self.neighbors, -1]).min(1))
        n = len(assigned_at)
        minimum = assigned_at[max(0, n - 1 - int(max_unassigned * n + 1e-9))]
        lowest = min(minimum, assigned_at[n // 2]) or links[0] / 2
        grid = np.geomspace(lowest, links[-1], _GRID_RADII)
        # Just short of each of the last merges, a clustering is as complete as it gets.
        before_merges = links[-_N_TOP_LINKS:] * (1 - _CLEARANCE)
        radii = np.append(np.append(grid, minimum or lowest) * (1 + _CLEARANCE), before_merges)
        return np.unique(radii[radii >= lowest])


@dataclass(frozen=True)
class Search:
    """What each radius gave, and the clusters of the ``chosen`` one; none if that is ``None``."""

    eps: np.ndarray
    n_clusters: np.ndarray
    unassigned: np.ndarray
    silhouettes: np.ndarray
    valid: np.ndarray
    chosen: int | None
    codes: np.ndarray

    @property
    def silhouette(self) -> float:
        """The mean silhouette of the clusters, or NaN."""
        return np.nan if self.chosen is None else float(self.silhouettes[self.chosen])


def reachability(points: np.ndarray, min_samples: int) -> Reachability:
    """Do the neighbour work for all radii, in memory that grows linearly with the points."""
    n = len(points)
    require_memory(
        48 * n * min_samples + 8 * n * (_GRID_RADII + _N_TOP_LINKS),
        f"DBSCAN of {n:,} items",
        "Lower `min_samples`, or cluster a subset.",
    )
    tree = KDTree(points)
    distances, neighbors = np.empty((n, min_samples)), np.empty((n, min_samples), int)
    for rows in blocks(n, VISITS_PER_CALL // points.size):
        checkpoint()
        distances[rows], neighbors[rows] = tree.query(points[rows], np.arange(min_samples) + 1)
    order, links = linkage_order(tree, distances[:, -1])
    neighbors = np.argsort(order)[neighbors[order]]
    return Reachability(order, tree.data[order], links, neighbors, distances[order])


@kernel()
def _clusters(
    links: np.ndarray, neighbors: np.ndarray, distances: np.ndarray, eps: float
) -> np.ndarray:
    codes = np.empty(len(links), np.int64)
    cluster = -1
    for i in range(len(links)):
        core = distances[i, -1] <= eps
        cluster += core and links[i] > eps
        codes[i] = cluster if core else UNASSIGNED
    for i in range(len(links)):
        for k in range(distances.shape[1]):
            if (
                codes[i] == UNASSIGNED
                and max(distances[i, k], distances[neighbors[i, k], -1]) <= eps
            ):
                codes[i] = codes[neighbors[i, k]]
    return codes


def search_eps(
    points: np.ndarray,
    *,
    min_samples: int = MIN_SAMPLES,
    max_unassigned: float = MAX_UNASSIGNED,
    min_clusters: int = 2,
    eps: float | None = None,
    n_jobs: int | None = None,
) -> Search:
    """Choose the radius with the best mean silhouette, or set the given one among the others."""
    tree = reachability(points, min_samples)
    radii = tree.radii(max_unassigned)
    if eps is not None:
        radii = np.union1d(radii, [eps])
    distinct: list[np.ndarray] = []
    which = np.empty(len(radii), int)
    for step, radius in enumerate(radii):
        codes = tree.clusters(radius)
        if not distinct or codes.tobytes() != distinct[-1].tobytes():
            distinct.append(codes)
        which[step] = len(distinct) - 1

    silhouettes = mean_silhouettes(tree.points, distinct, n_jobs=n_jobs)[which]
    n_clusters = np.array([codes.max() + 1 for codes in distinct], int)[which]
    unassigned = np.array([np.mean(codes < 0) for codes in distinct])[which]
    valid = (n_clusters >= min_clusters) & (unassigned <= max_unassigned)
    if eps is not None:
        chosen = int(np.searchsorted(radii, eps))
    elif valid.any():
        # Of the radii that give the best clusters, the middle one is the least fragile.
        best = np.flatnonzero(which == which[np.where(valid, silhouettes, -np.inf).argmax()])
        chosen = int(best[len(best) // 2])
    else:
        nobody = np.full(len(points), UNASSIGNED)
        return Search(radii, n_clusters, unassigned, silhouettes, valid, None, nobody)
    codes = tree.in_given_order(distinct[which[chosen]])
    return Search(radii, n_clusters, unassigned, silhouettes, valid, chosen, codes)
