"""How well a map keeps the neighbours and distances that the items have in the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.embedding.pca import principal_components
from exprmap.core.neighbors.cells import squared_distances
from exprmap.core.neighbors.distances import between, distance_matrix, prepare, ranks
from exprmap.core.neighbors.k_nearest import distances_to_others, neighborhoods

SCORES = ("trustworthiness", "continuity", "neighbor_recall")

_N_NEIGHBORS = 10
# Beyond this, ranks are estimated. The sizes are a default map's, so its search is reused.
_MAX_ITEMS_RANKED = 5000
_N_COMPONENTS, _N_RANKED_EXACTLY = 50, 90
_N_LANDMARKS = 1000
_MAX_ITEMS_CORRELATED = 2000
_RANDOM_PLACEMENTS = 9999


def max_neighbors(n_items: int) -> int:
    """Return the largest neighbourhood for which trustworthiness is defined."""
    return (n_items - 1) // 2


def default_neighbors(n_items: int) -> int:
    """Return the usual size of a neighbourhood, cut to what ``n_items`` allows."""
    return min(_N_NEIGHBORS, max_neighbors(n_items))


def map_neighbors(coords: np.ndarray, k: int) -> np.ndarray:
    """Return the row numbers of each point's ``k`` nearest other points."""
    found = KDTree(coords).query(coords, k + 1)[1]
    # Among coincident points, a point need not come first in its own list.
    own_last = np.argsort(found == np.arange(len(coords))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, own_last, axis=1)[:, :k]


def score_maps(x: Any, maps: Sequence[np.ndarray], *, n_jobs: int | None) -> dict[str, np.ndarray]:
    """Score all maps against the Euclidean neighbours of ``x``; NaN for one that is not finite."""
    x = _reduced(x, "sqeuclidean", n_jobs)
    n, k = len(x), default_neighbors(len(x))
    finite = np.array([np.isfinite(coords).all() for coords in maps])
    shown = np.hstack([map_neighbors(np.nan_to_num(coords), k) for coords in maps])
    ranked = _rank(x, "sqeuclidean", shown, k, n_jobs)[0].reshape(n, len(maps), k)
    return {
        "neighbor_recall": np.where(finite, _recall(ranked).mean(axis=0), np.nan),
        "trustworthiness": np.where(finite, _closeness(ranked, n).mean(axis=0), np.nan),
    }


def score_items(
    x: Any, coords: np.ndarray, k: int, *, metric: str, seed: int, n_jobs: int | None
) -> tuple[dict[str, np.ndarray], float, float]:
    """Score each item's place on one map, and test it against a random place.

    Also return the p-value of a perfect place, which is high among a handful of items, and the
    rank correlation of the distances.
    """
    x, n, rng = _reduced(x, metric, n_jobs), len(coords), np.random.default_rng(seed)
    some = np.sort(rng.permutation(n)[:_MAX_ITEMS_CORRELATED])
    table = distance_matrix(x if len(some) == n else x[some], metric=metric, n_jobs=n_jobs)
    correlation = _rank_correlation(squareform(table, checks=False), pdist(coords[some]))
    shown = map_neighbors(coords, k)
    if len(some) == n:
        np.fill_diagonal(table, np.inf)
        in_data, nearest = _rank_block(np.nan_to_num(table, False, np.inf, np.inf), shown, k)
    else:
        in_data, nearest = _rank(x, metric, shown, k, n_jobs)
    if n > _MAX_ITEMS_RANKED:
        on_map = _estimate_ranks(coords, nearest, shown, n_jobs)
    else:
        on_map = _rank(coords, "sqeuclidean", nearest, 0, n_jobs)[0]
    trustworthiness = _closeness(in_data, n)
    # With the points permuted, any item's neighbours on the map are a random draw of the others.
    null = np.sort(_closeness(1 + _draws(n - 1, k, rng), n))
    as_good = len(null) - np.searchsorted(null, np.append(trustworthiness, 1))
    p_values = (1 + as_good) / (1 + len(null))
    scores = {
        "trustworthiness": trustworthiness,
        "continuity": _closeness(on_map, n),
        "neighbor_recall": _recall(in_data),
        "p_value": p_values[:-1],
    }
    return scores, p_values[-1], correlation


def _is_estimated(n_items: int, metric: str) -> bool:
    return n_items > _MAX_ITEMS_RANKED and metric in ("euclidean", "sqeuclidean")


def _reduced(x: Any, metric: str, n_jobs: int | None) -> np.ndarray:
    if sparse.issparse(x) or (_is_estimated(len(x), metric) and x.shape[1] > _N_COMPONENTS):
        return principal_components(x, _N_COMPONENTS, n_jobs=n_jobs)
    return x


def _draws(n: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """Draw many sets of ``k`` different numbers below ``n``, by Floyd's algorithm."""
    draws = np.empty((k, _RANDOM_PLACEMENTS), int)
    for step, highest in enumerate(range(n - k, n)):
        drawn = rng.integers(highest + 1, size=_RANDOM_PLACEMENTS)
        draws[step] = np.where((draws[:step] == drawn).any(axis=0), highest, drawn)
    return draws.T


def _rank(
    x: np.ndarray, metric: str, others: np.ndarray, n_nearest: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rank each row's ``others`` by distance, from 1, and list its ``n_nearest`` rows."""
    if _is_estimated(len(x), metric):
        known = neighborhoods(x, max(n_nearest, _N_RANKED_EXACTLY), n_jobs=n_jobs).indices
        return _estimate_ranks(x, others, known, n_jobs), known[:, :n_nearest]
    profiles = prepare(x, metric)

    def rank(_: None, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = distances_to_others(profiles, np.arange(rows.start, rows.stop))
        return _rank_block(block, others[rows], n_nearest)

    parts = run_tasks(
        rank, None, profiles.row_blocks(len(x)), n_jobs=n_jobs, description="Scoring maps"
    )
    ranked, nearest = map(np.concatenate, zip(*parts, strict=True))
    return ranked, nearest


def _rank_block(block: np.ndarray, others: np.ndarray, n_nearest: int) -> tuple[Any, Any]:
    wanted = np.take_along_axis(block, others, axis=1)
    order = np.argpartition(block, n_nearest - 1, axis=1) if n_nearest else others
    return 1 + _count_below(block, wanted), order[:, :n_nearest].copy()


def _estimate_ranks(
    x: np.ndarray, others: np.ndarray, known: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Rank ``others`` by their place among the ``known`` nearest, or else among some landmarks."""
    n, profiles = len(x), prepare(x, "sqeuclidean")
    landmarks = profiles[np.random.default_rng(0).permutation(n)[:_N_LANDMARKS]]

    def rank(_: None, rows: slice) -> np.ndarray:
        wanted = squared_distances(x, np.arange(rows.start, rows.stop), others[rows]) / x.shape[1]
        nearer = _count_below(between(profiles[rows], landmarks), wanted) / len(landmarks)
        estimates = np.maximum(np.round(nearer * (n - 1)), known.shape[1] + 1)
        is_known = others[rows, :, None] == known[rows, None, :]
        return np.where(is_known.any(axis=2), 1 + is_known.argmax(axis=2), estimates)

    return np.concatenate(list(run_tasks(rank, None, blocks(n, 256), n_jobs=n_jobs)))


def _count_below(block: np.ndarray, limits: np.ndarray) -> np.ndarray:
    rows = np.sort(block, axis=1)
    return np.array([row.searchsorted(own) for row, own in zip(rows, limits, strict=True)])


def _recall(ranked: np.ndarray) -> np.ndarray:
    return np.mean(ranked <= ranked.shape[-1], axis=-1)


def _closeness(ranked: np.ndarray, n: int) -> np.ndarray:
    """Score one space's neighbours by their ranks in the other: 1 at best and 0 at worst."""
    k = ranked.shape[-1]
    return 1 - 2 * np.maximum(ranked - k, 0).sum(axis=-1) / (k * (2 * n - 3 * k - 1))


def _rank_correlation(in_data: np.ndarray, on_map: np.ndarray) -> float:
    ranked = ranks(np.array([in_data, on_map]).compress(~np.isnan(in_data), axis=1))
    return float(np.corrcoef(ranked)[0, 1]) if np.ptp(ranked, axis=1).all() else np.nan
