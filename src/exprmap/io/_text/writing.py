"""Cells and rows for the text formats that we write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import blocks
from exprmap.io._text.cells import POSITION, escaped
from exprmap.io._text.files import open_for_writing

_VALUES_PER_BLOCK = 2**20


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
) -> Iterator[tuple[Sequence[str], str]]:
    """Yield each gene's name and annotation, and its line of values."""
    cells = zip(map(text_cell, adata.var_names), *annotation, strict=True)
    return zip(cells, _value_lines(adata, separator, missing), strict=True)


def write_rows(
    path: Path,
    rows: Iterable[Sequence[str]],
    genes: Iterable[tuple[Sequence[str], str]] = (),
    separator: str = "\t",
) -> None:
    """Write rows of cells, quoted where needed, then each gene's cells and its line of values."""
    with open_for_writing(path) as file:
        for cells in rows:
            file.write(_joined(cells, separator) + "\n")
        for cells, values in genes:
            file.write(f"{_joined(cells, separator)}{separator}{values}\n")


def quoted(text: str, separator: str) -> str:
    """Put a cell in quotation marks if it would otherwise be split."""
    needs_quotes = separator in text or '"' in text or "\n" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _joined(cells: Sequence[str], separator: str) -> str:
    return separator.join(quoted(cell, separator) for cell in cells)
