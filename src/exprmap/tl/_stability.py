from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, Results, Rng, seed_from, select, tool
from exprmap._utils.checks import whole_number
from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import worker_count
from exprmap.core.cluster.regrouping import Recipe, regroup
from exprmap.core.cluster.stability import Grouping, bootstrap
from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.tl._common.repeating import recipe_of, require_same_groups

if TYPE_CHECKING:
    from anndata import AnnData


@tool
def stability(
    adata: AnnData,
    groupby: str = "minigroup",
    *,
    n_resamples: int = 100,
    axis: Axis | None = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure how well the groups hold together when the genes are resampled.

    A group that depends on a few genes falls apart when they are left out. The grouping is
    therefore made again, with its own settings, on bootstrap samples of its genes (of its samples,
    for groups of genes). :func:`exprmap.pl.neighbor_trees` then draws weak edges faint.

    Parameters
    ----------
    {adata}
    groupby
        Groups made by :func:`exprmap.tl.minigroups`, :func:`exprmap.tl.consensus`,
        :func:`exprmap.tl.kmeans` or :func:`exprmap.tl.som`.
    n_resamples
        The number of bootstrap samples.
    {axis}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["stability_support"]``, the mean Jaccard index of a sample's old and new fellow
        members (1 if they never change), beside its group in ``obs["stability_group"]``.
        ``obsp["<groupby>_support"]`` holds, for the edge to each item's nearest neighbour, the
        share of resamples that keep it (mini-groups) or keep its ends in one group (other groups);
        an absent entry is 0. ``uns["stability"]`` holds the tables ``groups`` and ``edges``, and
        the mean ``ari``.

    See Also
    --------
    exprmap.get.stability : The results as a table.
    exprmap.pl.stability : Draw each group's support.
    exprmap.tl.consensus : Find clusters, and how many there are.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 3)
    >>> em.tl.stability(adata, "kmeans", n_resamples=10)
    >>> em.get.stability(adata)[["group", "size", "support"]].round(1)
      group  size  support
    0     1    94      1.0
    1     2    69      1.0
    2     3    26      1.0
    """
    items = select(adata, axis=axis, groupby=groupby)
    key, seed = items.key("stability", key_added), seed_from(rng)
    n_resamples = whole_number("n_resamples", n_resamples)
    recipe = recipe_of(items)
    require_memory(
        8 * (2 + 4 * min(worker_count(n_jobs), n_resamples)) * len(items) * len(items.features),
        f"Resampling {len(items):,} x {len(items.features):,} values",
        "Lower `n_jobs`, or make the groups on fewer genes or samples.",
    )
    x = items.matrix()
    codes = regroup(x, recipe, n_jobs)
    require_same_groups(items, codes)
    if (codes < 0).any():
        items, x = items.keep(codes >= 0), x[codes >= 0]
    groups = items.labels(items.source)
    source, target = _edges(items, x, recipe, n_jobs)
    grouping = Grouping(x, recipe, groups.codes.astype(int), source, target)
    support = bootstrap(grouping, n_resamples=n_resamples, seed=seed, n_jobs=n_jobs)

    results = Results(
        items, key, "stability", groupby=items.source, n_resamples=n_resamples, seed=seed
    )
    results.column(f"{key}_support", support.items)
    results.column(f"{key}_group", groups)
    seen = support.edges > 0
    results.pairs(f"{items.source}_support", source[seen], target[seen], support.edges[seen])
    by_group = {
        "group": pd.Categorical(groups.categories, groups.categories),
        "size": np.bincount(groups.codes),
        "support": support.groups,
        "recovered": support.recovered,
    }
    ends = {"source": items.names[source], "target": items.names[target]}
    results.summary(
        groups=pd.DataFrame(by_group),
        edges=pd.DataFrame({**ends, "support": support.edges}),
        ari=support.ari,
    )
    results.names_in("edges/source", "edges/target")
    return results.commit(copy)


def _edges(
    items: Items, x: np.ndarray, recipe: Recipe, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    if recipe.link:
        return items.pairs(f"{items.source}_neighbors").nonzero()
    scaled = recipe.scaled(x)
    # Under anti-correlation a SOM groups items that are alike, around opposite nodes.
    metric = recipe.metric.removeprefix("anti_")
    nearest = nearest_k(scaled, 1, metric=metric, n_jobs=n_jobs).indices[:, 0]
    return np.flatnonzero(nearest >= 0), nearest[nearest >= 0]
