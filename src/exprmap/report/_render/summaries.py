"""The findings alone: as text for a terminal, and as custom content for MultiQC."""

from __future__ import annotations

import textwrap

import pandas as pd

from exprmap.report._content import Content

STATUS_WORDS = {"problem": "Problem", "warning": "Check", "ok": "Good", "info": "Note"}
_INDENT = " " * 11


def console_text(content: Content) -> str:
    """Write the page's first screen, with every detail unfolded."""
    wrapper = textwrap.TextWrapper(
        width=100,
        initial_indent=_INDENT,
        subsequent_indent=_INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )
    lines = ["", content.overall()]
    for question, findings in content.verdicts().items():
        lines += ["", question]
        for finding in findings:
            lines.append(f"  {STATUS_WORDS[finding.status]}".ljust(len(_INDENT)) + finding.headline)
            lines += wrapper.wrap(finding.detail)
            lines += wrapper.wrap(finding.advice and f"Next: {finding.advice}")
    return "\n".join(lines) + "\n"


def multiqc_section(content: Content) -> dict[str, str]:
    """Describe a section of HTML. MultiQC's own tables would run the markup in users' names."""
    rows = [(STATUS_WORDS[f.status], f.headline, f.advice) for f in content.findings]
    table = pd.DataFrame(rows, columns=["Status", "Finding", "Next"])
    return {
        "id": "exprmap",
        "section_name": "exprmap",
        "description": f"{content.overall()} The evidence is in exprmap's report.html.",
        "plot_type": "html",
        "data": table.to_html(index=False, border=0, justify="left", classes="table table-sm"),
    }
