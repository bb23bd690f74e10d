"""Removes batch effects from log-scale values, by a linear model or by ComBat."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from exprmap.core.groups import members
from exprmap.core.stats.linear import Model, regressors
from exprmap.core.stats.significance import ALPHA

_MIN_VARIANCE = 1e-9
_CONVERGED = 1e-6
_MAX_ROUNDS = 1000


def model_columns(values: np.ndarray) -> np.ndarray:
    """Return sum-to-zero contrasts of class codes, or standardised floats.

    Missing values count as a class of their own.
    """
    if values.dtype.kind == "f":
        return np.c_[regressors(values), model_columns(np.isnan(values).astype(int))]
    indicators = regressors(np.unique(values, return_inverse=True)[1])
    return indicators[:, :-1] - indicators[:, -1:]


def spreads_differ(x: np.ndarray, batches: np.ndarray, kept: np.ndarray) -> bool:
    """Tell whether most genes vary more in some batches than in others, by Bartlett's test."""
    batch = model_columns(batches)
    for_kept, for_batch = _fit(x, kept, batch)
    left = pd.DataFrame(x - np.c_[np.ones(len(x)), kept] @ for_kept - batch @ for_batch)
    variances, df = left.groupby(batches).var(), left.groupby(batches).count() - 1
    usable = (variances > _MIN_VARIANCE).all()
    variances, df = variances.loc[:, usable], df.loc[:, usable]
    excess = df.sum() * np.log((df * variances).sum() / df.sum()) - (df * np.log(variances)).sum()
    correction = 1 + ((1 / df).sum() - 1 / df.sum()) / (3 * len(df) - 3)
    return bool((chdtrc(len(df) - 1, excess / correction) <= ALPHA).mean() > 0.5)


def combat(x: np.ndarray, batches: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Even out each gene's mean and spread over the batches, shrunk as in Johnson et al. 2007.

    Works in place, and also marks the genes that could be adjusted: those that vary within every
    batch. With a batch of one sample, only means are adjusted.
    """
    groups = list(members(batches).values())
    means_only = min(map(len, groups)) == 1
    usable = np.ones(x.shape[1], bool)
    for rows in groups:
        highest, lowest = np.fmax.reduce(x[rows]), np.fmin.reduce(x[rows])
        usable &= highest > lowest if len(rows) > 1 else ~np.isnan(highest)
    if usable.sum() < 2:
        return x, np.zeros_like(usable)

    batch = model_columns(batches)
    # Centred, so that what stays is the mean over the samples and not over the batches.
    batch -= batch.mean(axis=0)
    z = x[:, usable]
    for_kept, for_batch = _fit(z, kept, batch)
    kept = np.c_[np.ones(len(x)), kept]
    z -= kept @ for_kept
    spread = np.sqrt(np.nanmean(np.square(z - batch @ for_batch), axis=0))
    z /= np.where(spread > 0, spread, 1)
    for rows in groups:
        shift, variance = _shrunk_effects(z[rows], means_only)
        z[rows] = (z[rows] - shift) / np.sqrt(variance)
    x[:, usable] = z * spread + kept @ for_kept
    return x, usable


def _shrunk_effects(z: np.ndarray, means_only: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return one batch's posterior means and variances, under priors fitted across the genes."""
    n, means = np.sum(~np.isnan(z), axis=0), np.nanmean(z, axis=0)
    centre, width = means.mean(), means.var(ddof=1)
    if means_only:
        return (width * means + centre) / (width + 1), np.ones_like(means)
    variance = np.nanvar(z, axis=0, ddof=1)
    squares = variance * (n - 1)
    # An inverse gamma prior, by the method of moments.
    shape = 2 + variance.mean() ** 2 / max(variance.var(ddof=1), _MIN_VARIANCE)
    scale = variance.mean() * (shape - 1)
    for _ in range(_MAX_ROUNDS):
        shift = (n * width * means + variance * centre) / (n * width + variance)
        earlier = variance
        variance = (scale + (squares + n * np.square(means - shift)) / 2) / (n / 2 + shape - 1)
        if np.allclose(variance, earlier, rtol=_CONVERGED, atol=0):
            break
    return shift, variance


def _fit(x: np.ndarray, kept: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of the mean and the kept columns, and those of the batch.

    The kept columns come first, so what both explain stays.
    """
    fit = Model(np.c_[kept, batch], np.zeros(len(x), int)).fit(x)
    for_kept, for_batch = np.split(fit.coefficients.T, [kept.shape[1]])
    return np.r_[fit.intercepts.T, for_kept], for_batch
