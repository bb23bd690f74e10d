"""The ``run`` and ``demo`` commands: the standard analysis, saved as a folder."""

from __future__ import annotations

import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

import exprmap as em
from exprmap._utils.messages import inform
from exprmap.cli._arguments import Data, grid_shape, inputs_of, with_shared_options
from exprmap.report.options import Options, call_text

if TYPE_CHECKING:
    from anndata import AnnData


_Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
_Force = Annotated[bool, Option("--force", help="Replace an earlier result in that folder.")]
_Jobs = Annotated[int | None, Option("--jobs", help="Number of threads; all cores by default.")]

_MAX_MEASURES = 5


@with_shared_options
def run(
    data: Data,
    output: _Output,
    *,
    options: dict[str, Any],
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run the searches and passes on this Dask scheduler."),
    ] = None,
    figures: Annotated[bool, Option(help="Draw the figures, which takes some seconds.")] = True,
    force: _Force = False,
    reading: dict[str, Any],
) -> None:
    """Analyse an expression table, and write a report with its tables and figures."""
    from exprmap._utils.parallel import dask_scheduler, default_jobs
    from exprmap._utils.sharing import values_unchanged
    from exprmap.report.writing import check_folder

    inputs = [*inputs_of(data, reading), options["gene_sets"]]
    check_folder(output, force=force, inputs=inputs)
    options["grid"] = grid_shape(options["grid"])
    Options(**options).checked()
    with values_unchanged(), default_jobs(options["n_jobs"]):
        # The figures are drawn in forks, which could not share a client.
        with dask_scheduler(scheduler) if scheduler else nullcontext():
            adata, loading = _joined(data, reading, options) or _loaded(data, reading)
            analysed = em.report.analyze(adata, **options)
            # The result has its own copy, and the figures need the memory.
            del adata
        analysed.uns["report"]["loading"] = loading
        _finish(analysed, output, force, options["n_jobs"], inputs=inputs, figures=figures)


def _loaded(data: str | list[str], reading: dict[str, Any]) -> tuple[AnnData, str]:
    """Return the data, and the code that reads it."""
    from exprmap._utils.matrices import is_dask

    adata = em.datasets.load(data, **reading, lazy=True)
    return adata, _loading(data, reading | ({"lazy": True} if is_dask(adata.X) else {}))


def _joined(
    data: str | list[str], reading: dict[str, Any], options: dict[str, Any]
) -> tuple[AnnData, str] | None:
    """Do the same for several whole tables. Return nothing for one, or for samples' own files."""
    from exprmap.datasets.internal import is_accession
    from exprmap.io.internal import holds_several_samples

    if isinstance(data, str):
        return None
    sheets = [key for key in ("samples", "genes") if isinstance(reading.get(key), list)]
    are_whole = (is_accession(path) or holds_several_samples(path) for path in data)
    if not sheets and ("value_columns" in reading or not all(are_whole)):
        return None
    own = [reading | {key: reading[key][k] for key in sheets} for k in range(len(data))]
    tables = [em.datasets.load(path, **given) for path, given in zip(data, own, strict=True)]
    # A few headings that every file repeats, such as count and TPM, are one sample's measures.
    headings = {tuple(table.obs_names) for table in tables}
    if not sheets and len(headings) == 1 and tables[0].n_obs <= _MAX_MEASURES:
        inform(
            "The files have the same few headings, so each is read as one sample. If they are "
            "whole studies, name their samples apart, or give `samples` once for each file."
        )
        return None
    # The kind is that of the tables as read, and the analysis gets logarithms.
    kind, options["kind"] = options["kind"], "auto"
    code = call_text("em.pp.combine", f"[{', '.join(map(_loading, data, own))}]", kind=kind)
    return em.pp.combine(tables, kind=kind), code


def demo(
    output: _Output = Path("exprmap-demo"), n_jobs: _Jobs = None, force: _Force = False
) -> None:
    """Run the analysis on a bundled cohort: 189 samples of 7 human tissues."""
    from exprmap.report.writing import check_folder

    check_folder(output, force=force)
    analysed = em.report.analyze(em.datasets.tissues(), "tissue", n_jobs=n_jobs)
    analysed.uns["report"].update(title="Seven human tissues", loading="em.datasets.tissues()")
    _finish(analysed, output, force, n_jobs)


def _finish(analysed: AnnData, output: Path, force: bool, n_jobs: int | None, **how: Any) -> None:
    from exprmap._utils.forking import process_count
    from exprmap.report.writing import write_folder

    if how.get("figures", True):
        import matplotlib as mpl

        mpl.use("Agg")
    folder, n_processes = output.expanduser(), process_count(n_jobs)
    write_folder(analysed, folder, force=force, n_processes=n_processes, tell=echo, **how)
    echo(f"The report is {folder / 'report.html'}")


def _loading(data: str | list[str], reading: dict[str, Any]) -> str:
    """Write the call that reads the data, without the folders, which name their owner."""
    given = [data] if isinstance(data, str) else data
    paths = [Path(os.path.abspath(Path(path).expanduser())) for path in given]  # noqa: PTH100
    home = os.path.commonpath([path.parent for path in paths])
    names = [path.relative_to(home).as_posix() for path in paths]
    reader = "em.read" if paths[0].exists() else "em.datasets.load"
    sheets = {key: Path(reading[key]).name for key in {"samples", "genes", "tx2gene"} & {*reading}}
    return call_text(reader, repr(names[0] if isinstance(data, str) else names), **reading | sheets)
