"""Tells counts, linear intensities and logged values apart. docs/methods/quality.md says how."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from exprmap._utils.arrays import dense, medians, stored_values
from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.matrices import is_sparse
from exprmap.core.preprocess.sample_summary import sample_summary
from exprmap.core.preprocess.scaling import observed_mean

KINDS = ("counts", "linear", "log", "cycles")
COUNTS, INTENSITIES, RATIOS = "raw counts", "linear intensities", "linear ratios"
LOGS, CYCLES = "logged data", "qPCR cycles"
# All else needs no logarithm, and so counts as "log".
_KIND_OF = {COUNTS: "counts", INTENSITIES: "linear", RATIOS: "linear", CYCLES: "cycles"}

_MAX_VALUES_EXAMINED, _MIN_SAMPLES_EXAMINED = 500_000, 12
# Fewer values than this can look like anything.
_MIN_VALUES, _MIN_GENES = 200, 15
# A share of the values that is too small to decide anything, and one that is not.
_FEW, _SOME = 0.01, 0.05
_MAX_READS = 1e9
# Logarithms with a higher median are qPCR cycles or a mass spectrometer's.
_MIN_CYCLE, _MAX_QPCR_GENES = 15, 1000
# No logarithm of an expression value, and no qPCR cycle number, is this large.
_MAX_LOGGED = 50
_NINES = np.array([99, 999, 9999, 99999, 999999, 99.9, 99.99, 999.9, 999.99, 9999.9])
_MIN_VALUES_FOR_CODES = 50


@dataclass(frozen=True)
class Hints:
    """What is known besides the values: the reader's word, the kind of ids, and past steps."""

    kind: str = ""
    program: str = ""
    ratios: bool = False
    proteins: bool = False
    # Single cells' zeros lie far below one read in the strongest genes, and are no code.
    logged_cells: bool = False


@dataclass(frozen=True)
class Judgement:
    """What a table's values look like and why, and the ``kind`` that they are taken for."""

    name: str
    kind: str
    reason: str = ""
    # In a close call, the other kind that they may be.
    rival: str = ""
    # Numbers that stand for missing values.
    codes: tuple[float, ...] = ()
    # Whether it is certain if they need a logarithm.
    is_plain: bool = True

    @property
    def is_linear(self) -> bool:
        """Whether the values call for a logarithm."""
        return self.kind in ("counts", "linear")

    @property
    def doubt(self) -> str:
        """Say how the values were read in a close call, and what else they may be."""
        if self.rival == "cycles":
            return "Higher values were read as more expression, but they may be qPCR cycles."
        rival = "counts" if self.rival == "counts" else "intensities or FPKM"
        return f"The values were read as {self.name}, but they may be {rival}."

    @property
    def is_overruled(self) -> bool:
        """Whether they are taken for another kind than they look like."""
        return self.kind != _KIND_OF.get(self.name, "log")


@dataclass(frozen=True, kw_only=True)
class ValueKind(Judgement):
    """A judgement, with what normalising needs to know of the samples at hand."""

    # The lowest value, 0 at most, and the noise that negative intensities show.
    lowest: float
    noise: float
    # Samples that are logged while most are not, or the reverse.
    other_scale: np.ndarray
    is_whole: bool
    # Whether these are an instrument's readings that differ mostly by the amount loaded.
    is_uneven: bool

    @property
    def floor(self) -> float | None:
        """The noise that negative values show. Below it, logarithms would only magnify it."""
        return float(f"{self.noise:.2g}") if self.lowest < 0 else None


def examined_rows(n_samples: int, n_genes: int) -> np.ndarray:
    """Choose the samples that stand for a large table."""
    n_rows = max(_MAX_VALUES_EXAMINED // n_genes, _MIN_SAMPLES_EXAMINED)
    if n_rows >= n_samples:
        return np.arange(n_samples)
    # Evenly spaced rows could all fall in one arm of an alternating design.
    return np.sort(np.random.default_rng(0).choice(n_samples, n_rows, replace=False))


def judge(x: Any, hints: Hints, kind: str = "auto") -> Judgement:
    """Judge a samples x genes matrix or its blocks. A given ``kind`` has the last word."""
    x = dense(x[examined_rows(*x.shape)])
    codes = _numeric_codes(x)
    x = np.where(np.isin(x, codes), np.nan, x)
    x = x[~_on_another_scale(x)]
    if not len(values := np.sort(_measured(x))):
        raise UnsuitableDataError("The table holds nothing but zeros and missing values.")
    name, reason, rival = _as_read(x, values, hints) or _by_values(x, values, hints)
    kind, rival = (_KIND_OF.get(name, "log"), rival) if kind == "auto" else (kind, "")
    if kind != "counts" and not hints.logged_cells and _zero_is_code(x):
        codes += (0.0,)
    is_clear = name in (COUNTS, LOGS, CYCLES) or (name == INTENSITIES and _is_skewed(values))
    return Judgement(name, kind, reason, rival, codes, is_clear and len(values) >= _MIN_VALUES)


def value_kind(x: Any, judgement: Judgement | None = None) -> ValueKind:
    """Measure a samples x genes matrix or its blocks, which is judged first if need be."""
    x = Blocks.of(x, keep_sparse=True)
    judged = judgement or judge(x, Hints())
    rows = examined_rows(*x.shape)
    part = dense(without_codes(x, judged.codes)[rows])
    x = without_codes(x, tuple(code for code in judged.codes if code or not is_sparse(x.values)))
    # Ratios have tails of any length.
    other_scale = _on_another_scale(x) & (judged.name != RATIOS)
    part = part[~other_scale[rows]]
    values = _measured(part)
    negative = values[values < 0]
    return ValueKind(
        **vars(judged),
        lowest=lowest_value(x),
        noise=float(-np.median(negative)) if len(negative) > _FEW * len(values) else 0.0,
        other_scale=other_scale,
        is_whole=_whole_share(values) > 1 - _FEW,
        is_uneven=_is_unevenly_loaded(part, values, judged),
    )


def _as_read(x: np.ndarray, values: np.ndarray, hints: Hints) -> tuple[str, str, str] | None:
    """Take the reader's word, unless the values have plainly been transformed since."""
    is_large, is_positive = _is_large(values), values[0] > 0
    fitting = {
        RATIOS: hints.ratios and is_positive,
        COUNTS: is_positive and (_whole_share(values) == 1 or (is_large and not _are_shares(x))),
        INTENSITIES: is_large and not hints.ratios,
        LOGS: not is_large,
        CYCLES: not is_large and np.median(values) > _MIN_CYCLE,
    }
    for name, fits in fitting.items():
        if fits and _KIND_OF.get(name, "log") == hints.kind:
            return name, f"{hints.program or 'the file format'} gives such values", ""
    return None


def _by_values(x: np.ndarray, values: np.ndarray, hints: Hints) -> tuple[str, str, str]:
    """Return the name, the reason and any rival kind. ``values`` are sorted, and without 0."""
    is_large = _is_large(values)
    if values[0] < 0 and not is_large:
        return LOGS, "they are small, and some are negative", ""
    if values[0] < 0 and np.mean(values < 0) < 0.5 - _SOME:
        return INTENSITIES, "they are large, and some are negative", ""
    if values[0] < 0:
        return "centred data", "about half of them are negative", ""
    for top in (1, 100):
        if 2 * values[0] < top >= values[-1] and np.mean(values > 0.8 * top) > 2 * _FEW:
            return "proportions", f"they fill the range from 0 to {top}", ""
    if is_large or _whole_share(values) == 1:
        are_counts, reason, is_close = _are_counts(x, values, hints.proteins)
        if are_counts:
            return COUNTS, reason, "linear" if is_close else ""
        if is_large:
            are_ratios = np.median(values) < 2 and np.mean(x == 0) < _SOME
            return RATIOS if are_ratios else INTENSITIES, reason, "counts" if is_close else ""
    elif _has_linear_shape(x, values):
        return RATIOS, "their upper tail is too long for logarithms", ""
    is_panel = x.shape[1] <= _MAX_QPCR_GENES and not hints.proteins
    may_be_cycles = is_panel and np.median(values) > _MIN_CYCLE
    return LOGS, f"they stay below {_MAX_LOGGED}", "cycles" if may_be_cycles else ""


def _are_counts(x: np.ndarray, values: np.ndarray, proteins: bool) -> tuple[bool, str, bool]:
    """Look for the unit of counts, the read. Also give the reason, and whether the call is close.

    Unfiltered counts run down to one read, and then step to 0. Filtered ones show the unit only
    by their noise, and by depths that differ.
    """
    is_whole, dispersion = _whole_share(values) > 0.5, _dispersion(x)
    n_fractions, n_few_reads = np.diff(np.searchsorted(values, [0.05, 0.5, 2.5]))
    reaches_one = values[0] <= 1 if is_whole else n_fractions + n_few_reads >= _MIN_GENES
    has_gap = np.median(np.mean(x == 0, axis=1)) > _SOME and np.quantile(values, _FEW) > _MAX_LOGGED
    against = {
        f"they pile up at a floor of {values[0]:g}": _has_floor(values),
        "they vary less than counts can": dispersion < 0.5,
        "all samples have the same total": not is_whole and _are_shares(x),
        "the ids are those of proteins": proteins and not (is_whole and reaches_one),
        "no library has such totals": not reaches_one and np.median(np.nansum(x, 1)) > _MAX_READS,
        "many are 0, yet none is small": not reaches_one and has_gap,
    }
    for reason, holds in against.items():
        if holds:
            return False, reason, False
    if is_whole and dispersion > 20 and not _depths_differ(x):
        return False, "they have one depth, and none of the noise of counting", True
    if is_whole:
        return True, "they are whole numbers", not reaches_one and dispersion > 1000
    if reaches_one:
        step = n_fractions / max(min(n_few_reads, np.sum(x == 0)), 1) if (x == 0).any() else np.inf
        reason = "they step from 0 to about one read" if step < 0.4 else "they run on below 1"
        return bool(step < 0.4), reason, bool(0.2 < step < 0.5)
    if (
        dispersion < 100
        and np.median(values) > _MAX_LOGGED
        and _depths_differ(x)
        and _weak_are_noisiest(x)
    ):
        return True, "they have fractions, but the noise and the uneven depths of counts", True
    return False, "they have fractions, and no sign of counting", False


def _weak_are_noisiest(x: np.ndarray) -> bool:
    """Tell whether weak genes go missing or are the noisiest, as counting makes them."""
    logs = np.log(x[:, np.all(x > 0, axis=0)])
    if (x == 0).any() or logs.shape[1] < _MIN_GENES:
        return bool((x == 0).any())
    logs -= np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)
    ranks = np.argsort(np.argsort([logs.mean(axis=0), logs.var(axis=0)]))
    # Spearman's correlation, at three standard errors.
    return bool(np.min(np.corrcoef(ranks)) < -3 / np.sqrt(logs.shape[1]))


def _depths_differ(x: np.ndarray) -> bool:
    """Tell whether the samples differ in their totals, and in their typical gene too."""
    totals, logs = np.nansum(x, axis=1), np.log(np.where(x > 0, x, np.nan))
    offsets = offsets_from(observed_mean(logs, axis=0), slice(None), logs)
    return bool(min(totals.std() / totals.mean(), offsets.std()) > _SOME)


def _dispersion(x: np.ndarray) -> float:
    """Return the weakest genes' variance at equal depth, as a multiple of Poisson's."""
    x = x[:, ~np.isnan(x).any(axis=0)]
    # Counts often come with 1 added.
    x = x - (x.min(initial=np.inf) == 1)
    levels = x.mean(axis=0)
    genes = np.flatnonzero(levels >= 1)
    genes = genes[np.argsort(levels[genes])[: max(len(genes) // 10, _MIN_GENES)]]
    # Empty samples and copies would lower the variance.
    x = np.array([*{row.tobytes(): row for row in x[:, genes] if row.any()}.values()])
    if len(x) < 3 or len(genes) < _MIN_GENES:
        return np.nan
    expected = np.outer(x.sum(axis=1), x.sum(axis=0)) / x.sum()
    chi_squares = np.sum(np.square(x - expected) / expected, axis=0)
    return float(np.median(chi_squares) / chdtri(len(x) - 1, 0.5))


def _has_floor(values: np.ndarray) -> bool:
    """Tell whether values pile up at a lowest one above 1, as where an array's were clipped."""
    n_lowest = np.searchsorted(values, values[0], "right")
    if values[0] <= 1 or not max(_FEW * len(values), _MIN_GENES) < n_lowest < len(values):
        return False
    return bool(n_lowest > 3 * np.sum(values == values[n_lowest]))


def _has_linear_shape(x: np.ndarray, values: np.ndarray) -> bool:
    """Tell small linear values from logarithms, whose upper tail is exponential at most."""
    if len(values) < _MIN_VALUES:
        return False
    low, middle, high, higher, highest = np.quantile(values, [0.01, 0.5, 0.9, 0.99, 0.999])
    if highest - higher > 1.5 * (higher - high) and highest > 15 * middle:
        return True
    # Ratios to a reference lie about 1, and are symmetric only once logged.
    if np.mean(x == 0) > _FEW or not max(low, 0.5) < middle < min(higher, 2):
        return False
    # A reference cancels each gene's level, which makes up most of the variance of logarithms.
    if len(x) > 1 and np.nanvar(x - observed_mean(x, axis=0)) < 0.1 * np.nanvar(x):
        return False
    lean = np.log((higher - middle) / (middle - low))
    log_lean = np.log(np.log(higher / middle) / np.log(middle / low))
    return bool(lean > 0.5 and abs(log_lean) < lean / 2)


def _on_another_scale(x: Any) -> np.ndarray:
    """Find the unlogged among logged samples, and the logged among unlogged ones."""
    tops = np.nan_to_num(sample_summary(x).highest)
    typical = np.quantile(tops, 0.5, method="lower")
    odd = np.zeros(len(tops), bool)
    if typical > _MAX_LOGGED:
        for row in np.flatnonzero(tops <= min(_MAX_LOGGED, typical / 10)):
            # A failed library is low too, but whole or skewed.
            values = _measured(dense(x[[row]]))
            odd[row] = _whole_share(values) < 0.5 and not _is_skewed(values, 1.5)
    elif _whole_share(_measured(dense(x[[np.argmax(tops == typical)]]))) < 1:
        bound = max(_MAX_LOGGED, 3 * typical)
        for row in np.flatnonzero(tops > bound):
            values = _measured(dense(x[[row]]))
            odd[row] = np.sum(values > bound) > 2 + _FEW * len(values)
    return odd


def _is_unevenly_loaded(x: np.ndarray, values: np.ndarray, judged: Judgement) -> bool:
    if len(x) < 4 or x.shape[1] < _MIN_GENES or np.mean(x == 0) > _FEW or (values < 0).any():
        return False
    if judged.name == INTENSITIES:
        x = np.log2(x + 1)
    elif judged.name not in (LOGS, CYCLES) or not len(values) or np.median(values) <= _MIN_CYCLE:
        return False
    means = observed_mean(x, axis=0)
    return bool(offsets_from(means, slice(None), x).var() > 0.5 * np.nanvar(x - means))


def _measured(x: np.ndarray) -> np.ndarray:
    return x[(x != 0) & ~np.isnan(x)]


def _whole_share(values: np.ndarray) -> float:
    return float(np.mean(values == np.round(values))) if len(values) else 1.0


def _is_large(values: np.ndarray) -> bool:
    # A stray number, such as a lost decimal point, must not decide.
    return bool(np.quantile(values, 0.999, method="lower") > _MAX_LOGGED)


def _is_skewed(values: np.ndarray, factor: float = 1.2) -> bool:
    return bool(values.mean() > factor * np.median(values) > 0)


def _are_shares(x: np.ndarray) -> bool:
    """Tell whether all samples have one total, as TPM and CPM do."""
    totals = np.nansum(x, axis=1)
    return bool(len(x) > 1 and np.ptp(totals) < _FEW * totals.mean())


def may_need_normalizing(x: Any) -> bool:
    """Rule out most logged tables, in a fraction of the time that ``judge`` takes."""
    values = stored_values(x).ravel()
    if len(values) < _MIN_VALUES:
        return False
    some = values[:: 1 + len(values) // 5000]
    positive = some[some > 0]
    extreme = max(np.fmax.reduce(values), -np.fmin.reduce(values))
    if not len(positive) or not extreme <= _MAX_LOGGED:
        return bool(extreme > 0)
    has_zeros = len(values) < np.prod(x.shape) or not values.all()
    return bool(_whole_share(positive) == 1 or (has_zeros and np.quantile(positive, 2 * _FEW) >= 2))


def without_codes(x: Blocks, codes: tuple[float, ...]) -> Blocks:
    """Put NaN in place of ``codes``. Sparse values stay so unless 0 is one of them."""
    return x.derived(partial(_masked, codes), keep_sparse=0 not in codes) if codes else x


def _masked(codes: tuple[float, ...], rows: np.ndarray, genes: np.ndarray, x: Any) -> Any:
    stored_values(x)[np.isin(stored_values(x), codes)] = np.nan
    return x


def lowest_value(x: Any) -> float:
    """Return the lowest value of a matrix or its blocks, or 0 if none is negative."""
    return float(np.fmin.reduce(sample_summary(x).lowest, initial=0.0))


def offsets_from(means: np.ndarray, rows: slice, logs: Any) -> np.ndarray:
    """Return the median difference from ``means`` of each sample in a block."""
    return np.nan_to_num(medians(dense(logs) - means, axis=1))


def _numeric_codes(x: np.ndarray) -> tuple[float, ...]:
    """List the codes other than 0 in a dense matrix."""
    values = x[~np.isnan(x)]
    candidates = np.array([-1, -9, *_NINES, *-_NINES])
    # Single precision has no 999.9.
    is_candidate = np.isin(values, [*candidates, *candidates.astype(np.float32)])
    if len(values) < _MIN_VALUES_FOR_CODES or is_candidate.all():
        return ()
    rest = np.sort(values[~is_candidate])
    found = zip(*np.unique(values[is_candidate], return_counts=True), strict=True)
    return tuple(float(code) for code, n_times in found if _is_code(code, n_times, rest))


def _is_code(code: float, n_times: int, rest: np.ndarray) -> bool:
    """Tell whether a number lies where no measurement could, or far outnumbers those near it."""
    if code < 0 <= rest[0] and (code < -9 or rest[-1] > _MAX_LOGGED):
        return True
    # Percentages pile up at their ceiling.
    if abs(code) < _MAX_LOGGED or (0 < code <= 100 and 90 <= rest[-1] <= 100):
        return False
    if max(-rest[0], rest[-1]) <= _MAX_LOGGED and (rest % 1).any():
        return True
    start, stop = np.searchsorted(rest, [code - 5.5, code + 5.5])
    n_near = np.unique(rest[start:stop], return_counts=True)[1].max(initial=0)
    return bool(n_times >= 5 * (n_near + 1))


def _zero_is_code(x: np.ndarray) -> bool:
    """Tell codes from true zeros, in a dense samples x genes matrix of anything but counts."""
    x = x[:, (x > 0).any(axis=0)] if not (x < 0).any() else x[:, :0]
    is_zero, positive = x == 0, np.where(x > 0, x, np.nan)
    values = x[x > 0]
    if not is_zero.any() or len(values) < _MIN_VALUES_FOR_CODES:
        return False
    # One read, however it is scaled, is a sample's lowest value and comes many times.
    n_lowest = np.sum(positive == np.fmin.reduce(positive, axis=1, keepdims=True))
    # A knock-out is 0 in several samples of a few genes.
    n_genes = is_zero.any(axis=0).sum()
    is_knock_out = n_genes <= max(2 * _FEW * x.shape[1], 1) and is_zero.sum() >= 2 * n_genes
    if n_lowest - len(x) > 2 * _FEW * len(values) or is_knock_out:
        return False
    logs = np.log2(values + 1) if np.quantile(values, 1 - 2 * _FEW) > _MAX_LOGGED else values
    # True zeros end a run of ever lower values.
    gap = np.quantile(logs, _FEW)
    if not 2 < gap < 7 or is_zero.sum() < max(10, 2 * np.sum(logs < 2)):
        return bool(gap >= 7)
    # After a short gap, they gather in weak or switched genes and in failed samples.
    level = np.nanmedian(positive, axis=0)
    in_strong_genes = is_zero[:, level > np.median(level)].sum() > 0.4 * is_zero.sum()
    is_scattered = all(
        is_zero.any(axis=axis).mean() > 0.75 * (1 - (1 - is_zero.mean()) ** is_zero.shape[axis])
        for axis in (0, 1)
    )
    return bool(is_scattered and in_strong_genes)
