"""Tests for clusters at any level, against Gaussian noise with the covariance of the data.

Mixing the items by a random rotation keeps each feature's mean and the whole covariance matrix,
and destroys any groups. If the items are draws from one Gaussian, the data are as likely as any
of their rotations, so the test is exact.
"""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import linkage

from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.cluster.trees import max_clusters
from exprmap.core.embedding.pca import principal_components
from exprmap.core.preprocess.scaling import unit_rows
from exprmap.core.stats.replicates import permutation_p_value

_N_COMPONENTS = 20
# The components come from up to this many items for each one that is tested.
_ROWS_PER_POINT = 4
_DRAWS_PER_TASK = 10
# Outliers among so few are moved towards the centre, as their neighbours would make false clusters.
_FEW_POINTS = 12


def noise_test(
    x: np.ndarray,
    *,
    zscore: bool,
    max_points: int,
    n_null: int,
    seed: int,
    n_jobs: int | None = None,
) -> float:
    """Return the p-value for the rows of ``x``, which is unscaled and finite.

    Noise is scaled as they are, and at most ``max_points`` of them are tested.
    """
    x = x[rows_used(len(x), max_points)]
    # Each reduction depends only on the covariance and mean, which rotation keeps.
    if zscore:
        x = x - x.mean(axis=1, keepdims=True)
        points = principal_components(np.vstack([x, -x]), _N_COMPONENTS, n_jobs=n_jobs)[: len(x)]
    else:
        points = principal_components(x, _N_COMPONENTS, n_jobs=n_jobs)
    points = points[_some_rows(len(points), max_points)]
    tasks = blocks(n_null + 1, _DRAWS_PER_TASK)
    shared = points, zscore, seed
    scores = np.vstack(
        list(run_tasks(_draws, shared, tasks, n_jobs=n_jobs, description="Noise", distribute=True))
    )
    # The data is standardised along with the noise, and each is judged at its own best level.
    best = ((scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-5)).max(axis=1)
    return permutation_p_value(best[0], best[1:])


def rows_used(n_rows: int, max_points: int) -> np.ndarray:
    """Return the rows that ``noise_test`` reads, so that a caller need not load the others."""
    return _some_rows(n_rows, _ROWS_PER_POINT * max_points)


def _some_rows(n_rows: int, max_count: int) -> np.ndarray:
    """Draw row numbers at random, but always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:max_count])


def rotated(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw Gaussian rows, given that their mean and covariance are exactly those of ``x``."""
    mean = x.mean(axis=0)
    # Only the rotation's effect on the space that the columns span is needed.
    spanned = x - mean
    if x.shape[1] < len(x):
        spanned = np.linalg.qr(spanned, mode="r")
    else:
        spanned = np.linalg.qr(_centred(np.eye(len(x))[:, 1:])).Q.T @ spanned
    frame, triangle = np.linalg.qr(_centred(rng.standard_normal((len(x), len(spanned)))))
    return mean + (frame * np.sign(triangle.diagonal())) @ spanned


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(axis=0)


def _draws(shared: tuple[np.ndarray, bool, int], draws: slice) -> list[np.ndarray]:
    points, zscore, seed = shared
    tables = (
        rotated(points, np.random.default_rng([seed, draw])) if draw else points
        for draw in range(draws.start, draws.stop)
    )
    return [_separation(unit_rows(x) if zscore else x) for x in tables]


def _separation(points: np.ndarray) -> np.ndarray:
    """Measure how little variance is left within Ward's 2, 3, ... clusters, summed up to each."""
    # An outlier is moved towards its second neighbour, so that it does not count as a cluster.
    # Three distant points that lie together are a cluster, and stay where they are.
    products = points @ points.T
    squares = products.diagonal()
    anchors = points[np.argpartition(squares - 2 * products, 2, axis=1)[:, 2]]
    isolation = np.linalg.norm(points - anchors, axis=1, keepdims=True)
    usual = max(np.median(isolation), 1e-6 * np.sqrt(squares.max()), np.finfo(float).tiny)
    if len(points) <= _FEW_POINTS:
        anchors = np.median(points, axis=0)
    points = anchors + (points - anchors) / np.maximum(isolation / usual, 1)
    left = np.cumsum(linkage(points, "ward")[:, 2] ** 2)[::-1]
    within = left[1 : max_clusters(len(points))] / (left[0] or 1)
    return -np.cumsum(np.log(np.maximum(within, 1e-9)))
