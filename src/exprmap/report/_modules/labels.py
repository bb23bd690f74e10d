"""Samples that are there twice, or look like another class than their label says."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from exprmap import get, pl, tl
from exprmap._design.sheet import column_meaning
from exprmap._lookup.times import parse_times
from exprmap._utils.messages import counted, distance_name, listed
from exprmap.core.stats.wrong_labels import FALSE_ALARMS, MIN_CLASS_SIZE
from exprmap.report._modules._common import first_cases, named, who, with_role
from exprmap.report._parts import (
    Figure,
    Finding,
    Mark,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import Run

_MIN_TO_TELL_COPIES = 200
_MAX_COMPARED_IN_PAIRS = 5000
_VERBS = {
    "copy": "repeats",
    "same library": "is the same library as",
    "technical replicate": "is a technical replicate of",
}
# Classes this many standard deviations apart hardly overlap, so a sample in the other is no tail.
_DISTINCT = 5
_COLUMNS = ["name", "label", "suggested", "swapped_with", "score", "evidence"]
_HEADINGS = {"name": "Sample", "label": "Labelled", "suggested": "Looks like"}
_ADVICE = (
    "Check your records. Then correct the sheet, or leave the sample out by `exclude`, and run "
    "again: the other findings use the labels as given."
)


def _steps(run: Run) -> None:
    # On a handful of genes, different samples agree by chance.
    all_genes = {"mask_var": None} if run.n_genes < _MIN_TO_TELL_COPIES else {}
    metric = "identical" if run.n_samples > _MAX_COMPARED_IN_PAIRS else None
    what, where = "the search for copies", run.where_unfitted | all_genes
    run.attempt("duplicates", tl.duplicates, run.label, metric=metric, what=what, **where)
    for name, key in _keys(run).items():
        what = f"the search for wrong labels in '{name}'"
        added = None if key == "outlier" else key
        run.attempt(key, tl.outliers, name, what=what, key_added=added, **run.where_unfitted)


def _pairs(table: pd.DataFrame) -> str:
    return first_cases(
        f"'{row.name}' {_VERBS[row.relation]} '{row.duplicate_of}'." for row in table.itertuples()
    )


def _names(table: pd.DataFrame) -> list[str]:
    return [*dict.fromkeys([*table["name"], *table["duplicate_of"]])]


def _duplicate_findings(run: Run, table: pd.DataFrame) -> Parts:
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


@if_done("duplicates")
def _duplicates(run: Run) -> Parts:
    table, used = get.duplicates(run.adata, "duplicates"), run["duplicates"]["params"]
    text = (
        "Two samples are copies if they lie far closer together than neighbours usually do. "
        "Counts with a dispersion of about 1 differ by counting noise alone: one library."
    )
    if table.empty:
        text += " No two samples here are that close."
    yield Section("duplicates", "Duplicates", text, folded=table.empty)
    yield Table("duplicates", "Duplicates", table, headings={"name": "Sample", "set": None})
    yield from _duplicate_findings(run, table)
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


def _keys(run: Run) -> dict[str, str]:
    """Name the result of each column that is checked. Users' names may hold what a key cannot."""
    columns = list(run.state.labels)
    for name in with_role(run, "factor", "block", "alias") if columns else ():
        column = run.obs[name]
        # An alias is checked if it is coarser, as the factors behind a combined label are.
        is_new = name not in with_role(run, "alias") or all(
            column.nunique() < run.obs[label].nunique() for label in run.state.labels
        )
        if is_new and 1 < column.nunique() <= column.count() / MIN_CLASS_SIZE:
            columns.append(name)
    return {name: f"outlier_{k + 1}" if k else "outlier" for k, name in enumerate(columns)}


def _flagged(run: Run, name: str, key: str, n_columns: int) -> pd.DataFrame:
    """Return the flagged samples, and whether each is ``sure`` enough for an alarm."""
    table = get.outliers(run.adata, key)
    # The columns share one false-alarm rate. Older results have no p-values.
    sure = ~(table["p_value"].astype(float) > FALSE_ALARMS / n_columns)
    sure &= ~(table["separation"].astype(float) < _DISTINCT)
    if step := _steps_of_series(run.obs[name]):
        apart = [step[str(row.label)] - step[str(row.suggested)] for row in table.itertuples()]
        sure &= (np.abs(apart) > 1) | table["swapped_with"].notna()
    return table.assign(sure=sure)


def _steps_of_series(column: pd.Series) -> dict[str, int]:
    """Rank times or doses. Donors, names like MCF7 and T47D, and 1, 2, 3 make no series."""
    levels = [str(level) for level in column.dropna().unique()]
    numbered = [level for level in levels if re.search(r"\d", level)]
    times, meaning = parse_times(numbered), column_meaning(str(column.name), column)
    if times is None or meaning in ("subject", "source", "technical"):
        return {}
    # A level without a number is the control.
    numbers = dict.fromkeys(levels, 0) | dict(zip(numbered, times[0], strict=True))
    ordered = sorted(set(numbers.values()))
    only_counts = not times[1] and ordered == list(range(1, len(levels) + 1))
    if len(ordered) < max(len(levels), 3) or only_counts:
        return {}
    return {level: ordered.index(number) for level, number in numbers.items()}


def _cases(table: pd.DataFrame) -> str:
    return first_cases(
        f"'{row.name}' is labelled '{row.label}' and {_looks_like(row, 'looks')}."
        for row in table.itertuples()
    )


def _looks_like(row: Any, verb: str = "Looks") -> str:
    swap = f", as if swapped with '{row.swapped_with}'" if pd.notna(row.swapped_with) else ""
    return f"{verb} like '{row.suggested}'{swap}"


def _label_finding(
    run: Run, label: str, key: str, flagged: pd.DataFrame | None, which: str
) -> Finding:
    name = "mislabelled" if key == "outlier" else f"mislabelled:{label}"
    finding = partial(Finding, name, leads=True)
    if flagged is None or run.adata.obs[key].isna().all():
        reason = run[key]["note"] if key in run else run.skipped.get(key, "")
        return finding("info", f"Wrong labels{which} could not be looked for.", reason)
    if flagged.empty:
        n_unjudged = run.obs[key].isna().sum()
        though = f", though {n_unjudged:,} could not be judged" if n_unjudged else ""
        return finding("ok", f"No sample looks mislabelled{which}{though}.", run[key]["note"])

    sure, mild = flagged[flagged["sure"]], flagged["name"][~flagged["sure"]].tolist()
    if sure.empty:
        headline = f"{who(mild, 1)} {'are' if mild[1:] else 'is'} nearer another class{which}."
        excuse = "That need not be a mistake: it can be chance, biology or mixing."
        return finding("info", headline, f"{_cases(flagged)} {excuse}", samples=mild)
    names, detail = sure["name"].tolist(), _cases(sure)
    headline = f"{who(names, 1)} may be mislabelled{which}."
    if len(names) == 2 and sure["swapped_with"].tolist() == names[::-1]:
        headline = f"2 samples look swapped{which}: '{names[0]}' and '{names[1]}'."
    if mild:
        detail += f" The table also has milder doubts about {who(mild, 1)}."
    return finding("problem", headline, detail, advice=_ADVICE, samples=names)


def _evidence(run: Run, label: str, key: str, flagged: pd.DataFrame) -> Parts:
    name, ranked = key.replace("outlier", "outliers"), get.outliers(run.adata, key, part="all")
    if len(flagged) or (not run.is_experiment and (ranked["verdict"] == "between classes").any()):
        yield Figure(
            name,
            f"How well each sample fits its '{label}'",
            lambda: pl.outliers(run.adata, key),
            "Only samples beyond the dotted line can be flagged.",
        )
    yield Table(name, f"Doubts about '{label}'", flagged[_COLUMNS], headings=_HEADINGS)
    yield Table(
        f"{name}_ranking",
        f"All samples, by the doubt about their '{label}'",
        ranked[["name", "label", "verdict", "suggested", "score"]],
        "The score rises as a sample leans to another class: halfway between two distinct "
        "classes it is about 0.3, and in the middle of the other 1.3.",
        _HEADINGS,
        on_page=flagged.empty,
    )
    for row in flagged.itertuples():
        yield Mark(row.name, _looks_like(row))


def _wrong_labels(run: Run) -> Parts:
    keys = _keys(run)
    flagged = {
        name: _flagged(run, name, key, len(keys)) for name, key in keys.items() if key in run
    }
    # A column other than a label is shown only if it raises an alarm.
    alarming = [name for name, table in flagged.items() if table["sure"].any()]
    shown = [name for name in keys if name in run.state.labels or name in alarming]
    if tables := [flagged[name] for name in shown if name in flagged]:
        yield Section(
            "mislabelled",
            "Labels",
            "Each sample's label is predicted from the other samples. It is flagged if it clearly "
            "belongs to another class, and not if it lies between two classes or is unlike all.",
            folded=all(table.empty for table in tables),
        )
    for name in shown:
        which = f" in '{name}'" if len(shown) > 1 else ""
        yield _label_finding(run, name, keys[name], flagged.get(name), which)
        if name in flagged:
            yield from _evidence(run, name, keys[name], flagged[name])
    if flagged:
        yield Method(
            f"To find wrong labels in {listed(flagged)}, each sample was scored by ridge "
            "regression on genes weighted by their F statistic, both without that sample and other "
            "suspects. Its distance from its class was judged by a t test, allowing for the search."
        )


MODULE = Module(
    needs=["gene_choice"], question="labels", steps=_steps, parts=[_wrong_labels, _duplicates]
)
