"""Judges every sample. Failed ones are set aside, and the rest are judged again without them.

One rule serves every measure. A sample is flagged if it is an outlier at ``FALSE_ALARM_RATE``, and
if it also reaches the smallest effect that is worth reporting.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.preprocess.normalizing import size_factors
from exprmap.core.preprocess.sample_summary import sample_summary
from exprmap.core.preprocess.value_kinds import ValueKind, examined_rows
from exprmap.core.quality.measures import Profiles, library_measures
from exprmap.core.quality.mixtures import Mixture, find_mixtures
from exprmap.core.quality.residuals import (
    MILD_MISFIT,
    LeftOut,
    correlation,
    left_out,
    neighbors,
    relative,
)
from exprmap.core.quality.sex import Sexes, read_sexes
from exprmap.core.stats.linear import Model
from exprmap.core.stats.replicates import combine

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


@dataclass(frozen=True)
class Flag:
    """What one check found in one sample. ``value`` is the figure that its reason quotes."""

    row: int | np.integer
    check: str
    value: float = np.nan
    failed: bool = False


@dataclass(frozen=True)
class Replicates:
    """The design's ``model``, the codes of the ``label``, and those of all its ``classes``."""

    model: Model
    label: np.ndarray
    classes: list[np.ndarray]

    def of(self, rows: np.ndarray) -> Replicates:
        """Go on with some of the samples."""
        model = Model(self.model.matrix[rows], combine(self.model.strata[rows]))
        return Replicates(model, self.label[rows], [codes[rows] for codes in self.classes])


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
    sexes: Sexes


def assess(
    x: Blocks, judged: ValueKind, design: Replicates, classes: pd.DataFrame, lengths: np.ndarray
) -> Assessment:
    """Judge the rows of ``x``.

    ``classes`` marks the columns that are ``xist``, ``y``, and each class whose share is wanted.
    """
    measures = library_measures(x, judged, classes.drop(columns=["xist", "y"]))
    summary = sample_summary(x)
    is_flat = ~(summary.highest > summary.lowest)
    if judged.lowest < 0 and abs(np.median(summary.totals)) < x.shape[1]:
        # Among log ratios, a sample of zeros is the reference.
        is_flat &= (summary.totals != 0) | (measures["missing"].to_numpy() > 0.5)
    failures = [
        Flag(row, "empty" if is_flat[row] else "scale", failed=True)
        for row in np.flatnonzero(is_flat | judged.other_scale)
    ]
    while True:
        sound = ~measures.index.isin([flag.row for flag in failures])
        if len(rows := np.flatnonzero(sound)) < MIN_SAMPLES:
            raise UnsuitableDataError(
                f"Quality control needs {MIN_SAMPLES} samples with usable values, "
                f"and has {len(rows)}."
            )
        own = design.of(rows)
        flags = list(_library_flags(measures[sound], own.label))
        if not any(flag.failed for flag in flags):
            factors = size_factors(x, sound)[0] if judged.kind == "counts" else None
            profiles = Profiles.of(x, judged, sound, factors)
            logs = np.where(np.isnan(profiles.logs), profiles.typical, profiles.logs)
            fit = left_out(own.model, profiles.logs[rows], profiles.noise(rows))
            compared = measures[sound].assign(**_agreement(logs[rows], fit, own))
            flags += _likeness_flags(compared, profiles)
        if not any(flag.failed for flag in flags):
            break
        failures += [flag for flag in flags if flag.failed]

    mixtures = {rows[each.row]: each for each in find_mixtures(logs[rows], fit, own.label)}
    flags = [flag for flag in flags if not (flag.check == "unlike" and flag.row in mixtures)]
    flags += [Flag(row, "mixture", mixture.share) for row, mixture in mixtures.items()]
    lower, median, upper = np.quantile(logs, [0.25, 0.5, 0.75], axis=1) + profiles.shift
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
    present = relative(1 - missing)
    for k in np.flatnonzero(_is_outlier(-np.log(present)) & (present < _PRESENT[0])):
        yield Flag(rows[k], "missing", missing[k], failed=present[k] < _PRESENT[1])

    depth = relative(totals)
    # A depth that a whole group shares is no failure of its samples.
    for own in (codes == code for code in np.unique(codes[codes >= 0])):
        if 1 < own.sum() < len(own) and totals[own].max() < np.median(totals[~own]) / 3:
            depth[own] = relative(totals[own])
    failed = (depth < _DEPTH[1]) & (totals < _ENOUGH_READS)
    # Where half of the libraries failed, none is an outlier.
    is_odd = _is_outlier(-np.log(depth)) | (failed & (depth < _DEPTH[1] / 3))
    for k in np.flatnonzero(is_odd & (depth < _DEPTH[0])):
        yield Flag(rows[k], "shallow", depth[k], failed=failed[k])


def _agreement(logs: np.ndarray, fit: LeftOut, design: Replicates) -> dict[str, np.ndarray]:
    """Measure how far each sample is from its replicates, and how isolated it is from all.

    A sample of another label has a near neighbour, and one that a hidden factor moves shares its
    errors with others. ``isolation`` is the lesser of these two distances, where 1 is usual.
    """
    n, errors = len(logs), np.nan_to_num(fit.errors)
    near, distances = neighbors(logs, fit.misfit, min(_N_NEIGHBORS, max(n // 2, 1)))
    shared = neighbors(errors, fit.misfit, _company(n))[1][:, -1]
    # Two samples that predict only each other have opposite errors, and so no spread of their own.
    sizes = [np.bincount(codes + 1)[codes + 1] for codes in design.classes]
    larger = [np.where(size > 2, c, -1) for size, c in zip(sizes, design.classes, strict=True)]
    isolation = np.minimum(
        relative(distances[:, 0], design.classes, near), relative(shared, larger, near)
    )
    predicted = np.where(np.isnan(fit.misfit), np.nan, 1)
    # Where the design predicts nothing, the nearest sample stands in.
    isolation = np.where(predicted > 0, isolation, relative(distances[:, 0]))
    with_label = np.where(design.label >= 0, predicted, np.nan)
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
        yield Flag(rows[k], "unlike", np.nan if is_noise[k] else misfit[k], failed=failed[k])

    # Size factors take care of a shift in counts.
    shift = profiles.shift[rows] * (profiles.factors is None)
    gap = neighbors(shift[:, None], np.abs(shift), _company(len(rows)))[1][:, -1]
    is_odd = (_is_outlier(shift) | _is_outlier(-shift)) & (gap > _MIN_LOG2_SHIFT)
    for k in np.flatnonzero(is_odd & (misfit > 0)):
        yield Flag(rows[k], "shift", shift[k])


def _company(n_samples: int) -> int:
    """Return the number of others who must share an oddity, for it to be a factor and no fault."""
    return min(max(n_samples // 10, 1), _ENOUGH_COMPANY)


def _sexes(
    x: Blocks,
    judged: ValueKind,
    sound: np.ndarray,
    factors: np.ndarray | None,
    classes: pd.DataFrame,
) -> Sexes:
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
