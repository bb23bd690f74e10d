"""The removal of a batch effect, with the samples before and after."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from exprmap import pl, pp, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap.core.embedding.pca import principal_components
from exprmap.core.neighbors.k_nearest import neighborhoods
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.confounding import Overlap
from exprmap.core.stats.replicates import combine
from exprmap.report._modules._common import VARIANCE, named, paragraph, variances
from exprmap.report._parts import Figure, Finding, Method, Module, Parts, Section, Table, if_done
from exprmap.report._run import Run

# A label loses about the share of its effect that the batch predicts. Below this it needs no
# protection, and the corrected values stay fit for every test.
_NEGLIGIBLE = 0.05
_AFTER = "variance_after_correction"
_MAX_COMPARED, _N_COMPONENTS, _N_NEIGHBORS = 3000, 20, 10
# The batch is said to remain if neighbours are this far from chance towards all being its own.
_REMAINS = 0.25
# Each method's name, its source, and what it does to a gene.
_METHODS = {
    "combat": ("ComBat", "Johnson et al. 2007", "shifted and scaled"),
    "linear": ("a linear model for each gene", "Ritchie et al. 2015", "shifted"),
}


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


def removed(run: Run) -> list[str]:
    """Name the batch, and the annotations whose effect went with its own."""
    if (batch := run.options.batch) is None:
        return []
    others = run.annotations("obs") if "remove_batch" in run else []
    within = run.obs.groupby(batch, observed=True)
    return [batch, *(name for name in others if within[name].nunique().max() <= 1)]


def _verdict(run: Run, shares: pd.DataFrame, method: str, kept: str) -> Finding:
    batch, detail, advice, remains = run.options.batch, [], [], False
    if batch in shares.index:
        before, after = shares.loc[batch]
        detail.append(f"Its means held {before:.0%} of the variance before, and {after:.0%} after.")
    if run.state.batch_neighbors:
        own, chance = run.state.batch_neighbors
        detail.append(
            f"After correction by {method}, {own:.0%} of a sample's nearest neighbours "
            f"are of its own '{batch}', where full mixing would give {chance:.0%}."
        )
        p_value = bdtrc(round(own * run.n_samples) - 1, run.n_samples, chance)
        remains = own - chance > _REMAINS * (1 - chance) and p_value <= run.alpha
    headline = f"The effect of '{batch}' was {'only partly ' if remains else ''}removed"
    if kept:
        headline += f", protecting {kept}"
        detail.append(
            f"The batches are unbalanced, so the correction had to use {kept}, and the maps "
            "and clusters are no evidence for it."
        )
        advice.append("Go by the label's own test, on uncorrected values within batches.")
    if remains:
        advice.append("Check that the clusters do not follow it.")
    if remains and method != "ComBat":
        advice.append("Setting `batch_method` to combat may remove more.")
    return Finding(
        "batch",
        "warning" if remains or kept else "info",
        f"{headline}.",
        paragraph(*detail),
        advice=paragraph(*advice),
    )


def _draw(run: Run) -> Any:
    colors = [name for name in (run.options.batch, *run.options.label[:1]) if name]
    figure = pl.maps(run.adata, ["pca_before", "pca_map"], colors)
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    for number, ax in enumerate(panels):
        ax.set_title("After correction" if number % 2 else "Before correction")
    return figure


def _refusal(run: Run) -> Parts:
    if reason := run.skipped.get("remove_batch"):
        advice = "Check that column in the sheet. Until then, all results are uncorrected."
        yield Finding(
            "batch",
            "problem",
            f"'{run.options.batch}' could not be removed.",
            reason,
            advice=advice,
        )


@if_done("remove_batch")
def _correction(run: Run) -> Parts:
    batch, used = run.options.batch, run["remove_batch"]["params"]
    method, source, change = _METHODS["combat" if used["method"] == "combat" else "linear"]
    kept = named(np.atleast_1d(used["keep"])) if run.state.label_kept else ""
    keeping = f", keeping that of {kept}" if kept else ""
    yield Method(f"The effect of '{batch}' was removed by {method} ({source}){keeping}.")
    yield Section(
        "batch",
        "Batch correction",
        f"Each gene was {change} so that the levels of '{batch}' agree. The maps and clusters use "
        "these values. For differential expression, use the original ones, with the batch in the "
        "model.",
    )
    if "pca_before" in run and "pca_map" in run:
        caption = "After the correction the batches should mix, and the labels stay apart."
        yield Figure("batch", "PCA before and after", lambda: _draw(run), caption)
    if _AFTER in run and VARIANCE in run:
        tables = {"before": variances(run), "after": variances(run, _AFTER)}
        columns = {when: each.get("share_alone", each["share"]) for when, each in tables.items()}
        shares = pd.DataFrame(columns, tables["before"].index)
        yield Table(
            "batch",
            "Share of the variance, before and after",
            shares.round(4).reset_index(),
            "Both are measured on the same genes. Equal means leave the batch no share, "
            "even where its samples still lie together.",
        )
        yield _verdict(run, shares, method, kept)


MODULE = Module(
    needs=["values"],
    question="design",
    steps=_steps,
    parts=[_refusal, _correction],
    citations={
        "Johnson et al. 2007": "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in "
        "microarray expression data using empirical Bayes methods. Biostatistics 8, 118-127.",
        "Ritchie et al. 2015": "Ritchie ME, Phipson B, Wu D, Hu Y, Law CW, Shi W, Smyth GK (2015). "
        "limma powers differential expression analyses for RNA-sequencing and microarray studies. "
        "Nucleic Acids Research 43, e47.",
    },
)
