"""Treats dense and sparse matrices alike."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse


def dense(x: Any) -> np.ndarray:
    """Return a matrix as an array, which is the matrix itself if that is dense."""
    return x.toarray() if sparse.issparse(x) else x


def stored_values(x: Any) -> np.ndarray:
    """Return, without a copy, the values that a matrix holds in memory."""
    return x.data if sparse.issparse(x) else x


def stored_rows(x: Any) -> Any:
    """Return, without a copy, the values that each row of a dense or CSR matrix holds."""
    return np.split(x.data, x.indptr[1:-1]) if sparse.issparse(x) else x


def middle_values(x: np.ndarray, axis: int) -> list[np.ndarray]:
    """Return the two values that a median lies between, skipping NaN. Without any, both are NaN."""
    # numpy's vectorised sort puts NaN last, and beats its ``median`` by far.
    ordered, n = np.sort(x, axis=axis), np.sum(~np.isnan(x), axis=axis, keepdims=True)
    return [np.take_along_axis(ordered, k, axis).squeeze(axis) for k in ((n - 1) // 2, n // 2)]


def medians(x: np.ndarray, axis: int) -> np.ndarray:
    """Return the medians of the values that are present."""
    return np.add(*middle_values(x, axis)) / 2
