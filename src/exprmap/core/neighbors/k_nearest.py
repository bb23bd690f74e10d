"""The k nearest neighbours of each item, found block by block."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from exprmap._utils.jit import kernel
from exprmap._utils.parallel import blocks, run_tasks
from exprmap._utils.sharing import shared
from exprmap.core.neighbors.cells import search_cells
from exprmap.core.neighbors.distances import Profiles, between, prepare

_MIN_ITEMS_FOR_CELLS = 1024
_MAX_ITEMS_ALWAYS_EXACT = 8000


@dataclass(frozen=True)
class Neighbors:
    """Row numbers and distances, nearest first; -1 and infinity where too few are defined."""

    indices: np.ndarray
    distances: np.ndarray


def distances_to_others(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    """Return distances from ``rows`` to all items; infinite to themselves and where undefined."""
    block = between(profiles[rows], profiles)
    block[np.isnan(block)] = np.inf
    block[np.arange(len(rows)), rows] = np.inf
    return block


def nearest_k(
    x: np.ndarray,
    k: int,
    *,
    metric: str,
    among: np.ndarray | None = None,
    approximate: bool = False,
    n_jobs: int | None = None,
) -> Neighbors:
    """Find each row's ``k`` nearest other rows, or its ``k`` nearest rows of ``among``.

    With ``approximate``, a search among many rows may miss a few, and takes linear time.
    """
    pool = prepare(x if among is None else among, metric)
    queries = pool if among is None else prepare(x, metric, like=pool)
    k = min(k, len(pool) - (among is None))
    indices, distances = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))
    unsettled = np.arange(len(queries))
    if among is None and _suits_cells(pool, k):
        assert pool.vectors is not None
        approximate = approximate and len(pool) > _MAX_ITEMS_ALWAYS_EXACT
        indices, distances, clear = search_cells(
            pool.vectors, k, approximate=approximate, n_jobs=n_jobs
        )
        unsettled = np.flatnonzero(~clear)
        distances /= 2 if pool.metric.is_correlation else x.shape[1]
        if pool.metric.base == "euclidean":
            np.sqrt(distances, out=distances)

    def search(_: None, part: slice) -> None:
        rows = unsettled[part]
        if among is None:
            block = distances_to_others(pool, rows)
        else:
            block = np.nan_to_num(between(queries[rows], pool), copy=False, nan=np.inf)
        farthest = np.partition(block, k - 1, axis=1)[:, k - 1].copy()
        nearest = _pick(block, farthest, rows if among is None else np.full(len(rows), -1), k)
        order = np.argsort(np.take_along_axis(block, nearest, axis=1), axis=1, kind="stable")
        indices[rows] = np.take_along_axis(nearest, order, axis=1)
        distances[rows] = np.take_along_axis(block, indices[rows], axis=1)

    parts = blocks(len(unsettled), queries.row_blocks(len(pool))[0].stop)
    for _ in run_tasks(search, None, parts, n_jobs=n_jobs, description="Neighbours"):
        pass
    indices[np.isinf(distances)] = -1
    return Neighbors(indices, distances)


@shared
def neighborhoods(scores: np.ndarray, k: int, *, n_jobs: int | None = None) -> Neighbors:
    """Search principal component scores as a t-SNE map does, by mean squared difference."""
    return nearest_k(scores, k, metric="sqeuclidean", approximate=True, n_jobs=n_jobs)


def _suits_cells(pool: Profiles, k: int) -> bool:
    """Tell whether the rows are many, and ordered by the Euclidean distance of their vectors."""
    return (
        len(pool) >= max(_MIN_ITEMS_FOR_CELLS, 4 * k)
        and pool.vectors is not None
        and not pool.metric.sign
        and bool(pool.complete.all() and np.isfinite(pool.vectors.sum()))
    )


@kernel()
def _pick(block: Any, farthest: Any, rows: Any, k: int) -> np.ndarray:
    columns, width = np.empty((len(block), k), np.intp), block.shape[1]
    for i in range(len(block)):
        found = 0
        for j in range(width):
            if block[i, j] < farthest[i]:
                columns[i, found] = j
                found += 1
        # Each item takes the ties that follow it, so that no duplicate becomes a hub.
        j = rows[i]
        while found < k:
            j = j + 1 if j + 1 < width else 0
            if block[i, j] == farthest[i]:
                columns[i, found] = j
                found += 1
    return columns
