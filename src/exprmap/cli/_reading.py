"""The options for reading data, which every command that takes a file shares."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

_OPTIONS: dict[str, tuple[type, str, str]] = {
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
_DATA = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="An expression file, a folder or list with one file for each sample, "
        "or a GEO accession such as GDS3257. Several whole tables are run as studies.",
    ),
]


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of ``read`` to a command. Those in use reach it as the dict ``reading``.

    Its ``data`` is a path or accession, or a list of several paths.
    If the command has a ``--genes`` of its own, the sheet's option is ``--gene-sheet``.
    """
    signature = inspect.signature(command, eval_str=True)
    called = {name: name for name in _OPTIONS}
    if "genes" in signature.parameters:
        called["genes"] = "gene_sheet"

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        given = {name: arguments.pop(called[name]) for name in _OPTIONS}
        if given["sep"] == "\\t":
            given["sep"] = "\t"
        reading = {name: value for name, value in given.items() if value not in (None, [])}
        paths = arguments.pop("data")
        for name in {"samples", "genes"} & {*reading}:
            if len(reading[name]) == 1:
                reading[name] = reading[name][0]
            elif len(reading[name]) != len(paths) or command.__name__ != "run":
                raise ValueError(f"Give one `{called[name]}` sheet, or one for each study.")
        command(**arguments, data=paths[0] if len(paths) == 1 else paths, reading=reading)

    own = {name: p for name, p in signature.parameters.items() if name != "reading"}
    own["data"] = own["data"].replace(annotation=_DATA)
    parameters = [*own.values()] + [
        inspect.Parameter(
            called[name],
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _OPTIONS.items()
    ]
    wrapped.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
