"""Gene clusters and the SOM as the samples see them: over time, or over the label's groups."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import select
from exprmap._utils.errors import UnsuitableDataError
from exprmap.get.internal import sample_times
from exprmap.report._modules._marked import METACLUSTERS
from exprmap.report._parts import Column, ExplorerPart, Figure, Finding, Module, Section, Table
from exprmap.report._run import Run

_USUAL_METACLUSTERS = 8
_MAX_GROUPS, _MAX_LINES = 40, 8
# More are panels of tiny text, unless the user chose the grid.
_MAX_NODES_DRAWN = 20
_HEADINGS = {"size": "Genes", "share": "Share explained", "highest": "Highest in"}


def _steps(run: Run) -> None:
    if run.options.time:
        try:
            sample_times(select(run.adata, **run.where), run.options.time)
        except UnsuitableDataError as refusal:
            run.skip("time_course", str(refusal), what="the time course")
    if "gene_som" in run and (_time(run) or run.options.gene_sets):
        n_filled = run.adata.var["gene_som"].nunique()
        n_clusters = min(run.options.n_gene_clusters or _USUAL_METACLUSTERS, n_filled)
        what = "the SOM's metaclusters"
        run.attempt(METACLUSTERS, tl.som_metaclusters, n_clusters, what=what, key="gene_som")


def _time(run: Run) -> str | None:
    return None if "time_course" in run.skipped else run.options.time


def _groupby(run: Run) -> str | None:
    """Choose the column whose groups get a line each, or a place on the x axis."""
    time = _time(run)
    if time:
        # A label that follows from the time, such as infected or not, would only cut the line.
        spans = {
            name: run.obs.groupby(name, observed=True)[time].nunique() for name in run.state.labels
        }
        return next(
            (name for name, n in spans.items() if n.min() > 1 and len(n) <= _MAX_LINES), None
        )
    names = filter(None, [run.label, run.state.clusters])
    return next((name for name in names if run.obs[name].nunique() <= _MAX_GROUPS), None)


def _described(run: Run, genes: str) -> pd.DataFrame:
    table = get.gene_clusters(run.adata, genes, annotations=run.annotations("obs"))
    return table if table["gene_set"].any() else table.drop(columns="gene_set")


def _findings(run: Run) -> Iterator[Finding]:
    time, genes = _time(run), run.state.gene_clusters or METACLUSTERS
    if time and genes in run.adata.var:
        table = get.gene_clusters(run.adata, genes, annotations=time)
        n = int((table["follows"] == time).sum())
        verb = "follow" if n > 1 else "follows"
        headline = f"{n or 'None'} of the {len(table)} gene clusters {verb} '{time}'."
        yield Finding("time_course", "info", headline)


def _is_drawable(run: Run) -> bool:
    return bool(run.options.grid) or len(run["gene_som"]["nodes"]) <= _MAX_NODES_DRAWN


def _sections(run: Run) -> Iterator[Section]:
    time, groupby = _time(run), _groupby(run)
    options: dict[str, Any] = {"time": time, "groupby": groupby}
    how = "over time" if time else "across the samples"
    caption = "The mean z-score of each cluster's genes"
    caption += ", averaged over replicates, ± their SD." if time or groupby else "."
    subjects = {"gene_clusters": run.state.gene_clusters}
    subjects["metaclusters"] = METACLUSTERS if METACLUSTERS in run else None
    is_first = True
    for name, genes in subjects.items():
        if genes is None:
            continue
        title = f"{'Gene clusters' if name == 'gene_clusters' else 'SOM metaclusters'} {how}"
        parts: list[Figure | Table] = []
        if time or groupby or run.n_samples <= _MAX_GROUPS:
            draw = partial(pl.profiles, run.adata, genes, **options)
            parts.append(Figure(f"{name}_profiles", title, draw, caption))
        if time and genes == METACLUSTERS and _is_drawable(run):
            grid = partial(pl.som_profiles, run.adata, "gene_som", **options)
            parts.append(Figure("som_time_course", "Each cell of the SOM over time", grid, caption))
        described = _described(run, genes)
        parts.append(Table(f"{name}_summary", "What each follows", described, headings=_HEADINGS))
        if time or groupby:
            means = get.profiles(run.adata, genes, **options)
            parts.append(Table(f"{name}_profiles", "Profiles", means, on_page=False))
        text = (
            "Genes of one cluster rise and fall together. Its central genes are the most like its "
            "mean profile, and its coherence is its genes' mean correlation with that profile. "
            "Any genes can be cut into clusters, so these are a summary and not a test."
        ) + (
            " A metacluster joins similar cells of the gene grid." if genes == METACLUSTERS else ""
        )
        yield Section(f"{name}_profiles", title, text, parts, folded=not (time and is_first))
        is_first = False


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if METACLUSTERS in run:
        yield Column(METACLUSTERS, "SOM metacluster", "var")


def _methods(run: Run) -> Iterator[str]:
    if METACLUSTERS in run:
        n_clusters = run[METACLUSTERS]["params"]["n_clusters"]
        yield f"The SOM's nodes were joined into {n_clusters} metaclusters by Ward's method."
    if time := _time(run):
        yield f"Cluster profiles are mean z-scores, averaged over the replicates at each '{time}'."


MODULE = Module(
    needs=["gene_clusters", "gene_som"],
    question="genes",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
)
