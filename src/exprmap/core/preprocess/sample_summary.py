"""Each sample's extremes, total and counts of values, found in one pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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
    return row_extremes(x, np.fmin), row_extremes(x, np.fmax), totals_of(x, 1), n_positive(x, 1)


def row_extremes(x: Any, pick: np.ufunc) -> np.ndarray:
    """Reduce each row of a dense or CSR matrix by ``np.fmax`` or ``np.fmin``."""
    if not sparse.issparse(x):
        return pick.reduce(x, axis=1)
    lengths = np.diff(x.indptr)
    found = np.zeros(x.shape[0])
    found[lengths > 0] = pick.reduceat(x.data, x.indptr[:-1][lengths > 0])
    return np.where(lengths < x.shape[1], pick(found, 0), found)


def totals_of(x: Any, axis: int) -> np.ndarray:
    """Sum a dense or CSR matrix along an axis, skipping missing values."""
    totals = np.asarray(x.sum(axis=axis)).ravel()
    if not np.isnan(totals).any():
        return totals
    if not sparse.issparse(x):
        return np.nansum(x, axis=axis)
    filled = sparse.csr_matrix((np.nan_to_num(x.data), x.indices, x.indptr), x.shape)
    return np.asarray(filled.sum(axis=axis)).ravel()


def n_positive(x: Any, axis: int) -> np.ndarray:
    """Count the values above 0 along an axis of a dense or CSR matrix."""
    if sparse.issparse(x) and x.data.min(initial=1) > 0:
        if axis:
            return np.diff(x.indptr)
        counts = np.zeros(x.shape[1], int)
        np.add.at(counts, x.indices, 1)
        return counts
    return np.asarray((x > 0).sum(axis=axis)).ravel()
