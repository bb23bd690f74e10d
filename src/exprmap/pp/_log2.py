from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import sparse

from exprmap._axis import Items, select, tool
from exprmap._axis.scale_check import judgement_of
from exprmap._axis.transforms import store_values, target_layer
from exprmap._provenance import log_steps
from exprmap._utils.arrays import stored_values
from exprmap._utils.checks import number, one_of
from exprmap._utils.messages import listed, warn

if TYPE_CHECKING:
    from anndata import AnnData


@tool
def log2(
    adata: AnnData,
    *,
    pseudocount: float = 1.0,
    floor: float | None = None,
    cpm: bool = False,
    kind: Literal["auto", "counts", "linear"] = "auto",
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Take ``log2(x + pseudocount)``. NaN stays NaN, and sparse data stays sparse if 0 stays 0.

    Parameters
    ----------
    {adata}
    pseudocount
        Added to every value before the logarithm.
    floor
        Raise lower values to this first. Arrays with negative intensities need it.
    cpm
        Before all else, scale each sample to counts per million.
    kind
        ``"auto"`` refuses values that are plainly logged already; any other takes your word.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``.
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    pseudocount = number("pseudocount", pseudocount, minimum=0)
    floor = None if floor is None else number("floor", floor)
    x = items.matrix(keep_sparse=pseudocount == 1 and (floor is None or floor <= 0))
    is_sparse = sparse.issparse(x)
    values = x.data if is_sparse else x
    if one_of("kind", kind, ("auto", "counts", "linear")) == "auto":
        _refuse_logged(items, x)
    # The sample of each stored value, in a shape that broadcasts against them.
    rows = np.arange(len(items))
    rows = np.repeat(rows, np.diff(x.indptr)) if is_sparse else rows[:, None]

    def samples_where(found: np.ndarray) -> str:
        return listed(items.names[np.unique(np.broadcast_to(rows, found.shape)[found])])

    if cpm:
        if (values < 0).any():
            raise ValueError(f"`cpm` needs counts, but {samples_where(values < 0)} go below 0.")
        totals = (
            np.bincount(rows, np.nan_to_num(values), len(items)) if is_sparse else np.nansum(x, 1)
        )
        if not totals.all():
            warn(f"Samples with no counts at all stay at 0: {listed(items.names[totals == 0])}.")
        values *= (1e6 / np.where(totals > 0, totals, 1))[rows]
    if floor is not None:
        np.maximum(values, floor, out=values)
    if (undefined := values <= -pseudocount).any():
        raise ValueError(
            f"Values go down to {np.nanmin(values):g} in {samples_where(undefined)}, which has no "
            "logarithm. Set `floor` or raise `pseudocount`; data that is logged needs neither."
        )
    values += pseudocount
    np.log2(values, out=values)
    return store_values(
        items, x, target, "log2", copy, pseudocount=pseudocount, floor=floor, cpm=cpm
    )


def _refuse_logged(items: Items, x: Any) -> None:
    if not ((values := stored_values(x)) > 0).any() and not (values < 0).any():
        return
    judged, earlier = judgement_of(items, x), log_steps(items.history)
    if judged.is_plain and not judged.is_linear:
        why = f"have been through pp.{earlier[0].tool}" if earlier else "look logged already"
        raise ValueError(
            f"The values {why}, and a second logarithm would flatten them. "
            'If they are not logged, set `kind` to "linear" or "counts".'
        )
