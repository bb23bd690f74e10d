"""K-means under Euclidean distance, and its spherical form for correlations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.checks import one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.jit import kernel
from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.groups import largest_first
from exprmap.core.neighbors.distances import parse_metric, ranks
from exprmap.core.preprocess.scaling import fill_missing, scale_items

# A mean minimises these distances and no others.
KMEANS_METRICS = ("pearson", "spearman", "euclidean", "sqeuclidean")

_MAX_ITERATIONS = 300


@dataclass(frozen=True)
class Clusters:
    """Group codes, the cost of each start, and the number of missing values that were filled."""

    codes: np.ndarray
    restarts: np.ndarray
    n_filled: int


def as_points(x: np.ndarray, metric: str) -> tuple[np.ndarray, int]:
    """Return complete rows whose Euclidean distances follow ``metric`` as nearly as any do.

    The number of missing values that were filled comes with them.
    """
    parsed = parse_metric(metric)
    if not parsed.is_correlation:
        points, n_filled = fill_missing(x)
        return points - points.mean(axis=0), n_filled
    points = scale_items(x if parsed.base == "pearson" else ranks(x), "zscore")
    # A missing value at the item's own mean adds nothing to any correlation.
    points[np.isnan(points)] = 0
    return points, int(np.isnan(x).sum())


def kmeans(
    x: np.ndarray,
    n_clusters: int,
    *,
    metric: str,
    n_restarts: int,
    seed: int,
    n_jobs: int | None = None,
) -> Clusters:
    """Keep the best of several k-means++ starts. Every row must be ``comparable``.

    The cost is the mean of 1 - r, or of the mean squared difference, from item to centre.
    """
    spherical = one_of("metric", metric, KMEANS_METRICS) in ("pearson", "spearman")
    points, n_filled = as_points(x, metric)
    if spherical:
        points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    if n_clusters > len(points):
        raise UnsuitableDataError(
            f"`n_clusters` is {n_clusters}, but there are only {len(points)} items."
        )

    starts = np.random.SeedSequence(seed).spawn(n_restarts)
    runs = list(
        run_tasks(
            _run,
            (points, n_clusters, spherical),
            starts,
            n_jobs=n_jobs,
            description="K-means",
            distribute=True,
        )
    )
    costs = np.array([cost for _, cost in runs]) / (2 if spherical else points.shape[1])
    codes = largest_first(runs[int(np.argmin(costs))][0])
    return Clusters(codes, costs, n_filled)


def _run(
    problem: tuple[np.ndarray, int, bool], start: np.random.SeedSequence
) -> tuple[np.ndarray, float]:
    points, k, spherical = problem
    squares = np.einsum("ij,ij->i", points, points)
    centers = _spread_start(points, squares, k, np.random.default_rng(start))
    codes, lead = _assign(points, squares, centers)
    _refill_empty(points, squares, centers, codes, lead)
    sums = _totals(points, codes, k)
    for _ in range(_MAX_ITERATIONS):
        checkpoint()
        divisors = np.linalg.norm(sums, axis=1) if spherical else np.bincount(codes, minlength=k)
        before, centers = centers, sums / np.maximum(divisors, np.finfo(float).tiny)[:, None]
        # An item stays put until the centres' moves could have used up its lead (Hamerly 2010).
        moves = np.linalg.norm(centers - before, axis=1)
        lead -= (moves + moves.max())[codes]
        doubtful: Any = np.flatnonzero(lead <= 0)
        if len(doubtful) > len(points) // 3:
            doubtful = slice(None)
        earlier = codes.copy()
        codes[doubtful], lead[doubtful] = _assign(points[doubtful], squares[doubtful], centers)
        _refill_empty(points, squares, centers, codes, lead)
        moved = np.flatnonzero(codes != earlier)
        if not len(moved):
            break
        clusters = np.arange(k)[:, None]
        sums += (1.0 * (clusters == codes[moved]) - (clusters == earlier[moved])) @ points[moved]
    # Summed again, so that equal clusters have equal costs however they were reached.
    sums = _totals(points, codes, k)
    lengths = np.linalg.norm(sums, axis=1)
    explained = 2 * lengths - np.bincount(codes) if spherical else lengths**2 / np.bincount(codes)
    return codes, max(0.0, float(squares.sum() - np.sort(explained).sum())) / len(points)


def _assign(points: Any, squares: Any, centers: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's nearest centre, and by how much it leads the next."""
    return _two_nearest(points @ centers.T, squares, np.einsum("ij,ij->i", centers, centers))


@kernel()
def _two_nearest(products: Any, squares: Any, center_squares: Any) -> tuple[Any, Any]:
    codes, lead = np.empty(len(products), np.int32), np.empty(len(products))
    for i in range(len(products)):
        nearest, first, second = 0, np.inf, np.inf
        for j in range(products.shape[1]):
            distance = squares[i] + center_squares[j] - 2 * products[i, j]
            nearest = j if distance < first else nearest
            first, second = min(first, distance), min(second, max(first, distance))
        codes[i], lead[i] = nearest, np.sqrt(max(second, 0)) - np.sqrt(max(first, 0))
    return codes, lead


def _squared_distances(points: np.ndarray, squares: np.ndarray, centers: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * centers.T)
    distances += squares[:, None]
    distances += np.einsum("ij,ij->i", centers, centers)
    return np.maximum(distances, 0, out=distances)


def _spread_start(
    points: np.ndarray, squares: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw centres by greedy k-means++: the best of a few candidates at each step.

    scikit-learn's is as fast, but cannot be interrupted and silently repeats centres.
    """
    chosen = [int(rng.integers(len(points)))]
    nearest = _squared_distances(points, squares, points[chosen])[:, 0]
    while len(chosen) < k:
        checkpoint()
        if nearest.max() <= 1e-12 * squares.max():
            raise UnsuitableDataError(
                f"`n_clusters` is {k}, but the items have only {len(chosen)} distinct "
                "profile(s). Ask for fewer clusters."
            )
        candidates = rng.choice(len(points), 2 + int(np.log(k)), p=nearest / nearest.sum())
        after = np.minimum(
            _squared_distances(points, squares, points[candidates]), nearest[:, None]
        )
        best = after.sum(axis=0).argmin()
        chosen.append(int(candidates[best]))
        nearest = after[:, best]
    return points[chosen]


def _refill_empty(points: Any, squares: Any, centers: Any, codes: Any, lead: Any) -> None:
    """Move to each empty cluster the worst-fitting item that is not alone in its own."""
    k = len(centers)
    for empty in np.flatnonzero(np.bincount(codes, minlength=k) == 0):
        cost = _squared_distances(points, squares, centers)[np.arange(len(points)), codes]
        worst = np.where(np.bincount(codes, minlength=k)[codes] > 1, cost, -1).argmax()
        codes[worst], lead[worst] = empty, 0


def _totals(points: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    n = len(points)
    return sparse.csc_matrix((np.ones(n), codes, np.arange(n + 1)), shape=(k, n)) @ points
