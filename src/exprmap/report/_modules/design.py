"""How the sample sheet was read, and what stays open for want of a label."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import column_kind, select, stored_params
from exprmap._utils.messages import counted
from exprmap.report._modules._common import named, with_role
from exprmap.report._parts import Figure, Finding, Method, Module, Parts, Section, Table, if_done
from exprmap.report._run import Run

_KEY = "design"
_IN_MODEL = ["factor", "block", "covariate"]
_HOW_TO_CHANGE = (
    "If that is not your design, state it with `design`, such as ~ batch + treatment, and name "
    "the replicates with `unit`."
)


def _steps(run: Run) -> None:
    options = run.options
    # A design that the user has settled before stands, unless the options give another.
    if (earlier := stored_params(run.adata, _KEY)) and not (options.design or options.block):
        labels, columns = options.label or tuple(earlier["label"]), run[_KEY]["terms"]["column"]
        if labels and {*labels, *filter(None, [options.batch])} <= set(columns):
            is_given = earlier["stated"] or "block" in earlier or len(earlier["batch"])
            formula = earlier["formula"] if is_given and len(columns) else None
            unit = options.unit or earlier["unit"] or ("auto" if earlier["finds_unit"] else None)
            options = replace(options, label=tuple(map(str, labels)), design=formula, unit=unit)
    if not run.annotations("obs") and not (options.design or options.unit):
        return
    run.require(
        _KEY,
        tl.design,
        list(options.label) or None,
        formula=options.design,
        unit=options.unit,
        block=options.block,
        batch=options.batch,
        survival=list(options.survival) or None,
        mask_obs=run.state.samples,
    )
    run.options = replace(options, label=tuple(with_role(run, "label")))
    run.state.labels = [
        name for name in run.options.label if column_kind(run.obs[name]) == "classes"
    ]
    run.state.block = next(iter(with_role(run, "block", "factor")), None)


def _verdict(run: Run, table: pd.DataFrame) -> Finding:
    labels, unit, repeats = run.options.label, run[_KEY]["unit"], run[_KEY]["repeats"]
    detail = f"The model is {run[_KEY]['formula']}."
    if not run.options.design:
        for row in table[table["role"].isin([*_IN_MODEL, "unit", "alias"])][:4].itertuples():
            detail += f" '{row.column}': {row.reason[0].lower()}{row.reason[1:]}"
    if repeats:
        headline = f"The stated design counts the samples of one '{repeats}' as replicates."
        advice = f"Unless they are independent, name '{repeats}' as `unit`."
        return Finding(_KEY, "warning", headline, detail, advice=advice)
    clauses = []
    if allowed_for := with_role(run, *_IN_MODEL):
        clauses.append(f"allowing for {named(allowed_for)}")
    if unit:
        clauses.append(f"counting each '{unit}' once")
    how = ", and ".join(clauses) or "between independent samples"
    headline = f"{named(labels)} {'are' if labels[1:] else 'is'} compared {how}."
    return Finding(
        _KEY, "info", headline, detail, advice="" if run.options.design else _HOW_TO_CHANGE
    )


@if_done(_KEY)
def _sheet(run: Run) -> Parts:
    table, unit = get.design(run.adata), run[_KEY]["unit"]
    text = (
        "Every test on this page uses one design. Labels are compared within the levels of a "
        "block or factor, and the samples of a unit count as one replicate. An alias says the same "
        f"as another column. {run.worded(_HOW_TO_CHANGE)}"
    )
    yield Section(_KEY, "How the sheet was read", text, folded=not run.options.label)
    has_classes = ((table["role"] == "label") & (table["kind"] == "classes")).any()
    if has_classes and (unit or len(run[_KEY]["terms"]) > 1):
        yield Figure(
            _KEY,
            "Samples in the design",
            lambda: pl.design(run.adata),
            "A label can be told from a block only through the levels that hold several classes.",
        )
    yield Table(_KEY, "The role of each column", table[["column", "role", "reason"]])
    if run.options.label:
        yield _verdict(run, table)
        source = "as stated" if run.options.design else "as inferred from the sample sheet"
        units = f", with '{unit}' as the unit of replication" if unit else ""
        yield Method(f"The design was {run[_KEY]['formula']}, {source}{units}.")


def _missing_labels(run: Run) -> Parts:
    if not run.options.label:
        columns = [
            name
            for name, column in run.obs[run.annotations("obs")].items()
            if column_kind(column) == "classes" and column.nunique() > 1
        ]
        advice = "Read a sheet with `samples`, and name its column with your groups as `label`."
        if columns:
            advice = f"Name the column with your groups as `label`. The sheet has {named(columns)}."
        headline = "No label was given, so none was tested."
        yield Finding("label", "info", headline, advice=advice, leads=True)
    for label in run.options.label:
        if names := run.obs.index[select(run.adata, **run.where).labels(label).isna()].tolist():
            yield Finding(
                f"unlabelled:{label}",
                "warning",
                f"There is no '{label}' for {counted(len(names), 'sample')}: {named(names)}.",
                "Such samples are on the maps, but take no part in the label's tests.",
                advice="If that is not meant, look for their names in the sheet.",
                samples=names,
                question="labels",
            )
    if not run.state.labels:
        headline = "Wrong labels were not looked for, as no label names groups."
        yield Finding("mislabelled", "info", headline, question="labels", leads=True)


MODULE = Module(question="design", steps=_steps, parts=[_sheet, _missing_labels])
