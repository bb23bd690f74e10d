"""Tests of single genes, as limma makes them: moderated variances, and voom's weights for counts.

Markers compare each group with all other samples, and their results are groups x genes. The model
for one group is ``value ~ other terms + in_group``. Its coefficient is also a contrast in
``value ~ other terms + group``, whose residuals give the p-values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import betainc, comb, digamma, fdtrc, polygamma, stdtr

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.neighbors.distances import ranks
from exprmap.core.stats.linear import Fit, Model, SampleBlocks, membership
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.significance import adjusted_p, hypergeometric

# Keeps the logarithm of a variance of 0 finite, as a share of the median variance.
_MIN_VARIANCE = 1e-5
# The trend gains a degree of freedom at each of these numbers of genes.
_GENES_FOR_TREND = (3, 6, 30)
_PRIOR_DF_RANGE = (1e-4, 1e8)
# The defaults of edgeR's filterByExpr.
_MIN_READS, _MIN_TOTAL_READS, _LARGE_GROUP, _SHARE_OF_LARGE_GROUP = 10, 15, 10, 0.7

_VALUES_PER_TASK = 2**19

# Among hundreds of genes, a limit of detection leaves no doubt.
_EVIDENT = 0.001
# limma's default.
_CORRELATION_IN_SET = 0.01


def residual_variances(fit: Fit, *, trend: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's moderated variance and its degrees of freedom; NaN where it has none."""
    variances, df = np.full((2, len(fit.squares)), np.nan)
    left = fit.df - fit.rank
    genes = np.flatnonzero((fit.squares > 0) & (left > 0))
    own = (fit.squares - fit.explained)[genes] / left[genes]
    variances[genes], df[genes] = moderate(own, left[genes], fit.means[genes] if trend else None)
    return variances, df


def f_test(fit: Fit, variances: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return each gene's p-value for all columns together, by the moderated F statistic."""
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
        fitted = model.part(rows).fitted(fit) + depths[rows]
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


def marker_scores(fit: Fit, *, trend: bool) -> np.ndarray:
    """Return a moderated t that counts differences among the other groups as noise."""
    differences, precisions = (part.T for part in fit.one_by_one())
    scores = np.full(differences.shape, np.nan)
    for score, difference, precision in zip(scores, differences, precisions, strict=True):
        genes = np.flatnonzero((fit.squares > 0) & (fit.df > 1) & (precision > 0))
        difference, precision, df = difference[genes], precision[genes], fit.df[genes] - 1
        residual = np.maximum(fit.squares[genes] - precision * difference**2, 0) / df
        variances, _ = moderate(residual, df, fit.means[genes] if trend else None)
        with np.errstate(divide="ignore", invalid="ignore"):
            score[genes] = difference * np.sqrt(precision / variances)
    return scores


def marker_p_values(fit: Fit, variances: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return two-sided p-values, with NaN for flat genes and those without replicates."""
    differences, precisions = (part.T for part in fit.one_by_one())
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * stdtr(df, -np.abs(differences) * np.sqrt(precisions / variances))


def marker_aucs(
    x: Any, groups: np.ndarray, strata: np.ndarray, n_groups: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return how often a group's sample is above another of its stratum. Ties count half."""
    order = np.argsort(strata, kind="stable")
    groups, strata = groups[order], combine(strata[order])
    cells, edges = combine(strata, groups), np.bincount(strata).cumsum()[:-1]
    first = np.unique(cells, return_index=True)[1]
    by_group = membership(groups[first], n_groups)

    def aucs(_: None, genes: slice) -> np.ndarray:
        values = np.ascontiguousarray(dense(x[:, genes])[order].T, np.float64)
        ranked = np.hstack([ranks(part) for part in np.split(values, edges, axis=1)]).T
        present = np.ones((len(cells), 1))
        if (missing := np.isnan(ranked)).any():
            present, ranked = ~missing, np.where(missing, 0, ranked)
        # Mann and Whitney's U, and the number of pairs behind it, for each group in each stratum.
        sizes, totals = membership(cells) @ present, membership(strata) @ present
        wins = by_group @ (membership(cells) @ ranked - sizes * (sizes + 1) / 2)
        pairs = by_group @ (sizes * (totals[strata[first]] - sizes))
        return wins / np.where(pairs > 0, pairs, np.nan)

    tasks = blocks(x.shape[1], _VALUES_PER_TASK // x.shape[0])
    return np.hstack(list(run_tasks(aucs, None, tasks, n_jobs=n_jobs)))


def is_missing_when_low(means: np.ndarray, n_present: np.ndarray) -> bool:
    """Tell whether the genes with low values are the ones that are missing more often."""
    genes = pd.DataFrame({"mean": means, "n": n_present}).dropna()
    # The one-sided t test of Spearman's correlation.
    half_df, r = len(genes) / 2 - 1, genes.corr("spearman").iloc[0, 1]
    return bool(betainc(half_df, half_df, np.clip((1 - r) / 2, 0, 1)) <= _EVIDENT)


def detection_tests(detected: np.ndarray, sizes: np.ndarray) -> pd.DataFrame:
    """Test the genes that some replicates lack, by Fisher's two-sided test.

    ``detected`` has genes x 2 counts, in two groups of these ``sizes``.
    """
    genes = np.flatnonzero(detected.any(axis=1) & (detected < sizes).any(axis=1))
    level, reference = detected[genes].T
    totals, which = np.unique(level + reference, return_inverse=True)
    chances = hypergeometric(np.arange(sizes[0] + 1), sizes.sum(), totals[:, None], sizes[0])[which]
    # Tables that are as likely differ by rounding, which must sway neither the sum nor the order.
    own = chances[np.arange(len(genes)), level, None] * (1 + 1e-9)
    p_values = np.sum(chances, axis=1, where=chances <= own) / chances.sum(axis=1)
    table = pd.DataFrame(
        {
            "gene": genes,
            "detected": level,
            "detected_reference": reference,
            "p_value": p_values,
            "p_adjusted": adjusted_p(p_values),
            "all_or_none": np.abs(level / sizes[0] - reference / sizes[1]) == 1,
        }
    )
    return table.iloc[np.lexsort((reference, p_values.astype(np.float32)))]


def all_or_none_counts(detected: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """Count the genes that are in all of one group and none of the other, and those by chance."""
    return {
        "n_only_level": np.sum((detected == [sizes[0], 0]).all(axis=1)),
        "n_only_reference": np.sum((detected == [0, sizes[1]]).all(axis=1)),
        "n_only_by_chance": np.sum(detected.sum(axis=1)[:, None] == sizes)
        / comb(sizes.sum(), sizes[0]),
    }


def camera(scores: np.ndarray, members: sparse.csc_array) -> np.ndarray:
    """Compare each set's scores with all others by a t, as limma's ``cameraPR`` does.

    ``members`` is genes x sets. The variance of a set's mean is inflated for the correlation of its
    genes (Wu and Smyth 2012). The t has two degrees of freedom fewer than there are genes.
    """
    n, inside = len(scores), members.sum(axis=0)
    outside = n - inside
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = (scores - scores.mean()) @ members / inside * n / outside
        pooled = (n * scores.var() - difference**2 * inside * outside / n) / (n - 2)
        inflation = 1 + (inside - 1) * _CORRELATION_IN_SET
        return difference / np.sqrt(pooled * (inflation / inside + 1 / outside))


def stronger_twins(members: sparse.csc_array) -> np.ndarray:
    """Give each set the first unfolded set before it that shares most of the smaller one, or -1."""
    shared, sizes = (members.T @ members).toarray(), members.sum(axis=0)
    twins = np.full(len(sizes), -1)
    for k in range(len(sizes)):
        alike = (2 * shared[k, :k] > np.minimum(sizes[k], sizes[:k])) & (twins[:k] < 0)
        twins[k] = alike.argmax() if alike.any() else -1
    return twins
