from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from anndata import AnnData

from exprmap._axis import Items, Mask, select, tool
from exprmap._axis.results import store_values, target_layer
from exprmap._axis.scale_check import judgement_of
from exprmap._design import Annotation, Sheet
from exprmap._design.design import column_names, inseparable_levels
from exprmap._utils.checks import one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.core.stats.batch import BatchMoments, model_columns
from exprmap.core.stats.confounding import is_separable, overlaps
from exprmap.core.stats.linear import Fit, Model, class_means, overlap_df
from exprmap.core.stats.replicates import class_codes
from exprmap.core.stats.significance import ALPHA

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

    Do not test for differential expression on corrected values. As with DESeq2, put the batch in
    the design, and test the uncorrected ones. The correction uses the annotations in ``keep``, so
    the corrected values would follow those a little even in random data. No tool therefore gives a
    p-value for them on these values. Sparse data becomes dense.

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
        ``"auto"`` takes ComBat if the spread of most genes differs between the batches.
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

    See Also
    --------
    exprmap.tl.variance_explained : Measure how much each annotation explains.
    exprmap.tl.hidden_factors : Find batches that nobody recorded.
    exprmap.tl.design : Set the design of the experiment.
    exprmap.pp.combine : Join several studies.

    References
    ----------
    Ritchie ME, et al. (2015). limma powers differential expression analyses for RNA-sequencing and
    microarray studies. *Nucleic Acids Research* 43, e47.

    Examples
    --------
    The bundled data records no batches, so these are invented.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.obs["batch"] = ["a", "b"] * 64
    >>> em.pp.remove_batch(adata, "batch", keep="lineage", key_added="corrected")
    >>> em.tl.pca_map(adata, layer="corrected")
    """
    one_of("method", method, ("linear", "combat", "auto"))
    items = select(adata, layer=layer, mask_obs=mask_obs)
    target = target_layer(items, key_added, copy)
    sheet = Sheet(items)
    batches, kept = (
        [sheet.recorded(name) for name in column_names(each)] for each in (batch, keep)
    )
    _require_removable(items, batches, kept)
    first = batches[0].values
    suits_combat = len(batches) == 1 and first.dtype.kind != "f"
    if method == "combat" and not suits_combat:
        raise ValueError('ComBat takes one column of classes as `batch`. Use method="linear".')
    kind = judgement_of(items, items.blocks(keep_sparse=True))
    if kind.is_linear and kind.is_plain:
        raise UnsuitableDataError(
            f"The values look like {kind.name}, and batch effects are removed on the log scale. "
            "Run pp.normalize first."
        )
    # The kept columns come first, so what both explain stays.
    terms = [model_columns(column.values) for column in (*kept, *batches)]
    n_kept = sum(term.shape[1] for term in terms[: len(kept)])
    model = Model(np.column_stack(terms), np.zeros(len(items), int))
    fit = Fit.of(model.sums(*part) for part in items.blocks(keep_sparse=True))
    may_combat = suits_combat and method != "linear"
    moments = BatchMoments.of(items.blocks(), model, fit, first) if may_combat else None
    if moments and (method == "combat" or moments.spreads_differ()):
        adjust = _combat(items, moments, first, model, fit, shift_rest=method == "auto")
        method = "combat"
    else:
        of_all = np.zeros((adata.n_obs, model.matrix.shape[1] - n_kept))
        of_all[items.rows] = model.matrix[:, n_kept:]
        adjust = partial(_shifted, of_all, fit.coefficients.T[n_kept:])
        method = "linear"
    x = items.unmasked().blocks().derived(adjust, keep_sparse=False)
    if not kept:
        _warn_of_losses(sheet, batches)
    params: dict[str, Any] = {
        "batch": column_names(batch),
        "keep": column_names(keep) or None,
        "method": method,
    }
    return store_values(items, x, target, "remove_batch", copy, saw=column_names(keep), **params)


def _shifted(
    batch: np.ndarray, effects: np.ndarray, rows: np.ndarray, genes: np.ndarray, x: np.ndarray
) -> np.ndarray:
    return x - batch[rows] @ effects[:, genes]


def _combat(
    items: Items,
    moments: BatchMoments,
    batches: np.ndarray,
    model: Model,
    fit: Fit,
    *,
    shift_rest: bool,
) -> partial[np.ndarray]:
    """Return the function that adjusts values. Genes that ComBat leaves may be shifted linearly."""
    n_kept = model.matrix.shape[1] - batches.max()
    for_kept, for_batch = np.split(fit.coefficients.T, [n_kept])
    effects = class_means(model.matrix[:, n_kept:], batches) @ for_batch
    # What stays is the mean over the samples, and not over the batches.
    mean = np.average(effects, axis=0, weights=np.bincount(batches))
    genes, shrunk, spreads = moments.combat(effects - mean)
    if len(genes) < 2:
        raise UnsuitableDataError('Too few genes vary within every batch. Use method="linear".')
    if np.bincount(batches).min() == 1:
        inform("A batch has a single sample, so ComBat adjusts only the means.")
    if not shift_rest and (n_left := len(mean) - len(genes)):
        inform(f"Left {counted(n_left, 'gene')} as they were: constant in a batch.")
    # The last row leaves the samples that take no part as they are.
    shifts = np.r_[effects * shift_rest, np.zeros((1, len(mean)))]
    scales = np.ones_like(shifts)
    shifts[:-1, genes], scales[:-1, genes] = shrunk, spreads
    codes, kept = np.full(items.adata.n_obs, -1), np.ones((items.adata.n_obs, n_kept + 1))
    codes[items.rows], kept[items.rows, 1:] = batches, model.matrix[:, :n_kept]
    return partial(_scaled, codes, kept, np.r_[fit.intercepts.T + mean, for_kept], shifts, scales)


def _scaled(
    batches: np.ndarray,
    kept: np.ndarray,
    for_kept: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
    genes: np.ndarray,
    x: np.ndarray,
) -> np.ndarray:
    shift, scale = (part[:, genes][batches[rows]] for part in (shifts, scales))
    left = x - kept[rows] @ for_kept[:, genes]
    return x + ((left - shift) / scale - left)


def _require_removable(items: Items, batches: list[Annotation], kept: list[Annotation]) -> None:
    if not batches:
        raise ValueError("`batch` must name a column.")
    for column in batches:
        if (column.codes < 0).any():
            raise UnsuitableDataError(
                f"'{column.name}' is missing for {listed(items.names[column.codes < 0])}. "
                "Assign these samples to a batch, or leave them out."
            )
        if len(column.levels) < 2:
            raise UnsuitableDataError(
                f"All samples have the same '{column.name}': there is nothing to remove."
            )
        if column.kind != "quantity" and not column.repeated:
            raise UnsuitableDataError(
                f"No two samples have the same '{column.name}', so removing it would leave nothing."
            )
    if empty := [column.name for column in kept if column.levels.empty]:
        raise UnsuitableDataError(f"'{empty[0]}' has no values, so there is nothing to keep.")
    terms = [[column.values for column in side] for side in (batches, kept)]
    if kept and overlap_df(*terms):
        places = (
            f": no '{batch.name}' holds both sides of {inseparable_levels(column, batch)}"
            for batch, column in product(batches, kept)
            if column.kind == "classes" and not is_separable(column.codes, batch.codes)
        )
        raise UnsuitableDataError(
            f"{listed(one.name for one in batches)} cannot be told apart from "
            f"{listed(one.name for one in kept)}{next(places, '')}. Removing one would remove the "
            "other, and no method can mend that. Use the samples whose groups share a batch."
        )


def _warn_of_losses(sheet: Sheet, batches: list[Annotation]) -> None:
    names = [batch.name for batch in batches]
    lost = [
        column.name
        for column in (sheet[name] for name in sheet.names if name not in names)
        if column.kind == "classes" and not column.is_nuisance
        for overlap in overlaps(column.codes, [class_codes(batch.values) for batch in batches])
        if overlap and overlap.strength >= _SHARE_WORTH_A_WARNING and overlap.p_value <= ALPHA
    ]
    if lost:
        warn(
            f"{listed(names)} is tied to {listed(dict.fromkeys(lost))}, whose effect is removed "
            "with it, in part or whole. Name what should stay in `keep`."
        )
