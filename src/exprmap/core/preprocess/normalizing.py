"""Brings each kind of values to a log2 scale. Zeros stay 0, so sparse data stays sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense, stored_rows, stored_values
from exprmap.core.preprocess.size_factors import size_factors
from exprmap.core.preprocess.value_kinds import RATIOS, ValueKind, examined_rows, sample_offsets

# With this pseudocount, counting noise nowhere exceeds a biological variation of about 22%.
_PSEUDOCOUNT = 5
# Reads that a tool has shared out among transcripts vary about five times as much as Poisson's.
_PSEUDOCOUNT_IF_ESTIMATED = 25
# A qPCR run usually ends here, so what was not detected comes to lie at 0.
LAST_CYCLE = 40


@dataclass(frozen=True)
class Normalized:
    """``log2(1 + max(x, floor) / size_factors / pseudocount)``, or else ``log2(x)``."""

    values: Any
    pseudocount: float | None = None
    floor: float | None = None
    size_factors: np.ndarray | None = None
    size_factor_method: str | None = None


def normalize(
    x: Any,
    judged: ValueKind,
    kind: str,
    reference: np.ndarray | None = None,
    factors: np.ndarray | None = None,
) -> Normalized:
    """Transform a dense or CSR matrix in place, as values of ``kind``.

    Only the samples marked as ``reference`` have a say in the constants. ``factors`` has a size
    factor for each sample, or for each value.
    """
    reference = np.ones(x.shape[0], bool) if reference is None else reference
    if kind == "log":
        return Normalized(x)
    if kind == "cycles":
        return Normalized(LAST_CYCLE - dense(x))
    method = None if factors is None else "given"
    if kind == "counts" and factors is None:
        factors, method = size_factors(x, reference)
    if factors is not None:
        divide(x, np.nan_to_num(factors, nan=1.0))
        factors = factors if factors.ndim == 1 else np.exp(np.log(factors).mean(axis=1))

    rows = np.flatnonzero(reference)
    part = dense(x[rows[examined_rows(len(rows), x.shape[1])]])
    positive = part[part > 0]
    pseudocount: float | None = 1.0
    floor = None
    if kind == "counts":
        usual = _PSEUDOCOUNT if judged.is_whole else _PSEUDOCOUNT_IF_ESTIMATED
        # In shallow data, such as single cells, a larger one would flatten most genes.
        pseudocount = float(np.clip(np.round(np.median(positive)), 1, usual))
    elif judged.name == RATIOS:
        all_positive = np.sum((x > 0).sum()) + np.isnan(stored_values(x)).sum() == np.prod(x.shape)
        pseudocount = None if all_positive else _rounded(np.quantile(positive, 0.1))
    if judged.lowest < 0:
        # Below the noise that negative values show, logarithms only magnify it.
        floor = _rounded(judged.noise)
        x = x.toarray() if sparse.issparse(x) and floor > 0 else x
        np.maximum(stored_values(x), floor, out=stored_values(x))
    values = stored_values(x)
    if pseudocount is not None:
        values /= pseudocount
        values += 1
    np.log2(values, out=values)
    return Normalized(x, pseudocount, floor, factors, method)


def equalized(logs: Any, reference: np.ndarray) -> np.ndarray:
    """Shift each sample to the common level. The result is dense."""
    logs = dense(logs)
    return logs - sample_offsets(logs, reference)[:, None]


def divide(x: Any, factors: np.ndarray) -> None:
    """Divide a dense or CSR matrix in place by a factor for each row, or for each value."""
    if not sparse.issparse(x):
        x /= factors if factors.ndim == 2 else factors[:, None]
    elif factors.ndim == 1:
        for row, factor in zip(stored_rows(x), factors, strict=True):
            row /= factor
    else:
        x.data /= factors[np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), x.indices]


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
