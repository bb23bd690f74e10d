"""Whether the sex genes agree with the sheet, and between the samples of one subject."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap import get
from exprmap._utils.messages import counted
from exprmap.report._modules._wording import named
from exprmap.report._parts import Column, ExplorerPart, Finding, Module
from exprmap.report._run import Run

# What each flag of tl.sample_qc says of a sample.
SEX_FAULTS = {
    "sex": "of another sex than recorded",
    "mixed_sex": "a mixture of both sexes",
    "y_low": "low in Y genes for a male",
}
_MAX_EXPLAINED = 4
# Between two samples of one man, Y genes can differ this much in log2 only if one is not his.
_MAX_Y_LOSS = 6


def _is_y_low(obs: pd.DataFrame) -> pd.Series:
    # Release 0.2.0 stored no such column.
    return obs.get("qc_y_low", pd.Series(False, obs.index)).astype(bool)


def _subject_column(run: Run) -> str | None:
    design = run.adata.uns.get("design", {})
    if "table" not in design or "meaning" not in design["table"]:
        return None
    subjects = design["table"].query("meaning == 'subject' and role in ('unit', 'block')")
    return next(iter(subjects["column"]), None)


def _unlike_their_subject(run: Run, flagged: pd.Series) -> Iterator[tuple[str, str, str]]:
    """Name the samples of a subject's rarer sex, or all if neither is, unless already flagged."""
    if (column := _subject_column(run)) is None:
        return
    obs = run.obs[~run.obs.index.isin(flagged)]
    highest = obs["qc_y"].where(obs["qc_sex"] == "male").groupby(obs[column], observed=True)
    lacks_y = _is_y_low(obs) & (obs["qc_y"] < highest.transform("max") - _MAX_Y_LOSS)
    calls = obs["qc_sex"].astype(object).mask(lacks_y, "without Y")
    calls = calls[calls.isin(["female", "male", "without Y"])]
    for subject, own in calls.groupby(obs[column], observed=True):
        is_male = own == "male"
        if 0 < is_male.mean() < 1:
            is_odd = is_male.map(is_male.value_counts()) <= len(own) / 2
            for name, call in own[is_odd].items():
                yield str(name), "subject", f"{call}, unlike another sample of '{subject}'"


def _findings(run: Run) -> Iterator[Finding]:
    if "qc" not in run:
        return
    flags = get.sample_qc(run.adata, "qc", part="flags")[["name", "check", "reason"]]
    flags = flags[flags["check"].isin(SEX_FAULTS)]
    rows = [*flags.itertuples(index=False), *_unlike_their_subject(run, flags["name"])]
    calls, n_low = run.obs["qc_sex"].value_counts(), int(_is_y_low(run.obs).sum())
    if rows:
        yield _alarm(*zip(*rows, strict=True))
    elif calls.sum():
        counts = " and ".join(f"{n:,} {sex}" for sex, n in calls.items() if n)
        others = {
            "low in Y and without XIST": n_low,
            "unclear": run.n_samples - calls.sum() - n_low,
        }
        detail = "".join(f", {n:,} {what}" for what, n in others.items() if n)
        detail = f"The sex genes say {counts}{detail}."
        if n_agreed := run["qc"].get("n_sex_agreed"):
            where = f" in {n_agreed:,} of {counted(run.n_samples, 'sample')}"
            where = "" if n_agreed == run.n_samples else where
            headline = f"The sex genes agree with the sheet{where}."
            yield Finding("sex", "ok", headline, detail, section="quality")
        else:
            yield Finding("sex", "info", detail, section="quality")


def _alarm(names: tuple[str, ...], checks: tuple[str, ...], reasons: tuple[str, ...]) -> Finding:
    faults = SEX_FAULTS | {"subject": "of another sex than other samples of the subject"}
    who = named(names) if len(names) <= 3 else counted(len(names), "sample")
    fault = " or ".join(faults[check] for check in dict.fromkeys(checks))
    lines = [f"'{name}': {reason}." for name, reason in zip(names, reasons, strict=True)]
    if len(lines) > _MAX_EXPLAINED:
        lines[_MAX_EXPLAINED:] = ["The table has the rest."]
    advice = "Check the sheet, and look for a swap or a contamination."
    if "y_low" in checks:
        advice += " Tumours and cell lines often lose the Y, so low Y genes alone prove no mistake."
    return Finding(
        "sex",
        "warning" if set(checks) == {"y_low"} else "problem",
        f"{who} {'seem' if len(names) > 1 else 'seems'} to be {fault}.",
        " ".join(lines),
        advice=advice,
        samples=list(names),
        section="quality",
    )


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if "qc" in run and run.adata.obs["qc_sex"].nunique() > 1:
        yield Column("qc_sex", "Sex, by expression")


def _methods(run: Run) -> Iterator[str]:
    if "qc" in run and run.adata.obs["qc_sex"].notna().any():
        yield "Sex was read from the levels of XIST and of genes on the Y chromosome."


MODULE = Module(
    needs=["quality"], question="quality", findings=_findings, explorer=_explorer, methods=_methods
)
