"""Samples that look like another class than their label says."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, listed
from exprmap.report._modules._wording import MAX_NAMED
from exprmap.report._parts import ExplorerPart, Figure, Finding, Mark, Module, Section, Table
from exprmap.report._run import Run

# Classes this many standard deviations apart hardly overlap, so a sample in the other is no tail.
_DISTINCT = 4
_COLUMNS = ["name", "label", "suggested", "swapped_with", "score", "evidence"]
_HEADINGS = {"name": "Sample", "label": "Labelled", "suggested": "Looks like"}


def _keys(run: Run) -> dict[str, str]:
    """Name each label's result. Users' names may hold what a key cannot."""
    return {
        label: f"outlier_{k + 1}" if k else "outlier" for k, label in enumerate(run.state.labels)
    }


def _done(run: Run) -> dict[str, str]:
    return {label: key for label, key in _keys(run).items() if key in run}


def _steps(run: Run) -> None:
    for label, key in _keys(run).items():
        what = f"the search for wrong labels in '{label}'"
        added = None if key == "outlier" else key
        run.attempt(key, tl.outliers, label, what=what, key_added=added, **run.where_unfitted)


def _who(names: np.ndarray) -> str:
    return f"'{names[0]}'" if len(names) == 1 else counted(len(names), "sample")


def _finding(run: Run, label: str, key: str) -> Finding:
    name = "mislabelled" if key == "outlier" else f"mislabelled:{label}"
    which = f" in '{label}'" * (len(run.state.labels) > 1)
    if key not in run or run.adata.obs[key].isna().all():
        reason = run[key]["note"] if key in run else run.skipped.get(key, "")
        return Finding(name, "info", f"Wrong labels{which} could not be looked for.", reason)
    flagged = get.outliers(run.adata, key)
    flagged = flagged.sort_values("separation", key=lambda s: s < _DISTINCT, kind="stable")
    if flagged.empty:
        headline = f"No sample looks mislabelled{which}"
        if n_unjudged := int(run.obs[key].isna().sum()):
            headline += f", though {n_unjudged:,} could not be judged"
        return Finding(name, "ok", f"{headline}.", run[key]["note"])

    names, partners = flagged["name"].tolist(), flagged["swapped_with"].dropna().tolist()
    cases = [
        f"'{row.name}' is labelled '{row.label}' and looks like '{row.suggested}'"
        + f", as if swapped with '{row.swapped_with}'" * (row.name in partners and len(names) > 2)
        for row in flagged.head(MAX_NAMED).itertuples()
    ]
    detail = f"{'; '.join(cases)}{'; the table has the rest' * (len(names) > MAX_NAMED)}."
    advice = (
        "Check your records. Then correct the sheet, or leave the sample out by `exclude`, and run "
        "again: the other findings use the labels as given."
    )
    clear, close = np.split(names, [(flagged["separation"] >= _DISTINCT).sum()])
    like = f"{_who(close)} {'looks' if len(close) == 1 else 'look'} more like another class"
    if len(names) == len(partners) == 2:
        headline = f"2 samples look swapped{which}: '{names[0]}' and '{names[1]}'."
    elif len(clear):
        headline = f"{_who(clear)} may be mislabelled{which}."
        if len(close):
            headline = f"{headline[:-1]}, and {like}."
            detail += " The latter lie in classes that overlap, so they can be biology."
    else:
        detail += " These classes overlap, so that can be biology and no mistake."
        return Finding(name, "warning", f"{like}{which}.", detail, advice=advice, samples=names)
    return Finding(name, "problem", headline, detail, advice=advice, samples=names)


def _findings(run: Run) -> Iterator[Finding]:
    return (replace(_finding(run, label, key), leads=True) for label, key in _keys(run).items())


def _sections(run: Run) -> Iterator[Section]:
    parts: list[Figure | Table] = []
    for label, key in _done(run).items():
        name, flagged = key.replace("outlier", "outliers"), get.outliers(run.adata, key)
        ranked = get.outliers(run.adata, key, part="all")
        if len(flagged) or (
            not run.is_experiment and (ranked["verdict"] == "between classes").any()
        ):
            caption = "Only samples beyond the dotted line can be flagged."
            draw = partial(pl.outliers, run.adata, key)
            parts.append(Figure(name, f"How well each sample fits its '{label}'", draw, caption))
        parts += [
            Table(name, f"Doubts about '{label}'", flagged[_COLUMNS], headings=_HEADINGS),
            Table(
                f"{name}_ranking",
                f"All samples, by the doubt about their '{label}'",
                ranked[["name", "label", "verdict", "suggested", "score"]],
                "A score above 0 means that another class fits better than its own.",
                _HEADINGS,
                on_page=flagged.empty,
            ),
        ]
    if parts:
        text = (
            "Each sample's label is predicted from the other samples. It is flagged if it clearly "
            "belongs to another class, and not if it lies between two classes or is unlike all."
        )
        is_clean = not any(run.obs[key].any() for key in _done(run).values())
        yield Section("mislabelled", "Labels", text, parts, folded=is_clean)


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    for key in _done(run).values():
        for row in get.outliers(run.adata, key).itertuples():
            swap = f", as if swapped with '{row.swapped_with}'" * isinstance(row.swapped_with, str)
            yield Mark(row.name, f"Looks like '{row.suggested}'{swap}")


def _methods(run: Run) -> Iterator[str]:
    if done := _done(run):
        yield (
            f"To find wrong labels, {listed(done)} was predicted for each sample by ridge "
            "regression on the other samples. Between small classes every exchange of two labels "
            "was tried too, and the best was judged by a rotation test, allowing for the search."
        )


MODULE = Module(
    needs=["duplicates"],
    question="labels",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
)
