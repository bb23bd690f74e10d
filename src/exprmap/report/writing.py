"""Writes the report, as one page or as a folder with its tables and figures."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap import io
from exprmap._axis import Axis, select, stored_params
from exprmap._axis.items import KEPT_VALUES
from exprmap._axis.results import free_name, mappings_of
from exprmap._provenance.record import ids_of, with_details
from exprmap._utils.atomic import atomic_path, check_writable
from exprmap._utils.forking import forked
from exprmap._utils.matrices import is_dask
from exprmap._utils.messages import inform, stopwatch
from exprmap._utils.sharing import values_unchanged
from exprmap.report._analysis import analyze, current
from exprmap.report._content import Content
from exprmap.report._parts import Figure, Map, Table
from exprmap.report._privacy import shareable
from exprmap.report._render.page import page_writer
from exprmap.report._render.summaries import console_text, multiqc_section
from exprmap.report._result_folder import check_folder, replacing_result
from exprmap.report._run import Run


def save(
    adata: AnnData, folder: str | os.PathLike[str], *, force: bool = False, figures: bool = True
) -> Path:
    """Write the report, the results, the tables and the figures of an analysis to a folder.

    Parameters
    ----------
    adata
        What :func:`exprmap.report.analyze` returned. If it has changed since, it is analysed again.
    folder
        Where to write; it is made if need be. Other files in it are left alone.
    force
        Replace an earlier result there.
    figures
        Draw the figures. Without them, the page has the verdicts, the explorer and the tables.

    Returns
    -------
    pathlib.Path
        The path of ``report.html``. Beside it are ``findings.json``, ``result.h5ad``,
        ``samples.tsv``, ``genes.tsv``, ``tables/``, and ``figures/`` as PNG and PDF. Of values that
        were left on disk, ``result.h5ad`` holds only those of the genes in use.

    See Also
    --------
    exprmap.report.analyze : Run the standard analysis.
    exprmap.report.write : Write the report as one page.
    """
    folder = Path(folder).expanduser()
    write_folder(adata, folder, force=force, figures=figures)
    return folder / "report.html"


@values_unchanged()
def write_folder(
    adata: AnnData,
    folder: Path,
    *,
    force: bool,
    inputs: Iterable[str | Path | None] = (),
    figures: bool = True,
    n_processes: int = 0,
    tell: Callable[[str], object] | None = None,
) -> None:
    """Do the work of ``save``, sparing ``inputs``. ``tell`` first gets the findings as text."""
    check_folder(folder, force=force, inputs=inputs)
    run = current(adata)
    shared, notes = shareable(run)
    with replacing_result(folder, force=force, inputs=inputs) as draft, ExitStack() as forks:
        saved = forks.enter_context(_saving(shared, draft / "result.h5ad", n_processes))
        content = Content.of(shared)
        if tell:
            tell(console_text(content))
        content = content if figures else content.without_figures()
        drawn = forks.enter_context(_drawing(content, n_processes))
        with stopwatch("tables"):
            _write_tables(run, content, draft)
        verdicts = {"findings": content.finding_records(), "exprmap_mqc": multiqc_section(content)}
        for name, records in verdicts.items():
            text = json.dumps(records, indent=2, ensure_ascii=False)
            (draft / f"{name}.json").write_bytes(f"{text}\n".encode())
        with stopwatch("page"):
            page = page_writer(content, notes)
        saved()
        pictures = drawn()
        (draft / "report.html").write_bytes(page(pictures=pictures).encode())
        for name, picture in pictures.items():
            (draft / "figures").mkdir(exist_ok=True)
            for suffix, file in picture.files.items():
                (draft / f"figures/{name}.{suffix}").write_bytes(file)


def _saving(run: Run, path: Path, n_processes: int) -> AbstractContextManager[Callable[[], Any]]:
    """Begin to write the results. A fork cannot share the open file of values left on disk."""
    if any(map(is_dask, (run.adata.X, *run.adata.layers.values()))):
        return nullcontext(lambda: io.write(_without_values(run), path))
    return forked(partial(io.write, run.adata), [path], n_processes)


def _write_tables(run: Run, content: Content, draft: Path) -> None:
    maps = content.every(Map)
    tables = {"samples": _item_table(run, maps, "obs"), "genes": _item_table(run, maps, "var")}
    tables |= {f"tables/{table.name}": table.frame for table in content.every(Table)}
    for name, frame in tables.items():
        (draft / name).parent.mkdir(exist_ok=True)
        io.write_table(frame, draft / f"{name}.tsv", index=False)


def _item_table(run: Run, maps: Iterable[Map], axis: Axis) -> pd.DataFrame:
    """Return ``obs`` or ``var``, with the items' names and places on the maps."""
    items = select(run.adata, axis=axis, layer=run.state.source)
    table = with_details(run.adata, axis).copy()
    for basis in (each.basis for each in maps if each.axis == axis):
        for column, values in zip((f"{basis}_1", f"{basis}_2"), items.coords(basis).T, strict=True):
            table = table.rename(columns={column: free_name(f"{column}_original", table)})
            table[column] = values
    heading = items.noun
    while heading in table:
        heading += "_id"
    return table.rename_axis(heading).reset_index()


def _without_values(run: Run) -> AnnData:
    """Keep, of values that were left on disk, only those of the genes in use."""
    adata, items = run.adata, select(run.adata, **run.where).unmasked()
    slots = mappings_of(adata)
    genes = items.features if run.state.genes else items.features[:0]
    values = items.blocks().part(columns=slice(len(genes))).load(np.float32)
    slots["obsm"][KEPT_VALUES] = values.astype(np.float32, copy=False)
    file = adata.uns.get("source", {}).get("file")
    slots["uns"][KEPT_VALUES] = {
        "source": f"'{file}'" if file else "the original table",
        "layer": items.layer or "X",
        "gene_ids": ids_of(adata, "var")[genes],
        "left_out": np.array(list(slots.pop("layers")), object),
    }
    return AnnData(obs=adata.obs, var=adata.var, **slots)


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

    See Also
    --------
    exprmap.report.analyze : Run the standard analysis.
    exprmap.report.save : Write the report, tables and figures to a folder.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"`path` must end in .html, unlike '{path}'. report.save writes a folder.")
    if check_writable(path).exists() and not force:
        raise FileExistsError(f"'{path}' exists. Choose another name, or replace it with `force`.")
    if options or not stored_params(select(adata).adata, "report"):
        adata = analyze(adata, **options)
    run = current(adata)
    shared, notes = shareable(run)
    content = Content.of(shared)
    with _drawing(content) as pictures:
        page = page_writer(content, notes)(pictures=pictures())
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return run.adata


def _drawing(content: Content, n_processes: int = 0) -> AbstractContextManager[Callable[[], Any]]:
    """Begin to draw. Without figures, matplotlib need not be imported."""
    if not content.every(Figure):
        return nullcontext(dict)
    from exprmap.report._render.figures import drawing

    inform("Drawing the figures and writing the report.")
    return drawing(content.every(Figure), n_processes)
