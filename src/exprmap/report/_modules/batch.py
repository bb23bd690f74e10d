"""The removal of a batch effect, with the samples before and after."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from exprmap import get, pl, pp, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap.core.embedding.pca import principal_components
from exprmap.core.neighbors.k_nearest import neighborhoods
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.confounding import Overlap
from exprmap.core.stats.replicates import combine
from exprmap.report._modules._wording import named
from exprmap.report._parts import Figure, Finding, Module, Section, Status, Table
from exprmap.report._run import Run

# A label loses about the share of its effect that the batch predicts. Below this it needs no
# protection, and the corrected values stay fit for every test.
_NEGLIGIBLE = 0.05
_AFTER = "variance_after_correction"
_MAX_COMPARED, _N_COMPONENTS, _N_NEIGHBORS = 3000, 20, 10
# The batch is said to remain if neighbours are this far from chance towards all being its own.
_REMAINS = 0.25


def _steps(run: Run) -> None:
    batch, state = run.options.batch, run.state
    if batch is None:
        return
    sheet = Sheet(select(run.adata, layer=state.layer, mask_obs=state.samples))
    overlaps = {
        name: Overlap.of(sheet[name].values, sheet[batch].codes) for name in run.options.label
    }
    tied = [name for name, overlap in overlaps.items() if overlap and overlap.share > _NEGLIGIBLE]
    before, after = state.layer, run.free_name("corrected", run.adata.layers)
    if run.attempt(
        "remove_batch",
        pp.remove_batch,
        batch,
        what="the removal of the batch effect",
        keep=tied or None,
        method=run.options.batch_method,
        layer=before,
        mask_obs=state.samples,
        key_added=after,
    ):
        state.layer, state.uncorrected, state.label_kept = after, before or "X", bool(tied)


def compare(run: Run, before: dict[str, Any]) -> None:
    """Map the values ``before`` the correction, and measure those after it on the same genes."""
    if "remove_batch" in run:
        run.attempt("pca_before", tl.pca_map, what="PCA before", key_added="pca_before", **before)
        after = before | {"layer": run.state.layer, "key_added": _AFTER}
        run.attempt(_AFTER, tl.variance_explained, what="the check of the correction", **after)
        run.state.batch_neighbors = _own_neighbors(run)


def _own_neighbors(run: Run) -> list[float]:
    """Give the share of samples' nearest neighbours that are of their batch, and that by chance.

    Equal means leave no variance to the batch, even where its samples still lie together.
    """
    mask = run.drawn(min(run.n_samples, _MAX_COMPARED))
    items = select(
        run.adata, layer=run.state.layer, mask_obs=np.asarray(mask), mask_var=run.state.genes
    )
    sheet, n = Sheet(items), len(items)
    scores = principal_components(fill_missing(items.matrix())[0], _N_COMPONENTS)
    neighbors = neighborhoods(scores, min(_N_NEIGHBORS, max(n // 10, 1))).indices
    batches = sheet[str(run.options.batch)].codes
    # A neighbour may be of the same batch just because it has the same label.
    labels = combine(np.zeros(n, int), *(sheet[label].codes + 1 for label in run.state.labels))
    counts = pd.crosstab(labels, batches).to_numpy()
    own, theirs = np.arange(n)[:, None], labels[neighbors]
    itself = theirs == labels[own]
    chance = (counts[theirs, batches[own]] - itself) / (counts.sum(axis=1)[theirs] - itself)
    return [float(np.mean(batches[neighbors] == batches[own])), float(chance.mean())]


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
        detail = [
            f"Its means held {row.before:.0%} of the variance before, and {row.after:.0%} after."
            for row in _shares(run).itertuples()
            if row.Index == batch
        ]
        headline, advice, remains = f"The effect of '{batch}' was removed", "", False
        if run.state.batch_neighbors:
            own, chance = run.state.batch_neighbors
            detail.append(
                f"After correction by {_method(run)}, {own:.0%} of a sample's nearest neighbours "
                f"are of its own '{batch}', where full mixing would give {chance:.0%}."
            )
            n_own, n = round(own * run.n_samples), run.n_samples
            remains = (
                own - chance > _REMAINS * (1 - chance) and bdtrc(n_own - 1, n, chance) <= run.alpha
            )
        if remains:
            headline = f"The effect of '{batch}' was only partly removed"
            advice = "Check that the clusters do not follow it."
            advice += (
                "" if _by_combat(run) else " Setting `batch_method` to combat may remove more."
            )
        if run.state.label_kept:
            kept = _kept(run)
            headline += f", protecting {kept}"
            detail.append(
                f"The batches are unbalanced, so the correction had to use {kept}, and the maps "
                "and clusters are no evidence for it."
            )
            advice = f"Go by the label's own test, on uncorrected values within batches. {advice}"
        status: Status = "warning" if remains or run.state.label_kept else "info"
        yield Finding("batch", status, f"{headline}.", " ".join(detail), advice=advice.strip())


def _kept(run: Run) -> str:
    return named(np.atleast_1d(run["remove_batch"]["params"]["keep"]))


def _by_combat(run: Run) -> bool:
    return run["remove_batch"]["params"]["method"] == "combat"


def _method(run: Run) -> str:
    return "ComBat" if _by_combat(run) else "a linear model for each gene"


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
        table, caption = (
            _shares(run).round(4).reset_index(),
            "Both are measured on the same genes. Equal means leave the batch no share, "
            "even where its samples still lie together.",
        )
        parts.append(Table("batch", "Share of the variance, before and after", table, caption))
    if parts:
        text = (
            f"Each gene was {'shifted and scaled' if _by_combat(run) else 'shifted'} so that the "
            f"levels of '{run.options.batch}' agree. The maps and clusters use these values. For "
            "differential expression, use the original ones, with the batch in the model."
        )
        yield Section("batch", "Batch correction", text, parts)


def _methods(run: Run) -> Iterator[str]:
    if "remove_batch" in run:
        kept = f", keeping that of {_kept(run)}" if run.state.label_kept else ""
        source = "Johnson et al. 2007" if _by_combat(run) else "Ritchie et al. 2015"
        yield f"The effect of '{run.options.batch}' was removed by {_method(run)} ({source}){kept}."


MODULE = Module(
    needs=["values", "studies"],
    question="design",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
    citations={
        "Johnson et al. 2007": "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in "
        "microarray expression data using empirical Bayes methods. Biostatistics 8, 118-127.",
        "Ritchie et al. 2015": "Ritchie ME, Phipson B, Wu D, Hu Y, Law CW, Shi W, Smyth GK (2015). "
        "limma powers differential expression analyses for RNA-sequencing and microarray studies. "
        "Nucleic Acids Research 43, e47.",
    },
)
