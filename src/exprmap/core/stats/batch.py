"""Removes batch effects from log-scale values, by a linear model or by ComBat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from exprmap.core.stats.linear import Fit, Model, SampleBlocks, membership, regressors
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


@dataclass(frozen=True)
class BatchMoments:
    """What the linear model leaves of each gene in each batch. Arrays are batches x genes."""

    n: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    varies: np.ndarray

    @classmethod
    def of(cls, parts: SampleBlocks, model: Model, fit: Fit, batches: np.ndarray) -> BatchMoments:
        """Add up the residuals of blocks of dense values."""
        sums = np.zeros((5, batches.max() + 1, len(fit.means)))
        for rows, values in parts:
            left = values - model.part(rows).fitted(fit)
            members, centred = membership(batches[rows], sums.shape[1]), values - fit.means
            terms = ~np.isnan(values), left, left**2, centred, centred**2
            sums += [members @ np.nan_to_num(term) for term in terms]
        n, total, squares, plain, plain_squares = sums
        divisor = np.maximum(n, 1)
        varies = plain_squares - plain**2 / divisor > _MIN_VARIANCE
        return cls(n, total / divisor, squares - total**2 / divisor, varies)

    def spreads_differ(self) -> bool:
        """Tell whether most genes vary more in some batches than in others, by Bartlett's test."""
        usable = (self.squares > _MIN_VARIANCE).all(axis=0)
        squares, df = self.squares[:, usable], self.n[:, usable] - 1
        total = df.sum(axis=0)
        excess = np.sum(df * np.log(squares.sum(axis=0) / total * df / squares), axis=0)
        correction = 1 + ((1 / df).sum(axis=0) - 1 / total) / (3 * len(df) - 3)
        return bool(2 * np.sum(chdtrc(len(df) - 1, excess / correction) <= ALPHA) > usable.sum())

    def combat(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Shrink the batches' ``effects`` and spreads, as in Johnson et al. 2007.

        Return the genes that vary within every batch, and each batch's shift and scale for them.
        With a batch of one sample, only means are adjusted.
        """
        alone = self.n.max(axis=1, keepdims=True) == 1
        genes = np.flatnonzero(np.where(alone, self.n > 0, self.varies).all(axis=0))
        n, means, squares = (part[:, genes] for part in (self.n, self.means, self.squares))
        shifts, variances = np.ones((2, *n.shape))
        spread = np.sqrt(np.sum(squares + n * means**2, axis=0) / n.sum(axis=0))
        spread = np.where(spread > 0, spread, 1)
        means, squares = (means + effects[:, genes]) / spread, squares / spread**2
        for k in range(len(n) if len(genes) > 1 else 0):
            shifts[k], variances[k] = _shrunk_effects(n[k], means[k], squares[k], alone.any())
        return genes, shifts * spread, np.sqrt(variances)


def _shrunk_effects(
    n: np.ndarray, means: np.ndarray, squares: np.ndarray, means_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return one batch's posterior means and variances, under priors fitted across the genes."""
    centre, width = means.mean(), means.var(ddof=1)
    if means_only:
        return (width * means + centre) / (width + 1), np.ones_like(means)
    variance = squares / (n - 1)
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
