"""How the values reach a log scale, and what the reader is told of their kind."""

from __future__ import annotations

import re
from functools import partial

import numpy as np

from exprmap import pp
from exprmap._axis import Items, select
from exprmap._axis.scale_check import settled
from exprmap._provenance.history import fingerprint_of
from exprmap._utils.messages import inform
from exprmap.core.preprocess.value_kinds import (
    Judgement,
    ValueKind,
    may_need_normalizing,
    value_kind,
)
from exprmap.report._modules._common import named
from exprmap.report._modules.quality import flags_of
from exprmap.report._parts import Finding, Method, Module, Parts
from exprmap.report._run import Run


def _steps(run: Run) -> None:
    state, transform = run.state, run.options.transform
    items = select(run.adata, layer=state.source, mask_obs=state.samples)
    x = items.blocks(keep_sparse=True)
    judged = value_kind(x, settled(run.adata, state.source))
    state.kind = judged.kind
    stays = transform == "none" or (transform == "auto" and state.kind == "log")
    state.is_log = not stays or (not judged.is_linear and judged.name != "proportions")
    layer = run.free_name("logcounts", run.adata.layers)
    is_uneven = judged.is_uneven and run.options.kind == "auto"

    if transform == "auto" and (state.kind != "log" or judged.codes or is_uneven):
        run.require(
            "normalize",
            pp.normalize,
            kind=None if run.options.kind == "auto" else run.options.kind,
            size_factors=run.options.size_factors,
            missing=judged.codes[0] if len(judged.codes) == 1 else None,
            reference=state.samples,
            layer=state.source,
            key_added=layer,
        )
        used = run["normalize"]["params"]
        state.layer, state.kind, state.transform = layer, used["kind"], used["description"]
    elif transform == "auto" and (earlier := _earlier_transform(items)):
        state.transform = f"{earlier} This was done before the analysis."
    elif transform == "auto" and run.study and not state.source:
        state.transform = "The joined studies were on a log scale, and not transformed again."
    elif transform == "auto" and not judged.is_overruled:
        state.transform = f"The values looked like {judged.name}, so they were not transformed."
    elif stays:
        state.transform = "As asked, the values were not transformed."
    else:
        state.transform = _take_log2(run, judged, layer)
    # Tools refuse values that may need normalising, unless their layer is named.
    state.as_they_are = state.layer == state.source and may_need_normalizing(x.head())
    inform(state.transform)


def _earlier_transform(items: Items) -> str:
    """Describe the ``pp.normalize`` that gave these very values, if one did."""
    for step in items.history[-1:]:
        if step.tool == "normalize" and step.after == fingerprint_of(items.adata, items.layer):
            return step.params["description"] if step.params["kind"] != "log" else ""
    return ""


def _take_log2(run: Run, judged: ValueKind, layer: str) -> str:
    state, cpm = run.state, run.options.transform == "cpm"
    if cpm and judged.lowest < 0:
        raise ValueError(
            f"CPM needs counts, but values go down to {judged.lowest:g}. Change `transform`."
        )
    state.layer, state.kind = layer, "counts" if cpm else "linear"
    options = {"cpm": cpm or None, "floor": judged.floor, "kind": state.kind}
    run.require("log2", pp.log2, layer=state.source, key_added=layer, **options)
    start = "As asked, the values were"
    if not judged.is_linear:
        start = f"The values looked like {judged.name}, but as asked they were"
    floored = "" if judged.floor is None else f"floored at {judged.floor:g} and "
    return f"{start} {floored}transformed to log2({'CPM' if cpm else 'x'} + 1)."


def _values(run: Run) -> Parts:
    told, transform = run.state.transform, run.options.transform
    missing = run["normalize"]["params"]["missing"] if "normalize" in run else []
    if codes := " and ".join(f"{code:g}" for code in np.atleast_1d(missing)):
        told += f" Values of {codes} stand apart from all measurements, and were taken as missing."
    yield Method(told.replace("median of ratios", "median of ratios; Anders and Huber 2010"))

    judged = settled(run.adata, run.state.source) or Judgement("", run.state.kind)
    finding = partial(Finding, "values", section="quality")
    # Joined studies have these flags in the finding on quality.
    odd = [] if run.study else flags_of(run).query("check == 'scale'")["name"].tolist()
    if odd:
        verb = "is" if len(odd) == 1 else "are"
        left_out = "" if odd[0] in run.obs.index else f", and {verb} left out"
        headline = f"{named(odd)} {verb} not on the scale of the others{left_out}."
        advice = "Bring all samples to one scale, and take out any column that is no sample."
        yield finding("problem", headline, told, advice=advice, samples=odd)
    elif judged.rival and transform == "auto":
        advice = f"If they are, set `kind` to {judged.rival}. If not, set it to {judged.kind}."
        yield finding("warning", judged.doubt, told, advice=advice)
    # Among intensities, 0 is the usual way to write that nothing was measured.
    elif codes and not (codes == "0" and judged.kind == "linear"):
        yield finding(
            "warning",
            f"The value {codes} was taken to mean a missing value.",
            told,
            advice="If it is a real measurement, set `transform` to log2 or none.",
        )
    elif transform != "auto" and (transform == "none") == judged.is_linear:
        headline = "The transform that was asked for does not seem to suit the values."
        advice = "Leave out `transform`, so that it is chosen by the kind of values."
        yield finding("warning", headline, told, advice=advice)
    elif "normalize" in run and judged.reason and not judged.is_overruled:
        done = "put on a log scale" if run.state.kind == "linear" else "normalised"
        how = re.sub(r"^.*?, so they", f"{judged.reason[0].upper()}{judged.reason[1:]}. They", told)
        yield finding("info", f"The values look like {judged.name}, and were {done}.", how)
    else:
        yield finding("info", told)


MODULE = Module(
    needs=["quality"],
    question="quality",
    steps=_steps,
    parts=[_values],
    citations={
        "Anders and Huber 2010": "Anders S, Huber W (2010). Differential expression analysis for "
        "sequence count data. Genome Biology 11, R106."
    },
)
