"""DBSCAN at every radius from one spanning tree, and the choice of radius by silhouette."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from exprmap._utils.jit import kernel
from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.cluster.spanning_tree import VISITS_PER_CALL, linkage_order
from exprmap.core.groups import UNASSIGNED, largest_first

MIN_SAMPLES = 5
MAX_UNASSIGNED = 0.1

_GRID_RADII = 100
_N_TOP_LINKS = 60
# A radius keeps this far from the distances that it derives from, so rounding decides nothing.
_CLEARANCE = 1e-4
_PAIRS_PER_BLOCK = 2**18
# Among more points, the mean is that of a sample, each still compared with all.
_MAX_POINTS_ALL_SCORED, _N_SAMPLED = 5000, 1000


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
    # The radius from which a point is in a cluster, as a core point or beside one.
    assigned_at: np.ndarray

    def clusters(self, eps: float) -> np.ndarray:
        """Return codes in that order. A border point goes with its nearest core point."""
        core = self.distances[:, -1] <= eps
        codes = np.where(core, np.cumsum(core & (self.links > eps)) - 1, UNASSIGNED)
        border = np.flatnonzero(~core & (self.assigned_at <= eps))
        codes[border] = codes[self.neighbors[border, core[self.neighbors[border]].argmax(axis=1)]]
        return codes

    def in_given_order(self, codes: np.ndarray) -> np.ndarray:
        """Put codes back in the order of the input, largest cluster first."""
        return largest_first(codes[np.argsort(self.order)])

    def radii(self, max_unassigned: float) -> np.ndarray:
        """Return the radii worth trying. They scale with the points."""
        links = np.sort(self.links[1:][self.links[1:] > 0])
        if not len(links):
            return np.empty(0)
        assigned_at, n = np.sort(self.assigned_at), len(self.points)
        minimum = assigned_at[max(0, n - 1 - int(max_unassigned * n + 1e-9))]
        lowest = min(minimum, assigned_at[n // 2]) or links[0] / 2
        grid = np.geomspace(lowest, links[-1], _GRID_RADII)
        # Just short of each of the last merges, a clustering is as complete as it gets.
        before_merges = links[-_N_TOP_LINKS:] * (1 - _CLEARANCE)
        radii = np.append(np.append(grid, minimum or lowest) * (1 + _CLEARANCE), before_merges)
        return np.unique(radii[radii >= lowest])


@dataclass(frozen=True)
class Search:
    """The chosen radius with its clusters and their silhouette; NaN and none if there is none."""

    eps: float
    codes: np.ndarray
    silhouette: float
    # What each radius gave.
    table: dict[str, np.ndarray]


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
    neighbors, distances = np.argsort(order)[neighbors[order]], distances[order]
    assigned_at = np.maximum(distances, distances[neighbors, -1]).min(axis=1)
    return Reachability(order, tree.data[order], links, neighbors, distances, assigned_at)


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
    if eps is None and valid.any():
        # Of the radii that give the best clusters, the middle one is the least fragile.
        best = radii[which == which[np.where(valid, silhouettes, -np.inf).argmax()]]
        eps = best[len(best) // 2]
    table = {
        "eps": radii,
        "n_clusters": n_clusters,
        "unassigned": unassigned,
        "silhouette": silhouettes,
        "valid": valid,
        "chosen": radii == eps,
    }
    if eps is None:
        return Search(np.nan, np.full(len(points), UNASSIGNED), np.nan, table)
    codes = tree.in_given_order(tree.clusters(eps))
    return Search(float(eps), codes, silhouettes[radii == eps].item(), table)


def mean_silhouettes(
    points: np.ndarray, clusterings: Sequence[np.ndarray], *, n_jobs: int | None = None
) -> np.ndarray:
    """Score each clustering. Unassigned points score 0; under two clusters there is no score.

    A sum of distances to a run of consecutive points is a difference of two running totals, so
    this is fastest when each cluster's members are mostly consecutive.
    """
    runs = [_runs(codes) for codes in clusterings]
    scored = np.arange(len(points))
    if len(points) > _MAX_POINTS_ALL_SCORED:
        # Even steps through points that come cluster by cluster give each cluster its share.
        scored = np.linspace(0, len(points) - 1, _N_SAMPLED).round().astype(int)

    def score(_: None, part: slice) -> np.ndarray:
        rows = scored[part]
        # A column for each row, so that all rows are scored side by side.
        totals = np.zeros((len(points) + 1, len(rows)))
        np.cumsum(cdist(points, points[rows]), axis=0, out=totals[1:])
        return np.array(
            [
                _summed_silhouette(totals, codes[rows], *run) if len(run[-1]) > 1 else np.nan
                for codes, run in zip(clusterings, runs, strict=True)
            ]
        )

    parts = blocks(len(scored), max(_PAIRS_PER_BLOCK // len(points), 32))
    sums = run_tasks(score, None, parts, n_jobs=n_jobs, description="Silhouettes")
    return np.sum(list(sums), axis=0) / len(scored)


def _runs(codes: np.ndarray) -> tuple[np.ndarray, ...]:
    bounds = np.concatenate([[0], (codes[1:] != codes[:-1]).nonzero()[0] + 1, [len(codes)]])
    assigned = codes[bounds[:-1]] >= 0
    starts, stops = bounds[:-1][assigned], bounds[1:][assigned]
    return starts, stops, codes[starts], np.bincount(codes[codes >= 0])


@kernel()
def _summed_silhouette(
    totals: np.ndarray,
    own: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    owners: np.ndarray,
    sizes: np.ndarray,
) -> float:
    sums = np.zeros((len(sizes), len(own)))
    for run in range(len(starts)):
        total, first, last = sums[owners[run]], totals[starts[run]], totals[stops[run]]
        for i in range(len(own)):
            total[i] += last[i] - first[i]
    nearest = np.full(len(own), np.inf)
    for cluster, total in enumerate(sums):
        for i in range(len(own)):
            mean = np.inf if own[i] == cluster else total[i] / sizes[cluster]
            nearest[i] = mean if mean < nearest[i] else nearest[i]
    result = 0.0
    for i in range(len(own)):
        if own[i] >= 0 and sizes[own[i]] > 1:
            within = sums[own[i], i] / (sizes[own[i]] - 1)
            if max(within, nearest[i]) > 0:
                result += (nearest[i] - within) / max(within, nearest[i])
    return result
