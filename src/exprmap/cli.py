"""The ``exprmap`` command. Each subcommand imports the analysis only when it runs."""

from __future__ import annotations

import atexit
import functools
import gc
import inspect
import logging
import math
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Exit, Option, Typer, echo
from typer.main import get_command

import exprmap as em
from exprmap._utils.atomic import check_writable, input_paths, is_among
from exprmap._utils.messages import ExprmapWarning, counted, inform, logger, suggestion
from exprmap._utils.signals import stoppable
from exprmap.report.options import Options, call_text, flags

if TYPE_CHECKING:
    from anndata import AnnData

    from exprmap._axis import Axis, Items

# Python's last garbage collections would take most of the time between Ctrl-C and the prompt.
atexit.register(gc.freeze)

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_READING: dict[str, tuple[type, str, str]] = {
    "samples": (list[str], "SHEET", "A table of sample annotation, or a CLS file."),
    "genes": (
        list[str],
        "SHEET",
        "A table of gene annotation, a GTF or GFF3 file, or a GEO platform.",
    ),
    "tx2gene": (str, "FILE", "A table, GTF or GFF3 file that gives each transcript's gene."),
    "length_correction": (
        bool,
        "",
        "Correct genes' sums for length (the default). Turn it off for 3'-tag data.",
    ),
    "genes_in": (str, "rows|columns", "Where a table has its genes. [default: rows]"),
    "platform": (str, "GPL", "The platform to use, of a GEO series with several."),
    "worksheet": (str, "NAME", "The worksheet to use, of a workbook with several tables."),
    "annotation": (list[str], "COLUMN", "A column that holds no measurements. Repeatable."),
    "value_columns": (list[str], "COLUMN", "A column or pattern of the measurements. Repeatable."),
    "missing": (list[str], "TEXT", "A further spelling of a missing value. Repeatable."),
    "keep_controls": (bool, "", "Keep control probes, and MaxQuant's decoys and contaminants."),
    "header": (int, "LINE", "The line that holds the headings."),
    "sep": (str, "CHARACTER", "What separates the cells; \\t is a tab."),
    "decimal": (str, ".|,", "The decimal mark."),
    "encoding": (str, "NAME", "The text encoding, if not UTF-8, UTF-16 or Windows-1252."),
}
_Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="An expression file, a folder or list with one file for each sample, "
        "or a GEO accession such as GDS3257. Several whole tables are run as studies.",
    ),
]
_Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
_Force = Annotated[bool, Option("--force", help="Replace an earlier result in that folder.")]
_Jobs = Annotated[int | None, Option("--jobs", help="Number of threads; all cores by default.")]

_TENX_PARTS = ("*genes.tsv*", "*features.tsv*", "*barcodes.tsv*")
_MAX_MEASURES = 5
# Also under their names in AnnData and SelTag.
_AXES = {"genes": "var", "var": "var", "samples": "obs", "fields": "obs", "obs": "obs"}
_BREAKS_THE_TABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. A user's mistake ends in one line and exit status 1."""
    if hasattr(sys.stdout, "reconfigure"):
        # Windows would write redirected output in a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The tools keep BLAS to one thread, and its idle threads would spin while Python starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logger.addFilter(_notice_in_options)
    # Imports and figures make millions of objects that stay, and searching them takes a tenth.
    gc.set_threshold(50_000)
    try:
        with stoppable(), warnings.catch_warnings():
            warnings.simplefilter("default", ExprmapWarning)
            warnings.showwarning = _show_warning
            app(arguments, prog_name="exprmap")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename and error.strerror
        text = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        echo(f"Error: {_in_options(text) or 'out of memory'}", err=True)
        sys.exit(1)
    finally:
        logger.removeFilter(_notice_in_options)


def _in_options(message: object) -> str:
    """Put a message on one line, naming a command's option where it names a Python argument."""
    commands = get_command(app).commands.values()  # type: ignore[attr-defined]
    flags = {option.name: option.opts[0] for command in commands for option in command.params}
    line = " ".join(str(message).split())
    return re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), line)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    echo(f"Warning: {_in_options(message)}", err=True)


def _notice_in_options(record: logging.LogRecord) -> bool:
    if "`" in str(record.msg):
        record.msg = _in_options(record.msg)
    return True


def _print_version(wanted: bool) -> None:
    if wanted:
        echo(f"exprmap {em.__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Take a first look at an expression table: quality, design, labels, groups and genes."""


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of ``read`` as ``reading``, and of the analysis as ``options``.

    Each reaches it as a dict. Its ``data`` is a path or accession, or a list of several paths.
    If the command has a ``--genes`` of its own, the sheet's option is ``--gene-sheet``.
    """
    own = inspect.signature(command, eval_str=True).parameters
    called = {name: "gene_sheet" if name == "genes" and name in own else name for name in _READING}
    reading_flags = [
        _flag(called[name], kind | None, Option(metavar=metavar, help=text), None)
        for name, (kind, metavar, text) in _READING.items()
    ]
    shared = {"reading": reading_flags, "options": _analysis_flags()}

    @functools.wraps(command)
    def wrapped(data: list[str], **arguments: Any) -> None:
        given = {name: arguments.pop(called[name]) for name in _READING}
        if given["sep"] == "\\t":
            given["sep"] = "\t"
        reading = {name: value for name, value in given.items() if value not in (None, [])}
        for name in {"samples", "genes"} & {*reading}:
            if len(reading[name]) == 1:
                reading[name] = reading[name][0]
            elif len(reading[name]) != len(data) or command.__name__ != "run":
                raise ValueError(f"Give one `{called[name]}` sheet, or one for each study.")
        if "options" in own:
            arguments["options"] = {name: arguments.pop(name) for name in flags()}
        command(**arguments, data=data[0] if len(data) == 1 else data, reading=reading)

    parameters = [flag for name in own for flag in shared.get(name, [own[name]])]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def _flag(name: str, kind: Any, option: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def _analysis_flags() -> Iterator[inspect.Parameter]:
    types = get_type_hints(Options)
    for option in fields(Options):
        about = option.metadata
        kind, text = about.get("type", types[option.name]), about["help"]
        if kind == Sequence[str]:
            kind, text = list[str] | None, f"{text} Repeatable."
        flag = Option(flags()[option.name], metavar=about.get("metavar"), help=text)
        yield _flag(option.name, kind, flag, None if option.default == () else option.default)


def _grid_shape(text: str | None) -> tuple[int, int] | None:
    """Read ``3x2`` as rows and columns."""
    if text is None:
        return None
    found = re.fullmatch(r"\s*0*([1-9]\d*)\s*[xX*,\N{MULTIPLICATION SIGN}]\s*0*([1-9]\d*)\s*", text)
    if not found:
        raise ValueError(f"--grid must be rows and columns, such as 3x2, not '{text}'.")
    return int(found[1]), int(found[2])


def _inputs_of(data: Any, reading: Mapping[str, Any]) -> list[Path]:
    """Return the files and folders that ``datasets.load(data, **reading)`` reads."""
    from exprmap.datasets.internal import is_accession

    sheets = [reading.get(name) for name in ("samples", "genes", "tx2gene")]
    paths = input_paths([None if is_accession(data) else data, *sheets])
    matrices = [path for path in paths if ".mtx" in path.suffixes]
    return paths + [
        p for matrix in matrices for part in _TENX_PARTS for p in matrix.parent.glob(part)
    ]


def _check_outputs(outputs: Iterable[Path | None], inputs: Iterable[object], force: bool) -> None:
    """Make sure that each file can be written, and that nothing gets lost."""
    read = input_paths(inputs)
    written: list[Path] = []
    for path in filter(None, outputs):
        target = check_writable(path)
        # Any text in a folder of data may be a part of that data.
        is_text = target.exists() and target.suffix.lower() not in (".h5ad", ".rds", ".xml")
        places = [target, *target.parents, *path.expanduser().parents[:2]] if is_text else [target]
        if any(is_among(place, read) for place in places):
            raise ValueError(f"'{path}' is an input, and is never replaced. Choose another name.")
        if target in written:
            raise ValueError(f"'{path}' is named for two outputs.")
        if target.exists() and not force:
            raise FileExistsError(f"'{path}' exists. Add --force to replace it.")
        written.append(target)


@app.command()
@_with_shared_options
def run(
    data: _Data,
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

    inputs = [*_inputs_of(data, reading), options["gene_sets"]]
    check_folder(output, force=force, inputs=inputs)
    options["grid"] = _grid_shape(options["grid"])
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


@app.command()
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


@app.command()
@_with_shared_options
def som(
    data: _Data,
    grid: Annotated[
        str | None, Option(metavar="ROWSxCOLS", help="The grid, such as 3x2. [default: by size]")
    ] = None,
    metric: Annotated[
        str,
        Option(
            metavar="NAME",
            help="euclidean, sqeuclidean, manhattan, chebyshev, pearson, spearman or kendall. "
            "The last three may have abs_ or anti_ before them.",
        ),
    ] = "pearson",
    iterations: Annotated[
        int | None,
        Option(min=1, help="Training steps of one item each, rounded up to whole passes."),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over all items. [default: by size]")
    ] = None,
    genes: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the genes to use.")
    ] = None,
    fields: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the samples to use.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="A group of the data file: the samples to use.")
    ] = None,
    samples_only: Annotated[
        bool, Option("--samples-only", help="--fields counts samples, not all declared fields.")
    ] = False,
    any_source: Annotated[
        bool, Option("--any-source", help="Apply selections made for a file of another name.")
    ] = False,
    axis: Annotated[str, Option(metavar="genes|samples", help="What to cluster.")] = "genes",
    layer: Annotated[
        str | None,
        Option(metavar="NAME", help="The layer to use; X takes values as they are."),
    ] = None,
    scale: Annotated[
        str, Option(metavar="none|zscore|minmax", help="How each item is scaled first.")
    ] = "none",
    method: Annotated[str, Option(metavar="online|batch", help="The training.")] = "online",
    topology: Annotated[
        str, Option(metavar="rectangular|hexagonal", help="The shape of the cells.")
    ] = "rectangular",
    toroidal: Annotated[bool, Option("--toroidal", help="Join the grid's opposite edges.")] = False,
    neighborhood: Annotated[
        str, Option(metavar="bubble|gaussian", help="How the winner's neighbours move.")
    ] = "bubble",
    restarts: Annotated[
        int | None, Option(min=1, help="Starts, of which the best is kept. [default: by size]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    jobs: Annotated[int | None, Option(help="Threads to use. [default: all cores]")] = None,
    save_cluster: Annotated[
        list[str] | None,
        Option(
            metavar="N=SEL.xml", help="Save cluster N of the report as a selection. Repeatable."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.h5ad", help="Save the data and the map."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace output files that exist.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Cluster genes or samples on a self-organizing map, and print SelTag's report."""
    from exprmap._axis import select
    from exprmap._axis.scale_check import why_unfit

    shape = _grid_shape(grid)
    if axis.lower() not in _AXES:
        raise ValueError(f"--axis must be genes or samples, not '{axis}'.")
    if fields is not None and group is not None:
        raise ValueError("Pass --fields or --group, not both.")
    if iterations is not None and epochs is not None:
        raise ValueError("Pass --iterations or --epochs, not both.")
    if output is not None and output.suffix.lower() != ".h5ad":
        raise ValueError(f"--output must name an .h5ad file, not '{output}'.")
    selections = [_cluster_and_file(request) for request in save_cluster or []]
    inputs = [*_inputs_of(data, reading), genes, fields]
    _check_outputs([*(path for _, path in selections), output], inputs, force)

    adata = em.datasets.load(data, positions=True, **reading)
    chosen: dict[str, Any] = {"axis": _AXES[axis.lower()], "layer": layer, "mask_obs": group}
    if genes is not None:
        chosen["mask_var"] = _selected(adata, genes, "var", force=any_source)
    if fields is not None:
        chosen["mask_obs"] = _selected(
            adata, fields, "obs", samples_only=samples_only, force=any_source
        )
    groups = adata.obs.select_dtypes(["bool", "boolean"])
    if group is not None and group not in groups:
        raise ValueError(f"The data have no group '{group}'. {suggestion(group, groups)}")
    if group is not None and not groups[group].any():
        raise ValueError(f"The group '{group}' is empty: it has no samples.")
    if layer is None:
        everything = select(adata, axis=chosen["axis"])
        is_unfit = why_unfit(everything, everything.matrix(keep_sparse=True))
        chosen["layer"] = _normalized_layer(adata) if is_unfit else "X"
    items = select(adata, **chosen)
    started = time.perf_counter()
    em.tl.som(
        adata,
        shape,
        metric=metric,
        scale=scale,
        n_epochs=epochs if iterations is None else math.ceil(iterations / len(items)),
        method=method,
        topology=topology,
        toroidal=toroidal,
        neighborhood=neighborhood,
        n_restarts=restarts,
        rng=seed,
        n_jobs=jobs,
        **chosen,
    )
    key = items.key("som", None)
    # The files come first, as a reader such as `head` may close the output early.
    try:
        if output is not None:
            em.write(adata, output)
        _save_clusters(items.unmasked(), key, selections)
    finally:
        print(_report(items, key, time.perf_counter() - started))


def _cluster_and_file(request: str) -> tuple[int, Path]:
    found = re.fullmatch(r"\s*0*([1-9]\d*)\s*=(.+)", request)
    if not found:
        raise ValueError(
            f"--save-cluster must be a cluster's number and a file, such as 2=late.xml, "
            f"not '{request}'."
        )
    return int(found[1]), Path(found[2]).expanduser()


def _selected(adata: AnnData, path: Path, axis: Axis, **options: bool) -> str:
    """Apply a selection file, and return the name of its column."""
    nouns = "genes" if axis == "var" else "samples"
    try:
        key = em.io.read_selection(adata, path, f"selected_{nouns}", axis=axis, **options)
    except ValueError as error:
        # The command's own --force is about its outputs.
        raise ValueError(str(error).replace("set `force`", "add --any-source")) from None
    if not getattr(adata, axis)[key].any():
        raise ValueError(f"The selection '{path}' is empty: it chooses no {nouns}.")
    return key


def _normalized_layer(adata: AnnData) -> str:
    layer = "logcounts"
    while layer in adata.layers:
        layer += "_"
    em.pp.normalize(adata, key_added=layer)
    return layer


def _clusters(items: Items, key: str) -> Any:
    """Return each item's cluster, counting only nodes with members from 1; 0 if unassigned."""
    return items.labels(key).codes.astype(int) + 1


def _save_clusters(items: Items, key: str, selections: list[tuple[int, Path]]) -> None:
    clusters = _clusters(items, key)
    if absent := [number for number, _ in selections if number > clusters.max()]:
        raise ValueError(
            f"There is no cluster {absent[0]} to save: the map has "
            f"{counted(clusters.max(), 'cluster')}. No selection was written."
        )
    for number, path in selections:
        members = clusters == number
        comment = f"Cluster {number} of {clusters.max()} of a self-organizing map"
        em.io.write_selection(items.adata, path, members, axis=items.axis, comment=comment)
        inform(f"Wrote cluster {number}, with {counted(members.sum(), items.noun)}, to '{path}'.")


def _report(items: Items, key: str, seconds: float) -> str:
    """Write out the map ``key`` in SelTag's layout."""
    clusters, scores = _clusters(items, key), items.column(f"{key}_score")
    summary = scores.fillna(0).groupby(clusters).agg(["size", "mean"]).drop(0, errors="ignore")
    lines = [
        f"status=done [{seconds:.1f} sec]",
        f"Number of {items.noun} clusters obtained {len(summary)}.",
        "Cluster Sizes and Scores: ",
        *(f"Cluster {k}\t{size}\t{mean:.4f}" for k, size, mean in summary.itertuples()),
        f"List of selected {items.noun}s, their cluster indices and scores :",
        "No\tDataIndex\tName\tCluster\tScore",
    ]
    rows = zip(items.column("file_index"), items.names, clusters, scores, strict=True)
    for number, (position, name, cluster, score) in enumerate(rows, start=1):
        result = f"{cluster}\t{score:.4f}" if cluster else "NA\tNA"
        lines.append(f"{number}\t{position + 1}\t{_BREAKS_THE_TABLE.sub(' ', name)}\t{result}")
    return "\n".join(lines)


@app.command()
@_with_shared_options
def convert(
    data: _Data,
    output: Annotated[
        Path,
        Argument(
            metavar="OUT", help="The file to write: .h5ad, .tsv, .csv, .gct, .seltag or .rds."
        ),
    ],
    format: Annotated[
        str | None,
        Option(metavar="h5ad|table|gct|seltag|r", help="The format. [default: by OUT's suffix]"),
    ] = None,
    collapse: Annotated[
        str | None,
        Option(
            metavar="max_mean|max_variance|mean|median|sum",
            help="Collapse probes to gene symbols, in this way.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Convert expression data, with its annotation, to another format."""
    from exprmap.io.internal import output_format

    lazy = output_format(output, format) == "h5ad" and collapse is None
    _check_outputs([output], _inputs_of(data, reading), force)
    adata = em.datasets.load(data, **reading, lazy=lazy)
    if collapse is not None:
        adata = em.pp.collapse_probes(adata, method=collapse)  # type: ignore[arg-type]
    em.write(adata, output, format=format)  # type: ignore[arg-type]
    inform(f"Wrote '{output}'.")
