from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from exprmap._axis import Items, select, tool
from exprmap._axis.scale_check import judgement_of
from exprmap._axis.transforms import store_values, target_layer
from exprmap._provenance import log_steps
from exprmap._utils.checks import number, one_of
from exprmap._utils.messages import listed, warn
from exprmap.core.preprocess.normalizing import logged
from exprmap.core.preprocess.sample_summary import sample_summary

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
    """Take the logarithm ``log2(x + pseudocount)`` of every value.

    Missing values stay missing. Sparse data stays sparse if zeros stay zeros, as they do by
    default. For RNA-seq counts, prefer :func:`exprmap.pp.normalize`, which also corrects for
    library size.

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
        ``"auto"`` refuses values that are plainly logged already; any other value turns that check
        off.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``.

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.

    Examples
    --------
    The bundled values are logarithms already, so the example first undoes that.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.X = 2**adata.X
    >>> em.pp.log2(adata, floor=20)
    >>> print(adata.X.max().round(1))
    14.1
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    pseudocount = number("pseudocount", pseudocount, minimum=0)
    floor = None if floor is None else number("floor", floor)
    x = items.blocks(keep_sparse=True)
    lowest, highest, totals, _ = sample_summary(x)
    one_of("kind", kind, ("auto", "counts", "linear"))
    if kind == "auto" and ((lowest < 0) | (highest > 0)).any():
        _refuse_logged(items, x)
    millions = None
    if cpm:
        if (lowest < 0).any():
            raise ValueError(
                f"`cpm` needs counts, but {listed(items.names[lowest < 0])} go below 0."
            )
        if not totals.all():
            warn(f"Samples with no counts at all stay at 0: {listed(items.names[totals == 0])}.")
        millions = np.where(totals > 0, totals, 1) / 1e6
    lowest = lowest if floor is None else np.maximum(lowest, floor)
    if (undefined := lowest <= -pseudocount).any():
        raise ValueError(
            f"Values go down to {np.nanmin(lowest):g} in {listed(items.names[undefined])}, "
            "which has no logarithm. Set `floor` or raise `pseudocount`; data that is logged "
            "needs neither."
        )
    x = logged(x, millions, floor, 1.0, pseudocount)
    return store_values(
        items, x, target, "log2", copy, pseudocount=pseudocount, floor=floor, cpm=cpm
    )


def _refuse_logged(items: Items, x: Any) -> None:
    judged, earlier = judgement_of(items, x), log_steps(items.history)
    if judged.is_plain and not judged.is_linear:
        why = f"have been through pp.{earlier[0].tool}" if earlier else "look logged already"
        raise ValueError(
            f"The values {why}, and a second logarithm would flatten them. "
            'If they are not logged, set `kind` to "linear" or "counts".'
        )
