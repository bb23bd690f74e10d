"""What an object's values are, and the check that stops a tool from taking depth for biology."""

from __future__ import annotations

import json
from typing import Any

from anndata import AnnData

from exprmap._axis.items import Items
from exprmap._provenance.fingerprints import values_in
from exprmap._provenance.history import fingerprint_of, log_steps
from exprmap._provenance.record import any_params, entry_of
from exprmap._provenance.traits import running
from exprmap._utils.matrices import is_sparse
from exprmap.core.preprocess import value_kinds
from exprmap.core.preprocess.value_kinds import Hints, Judgement, may_need_normalizing

# In uns: what report.analyze has settled, as JSON by layer. A bare kind is the user's word.
SETTLED = "value_kinds"
_LOGGED = Judgement(value_kinds.LOGS, "log", "they have been normalised")


def judgement_of(items: Items, x: Any, kind: str = "auto") -> Judgement:
    """Say what the items' values are. ``x``, samples x genes, is judged only if that is not known.

    It is known of the matrix that an analysis has judged, and of what our transforms made of it.
    """
    adata, steps = items.adata, items.history
    texts = entry_of(adata.uns, SETTLED)
    if kind == "auto" and texts.get(items.layer or "X") in value_kinds.KINDS and not steps:
        kind = texts[items.layer or "X"]
    known = dict(_parsed(text) for text in texts.values() if text.startswith("{"))
    if (known or steps) and not items.use_rep:
        now = fingerprint_of(adata, items.layer) or ""
        if steps and steps[-1].after == now:
            origin = known.get(steps[0].before)
            if log_steps(steps) or (origin and origin.kind == "log"):
                known.setdefault(now, _LOGGED)
        if now in known and kind in ("auto", known[now].kind):
            return known[now]
    judged = value_kinds.judge(x, Hints() if steps else _hints(items), kind)
    # After a subset or an edit, the record holds unless other values have plainly been put in.
    is_replaced = (judged.is_linear and judged.is_plain) or any(judged.codes)
    return _LOGGED if log_steps(steps) and kind == "auto" and not is_replaced else judged


def settle(items: Items, kind: str = "auto") -> Judgement:
    """Judge the samples' values, and store the judgement for the tools that follow."""
    adata, name = items.adata, items.layer or "X"
    adata.uns[SETTLED] = {k: text for k, text in entry_of(adata.uns, SETTLED).items() if k != name}
    judged = judgement_of(items, items.blocks(keep_sparse=True), kind)
    adata.uns[SETTLED][name] = json.dumps(
        vars(judged) | {"fingerprint": fingerprint_of(adata, items.layer)}
    )
    return judged


def settled(adata: AnnData, layer: str | None) -> Judgement | None:
    """Return the judgement that ``settle`` stored for a layer."""
    text = entry_of(adata.uns, SETTLED).get(layer or "X", "")
    return _parsed(text)[1] if text.startswith("{") else None


def _parsed(text: str) -> tuple[str, Judgement]:
    entry = json.loads(text)
    return entry.pop("fingerprint"), Judgement(**entry | {"codes": tuple(entry["codes"])})


def _hints(items: Items) -> Hints:
    uns = items.adata.uns
    # The reader speaks of the matrix that it read.
    source = entry_of(uns, "source") if items.layer in (None, "X") else {}
    id_type = any_params(items.adata, "annotate_genes").get("id_type")
    kind, program = (str(source.get(name) or "") for name in ("kind", "program"))
    logged_cells = "log1p" in uns and is_sparse(values_in(items.adata, items.layer))
    return Hints(kind, program, bool(source.get("ratios")), id_type == "uniprot", logged_cells)


def refuse_unnormalized(items: Items, x: Any) -> None:
    """Judge the first matrix that a tool reads, unless its caller has named the layer."""
    call = running.get()
    if call and not (items.use_rep or items.layer):
        call.check_scale = None
        if problem := why_unfit(items, x):
            raise ValueError(f'{problem} To take the values as they are, pass `layer="X"`.')


def why_unfit(items: Items, x: Any) -> str:
    """Say why the items' matrix plainly needs ``pp.normalize``, if it does."""
    # That format is defined to hold normalised values.
    is_seltag = entry_of(items.adata.uns, "source").get("format") == "SelTag"
    if is_seltag or not may_need_normalizing(x) or log_steps(items.history):
        return ""
    x = x if items.axis == "obs" else x.T
    judged = judgement_of(items, x.tocsr() if is_sparse(x) else x)
    if judged.codes:
        return (
            f"The value {judged.codes[0]:g} seems to stand for missing values. Run pp.normalize, "
            "which sets it to NaN, or pass it as `missing` when reading the file."
        )
    if judged.is_plain and judged.kind == "counts":
        return "The values are counts, whose depth would pass for biology. Run pp.normalize."
    if judged.is_plain and judged.is_linear and items.axis == "obs":
        return "The values are not logged, so a few genes would decide. Run pp.normalize."
    return ""
