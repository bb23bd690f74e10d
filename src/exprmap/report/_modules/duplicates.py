"""Samples that are there twice."""

from __future__ import annotations

import pandas as pd

from exprmap import get, tl
from exprmap._utils.messages import counted, distance_name
from exprmap.report._modules._common import first_cases, named, who
from exprmap.report._parts import Finding, Mark, Method, Module, Parts, Section, Table
from exprmap.report._run import Run

_MIN_TO_TELL_COPIES = 200
_MAX_COMPARED_IN_PAIRS = 5000
_VERBS = {
    "copy": "repeats",
    "same library": "is the same library as",
    "technical replicate": "is a technical replicate of",
}


def _steps(run: Run) -> None:
    # On a handful of genes, different samples agree by chance.
    all_genes = {"mask_var": None} if run.n_genes < _MIN_TO_TELL_COPIES else {}
    metric = "identical" if run.n_samples > _MAX_COMPARED_IN_PAIRS else None
    what, where = "the search for copies", run.where_unfitted | all_genes
    run.attempt("duplicates", tl.duplicates, run.label, metric=metric, what=what, **where)


def _pairs(table: pd.DataFrame) -> str:
    return first_cases(
        f"'{row.name}' {_VERBS[row.relation]} '{row.duplicate_of}'." for row in table.itertuples()
    )


def _names(table: pd.DataFrame) -> list[str]:
    return [*dict.fromkeys([*table["name"], *table["duplicate_of"]])]


def _findings(run: Run, table: pd.DataFrame) -> Parts:
    is_lane = table["relation"] == "technical replicate"
    if run.label is None and len(_names(table)) > run.n_samples / 2:
        # Without a label, libraries that nearly all come twice were split on purpose.
        is_lane = table["relation"] == "same library"
    lanes, faults = table[is_lane], table[~is_lane]
    # Lanes that make up a whole class are in no set, and so count singly in the tests.
    unreplicated = lanes[lanes["set"] == ""]
    if len(unreplicated):
        classes = run.obs.loc[unreplicated["name"], run.label].unique()
        yield Finding(
            "unreplicated" if len(faults) else "duplicates",
            "warning",
            f"The test of '{run.label}' has no biological replicates of {named(classes)}.",
            f"{_pairs(unreplicated)} They differ by counting noise alone.",
            advice="The p-values only show that these libraries differ. To learn whether the "
            "groups do, sequence independent samples.",
            samples=_names(unreplicated),
        )
    if len(faults):
        yield Finding(
            "duplicates",
            "problem",
            f"{who(faults['name'], 1)} may be duplicated.",
            f"{_pairs(faults)} Repeats make groups look better than they are.",
            advice="Check where each came from, and keep one of each pair.",
            samples=_names(faults),
        )
    elif len(lanes) and unreplicated.empty:
        yield Finding(
            "duplicates",
            "info",
            f"{counted(len(_names(lanes)), 'sample')} are technical replicates, such as lanes.",
            f"{_pairs(lanes)} They differ by counting noise alone.",
            advice="Add up the lanes of each library before testing genes.",
            samples=_names(lanes),
        )
    elif table.empty:
        yield Finding("duplicates", "ok", "No sample is a duplicate of another.")


def _parts(run: Run) -> Parts:
    table, used = get.duplicates(run.adata, "duplicates"), run["duplicates"]["params"]
    text = (
        "Two samples are copies if they lie far closer together than neighbours usually do. "
        "Counts with a dispersion of about 1 differ by counting noise alone: one library."
    )
    if table.empty:
        text += " No two samples here are that close."
    yield Section("duplicates", "Duplicates", text, folded=table.empty)
    yield Table("duplicates", "Duplicates", table, headings={"name": "Sample", "set": None})
    yield from _findings(run, table)
    for row in table[table["relation"] != "technical replicate"].itertuples():
        yield Mark(row.name, f"{_VERBS[row.relation].capitalize()} '{row.duplicate_of}'")
    if used["metric"] == "identical":
        yield Method("Samples with identical values were called duplicates.")
        return
    genes = "" if used["mask_var"] else ", on all genes,"
    yield Method(
        f"Samples within {used['tolerance']:.0%} of the usual {distance_name(used['metric'])} "
        f"between neighbours{genes} were called duplicates."
    )
    if used["on_counts"]:
        yield Method(
            "Samples whose counts differed by Poisson noise alone were taken as one library."
        )


MODULE = Module(
    needs=["gene_choice"], question="labels", steps=_steps, parts=_parts, result="duplicates"
)
