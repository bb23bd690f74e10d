"""The findings as custom content for MultiQC."""

from __future__ import annotations

import pandas as pd

from exprmap.report._content import Content
from exprmap.report._render.page import STATUS_WORDS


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
