"""How well the others predict each sample: through the design, and as its nearest neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.core.stats.linear import Model

# A sample with this misfit is worth a note, and weighs less in the judgement of the others.
MILD_MISFIT = 3.0
# The degrees of freedom with which the average gene's variance moderates each gene's own.
_PRIOR_DF = 4
_MAX_ROUNDS = 4
_MAX_SEARCHED = 1000
_ROUNDING = 1e-9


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
    free = 1 - _leverages(model, weights)
    free[free < _ROUNDING] = np.nan
    df = np.nansum(free * ~np.isnan(logs), axis=0)
    for _ in range(_MAX_ROUNDS):
        kept = np.where(free > 0, 1 - _leverages(model, weights), np.nan)
        errors = (logs - model.fitted(model.fit(logs, weights))) / kept
        squares = np.square(errors)
        # A gene's residual sum of squares without the sample needs no new fit.
        own = np.nan_to_num(squares * (weights * kept))
        variances = np.maximum(np.nansum(own * kept, axis=0) - own, 0)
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


def _leverages(model: Model, weights: np.ndarray) -> np.ndarray:
    design = model.fit(np.zeros_like(weights), weights)
    within = model.matrix - design.stratum_x[0][model.strata]
    of_strata = 1 / np.bincount(model.strata, weights[:, 0])[model.strata]
    return weights * (of_strata + np.sum(within @ design.inverse[0] * within, axis=1))[:, None]


def relative(
    values: np.ndarray, groupings: Sequence[np.ndarray] = (), near: np.ndarray | None = None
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
        norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
        return np.sum(first * second, axis=-1) / norms
