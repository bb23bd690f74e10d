"""The strongest factor that nobody recorded, and whether it hides or mimics the label."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap.core.stats.hidden import best_split
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._wording import named, percent
from exprmap.report._modules.covariates import alone, measures
from exprmap.report._modules.design import with_role
from exprmap.report._parts import Figure, Finding, Module, Section, Table
from exprmap.report._run import Run

_KEY = "hidden_factors"
# In a larger cohort, the clusters say what the label leaves.
_MAX_SAMPLES = 3000
# An even spread of scores gives a cut that explains three quarters.
_CLEAR_SPLIT = 0.8
_MOST = 0.5
# The factor is fitted to the same values, so a change of verdict must be clear.
_CLEAR = ALPHA / 10


def _steps(run: Run) -> None:
    if run.options.label and "variance_explained" in run and run.n_samples <= _MAX_SAMPLES:
        where = run.where_unfitted | {"mask_var": None}
        run.attempt(_KEY, tl.hidden_factors, what="the search for hidden factors", **where)


def _sheet(run: Run) -> tuple[pd.DataFrame, str]:
    """Return the sample sheet with the factors added, and the formula that holds the first."""
    sheet = run.adata.obs[run.annotations("obs")]
    scores = get.hidden_factors(run.adata, _KEY, part="items").set_index("name")
    scores = scores.rename(columns=lambda name: run.free_name(name, sheet))
    sheet = sheet.join(scores).reset_index(names=run.free_name("sample", sheet))
    return sheet, run["design"]["formula"].replace("~", f"~ {scores.columns[0]} +", 1)


def _followed(run: Run, scores: pd.Series) -> str:
    """Name the measure, or the column outside the design, that explains most of a factor."""
    sheet = Sheet(select(run.adata, **run.where))
    known = {name: values.to_numpy() for name, values in measures(run).items()}
    for column in (sheet[name] for name in with_role(run, "unused") if name in sheet.names):
        if len(column.levels) > 1 and (
            column.kind == "quantity" or len(column.levels) < len(scores) / 2
        ):
            known[f"'{column.name}'"] = column.values
    tests = {name: alone(values, scores.to_numpy()[:, None]) for name, values in known.items()}
    clear = {
        name: p_value[0]
        for name, (share, p_value) in tests.items()
        if share[0] >= _MOST and p_value[0] <= ALPHA / len(tests)
    }
    return f"It goes with {min(clear, key=clear.__getitem__)}." if clear else ""


def _findings(run: Run) -> Iterator[Finding]:
    if _KEY not in run:
        return
    first, label = get.hidden_factors(run.adata, _KEY).iloc[0], run.options.label[0]
    if first["share"] <= first["share_by_chance"]:
        yield Finding("hidden_factor", "info", "No unrecorded factor stands out from the noise.")
        return
    scores = get.hidden_factors(run.adata, _KEY, part="items").set_index("name")["hidden_1"]
    known = scores.dropna()
    side, clarity = best_split(known.to_numpy())
    apart = known.index[side].tolist() if clarity >= _CLEAR_SPLIT else []
    which = f"It runs from '{known.idxmin()}' to '{known.idxmax()}', without a clear gap."
    if apart:
        which = f"It sets {named(apart)} apart from the rest."
    hint = f"Whole classes of genes suggest {first['cause']}." if first["cause"] else ""
    detail = [which, f"Its leading genes are {first['genes']}.", hint]
    detail.append(_followed(run, scores[run.obs.index]))

    table = get.variance_explained(run.adata, "variance_explained").set_index("annotation")
    shown, before, after = (
        table["p_value"].get(label, float("nan")),
        run[_KEY]["p_value"],
        first["label_p_value"],
    )
    effect = ""
    # What one sample does to a verdict is a matter of its quality.
    if side.sum() > 1 and min(shown, before) > ALPHA and after <= _CLEAR:
        effect = f", and hides the effect of '{label}'"
    elif max(shown, before) <= ALPHA < after and first["label_overlap"] >= _MOST:
        effect = f", and could be the cause of the effect of '{label}'"
    if effect:
        detail.append(f"Allowing for it takes the label from p = {before:.2g} to p = {after:.2g}.")
    formula = shlex.quote(_sheet(run)[1])
    unit = f" and `unit` {shlex.quote(name)}" if (name := run["design"]["unit"]) else ""
    yield Finding(
        "hidden_factor",
        "warning" if effect else "info",
        f"A factor outside the design holds {percent(first['share'])} of the variance{effect}.",
        " ".join(filter(None, detail)),
        advice="Nothing here was adjusted for it. If it is no part of the biology, read "
        f"tables/hidden_factors_sheet.tsv as `samples`, with `design` {formula}{unit}. "
        "DESeq2 takes the same sheet and formula.",
        samples=apart,
    )


def _sections(run: Run) -> Iterator[Section]:
    if _KEY not in run:
        return
    text = (
        "What the design leaves unexplained often has a common cause, such as the day of "
        "extraction or the mix of cells. Nearly every study has such a factor. Shares are those "
        "of the variance in the strongest genes."
    )
    headings = {
        "share_by_chance": "By chance",
        "cause": "Its genes suggest",
        "label_overlap": "Share of the label's effect like it",
        "label_p_value": "Label's p, allowing for it",
    }
    parts: list[Figure | Table] = [
        Figure(
            _KEY,
            "The strongest hidden factor",
            lambda: pl.hidden_factors(run.adata, _KEY),
            "The samples in the factor's order. A gap between them suggests a batch.",
        ),
        Table(_KEY, "Hidden factors", get.hidden_factors(run.adata, _KEY), headings=headings),
        Table(f"{_KEY}_sheet", "The sheet with the hidden factors", _sheet(run)[0], on_page=False),
    ]
    yield Section(_KEY, "Factors that nobody recorded", text, parts, folded=True)


def _methods(run: Run) -> Iterator[str]:
    if _KEY in run:
        yield "Unrecorded factors were sought in the design's residuals, and not adjusted for."


MODULE = Module(
    needs=["effects"],
    question="design",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
)
