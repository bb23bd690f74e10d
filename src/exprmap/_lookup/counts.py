"""Gives the checks of libraries their counts, even after those were normalised."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from exprmap._axis import Items
from exprmap._axis.scale_check import judgement_of
from exprmap._utils.arrays import dense, stored_values
from exprmap.core.preprocess.normalizing import LAST_CYCLE, divide
from exprmap.core.preprocess.value_kinds import (
    COUNTS,
    Judgement,
    ValueKind,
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


def values_as_read(items: Items) -> tuple[Any, ValueKind]:
    """Return the samples' values, dense or CSR, with NaN for missing ones, and their kind."""
    x = items.matrix(keep_sparse=True, copy=False)
    steps = items.history
    judged = judgement_of(items, x)
    params = steps[-1].params if steps and steps[-1].tool == "normalize" else {}
    if params.get("kind") == "counts" and not params["equalize"] and not judged.is_linear:
        factors = steps[-1].column(items.adata, "obs", "size_factor")[items.rows]
        counts = _undone(x, factors, params["pseudocount"], params["whole"])
        if counts is not None:
            return counts, value_kind(counts, Judgement(COUNTS, "counts"))
    measured, x = value_kind(x, judged), without_codes(x, judged.codes)
    if judged.kind == "cycles":
        return LAST_CYCLE - dense(x), replace(measured, kind="log")
    return x, measured


def bulk_counts(items: Items) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the counts and size factors behind normalised bulk RNA-seq of a moderate size."""
    last = next((step for step in items.history[-1:] if step.tool == "normalize"), None)
    if last is None or items.use_rep or len(items) > _MAX_BULK_SAMPLES:
        return None
    if last.params["kind"] != "counts" or last.params["pseudocount"] < _MIN_BULK_PSEUDOCOUNT:
        return None
    counts, judged = values_as_read(items.unrecorded())
    factors = last.column(items.adata, "obs", "size_factor")[items.rows]
    counts = dense(counts)
    usable = judged.kind == "counts" and not (np.isnan(counts).any() or np.isnan(factors).any())
    return (counts, factors) if usable else None


def _undone(logs: Any, factors: np.ndarray, pseudocount: float, were_whole: bool) -> Any:
    """Invert the normalisation; ``None`` if the values have been changed again since."""
    if np.isnan(factors).all():
        return None
    counts = logs.copy()
    values = stored_values(counts)
    np.expm1(values * np.log(2), out=values)
    divide(counts, 1 / (np.nan_to_num(factors, nan=1.0) * pseudocount))
    if (values < 0).any():
        return None
    if were_whole:
        if np.mean(np.abs(values - np.round(values)) > 0.02) > 0.02:
            return None
        np.round(values, out=values)
    return counts
