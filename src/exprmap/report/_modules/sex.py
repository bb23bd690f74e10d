"""Whether the sex genes agree with the sheet, and between the samples of one subject."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap._utils.messages import counted
from exprmap.report._modules._common import first_cases, who
from exprmap.report._modules.quality import SEX_FAULTS, flags_of
from exprmap.report._parts import Column, Finding, Method, Module, Parts, if_done
from exprmap.report._run import Run

_FAULTS = SEX_FAULTS | {"subject": "of another sex than other samples of the subject"}
_MAX_EXPLAINED = 4
# Between two samples of one man, Y genes can differ this much in log2 only if one is not his.
_MAX_Y_LOSS = 6


def _subject_columns(run: Run) -> list[str]:
    table = run.adata.uns.get("design", {}).get("table", {})
    if "meaning" not in table:
        return []
    return table.query("meaning == 'subject' and role in ('unit', 'block')")["column"].tolist()


def _unlike_their_subject(obs: pd.DataFrame, column: str) -> Iterator[tuple[str, str, str]]:
    """Name the samples of a subject's rarer sex, or all if neither is."""
    highest = obs["qc_y"].where(obs["qc_sex"] == "male").groupby(obs[column], observed=True)
    lacks_y = obs["qc_y_low"] & (obs["qc_y"] < highest.transform("max") - _MAX_Y_LOSS)
    calls = obs["qc_sex"].astype(object).mask(lacks_y, "without Y")
    calls = calls[calls.isin(["female", "male", "without Y"])]
    for subject, own in calls.groupby(obs[column], observed=True):
        is_male = own == "male"
        if 0 < is_male.mean() < 1:
            is_odd = is_male.map(is_male.value_counts()) <= len(own) / 2
            for name, call in own[is_odd].items():
                yield str(name), "subject", f"{call}, unlike another sample of '{subject}'"


def _alarm(rows: list[tuple[str, str, str]]) -> Finding:
    names, checks = [name for name, _, _ in rows], {check for _, check, _ in rows}
    headline = f"The sex genes raise doubts about {who(names)}."
    if len(checks) == 1:
        headline = f"{who(names)} {'seem' if names[1:] else 'seems'} to be {_FAULTS[min(checks)]}."
    advice = "Check the sheet, and look for a swap or a contamination."
    if "y_low" in checks:
        advice += " Tumours and cell lines often lose the Y, so low Y genes alone prove no mistake."
    return Finding(
        "sex",
        "warning" if checks == {"y_low"} else "problem",
        headline,
        first_cases((f"'{name}': {reason}." for name, _, reason in rows), _MAX_EXPLAINED),
        advice=advice,
        samples=names,
        section="quality",
    )


def _tally(run: Run, obs: pd.DataFrame) -> Finding:
    calls, n_low = obs["qc_sex"].value_counts(), obs["qc_y_low"].sum()
    others = {"low in Y and without XIST": n_low, "unclear": len(obs) - calls.sum() - n_low}
    counts = " and ".join(f"{n:,} {sex}" for sex, n in calls.items() if n)
    counts += "".join(f", {n:,} {what}" for what, n in others.items() if n)
    told, n_agreed = f"The sex genes say {counts}.", run["qc"].get("n_sex_agreed")
    if not n_agreed:
        return Finding("sex", "info", told, section="quality")
    where = "" if n_agreed == len(obs) else f" in {n_agreed:,} of {counted(len(obs), 'sample')}"
    headline = f"The sex genes agree with the sheet{where}."
    return Finding("sex", "ok", headline, told, section="quality")


@if_done("qc")
def _sex(run: Run) -> Parts:
    # Release 0.2.0 stored no such column.
    obs = run.obs.assign(qc_y_low=lambda obs: obs.get("qc_y_low", False)).astype({"qc_y_low": bool})
    flags = flags_of(run)[["name", "check", "reason"]]
    flags = flags[flags["check"].isin(SEX_FAULTS)]
    rows = list(flags.itertuples(index=False))
    for column in _subject_columns(run)[:1]:
        rows += _unlike_their_subject(obs[~obs.index.isin(flags["name"])], column)
    if rows:
        yield _alarm(rows)
    elif obs["qc_sex"].count():
        yield _tally(run, obs)
    n_sexes = run.adata.obs["qc_sex"].nunique()
    if n_sexes:
        yield Method("Sex was read from the levels of XIST and of genes on the Y chromosome.")
    if n_sexes > 1:
        yield Column("qc_sex", "Sex, by expression")


MODULE = Module(needs=["quality"], question="quality", parts=[_sex])
