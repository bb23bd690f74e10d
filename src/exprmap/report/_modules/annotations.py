"""Which annotations the groups of samples follow, and whether they differ in survival."""

from __future__ import annotations

from functools import partial

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap._design.sheet import survival_pairs
from exprmap._utils.messages import counted
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._common import keys_of, paragraph, whose
from exprmap.report._parts import Figure, Finding, Method, Module, Parts, Section, Table
from exprmap.report._run import Run

# With fewer events, the log-rank test's p-value is not to be trusted.
_MIN_EVENTS = 10
_HEADINGS = {"n": "Patients", "n_events": "Events", "low": "95% from", "high": "To"}


def _steps(run: Run) -> None:
    groups = run.state.clusters or "minigroup"
    if groups in run and run.obs[groups].nunique() > 1 and run.annotations("obs"):
        if run.label:
            what = "the search for labels in the groups"
            run.attempt("enrichment", tl.enrichment, groups, run.label, what=what)
        what = "the comparison of the groups with annotations"
        run.attempt("associations", tl.associations, groups, what=what)
    if pairs := survival_pairs(Sheet(select(run.adata, **run.where))):
        _compare_survival(run, *pairs[0])


def _compare_survival(run: Run, time: str, event: str) -> None:
    labels = [label for label in run.state.labels if label not in (time, event)]
    groupings = {f"survival_{k + 1}" if k else "survival": name for k, name in enumerate(labels)}
    if run.state.clusters:
        groupings["survival_of_clusters" if labels else "survival"] = run.state.clusters
    elif not labels:
        run.skip("survival", "There is neither a label with groups nor a clustering to compare.")
    for key, name in groupings.items():
        options = {"unit": run.options.unit, "mask_obs": run.state.samples, "key_added": key}
        run.attempt(key, tl.survival, name, time, event, what=f"survival by '{name}'", **options)


def _groups(run: Run, key: str) -> str:
    return f"the {whose(run, run[key]['params']['groupby'])}"


def _log_rank(run: Run, key: str, table: pd.DataFrame) -> str:
    result = run[key]
    text = (
        f"For {_groups(run, key)}, the log-rank test gives p = {result['p_value']:.2g} on "
        f"{counted(table['n'].sum(), 'patient')} with {counted(table['n_events'].sum(), 'event')}."
    )
    if result["n_divided"]:
        text += f" It leaves out {result['n_divided']:,} whose samples are evenly divided."
    # Without a difference overall, the best of several ratios would mislead.
    if table["p_value"].count() and (len(table) == 2 or result["p_value"] <= ALPHA):
        row = table.loc[table["p_value"].idxmin()]
        text += (
            f" The hazard of '{row.group}' is {row.hazard_ratio:.2f} times that of "
            f"'{result['params']['reference']}' (95% interval {row.low:.2f} to {row.high:.2f})."
        )
    return text


def _survival_finding(run: Run, tables: dict[str, pd.DataFrame]) -> Finding:
    used = run[next(iter(tables))]["params"]
    enough = [key for key, table in tables.items() if table["n_events"].sum() >= _MIN_EVENTS]
    clear = [key for key in enough if run[key]["p_value"] <= ALPHA / len(tables)]
    between = f" {'and' if clear else 'or'} between ".join(
        _groups(run, key) for key in clear or tables
    )
    headline = f"Survival {'differs' if clear else 'shows no clear difference'} between {between}."
    return Finding(
        "survival",
        "ok" if clear else "info",
        headline if enough else "There are too few events to compare survival.",
        paragraph(
            f"The time is '{used['time']}', and the event '{used['event']}'.",
            f"Each '{used['unit']}' counts once." if used["unit"] else "",
            *(_log_rank(run, key, table) for key, table in tables.items()),
        ),
        advice="" if run.options.survival else "Name another time and event with `survival`.",
    )


def _survival(run: Run) -> Parts:
    if not (keys := keys_of(run, "survival")):
        return
    yield Section(
        "survival",
        "Survival",
        "Each curve is the share of patients without the event so far, and a dot is the end of "
        "a follow-up. Nothing else, such as age or stage, is allowed for.",
    )
    tables = {key: get.survival(run.adata, key) for key in keys}
    if tested := {key: table for key, table in tables.items() if run[key]["p_value"] >= 0}:
        yield _survival_finding(run, tested)
    for key, table in tables.items():
        title = f"Survival of {_groups(run, key)}"
        caption = "Each step down is an event, and each dot a censored patient."
        yield Figure(key, title, partial(pl.survival, run.adata, key), caption)
        yield Table(key, title, table, headings=_HEADINGS)
        curves = get.survival(run.adata, key, part="curves")
        yield Table(f"{key}_curves", f"{title}, at each time", curves, on_page=False)
    yield Method(
        "Survival was compared by Kaplan-Meier curves, the log-rank test and Cox's model with "
        "Efron's ties, in statsmodels, with one row for each patient."
    )


def _associations(run: Run) -> Parts:
    yield Section(
        "annotations",
        "Groups and annotations",
        f"How strongly the {'clusters' if run.state.clusters else 'mini-groups'} follow each "
        "annotation, from 0 for chance to 1. A technical one near the top points to a batch "
        "effect.",
        folded=True,
    )
    if "associations" in run:
        table = get.associations(run.adata, "associations")
        if len(table) > 1 and run.state.clusters and not run.is_experiment:
            yield Figure(
                "associations",
                "What the groups follow",
                lambda: pl.associations(run.adata, "associations"),
                "A longer bar is an annotation that the groups follow more closely.",
            )
        yield Table("associations", "Annotations", table, headings={"note": None})
    if "enrichment" in run:
        table = get.enrichment(run.adata, "enrichment").drop(columns=["share", "misplaced"])
        yield Table("enrichment", "Labels in each group", table[table["overlap"] > 0])


MODULE = Module(
    needs=["clusters", "minigroups"],
    question="groups",
    steps=_steps,
    parts=[_associations, _survival],
)
