"""Judges every sample. Failed ones are set aside, and the rest are judged again without them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from exprmap._utils.arrays import dense
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.preprocess.normalizing import equalized, normalize
from exprmap.core.preprocess.sample_summary import totals_of
from exprmap.core.preprocess.size_factors import size_factors
from exprmap.core.preprocess.value_kinds import ValueKind, examined_rows
from exprmap.core.quality.agreement import Groups, NearestSamples, correlation, nearest_samples
from exprmap.core.quality.composition import class_shares, length_bias
from exprmap.core.quality.measures import library_measures, profile_genes, quartiles
from exprmap.core.quality.mixtures import find_mixture
from exprmap.core.quality.sex import Sexes, read_sexes

MIN_SAMPLES = 2
_MIN_SAMPLES_TO_COMPARE, _MIN_GENES_TO_COMPARE = 4, 20
_MIN_REPLICATES_TO_STRAY = 12
_MAX_TRIED_AS_MIXTURES = 200
# A library this deep is usable, however much deeper the others are.
_ENOUGH_READS = 2e6
# The chance that a sound data set has a sample beyond the bound, were the measures Gaussian.
_FALSE_ALARM_RATE = 0.001


@dataclass(frozen=True)
class Flag:
    """What one check found in one sample. ``value`` is the figure that its reason quotes."""

    row: int | np.integer
    check: str
    value: float = np.nan
    failed: bool = False
    # The other group of a mixture.
    partner: int = -1


@dataclass(frozen=True)
class Assessment:
    """A row of measures for each sample, and the flags, those of failed samples first."""

    measures: pd.DataFrame
    flags: list[Flag]
    sexes: Sexes


def assess(
    x: Any, judged: ValueKind, codes: np.ndarray, classes: pd.DataFrame, lengths: np.ndarray
) -> Assessment:
    """Judge the rows of a dense or CSR matrix. ``codes`` are their labels, with -1 for none.

    ``classes`` marks the columns that are ``xist``, ``y``, and each class whose share is wanted.
    """
    measures = library_measures(x, judged.kind)
    is_flat = measures.pop("is_flat").to_numpy()
    if judged.lowest < 0 and abs(np.median(means := totals_of(x, axis=1) / x.shape[1])) < 1:
        # Among log ratios, a sample of zeros is the reference.
        is_flat = is_flat & ((means != 0) | (measures["missing"].to_numpy() > 0.5))
    failures = [Flag(row, "empty", failed=True) for row in np.flatnonzero(is_flat)]
    odd = np.flatnonzero(judged.other_scale & ~is_flat)
    failures += [Flag(row, "scale", failed=True) for row in odd]
    sound = ~(is_flat | judged.other_scale)

    def set_aside(flags: list[Flag]) -> bool:
        failed = [flag for flag in flags if flag.failed]
        failures.extend(failed)
        sound[[flag.row for flag in failed]] = False
        if sound.sum() < MIN_SAMPLES:
            raise UnsuitableDataError(
                f"Quality control needs {MIN_SAMPLES} samples with usable values, "
                f"and has {sound.sum()}."
            )
        return bool(failed)

    set_aside([])
    while True:
        flags = list(_library_flags(measures, codes, sound))
        if set_aside(flags):
            continue
        factors = size_factors(x, sound)[0] if judged.kind == "counts" else None
        genes = profile_genes(x, sound, are_counts=factors is not None)
        profiles = _profiles(dense(x[:, genes]), judged, sound, factors, measures)
        neighbors = nearest_samples(profiles, sound)
        flags += _likeness_flags(profiles, neighbors, measures, codes, sound)
        if not set_aside(flags):
            break

    groups = Groups.of(profiles, codes, sound)
    _add_agreement(measures, groups, neighbors, codes, sound)
    mixtures = list(_mixture_flags(groups, codes, measures["score"].to_numpy(), sound))
    mixed = {flag.row for flag in mixtures}
    flags = [flag for flag in flags if not (flag.check == "unlike" and flag.row in mixed)]
    flagged = mixed | {flag.row for flag in flags}
    flags += [flag for flag in _replicate_flags(groups, measures, sound) if flag.row not in flagged]
    shares = class_shares(x, classes.drop(columns=["xist", "y"]))
    measures[shares.columns] = shares if judged.is_linear and judged.lowest >= 0 else np.nan
    measures["length_bias"] = length_bias(profiles, lengths[genes], sound)
    sexes = _sexes(x, judged, sound, factors, classes)
    return Assessment(measures, [*failures, *mixtures, *flags], sexes)


def robust_z(values: np.ndarray, sound: np.ndarray, min_spread: float) -> np.ndarray:
    """Standardise by the sound samples' median and MAD, which for a few can be tiny by chance."""
    known = values[sound & np.isfinite(values)]
    if not len(known):
        return np.full(len(values), np.nan)
    center = np.median(known)
    return (values - center) / max(1.4826 * np.median(np.abs(known - center)), min_spread)


def _z_bound(n_samples: int) -> float:
    return float(-ndtri(_FALSE_ALARM_RATE / n_samples))


def shallow_groups(totals: np.ndarray, codes: np.ndarray) -> dict[int, float]:
    """Find the groups of replicates that are all shallow, with their share of the others' depth."""
    found = {}
    for code in np.unique(codes[codes >= 0]):
        own, others = totals[codes == code], totals[codes != code]
        if len(own) > 1 and len(others) and own.max() < np.median(others) / 3:
            found[int(code)] = float(np.median(own) / np.median(others))
    return found


def _library_flags(measures: pd.DataFrame, codes: np.ndarray, sound: np.ndarray) -> Iterator[Flag]:
    missing = measures["missing"].to_numpy()
    present = (1 - missing) / np.median(1 - missing[sound])
    unusual = robust_z(missing, sound, 0.02) > _z_bound(sound.sum())
    for row in np.flatnonzero(sound & unusual & (present < 0.75)):
        yield Flag(row, "missing", missing[row], failed=present[row] < 1 / 3)

    totals = measures["total"].to_numpy()
    depth = totals / np.median(totals[sound])
    # A depth that a whole group shares is no failure of its samples.
    for code in shallow_groups(totals[sound], codes[sound]):
        depth[codes == code] /= np.median(depth[sound & (codes == code)])
    with np.errstate(divide="ignore"):
        unusual = robust_z(np.log(depth), sound, 0.1) < 0.6 - _z_bound(sound.sum())
    for row in np.flatnonzero(sound & ((unusual & (depth < 1 / 5)) | (depth < 1 / 30))):
        failed = depth[row] < 1 / 10 and totals[row] < _ENOUGH_READS
        yield Flag(row, "shallow", depth[row], failed=failed)


def _profiles(
    x: np.ndarray,
    judged: ValueKind,
    sound: np.ndarray,
    factors: np.ndarray | None,
    measures: pd.DataFrame,
) -> np.ndarray:
    """Return log profiles without missing values, and measure their distributions."""
    profiles = normalize(np.ascontiguousarray(x), judged, judged.kind, sound, factors).values
    profiles = equalized(profiles, sound) if judged.is_uneven else profiles
    lower, measures["median"], upper = quartiles(profiles)
    measures["iqr"] = upper - lower
    if (is_missing := np.isnan(profiles)).any():
        typical = np.nanmedian(profiles[sound], axis=0)
        offsets = np.nan_to_num(quartiles(profiles - typical)[1])
        profiles = np.where(is_missing, typical + offsets[:, None], profiles)
    return profiles


def _likeness_flags(
    profiles: np.ndarray,
    neighbors: NearestSamples,
    measures: pd.DataFrame,
    codes: np.ndarray,
    sound: np.ndarray,
) -> Iterator[Flag]:
    if sound.sum() < _MIN_SAMPLES_TO_COMPARE or profiles.shape[1] < _MIN_GENES_TO_COMPARE:
        return
    bound, nearest = _z_bound(sound.sum()), neighbors.rows[:, 0]
    distance = np.maximum(neighbors.distances[:, 0], max(1e-3 * neighbors.diameter, 1e-9))
    # Some groups are looser than others, and copies make the usual spacing look tight.
    usual = np.maximum(np.median(distance[sound]), np.median(distance[neighbors.rows], axis=1))
    ratio = distance / usual
    best = correlation(profiles, profiles[nearest])
    is_unrelated = (best < 0.3) & (np.nanmedian(best[sound]) > 0.7)
    # Among variable genes another tissue is unrelated too, but rarely both so far and at chance.
    is_noise = is_unrelated & (ratio > 3) & (best < 4 / np.sqrt(profiles.shape[1]))
    # Once depth is normalised away, this is what is left of a failed library.
    detected = measures["detected"].to_numpy()
    is_depleted = detected < 0.7 * np.minimum(detected[nearest], np.median(detected[sound]))
    # The only sample of its label is expected to differ.
    is_alone = (codes >= 0) & (np.bincount(codes + 1, sound)[codes + 1] == 1)
    # Within a tight group, twice the usual distance is little beside that between groups.
    is_far = (ratio > 3) | ((ratio > 2) & (distance > 0.75 * neighbors.diameter))
    unlike = is_unrelated | (is_far & (robust_z(np.log(distance), sound, 0.1) > bound))
    for row in np.flatnonzero(sound & ((unlike & ~is_alone) | is_noise)):
        failed = is_noise[row] or is_depleted[row] or distance[row] > 3 * neighbors.diameter
        value = ratio[row] if is_far[row] else np.nan
        yield Flag(row, "unlike", value, failed=bool(failed))

    # A measure counts only if the sample's nearest does not share it, as tissues differ in all.
    spreads = profiles.std(axis=1)
    for check, values, sign, min_step in (
        ("detected", np.log2(detected + 1.0), -1, 1.0),
        ("top_share", measures["top_share"].to_numpy(), 1, 0.3),
        ("shift", profiles.mean(axis=1), 0, max(1.0, np.median(spreads[sound]) / 2)),
        ("spread", np.log2(spreads + 1e-9), 0, 1.0),
    ):
        excess = values - np.median(values[sound])
        # Unscaled arrays have longer tails than the MAD would suggest.
        bulk = np.sort(values[sound])[-(-sound.sum() // 10) :][: -sound.sum() // 10]
        z = robust_z(values, sound, max(min_step / 10, np.ptp(bulk) / 2.5))
        steps = np.array([excess, values - values[nearest], z * min_step / bound])
        beyond = np.all((steps * sign if sign else np.abs(steps)) > min_step, axis=0)
        for row in np.flatnonzero(sound & beyond & ~is_alone & (spreads > 0)):
            yield Flag(row, check, measures[check].iloc[row] if sign else excess[row])


def _add_agreement(
    measures: pd.DataFrame,
    groups: Groups,
    neighbors: NearestSamples,
    codes: np.ndarray,
    sound: np.ndarray,
) -> None:
    everyone = np.zeros(len(codes), int)
    _, measures["correlation"] = Groups.of(groups.profiles, everyone, sound).agreement(everyone)
    distance, measures["replicate_correlation"] = groups.agreement(codes)
    # Without replicates, the nearest samples stand in for them.
    for row in np.flatnonzero(np.isnan(distance)):
        near = groups.profiles[neighbors.rows[row, : max(1, min(5, sound.sum() // 3))]]
        distance[row] = np.std(groups.profiles[row] - near.mean(axis=0))
    measures["distance"] = distance
    measures["nearest_distance"] = neighbors.distances[:, 0]
    measures["score"] = robust_z(np.log(np.maximum(distance, 1e-9)), sound, 0.05)


def _replicate_flags(groups: Groups, measures: pd.DataFrame, sound: np.ndarray) -> Iterator[Flag]:
    """Flag the clearest strays of well replicated groups, unless they fit another group."""
    distance, scores = measures["distance"].to_numpy(), measures["score"].to_numpy()
    bound = _z_bound(sound.sum())
    for code, rows in groups.members.items():
        if len(rows) < _MIN_REPLICATES_TO_STRAY:
            continue
        within = robust_z(np.log(distance[rows] + 1e-9), np.ones(len(rows), bool), 0.1)
        is_far = distance[rows] > 2 * np.median(distance[rows])
        for row in rows[is_far & (scores[rows] > bound) & (within > bound)]:
            away = {k: np.std(groups.profiles[row] - c) for k, c in groups.centers.items()}
            if away[code] == min(away.values()):
                yield Flag(row, "replicates", distance[row] / np.median(distance[rows]))


def _mixture_flags(
    groups: Groups, codes: np.ndarray, scores: np.ndarray, sound: np.ndarray
) -> Iterator[Flag]:
    rows = np.flatnonzero(sound & (codes >= 0))
    for row in np.sort(rows[np.argsort(-scores[rows])[:_MAX_TRIED_AS_MIXTURES]]):
        if mixture := find_mixture(groups, codes[row], row):
            yield Flag(row, "mixture", mixture.share, partner=mixture.partner)


def _sexes(
    x: Any,
    judged: ValueKind,
    sound: np.ndarray,
    factors: np.ndarray | None,
    classes: pd.DataFrame,
) -> Sexes:
    scale = np.ones(len(sound)) if factors is None else np.nan_to_num(factors, nan=1.0)
    xist, y = (
        dense(x[:, np.flatnonzero(classes[name])]) / scale[:, None] for name in ("xist", "y")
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
