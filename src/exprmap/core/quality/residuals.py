"""How well the others predict each sample, and which of the misfits hold RNA of two groups.

Mixing is additive on the linear scale: the other group's markers rise steeply, and the sample's own
hardly fall. Along a gradient, such as time or dose, both move by like shares of their fold changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from exprmap._utils.arrays import medians
from exprmap.core.groups import members
from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.core.stats.linear import Model

# A sample with this misfit is worth a note, and weighs less in the judgement of the others.
MILD_MISFIT = 3.0
# The degrees of freedom with which the average gene's variance moderates each gene's own.
_PRIOR_DF = 4
_MAX_ROUNDS = 4
_MAX_SEARCHED = 1000
_ROUNDING = 1e-9
_dot = partial(np.einsum, "...j,...j->...")

_MIN_SHARE = 0.1
_MAX_MARKERS, _MIN_MARKERS, _MIN_LOG2_FOLD = 30, 5, 1.5
# Between groups that lie closer than this, in units of their scatter, all is natural variation.
_MIN_SEPARATION = 1.5
# The squared error that a mixture may leave, as a share of what each rival leaves: no mixture, on
# the other group's markers; the best gradient, on all markers; any one group, on all genes.
_MAX_OF_NONE, _MAX_OF_GRADIENT, _MAX_OF_PURE = 0.5, 2.0, 0.9
# Tumours, for one, differ in purity as a matter of course. A share must be this many times theirs.
_TIMES_USUAL = 2
_MAX_TRIED, _MAX_PARTNERS, _MAX_REPLICATES = 500, 4, 50


@dataclass(frozen=True)
class LeftOut:
    """Each sample's errors when the model is fitted without it; NaN if nothing predicts it.

    ``misfit`` is their variance, in units of each gene's own, where the median sample has 1.
    """

    errors: np.ndarray
    misfit: np.ndarray


def left_out(model: Model, logs: np.ndarray, noise: np.ndarray | float = 0.0) -> LeftOut:
    """Predict each row of ``logs`` from the others. ``noise`` is each value's extra variance.

    Misfits weigh less in the next round, as in limma's ``arrayWeights``, so that several of them
    neither hide each other nor cast doubt on their replicates.
    """
    weights = np.ones((len(logs), 1))
    free = 1 - model.leverages(weights)
    free[free < _ROUNDING] = np.nan
    df = np.nan_to_num(free).T @ ~np.isnan(logs)
    for _ in range(_MAX_ROUNDS):
        kept = np.where(free > 0, 1 - model.leverages(weights), np.nan)
        errors = (logs - model.fitted(model.fit(logs, weights))) / kept
        squares = np.square(errors)
        # A gene's residual sum of squares without the sample needs no new fit.
        own = np.fmax(squares * (weights * kept), 0)
        variances = np.maximum(np.nan_to_num(kept).T @ own - own, 0)
        variances += _PRIOR_DF * variances.mean(axis=1, keepdims=True) / max(df.mean() - 1, 1)
        variances /= np.maximum(df - 1, 0) + _PRIOR_DF
        squares /= variances + noise + _ROUNDING
        misfit = relative(free[:, 0] * pd.DataFrame(squares).mean(axis=1).to_numpy())
        before, weights = weights, 1 / np.where(misfit > MILD_MISFIT, misfit, 1)[:, None]
        # Below this, the leverages of the others are lost in rounding.
        weights = np.maximum(weights, 1e-4)
        if np.array_equal(weights, before):
            break
    return LeftOut(errors, misfit)


def relative(
    values: np.ndarray, groupings: Iterable[np.ndarray] = (), near: np.ndarray | None = None
) -> np.ndarray:
    """Divide by the median of all, or by that of a sample's group or neighbours if it is higher.

    Some groups are looser than others, whether or not the sheet names them. Each grouping gives
    class codes, with -1 for none, and a group's highest value has no say.
    """
    series = pd.Series(values + _ROUNDING)
    usual = np.full(len(series), series.dropna().median())
    for codes in groupings:
        is_highest = series.groupby(codes).rank(method="first", ascending=False) == 1
        of_group = series.mask(is_highest | (codes < 0)).groupby(codes).transform("median")
        usual = np.fmax(usual, of_group.to_numpy())
    if near is not None:
        usual = np.fmax(usual, np.median(values[near], axis=1))
    return series.to_numpy() / usual


def neighbors(values: np.ndarray, misfit: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's ``k`` nearest other rows, and their root mean square differences.

    In a large table only some are searched: the worst misfits, who may be a rare kind, and others
    evenly drawn from the ranks.
    """
    ranked, half = np.argsort(-misfit), _MAX_SEARCHED // 2
    among = np.union1d(ranked[:half], ranked[half :: -(-len(ranked) // _MAX_SEARCHED)])
    found = nearest_k(values, k + 1, metric="euclidean", among=values[among])
    rows = among[found.indices]
    # A sample that finds itself drops that match, and any other drops its farthest.
    kept = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(rows, kept, 1), np.take_along_axis(found.distances, kept, 1)


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r of each row of ``first`` with that of ``second``; NaN if one is flat."""
    first, second = (x - x.mean(axis=-1, keepdims=True) for x in (first, second))
    with np.errstate(invalid="ignore", divide="ignore"):
        return _dot(first, second) / np.sqrt(_dot(first, first) * _dot(second, second))


@dataclass(frozen=True)
class Mixture:
    """A sample holds a ``share`` of the group ``partner``.

    The evidence is in the columns ``markers``, which differ there by the log2 ``folds``.
    """

    partner: int
    share: float
    markers: np.ndarray
    folds: np.ndarray
    error: float


def blend(folds: np.ndarray, share: float) -> np.ndarray:
    """Return the log2 fold changes that a share of a sample with these ``folds`` brings about."""
    return np.log2(1 - share + share * np.exp2(folds))


def find_mixtures(
    logs: np.ndarray, fit: LeftOut, codes: np.ndarray
) -> Iterator[tuple[int, Mixture]]:
    """Try the worst misfits as mixtures with each of the groups toward which they lean."""
    groups = {
        code: rows[:: 1 + len(rows) // _MAX_REPLICATES] for code, rows in members(codes).items()
    }
    # Each sample that is tried takes two rounds of sorting, which is faster in single precision.
    logs, errors = logs.astype(np.float32), _centered(np.nan_to_num(fit.errors))
    distances = errors.std(axis=1)
    partners = np.array(list(groups), int)
    centers = np.array([medians(logs[rows], axis=0) for rows in groups.values()])
    tried = np.flatnonzero((codes >= 0) & (fit.misfit > 0))
    for row in np.sort(tried[np.argsort(-fit.misfit[tried])[:_MAX_TRIED]]):
        replicates = groups[codes[row]][groups[codes[row]] != row]
        if not len(replicates):
            continue
        folds = _centered(centers - medians(logs[replicates], axis=0))
        scatter = np.median(distances[replicates])
        # Foreign RNA shows in the genes that the sample's own group lacks.
        gains = np.maximum(folds, 0)
        leaning = gains @ errors[row] / (np.linalg.norm(gains, axis=1) + 1e-12)
        found = [
            _mixture(partners[k], folds[k], errors, [row, *replicates], groups[partners[k]])
            for k in np.argsort(-leaning)[:_MAX_PARTNERS]
            if partners[k] != codes[row] and folds[k].std() > _MIN_SEPARATION * scatter
        ]
        if best := min(filter(None, found), key=lambda mixture: mixture.error, default=None):
            # A sample that is wholly of another group is mislabelled, and no mixture.
            as_pure = min(errors[row].var(), (errors[row] - folds).var(axis=1).min())
            if best.error < _MAX_OF_PURE * as_pure:
                yield row, best


def _centered(logs: np.ndarray) -> np.ndarray:
    return logs - medians(logs, axis=1)[:, None]


def _mixture(
    partner: int,
    folds: np.ndarray,
    errors: np.ndarray,
    rows: list[int],
    of_partner: np.ndarray,
) -> Mixture | None:
    """Test the first of some ``rows`` of ``errors``. The others are its replicates."""
    order = np.argsort(-folds)
    markers = np.union1d(order[:_MAX_MARKERS], order[-_MAX_MARKERS:])
    markers = markers[np.abs(folds[markers]) >= _MIN_LOG2_FOLD]
    if len(foreign := markers[folds[markers] > 0]) < _MIN_MARKERS:
        return None
    shares = (np.exp2(errors[np.ix_(rows, foreign)]) - 1) / (np.exp2(folds[foreign]) - 1)
    share, *usual = medians(shares, axis=1)
    if share < _MIN_SHARE or share < _TIMES_USUAL * np.quantile(np.abs(usual), 0.9):
        return None
    # A sample that is mostly of the partner must stand out from that group's own scatter too.
    scatter = np.abs(np.exp2(medians(errors[np.ix_(of_partner, foreign)], axis=1)) - 1)
    if share > 1 - np.clip(_TIMES_USUAL * np.quantile(scatter, 0.9), _MIN_SHARE, 0.5):
        return None
    seen, left = errors[rows[0]], errors[rows[0]] - blend(folds, share)
    gradient = folds * (folds[markers] @ seen[markers]) / (folds[markers] @ folds[markers])
    beats_none = np.sum(left[foreign] ** 2) < _MAX_OF_NONE * np.sum(seen[foreign] ** 2)
    of_gradient = np.sum((seen - gradient)[markers] ** 2)
    if not (beats_none and np.sum(left[markers] ** 2) < _MAX_OF_GRADIENT * of_gradient):
        return None
    return Mixture(partner, share, markers, folds[markers].astype(float), left.var())
