from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Mask, Results, select, tool
from exprmap._utils.checks import whole_number
from exprmap.core.preprocess.variance import feature_variances, most_variable

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="selection")
def select_variable(
    adata: AnnData,
    *,
    n_top: int = 2000,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the genes with the highest variance, without looking at any label.

    Use it on logged values. A gene that is constant, or missing in most samples, is never marked.
    No gene is removed: pass the new column to other tools as ``mask_var``.

    Parameters
    ----------
    {adata}
    n_top
        The number of genes to keep, or all that vary if there are fewer.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["variable"]`` and ``var["variable_variance"]``.

    See Also
    --------
    exprmap.pp.select_expressed : Keep the genes that are expressed in most samples.
    exprmap.pp.select_differential : Choose genes by a known label.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.pp.select_variable(adata, n_top=200)
    >>> em.tl.pca_map(adata, mask_var="variable")
    >>> adata.var["variable"].value_counts()
    variable
    False    2800
    True      200
    Name: count, dtype: int64
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key = items.key("variable", key_added)
    n_top = whole_number("n_top", n_top)
    variances, n_values = feature_variances(items.blocks(keep_sparse=True))
    chosen = np.isin(np.arange(len(variances)), most_variable(variances, n_values, n_top))
    results = Results(items, key, "select_variable", n_top=n_top, n_selected=chosen.sum())
    results.selection(key, chosen)
    results.column(f"{key}_variance", variances, of_features=True)
    return results.commit(copy)
