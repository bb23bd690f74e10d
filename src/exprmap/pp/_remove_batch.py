from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exprmap._axis import Items, Mask, select, tool
from exprmap._axis.scale_check import judgement_of
from exprmap._axis.sheet import Sheet, inseparable_levels, label_values, sheet_column
from exprmap._axis.transforms import store_values, target_layer
from exprmap._utils.checks import one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.core.preprocess.batch import combat, model_columns, overlap_rank, remove_linear
from exprmap.core.stats.confounding import Overlap, is_separable
from exprmap.core.stats.design import class_codes, n_levels
from exprmap.core.stats.significance import ALPHA

if TYPE_CHECKING:
    from anndata import AnnData

# Removing a batch takes with it about the share of an annotation's effect that it predicts.
_SHARE_WORTH_A_WARNING = 0.25


@tool
def remove_batch(
    adata: AnnData,
    batch: str | Sequence[str],
    *,
    keep: str | Sequence[str] | None = None,
    method: str = "linear",
    layer: str | None = None,
    mask_obs: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Remove batch effects from log-scale values, for maps and clusters.

    Values corrected with ``keep`` have seen those annotations, and would follow them even in
    noise, so no tool gives a p-value for them there. Test them on the uncorrected values.
    The result is dense.

    Parameters
    ----------
    {adata}
    batch
        The column with the batches. The linear model also takes several, and quantities.
    keep
        The annotations whose effects must not be taken for the batch's. A batch that cannot be
        told from them is refused.
    method
        ``"linear"`` shifts each gene as limma's ``removeBatchEffect`` does. ``"combat"`` also
        evens out its spread, and borrows strength across genes, as sva's ``ComBat`` does.
    {layer}
    mask_obs
        The samples to correct. The others take no part, and stay as they are.
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``. Missing values stay so.
    """
    one_of("method", method, ("linear", "combat"))
    items = select(adata, layer=layer, mask_obs=mask_obs)
    target = target_layer(items, key_added, copy)
    batches = {name: _batch_values(items, name) for name in np.atleast_1d(batch).tolist()}
    kept = {
        name: _kept_values(items, name)
        for name in np.atleast_1d([] if keep is None else keep).tolist()
    }
    if not batches:
        raise ValueError("`batch` must name a column.")
    first = next(iter(batches.values()))
    if method == "combat" and (len(batches) > 1 or first.dtype.kind == "f"):
        raise ValueError('ComBat takes one column of classes as `batch`. Use method="linear".')
    batch_model, kept_model = (
        np.column_stack([np.empty((len(items), 0)), *map(model_columns, columns.values())])
        for columns in (batches, kept)
    )
    if overlap_rank(kept_model, batch_model):
        raise UnsuitableDataError(_confounded(items, list(batches), kept))

    x = items.matrix()
    kind = judgement_of(items, x)
    if kind.is_linear and kind.is_plain:
        raise UnsuitableDataError(
            f"The values look like {kind.name}, and batch effects are removed on the log scale. "
            "Run pp.normalize first."
        )
    if method == "linear":
        x = remove_linear(x, batch_model, kept_model)
    else:
        x, adjusted = combat(x, first, kept_model)
        if not adjusted.any():
            raise UnsuitableDataError('Too few genes vary within every batch. Use method="linear".')
        if np.bincount(first).min() == 1:
            inform("A batch has a single sample, so ComBat adjusts only the means.")
        if not adjusted.all():
            inform(f"Left {counted(np.sum(~adjusted), 'gene')} as they were: constant in a batch.")
    if not kept:
        _warn_of_losses(items, batches)
    if len(items) < adata.n_obs:
        x, corrected = items.unmasked().matrix(), x
        x[items.rows] = corrected
    params: dict[str, Any] = {"batch": list(batches), "keep": list(kept) or None, "method": method}
    return store_values(items, x, target, "remove_batch", copy, saw=list(kept), **params)


def _batch_values(items: Items, name: str) -> np.ndarray:
    """Return class codes, also for numbered batches and for days; floats for a measurement."""
    column = sheet_column(items, name)
    if (column.codes < 0).any():
        raise UnsuitableDataError(
            f"'{name}' is missing for {listed(items.names[column.codes < 0])}. "
            "Assign these samples to a batch, or leave them out."
        )
    if n_levels(column.codes) < 2:
        raise UnsuitableDataError(
            f"All samples have the same '{name}': there is nothing to remove."
        )
    if column.role == "quantity":
        return label_values(items, name)
    if n_levels(column.codes) == len(items):
        raise UnsuitableDataError(
            f"No two samples have the same '{name}', so removing it would leave nothing."
        )
    return column.codes


def _kept_values(items: Items, name: str) -> np.ndarray:
    values = label_values(items, name)
    if (class_codes(values) < 0).all():
        raise UnsuitableDataError(f"'{name}' has no values, so there is nothing to keep.")
    return values


def _confounded(items: Items, batches: list[str], kept: dict[str, np.ndarray]) -> str:
    where = ""
    for column in (sheet_column(items, name) for name in batches):
        for name, values in kept.items():
            if values.dtype.kind != "f" and not is_separable(values, column.codes):
                levels = inseparable_levels(items, name, column)
                where = f": no '{column.name}' holds both sides of {levels}"
    return (
        f"{listed(batches)} cannot be told apart from {listed(kept)}{where}. Removing one would "
        "remove the other, and no method can mend that. Use the samples whose groups share a batch."
    )


def _warn_of_losses(items: Items, batches: dict[str, np.ndarray]) -> None:
    lost = [
        column.name
        for column in Sheet.of(items).columns
        for values in batches.values()
        if column.name not in batches and column.role in ("biological", "unknown")
        if (overlap := Overlap.of(column.codes, class_codes(values)))
        and overlap.strength >= _SHARE_WORTH_A_WARNING
        and overlap.p_value <= ALPHA
    ]
    if lost:
        warn(
            f"{listed(batches)} is tied to {listed(dict.fromkeys(lost))}, whose effect is removed "
            "with it, in part or whole. Name what should stay in `keep`."
        )
