from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Mask, select, tool
from exprmap._axis.transforms import store_values, target_layer
from exprmap.core.preprocess.scaling import observed_mean

if TYPE_CHECKING:
    from anndata import AnnData


@tool
def center(
    adata: AnnData,
    *,
    reference: Mask = None,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Subtract each gene's mean over the samples. The result is dense.

    Parameters
    ----------
    {adata}
    reference
        The samples whose mean is taken, as a boolean array or a column of ``obs``; all by default.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``. The means that were
        subtracted go to ``var["center_mean"]``.
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    x = items.matrix()
    rows = select(adata, mask_obs=reference).rows
    means = observed_mean(x if len(rows) == len(x) else x[rows], axis=0)
    x -= means
    if earlier := [step for step in items.history if step.tool == "center"]:
        means = means + np.nan_to_num(earlier[-1].column(adata, "var", "center_mean"))
    return store_values(items, x, target, "center", copy, {"center_mean": means})
