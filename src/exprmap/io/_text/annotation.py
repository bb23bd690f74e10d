"""Columns of text as typed annotation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from exprmap.io._text.names import clean, heads_ids, made_unique, storable
from exprmap.io._text.numbers import (
    PORTAL_MARKS,
    decimal_mark,
    is_missing,
    is_number,
    may_be_either,
    parse_number,
)
from exprmap.io._text.source import warn_and_keep

Column = tuple[str, Sequence[str]]

# Fewer than among numbers: 'None' is a treatment, 'null' a genotype, '-' a strand and 'nan' a gene.
NO_LABEL = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "---"})
_CODE = re.compile(r"0\d+|\d{16,}")


def labels(cells: Iterable[str]) -> Any:
    """Return text as it is: categorical, unless every cell is there and different."""
    texts = [
        None if text in NO_LABEL or text.lower() in PORTAL_MARKS else text
        for text in map(clean, cells)
    ]
    distinct = set(texts)
    if len(distinct) == len(texts) and None not in distinct:
        return np.array(texts, dtype=object)
    return pd.Categorical(texts, categories=pd.Index(sorted(filter(None, distinct)), dtype=object))


def typed(heading: str, cells: Sequence[str], decimal: str | None = None) -> Any:
    """Return a column as numbers or booleans if it holds nothing else, and else as text."""
    present = {cell.strip() for cell in set(cells) if not is_missing(cell)}
    if not present or heads_ids(heading):
        return labels(cells)
    if {cell.lower() for cell in present} <= {"true", "false"}:
        flags = pd.array(
            [None if is_missing(cell) else cell.strip().lower() == "true" for cell in cells],
            dtype="boolean",
        )
        return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
    if not all(map(is_number, present)) or any(map(_CODE.fullmatch, present)):
        return labels(cells)
    mark = decimal or decimal_mark(present)
    if mark is None and any("," in cell for cell in present):
        problem = f"Column '{heading}' stays text: a cell may be a fraction or thousands."
        warn_and_keep(problem, min(filter(may_be_either, present)))
        return labels(cells)
    try:
        numbers = {cell: parse_number(cell, mark or ".") for cell in present}
    except ValueError as error:
        warn_and_keep(
            f"Column '{heading}' stays text: a cell has another decimal mark.", str(error)
        )
        return labels(cells)
    values = np.array([numbers.get(cell.strip(), np.nan) for cell in cells])
    is_whole = (np.nan_to_num(values, nan=0.5, posinf=0.5, neginf=0.5) % 1 == 0).all() and not any(
        (mark or ".") in cell for cell in present
    )
    return values.astype(np.int64) if is_whole and np.abs(values).max() < 2**53 else values


def frame(names: Iterable[str], columns: Iterable[tuple[str, Any]] = ()) -> pd.DataFrame:
    """Put ready columns in a table, under headings that differ and that h5ad can hold."""
    columns = list(columns)
    headings = made_unique(storable(heading) for heading, _ in columns)
    return pd.DataFrame(
        {heading: values for heading, (_, values) in zip(headings, columns, strict=True)},
        index=pd.Index(list(names), dtype=str),
    )


def typed_frame(
    names: Iterable[str], columns: Iterable[Column], decimal: str | None = None
) -> pd.DataFrame:
    """Put columns of text in a table, each with its natural type."""
    return frame(names, ((heading, typed(heading, cells, decimal)) for heading, cells in columns))


def taken(column: pd.Series, positions: np.ndarray) -> Any:
    """Pick rows, with a missing value for -1, in a type that h5ad can hold."""
    has_missing = (positions < 0).any()
    if has_missing and column.dtype == bool:
        column = column.astype("boolean")
    values = pd.Series(column.reset_index(drop=True).reindex(positions).array)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories().array
    if pd.api.types.is_numeric_dtype(values) or (values.is_unique and values.notna().all()):
        return values.array
    return values.astype("category").array
