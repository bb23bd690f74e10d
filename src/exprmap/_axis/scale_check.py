"""Stops a tool from returning depth, or a code for missing values, as biology."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from exprmap._axis.items import Items
from exprmap._provenance import log_steps
from exprmap._provenance.traits import running
from exprmap.core.preprocess.value_kinds import may_need_normalizing, value_kind


def refuse_unnormalized(items: Items, x: Any) -> None:
    """Judge the first matrix that a tool reads, unless its caller has named the layer."""
    call = running.get()
    if call and not (items.use_rep or items.layer):
        call.check_scale = None
        if problem := why_unfit(items, x):
            raise ValueError(f'{problem} To take the values as they are, pass `layer="X"`.')


def why_unfit(items: Items, x: Any) -> str:
    """Say why the items' matrix plainly needs ``pp.normalize``, if it does."""
    source = items.adata.uns.get("source")
    # That format is defined to hold normalised values.
    is_seltag = isinstance(source, Mapping) and source.get("format") == "SelTag"
    if is_seltag or not may_need_normalizing(x):
        return ""
    x = x if items.axis == "obs" else x.T
    judged = value_kind(x.tocsr() if sparse.issparse(x) else x)
    problem = ""
    if judged.codes:
        problem = (
            f"The value {judged.codes[0]:g} seems to stand for missing values. Run pp.normalize, "
            "which sets it to NaN, or pass it as `missing` when reading the file."
        )
    elif judged.is_plain and judged.kind == "counts":
        problem = "The values are counts, whose depth would pass for biology. Run pp.normalize."
    elif judged.is_plain and judged.is_linear and items.axis == "obs":
        problem = "The values are not logged, so a few genes would decide. Run pp.normalize."
    if problem and log_steps(items.history):
        return ""
    return problem
