"""Makes a grouping again, on other features, as the tool that made it would, and compares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exprmap._utils.parallel import run_tasks
from exprmap.core.groups import UNASSIGNED
from exprmap.core.neighbors.distances import comparable
from exprmap.core.preprocess.scaling import scale_items
from exprmap.core.stats.crosstab import agreement, crosstab

Params = Mapping[str, Any]

# At a Jaccard index of a half or less, a group has dissolved.
_DISSOLVED = 0.5


@dataclass(frozen=True)
class Recipe:
    """Any clustering procedure, with its settings. It gets scaled rows that have distances."""

    params: Params
    cluster: Callable[[np.ndarray, Params, int | None], np.ndarray]
    # For groups that are made of edges: the codes, and each edge's source and target.
    link: Callable[[np.ndarray, Params], tuple[np.ndarray, np.ndarray, np.ndarray]] | None = None

    @property
    def metric(self) -> str:
        """The distance between items."""
        return self.params.get("metric") or "euclidean"

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Scale the rows as the tool did."""
        return scale_items(x, self.params.get("scale") or "none")


def regroup(x: np.ndarray, recipe: Recipe, n_jobs: int | None = None) -> np.ndarray:
    """Group the rows of ``x``. All are unassigned if these features cannot give such groups."""
    codes = np.full(len(x), UNASSIGNED)
    if not x.shape[1]:
        return codes
    x = recipe.scaled(x)
    usable = comparable(x, recipe.metric)
    if usable.sum() >= 2:
        try:
            codes[usable] = recipe.cluster(x[usable], recipe.params, n_jobs)
        except ValueError:
            # A draw of features can leave fewer distinct profiles than there are clusters.
            if len(np.unique(x[usable].round(9), axis=0)) >= (recipe.params.get("n_clusters") or 0):
                raise
    return codes


def bootstrap(
    x: np.ndarray,
    recipe: Recipe,
    codes: np.ndarray,
    edges: tuple[np.ndarray, np.ndarray],
    n_jobs: int | None,
    *,
    n_resamples: int,
    seed: int,
) -> dict[str, Any]:
    """Draw the features again with replacement, and average how much of a grouping comes back.

    Every item has a group in ``codes``, and ``edges`` holds sources and their targets.
    """
    shared = x, recipe, codes, edges
    starts = np.random.SeedSequence(seed).spawn(n_resamples)
    runs = list(
        run_tasks(
            _resample, shared, starts, n_jobs=n_jobs, description="Resamples", distribute=True
        )
    )
    return {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}


def _resample(
    shared: tuple[np.ndarray, Recipe, np.ndarray, Any], start: np.random.SeedSequence
) -> dict[str, Any]:
    x, recipe, old, (source, target) = shared
    rng, (n, d) = np.random.default_rng(start), x.shape
    x = x.take(np.sort(rng.integers(d, size=d)), axis=1)
    if recipe.link:
        new, *edges = recipe.link(recipe.scaled(x), recipe.params)
        kept = np.isin(_pair_ids(source, target, n), _pair_ids(edges[0], edges[1], n))
    else:
        # The random start is one source of instability, so it varies too. A procedure that
        # resamples by itself may do less so.
        params = {**recipe.params, "seed": int(rng.integers(2**31)), "is_resample": True}
        new = regroup(x, replace(recipe, params=params))
        kept = (new[source] == new[target]) & (new[source] != UNASSIGNED)
    # An item that lost its group is on its own.
    new = np.where(new >= 0, new, new.max() + 1 + np.arange(n))
    both = crosstab(old, new).at(old, new)
    either = np.bincount(old)[old] + np.bincount(new)[new] - both
    best = np.zeros(old.max() + 1)
    np.maximum.at(best, old, both / either)
    return {
        "items": np.where(either > 1, (both - 1) / np.maximum(either - 1, 1), 1.0),
        "edges": kept,
        "groups": best,
        "recovered": best > _DISSOLVED,
        "ari": agreement(old, new).ari,
    }


def _pair_ids(source: np.ndarray, target: np.ndarray, n: int) -> np.ndarray:
    return np.minimum(source, target).astype(np.int64) * n + np.maximum(source, target)
