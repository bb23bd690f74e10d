"""How the sample sheet was read, and what stays open for want of a label."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from exprmap import get, pl, tl
from exprmap._axis import column_kind, select, stored_params
from exprmap._utils.messages import counted
from exprmap.report._modules._wording import named
from exprmap.report._parts import Figure, Finding, Module, Section, Table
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


def with_role(run: Run, *roles: str) -> list[str]:
    """Name the columns that have one of these roles in the design."""
    if _KEY not in run:
        return []
    table = run[_KEY]["table"]
    return table.loc[table["role"].isin(roles), "column"].tolist()


def _design_finding(run: Run) -> Finding:
    labels, unit = run.options.label, run[_KEY]["unit"]
    headline = f"{named(labels)} {'are' if labels[1:] else 'is'} compared"
    if allowed_for := with_role(run, *_IN_MODEL):
        headline += f" allowing for {named(allowed_for)}"
    elif not unit:
        headline += " between independent samples"
    if unit:
        headline += f"{', and' if allowed_for else ''} counting each '{unit}' once"
    table = get.design(run.adata)
    explained = table[table["role"].isin([*_IN_MODEL, "unit", "alias"])]
    sentences = [f"The model is {run[_KEY]['formula']}."]
    if not run.options.design:
        sentences += [
            f"'{row.column}': {row.reason[0].lower()}{row.reason[1:]}"
            for row in explained[:4].itertuples()
        ]
    if repeats := run[_KEY]["repeats"]:
        headline = f"The stated design counts the samples of one '{repeats}' as replicates."
        advice = f"Unless they are independent, name '{repeats}' as `unit`."
        return Finding("design", "warning", headline, " ".join(sentences), advice=advice)
    advice = "" if run.options.design else _HOW_TO_CHANGE
    return Finding("design", "info", f"{headline}.", " ".join(sentences), advice=advice)


def _findings(run: Run) -> Iterator[Finding]:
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
    elif _KEY in run:
        yield _design_finding(run)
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


def _sections(run: Run) -> Iterator[Section]:
    if _KEY not in run:
        return
    text = (
        "Every test on this page uses one design. Labels are compared within the levels of a "
        "block or factor, and the samples of a unit count as one replicate. An alias says the same "
        f"as another column. {run.worded(_HOW_TO_CHANGE)}"
    )
    table = Table(
        _KEY, "The role of each column", get.design(run.adata)[["column", "role", "reason"]]
    )
    caption = "A label can be told from a block only through the levels that hold several classes."
    figure = Figure(_KEY, "Samples in the design", lambda: pl.design(run.adata), caption)
    has_classes = (get.design(run.adata).query("role == 'label'")["kind"] == "classes").any()
    parts: list[Figure | Table] = (
        [figure, table]
        if has_classes and (run[_KEY]["unit"] or run[_KEY]["terms"].shape[0] > 1)
        else [table]
    )
    yield Section(_KEY, "How the sheet was read", text, parts, folded=not run.options.label)


def _methods(run: Run) -> Iterator[str]:
    if _KEY in run and run.options.label:
        source = "as stated" if run.options.design else "as inferred from the sample sheet"
        unit = f", with '{unit}' as the unit of replication" if (unit := run[_KEY]["unit"]) else ""
        yield f"The design was {run[_KEY]['formula']}, {source}{unit}."


MODULE = Module(
    question="design",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
)
