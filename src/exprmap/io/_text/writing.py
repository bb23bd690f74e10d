"""Writes tables of results, and the cells and rows of the other text formats."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._utils.arrays import dense
from exprmap._utils.atomic import atomic_path
from exprmap._utils.parallel import blocks
from exprmap.io._text.cells import POSITION, escaped
from exprmap.io._text.files import PathLike, format_suffix, open_for_writing

_VALUES_PER_BLOCK = 2**20
# A cell without any of these needs no guard.
_SPECIAL = re.compile(r"[\r=+\-@]")


def text_cell(value: object) -> str:
    """Write a name on one line, so that it stays text in a spreadsheet."""
    return escaped(" ".join(str(value).replace("\t", " ").splitlines()))


def annotation_cells(table: pd.DataFrame) -> dict[str, list[str]]:
    """Write each column under its heading. Positions in another file are left out."""
    return {
        text_cell(key): list(map(text_cell, column.astype(object).to_numpy(na_value="")))
        for key, column in table.items()
        if key != POSITION
    }


def number_lines(values: np.ndarray, separator: str, missing: str) -> Iterator[str]:
    """Yield each row's numbers, joined, with the fewest digits that read back as the same."""
    for rows in blocks(len(values), _VALUES_PER_BLOCK // values.shape[1]):
        block = np.ascontiguousarray(values[rows])
        # orjson is twenty times as fast as repr, but writes infinity as it does NaN.
        if np.isinf(block).any():
            text = repr(block.tolist()).replace(" ", "").replace("nan", missing)
        else:
            text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        yield from (
            text[2:-2].replace("null", missing).replace(",", separator).split(f"]{separator}[")
        )


def _value_lines(adata: AnnData, separator: str, missing: str) -> Iterator[str]:
    """Yield each gene's values. Whole numbers are written without a point."""
    matrix = adata.X.tocsc() if sparse.issparse(adata.X) else adata.X
    for genes in blocks(adata.n_vars, _VALUES_PER_BLOCK // adata.n_obs):
        block = dense(matrix[:, genes]).T.astype(float, order="C")
        # Among fractions, 2.0 keeps its point, lest 1.125 be taken for a thousand.
        is_whole = (np.isnan(block) | (block == np.round(block))).all()
        if is_whole and np.abs(block).max() < 2**53:
            yield from number_lines(block.astype(np.int64), separator, missing)
        else:
            for line in number_lines(block, separator, missing):
                yield (
                    line.replace(f".0{separator}", separator).removesuffix(".0")
                    if is_whole
                    else line
                )


def gene_rows(
    adata: AnnData, annotation: Iterable[list[str]], missing: str, separator: str = "\t"
) -> Iterator[Sequence[str]]:
    """Yield each gene's name and annotation, quoted where needed, and its values as one text."""
    columns = (map(text_cell, adata.var_names), *annotation)
    texts = [_quoted(cells, separator) for cells in columns]
    return zip(*texts, _value_lines(adata, separator, missing), strict=True)


def write_rows(
    path: Path,
    top: Iterable[Sequence[str]],
    body: Iterable[Sequence[str]],
    separator: str = "\t",
) -> None:
    """Write rows of headings, quoted where needed, and then rows that are ready as they are."""
    with open_for_writing(path) as file:
        for row in chain((_quoted(cells, separator) for cells in top), body):
            # Readers would skip an empty line.
            file.write((separator.join(row) or '""') + "\n")


def _quoted(cells: Iterable[str], separator: str) -> list[str]:
    """Put in quotation marks the cells that would otherwise be split."""
    return [
        '"' + cell.replace('"', '""') + '"'
        if separator in cell or '"' in cell or "\n" in cell
        else cell
        for cell in cells
    ]


def separator_of(path: Path) -> str:
    """Return the separator that a table's suffix asks for."""
    return "," if format_suffix(path) == ".csv" else "\t"


def write_table(frame: pd.DataFrame, path: PathLike, *, index: bool | None = None) -> None:
    """Write a table that is safe to open in a spreadsheet.

    Text that a spreadsheet would run as a formula, such as ``=1+1`` or ``@SUM(A1)``, gets an
    apostrophe in front, which :func:`exprmap.read` takes off again. Numbers stay numbers.

    Parameters
    ----------
    frame
        Any table, such as ``adata.obs``.
    path
        The file: comma-separated if it ends in ``.csv``, and else tab-separated. A further
        ``.gz`` or ``.bz2`` compresses it. If writing fails, an older file there stays whole.
    index
        Whether to write the row names. By default they are, unless they are just row numbers.

    See Also
    --------
    exprmap.write : Write the data to a file.
    exprmap.report.save : Write the report, tables and figures to a folder.
    """
    if index is None:
        index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    columns = list(frame.items())
    if index:
        levels = enumerate(frame.index.names)
        columns[:0] = [(name or "id", frame.index.get_level_values(i)) for i, name in levels]
    separator = separator_of(Path(path))
    parts: list[Iterable[str]] = []
    # Neighbouring numbers are written together, which is much faster than one at a time.
    for kind, run in groupby((pd.Series(column) for _, column in columns), lambda c: str(c.dtype)):
        if kind in ("float64", "float32", "int64"):
            parts.append(number_lines(np.array(list(run)).T, separator, ""))
        else:
            texts = (_guarded(column.astype(object).to_numpy(na_value="")) for column in run)
            parts += [_quoted(cells, separator) for cells in texts]
    headings = _guarded(heading for heading, _ in columns)
    with atomic_path(path) as draft:
        write_rows(draft, [headings], zip(*parts, strict=True), separator)


def _guarded(values: Iterable[object]) -> list[str]:
    # A lone carriage return would start a new row in some readers.
    return [
        escaped(text.replace("\r\n", "\n").replace("\r", "\n")) if _SPECIAL.search(text) else text
        for text in map(str, values)
    ]
