"""The scores that genes are chosen by: variance, level of expression, and Welch's test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.jit import kernel
from exprmap.core.preprocess.sample_summary import n_above
from exprmap.core.preprocess.scaling import FLAT_TOLERANCE, observed_mean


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


def expressed_fractions(x: Any, cutoff: float) -> np.ndarray:
    """Return the share of each column that is above ``cutoff``, in a matrix or blocks."""
    # In single precision, where many matrices are kept, 0.1 must not count as above 0.1.
    limits = np.full(x.shape[0], max(cutoff, float(np.float32(cutoff))))
    blocks = Blocks.of(x, keep_sparse=True)
    return blocks.sum(partial(n_above, limits), "Finding expressed genes") / x.shape[0]


def is_expressed(fractions: np.ndarray, min_fraction: float) -> np.ndarray:
    """Tell which genes pass. One that never exceeds the cut-off does not."""
    return (fractions >= min_fraction) & (fractions > 0)


@dataclass(frozen=True)
class Moments:
    """What the test needs of a samples x genes matrix, whatever the labels."""

    centred: np.ndarray
    squared: np.ndarray
    present: np.ndarray | None


def moments_of(x: np.ndarray) -> Moments:
    """Prepare a samples x genes matrix, so that the test is quick to repeat for every shuffle."""
    is_missing = np.isnan(x)
    centred = x - observed_mean(x, axis=0)
    centred[is_missing] = 0
    return Moments(
        centred, np.square(centred), (~is_missing).astype(float) if is_missing.any() else None
    )


def welch_p_values(moments: Moments, labels: np.ndarray) -> np.ndarray:
    """Test each gene by Welch's one-way ANOVA, which for two labels is Welch's t-test.

    A label with under two values for a gene is left out for that gene. A gene that is flat, or
    has under two labels left, gets NaN.
    """
    member = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
    sums, squares = member @ moments.centred, member @ moments.squared
    counts = member.sum(axis=1)[:, None] if moments.present is None else member @ moments.present
    usable = np.broadcast_to(counts >= 2, sums.shape)
    counts = np.maximum(counts, 2)
    k = usable.sum(axis=0)
    means = sums / counts
    varies = np.max(means, axis=0, where=usable, initial=-np.inf) > np.min(
        means, axis=0, where=usable, initial=np.inf
    )
    # A label with one repeated value has no variance; the floor gives the test's limit there.
    floor = 1e-14 * squares.sum(axis=0) / counts.sum(axis=0)
    variances = np.maximum((squares - sums * means) / (counts - 1), floor)
    varies |= np.any(usable & (variances > floor), axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.where(usable, counts / variances, 0)
        shares = weights / weights.sum(axis=0)
        spread = np.sum(weights * np.square(means - np.sum(shares * means, axis=0)), axis=0)
        imbalance = np.sum(np.square(1 - shares) / (counts - 1), axis=0, where=usable)
        statistic = spread / (k - 1) / (1 + 2 * (k - 2) * imbalance / (k * k - 1))
        p_values = fdtrc(k - 1, (k * k - 1) / (3 * imbalance), statistic)
    return np.where((k >= 2) & varies, p_values, np.nan)


def lowest(scores: np.ndarray, *, n_top: int | None, at_most: float | None = None) -> np.ndarray:
    """Mark the ``n_top`` lowest scores that are ``at_most`` a bound. NaN is never marked."""
    chosen = scores <= (np.inf if at_most is None else at_most)
    if n_top is not None:
        chosen[np.argsort(scores, kind="stable")[n_top:]] = False
    return chosen
