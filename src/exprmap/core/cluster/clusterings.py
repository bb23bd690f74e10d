"""Builds trees, and tries four ways to cluster, each with its best number of clusters."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from exprmap._utils.checks import one_of
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import listed
from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.cluster.dbscan import MAX_UNASSIGNED, MIN_SAMPLES, reachability
from exprmap.core.cluster.kmeans import KMEANS_METRICS, kmeans
from exprmap.core.cluster.trees import cut
from exprmap.core.embedding.pca import sklearn_module
from exprmap.core.groups import UNASSIGNED, group_means, largest_first
from exprmap.core.neighbors.distances import between, prepare

LINKAGES = ("average", "complete", "single", "ward")
# The best clusters of all, and the Davies-Bouldin index of each number of clusters.
Curve = tuple[np.ndarray, dict[int, float]]

METHODS = ("dbscan", "hierarchical", "kmeans", "mixture")

_KMEANS_STARTS = 5
_MIXTURE_STEPS, _MIXTURE_ROUNDS = 5, 20
# Of the points' mean variance. It keeps a component from shrinking onto one point.
_MIN_VARIANCE = 1e-4


def check_linkage(linkage: str, metric: str, n_items: int) -> None:
    """Refuse a tree that has no meaning or cannot fit."""
    if one_of("linkage", linkage, LINKAGES) == "ward" and metric not in KMEANS_METRICS:
        raise ValueError(f"Ward's linkage needs one of {listed(KMEANS_METRICS)} as its `metric`.")
    # scipy works on a copy of the distances.
    require_memory(
        8.5 * n_items**2, f"A tree of {n_items:,} items", "Cluster a subset, with a mask."
    )


def pair_distances(x: np.ndarray, metric: str, n_jobs: int | None = None) -> np.ndarray:
    """Return the upper triangle of the distances, row by row, never holding the whole square."""
    profiles = prepare(x, metric)

    def upper(_: None, rows: slice) -> np.ndarray:
        block = between(profiles[rows], profiles[rows.start :])
        return block[np.arange(block.shape[1]) > np.arange(len(block))[:, None]]

    parts = profiles.row_blocks(len(x))
    found = run_tasks(upper, None, parts, n_jobs=n_jobs, description="Distances")
    return np.concatenate(list(found))


def build_tree(pairs: np.ndarray, metric: str, linkage: str) -> np.ndarray:
    """Join the items by their ``pair_distances``, which are overwritten."""
    if linkage == "ward" and metric != "euclidean":
        # Ward's method needs Euclidean distances, and these are the squares of some.
        np.sqrt(pairs, out=pairs)
    return hierarchy.linkage(pairs, linkage)


def davies_bouldin(points: np.ndarray, codes: np.ndarray) -> float:
    """Average each cluster's worst ratio of scatter to separation, without the unassigned.

    scikit-learn's takes over 30 times as long on a map, and rates coinciding centres as best.
    """
    points, codes = points[codes >= 0], codes[codes >= 0]
    centers = group_means(points, codes)
    scatter = group_means(np.linalg.norm(points - centers[codes], axis=1), codes)
    separations = cdist(centers, centers)
    ratios = np.full(separations.shape, np.inf)
    np.divide(scatter[:, None] + scatter, separations, out=ratios, where=separations > 0)
    np.fill_diagonal(ratios, 0)
    return float(ratios.max(axis=1).mean())


def best_of(points: np.ndarray, candidates: Iterable[np.ndarray], ks: Sequence[int]) -> Curve:
    """Score each candidate that has one of ``ks`` clusters, and keep that with the lowest index."""
    scores: dict[int, float] = {}
    best = np.full(len(points), UNASSIGNED)
    for codes in candidates:
        checkpoint()
        k = int(codes.max()) + 1
        score = davies_bouldin(points, codes) if k in ks else np.nan
        if score < min(scores.values(), default=np.inf):
            best = codes
        if score < scores.get(k, np.inf):
            scores[k] = score
    return best, dict(sorted(scores.items()))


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
    candidates: dict[str, Iterable[np.ndarray]] = {}
    if "dbscan" in methods:
        candidates["dbscan"] = _dbscan_candidates(points, ks)
    if "hierarchical" in methods:
        tree = build_tree(pair_distances(points, "euclidean", n_jobs), "euclidean", linkage)
        candidates["hierarchical"] = (cut(tree, k) for k in ks)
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
        candidates["kmeans"] = [start for start, _ in fits]
        candidates["mixture"] = [refined for _, refined in fits]
    return {method: best_of(points, candidates[method], ks) for method in methods}


def _dbscan_candidates(points: np.ndarray, ks: Sequence[int]) -> Iterable[np.ndarray]:
    """Return the most complete clustering of each size, as the index rewards leaving items out."""
    tree = reachability(points, MIN_SAMPLES)
    found = map(tree.clusters, tree.radii(MAX_UNASSIGNED))
    fullest = {codes.max() + 1: codes for codes in found if np.mean(codes < 0) <= MAX_UNASSIGNED}
    return [tree.in_given_order(codes) for k, codes in fullest.items() if k in ks]


def _fit(shared: tuple[np.ndarray, Any, int], k: int) -> tuple[np.ndarray, np.ndarray]:
    points, mixture, seed = shared
    codes = kmeans(points, k, metric="euclidean", n_restarts=_KMEANS_STARTS, seed=seed).codes
    return codes, _refined(mixture, points, codes, seed) if mixture else codes


def _refined(mixture: Any, points: np.ndarray, start: np.ndarray, seed: int) -> np.ndarray:
    """Refine K-means clusters. Full covariances can be estimated only in few dimensions."""
    model = mixture(
        int(start.max()) + 1,
        covariance_type="full" if points.shape[1] <= 2 else "diag",
        reg_covar=_MIN_VARIANCE,
        max_iter=_MIXTURE_STEPS,
        init_params="random_from_data",
        means_init=group_means(points, start),
        warm_start=True,
        random_state=seed,
    )
    for _ in range(_MIXTURE_ROUNDS):
        checkpoint()
        codes = model.fit_predict(points)
        if model.converged_:
            break
    return largest_first(codes)
