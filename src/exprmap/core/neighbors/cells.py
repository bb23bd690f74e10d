"""Euclidean neighbours from float32 products, checked in float64.

The items are sorted into cells by K-means, and each is compared with the cells nearest to it
first. An exact search visits all cells. An approximate one visits as many as a sample of the
items needed to find nearly all of their true neighbours.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exprmap._utils.jit import REORDER, kernel
from exprmap._utils.lanes import WIDEST, WIDTH, first_lane, lanes_below, load
from exprmap._utils.parallel import blocks, run_tasks, serial_blas
from exprmap.core.groups import group_means
from exprmap.core.neighbors.nearest import rounding_error

_RECALL = 0.98
_SAMPLED_ITEMS = 256
# Keeps the time linear on data without structure, whose neighbours mean little.
_MAX_COMPARISONS = 20_000
_MIN_CELL_SIZE = 192
_KMEANS_ROUNDS = 3
_ROWS_PER_TASK = 512
_ROWS_PER_BLOCK = 2048
# Candidates beyond the k-th, which are ranked again in float64.
_SPARE = 8


@dataclass(frozen=True)
class _Cells:
    """The points in float32, cell by cell. ``order`` gives their row numbers."""

    points: np.ndarray
    norms: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    centres: np.ndarray

    def ranked(self, rows: Any) -> np.ndarray:
        """Order the cells by their distance from each of these points."""
        return np.argsort(_scores(self.points[rows], self.centres), axis=1)


def search_cells(
    vectors: np.ndarray, k: int, *, approximate: bool, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each row's ``k`` nearest other rows. ``vectors`` is float64, finite, and near 0.

    Return their numbers and squared distances, and flag the rows that are safe from rounding.
    """
    n, d = vectors.shape
    squares = np.einsum("ij,ij->i", vectors, vectors)
    unit = squares.mean() or 1.0
    with serial_blas:
        cells = _make_cells(vectors, 1 / math.sqrt(unit))
        n_visits = _visits_needed(cells, k) if approximate else len(cells.centres)
    indices, squared, clear = np.empty((n, k), np.intp), np.empty((n, k)), np.empty(n, bool)

    def search(_: None, rows: slice) -> None:
        ranked, own = cells.ranked(rows), cells.order[rows]
        visits = np.zeros(ranked.shape[::-1], bool)
        np.put_along_axis(visits.T, ranked[:, :n_visits], True, axis=1)
        route = np.argsort(_scores(cells.points[rows].mean(axis=0)[None], cells.centres)[0])
        places, bars = _screen(
            cells.points, cells.norms, cells.starts, rows.start, route, visits, k + _SPARE
        )
        candidates = cells.order[places]
        exact = squared_distances(vectors, own, candidates)
        best = np.argsort(exact, axis=1)[:, :k]
        indices[own] = np.take_along_axis(candidates, best, axis=1)
        squared[own] = np.take_along_axis(exact, best, axis=1)
        # No skipped item is nearer than the threshold, apart from rounding error.
        farthest, norm = squared[own, -1] / unit, squares[own] / unit
        margin = rounding_error(d) * np.square(2 * np.sqrt(norm) + np.sqrt(farthest))
        clear[own] = farthest + margin < bars + norm

    tasks = [
        slice(first + part.start, first + part.stop)
        for first, size in zip(cells.starts, np.diff(cells.starts), strict=False)
        for part in blocks(size, _ROWS_PER_TASK)
    ]
    for _ in run_tasks(search, None, tasks, n_jobs=n_jobs, description="Neighbours"):
        pass
    return indices, squared, clear


def _scores(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return squared distances, less each point's own squared norm."""
    scores = (-2 * points) @ others.T
    scores += np.einsum("ij,ij->i", others, others)
    return scores


def nearest_centres(points: Any, centres: Any, k: int, n_jobs: int | None) -> np.ndarray:
    """List each point's ``k`` nearest centres, in no order."""

    def search(_: None, rows: slice) -> np.ndarray:
        scores = _scores(points[rows], centres)
        return scores.argmin(axis=1)[:, None] if k == 1 else scores.argpartition(k - 1)[:, :k]

    parts = run_tasks(search, None, blocks(len(points), _ROWS_PER_BLOCK), n_jobs=n_jobs)
    return np.vstack([part.copy() for part in parts])


def settled(points: Any, centres: Any, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and centres after a few rounds of K-means. Empty cells are dropped."""
    for _ in range(_KMEANS_ROUNDS):
        nearest = nearest_centres(points, centres, 1, n_jobs)
        codes = np.unique(nearest[:, 0], return_inverse=True)[1]
        centres = group_means(points, codes)
    return codes, centres


def _make_cells(vectors: np.ndarray, scale: float) -> _Cells:
    n = len(vectors)
    points = np.multiply(vectors, scale, out=np.empty(vectors.shape, np.float32))
    n_cells = math.ceil(n / max(_MIN_CELL_SIZE, math.sqrt(n)))
    centres = points[np.random.default_rng(0).choice(n, n_cells, replace=False)]
    codes, centres = settled(points, centres, n_jobs=1)
    order = np.argsort(codes, kind="stable")
    for rows in blocks(n, _ROWS_PER_BLOCK):
        points[rows] = vectors[order[rows]] * scale
    norms = np.append(np.einsum("ij,ij->i", points, points), np.zeros(WIDEST, np.float32))
    return _Cells(points, norms, order, np.append(0, np.cumsum(np.bincount(codes))), centres)


def _visits_needed(cells: _Cells, k: int) -> int:
    """Return how many cells hold nearly all the neighbours of a sample of the items."""
    n, n_cells = len(cells.points), len(cells.centres)
    sample = np.random.default_rng(1).permutation(n)[:_SAMPLED_ITEMS]
    held, compared = np.zeros((2, n_cells))
    for part in blocks(len(sample), 64):
        rows = sample[part]
        scores = _scores(cells.points[rows], cells.points)
        scores[np.arange(len(rows)), rows] = np.inf
        homes = np.searchsorted(cells.starts, np.argpartition(scores, k - 1)[:, :k], "right") - 1
        ranked = cells.ranked(rows)
        turns = np.take_along_axis(np.argsort(ranked, axis=1), homes, axis=1)
        held += np.bincount(turns.ravel(), minlength=n_cells)
        compared += np.diff(cells.starts)[ranked].sum(axis=0)
    recalls = np.cumsum(held) / held.sum()
    affordable = np.searchsorted(np.cumsum(compared) / len(sample), max(_MAX_COMPARISONS, 100 * k))
    return 1 + int(np.min([np.searchsorted(recalls, _RECALL), affordable, n_cells - 1]))


@kernel()
def _screen(
    points: Any, norms: Any, starts: Any, first: int, route: Any, visits: Any, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of each row's ``count`` best candidates, and a lower bound on the rest.

    A row with too few candidates is padded with its own place.
    """
    n_rows, room = visits.shape[1], 2 * count + 4 * WIDEST
    kept, places = np.empty((n_rows, room), np.float32), np.empty((n_rows, room), np.int32)
    n_kept, bars = np.zeros(n_rows, np.int64), np.full(n_rows, np.inf, np.float32)
    gathered = np.empty((n_rows, points.shape[1]), np.float32)
    products = np.zeros(n_rows * _ROWS_PER_TASK + WIDEST, np.float32)
    for cell in route:
        visitors = np.flatnonzero(visits[cell])
        queries = points[first : first + n_rows]
        if len(visitors) == 0:
            continue
        if len(visitors) < n_rows:
            for i, row in enumerate(visitors):
                source, target = queries[row], gathered[i]
                for j in range(len(source)):
                    target[j] = source[j]
            queries = gathered[: len(visitors)]
        for left in range(starts[cell], starts[cell + 1], _ROWS_PER_TASK):
            width = min(_ROWS_PER_TASK, starts[cell + 1] - left)
            out = products[: len(queries) * width].reshape(len(queries), width)
            np.dot(queries, points[left : left + width].T, out)
            for i, row in enumerate(visitors):
                size, bar = n_kept[row], bars[row]
                for j in range(0, width, WIDTH):
                    scores = load(norms, left + j) - 2 * load(products, i * width + j)
                    better = lanes_below(scores, bar)
                    while better:
                        column = j + first_lane(better)
                        better &= better - 1
                        place = left + column
                        kept[row, size] = norms[place] - 2 * products[i * width + column]
                        places[row, size] = place
                        size += (column < width) & (place != first + row)
                    if size > room - WIDEST:
                        size, bar = _keep_lowest(kept[row], places[row], size, count, count // 8)
                n_kept[row], bars[row] = size, bar
    for row in range(n_rows):  # type: ignore[assignment]
        if n_kept[row] > count:
            _, bars[row] = _keep_lowest(kept[row], places[row], n_kept[row], count, 0)
        places[row, n_kept[row] : count] = first + row
    return places[:, :count], bars


@kernel(fastmath=True)
def _keep_lowest(scores: Any, places: Any, size: int, count: int, slack: int) -> tuple[int, Any]:
    """Keep the lowest ``count`` scores, and up to ``slack`` more. Return their number, and a bar.

    The bar is found by bisection, as counting needs no branches.
    """
    low = high = scores[0]
    for i in range(size):
        low, high = min(low, scores[i]), max(high, scores[i])
    n_below = 0
    while n_below < count:
        middle = (low + high) * np.float32(0.5)
        if not low < middle < high:
            break
        n = 0
        for i in range(size):
            n += scores[i] < middle
        if n > count + slack:
            high = middle
        else:
            low, n_below = middle, n
    # The remaining neighbours come from the scores that are tied at the threshold.
    kept, lacking = 0, count - n_below
    for i in range(size):
        score = scores[i]
        scores[kept], places[kept] = score, places[i]
        tied = (lacking > 0) & (low <= score) & (score <= high)
        kept += (score < low) | tied
        lacking -= tied
    return kept, low


@kernel(fastmath=REORDER)
def squared_distances(vectors: Any, rows: Any, candidates: Any) -> np.ndarray:
    """Return the squared distance from each of ``rows`` to its ``candidates`` but itself."""
    squared = np.empty(candidates.shape)
    for i, row in enumerate(rows):
        for j, other in enumerate(candidates[i]):
            total = 0.0
            for field in range(vectors.shape[1]):
                total += (vectors[row, field] - vectors[other, field]) ** 2
            squared[i, j] = np.inf if other == row else total
    return squared
