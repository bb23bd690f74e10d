from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Axis, Mask, Results, Rng, seed_from, select, tool
from exprmap._utils.checks import one_of, whole_number
from exprmap.core.cluster import kmeans as core
from exprmap.core.cluster.regrouping import Params
from exprmap.tl._common.distance_input import distance_input

if TYPE_CHECKING:
    from anndata import AnnData


def _regroup(x: np.ndarray, params: Params, n_jobs: int | None) -> np.ndarray:
    options = {name: int(params[name]) for name in ("n_clusters", "n_restarts", "seed")}
    return core.kmeans(x, metric=params["metric"], n_jobs=n_jobs, **options).codes


@tool(makes="groups", regroup=_regroup)
def kmeans(
    adata: AnnData,
    n_clusters: int,
    *,
    metric: str = "pearson",
    scale: str = "none",
    n_restarts: int = 10,
    axis: Axis = "obs",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Divide the samples or genes into a given number of clusters, by K-means.

    By default, profiles are compared by correlation, so that their shape counts and their level
    does not (spherical K-means on z-scores). If you do not know the number of clusters, use
    :func:`exprmap.tl.consensus`.

    Parameters
    ----------
    {adata}
    n_clusters
        The number of clusters.
    metric
        ``"pearson"``, ``"spearman"``, ``"euclidean"`` or ``"sqeuclidean"``: K-means works with
        these only. :func:`exprmap.tl.som` takes all 13 distances.
    {scale}
    n_restarts
        The number of k-means++ starts, of which the best is kept.
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["kmeans"]`` or ``var["gene_kmeans"]``. ``uns[key]`` holds the ``cost`` (mean
        distance to the centre, squared if Euclidean), each start's cost in ``restarts``, and the
        number of missing values filled, ``n_filled``.

    See Also
    --------
    exprmap.tl.consensus : Find clusters, and how many there are.
    exprmap.tl.stability : Check whether groups survive resampling.
    exprmap.get.groups : List each group's members.
    exprmap.pl.profiles : Draw the profiles of gene clusters.

    Examples
    --------
    >>> import exprmap as em
    >>> import pandas as pd
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 4)
    >>> pd.crosstab(adata.obs["tissue"], adata.obs["kmeans"])
    kmeans        1   2   3   4
    tissue
    cerebellum   38   0   0   0
    colon         0  34   0   0
    endometrium   0  15   0   0
    hippocampus  31   0   0   0
    kidney        0   0  39   0
    liver         0   0   0  26
    placenta      0   6   0   0

    The same tool clusters genes.

    >>> em.tl.kmeans(adata, 3, axis="var")
    >>> em.get.gene_clusters(adata)[["cluster", "size", "highest"]]
      cluster  size     highest
    0       1   200       liver
    1       2   153       colon
    2       3   147  cerebellum
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("kmeans", key_added)
    n_clusters = whole_number("n_clusters", n_clusters)
    n_restarts = whole_number("n_restarts", n_restarts)
    one_of("metric", metric, core.KMEANS_METRICS)
    seed = seed_from(rng)
    items, x = distance_input(items, metric, minimum=1, scale=scale)

    found = core.kmeans(
        x, n_clusters, metric=metric, n_restarts=n_restarts, seed=seed, n_jobs=n_jobs
    )
    results = Results(
        items,
        key,
        "kmeans",
        n_clusters=n_clusters,
        metric=metric,
        scale=scale,
        n_restarts=n_restarts,
        seed=seed,
    )
    results.groups(key, found.codes)
    results.summary(cost=found.restarts.min(), restarts=found.restarts, n_filled=found.n_filled)
    results.drop_pairs(f"{key}_support")
    return results.commit(copy)
