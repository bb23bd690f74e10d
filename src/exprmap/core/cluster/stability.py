"""How much of a grouping comes back when the features are drawn again with replacement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._utils.parallel import run_tasks
from exprmap.core.cluster.regrouping import Recipe, regroup
from exprmap.core.groups import UNASSIGNED
from exprmap.core.stats.agreement import agreement
from exprmap.core.stats.crosstab import crosstab

# At a Jaccard index of a half or less, a group has dissolved.
_DISSOLVED = 0.5


@dataclass(frozen=True)
class Grouping:
    """Unscaled values, how they were grouped, the groups, and the edges to be followed."""

    x: np.ndarray
    recipe: Recipe
    codes: np.ndarray
    source: np.ndarray
    target: np.ndarray


@dataclass(frozen=True)
class Support:
    """Means over the resamples, from 0 to 1; and their mean adjusted Rand index."""

    items: np.ndarray
    edges: np.ndarray
    groups: np.ndarray
    recovered: np.ndarray
    ari: float


def bootstrap(grouping: Grouping, *, n_resamples: int, seed: int, n_jobs: int | None) -> Support:
    """Group the items on each resample of the features. Every item must have a group."""
    starts = np.random.SeedSequence(seed).spawn(n_resamples)
    runs = run_tasks(
        _resample, grouping, starts, n_jobs=n_jobs, description="Resamples", distribute=True
    )
    totals = {name: np.array(value, float) for name, value in vars(next(runs)).items()}
    for run in runs:
        for name, value in vars(run).items():
            totals[name] += value
    means = {name: total / n_resamples for name, total in totals.items()}
    return Support(ari=float(means.pop("ari")), **means)


def _resample(grouping: Grouping, start: np.random.SeedSequence) -> Support:
    rng, recipe = np.random.default_rng(start), grouping.recipe
    (n, d), source, target = grouping.x.shape, grouping.source, grouping.target
    x = grouping.x.take(np.sort(rng.integers(d, size=d)), axis=1)
    if recipe.link:
        codes, *edges = recipe.link(recipe.scaled(x), recipe.params)
        kept = np.isin(_pair_ids(source, target, n), _pair_ids(edges[0], edges[1], n))
    else:
        # The random start is one source of instability, so it varies too.
        codes = regroup(x, recipe.for_resample(int(rng.integers(2**31))))
        kept = (codes[source] == codes[target]) & (codes[source] != UNASSIGNED)
    return _compare(grouping.codes, codes, kept)


def _pair_ids(source: np.ndarray, target: np.ndarray, n: int) -> np.ndarray:
    return np.minimum(source, target).astype(np.int64) * n + np.maximum(source, target)


def _compare(old: np.ndarray, new: np.ndarray, edges_kept: np.ndarray) -> Support:
    # An item that lost its group is on its own.
    new = np.where(new >= 0, new, new.max() + 1 + np.arange(len(new)))
    shared = crosstab(old, new).at(old, new)
    either = np.bincount(old)[old] + np.bincount(new)[new] - shared
    best = np.zeros(old.max() + 1)
    np.maximum.at(best, old, shared / either)
    companions = np.where(either > 1, (shared - 1) / np.maximum(either - 1, 1), 1.0)
    return Support(companions, edges_kept, best, best > _DISSOLVED, agreement(old, new).ari)
