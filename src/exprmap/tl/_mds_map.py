from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Axis, Mask, Results, select, tool
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import listed
from exprmap.core.embedding.pca import classical_mds
from exprmap.core.neighbors.distances import distance_matrix, parse_metric
from exprmap.tl._common.distance_input import distance_input
from exprmap.tl._common.map_input import MIN_ITEMS

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="map")
def mds_map(
    adata: AnnData,
    *,
    metric: str = "pearson",
    axis: Axis = "obs",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Map the samples or genes by classical multidimensional scaling (MDS).

    Distances on this map approximate those in the data, large ones above all. It is therefore a
    useful check on a t-SNE map, where the distance between two clusters means little.

    Parameters
    ----------
    {adata}
    {metric}
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obsm["X_mds_map"]`` or ``varm["X_gene_mds_map"]``.

    See Also
    --------
    exprmap.pl.map : Draw a map.
    exprmap.pl.maps : Draw several maps side by side.
    exprmap.tl.pca_map : Map by principal components.
    exprmap.tl.tsne : Map by t-SNE.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.mds_map(adata, metric="spearman")
    >>> ax = em.pl.map(adata, "mds_map", "tissue")
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("mds_map", key_added)
    items, x = distance_input(items, metric, minimum=MIN_ITEMS)
    distances = distance_matrix(x, metric=metric, n_jobs=n_jobs)
    np.fill_diagonal(distances, 0)
    if (undefined := np.isnan(distances).any(axis=1)).any():
        raise UnsuitableDataError(
            f"Some of {listed(items.names[undefined])} share too few values to have a distance. "
            "Mask them, or use tl.pca_map, which fills missing values."
        )
    if not (distances > 1e-13 * parse_metric(metric).is_correlation).any():
        raise UnsuitableDataError(
            f"All the {items.noun}s have the same profile, so there is nothing to map."
        )
    results = Results(items, key, "mds_map", metric=metric)
    results.coords(f"X_{key}", classical_mds(np.square(distances, out=distances)))
    return results.commit(copy)
