"""The report as a single file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exprmap._axis import select, stored_params
from exprmap._utils.atomic import atomic_path, check_writable
from exprmap._utils.messages import inform
from exprmap._utils.sharing import values_unchanged
from exprmap.report._analysis import analyze, current
from exprmap.report._content import Content
from exprmap.report._parts import Figure
from exprmap.report._render.figures import drawing
from exprmap.report._render.page import render_page
from exprmap.report._run import Run
from exprmap.report._shareable import shareable

if TYPE_CHECKING:
    from anndata import AnnData


@values_unchanged()
def write(
    adata: AnnData,
    path: str | os.PathLike[str] = "report.html",
    *,
    force: bool = False,
    **options: Any,
) -> AnnData:
    """Run the standard analysis and write its report: one HTML file that works offline.

    ``exprmap.report(adata, path, ...)`` is this function.

    Parameters
    ----------
    adata
        Samples x genes. It is not changed. What :func:`analyze` returned is reported as it is,
        unless options are given. If it has changed since, it is analysed again with its options.
    path
        The ``.html`` file to write. :func:`save` writes a folder with tables and figures too.
    force
        Replace the file if it exists.
    **options
        The arguments of :func:`analyze`, such as ``label``.

    Returns
    -------
    AnnData
        The data with all results.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"`path` must end in .html, unlike '{path}'. report.save writes a folder.")
    if check_writable(path).exists() and not force:
        raise FileExistsError(f"'{path}' exists. Choose another name, or replace it with `force`.")
    if options or not stored_params(select(adata).adata, "report"):
        adata = analyze(adata, **options)
    run = current(adata)
    content, notes = shareable_content(run)
    with drawing(content.every(Figure)) as pictures:
        page = render_page(content, pictures(), notes)
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return run.adata


def shareable_content(run: Run) -> tuple[Content, list[str]]:
    """Return what may be shared of an analysis, and notes on what was withheld."""
    shared = shareable(run)
    for notice in shared.notices():
        inform(notice)
    inform("Drawing the figures and writing the report.")
    return Content.of(shared.run), shared.notes()
