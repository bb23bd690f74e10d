"""The affinities of the items: the joint probabilities P that a map tries to reproduce."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

from exprmap._utils.jit import kernel
from exprmap._utils.lanes import (
    WIDEST,
    WIDTH,
    aligned_zeros,
    exp2,
    filled,
    if_less,
    lane_numbers,
    load,
    padded,
    store,
    total,
)
from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.neighbors.k_nearest import neighborhoods

# Stands for an item's distance to itself, and to the padding: it gets no affinity.
UNREACHABLE = np.inf

_ROUNDING = 1e-13
_PAIRS_PER_BLOCK = 2**18
_MIN_ROWS = 96

# The rows that the all-pairs kernels take together.
STRIP = 4

# Up to here all pairs fit in a processor's cache. Beyond, reading them would take most of the time.
_MAX_ITEMS_FOR_ALL_PAIRS = 3000
# The tree overtakes all pairs near 900 items with AVX2, and near 1,300 with AVX-512.
_TREE_FASTER_ABOVE = 1100
_NEIGHBORS_PER_PERPLEXITY = 3
_PAIRS_PER_NEIGHBOR_COST = 8

# A weight below 2**-40 of the nearest item's is dropped, as subnormal numbers are slow.
_MAX_HALVINGS = 40.0
_ENTROPY_TOLERANCE = 1e-5
_LN2 = math.log(2)


def gap_blocks(points: Any, n_jobs: int | None) -> Iterator[NDArray[np.float32]]:
    """Yield blocks of rows that tell how much farther each item is than the row's nearest.

    Affinities depend on nothing else, and these gaps in squared distance keep their precision in
    float32. They are in units of the spread of the ``points``, which are not all the same.
    """
    points = np.array(points, float, order="C")
    points -= points.mean(axis=0)
    norms = np.einsum("ij,ij->i", points, points)

    def gaps(_: None, rows: slice) -> NDArray[np.float32]:
        # These leave out the row's own norm, which would cancel.
        squared = (-2 * points[rows]) @ points.T
        squared += norms
        np.fill_diagonal(squared[:, rows], UNREACHABLE)
        return _padded_gaps(squared, norms[rows, None] + norms, norms.mean())

    parts = blocks(len(points), max(_MIN_ROWS, _PAIRS_PER_BLOCK // len(points)))
    return run_tasks(gaps, None, parts, n_jobs=n_jobs, description="Affinities")


def _padded_gaps(squared: Any, magnitudes: Any, unit: float) -> NDArray[np.float32]:
    """Subtract each row's least squared distance. ``magnitudes`` bound their rounding errors."""
    beyond = squared - squared.min(axis=1, keepdims=True)
    # Ties must stay ties, or the search for a bandwidth would magnify rounding error.
    beyond[beyond <= _ROUNDING * magnitudes] = 0
    gaps = np.full((len(squared), padded(squared.shape[1])), UNREACHABLE, dtype=np.float32)
    gaps[:, : squared.shape[1]] = beyond / unit
    return gaps


@dataclass(frozen=True)
class Affinities:
    """P over the ordered pairs, summing to 1, in one of two layouts.

    ``pairs`` holds the upper triangle in the order in which it is read: strips of ``STRIP`` rows,
    each cut into tiles of ``WIDEST`` columns from the one that holds the diagonal. ``neighbors``
    holds the row starts, columns and values of a sparse matrix, its rows padded to whole vectors.
    ``order`` names the item of each row.
    """

    order: NDArray[np.intp]
    pairs: NDArray[np.float32] | None = None
    neighbors: tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]] | None = None


def keeps_all_pairs(n_items: int, perplexity: float, engine: str) -> bool:
    """Tell whether every pair gets an affinity, or only each item's nearest neighbours."""
    as_costly = _PAIRS_PER_NEIGHBOR_COST * _neighbor_count(n_items, perplexity)
    limit = min(_MAX_ITEMS_FOR_ALL_PAIRS, _TREE_FASTER_ABOVE if engine == "auto" else n_items)
    return engine in ("auto", "exact") and n_items <= max(limit, as_costly)


def affinity_bytes(n_items: int, perplexity: float, engine: str) -> int:
    """Estimate the most memory that making the affinities takes."""
    if keeps_all_pairs(n_items, perplexity, engine):
        return 2 * padded(n_items) ** 2
    return 80 * n_items * _neighbor_count(n_items, perplexity)


def _neighbor_count(n_items: int, perplexity: float) -> int:
    return min(n_items - 1, int(_NEIGHBORS_PER_PERPLEXITY * perplexity))


def pair_affinities(gaps: Iterable[Any], n_items: int, perplexity: float) -> Affinities:
    """Return the affinity of every pair of items, from their ``gap_blocks``."""
    width, first_row = padded(n_items), 0
    pairs = aligned_zeros(width * (width + WIDEST) // 2)
    for block in gaps:
        _add_to_triangle(_conditionals(block, perplexity), first_row, n_items, pairs)
        first_row += len(block)
    return Affinities(np.arange(n_items), pairs=pairs)


def neighbor_matrix(points: Any, perplexity: float, n_jobs: int | None) -> sp.csr_matrix:
    """Return P as a sparse matrix, with affinities for each item's nearest neighbours."""
    n_items = len(points)
    count = _neighbor_count(n_items, perplexity)
    near = neighborhoods(points, count, n_jobs=n_jobs)
    unit = points.var(axis=0).mean()

    def calibrate(_: None, rows: slice) -> NDArray[np.float32]:
        squared = near.distances[rows]
        gaps = _padded_gaps(squared, squared + _ROUNDING * unit, unit)
        return _conditionals(gaps, perplexity)[:, :count]

    parts = run_tasks(calibrate, None, blocks(n_items, _PAIRS_PER_BLOCK // count), n_jobs=n_jobs)
    values, starts = np.concatenate(list(parts)).ravel(), np.arange(n_items + 1) * count
    conditionals = sp.csr_matrix((values, near.indices.ravel(), starts), shape=(n_items, n_items))
    joint = conditionals + conditionals.T
    joint.data /= 2 * n_items
    return joint


def neighbor_affinities(matrix: sp.csr_matrix) -> Affinities:
    """Renumber the items of a sparse P so that neighbours lie close in memory, and pad its rows."""
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True).astype(np.intp)
    starts = np.append(0, np.cumsum(padded(np.diff(matrix.indptr)[order]))).astype(np.int64)
    neighbors = starts, np.zeros(starts[-1], dtype=np.int32), aligned_zeros(starts[-1])
    _copy_rows(matrix.indptr, matrix.indices, matrix.data, order, np.argsort(order), neighbors)
    return Affinities(order, neighbors=neighbors)


@kernel()
def _copy_rows(indptr: Any, indices: Any, data: Any, order: Any, places: Any, rows: Any) -> None:
    starts, columns, values = rows
    for place, item in enumerate(order):
        for k in range(indptr[item + 1] - indptr[item]):
            columns[starts[place] + k] = places[indices[indptr[item] + k]]
            values[starts[place] + k] = data[indptr[item] + k]


def _conditionals(gaps: NDArray[np.float32], perplexity: float) -> NDArray[np.float32]:
    probabilities = np.empty_like(gaps)
    _calibrate(gaps, float(perplexity), probabilities)
    return probabilities


@kernel()
def _calibrate(gaps: Any, perplexity: float, probabilities: Any) -> None:
    """Fit each row's Gaussian to the perplexity, by Newton's method within a bracket."""
    width = gaps.shape[1]
    for i in range(len(gaps)):
        row = range(i * width, (i + 1) * width, WIDTH)
        ties = reachable = gap_sum = filled(0)
        for at in row:
            gap = load(gaps, at)
            ties += if_less(0, gap, 0, 1)
            reachable += if_less(gap, UNREACHABLE, 1, 0)
            gap_sum += if_less(gap, UNREACHABLE, gap, 0)

        # The weights are 2**-(gap * rate). When the nearest items are tied and more than the
        # perplexity, the best that can be done is to share all the weight among them.
        low, high = -80.0, 80.0
        too_tied = total(ties) >= perplexity
        log_rate = high if too_tied else math.log(8 * total(reachable) / total(gap_sum))
        mass = 1.0
        for _ in range(100):
            rate = filled(math.exp(log_rate))
            weights = first_moment = second_moment = filled(0)
            for at in row:
                halvings = load(gaps, at) * rate
                halvings = if_less(halvings, _MAX_HALVINGS, halvings, _MAX_HALVINGS)
                weight = if_less(halvings, _MAX_HALVINGS, exp2(0 - halvings), 0)
                store(probabilities, at, weight)
                weights += weight
                first_moment += weight * halvings
                second_moment += weight * halvings * halvings
            mass = np.float64(total(weights))
            mean = _LN2 * total(first_moment) / mass
            excess = math.log(mass / perplexity) + mean
            if too_tied or abs(excess) < _ENTROPY_TOLERANCE:
                break
            if excess > 0:
                low = log_rate
            else:
                high = log_rate
            step = excess / abs(_LN2 * _LN2 * total(second_moment) / mass - mean * mean)
            log_rate += step if abs(step) < 2 else math.copysign(2.0, excess)
            if not low < log_rate < high:
                log_rate = (low + high) / 2
        for at in row:
            store(probabilities, at, load(probabilities, at) * (1 / mass))


@kernel(inline=True)
def row_origin(i: int, width: int) -> int:
    """Find where row ``i`` of the triangle would begin, if it had a column 0."""
    corner = i & -WIDEST
    above = corner * (2 * width - corner + WIDEST) // 2
    strip = above + ((i & -STRIP) - corner) * (width - corner)
    return strip - corner * STRIP + (i & (STRIP - 1)) * WIDEST


@kernel(inline=True)
def column_offset(j: int) -> int:
    """Find column ``j`` of the triangle, counting from a row's origin."""
    return (j & -WIDEST) * STRIP + (j & (WIDEST - 1))


@kernel()
def _add_to_triangle(conditionals: Any, first_row: int, n_items: int, pairs: Any) -> None:
    width, share = conditionals.shape[1], np.float32(0.5 / n_items)
    last_row = first_row + len(conditionals)
    for i in range(last_row):
        origin = row_origin(i, width)
        for j in range(max(i + 1, first_row), last_row):
            pairs[origin + column_offset(j)] += share * conditionals[j - first_row, i]
        if i >= first_row:
            for j in range(i & -WIDTH, width, WIDTH):
                at, p = origin + column_offset(j), load(conditionals, (i - first_row) * width + j)
                store(pairs, at, load(pairs, at) + if_less(i - j, lane_numbers(), share * p, 0))
