"""What genes lend each other: limma's moderated variances, and voom's weights for counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, fdtrc, polygamma

from exprmap.core.stats.linear import Fit, Model, SampleBlocks

# Keeps the logarithm of a variance of 0 finite, as a share of the median variance.
_MIN_VARIANCE = 1e-5
# The trend gains a degree of freedom at each of these numbers of genes.
_GENES_FOR_TREND = (3, 6, 30)
_PRIOR_DF_RANGE = (1e-4, 1e8)
# The defaults of edgeR's filterByExpr.
_MIN_READS, _MIN_TOTAL_READS, _LARGE_GROUP, _SHARE_OF_LARGE_GROUP = 10, 15, 10, 0.7


def residual_variances(fit: Fit, *, trend: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's moderated variance and its degrees of freedom; NaN where it has none."""
    variances, df = np.full((2, len(fit.squares)), np.nan)
    left = fit.df - fit.rank
    genes = np.flatnonzero((fit.squares > 0) & (left > 0))
    if len(genes):
        own = (fit.squares - fit.explained)[genes] / left[genes]
        variances[genes], df[genes] = moderate(
            own, left[genes], fit.means[genes] if trend else None
        )
    return variances, df


def f_test(fit: Fit, *, trend: bool) -> np.ndarray:
    """Return each gene's p-value for all columns together, by the moderated F statistic."""
    variances, df = residual_variances(fit, trend=trend)
    rank = np.where(fit.rank > 0, fit.rank, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return fdtrc(rank, df, fit.explained / rank / variances)


def t_test(fit: Fit, weights: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a contrast of the coefficients and its t; NaN where a gene's values do not fix it."""
    solved = fit.inverse @ weights
    reached = (fit.information @ solved[..., None])[..., 0]
    is_estimable = np.abs(reached - weights).max(axis=1) < 1e-6 * np.abs(weights).max()
    effects = np.where(is_estimable, fit.coefficients @ weights, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return effects, effects / np.sqrt(variances * (solved @ weights))


def well_counted(
    counts: SampleBlocks, library_sizes: np.ndarray, smallest_group: float
) -> np.ndarray:
    """Mark the genes with enough reads to test, by the rule of edgeR's ``filterByExpr``."""
    needed = min(smallest_group, _LARGE_GROUP)
    needed += (smallest_group - needed) * _SHARE_OF_LARGE_GROUP
    cutoffs = _MIN_READS * library_sizes[:, None] / np.median(library_sizes) - 1e-9
    sums: Any = sum(np.array([(x >= cutoffs[rows]).sum(0), x.sum(0)]) for rows, x in counts)
    return (sums[0] >= needed - 1e-9) & (sums[1] >= _MIN_TOTAL_READS - 1e-9)


def voom(counts: Callable[[], SampleBlocks], library_sizes: np.ndarray, model: Model) -> Fit:
    """Fit log2 counts per million, with a precision weight for each (Law et al. 2014).

    The ``counts`` are read twice: for the trend of their variance, and for the weighted fit.
    """
    from statsmodels.nonparametric.smoothers_lowess import lowess

    depths = np.log2((library_sizes + 1) / 1e6)[:, None]

    def logs() -> SampleBlocks:
        return ((rows, np.log2(x + 0.5) - depths[rows]) for rows, x in counts())

    fit = Fit.of(model.sums(*part) for part in logs())
    df = (fit.df - fit.rank).min()
    if df < 1:
        return fit
    levels, spreads = fit.means + depths.mean(), ((fit.squares - fit.explained) / df) ** 0.25
    curve = lowess(spreads, levels, frac=0.5, delta=0.01 * np.ptp(levels))
    if not (curve[:, 1] > 0).all():
        return fit
    # The curve is straight between a few corners, among which a value's place is found faster.
    curve = curve[np.diff(curve[:, 0], prepend=-np.inf) > 1e-9]
    slopes = np.diff(curve[:, 1]) / np.diff(curve[:, 0])
    corners = curve[np.abs(np.diff(np.r_[np.inf, slopes, -np.inf])) > 1e-9].T

    def weights(rows: Any) -> np.ndarray:
        fitted = Model(model.matrix[rows], model.strata[rows]).fitted(fit) + depths[rows]
        # In the order of depth, each of a gene's values is found next to the last.
        order = depths[rows, 0].argsort()
        fitted[order] = np.interp(fitted[order].T, *corners).T
        return 1 / np.square(np.square(fitted))

    return Fit.of(model.sums(rows, values, weights(rows)) for rows, values in logs())


def moderate(
    variances: np.ndarray, df: np.ndarray, levels: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior variances of Smyth (2004) and their ``df``, which must be positive.

    The prior is a scaled inverse chi-square, fitted by the moments of the log variances. Its
    scale follows ``levels`` smoothly, if they are given.
    """
    basis = np.ones((len(variances), 1)) if levels is None else _trend_basis(levels)
    if len(variances) <= basis.shape[1]:
        return variances, df
    # Genes share a few values of df, and these functions are slow.
    halves, which = np.unique(df / 2, return_inverse=True)
    floor = _MIN_VARIANCE * (np.median(variances) or 1)
    logs = np.log(np.maximum(variances, floor)) - (digamma(halves) - np.log(halves))[which]
    coefficients, _, rank, _ = np.linalg.lstsq(basis, logs, rcond=None)
    fitted = basis @ coefficients
    excess = (
        np.square(logs - fitted).sum() / (len(logs) - rank) - polygamma(1, halves)[which].mean()
    )
    if excess <= polygamma(1, _PRIOR_DF_RANGE[1]):
        # The variances differ no more than by chance, so all genes have the prior's.
        prior = np.full(len(logs), variances.mean()) if levels is None else np.exp(fitted)
        return prior, np.full(len(logs), df.sum())
    half = brentq(lambda half: polygamma(1, half) - excess, *_PRIOR_DF_RANGE)
    prior = np.exp(fitted + digamma(half) - np.log(half))
    total = df + 2 * half
    return (df * variances + 2 * half * prior) / total, np.minimum(total, df.sum())


def _trend_basis(levels: np.ndarray) -> np.ndarray:
    """Span the natural cubic splines with knots at evenly spaced quantiles."""
    n_knots = 1 + int(np.searchsorted(_GENES_FOR_TREND, len(levels), side="right"))
    if n_knots < 2 or not np.ptp(levels):
        return np.ones((len(levels), 1))
    x = (levels - levels.min()) / np.ptp(levels)
    knots = np.unique(np.quantile(x, np.linspace(0, 1, n_knots)))[:-1]
    beyond = np.maximum(x[:, None] - knots, 0)
    cubes = beyond * beyond * beyond / (1 - knots)
    return np.column_stack([np.ones(len(x)), x, cubes[:, :-1] - cubes[:, -1:]])
