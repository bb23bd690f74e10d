"""The gene sets that move in each contrast, and those that name markers and gene clusters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from exprmap import get, tl
from exprmap._axis import stored_params
from exprmap._lookup.gene_tables import COLLECTIONS, ORTHOLOGUE_RELEASE, SET_RELEASE
from exprmap.report._modules._common import (
    CONTRASTS,
    METACLUSTERS,
    compared,
    contrasts_of,
    is_result,
    leading_contrasts,
    marker_keys,
    named,
    shows,
    whose,
)
from exprmap.report._parts import Finding, Method, Module, Parts, Section, Table
from exprmap.report._run import Run

_MAX_OF_GROUP = 20
_MAX_NAMED = _MIN_CHANGED = 3
_PROCESSES = f"{CONTRASTS}_sets"
_HEADINGS = {
    "label": "Gene set",
    "overlap": "Genes in both",
    "label_size": "Set size",
    "group_size": "Group size",
}
_COLLECTION_NAMES = {"hallmark": "Hallmark", "reactome": "Reactome", "go": "GO process"}
_CAVEAT = "Genes that move together are no independent evidence, so these are names and not tests."
_HOW_TESTED = (
    "A set is up if its genes rise more than the others do. All tested genes count, and the test "
    "allows for some correlation within a set."
)


def _organism(run: Run) -> str | None:
    return stored_params(run.adata, "annotate_genes").get("organism")


def _sets(run: Run) -> str | None:
    # Human processes would give a yeast's genes names such as 'myogenesis'.
    return run.options.gene_sets or (None if _organism(run) in (None, "yeast") else "hallmark")


def _subjects(run: Run) -> dict[str, str]:
    """Map each list of genes that sets can name to its description."""
    found = {
        key: f"the markers of the {whose(run, name)}"
        for name, key in marker_keys(run).items()
        if run.options.gene_sets or not contrasts_of(run, name)
    }
    if run.state.gene_clusters:
        found[run.state.gene_clusters] = "the gene clusters"
    others = {METACLUSTERS: "the SOM's metaclusters", "gene_som": "the SOM's cells"}
    return found | {key: words for key, words in others.items() if key in run}


def _steps(run: Run) -> None:
    subjects = ({CONTRASTS: "the contrasts"} if CONTRASTS in run else {}) | _subjects(run)
    for name, words in subjects.items() if (sets := _sets(run)) else ():
        key, what = f"{name}_sets", f"gene sets for {words}"
        run.attempt(key, tl.enrichment, name, what=what, gene_sets=sets, key_added=key)


def _best(run: Run, key: str) -> pd.DataFrame:
    """Return each group's leading sets, best first."""
    table = get.enrichment(run.adata, key, significant=True).sort_values("p_value", kind="stable")
    columns = ["group", "label", "overlap", "group_size", "label_size", "fold", "genes"]
    return table.groupby("group", observed=True).head(_MAX_OF_GROUP)[columns]


def _processes(run: Run) -> pd.DataFrame:
    """Return each contrast's significant sets, best first, with near-duplicates in one row."""
    table = get.enrichment(run.adata, _PROCESSES, significant=True).astype({"label": object})
    table = table.sort_values("group", kind="stable").astype({"group": object})
    similar = (
        table.groupby(["group", "folded_into"], observed=True)["label"]
        .agg("; ".join)
        .rename("similar")
    )
    table = table[table["folded_into"] == ""].join(similar, on=["group", "label"])
    return table[
        ["group", "label", "direction", "overlap", "label_size", "p_adjusted", "genes", "similar"]
    ]


def _moving(run: Run, processes: pd.DataFrame) -> Iterator[str]:
    """Name the leading sets of each contrast that is a result, with their direction."""
    # Where no gene changes, a set's small shift is more likely to be correlation than an effect.
    table = processes[processes["overlap"] >= _MIN_CHANGED]
    for row in leading_contrasts(run):
        best = table[table["group"] == row.contrast][:_MAX_NAMED]
        if len(best) and is_result(run, row):
            ways = best.groupby("direction", sort=False, observed=True)["label"]
            names = "; ".join(f"{named(sets)}, {way}" for way, sets in ways)
            yield f"For {compared(row)}, the leading processes are {names}."


def _finding(run: Run, moving: list[str], best: dict[str, pd.DataFrame]) -> Finding | None:
    """Name the sets of the contrasts, or else those of the first groups of genes that have any."""
    finding = partial(Finding, "gene_sets")
    if moving:
        return finding("info", moving[0], " ".join(moving[1:]) or _HOW_TESTED, section=_PROCESSES)
    for name, table in best.items():
        if len(table) and shows(run, run[name]["params"].get("groupby") or "") is not False:
            words, rows = _subjects(run)[name], table.drop_duplicates("group")[:_MAX_NAMED]
            noun = "" if words.endswith("'") else "cell " if name == "gene_som" else "cluster "
            names = "; ".join(f"'{row.label}' in {noun}'{row.group}'" for row in rows.itertuples())
            headline = f"Among {words}, the leading gene sets are {names}."
            return finding("info", headline, _CAVEAT, section=f"{name}_sets")
    reasons = [why for name, why in run.skipped.items() if name.endswith("_sets")]
    if run.options.gene_sets and (best or _PROCESSES in run):
        return finding("info", "None of the gene sets is enriched.")
    if run.options.gene_sets and reasons:
        advice = "Check that the sets name genes as the table does."
        return finding("warning", "No gene set could be tested.", reasons[0], advice=advice)
    return None


def _of_contrasts(run: Run, processes: pd.DataFrame) -> Parts:
    table = processes.groupby("group", observed=True).head(_MAX_OF_GROUP)
    text = _HOW_TESTED if len(table) else "No set stands out here."
    yield Section(_PROCESSES, "Processes", text, folded=table.empty)
    headings = {"group": "Contrast", "overlap": "Genes changed", "genes": "Leading genes"}
    yield Table("processes", "Leading processes", table, headings=_HEADINGS | headings)
    tests = get.enrichment(run.adata, _PROCESSES).drop(columns=["share", "misplaced"])
    yield Table(_PROCESSES, "All tests of gene sets", tests, on_page=False)
    yield Method(
        "Gene sets were tested on each contrast's t statistics as by cameraPR (Wu and Smyth "
        "2012), with a correlation of 0.01 between the genes of a set."
    )


def _of_groups(run: Run, best: dict[str, pd.DataFrame]) -> Parts:
    subjects, backgrounds, is_first = _subjects(run), [], _PROCESSES not in run
    for name, table in best.items():
        key, words = f"{name}_sets", subjects[name]
        backgrounds.append(f"{words}, {run[key]['n_background']:,}")
        if table.empty and not run.options.gene_sets:
            continue
        text = (
            "A set is listed if a group holds many of its genes. The fold is how many times more "
            f"than in a random draw from the {run[key]['n_background']:,} genes that could have "
            f"been in the group. {_CAVEAT}"
        )
        yield Section(
            key,
            f"Gene sets among {words}",
            text if len(table) else "No set stands out here.",
            folded=table.empty or not is_first,
        )
        yield Table(
            key, "Leading sets", table.sort_values("group", kind="stable"), headings=_HEADINGS
        )
        is_first &= table.empty
    yield Method(
        "Groups of genes were named after the gene sets that they overlap most, ranked by the "
        "hypergeometric test against the genes that could have been chosen "
        f"({'; '.join(backgrounds)})."
    )


def _gene_sets(run: Run) -> Parts:
    best = {name: _best(run, f"{name}_sets") for name in _subjects(run) if f"{name}_sets" in run}
    moving = []
    if _PROCESSES in run:
        processes = _processes(run)
        moving = list(_moving(run, processes))
        yield from _of_contrasts(run, processes)
    if best:
        yield from _of_groups(run, best)
    if finding := _finding(run, moving, best):
        yield finding
    if (best or _PROCESSES in run) and (sets := _sets(run)) in COLLECTIONS:
        via = "" if _organism(run) == "human" else f", by orthologues from {ORTHOLOGUE_RELEASE}"
        yield Method(
            f"The sets were the {_COLLECTION_NAMES[sets]} collection of {SET_RELEASE}{via}."
        )


MODULE = Module(
    needs=["contrasts", "gene_clusters", "markers"],
    question="genes",
    steps=_steps,
    parts=[_gene_sets],
    citations={
        "Wu and Smyth 2012": "Wu D, Smyth GK (2012). Camera: a competitive gene set test "
        "accounting for inter-gene correlation. Nucleic Acids Research 40, e133."
    },
)
