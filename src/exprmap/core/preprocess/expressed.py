"""The filter on expression level."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.blocks import Blocks


def expressed_fractions(x: Any, cutoff: float) -> np.ndarray:
    """Return the share of each column that is above ``cutoff``, in a matrix or blocks."""
    # In single precision, where many matrices are kept, 0.1 must not count as above 0.1.
    cutoff = max(cutoff, float(np.float32(cutoff)))
    blocks = Blocks.of(x, keep_sparse=True)
    return blocks.sum(partial(_n_above, cutoff), "Finding expressed genes") / x.shape[0]


def _n_above(cutoff: float, rows: slice, x: Any) -> np.ndarray:
    if not sparse.issparse(x):
        return np.sum(x > cutoff, axis=0)
    above = np.bincount(x.indices[x.data > cutoff], minlength=x.shape[1])
    zeros = x.shape[0] - np.bincount(x.indices, minlength=x.shape[1])
    return above + zeros * (cutoff < 0)


def is_expressed(fractions: np.ndarray, min_fraction: float) -> np.ndarray:
    """Tell which genes pass. One that never exceeds the cut-off does not."""
    return (fractions >= min_fraction) & (fractions > 0)
