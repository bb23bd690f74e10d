"""Judges every sample. Failed ones are set aside, and the rest are judged again without them.

One rule serves every measure. A sample is flagged if it is an outlier at ``FALSE_ALARM_RATE``, and
if it also reaches the smallest effect that is worth reporting.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from exprmap._utils.arrays import dense, medians, stored_rows
from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted
from exprmap.core.preprocess.normalizing import equalized, normalize, size_factors
from exprmap.core.preprocess.sample_summary import sample_summary, totals_of
from exprmap.core.preprocess.value_kinds import ValueKind, examined_rows
from exprmap.core.quality.residuals import (
    MILD_MISFIT,
    LeftOut,
    Mixture,
    correlation,
    find_mixtures,
    left_out,
    neighbors,
    relative,
)
from exprmap.core.quality.sex import read_sexes
from exprmap.core.stats.linear import Model

# The chance that a measure has an outlier among sound samples, were its logarithm Gaussian.
FALSE_ALARM_RATE = 0.01
# The MAD of a few logarithms can be tiny by chance.
_MIN_SPREAD = 0.1
# The smallest effects that are flagged and that fail, as multiples of the usual value.
_DEPTH, _PRESENT, _ISOLATION = (1 / 5, 1 / 10), (2 / 3, 1 / 3), (1.75, 3.0)
# A gross misfit need be less isolated: it may be the worst of several with one fault.
_GROSS_MISFIT, _ISOLATION_IF_GROSS = 10.0, 1.5
_MIN_LOG2_SHIFT = 1.0
# A library this deep is usable, however much deeper the others are.
_ENOUGH_READS = 2e6
_ENOUGH_COMPANY = 3
_N_NEIGHBORS = 10
MIN_SAMPLES = 2
_MIN_SAMPLES_TO_COMPARE, _MIN_GENES_TO_COMPARE = 4, 20

_N_TOP_GENES = 50
# Weak genes add counting noise to every distance, and so hide a bad sample.
_MAX_GENES, _MIN_MEAN_COUNT = 4000, 5
_MAX_VALUES, _MIN_GENES = 5_000_000, 100
_MIN_GENES_FOR_BIAS = 200

_EMPTY = "failed: it has no values, or the same value for every gene"
_LOGGED = "on another scale: it looks logged, and the others do not"
_UNLOGGED = "on another scale: the others are logged, and it is not, or is no sample"


class Flag(NamedTuple):
    """What one check found in one sample. ``value`` is the figure that its reason quotes."""

    row: int | np.integer
    check: str
    reason: str
    value: float = np.nan
    failed: bool = False


@dataclass(frozen=True)
class Assessment:
    """A row of measures for each sample, and the flags, those of failed samples first.

    ``errors`` are the log2 differences from what the others predict, for the columns ``genes``.
    """

    measures: pd.DataFrame
    flags: list[Flag]
    mixtures: dict[int, Mixture]
    genes: np.ndarray
    errors: pd.DataFrame
    sexes: pd.DataFrame


def assess(
    x: Blocks,
    judged: ValueKind,
    model: Model,
    groupings: np.ndarray,
    classes: pd.DataFrame,
    lengths: np.ndarray,
) -> Assessment:
    """Judge the rows of ``x``, by the design's ``model``.

    ``groupings`` has a row of codes for the label, and then one for each of the design's factors.
    ``classes`` marks the columns that are ``xist``, ``y``, and each class whose share is wanted.
    """
    measures = _library_measures(x, judged, classes.drop(columns=["xist", "y"]))
    summary = sample_summary(x)
    is_flat = ~(summary.highest > summary.lowest)
    if judged.lowest < 0 and abs(np.median(summary.totals)) < x.shape[1]:
        # Among log ratios, a sample of zeros is the reference.
        is_flat &= (summary.totals != 0) | (measures["missing"].to_numpy() > 0.5)
    failures = [
        Flag(row, "empty", _EMPTY, failed=True)
        if is_flat[row]
        else Flag(row, "scale", _LOGGED if judged.is_linear else _UNLOGGED, failed=True)
        for row in np.flatnonzero(is_flat | judged.other_scale)
    ]
    while True:
        sound = ~measures.index.isin([flag.row for flag in failures])
        if len(rows := np.flatnonzero(sound)) < MIN_SAMPLES:
            raise UnsuitableDataError(
                f"Quality control needs {MIN_SAMPLES} samples with usable values, "
                f"and has {len(rows)}."
            )
        flags = list(_library_flags(measures[sound], groupings[0, rows]))
        if not any(flag.failed for flag in flags):
            factors = size_factors(x, sound)[0] if judged.kind == "counts" else None
            profiles = Profiles.of(x, judged, sound, factors)
            logs = np.where(np.isnan(profiles.logs), profiles.typical, profiles.logs)
            fit = left_out(model.part(rows), profiles.logs[rows], profiles.noise(rows))
            compared = measures[sound].assign(**_agreement(logs[rows], fit, groupings[:, rows]))
            flags += _likeness_flags(compared, profiles)
        if not any(flag.failed for flag in flags):
            break
        failures += [flag for flag in flags if flag.failed]

    mixtures = {rows[k]: each for k, each in find_mixtures(logs[rows], fit, groupings[0, rows])}
    flags = [flag for flag in flags if not (flag.check == "unlike" and flag.row in mixtures)]
    lower, median, upper = np.quantile(np.sort(logs), [0.25, 0.5, 0.75], axis=1) + profiles.shift
    measures = measures.join(compared.drop(columns=measures.columns)).assign(
        median=np.where(is_flat, np.nan, median),
        iqr=upper - lower,
        correlation=correlation(logs, profiles.typical),
        length_bias=profiles.length_bias(lengths),
        mixture_share=pd.Series({row: each.share for row, each in mixtures.items()}, dtype=float),
    )
    # Where the design predicts nothing, the typical sample stands in.
    measures["distance"] = measures["distance"].fillna(
        pd.Series(np.std(logs - profiles.typical, axis=1))
    )
    return Assessment(
        measures.drop(columns="nearest_correlation"),
        [*failures, *flags],
        mixtures,
        profiles.genes,
        pd.DataFrame(fit.errors, rows),
        _sexes(x, judged, sound, factors, classes),
    )


def robust_z(logs: np.ndarray) -> np.ndarray:
    """Standardise logarithms by their median and MAD."""
    centered = logs - pd.Series(logs).dropna().median()
    return centered / max(1.4826 * pd.Series(centered).dropna().abs().median(), _MIN_SPREAD)


def _is_outlier(logs: np.ndarray, df: float = 1e6) -> np.ndarray:
    """Mark the values that are too high, by Bonferroni's bound on Student's t."""
    return robust_z(logs) > -stdtrit(df, FALSE_ALARM_RATE / len(logs))


def _library_flags(measures: pd.DataFrame, codes: np.ndarray) -> Iterator[Flag]:
    rows, (missing, totals) = measures.index, measures[["missing", "total"]].to_numpy().T
    present, usual = relative(1 - missing), np.median(missing)
    for k in np.flatnonzero(_is_outlier(-np.log(present)) & (present < _PRESENT[0])):
        reason = f"{missing[k]:.0%} of its values are missing, against the usual {usual:.0%}"
        yield Flag(rows[k], "missing", reason, missing[k], failed=present[k] < _PRESENT[1])

    depth = relative(totals)
    # A depth that a whole group shares is no failure of its samples.
    for own in (codes == code for code in np.unique(codes[codes >= 0])):
        if 1 < own.sum() < len(own) and totals[own].max() < np.median(totals[~own]) / 3:
            depth[own] = relative(totals[own])
    failed = (depth < _DEPTH[1]) & (totals < _ENOUGH_READS)
    # Where half of the libraries failed, none is an outlier.
    is_odd = _is_outlier(-np.log(depth)) | (failed & (depth < _DEPTH[1] / 3))
    for k in np.flatnonzero(is_odd & (depth < _DEPTH[0])):
        reason = (
            f"{'failed' if failed[k] else 'shallow'} library: {counted(round(totals[k]), 'read')}, "
            f"{float(f'{100 * depth[k]:.2g}'):g}% of the usual depth"
        )
        yield Flag(rows[k], "shallow", reason, depth[k], failed=failed[k])


def _agreement(logs: np.ndarray, fit: LeftOut, groupings: np.ndarray) -> dict[str, np.ndarray]:
    """Measure how far each sample is from its replicates, and how isolated it is from all.

    A sample of another label has a near neighbour, and one that a hidden factor moves shares its
    errors with others. ``isolation`` is the lesser of these two distances, where 1 is usual.
    """
    n, errors = len(logs), np.nan_to_num(fit.errors)
    near, distances = neighbors(logs, fit.misfit, min(_N_NEIGHBORS, max(n // 2, 1)))
    shared = neighbors(errors, fit.misfit, _company(n))[1][:, -1]
    # Two samples that predict only each other have opposite errors, and so no spread of their own.
    sizes = [np.bincount(codes + 1)[codes + 1] for codes in groupings]
    larger = [np.where(size > 2, c, -1) for size, c in zip(sizes, groupings, strict=True)]
    isolation = np.minimum(
        relative(distances[:, 0], groupings, near), relative(shared, larger, near)
    )
    predicted = np.where(np.isnan(fit.misfit), np.nan, 1)
    # Where the design predicts nothing, the nearest sample stands in.
    isolation = np.where(predicted > 0, isolation, relative(distances[:, 0]))
    with_label = np.where(groupings[0] >= 0, predicted, np.nan)
    return {
        "replicate_correlation": with_label * correlation(logs, logs - errors),
        "distance": predicted * errors.std(axis=1),
        "nearest_distance": distances[:, 0],
        "nearest_correlation": correlation(logs, logs[near[:, 0]]),
        "misfit": fit.misfit,
        "isolation": isolation,
        "score": robust_z(np.log(np.where(predicted > 0, np.sqrt(fit.misfit), isolation))),
    }


def _likeness_flags(measures: pd.DataFrame, profiles: Profiles) -> Iterator[Flag]:
    rows, n_genes = measures.index, len(profiles.genes)
    if len(rows) < _MIN_SAMPLES_TO_COMPARE or n_genes < _MIN_GENES_TO_COMPARE:
        return
    columns = ["misfit", "isolation", "nearest_distance", "nearest_correlation", "detected"]
    misfit, isolation, nearest, best, detected = measures[columns].to_numpy(float).T
    # A MAD is about as precise as the standard deviation of half as many values.
    df, is_isolated = len(rows) / 2, isolation > _ISOLATION[0]
    is_gross = (misfit > _GROSS_MISFIT) & (isolation > _ISOLATION_IF_GROSS)
    is_far = is_isolated & (is_gross | _is_outlier(np.log(isolation + 1e-9), df))
    is_far |= is_gross & _is_outlier(np.log(misfit), df)
    is_noise = (relative(nearest) > _ISOLATION[1]) & (best < 4 / np.sqrt(n_genes))
    # Once depth is normalised away, lost genes are what is left of a failed library.
    failed = is_noise | ((isolation > _ISOLATION[1]) & (relative(detected) < _PRESENT[0]))
    # The only sample of its label has no misfit, and is expected to differ.
    for k in np.flatnonzero(is_noise | (is_far & (misfit > MILD_MISFIT))):
        how, value = f"{misfit[k] ** 0.5:.1f} times as far off as is usual", misfit[k]
        if is_noise[k]:
            how, value = "it correlates with none of them", np.nan
        yield Flag(rows[k], "unlike", f"unlike all other samples: {how}", value, failed[k])

    # Size factors take care of a shift in counts.
    shift = profiles.shift[rows] * (profiles.factors is None)
    gap = neighbors(shift[:, None], np.abs(shift), _company(len(rows)))[1][:, -1]
    is_odd = (_is_outlier(shift) | _is_outlier(-shift)) & (gap > _MIN_LOG2_SHIFT)
    for k in np.flatnonzero(is_odd & (misfit > 0)):
        side = "above" if shift[k] > 0 else "below"
        reason = f"shifted: its log values lie {abs(shift[k]):.1f} {side} those of the others"
        yield Flag(rows[k], "shift", reason, shift[k])


def _company(n_samples: int) -> int:
    """Return the number of others who must share an oddity, for it to be a factor and no fault."""
    return min(max(n_samples // 10, 1), _ENOUGH_COMPANY)


def _sexes(
    x: Blocks,
    judged: ValueKind,
    sound: np.ndarray,
    factors: np.ndarray | None,
    classes: pd.DataFrame,
) -> pd.DataFrame:
    scale = np.ones(len(sound)) if factors is None else np.nan_to_num(factors, nan=1.0)
    xist, y = (
        dense(x.part(columns=classes[name].to_numpy())[:]) / scale[:, None]
        for name in ("xist", "y")
    )
    rows = np.flatnonzero(sound)[examined_rows(sound.sum(), x.shape[1])]
    part, strong, usable = dense(x[rows]) / scale[rows, None], None, sound
    zeros = np.mean(part == 0)
    if factors is not None or (zeros > 0.02 and not (part < 0).any()):
        strong = np.quantile(part[part > 0], 0.75)
        # In single cells and shallow libraries, a gene that is on is often missed.
        usable = sound & (zeros <= 0.8 if factors is None else strong * scale >= 30)
    if judged.is_linear:
        xist, y = (np.log2(np.maximum(values, judged.noise) + 1) for values in (xist, y))
        strong = strong and np.log2(strong + 1)
    return read_sexes(xist, y, strong, usable)


def _library_measures(x: Blocks, judged: ValueKind, classes: pd.DataFrame) -> pd.DataFrame:
    """Measure each row of values as they were read. ``classes`` marks the genes of each share."""
    summary, n_genes = sample_summary(x), x.shape[1]
    measure = partial(_block_sums, min(_N_TOP_GENES, -(-n_genes // 20)), classes.to_numpy(bool))
    n_missing, *sums = np.hstack(x.map(measure, "Measuring the samples"))
    has_shares = (summary.totals > 0) & judged.is_linear & (judged.lowest >= 0)
    top_share, *shares = np.array(sums) / np.where(has_shares, summary.totals, np.nan)
    return pd.DataFrame(
        {
            "total": summary.totals if judged.kind == "counts" else np.nan,
            "detected": n_genes - n_missing if judged.lowest < 0 else summary.n_positive,
            "top_share": top_share,
            "missing": n_missing / n_genes,
        }
        | {
            f"{name}_share": share if classes[name].any() else np.nan
            for name, share in zip(classes, shares, strict=True)
        }
    )


def _block_sums(n_top: int, classes: np.ndarray, rows: slice, x: Any) -> np.ndarray:
    """Return the number of missing values, and the sums of the top genes and of each class."""
    # Negated, as missing values sort last.
    own = [(np.isnan(row).sum(), -np.nansum(np.sort(-row)[:n_top])) for row in stored_rows(x)]
    of_classes = [totals_of(x[:, np.flatnonzero(genes)], axis=1) for genes in classes.T]
    return np.vstack([np.transpose(own), *of_classes])


@dataclass(frozen=True)
class Profiles:
    """The log values of the strongest ``genes``, less each sample's ``shift`` from ``typical``."""

    genes: np.ndarray
    logs: np.ndarray
    typical: np.ndarray
    shift: np.ndarray
    factors: np.ndarray | None
    pseudocount: float

    @classmethod
    def of(
        cls, x: Blocks, judged: ValueKind, sound: np.ndarray, factors: np.ndarray | None
    ) -> Profiles:
        """Only the ``sound`` samples have a say in the genes and their typical levels."""
        genes = _strongest(x.part(sound), judged.kind == "counts")
        values = Blocks.of(dense(x.part(columns=genes)[:]))
        normalized = normalize(values, judged, judged.kind, sound, factors)
        logs = (
            equalized(normalized.values, sound) if judged.is_uneven else normalized.values
        ).load()
        typical = medians(logs[sound], axis=0)
        shift = np.nan_to_num(medians(logs - typical, axis=1))
        pseudocount = normalized.pseudocount or 1.0
        return cls(genes, logs - shift[:, None], typical, shift, factors, pseudocount)

    def noise(self, rows: np.ndarray) -> np.ndarray | float:
        """Return the counting variance that values have beyond that at the median depth."""
        if self.factors is None:
            return 0.0
        # The delta method, for the logarithm of a Poisson count with a pseudocount.
        levels, inverse = np.exp2(self.typical), 1 / self.factors[rows]
        of_genes = (levels - 1) / levels**2 / self.pseudocount / np.log(2) ** 2
        return np.outer(np.maximum(inverse - np.median(inverse), 0), of_genes)

    def length_bias(self, lengths: np.ndarray) -> np.ndarray | float:
        """Return each sample's log2 fold change from the typical per tenfold of gene length."""
        known = lengths[self.genes] > 0
        sizes = np.log10(lengths[self.genes][known])
        if len(sizes) < _MIN_GENES_FOR_BIAS or not np.ptp(sizes):
            return np.nan
        sizes -= sizes.mean()
        return np.nan_to_num((self.logs - self.typical)[:, known]) @ sizes / (sizes @ sizes)


def _strongest(x: Blocks, are_counts: bool) -> np.ndarray:
    part = dense(x[examined_rows(*x.shape)])
    n_values = np.sum(~np.isnan(part), axis=0)
    # A missing value counts as a low one, so that complete genes come first.
    level = np.nan_to_num(part, nan=np.nanmin(part)).mean(axis=0)
    usable = np.flatnonzero((2 * n_values >= n_values.max()) & np.nan_to_num(part).any(axis=0))
    n_wanted = min(_MAX_GENES, _MAX_VALUES // x.shape[0])
    if are_counts:
        n_wanted = min(n_wanted, np.sum(level >= _MIN_MEAN_COUNT))
    return np.sort(usable[np.argsort(-level[usable], kind="stable")[: max(n_wanted, _MIN_GENES)]])
