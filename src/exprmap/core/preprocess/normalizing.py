"""Brings each kind of values to a log2 scale. Zeros stay 0, so sparse data stays sparse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense, middle_values, stored_values
from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.sample_summary import n_above, n_positive, sample_summary, totals_of
from exprmap.core.preprocess.scaling import column_means
from exprmap.core.preprocess.value_kinds import RATIOS, ValueKind, examined_rows, offsets_from

# With this pseudocount, counting noise nowhere exceeds a biological variation of about 22%.
_PSEUDOCOUNT = 5
# Reads that a tool has shared out among transcripts vary about five times as much as Poisson's.
_PSEUDOCOUNT_IF_ESTIMATED = 25
# A qPCR run usually ends here, so what was not detected comes to lie at 0.
LAST_CYCLE = 40
# A gene with this share of a library says more about itself than about the depth.
_DOMINANT_SHARE = 0.05
_TITLE = "Finding size factors"


@dataclass(frozen=True)
class Normalized:
    """``log2(1 + max(x, floor) / size_factors / pseudocount)``, or else ``log2(x)``."""

    values: Blocks
    pseudocount: float | None = None
    floor: float | None = None
    size_factors: np.ndarray | None = None
    size_factor_method: str | None = None


def normalize(
    x: Blocks,
    judged: ValueKind,
    kind: str,
    reference: np.ndarray | None = None,
    factors: np.ndarray | None = None,
) -> Normalized:
    """Transform values of ``kind``.

    Only the samples marked as ``reference`` have a say in the constants. ``factors`` has a size
    factor for each sample, or for each value.
    """
    reference = np.ones(x.shape[0], bool) if reference is None else reference
    if kind == "log":
        return Normalized(x)
    if kind == "cycles":
        return Normalized(x.derived(_turned, keep_sparse=False))
    method = None if factors is None else "given"
    if kind == "counts" and factors is None:
        factors, method = size_factors(x, reference)
    divisors = None if factors is None else np.nan_to_num(factors, nan=1.0)
    if factors is not None and factors.ndim == 2:
        factors = np.exp(np.log(factors).mean(axis=1))

    rows = np.flatnonzero(reference)
    rows = rows[examined_rows(len(rows), x.shape[1])]
    part = dense(x[rows])
    if divisors is not None:
        divide(part, divisors[rows])
    positive = part[part > 0]
    pseudocount: float | None = 1.0
    if kind == "counts":
        usual = _PSEUDOCOUNT if judged.is_whole else _PSEUDOCOUNT_IF_ESTIMATED
        # In shallow data, such as single cells, a larger one would flatten most genes.
        pseudocount = float(np.clip(np.round(np.median(positive)), 1, usual))
    elif judged.name == RATIOS:
        all_positive = not (sample_summary(x).lowest <= 0).any()
        pseudocount = None if all_positive else float(f"{np.quantile(positive, 0.1):.2g}")
    logs = logged(x, divisors, judged.floor, pseudocount or 1.0, 1.0 if pseudocount else 0.0)
    return Normalized(logs, pseudocount, judged.floor, factors, method)


def logged(
    x: Blocks, divisors: np.ndarray | None, floor: float | None, scale: float, offset: float
) -> Blocks:
    """Return ``log2(max(x / divisors, floor) / scale + offset)``, for a whole matrix."""
    keeps_zeros = offset == 1 and (floor is None or floor <= 0)
    return x.derived(partial(_logged, divisors, floor, scale, offset), keep_sparse=keeps_zeros)


def _logged(
    divisors: np.ndarray | None,
    floor: float | None,
    scale: float,
    offset: float,
    rows: np.ndarray,
    genes: np.ndarray,
    x: Any,
) -> Any:
    if divisors is not None:
        divide(x, divisors[rows] if divisors.ndim == 1 else divisors[np.ix_(rows, genes)])
    values = stored_values(x)
    if floor is not None:
        np.maximum(values, floor, out=values)
    values /= scale
    values += offset
    np.log2(values, out=values)
    return x


def _turned(rows: np.ndarray, genes: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    return LAST_CYCLE - cycles


def equalized(logs: Blocks, reference: np.ndarray) -> Blocks:
    """Shift each sample to the common level. The result is dense."""
    offsets = logs.map(partial(offsets_from, column_means(logs.part(reference))), "Levelling")
    return logs.derived(partial(_shifted, np.concatenate(offsets)), keep_sparse=False)


def _shifted(offsets: np.ndarray, rows: np.ndarray, genes: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x - offsets[rows, None]


def divide(x: Any, factors: np.ndarray) -> None:
    """Divide a dense or CSR matrix in place by a factor for each row, or for each value."""
    if not sparse.issparse(x):
        x /= factors if factors.ndim == 2 else factors[:, None]
    elif factors.ndim == 1:
        x.data /= np.repeat(factors, np.diff(x.indptr))
    else:
        x.data /= factors[np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), x.indices]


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
    low, high = np.fmax(middle_values(dense(x) / typical, axis=1), 0)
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
