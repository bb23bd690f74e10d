"""Turns a parsed matrix, or what a library has read, into an AnnData with unique names."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, listed
from exprmap.io._text.cells import ORIGINAL_ID, add_symbols, made_unique, repeated
from exprmap.io._text.files import FileError, Source, warn_and_keep

_MONTH = "(jan|feb|mar|mrz|mär|apr|may|mai|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)"
_DATE = re.compile(
    rf"\d\d?[-. ]+{_MONTH}(-\d+)?|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}",
    re.IGNORECASE,
)
# MARCH1 or SEPT2 as a spreadsheet stores them, such as 44621.
_DAY_COUNTS = frozenset(
    str((date(*day) - date(1899, 12, 30)).days)
    for day in product(range(1998, 2037), (3, 9, 10, 12), range(1, 16))
)


def assemble(
    source: Source, values: Any, obs: pd.DataFrame, var: pd.DataFrame, **about: Any
) -> AnnData:
    """Build the AnnData from samples x genes. ``about`` goes to ``uns["source"]``."""
    add_symbols(var)
    _warn_of_dates(source, var)
    obs, var = with_unique_names(source, obs, "sample"), with_unique_names(source, var, "gene")
    is_dense = isinstance(values, np.ndarray)
    if is_dense and (infinite := np.isinf(values).any(axis=0)).any():
        warn_and_keep(
            f"{source.at(None)} has infinite values, which no analysis accepts, in "
            f"{counted(infinite.sum(), 'gene')}: {listed(var.index[infinite])}."
        )
    if is_dense and values.size and (blank := np.isnan(values).all(axis=1)).any():
        warn_and_keep(
            f"{source.at(None)} has no values for the samples {listed(obs.index[blank])}."
        )
    return AnnData(values, obs=obs, var=var, uns={"source": about})


def with_unique_names(source: Source, table: pd.DataFrame, noun: str) -> pd.DataFrame:
    """Give every row a name of its own, and keep the original beside it."""
    if table.index.is_unique and "" not in table.index:
        return table
    names = table.index.tolist()
    if n_blank := names.count(""):
        warn_and_keep(
            f"{source.at(None)} has {counted(n_blank, noun)} without a name, now 'unnamed'."
        )
    if repeats := repeated(filter(None, names)):
        # Repeated gene ids are everyday; repeated samples may be a slip.
        (inform if noun == "gene" else warn_and_keep)(
            f"{source.at(None)} repeats {counted(len(repeats), f'{noun} name')}: "
            f"{listed(repeats)}. All are kept and numbered, with the originals in '{ORIGINAL_ID}'."
        )
    table = table.set_axis(pd.Index(made_unique(name or "unnamed" for name in names), dtype=str))
    originals = pd.Categorical([name or None for name in names])
    return table if ORIGINAL_ID in table else table.assign(**{ORIGINAL_ID: originals})


def _warn_of_dates(source: Source, var: pd.DataFrame) -> None:
    dates: list[str] = []
    for column in (var.index, var.get("symbol", var.index[:0])):
        names = list(map(str, column.tolist()))
        numbers = _DAY_COUNTS if 4 * sum(map(str.isdecimal, names)) <= len(names) else frozenset()
        dates += [*filter(_DATE.fullmatch, names), *sorted(numbers.intersection(names))]
    if dates:
        warn_and_keep(
            f"{source.at(None)} has gene names that a spreadsheet has turned into dates: "
            f"{listed(dict.fromkeys(dates))}. They are kept as they are; restore them from the "
            "original file.",
            key="notes",
        )


@contextmanager
def opened_as(source: Source, kind: str) -> Iterator[None]:
    """Turn whatever a library raises into an error that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*names are not unique")
            yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        raise source.error(None, f"this is no {kind}, or a damaged one ({error}).") from error


def check_memory(source: Source, n_bytes: int, remedy: str) -> None:
    """Refuse a file that cannot fit in memory, without calling it damaged."""
    try:
        require_memory(n_bytes, "reading it", remedy)
    except ValueError as error:
        raise source.error(None, str(error)) from None


def with_unique_axes(source: Source, adata: AnnData) -> AnnData:
    """Make the names of the samples and genes unique."""
    if not adata.obs_names.is_unique:
        adata.obs = with_unique_names(source, adata.obs, "sample")
    if not adata.var_names.is_unique:
        adata.var = with_unique_names(source, adata.var, "gene")
    return adata
