"""The gene sets that name each group's markers, the gene clusters and the cells of the SOM."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import stored_params
from exprmap._lookup.gene_tables import COLLECTIONS, ORTHOLOGUE_RELEASE, SET_RELEASE
from exprmap.report._modules._marked import METACLUSTERS, marker_keys, whose
from exprmap.report._parts import Figure, Finding, Module, Section, Table
from exprmap.report._run import Run

_MAX_OF_GROUP = 20
_MAX_NAMED = 3
_MAX_DRAWN = 20
_HEADINGS = {
    "label": "Gene set",
    "overlap": "Genes in both",
    "label_size": "Set size",
    "group_size": "Group size",
}
_COLLECTION_NAMES = {"hallmark": "Hallmark", "reactome": "Reactome", "go": "GO process"}
_CAVEAT = "Genes that move together are no independent evidence, so these are names and not tests."


def _organism(run: Run) -> str | None:
    return stored_params(run.adata, "annotate_genes").get("organism")


def _sets(run: Run) -> str | None:
    # Human processes would give a yeast's genes names such as 'myogenesis'.
    return run.options.gene_sets or (None if _organism(run) in (None, "yeast") else "hallmark")


def _subjects(run: Run) -> dict[str, str]:
    """Map each list of genes that sets can name to its description."""
    found = {key: f"the markers of {whose(run, name)}" for key, name in marker_keys(run).items()}
    if run.state.gene_clusters:
        found[run.state.gene_clusters] = "the gene clusters"
    others = {METACLUSTERS: "the SOM's metaclusters", "gene_som": "the SOM's cells"}
    return found | {key: words for key, words in others.items() if key in run}


def _done(run: Run) -> dict[str, str]:
    return {
        f"{name}_sets": words for name, words in _subjects(run).items() if f"{name}_sets" in run
    }


def _steps(run: Run) -> None:
    for name, words in _subjects(run).items() if (sets := _sets(run)) else ():
        key, what = f"{name}_sets", f"gene sets for {words}"
        run.attempt(key, tl.enrichment, name, what=what, gene_sets=sets, key_added=key)


def _best(run: Run, key: str, n_top: int) -> pd.DataFrame:
    """Return each group's leading sets, best first."""
    table = get.enrichment(run.adata, key, significant=True).sort_values("p_value", kind="stable")
    columns = ["group", "label", "overlap", "group_size", "label_size", "fold", "genes"]
    return table.groupby("group", observed=True).head(n_top)[columns]


def _findings(run: Run) -> Iterator[Finding]:
    done = _done(run)
    for key, words in done.items():
        if len(best := _best(run, key, 1)[:_MAX_NAMED]):
            noun = "" if words.endswith("'") else "cell " if words.endswith("cells") else "cluster "
            names = "; ".join(f"'{row.label}' in {noun}'{row.group}'" for row in best.itertuples())
            headline = f"Among {words}, the leading gene sets are {names}."
            yield Finding("gene_sets", "info", headline, _CAVEAT, section=key)
            return
    if not run.options.gene_sets:
        return
    if done:
        yield Finding("gene_sets", "info", "None of the gene sets is enriched.")
    elif reasons := [why for name, why in run.skipped.items() if name.endswith("_sets")]:
        advice = "Check that the sets name genes as the table does."
        yield Finding(
            "gene_sets", "warning", "No gene set could be tested.", reasons[0], advice=advice
        )


def _sections(run: Run) -> Iterator[Section]:
    is_first = True
    for key, words in _done(run).items():
        table = _best(run, key, _MAX_OF_GROUP).sort_values("group", kind="stable")
        if table.empty and not run.options.gene_sets:
            continue
        parts: list[Figure | Table] = [Table(key, "Leading sets", table, headings=_HEADINGS)]
        if run.options.gene_sets and key != "gene_som_sets" and table["label"].nunique() > 1:
            n_top = min(_MAX_DRAWN, table["label"].nunique())
            draw = partial(pl.enrichment, run.adata, key, n_top=n_top)
            parts.insert(
                0,
                Figure(
                    key, f"Gene sets among {words}", draw, "The sets that each group holds most of."
                ),
            )
        text = (
            "A set is listed if a group holds many of its genes. The fold is how many times more "
            f"than in a random draw from the {run[key]['n_background']:,} genes that could have "
            f"been in the group. {_CAVEAT}"
        )
        if table.empty:
            text = "No set stands out here."
        yield Section(
            key, f"Gene sets among {words}", text, parts, folded=table.empty or not is_first
        )
        is_first &= table.empty


def _methods(run: Run) -> Iterator[str]:
    if not (done := _done(run)):
        return
    tested = "; ".join(f"{words}, {run[key]['n_background']:,}" for key, words in done.items())
    yield (
        "Groups of genes were named after the gene sets that they overlap most, ranked by the "
        f"hypergeometric test against the genes that could have been chosen ({tested})."
    )
    if (sets := _sets(run)) in COLLECTIONS:
        via = "" if _organism(run) == "human" else f", by orthologues from {ORTHOLOGUE_RELEASE}"
        yield f"The sets were the {_COLLECTION_NAMES[sets]} collection of {SET_RELEASE}{via}."


MODULE = Module(
    needs=["markers", "gene_profiles"],
    question="genes",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
)
