from __future__ import annotations

from typing import TYPE_CHECKING

from exprmap._axis import Axis, Mask, Rng, select, stored_params, tool
from exprmap.core.tsne import default_perplexity
from exprmap.tl._tsne import best_map

if TYPE_CHECKING:
    from anndata import AnnData

# Low enough that an item's nearest neighbour stays near, so that few edges cross.
_PERPLEXITY = 5.0


@tool(makes="map")
def neighbor_map(
    adata: AnnData,
    groupby: str | None = None,
    *,
    perplexity: float | None = None,
    n_restarts: int = 8,
    n_iter: int = 750,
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
    """Map z-scored items without reduction, so that each mini-group draws as one tree.

    These are the SS(m) and SG(n) maps of Jia et al. 2018. Draw them with
    :func:`exprmap.pl.neighbor_trees`.

    Parameters
    ----------
    {adata}
    groupby
        The mini-groups whose axis, layer and masks are used; by default those of
        :func:`exprmap.tl.minigroups`, if it has been run.
    perplexity
        5 by default, or less for under 16 items.
    n_restarts
        The number of runs, of which the one with the lowest KL divergence is kept.
    {n_iter}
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
        Writes ``obsm["X_neighbor_map"]`` or ``varm["X_gene_neighbor_map"]``, and ``uns[key]`` as
        :func:`exprmap.tl.tsne` does.
    """
    if groupby is None:
        plain = select(adata, axis=axis)
        usual = plain.key("minigroup", None)
        groupby = usual if usual in plain.frame and stored_params(adata, usual) else None
    items = select(
        adata,
        axis=axis,
        layer=layer,
        use_rep=use_rep,
        mask_obs=mask_obs,
        mask_var=mask_var,
        groupby=groupby,
    )
    if perplexity is None and default_perplexity(len(items)) > _PERPLEXITY:
        perplexity = _PERPLEXITY
    results = best_map(
        items,
        items.key("neighbor_map", key_added),
        "neighbor_map",
        perplexity=perplexity,
        n_pcs=None,
        n_restarts=n_restarts,
        n_iter=n_iter,
        scale="zscore",
        rng=rng,
        n_jobs=n_jobs,
    )
    results.note(groupby=items.source or None)
    return results.commit(copy)
