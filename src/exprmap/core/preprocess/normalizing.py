"""Brings each kind of values to a log2 scale. Zeros stay 0, so sparse data stays sparse."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense, stored_values
from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.sample_summary import sample_summary
from exprmap.core.preprocess.scaling import column_means
from exprmap.core.preprocess.size_factors import size_factors
from exprmap.core.preprocess.value_kinds import RATIOS, ValueKind, examined_rows, offsets_from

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
    """Transform a dense or CSR matrix, or its blocks, as values of ``kind``.

    Only the samples marked as ``reference`` have a say in the constants. ``factors`` has a size
    factor for each sample, or for each value.
    """
    reference = np.ones(x.shape[0], bool) if reference is None else reference
    if kind == "log":
        return Normalized(x)
    if not isinstance(x, Blocks):
        result = normalize(Blocks.of(x, keep_sparse=True), judged, kind, reference, factors)
        return replace(result, values=result.values.load())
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
        pseudocount = None if all_positive else _rounded(np.quantile(positive, 0.1))
    # Below the noise that negative values show, logarithms only magnify it.
    floor = _rounded(judged.noise) if judged.lowest < 0 else None
    logs = logged(x, divisors, floor, pseudocount or 1.0, 1.0 if pseudocount else 0.0)
    return Normalized(logs, pseudocount, floor, factors, method)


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


def equalized(logs: Any, reference: np.ndarray) -> Any:
    """Shift each sample of a matrix, or of its blocks, to the common level. The result is dense."""
    blocks = Blocks.of(logs)
    offsets = blocks.map(partial(offsets_from, column_means(blocks.part(reference))), "Levelling")
    shifted = blocks.derived(partial(_shifted, np.concatenate(offsets)), keep_sparse=False)
    return shifted if logs is blocks else shifted.load()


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


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
