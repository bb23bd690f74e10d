"""What was lost or in doubt when the files were read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from exprmap.report._parts import Finding, Module
from exprmap.report._run import Run

_MAX_SHOWN = 6
_SUMS = {
    "lengthScaledTPM": "Transcripts were summed to genes as counts corrected for length, as by "
    "tximport's lengthScaledTPM.",
    "counts": "Transcripts' counts were summed to genes, without a correction for length.",
}


def _source(run: Run) -> Mapping[str, Any]:
    source = run.adata.uns.get("source")
    return source if isinstance(source, Mapping) else {}


def _findings(run: Run) -> Iterator[Finding]:
    source = _source(run)
    warnings, notes = (str(source.get(key, "")).splitlines() for key in ("warnings", "notes"))
    messages = [*warnings, *notes]
    detail = " ".join(messages[:_MAX_SHOWN])
    if "loading" in run["report"]:
        # A command has read the data, and each option of `read` is one of its flags.
        detail = re.sub(r"`(\w+)`", lambda name: "--" + name[1].replace("_", "-"), detail)
    if len(messages) > _MAX_SHOWN:
        detail += f" The data's 'source' entry lists {len(messages) - _MAX_SHOWN} more."
    if warnings:
        yield Finding(
            "reading",
            "warning",
            "Some data was lost or in doubt when the files were read.",
            detail,
            advice="Check the files, and read them again if anything is amiss.",
        )
    elif notes:
        yield Finding("reading", "info", "The files were read whole, with remarks.", detail)


def _methods(run: Run) -> Iterator[str]:
    if sentence := _SUMS.get(_source(run).get("summed_as", "")):
        yield sentence


MODULE = Module(question="quality", findings=_findings, methods=_methods)
