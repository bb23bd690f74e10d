"""The removal of a batch effect, with the samples before and after."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from exprmap import get, pl, pp, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap.core.stats.confounding import Overlap
from exprmap.report._modules._wording import named
from exprmap.report._parts import Figure, Finding, Module, Section, Table
from exprmap.report._run import Run

# A label loses about the share of its effect that the batch predicts. Below this it needs no
# protection, and the corrected values stay fit for every test.
_NEGLIGIBLE = 0.05
_AFTER = "variance_after_correction"


def _steps(run: Run) -> None:
    batch, state = run.options.batch, run.state
    if batch is None:
        return
    sheet = Sheet(select(run.adata, layer=state.layer, mask_obs=state.samples))
    overlaps = [Overlap.of(sheet[label].values, sheet[batch].codes) for label in run.options.label]
    tied = any(overlap and overlap.share > _NEGLIGIBLE for overlap in overlaps)
    before, after = state.layer, run.free_name("corrected", run.adata.layers)
    if run.attempt(
        "remove_batch",
        pp.remove_batch,
        batch,
        what="the removal of the batch effect",
        keep=list(run.options.label) if tied else None,
        layer=before,
        mask_obs=state.samples,
        key_added=after,
    ):
        state.layer, state.uncorrected, state.label_kept = (
            after,
            before or "X",
            tied,
        )


def compare(run: Run, before: dict[str, Any]) -> None:
    """Map the values ``before`` the correction, and measure those after it on the same genes."""
    if "remove_batch" in run:
        run.attempt("pca_before", tl.pca_map, what="PCA before", key_added="pca_before", **before)
        after = before | {"layer": run.state.layer, "key_added": _AFTER}
        run.attempt(_AFTER, tl.variance_explained, what="the check of the correction", **after)


def _shares(run: Run) -> pd.DataFrame:
    before, after = (
        get.variance_explained(run.adata, key).set_index("annotation")
        for key in ("variance_explained", _AFTER)
    )
    return pd.DataFrame(
        {
            "before": before.get("share_alone", before["share"]),
            "after": after.get("share_alone", after["share"]),
        },
        index=before.index,
    )


def removed(run: Run) -> list[str]:
    """Name the batch, and the annotations whose effect went with its own."""
    if (batch := run.options.batch) is None:
        return []
    others = run.annotations("obs") if "remove_batch" in run else []
    within = run.obs.groupby(batch, observed=True)
    return [batch, *(name for name in others if within[name].nunique().max() <= 1)]


def _findings(run: Run) -> Iterator[Finding]:
    batch = run.options.batch
    if reason := run.skipped.get("remove_batch"):
        advice = "Check that column in the sheet. Until then, all results are uncorrected."
        yield Finding("batch", "problem", f"'{batch}' could not be removed.", reason, advice=advice)
    elif _AFTER in run and "variance_explained" in run:
        detail = "".join(
            f"It explained {row.before:.0%} of the variance before, and {row.after:.0%} after."
            for row in _shares(run).itertuples()
            if row.Index == batch
        )
        headline = f"The effect of '{batch}' was removed."
        if run.state.label_kept:
            kept = named(run.options.label)
            yield Finding(
                "batch",
                "warning",
                f"The effect of '{batch}' was removed, protecting {kept}.",
                f"{detail} The batches are unbalanced, so the correction had to use {kept}, and "
                "the maps and clusters are no evidence for it.",
                advice="Go by the label's own test, on uncorrected values within batches.",
            )
        else:
            yield Finding("batch", "info", headline, detail)


def _draw(run: Run) -> Any:
    colors = [name for name in (run.options.batch, *run.options.label[:1]) if name]
    figure = pl.maps(run.adata, ["pca_before", "pca_map"], colors)
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    for number, ax in enumerate(panels):
        ax.set_title("After correction" if number % 2 else "Before correction")
    return figure


def _sections(run: Run) -> Iterator[Section]:
    parts: list[Figure | Table] = []
    if "pca_before" in run and "pca_map" in run:
        caption = "After the correction the batches should mix, and the labels stay apart."
        parts.append(Figure("batch", "PCA before and after", lambda: _draw(run), caption))
    if _AFTER in run and "variance_explained" in run:
        table, caption = _shares(run).round(4).reset_index(), "Both are measured on the same genes."
        parts.append(Table("batch", "Share of the variance, before and after", table, caption))
    if parts:
        text = (
            f"Each gene was shifted so that the levels of '{run.options.batch}' agree. The maps "
            "and clusters use these values. For differential expression, use the original ones, "
            "with the batch in the model."
        )
        yield Section("batch", "Batch correction", text, parts)


def _methods(run: Run) -> Iterator[str]:
    if "remove_batch" in run:
        kept = f", keeping that of {named(run.options.label)}" * run.state.label_kept
        yield (
            f"The effect of '{run.options.batch}' was removed by a linear model for each gene "
            f"(Ritchie et al. 2015){kept}."
        )


MODULE = Module(
    needs=["values"],
    question="design",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
    citations={
        "Ritchie et al. 2015": "Ritchie ME, Phipson B, Wu D, Hu Y, Law CW, Shi W, Smyth GK (2015). "
        "limma powers differential expression analyses for RNA-sequencing and microarray studies. "
        "Nucleic Acids Research 43, e47."
    },
)
