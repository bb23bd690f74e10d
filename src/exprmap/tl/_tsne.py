from __future__ import annotations

from typing import TYPE_CHECKING

from exprmap._axis import Axis, Items, Mask, Results, Rng, select, tool
from exprmap.core.tsne import Setting, fit_maps
from exprmap.tl._common.map_input import DEFAULT_N_PCS, map_input, run_settings

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="map")
def tsne(
    adata: AnnData,
    *,
    perplexity: float | None = None,
    n_pcs: int | None = DEFAULT_N_PCS,
    n_restarts: int = 16,
    n_iter: int = 750,
    engine: str = "auto",
    scale: str = "none",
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
    """Map the samples or genes by t-SNE, so that similar ones lie close together.

    t-SNE keeps neighbours together, but the sizes of clusters and the gaps between them mean
    little. It is run several times, and the map that fits the data best, by its Kullback-Leibler
    (KL) divergence, is kept. Use it on normalised log values.

    Parameters
    ----------
    {adata}
    perplexity
        Roughly the number of neighbours that each point tries to stay close to;
        ``min(30, (n - 1) / 3)`` by default.
    n_pcs
        The number of principal components that are mapped, or ``None`` for no reduction.
    n_restarts
        The number of runs. The first starts from the principal components, the others at random.
    {n_iter}
    engine
        How points repel each other: ``"exact"`` sums all pairs, ``"tree"`` takes distant points
        together (Barnes-Hut), and ``"opentsne"`` uses that package's grid. ``"auto"`` is exact up
        to 1,100 items, and the tree beyond.
    {scale}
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
        Writes ``obsm["X_tsne"]`` or ``varm["X_gene_tsne"]``. ``uns[key]`` holds the map's ``kl``,
        each run's in ``restarts``, and the number of missing values filled, ``n_filled``.

    See Also
    --------
    exprmap.pl.map : Draw a map.
    exprmap.tl.map_quality : Check how faithful a map is.
    exprmap.tl.dbscan : Find the clusters on a map.
    exprmap.tl.pca_map : Map by principal components.

    References
    ----------
    van der Maaten L, Hinton G (2008). Visualizing data using t-SNE. *Journal of Machine Learning
    Research* 9, 2579-2605.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.tsne(adata, n_restarts=2)
    >>> ax = em.pl.map(adata, "tsne", "tissue")
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    results = best_map(
        items,
        items.key("tsne", key_added),
        "tsne",
        perplexity=perplexity,
        n_pcs=n_pcs,
        n_restarts=n_restarts,
        n_iter=n_iter,
        engine=engine,
        scale=scale,
        rng=rng,
        n_jobs=n_jobs,
    )
    return results.commit(copy)


def best_map(
    items: Items,
    key: str,
    tool_name: str,
    *,
    perplexity: float | None,
    n_pcs: int | None,
    n_restarts: int,
    n_iter: int,
    scale: str,
    rng: Rng,
    n_jobs: int | None,
    engine: str = "auto",
) -> Results:
    """Run the restarts of one setting, and collect what is stored about the best."""
    runs = run_settings(n_restarts, n_iter, rng)
    data = map_input(items, scale)
    setting = Setting(data.perplexity(perplexity), data.components(n_pcs, DEFAULT_N_PCS))
    (best,) = fit_maps(data.x, [setting], engine=engine, n_jobs=n_jobs, **runs)
    results = Results(
        data.items, key, tool_name, scale=scale, engine=best.engine, **vars(setting), **runs
    )
    results.coords(f"X_{key}", best.coords)
    results.summary(kl=best.kl, restarts=best.restarts, n_filled=data.n_filled)
    return results
