"""Scaling of each item over its features, and filling of missing values."""

from __future__ import annotations

from typing import Any

import numpy as np

from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.checks import one_of

SCALES = ("none", "zscore", "minmax")

# A spread this small beside the values themselves is rounding, not signal.
FLAT_TOLERANCE = 1e-13


def is_flat(x: np.ndarray) -> np.ndarray:
    """Tell which rows have no two different values."""
    highest, lowest = np.fmax.reduce(x, axis=1), np.fmin.reduce(x, axis=1)
    return ~(highest - lowest > FLAT_TOLERANCE * np.maximum(np.abs(highest), np.abs(lowest)))


def observed_mean(x: np.ndarray, axis: int) -> np.ndarray:
    """Average the values that are present; NaN, with no warning, where there are none."""
    with np.errstate(invalid="ignore"):
        if not np.isnan(sums := x.sum(axis=axis)).any():
            return sums / np.float64(x.shape[axis])
        present = ~np.isnan(x)
        return np.sum(x, axis=axis, where=present) / present.sum(axis=axis)


def column_means(blocks: Blocks) -> np.ndarray:
    """Return each column's ``observed_mean``."""
    sums, counts = blocks.sum(_sums_and_counts, "Finding the genes' means")
    with np.errstate(invalid="ignore"):
        return sums / counts


def _sums_and_counts(rows: slice, x: Any) -> tuple[np.ndarray, np.ndarray]:
    x = dense(x)
    present = ~np.isnan(x)
    return np.sum(x, axis=0, where=present), present.sum(axis=0)


def scalable(x: np.ndarray, scale: str) -> np.ndarray:
    """Tell which rows still hold values after ``scale_items``."""
    return ~np.isnan(x).all(axis=1) if one_of("scale", scale, SCALES) == "none" else ~is_flat(x)


def scale_items(x: np.ndarray, scale: str) -> np.ndarray:
    """Scale each row over the values that it has. NaN stays, and a flat row becomes all NaN."""
    if one_of("scale", scale, SCALES) == "none":
        return x
    with np.errstate(invalid="ignore", divide="ignore"):
        if scale == "minmax":
            scaled = x - np.fmin.reduce(x, axis=1)[:, None]
            spread = np.fmax.reduce(scaled, axis=1)
        else:
            scaled = x - observed_mean(x, axis=1)[:, None]
            spread = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) / (x.shape[1] - 1))
            if (partial := np.isnan(spread)).any():
                squares = np.square(scaled[partial])
                n_values = np.sum(~np.isnan(squares), axis=1)
                spread[partial] = np.sqrt(np.nansum(squares, axis=1) / (n_values - 1))
        scaled /= np.where(is_flat(x), np.nan, spread)[:, None]
    return scaled


def fill_missing(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Fill each NaN with its feature's mean, and count them. Empty features are left out."""
    is_missing = np.isnan(x)
    if not is_missing.any():
        return x, 0
    usable = ~is_missing.all(axis=0)
    x, is_missing = x[:, usable], is_missing[:, usable]
    filled = np.where(is_missing, observed_mean(x, axis=0), x)
    return np.ascontiguousarray(filled), int(is_missing.sum())


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1)
