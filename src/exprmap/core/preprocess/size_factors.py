"""The depth of each library, for dense and sparse counts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.sample_summary import n_above, n_positive, sample_summary, totals_of

# A gene with this share of a library says more about itself than about the depth.
_DOMINANT_SHARE = 0.05
_TITLE = "Finding size factors"


def size_factors(x: Any, reference: np.ndarray) -> tuple[np.ndarray, str]:
    """Return each sample's size factor, NaN if it is empty, and the method's name.

    The samples marked as ``reference`` set the scale. Where they share enough genes, this is
    DESeq2's median of ratios. A shallow library would leave few shared genes, and its own ratios
    are too coarse for a median, so it is placed by its total.
    """
    factors, method = Blocks.of(x, keep_sparse=True).once(_size_factors, reference)
    return factors.copy(), method


def _size_factors(x: Blocks, reference: np.ndarray) -> tuple[np.ndarray, str]:
    _, _, totals, detected = sample_summary(x)
    reference = reference & (totals > 0)
    typical_detected = np.median(detected[reference])
    deep = (totals >= 0.1 * np.median(totals[reference])) & (detected >= 0.5 * typical_detected)
    basis = deep & reference
    # Missing values do not bar a gene, or a large table would have none left.
    present, positive = x.part(basis).sum(_present_and_positive, _TITLE)
    shared = (positive == present) & (2 * present > basis.sum())

    if shared.sum() >= 0.1 * typical_detected:
        factors, method = _median_ratios(x.part(columns=shared), basis), "median of ratios"
        by_total = ~(deep & (factors > 0))
        per_read = np.median((factors / np.maximum(totals, 1e-300))[basis & ~by_total])
        factors[by_total] = totals[by_total] * per_read
    else:
        factors, method = _trimmed_totals(x, totals, reference), "trimmed totals"
        factors /= np.exp(np.mean(np.log(factors[basis])))
    return np.where(totals > 0, factors, np.nan), method


def _present_and_positive(rows: slice, x: Any) -> tuple[np.ndarray, np.ndarray]:
    n_missing = np.zeros(x.shape[1], int) if sparse.issparse(x) else np.isnan(x).sum(axis=0)
    return x.shape[0] - n_missing, n_positive(x, axis=0)


def _median_ratios(x: Blocks, basis: np.ndarray) -> np.ndarray:
    log_sums, n_values = x.part(basis).sum(_log_sums, _TITLE)
    return np.concatenate(x.map(partial(_medians, np.exp(log_sums / n_values)), _TITLE))


def _log_sums(rows: slice, x: Any) -> tuple[np.ndarray, np.ndarray]:
    logs = np.log(dense(x))
    return totals_of(logs, axis=0), len(logs) - np.isnan(logs).sum(axis=0)


def _medians(typical: np.ndarray, rows: slice, x: Any) -> np.ndarray:
    """Return each sample's median ratio, taken on the log scale, or 0 if it has no values."""
    ratios = dense(x) / typical
    # Sorting puts missing values last, and is much faster than ``nanmedian``.
    ratios.sort(axis=1)
    each, n_values = np.arange(len(ratios)), np.sum(~np.isnan(ratios), axis=1)
    low, high = (np.fmax(ratios[each, k], 0) for k in ((n_values - 1) // 2, n_values // 2))
    return np.sqrt(low * high)


def _trimmed_totals(x: Blocks, totals: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Sum each sample without the genes that dominate several libraries."""
    limits = _DOMINANT_SHARE * totals
    # Only a sample whose highest value passes its limit needs to be read.
    dominated = reference & (sample_summary(x).highest > limits)
    trimmed = totals
    if dominated.any():
        n_dominated = x.part(dominated).sum(partial(n_above, limits[dominated]), _TITLE)
        if (dominant := n_dominated > 0.02 * reference.sum()).any():
            trimmed = totals - sample_summary(x.part(columns=dominant)).totals
    # In a small panel every gene is dominant.
    if np.median(trimmed[reference] / totals[reference]) < 0.25:
        return totals.copy()
    return np.maximum(trimmed, 0.01 * totals)
