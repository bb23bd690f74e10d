"""Four ways to cluster the same points, each with its number of clusters by Davies-Bouldin."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.cluster.dbscan import MAX_UNASSIGNED, MIN_SAMPLES, reachability
from exprmap.core.cluster.hierarchy import build_tree, cut
from exprmap.core.cluster.kmeans import kmeans
from exprmap.core.embedding.pca import sklearn_module
from exprmap.core.groups import UNASSIGNED, largest_first, members

METHODS = ("dbscan", "hierarchical", "kmeans", "mixture")

_KMEANS_STARTS = 5
_MIXTURE_STEPS, _MIXTURE_ROUNDS = 5, 20
# Of the points' mean variance. It keeps a component from shrinking onto one point.
_MIN_VARIANCE = 1e-4


@dataclass(frozen=True)
class Curve:
    """The best Davies-Bouldin index for each number of clusters, and the best clusters of all."""

    scores: dict[int, float]
    codes: np.ndarray

    @property
    def n_clusters(self) -> int:
        """The number chosen; 0 if there was no candidate."""
        return int(self.codes.max()) + 1


def davies_bouldin(points: np.ndarray, codes: np.ndarray) -> float:
    """Average each cluster's worst ratio of scatter to separation, without the unassigned.

    scikit-learn's takes over 30 times as long on a map, and rates coinciding centres as best.
    """
    rows = np.flatnonzero(codes >= 0)
    sizes = np.bincount(codes[rows])
    if len(sizes) < 2:
        return np.nan
    weights = sparse.csr_array(
        (1 / sizes[codes[rows]], (codes[rows], rows)), shape=(len(sizes), len(points))
    )
    centers = weights @ points
    scatter = weights @ np.linalg.norm(points - centers[codes], axis=1)
    separations = cdist(centers, centers)
    ratios = np.full(separations.shape, np.inf)
    np.divide(scatter[:, None] + scatter, separations, out=ratios, where=separations > 0)
    np.fill_diagonal(ratios, 0)
    return float(ratios.max(axis=1).mean())


def best_of(points: np.ndarray, candidates: Iterable[np.ndarray]) -> Curve:
    """Score each candidate clustering, and keep the one with the lowest index."""
    scores: dict[int, float] = {}
    best = np.full(len(points), UNASSIGNED)
    for codes in candidates:
        checkpoint()
        score, k = davies_bouldin(points, codes), int(codes.max()) + 1
        if score < min(scores.values(), default=np.inf):
            best = codes
        if score < scores.get(k, np.inf):
            scores[k] = score
    return Curve(dict(sorted(scores.items())), best)


def curves(
    points: np.ndarray,
    methods: Sequence[str],
    ks: Sequence[int],
    *,
    linkage: str,
    seed: int,
    n_jobs: int | None = None,
) -> dict[str, Curve]:
    """Try each of ``methods`` with each number of clusters, under Euclidean distance."""
    points = points - points.mean(axis=0)
    points /= points.std() or 1
    n_distinct = len(np.unique(points.round(5), axis=0))
    ks = [k for k in ks if k <= n_distinct]
    found = {}
    if "dbscan" in methods:
        found["dbscan"] = best_of(points, _dbscan_candidates(points, ks))
    if "hierarchical" in methods:
        tree = build_tree(points, "euclidean", linkage, n_jobs)
        found["hierarchical"] = best_of(points, (cut(tree, k) for k in ks))
    if {"kmeans", "mixture"} & set(methods):
        mixture = sklearn_module("mixture").GaussianMixture if "mixture" in methods else None
        shared = points, mixture, seed
        with warnings.catch_warnings():
            # Mixtures are fitted a few steps at a time, so that Ctrl-C is seen.
            warnings.filterwarnings("ignore", "Best performing initialization did not converge")
            fits = list(
                run_tasks(
                    _fit, shared, ks, n_jobs=n_jobs, description="Clusterings", distribute=True
                )
            )
        for method in {"kmeans", "mixture"} & set(methods):
            candidates = (fit[method] for fit in fits)
            found[method] = best_of(points, (c for c in candidates if c.max() + 1 in ks))
    return {method: found[method] for method in methods}


def _dbscan_candidates(points: np.ndarray, ks: Sequence[int]) -> Iterable[np.ndarray]:
    """Return the most complete clustering of each size, as the index rewards leaving items out."""
    tree, fullest = reachability(points, MIN_SAMPLES), {}
    for eps in tree.radii(MAX_UNASSIGNED):
        codes = tree.clusters(eps)
        if codes.max() + 1 in ks and np.mean(codes < 0) <= MAX_UNASSIGNED:
            fullest[codes.max()] = codes
    return map(tree.in_given_order, fullest.values())


def _fit(shared: tuple[np.ndarray, Any, int], k: int) -> dict[str, np.ndarray]:
    points, mixture, seed = shared
    codes = kmeans(points, k, metric="euclidean", n_restarts=_KMEANS_STARTS, seed=seed).codes
    return {"kmeans": codes} | (
        {"mixture": _refined(mixture, points, codes, seed)} if mixture else {}
    )


def _refined(mixture: Any, points: np.ndarray, start: np.ndarray, seed: int) -> np.ndarray:
    """Refine K-means clusters. Full covariances can be estimated only in few dimensions."""
    means = np.array([points[rows].mean(axis=0) for rows in members(start).values()])
    model = mixture(
        len(means),
        covariance_type="full" if points.shape[1] <= 2 else "diag",
        reg_covar=_MIN_VARIANCE,
        max_iter=_MIXTURE_STEPS,
        init_params="random_from_data",
        means_init=means,
        warm_start=True,
        random_state=seed,
    )
    for _ in range(_MIXTURE_ROUNDS):
        checkpoint()
        codes = model.fit_predict(points)
        if model.converged_:
            break
    return largest_first(codes)
