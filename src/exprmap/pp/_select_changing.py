from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Mask, Results, select, tool
from exprmap._utils.checks import number
from exprmap._utils.errors import UnsuitableDataError

if TYPE_CHECKING:
    from anndata import AnnData

# Logarithms of expression stay below this, and intensities and counts do not.
_MAX_LOG_VALUE = 30


@tool(makes="selection")
def select_changing(
    adata: AnnData,
    *,
    min_fold: float = 3,
    min_delta: float = 100,
    floor: float | None = 20,
    ceiling: float | None = 20000,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the genes that change across samples: the variation filter of Tamayo et al. (1999).

    The defaults suit array intensities that are not logged. For log2 values, a threefold change is
    ``min_delta=1.58``, with ``min_fold=1`` and ``floor=None``. No gene is removed: pass the new
    column to other tools as ``mask_var``.

    Parameters
    ----------
    {adata}
    min_fold
        The minimum ratio of a gene's highest value to its lowest. 1 turns this test off.
    min_delta
        The minimum difference between them.
    floor
        Lower values count as this one. The data are not changed.
    ceiling
        Higher values count as this one.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["changing"]``, ``var["changing_fold"]`` and ``var["changing_delta"]``.

    See Also
    --------
    exprmap.pp.select_variable : Choose the most variable genes, without any label.
    exprmap.tl.som : Train a self-organizing map.

    References
    ----------
    Tamayo P, et al. (1999). Interpreting patterns of gene expression with self-organizing maps.
    *PNAS* 96, 2907-2912.

    Examples
    --------
    Mark the genes whose log2 values span at least an eightfold change.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.pp.select_changing(adata, min_delta=3, min_fold=1, floor=None)
    >>> adata.var["changing"].value_counts()
    changing
    False    311
    True     189
    Name: count, dtype: int64
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key = items.key("changing", key_added)
    min_fold = number("min_fold", min_fold, minimum=1)
    min_delta = number("min_delta", min_delta, minimum=0)
    minimum = -np.inf if floor is None else number("floor", floor)
    maximum = np.inf if ceiling is None else number("ceiling", ceiling, minimum=minimum)

    extremes = items.blocks().sum(_extremes, "Finding the genes' ranges", add=np.fmax)
    extremes[0] *= -1
    lowest, highest = np.clip(extremes, minimum, maximum)
    if min_fold > 1 and (lowest <= 0).any():
        raise ValueError(
            "A ratio needs values above 0. Set a `floor` above 0 or, for logged values, "
            "set `min_fold` to 1."
        )
    fold, delta = highest / np.where(lowest > 0, lowest, np.nan), highest - lowest
    chosen = (delta > 0) & _reaches(delta, min_delta) & (_reaches(fold, min_fold) | (min_fold == 1))
    if not chosen.any():
        remedy = "Lower `min_fold`, `min_delta` or `floor`."
        if not (extremes > _MAX_LOG_VALUE).any():
            remedy = (
                "The values look logged: pass the minimum log change as `min_delta`, "
                "with `min_fold` 1 and no `floor`."
            )
        raise UnsuitableDataError(
            f"No gene changes {min_fold:g}-fold and by {min_delta:g}. {remedy}"
        )

    results = Results(
        items,
        key,
        "select_changing",
        min_fold=min_fold,
        min_delta=min_delta,
        floor=floor,
        ceiling=ceiling,
        n_selected=chosen.sum(),
    )
    results.selection(key, chosen)
    results.column(f"{key}_fold", fold, of_features=True)
    results.column(f"{key}_delta", delta, of_features=True)
    return results.commit(copy)


def _extremes(rows: slice, x: np.ndarray) -> np.ndarray:
    """Negate the lowest values, so that one maximum over the blocks finds both extremes."""
    return np.array([-np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)])


def _reaches(values: np.ndarray, threshold: float) -> np.ndarray:
    # In floating point, 0.3 / 0.1 falls just short of 3.
    return values >= threshold * (1 - 1e-9)
