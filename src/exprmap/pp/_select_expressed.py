from __future__ import annotations

from typing import TYPE_CHECKING

from exprmap._axis import Mask, Results, select, tool
from exprmap._utils.checks import number
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.preprocess.expressed import expressed_fractions, is_expressed

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="selection")
def select_expressed(
    adata: AnnData,
    *,
    cutoff: float = 0.1,
    min_fraction: float = 0.8,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the genes that are above a cut-off in most samples.

    The defaults are those of Taskesen and Reinders 2016, for RPKM before the logarithm. No gene is
    removed: pass the new column to other tools as ``mask_var``.

    Parameters
    ----------
    {adata}
    cutoff
        The value that a gene must exceed. A missing value does not.
    min_fraction
        The minimum share of the samples in which it must do so.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["expressed"]`` and ``var["expressed_fraction"]``.

    See Also
    --------
    exprmap.pp.select_variable : Choose the most variable genes, without any label.
    exprmap.tl.filter_robustness : Repeat the analysis at several gene filters.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    These are log2 intensities, so they need a cut-off of their own.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.pp.select_expressed(adata, cutoff=7)
    >>> adata.var["expressed"].value_counts()
    expressed
    False    262
    True     238
    Name: count, dtype: int64
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key = items.key("expressed", key_added)
    cutoff = number("cutoff", cutoff)
    min_fraction = number("min_fraction", min_fraction, minimum=0, maximum=1)
    fractions = expressed_fractions(items.blocks(keep_sparse=True), cutoff)
    chosen = is_expressed(fractions, min_fraction)
    if not chosen.any():
        raise UnsuitableDataError(
            f"No gene is above {cutoff:g} in {min_fraction:.0%} of the samples; the best reaches "
            f"{fractions.max():.0%}. Lower `cutoff` or `min_fraction`, and filter before centring."
        )
    results = Results(
        items,
        key,
        "select_expressed",
        cutoff=cutoff,
        min_fraction=min_fraction,
        n_selected=chosen.sum(),
    )
    results.selection(key, chosen)
    results.column(f"{key}_fraction", fractions, of_features=True)
    return results.commit(copy)
