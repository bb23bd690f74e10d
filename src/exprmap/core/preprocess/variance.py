"""The variance of each feature, for dense and sparse matrices with missing values."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.jit import kernel
from exprmap.core.preprocess.scaling import FLAT_TOLERANCE


def feature_variances(x: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's variance (n - 1; NaN below two values) and its number of values.

    ``x`` is a matrix or ``Blocks``. Zeros are counted, not summed, so that sparse storage does not
    change the rounding.
    """
    variances, counts = Blocks.of(x, keep_sparse=True).once(_variances)
    return variances.copy(), counts


def _variances(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    # Squares about the first rows' means lose no precision, and need only one pass.
    head = blocks.head()
    totals, _, _, n_missing = _sums_about(np.zeros(head.shape[1]), slice(None), head)
    centres = totals / np.maximum(head.shape[0] - n_missing, 1)
    sums = blocks.sum(partial(_sums_about, centres), "Finding the genes' variances")
    deviations, squares, n_nonzero, n_missing = sums
    counts = blocks.shape[0] - n_missing
    n_zeros = counts - n_nonzero
    with np.errstate(invalid="ignore", divide="ignore"):
        squares += n_zeros * centres**2 - (deviations - n_zeros * centres) ** 2 / counts
        squares[squares <= counts * (FLAT_TOLERANCE * centres / 2) ** 2] = 0
        return np.where(counts > 1, squares / (counts - 1), np.nan), counts.astype(int)


def _sums_about(centres: np.ndarray, rows: slice, x: Any) -> np.ndarray:
    sums = np.zeros((4, x.shape[1]))
    if sparse.issparse(x):
        _add_sparse(x.data, x.indices, centres, *sums)
    else:
        _add_dense(x, centres, *sums)
    return sums


def most_variable(variances: np.ndarray, n_values: np.ndarray, n_top: int | None) -> np.ndarray:
    """Return the positions of the features with the highest variance, in falling order."""
    # The variance of a few values is too unsteady to compete with that of many.
    eligible = np.flatnonzero((variances > 0) & (2 * n_values >= n_values.max()))
    if not len(eligible):
        raise UnsuitableDataError("No gene varies: all samples have the same values.")
    return eligible[np.argsort(-variances[eligible], kind="stable")[:n_top]]


@kernel()
def _add_dense(x: Any, centres: Any, totals: Any, squares: Any, nonzero: Any, missing: Any) -> None:
    for row in x:
        for j in range(len(row)):
            _add(row[j], j, centres, totals, squares, nonzero, missing)


@kernel()
def _add_sparse(
    data: Any, columns: Any, centres: Any, totals: Any, squares: Any, nonzero: Any, missing: Any
) -> None:
    for k in range(len(data)):
        _add(data[k], np.uint64(columns[k]), centres, totals, squares, nonzero, missing)


@kernel(inline=True)
def _add(
    value: float, j: int, centres: Any, totals: Any, squares: Any, nonzero: Any, missing: Any
) -> None:
    counts = abs(value) > 0
    deviation = value - centres[j] if counts else 0.0
    totals[j] += deviation
    squares[j] += deviation * deviation
    nonzero[j] += counts
    missing[j] += value != value
