"""Pair-by-pair kernels, for what a matrix product cannot give.

Each fills the cells of ``out`` that ``wanted`` marks, from the rows of ``a`` and ``b``.
"""

from __future__ import annotations

import numpy as np

from exprmap._utils.jit import REORDER, kernel
from exprmap.core.neighbors.distances.metric import FIELDS_FOR_CORRELATION
from exprmap.core.preprocess.scaling import FLAT_TOLERANCE

# Below this share of the rows' own squares, a product's difference has lost too many digits.
_CANCELLATION = 1e-4


@kernel(fastmath=REORDER)
def mean_difference(
    a: np.ndarray, b: np.ndarray, squared: bool, wanted: np.ndarray, out: np.ndarray
) -> None:
    """Return the mean squared or mean absolute difference."""
    for j in range(b.shape[0]):
        for i in range(a.shape[0]):
            if wanted[i, j]:
                total, count = 0.0, 0.0
                for k in range(a.shape[1]):
                    difference = abs(a[i, k] - b[j, k])
                    shared = difference == difference
                    difference = difference if shared else 0.0
                    total += difference * difference if squared else difference
                    count += 1.0 if shared else 0.0
                out[i, j] = total / count


@kernel()
def mean_squares_from_products(
    out: np.ndarray, a_squares: np.ndarray, b_squares: np.ndarray, n_fields: int
) -> np.ndarray:
    """Turn dot products into mean squared differences, and mark those that must be redone."""
    redo, share = np.empty(out.shape, np.bool_), 1 / n_fields
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            squares = a_squares[i] + b_squares[j]
            difference = squares - 2 * out[i, j]
            redo[i, j] = not difference >= _CANCELLATION * squares
            out[i, j] = difference * share
    return redo


@kernel()
def rank_rows(x: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """Rank from 1, given each row's ``order``. Ties get their mean rank."""
    for i in range(len(x)):
        first = 0
        for end in range(1, x.shape[1] + 1):
            value = x[i, order[i, first]]
            if end == x.shape[1] or x[i, order[i, end]] != value:
                rank = (first + end + 1) / 2
                for place in range(first, end):
                    out[i, order[i, place]] = rank if value == value else np.nan
                first = end


@kernel()
def largest_difference(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Return the largest absolute difference, for every pair."""
    for j in range(b.shape[0]):
        for i in range(a.shape[0]):
            largest = -1.0
            for k in range(a.shape[1]):
                difference = abs(a[i, k] - b[j, k])
                largest = difference if difference > largest else largest
            out[i, j] = largest if largest >= 0 else np.nan


@kernel(fastmath=REORDER)
def shared_pearson(u: np.ndarray, v: np.ndarray) -> float:
    """Correlate two rows on the fields that both have."""
    count, sum_u, sum_v = 0.0, 0.0, 0.0
    for k in range(len(u)):
        shared = (u[k] == u[k]) & (v[k] == v[k])
        count += 1.0 if shared else 0.0
        sum_u += u[k] if shared else 0.0
        sum_v += v[k] if shared else 0.0
    if count < FIELDS_FOR_CORRELATION:
        return np.nan
    mean_u, mean_v = sum_u / count, sum_v / count
    uu, vv, uv = 0.0, 0.0, 0.0
    for k in range(len(u)):
        shared = (u[k] == u[k]) & (v[k] == v[k])
        du = u[k] - mean_u if shared else 0.0
        dv = v[k] - mean_v if shared else 0.0
        uu += du * du
        vv += dv * dv
        uv += du * dv
    rounding = count * FLAT_TOLERANCE**2
    if uu <= rounding * mean_u * mean_u or vv <= rounding * mean_v * mean_v:
        return np.nan
    return uv / np.sqrt(uu * vv)


@kernel()
def pearson(a: np.ndarray, b: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Return Pearson's r."""
    for j in range(b.shape[0]):
        for i in range(a.shape[0]):
            if wanted[i, j]:
                out[i, j] = shared_pearson(a[i], b[j])


@kernel()
def _shared_ranks(
    levels: np.ndarray, other: np.ndarray, tally: np.ndarray, out: np.ndarray
) -> None:
    tally[:] = 0
    for k in range(len(levels)):
        if levels[k] >= 0 and other[k] >= 0:
            tally[levels[k]] += 1
    below = 0.0
    for level in range(len(tally)):
        tied = tally[level]
        tally[level] = below + (tied + 1) / 2
        below += tied
    for k in range(len(levels)):
        out[k] = tally[levels[k]] if levels[k] >= 0 and other[k] >= 0 else np.nan


@kernel()
def spearman(a: np.ndarray, b: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Return Spearman's rho from levels: whole ranks from 0, with -1 for a missing value."""
    tally, ranks_a, ranks_b = np.empty(a.shape[1]), np.empty(a.shape[1]), np.empty(a.shape[1])
    for j in range(b.shape[0]):
        for i in range(a.shape[0]):
            if wanted[i, j]:
                _shared_ranks(a[i], b[j], tally, ranks_a)
                _shared_ranks(b[j], a[i], tally, ranks_b)
                out[i, j] = shared_pearson(ranks_a, ranks_b)
