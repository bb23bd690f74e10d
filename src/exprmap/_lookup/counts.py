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
    x, steps = items.blocks(keep_sparse=True), items.history
    judged = judgement_of(items, x)
    params = steps[-1].params if steps and steps[-1].tool == "normalize" else {}
    if params.get("kind") == "counts" and not params["equalize"] and not judged.is_linear:
        factors = steps[-1].column(items.adata, "obs", "size_factor")
        scales = np.nan_to_num(factors, nan=1.0) * params["pseudocount"]
        undone = partial(_undone, scales)
        some = stored_values(x.derived(partial(undone, False), keep_sparse=True).head())
        # The values may have been changed again since.
        is_off = params["whole"] and np.mean(np.abs(some - np.round(some)) > 0.02) > 0.02
        if not (is_off or lowest_value(x) < 0 or np.isnan(factors[items.rows]).all()):
            counts = x.derived(partial(undone, params["whole"]), keep_sparse=True)
            return counts, value_kind(counts, Judgement(COUNTS, "counts"))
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
    return normalize(counts, value_kind(counts, Judgement(COUNTS, "counts")), "counts")


def bulk_counts(items: Items) -> tuple[Blocks, np.ndarray] | None:
    """Return the counts and size factors of bulk RNA-seq of a moderate size, normalised or not."""
    if items.use_rep or len(items) > _MAX_BULK_SAMPLES:
        return None
    items = items.unrecorded()
    x, last = items.blocks(), next(iter(items.history[-1:]), None)
    if raw := normalized_now(items):
        factors, pseudocount = raw.size_factors, raw.pseudocount
    elif last and last.tool == "normalize" and last.params["kind"] == "counts":
        factors, pseudocount = (
            last.column(items.adata, "obs", "size_factor"),
            last.params["pseudocount"],
        )
        if values_as_read(items)[1].kind != "counts":
            return None
        undo = partial(_undone, factors * pseudocount, last.params["whole"])
        x, factors = x.derived(undo, keep_sparse=False), factors[items.rows]
    else:
        return None
    if factors is None or np.isnan(factors).any() or (pseudocount or 0) < _MIN_BULK_PSEUDOCOUNT:
        return None
    return x, factors


def _undone(scales: np.ndarray, whole: bool, rows: np.ndarray, genes: np.ndarray, x: Any) -> Any:
    """Invert the normalisation of a block."""
    values = stored_values(x)
    np.expm1(values * np.log(2), out=values)
    divide(x, 1 / scales[rows])
    if whole:
        np.round(values, out=values)
    return x
