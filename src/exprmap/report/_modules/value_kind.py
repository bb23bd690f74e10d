"""Judges the values once: after the genes are annotated, and before any tool reads them."""

from __future__ import annotations

from dataclasses import replace

from exprmap._axis import select
from exprmap._axis.scale_check import SETTLED, settle
from exprmap.report._parts import Module
from exprmap.report._run import Run, Step


def _steps(run: Run) -> None:
    adata, kind = run.adata, run.options.kind
    adata.uns.pop(SETTLED, None)
    items = select(adata, layer=run.state.source, mask_obs=run.state.samples)
    settle(items, kind)
    if kind != "auto":
        word = {items.layer or "X": kind}
        run.steps.append(Step("kind", f"adata.uns[{SETTLED!r}] = {word!r}"))
    # The checks of libraries turn to the counts that are kept beside normalised values.
    if "counts" in adata.layers and items.layer in (None, "logcounts"):
        settle(replace(items, layer="counts"))


MODULE = Module(needs=["genes"], question="quality", steps=_steps)
