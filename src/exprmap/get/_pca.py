"""Principal components of the samples, with their shares and loadings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of, whole_number
from exprmap.core.embedding.pca import principal_components
from exprmap.core.preprocess.variance import feature_variances
from exprmap.get._common.help import with_help
from exprmap.get._common.overview import caveat_on, overview_samples, overview_values

if TYPE_CHECKING:
    from anndata import AnnData

_N_IN_SCREE = 10


@with_help
def pca(
    adata: AnnData,
    color: str | None = None,
    *,
    shape: str | None = None,
    components: Sequence[int] = (1, 2),
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    part: str = "samples",
) -> pd.DataFrame:
    """Return what :func:`exprmap.pl.pca` draws.

    Parameters
    ----------
    color, shape, components, n_top
        As in :func:`exprmap.pl.pca`.
    part
        ``"samples"``, ``"scree"`` or ``"loadings"``.

    Returns
    -------
    pandas.DataFrame
        The samples have ``name``, ``x``, ``y``, those components' shares of the variance as
        ``x_share`` and ``y_share``, and ``value`` (for ``color``) and ``shape`` if asked for. The
        scree has ``component`` and ``share``. The loadings have ``component``, ``gene``,
        ``symbol`` and ``loading``, each component's largest in size first.
    """
    one_of("part", part, ("samples", "scree", "loadings"))
    wanted = [whole_number("components", k) for k in np.atleast_1d(components).tolist()]
    if len(set(wanted)) != 2 or len(wanted) != 2:
        raise ValueError(f"`components` must be two numbers, such as (1, 2), not {components!r}.")
    items = overview_samples(adata, layer, mask_obs, mask_var)
    x, genes = overview_values(items, n_top, as_they_are=layer is not None)
    scores = principal_components(x, max(_N_IN_SCREE, *wanted))
    if max(wanted) > scores.shape[1]:
        raise ValueError(f"`components` go up to {scores.shape[1]} here, not to {max(wanted)}.")
    shares = scores.var(axis=0, ddof=1) / feature_variances(x)[0].sum()
    if part == "scree":
        return pd.DataFrame({"component": np.arange(len(shares)) + 1, "share": shares})
    places = np.subtract(wanted, 1)
    if part == "loadings":
        # The scores sum to 0, so the values need no centring.
        loadings = (x.T @ scores[:, places].astype(np.result_type(x.dtype, np.float32))).T
        loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
        order = np.argsort(-np.abs(loadings), axis=1, kind="stable")
        return pd.DataFrame(
            {
                "component": np.repeat(wanted, len(genes)),
                "gene": adata.var_names.to_numpy(object)[genes[order.ravel()]],
                "symbol": gene_labels(adata)[genes[order.ravel()]],
                "loading": np.take_along_axis(loadings, order, axis=1).ravel(),
            }
        )
    table = pd.DataFrame({"name": items.names})
    table[["x", "y"]], table[["x_share", "y_share"]] = scores[:, places], shares[places]
    if color is not None:
        table["value"] = annotation(items, color)
    if shape is not None:
        table["shape"] = items.labels(shape)
    table.attrs["caveat"] = caveat_on(items)
    return table
