from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, Mask, Results, Rng, seed_from, select, stored_params, tool
from exprmap._utils.checks import number, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform
from exprmap.core.embedding.map_quality import SCORES, default_neighbors, max_neighbors, score_items
from exprmap.core.neighbors.distances import parse_metric
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.distance_input import distance_input
from exprmap.tl._common.map_input import MIN_ITEMS, map_input, on_map

if TYPE_CHECKING:
    from anndata import AnnData


@tool(needs_features=True)
def map_quality(
    adata: AnnData,
    basis: str = "tsne",
    *,
    n_neighbors: int | None = None,
    metric: str | None = None,
    scale: str | None = None,
    alpha: float = ALPHA,
    axis: Axis | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score how faithfully a map shows each sample's neighbours, and flag the misplaced samples.

    Every map in two dimensions distorts the data, so check it before you interpret a single point.
    Maps of genes, and embeddings from other packages such as UMAP, can be scored too; their first
    two dimensions are used. A map that exprmap made is compared with the values that it was made
    from, and any other with ``X``, unless you say otherwise.

    Parameters
    ----------
    {adata}
    {basis}
    n_neighbors
        The size of a neighbourhood; 10 by default, and always under half of the items.
    metric
        The distance in the data; by default the map's own, or ``"euclidean"``.
    scale
        ``"none"``, ``"zscore"`` or ``"minmax"``; by default the map's own.
    alpha
        An item is flagged if more than this share of random places would suit it as well.
        The flag is missing where the items are too few for even a perfect place to pass.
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
        Writes, each after ``map_quality_`` in ``obs``: ``trustworthiness`` (its neighbours on the
        map are near in the data), ``continuity`` (the reverse), ``neighbor_recall``, ``p_value``
        and ``unreliable``. ``uns["map_quality"]`` holds the means of the three scores,
        ``distance_correlation`` (Spearman's, among at most 2,000 items) and ``n_unreliable``.

    See Also
    --------
    exprmap.get.map_quality : The results as a table.
    exprmap.pl.map_quality : Colour a map by how faithful it is.
    exprmap.tl.tsne : Map by t-SNE.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.map_quality(adata, "pca_map")
    >>> em.get.map_quality(adata, part="summary")[["trustworthiness", "neighbor_recall"]].round(2)
       trustworthiness  neighbor_recall
    0              0.9             0.42
    """
    masks: dict[str, Any] = {"mask_obs": mask_obs, "mask_var": mask_var}
    items = select(adata, axis=axis, basis=basis, layer=layer, use_rep=use_rep, **masks)
    key, seed = items.key("map_quality", key_added), seed_from(rng)
    alpha = number("alpha", alpha, minimum=0, maximum=1)
    made_with = stored_params(adata, items.source)
    metric = made_with.get("metric", "euclidean") if metric is None else metric
    scale = made_with.get("scale", "none") if scale is None else scale
    items = on_map(items, minimum=MIN_ITEMS)
    if not np.ptp(items.coords(items.source), axis=0).any():
        raise UnsuitableDataError(
            f"'{items.source}' has all these {items.noun}s in one spot: there is nothing to score."
        )
    items, x = _values(items, metric, scale)
    k = default_neighbors(len(items)) if n_neighbors is None else n_neighbors
    if whole_number("n_neighbors", k) > max_neighbors(len(items)):
        raise ValueError(
            f"`n_neighbors` is {k}, but {counted(len(items), items.noun)} allow at most "
            f"{max_neighbors(len(items))}. Lower it."
        )

    quality = score_items(x, items.coords(items.source), k, metric=metric, seed=seed, n_jobs=n_jobs)
    results = Results(
        items,
        key,
        "map_quality",
        basis=items.source,
        n_neighbors=k,
        metric=metric,
        scale=scale,
        alpha=alpha,
        seed=seed,
    )
    for name in (*SCORES, "p_value"):
        results.column(f"{key}_{name}", getattr(quality, name))
    unreliable = pd.Series(quality.p_value > alpha, dtype="boolean")
    if quality.min_p_value > alpha:
        inform(f"{counted(len(items), items.noun)} are too few to tell a good place from chance.")
        unreliable[:] = pd.NA
    results.column(f"{key}_unreliable", unreliable)
    results.summary(
        **{name: getattr(quality, name).mean() for name in SCORES},
        distance_correlation=quality.distance_correlation,
        n_unreliable=unreliable.sum(),
    )
    return results.commit(copy)


def _values(items: Items, metric: str, scale: str) -> tuple[Items, Any]:
    """Return the items that can be scored, and their values as a map would take them."""
    if parse_metric(metric).base in ("euclidean", "sqeuclidean"):
        data = map_input(items, scale)
        return data.items, data.x
    return distance_input(items, metric, minimum=MIN_ITEMS, scale=scale)
