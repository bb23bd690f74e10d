"""The filter on expression level."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.sample_summary import n_above


def expressed_fractions(x: Any, cutoff: float) -> np.ndarray:
    """Return the share of each column that is above ``cutoff``, in a matrix or blocks."""
    # In single precision, where many matrices are kept, 0.1 must not count as above 0.1.
    limits = np.full(x.shape[0], max(cutoff, float(np.float32(cutoff))))
    blocks = Blocks.of(x, keep_sparse=True)
    return blocks.sum(partial(n_above, limits), "Finding expressed genes") / x.shape[0]


def is_expressed(fractions: np.ndarray, min_fraction: float) -> np.ndarray:
    """Tell which genes pass. One that never exceeds the cut-off does not."""
    return (fractions >= min_fraction) & (fractions > 0)
