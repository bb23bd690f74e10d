"""Each sample's extremes, total and counts of values, found in one pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense, stored_values
from exprmap._utils.blocks import Blocks


class SampleSummary(NamedTuple):
    """An array for each measure. A sample with only missing values has NaN extremes."""

    lowest: np.ndarray
    highest: np.ndarray
    totals: np.ndarray
    n_positive: np.ndarray


def sample_summary(x: Any) -> SampleSummary:
    """Summarise the rows of a matrix or of blocks. The arrays are shared, and must not change."""
    return Blocks.of(x, keep_sparse=True).once(_summary)


def _summary(blocks: Blocks) -> SampleSummary:
    parts = blocks.map(_block_summary, "Summarising the samples")
    return SampleSummary(*map(np.concatenate, zip(*parts, strict=True)))


def _block_summary(rows: slice, x: Any) -> tuple[np.ndarray, ...]:
    if sparse.issparse(x):
        lowest, highest = dense(x.nanmin(axis=1)).ravel(), dense(x.nanmax(axis=1)).ravel()
    else:
        lowest, highest = np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)
    return lowest, highest, totals_of(x, 1), n_positive(x, 1)


def totals_of(x: Any, axis: int) -> np.ndarray:
    """Sum a dense or CSR matrix along an axis, skipping missing values."""
    totals = np.asarray(x.sum(axis=axis)).ravel()
    if not np.isnan(totals).any():
        return totals
    filled = x.copy()
    np.nan_to_num(stored_values(filled), copy=False)
    return totals_of(filled, axis)


def n_positive(x: Any, axis: int) -> np.ndarray:
    """Count the values above 0 along an axis of a dense or CSR matrix."""
    if sparse.issparse(x) and x.data.min(initial=1) > 0:
        return x.getnnz(axis)
    return np.asarray((x > 0).sum(axis=axis)).ravel()


def n_above(limits: np.ndarray, rows: slice, x: Any) -> np.ndarray:
    """Count, in each column of a block, the values that are above their sample's limit."""
    if not sparse.issparse(x) or limits[rows].min() < 0:
        return np.sum(dense(x) > limits[rows, None], axis=0)
    is_above = x.data > np.repeat(limits[rows], np.diff(x.indptr))
    return np.bincount(x.indices[is_above], minlength=x.shape[1])
