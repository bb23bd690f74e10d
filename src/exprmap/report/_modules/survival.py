"""Whether the labels and the clusters differ in survival."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from exprmap import get, pl, tl
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap._design.outcomes import survival_pairs
from exprmap._utils.messages import counted
from exprmap.core.stats.significance import ALPHA
from exprmap.report._parts import Figure, Finding, Module, Section, Table
from exprmap.report._run import Run

_CLUSTERS = "survival_of_clusters"
# With fewer events, the log-rank test's p-value is not to be trusted.
_MIN_EVENTS = 10


def _steps(run: Run) -> None:
    if not (pairs := survival_pairs(Sheet(select(run.adata, **run.where)))):
        return
    labels = [label for label in run.state.labels if label not in pairs[0]]
    groupings = {f"survival_{k + 1}" if k else "survival": name for k, name in enumerate(labels)}
    if run.state.clusters:
        groupings[_CLUSTERS if labels else "survival"] = run.state.clusters
    elif not labels:
        run.skip("survival", "There is neither a label with groups nor a clustering to compare.")
    for key, name in groupings.items():
        options = {"unit": run.options.unit, "mask_obs": run.state.samples, "key_added": key}
        run.attempt(key, tl.survival, name, *pairs[0], what=f"survival by '{name}'", **options)


def _keys(run: Run) -> list[str]:
    return [step.name for step in run.steps if step.name.startswith("survival") and step.code]


def _groups(run: Run, key: str) -> str:
    name = run[key]["params"]["groupby"]
    return "the clusters" if name == run.state.clusters else f"the groups of '{name}'"


def _evidence(run: Run, key: str) -> str:
    table, result = get.survival(run.adata, key), run[key]
    text = (
        f"For {_groups(run, key)}, the log-rank test gives p = {result['p_value']:.2g} on "
        f"{counted(table['n'].sum(), 'patient')} with {counted(table['n_events'].sum(), 'event')}."
    )
    if result["n_divided"]:
        text += f" It leaves out {result['n_divided']:,} whose samples are evenly divided."
    # Without a difference overall, the best of several ratios would mislead.
    shown = (
        table.dropna(subset="p_value")
        if len(table) == 2 or result["p_value"] <= ALPHA
        else table[:0]
    )
    for row in shown.nsmallest(1, "p_value").itertuples():
        text += (
            f" The hazard of '{row.group}' is {row.hazard_ratio:.2f} times that of "
            f"'{result['params']['reference']}' (95% interval {row.low:.2f} to {row.high:.2f})."
        )
    return text


def _findings(run: Run) -> Iterator[Finding]:
    if not (keys := [key for key in _keys(run) if run[key]["p_value"] >= 0]):
        return
    used = run[keys[0]]["params"]
    enough = [key for key in keys if run[key]["table"]["n_events"].sum() >= _MIN_EVENTS]
    clear = [key for key in enough if run[key]["p_value"] <= ALPHA / len(keys)]
    between = f" {'and' if clear else 'or'} between ".join(
        _groups(run, key) for key in clear or keys
    )
    headline = f"Survival {'differs' if clear else 'shows no clear difference'} between {between}."
    detail = [f"The time is '{used['time']}', and the event '{used['event']}'."]
    if used["unit"]:
        detail.append(f"Each '{used['unit']}' counts once.")
    yield Finding(
        "survival",
        "ok" if clear else "info",
        headline if enough else "There are too few events to compare survival.",
        " ".join([*detail, *(_evidence(run, key) for key in keys)]),
        advice="" if run.options.survival else "Name another time and event with `survival`.",
    )


def _sections(run: Run) -> Iterator[Section]:
    parts: list[Figure | Table] = []
    headings = {"n": "Patients", "n_events": "Events", "low": "95% from", "high": "To"}
    for key in _keys(run):
        title, curves = (
            f"Survival of {_groups(run, key)}",
            get.survival(run.adata, key, part="curves"),
        )
        parts += [
            Figure(
                key,
                title,
                partial(pl.survival, run.adata, key),
                "Each step down is an event, and each dot a censored patient.",
            ),
            Table(key, title, get.survival(run.adata, key), headings=headings),
            Table(f"{key}_curves", f"{title}, at each time", curves, on_page=False),
        ]
    if parts:
        text = (
            "Each curve is the share of patients without the event so far, and a dot is the end of "
            "a follow-up. Nothing else, such as age or stage, is allowed for."
        )
        yield Section("survival", "Survival", text, parts)


def _methods(run: Run) -> Iterator[str]:
    if _keys(run):
        yield (
            "Survival was compared by Kaplan-Meier curves, the log-rank test and Cox's model with "
            "Efron's ties, in statsmodels, with one row for each patient."
        )


MODULE = Module(
    needs=["clusters"],
    question="groups",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
)
