from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from exprmap._axis import Axis, Mask, Rng, tool
from exprmap.core.embedding.sweep import sgi_components, sgi_perplexity
from exprmap.core.tsne import Setting
from exprmap.tl._common.map_input import MapInput
from exprmap.tl._common.sweep import given_values, run_sweep, select_for_sweep

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="map")
def sgi(
    adata: AnnData,
    groupby: str | Sequence[str] | None = "gene_kmeans",
    *,
    n_pcs: Sequence[int] | None = None,
    perplexity: float | None = None,
    select_by: str | None = None,
    n_restarts: int = 2,
    n_iter: int = 750,
    scale: str = "zscore",
    reuse: str | None = None,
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
    """Map genes on ever more principal components, and keep the best map (Jia et al. 2018).

    Parameters
    ----------
    {adata}
    groupby
        The gene clusters that choose the map, and whose axis, layer and masks are used. Further
        names in a list are scored on the same maps. ``None`` chooses without groups.
    n_pcs
        The numbers of components to try; by default 3 to the number of samples, thinned above
        30 where that would make more than 64 settings.
    perplexity
        By default the number of samples, or the number of genes less 2 if that is less.
    {select_by}
    n_restarts
        The runs at each setting, of which the one with the lowest KL divergence stands for it.
    {n_iter}
    {scale}
    {reuse}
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
        Writes the chosen map to ``varm["X_sgi"]``, all maps (for ``reuse``) and the
        tables of :func:`exprmap.tl.ssp` to ``uns["sgi"]``. For samples the key is ``sample_sgi``.
    """
    axis = axis or (None if groupby else "var")
    items, groupings = select_for_sweep(
        adata,
        groupby,
        reuse,
        axis=axis,
        layer=layer,
        use_rep=use_rep,
        mask_obs=mask_obs,
        mask_var=mask_var,
    )
    usual_key = "sgi" if items.axis == "var" else "sample_sgi"

    def settings(data: MapInput) -> list[Setting]:
        value = sgi_perplexity(*data.x.shape) if perplexity is None else perplexity
        counts = given_values("n_pcs", n_pcs) or sgi_components(data.max_components)
        return [Setting(data.perplexity(value), data.components(count)) for count in counts]

    results = run_sweep(
        items,
        items.key("sgi", usual_key if key_added is None else key_added),
        "sgi",
        settings,
        groupings=groupings,
        select_by=select_by,
        n_restarts=n_restarts,
        n_iter=n_iter,
        scale=scale,
        reuse=reuse,
        rng=rng,
        n_jobs=n_jobs,
    )
    return results.commit(copy)
