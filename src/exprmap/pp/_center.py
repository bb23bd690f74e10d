from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Mask, select, tool
from exprmap._axis.transforms import store_values, target_layer
from exprmap.core.preprocess.scaling import column_means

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
    """Subtract from each gene its mean over the samples.

    Values then say how far a sample lies above or below the average, so that strongly expressed
    genes no longer make all samples look alike. Sparse data becomes dense.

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

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.
    exprmap.pp.remove_batch : Remove a known batch effect.

    Examples
    --------
    Express each gene relative to its mean in liver, and keep the original values.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> is_liver = adata.obs["tissue"] == "liver"
    >>> em.pp.center(adata, reference=is_liver, key_added="centered")
    >>> adata.var["center_mean"].head(3).round(1)
    MAML1     8.6
    LHPP      9.0
    SEPT10    8.1
    Name: center_mean, dtype: float64
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    x = items.blocks()
    means = column_means(x.part(select(adata, mask_obs=reference).rows))
    x = x.derived(partial(_centered, means), keep_sparse=False)
    if earlier := [step for step in items.history if step.tool == "center"]:
        means = means + np.nan_to_num(earlier[-1].column(adata, "var", "center_mean"))
    return store_values(items, x, target, "center", copy, {"center_mean": means})


def _centered(means: np.ndarray, rows: np.ndarray, genes: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x - means[genes]
