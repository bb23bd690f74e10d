"""Recognises numbers that stand for missing values, such as -999 or a 0 among log intensities."""

from __future__ import annotations

import numpy as np

# No logarithm of an expression value, and no qPCR cycle number, is this large.
MAX_LOGGED = 50
_NINES = np.array([99, 999, 9999, 99999, 999999, 99.9, 99.99, 999.9, 999.99, 9999.9])
_MIN_VALUES = 50
_FEW = 0.02


def numeric_codes(x: np.ndarray) -> tuple[float, ...]:
    """List the codes other than 0 in a dense matrix."""
    values = x[~np.isnan(x)]
    candidates = np.array([-1, -9, *_NINES, *-_NINES])
    # Single precision has no 999.9.
    is_candidate = np.isin(values, [*candidates, *candidates.astype(np.float32)])
    if len(values) < _MIN_VALUES or is_candidate.all():
        return ()
    rest = np.sort(values[~is_candidate])
    found = zip(*np.unique(values[is_candidate], return_counts=True), strict=True)
    return tuple(float(code) for code, n_times in found if _is_code(code, n_times, rest))


def _is_code(code: float, n_times: int, rest: np.ndarray) -> bool:
    """Tell whether a number lies where no measurement could, or far outnumbers those near it."""
    if code < 0 <= rest[0] and (code < -9 or rest[-1] > MAX_LOGGED):
        return True
    # Percentages pile up at their ceiling.
    if abs(code) < MAX_LOGGED or (0 < code <= 100 and 90 <= rest[-1] <= 100):
        return False
    if max(-rest[0], rest[-1]) <= MAX_LOGGED and (rest % 1).any():
        return True
    start, stop = np.searchsorted(rest, [code - 5.5, code + 5.5])
    n_near = np.unique(rest[start:stop], return_counts=True)[1].max(initial=0)
    return bool(n_times >= 5 * (n_near + 1))


def zero_is_code(x: np.ndarray) -> bool:
    """Tell codes from true zeros, in a dense samples x genes matrix of anything but counts."""
    x = x[:, (x > 0).any(axis=0)] if not (x < 0).any() else x[:, :0]
    is_zero, positive = x == 0, np.where(x > 0, x, np.nan)
    values = x[x > 0]
    if not is_zero.any() or len(values) < _MIN_VALUES:
        return False
    # One read, however it is scaled, is a sample's lowest value and comes many times.
    n_lowest = np.sum(positive == np.fmin.reduce(positive, axis=1, keepdims=True))
    # A knock-out is 0 in several samples of a few genes.
    n_genes = is_zero.any(axis=0).sum()
    is_knock_out = n_genes <= max(_FEW * x.shape[1], 1) and is_zero.sum() >= 2 * n_genes
    if n_lowest - len(x) > _FEW * len(values) or is_knock_out:
        return False
    logs = np.log2(values + 1) if np.quantile(values, 1 - _FEW) > MAX_LOGGED else values
    # True zeros end a run of ever lower values.
    gap = np.quantile(logs, _FEW / 2)
    if not 2 < gap < 7 or is_zero.sum() < max(10, 2 * np.sum(logs < 2)):
        return bool(gap >= 7)
    # After a short gap, they gather in weak or switched genes and in failed samples.
    level = np.nanmedian(positive, axis=0)
    in_weak_genes = is_zero[:, level <= np.quantile(level, 0.25)].sum() > is_zero.sum() / 2
    is_scattered = all(
        is_zero.any(axis=axis).mean() > 0.75 * (1 - (1 - is_zero.mean()) ** is_zero.shape[axis])
        for axis in (0, 1)
    )
    return bool(is_scattered and not in_weak_genes)
