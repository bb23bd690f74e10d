"""Compares each group with all other samples, gene by gene. Results are groups x genes.

The linear model for one group is ``value ~ other terms + in_group``. Its coefficient is also a
contrast in ``value ~ other terms + group``, whose residuals give the p-values.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import stdtr

from exprmap._utils.arrays import dense
from exprmap._utils.jit import kernel
from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.stats.linear import Fit
from exprmap.core.stats.moderation import moderate, residual_variances

_VALUES_PER_TASK = 2**19


def marker_scores(fit: Fit, *, trend: bool) -> np.ndarray:
    """Return a moderated t that counts differences among the other groups as noise."""
    differences, precisions = (part.T for part in fit.one_by_one())
    scores = np.full(differences.shape, np.nan)
    for score, difference, precision in zip(scores, differences, precisions, strict=True):
        genes = np.flatnonzero((fit.squares > 0) & (fit.df > 1) & (precision > 0))
        if len(genes):
            difference, precision, df = difference[genes], precision[genes], fit.df[genes] - 1
            residual = np.maximum(fit.squares[genes] - precision * difference**2, 0) / df
            variances, _ = moderate(residual, df, fit.means[genes] if trend else None)
            with np.errstate(divide="ignore", invalid="ignore"):
                score[genes] = difference * np.sqrt(precision / variances)
    return scores


def marker_p_values(fit: Fit, *, trend: bool) -> np.ndarray:
    """Return two-sided p-values, with NaN for flat genes and those without replicates."""
    differences, precisions = (part.T for part in fit.one_by_one())
    variances, df = residual_variances(fit, trend=trend)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * stdtr(df, -np.abs(differences) * np.sqrt(precisions / variances))


def marker_aucs(
    x: Any, groups: np.ndarray, strata: np.ndarray, n_groups: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return how often a group's sample is above another of its stratum. Ties count half."""
    by_stratum = np.argsort(strata, kind="stable")
    edges = np.r_[0, np.bincount(strata).cumsum()]
    shared = x[by_stratum], groups[by_stratum].astype(np.int64), edges, n_groups
    tasks = blocks(x.shape[1], _VALUES_PER_TASK // x.shape[0])
    return np.vstack(list(run_tasks(_aucs, shared, tasks, n_jobs=n_jobs))).T


def _aucs(shared: tuple[Any, np.ndarray, np.ndarray, int], genes: slice) -> np.ndarray:
    x, groups, edges, n_groups = shared
    values = np.ascontiguousarray(dense(x[:, genes]).T, np.float64)
    # numpy's vectorised sort is several times as fast as numba's. It puts NaN last.
    order = np.hstack([a + values[:, a:b].argsort(axis=1) for a, b in pairwise(edges)])
    wins, pairs = np.zeros((2, len(values), n_groups))
    _count_wins(values, order, groups, edges, wins, pairs)
    return wins / np.where(pairs > 0, pairs, np.nan)


@kernel()
def _count_wins(
    values: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    edges: np.ndarray,
    wins: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add up Mann and Whitney's U, and the number of pairs behind it, stratum by stratum."""
    sizes = np.zeros(wins.shape[1])
    for gene in range(len(values)):
        row, ranked = values[gene], order[gene]
        for stratum in range(len(edges) - 1):
            start, stop = edges[stratum], edges[stratum + 1]
            while stop > start and np.isnan(row[ranked[stop - 1]]):
                stop -= 1
            sizes.fill(0)
            first = start
            while first < stop:
                end = first + 1
                while end < stop and row[ranked[end]] == row[ranked[first]]:
                    end += 1
                for place in range(first, end):
                    group = groups[ranked[place]]
                    sizes[group] += 1
                    wins[gene, group] += (first + end + 1) / 2 - start - sizes[group]
                first = end
            for group in range(len(sizes)):
                pairs[gene, group] += sizes[group] * (stop - start - sizes[group])
