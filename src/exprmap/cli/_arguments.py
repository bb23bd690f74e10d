"""The options that the commands share, and the files that they name."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option

from exprmap._utils.atomic import check_writable, input_paths, is_among
from exprmap.report.options import Options, flags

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
Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="An expression file, a folder or list with one file for each sample, "
        "or a GEO accession such as GDS3257. Several whole tables are run as studies.",
    ),
]
_TENX_PARTS = ("*genes.tsv*", "*features.tsv*", "*barcodes.tsv*")


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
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


def grid_shape(text: str | None) -> tuple[int, int] | None:
    """Read ``3x2`` as rows and columns."""
    if text is None:
        return None
    found = re.fullmatch(r"\s*0*([1-9]\d*)\s*[xX*,\N{MULTIPLICATION SIGN}]\s*0*([1-9]\d*)\s*", text)
    if not found:
        raise ValueError(f"--grid must be rows and columns, such as 3x2, not '{text}'.")
    return int(found[1]), int(found[2])


def inputs_of(data: Any, reading: Mapping[str, Any]) -> list[Path]:
    """Return the files and folders that ``datasets.load(data, **reading)`` reads."""
    from exprmap.datasets.internal import is_accession

    sheets = [reading.get(name) for name in ("samples", "genes", "tx2gene")]
    paths = input_paths([None if is_accession(data) else data, *sheets])
    matrices = [path for path in paths if ".mtx" in path.suffixes]
    return paths + [
        p for matrix in matrices for part in _TENX_PARTS for p in matrix.parent.glob(part)
    ]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[object], force: bool) -> None:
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
