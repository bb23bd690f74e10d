"""Whether each label can be told apart from batches and other annotations."""

from __future__ import annotations

from typing import Any, get_args

import pandas as pd

from exprmap.report._modules._common import VARIANCE, named, variances
from exprmap.report._parts import Finding, Module, Parts, Section, Status, Table, if_done
from exprmap.report._run import Run

# A batch that predicts this share of a label is a problem even where a model can part them.
_STRONG = 0.25
# Beyond this, the label's test rests on the few samples that break the pattern.
_MOST = 0.5
# With this many batches of its own, a class has replicates at the level of the batch.
_ENOUGH_BATCHES = 3
_HEADINGS = {
    "annotation": "Label",
    "column": "Confounder",
    "relation": "Which is",
    "strength": "Share predicted",
    "levels": "Levels that never meet",
}


def _confounders(run: Run) -> pd.DataFrame:
    """Return what is confounded with the labels, worst first, with a ``status`` for each."""
    table, confounders = variances(run), run[VARIANCE]["confounding"]
    if run.options.label:
        confounders = confounders[confounders["annotation"].isin(run.options.label)]
    else:
        of_interest = table.index[table["role"].isin(["biological", "unknown"])]
        confounders = confounders[
            confounders["annotation"].isin(of_interest) & (confounders["role"] == "technical")
        ]
    statuses = [_status(run, row, table) for row in confounders.itertuples()]
    confounders = confounders.assign(status=pd.Categorical(statuses, get_args(Status)))
    return confounders.sort_values("status", kind="stable")


def _status(run: Run, row: Any, table: pd.DataFrame) -> Status:
    label = table.loc[row.annotation]
    if row.role == "technical" or row.column == run.options.block:
        replicated = (
            label["unit"] == row.column and label["n_units"] >= _ENOUGH_BATCHES * label["n_classes"]
        )
        grave = (row.strength >= _STRONG or not row.separable) and not replicated
        return "problem" if grave and run.options.label else "warning"
    if row.role == "subject" and row.relation == "same":
        return "problem"
    # Subtypes, broader classes and other names are how biology is written down. A column of unknown
    # meaning may be a mere echo of the label, but not if it explains more.
    if row.role == "sex" and not _is_allowed_for(row, table):
        return "warning"
    if (row.role, row.relation) == ("unknown", "crossed") and not _is_allowed_for(row, table):
        excess = table["share"] - table["share_by_chance"]
        left = label["share_given_others"] - label["share_by_chance"]
        # A batch is known for every sample.
        is_whole = table["n"].get(row.column, 0) >= label["n"]
        return "warning" if is_whole and excess.get(row.column, 0) > max(left, 0) else "info"
    return "info"


def _is_allowed_for(row: Any, table: pd.DataFrame) -> bool:
    return row.column in table.loc[row.annotation, "blocks"].split(", ")


def rivals_of(run: Run, label: str) -> list[str]:
    """Name the confounders that the label's test ignores, or that leave it little to go by."""
    table = variances(run)
    return [
        row.column
        for row in _confounders(run).itertuples()
        if row.annotation == label and row.column != table.loc[label, "unit"]
        if row.status == "problem" or (row.status == "warning" and row.role != "technical")
        if row.strength > _MOST or not _is_allowed_for(row, table)
    ]


def _headline(row: Any) -> str:
    label, column = f"'{row.annotation}'", f"'{row.column}'"
    if row.status == "info" and row.relation != "crossed":
        return {
            "same": f"{column} says the same as {label}.",
            "finer": f"{column} {'spells out' if row.role == 'alias' else 'subdivides'} {label}.",
            "coarser": f"{column} is fixed by {label}, so the two overlap in their effects.",
        }[row.relation]
    if row.separable:
        return f"{label} is partly confounded with {column}."
    some = "" if row.relation in ("same", "finer") else "Some levels of "
    return f"{some}{label} cannot be told apart from {column}."


def _detail(row: Any) -> str:
    label, column = f"'{row.annotation}'", f"'{row.column}'"
    if row.role == "alias":
        return f"{column} adds nothing to the design."
    if row.status == "info" and row.relation == "finer":
        return (
            f"Each level of {column} lies within one of {label}. If its levels are subjects or "
            "batches, and no subtypes, name it as `unit`: each then counts once."
        )
    if row.status == "info" and row.relation == "coarser":
        return f"Each level of {label} lies within one of {column}."
    if not row.separable:
        levels = f": {row.levels}" if row.levels else ""
        return f"Either {label} or {column} could cause these differences{levels}."
    never = f" These never share a level of it, and compare only indirectly: {row.levels}."
    return f"{column} predicts {row.strength:.0%} of {label}." + (never if row.levels else "")


def _advice(run: Run, row: Any) -> str:
    if row.status == "info":
        return ""
    if row.role == "unknown" and row.column != run.options.block:
        remedy = (
            "put it in the model of any later test"
            if row.separable
            else "no correction can separate the two"
        )
        return f"If '{row.column}' is a batch, {remedy}. If it describes the biology, ignore this."
    if row.separable:
        return (
            f"Put '{row.column}' in the model of any later test, and trust comparisons within it."
        )
    return (
        f"No correction can separate them. Confirm the result on samples in which each "
        f"'{row.column}' holds several groups."
    )


@if_done(VARIANCE)
def _confounding(run: Run) -> Parts:
    table, confounders = variances(run), _confounders(run)
    is_harmless = bool((confounders["status"] == "info").all())
    if len(confounders):
        text = (
            "Two annotations are confounded if one predicts the other. Where levels of a label "
            "never share a batch, the data cannot say which of the two made them differ."
        )
        yield Section("confounding", "Confounding", text, folded=is_harmless)
        frame = confounders[["annotation", "column", "relation", "strength", "separable", "levels"]]
        yield Table("confounding", "Confounded annotations", frame, headings=_HEADINGS)

    batches = table.index[(table["role"] == "technical") & ~table.index.isin(run.options.label)]
    tested = [label for label in run.options.label if label in table.index]
    if len(batches) and tested and is_harmless:
        headline = f"The design keeps {named(tested)} apart from {named(batches, 3)}."
        detail = "The groups share enough batches for the two effects to be told apart."
        detail += "".join(f" {_headline(row)}" for row in confounders[:1].itertuples())
        yield Finding("confounding", "ok", headline, detail, section="variance")
    elif len(confounders):
        status = confounders["status"].iloc[0]
        worst, *others = confounders[confounders["status"] == status].itertuples()
        pairs = dict.fromkeys(
            row.column for row in others if row.column not in (worst.column, worst.annotation)
        )
        detail = _detail(worst) + (f" The table has more on {named(pairs, 3)}." if pairs else "")
        yield Finding("confounding", status, _headline(worst), detail, advice=_advice(run, worst))


MODULE = Module(needs=["effects"], question="design", parts=[_confounding])
