"""Several studies in one table: how they were joined, and the quality of each by itself."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap import get, tl
from exprmap._utils.messages import counted
from exprmap.report._modules._wording import MAX_NAMED, named
from exprmap.report._parts import Finding, Module, Section, Status, Table
from exprmap.report._run import Run

_MIN_LEFT = 4


def _keys(run: Run) -> dict[str, str]:
    """Map the key of each study's quality control to the study."""
    studies = run.adata.obs[run.study].dropna().unique() if run.study else []
    return {f"qc_study{k + 1}": study for k, study in enumerate(studies)}


def _steps(run: Run) -> None:
    layer = "as_read" if "as_read" in run.adata.layers else run.state.source
    for key, study in _keys(run).items():
        if (mask := run.having(run.study, study)).any():
            where = {"layer": layer, "mask_obs": mask, "key_added": key}
            run.attempt(key, tl.sample_qc, run.label, what=f"quality control of '{study}'", **where)
    failed = _flags(run).query("failed")["name"].unique()
    if not run.options.keep_failed and run.n_samples - len(failed) >= _MIN_LEFT:
        run.leave_out(failed)


def _flags(run: Run) -> pd.DataFrame:
    tables = [get.sample_qc(run.adata, key, part="flags") for key in _keys(run) if key in run]
    if not tables:
        return pd.DataFrame({"name": [], "failed": pd.array([], bool), "reason": []})
    return pd.concat(tables).sort_values("failed", ascending=False)[["name", "failed", "reason"]]


def _joining(run: Run) -> str:
    studies = run["combine"]["table"].itertuples()
    return " ".join(f"'{one.study}' has {one.n_genes:,} genes. {one.transform}" for one in studies)


def _findings(run: Run) -> Iterator[Finding]:
    if not run.study:
        return
    headline = (
        f"{named(run['combine']['table']['study'])} were joined on "
        f"{counted(run.adata.n_vars, 'gene')}, by {run['combine']['matched_by']}."
    )
    yield Finding("studies", "info", headline, _joining(run))
    if not any(key in run for key in _keys(run)):
        return
    flags = _flags(run)
    names, failed = flags["name"].unique().tolist(), flags["name"][flags["failed"]].unique()
    status: Status = "problem" if len(failed) else "warning" if names else "ok"
    headline, advice = "No sample failed, or stands out within its study.", ""
    if len(failed):
        headline = f"{named(failed)} failed quality control."
        advice = "Failed samples are left out, unless `keep_failed` is set or too few would remain."
    elif names:
        headline = f"Within their studies, {counted(len(names), 'sample')} may be at fault."
        advice = "They stay in. Run again with `exclude`, and see whether your conclusions change."
    detail = " ".join(f"'{one.name}': {one.reason}." for one in flags[:MAX_NAMED].itertuples())
    yield Finding("quality", status, headline, detail, advice=advice, samples=names, leads=True)


def _sections(run: Run) -> Iterator[Section]:
    if run.study:
        text = "Each study was normalised and checked by itself, as each has its own scale."
        parts = [
            Table("studies", "Studies", run["combine"]["table"]),
            Table("quality_flags", "Flagged samples", _flags(run)),
        ]
        yield Section("studies", "Studies", text, parts)


def _methods(run: Run) -> Iterator[str]:
    if run.study:
        yield f"The studies were normalised one by one, and joined on their genes. {_joining(run)}"


MODULE = Module(
    needs=["design", "value_kind"],
    question="quality",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    methods=_methods,
)
