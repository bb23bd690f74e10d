"""Gives the checks of libraries their counts, even after those were normalised."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from exprmap._axis import Items
from exprmap._axis.scale_check import judgement_of
from exprmap._utils.arrays import stored_values
from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.normalizing import Normalized, divide, normalize
from exprmap.core.preprocess.sample_summary import sample_summary
from exprmap.core.preprocess.value_kinds import (
    COUNTS,
    Judgement,
    ValueKind,
    lowest_value,
    value_kind,
    without_codes,
)

# Among more samples, neither precision weights nor a few repeated libraries change a test.
_MAX_BULK_SAMPLES = 2000
# Shallow data, such as single cells, gets a smaller one.
_MIN_BULK_PSEUDOCOUNT = 5
_COUNTS = Judgement(COUNTS, "counts")


def counts_beside(items: Items) -> Items:
    """Turn to the layer ``counts``, where scanpy and Bioconductor keep them beside logged ones."""
    if items.layer in (None, "logcounts") and "counts" in items.adata.layers:
        counts = replace(items, layer="counts")
        beside, given = (values_as_read(each.unrecorded())[1].kind for each in (counts, items))
        if beside == "counts" != given:
            return counts
    return items


def values_as_read(items: Items) -> tuple[Blocks, ValueKind]:
    """Return the samples' values, dense or CSR, with NaN for missing ones, and their kind."""
    if restored := _restored(items):
        return restored.values, value_kind(restored.values, _COUNTS)
    x = items.blocks(keep_sparse=True)
    judged = judgement_of(items, x)
    measured, x = value_kind(x, judged), without_codes(x, judged.codes)
    if judged.kind == "cycles":
        return normalize(x, measured, "cycles").values, replace(measured, kind="log")
    return x, measured


def normalized_now(items: Items) -> Normalized | None:
    """Normalise all genes as they are read, as ``pp.normalize`` would, if they are raw counts."""
    x = replace(items, masks=items.masks | {"var": None}).blocks(keep_sparse=True)
    if judgement_of(items, x).kind != "counts" or sample_summary(x).lowest.min() < 0:
        return None
    result = x.once(_normalized)
    return replace(result, values=result.values.part(columns=items.features))


def _normalized(counts: Blocks) -> Normalized:
    return normalize(counts, value_kind(counts, _COUNTS), "counts")


def bulk_counts(items: Items) -> tuple[Blocks, np.ndarray] | None:
    """Return the counts and size factors of bulk RNA-seq of a moderate size, normalised or not."""
    if items.use_rep or len(items) > _MAX_BULK_SAMPLES:
        return None
    items = items.unrecorded()
    raw = normalized_now(items)
    found = replace(raw, values=items.blocks()) if raw else _restored(items)
    if not found or found.size_factors is None or np.isnan(found.size_factors).any():
        return None
    is_bulk = (found.pseudocount or 0) >= _MIN_BULK_PSEUDOCOUNT
    return (replace(found.values, keep_sparse=False), found.size_factors) if is_bulk else None


def _restored(items: Items) -> Normalized | None:
    """Undo ``pp.normalize``, if it was the last step and took counts. Its constants come along."""
    x, last = items.blocks(keep_sparse=True), next(reversed(items.history), None)
    if not last or last.tool != "normalize" or last.params["kind"] != "counts":
        return None
    params, factors = last.params, last.column(items.adata, "obs", "size_factor")
    undone = partial(_undone, np.nan_to_num(factors, nan=1.0) * params["pseudocount"])
    if params["equalize"] or judgement_of(items, x).is_linear:
        return None
    # The values may have been changed again since.
    some = stored_values(x.derived(partial(undone, False), keep_sparse=True).head())
    is_off = params["whole"] and np.mean(np.abs(some - np.round(some)) > 0.02) > 0.02
    if is_off or lowest_value(x) < 0 or np.isnan(factors[items.rows]).all():
        return None
    counts = x.derived(partial(undone, params["whole"]), keep_sparse=True)
    return Normalized(counts, params["pseudocount"], size_factors=factors[items.rows])


def _undone(scales: np.ndarray, whole: bool, rows: np.ndarray, genes: np.ndarray, x: Any) -> Any:
    """Invert the normalisation of a block."""
    values = stored_values(x)
    np.expm1(values * np.log(2), out=values)
    divide(x, 1 / scales[rows])
    if whole:
        np.round(values, out=values)
    return x
