"""Which annotations the groups of samples follow."""

from __future__ import annotations

from collections.abc import Iterator

from exprmap import get, pl, tl
from exprmap.report._parts import Figure, Module, Section, Table
from exprmap.report._run import Run


def _steps(run: Run) -> None:
    groups = run.state.clusters or "minigroup"
    if groups in run and run.obs[groups].nunique() > 1 and run.annotations("obs"):
        if run.label:
            what = "the search for labels in the groups"
            run.attempt("enrichment", tl.enrichment, groups, run.label, what=what)
        what = "the comparison of the groups with annotations"
        run.attempt("associations", tl.associations, groups, what=what)


def _sections(run: Run) -> Iterator[Section]:
    parts: list[Figure | Table] = []
    if "associations" in run:
        table = get.associations(run.adata, "associations")
        if len(table) > 1 and run.state.clusters and not run.is_experiment:
            title = "What the groups follow"
            parts.append(
                Figure(
                    "associations",
                    title,
                    lambda: pl.associations(run.adata, "associations"),
                    "A longer bar is an annotation that the groups follow more closely.",
                )
            )
        parts.append(Table("associations", "Annotations", table, headings={"note": None}))
    if "enrichment" in run:
        table = get.enrichment(run.adata, "enrichment").drop(columns=["share", "misplaced"])
        parts.append(Table("enrichment", "Labels in each group", table[table["overlap"] > 0]))
    if parts:
        groups = "clusters" if run.state.clusters else "mini-groups"
        text = (
            f"How strongly the {groups} follow each annotation, from 0 for chance to 1. A "
            "technical one near the top points to a batch effect."
        )
        yield Section("annotations", "Groups and annotations", text, parts, folded=True)


MODULE = Module(
    needs=["clusters", "minigroups"], question="groups", steps=_steps, sections=_sections
)
