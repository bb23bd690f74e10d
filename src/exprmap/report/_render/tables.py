"""Tables as files, and as plain values for the page's script."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import Axis, select
from exprmap._axis.replacing import spare_name
from exprmap._lookup.symbols import gene_labels
from exprmap._provenance import with_details
from exprmap.report._parts import Map, Table
from exprmap.report._run import Run

if TYPE_CHECKING:
    from anndata import AnnData

_WORDS = {
    "p value": "p-value",
    "p adjusted": "Adjusted p-value",
    "auc": "AUC",
    "n": "Samples",
    "log2 fold change": "log2 fold change",
}


def item_table(run: Run, maps: Iterable[Map], axis: Axis) -> pd.DataFrame:
    """Return ``obs`` or ``var``, with the items' names and places on the maps."""
    items = select(run.adata, axis=axis, layer=run.state.source)
    table = with_details(run.adata, axis).copy()
    for basis in (each.basis for each in maps if each.axis == axis):
        for column, values in zip((f"{basis}_1", f"{basis}_2"), items.coords(basis).T, strict=True):
            table = table.rename(columns={column: spare_name(column, table)})
            table[column] = values
    heading = items.noun
    while heading in table:
        heading += "_id"
    return table.rename_axis(heading).reset_index()


def numbers(values: Any, digits: int = 6) -> list[float | None]:
    """Round fractions to significant digits, with ``None`` for what JSON cannot hold."""
    values = np.asarray(values, dtype=float)
    return [
        (float(f"{value:.{digits}g}") if abs(value) < 10**digits else round(value))
        if finite
        else None
        for value, finite in zip(values.tolist(), np.isfinite(values).tolist(), strict=True)
    ]


def cells(column: pd.Series) -> list[Any]:
    """Return a column as numbers, flags or text, with ``None`` for missing values."""
    if column.dtype.kind == "f":
        return numbers(column.to_numpy(float, na_value=np.nan))
    as_cell = {"b": bool, "i": int, "u": int}.get(column.dtype.kind, str)
    return [
        None if is_missing else as_cell(value)
        for value, is_missing in zip(column, column.isna(), strict=True)
    ]


def _heading(name: str) -> str:
    if not name[:1].islower():
        return name
    words = re.sub(r"^n ", "number of ", name.replace("_", " "))
    return _WORDS.get(words, words[:1].upper() + words[1:])


def link_targets(adata: AnnData) -> dict[Axis, set[str]]:
    """Return the names by which a table's cells can lead to the explorer."""
    return {"obs": set(adata.obs_names), "var": {*adata.var_names, *gene_labels(adata)}}


def _links(name: str, values: list[Any], targets: dict[Axis, set[str]]) -> dict[str, Any]:
    """Tell whether each cell names a sample or gene, or lists several."""
    texts = {value for value in values if value}
    # Samples and genes may be numbered as groups are.
    if re.search("group|cluster|level|label", name) or not all(isinstance(t, str) for t in texts):
        return {}
    for axis, names in targets.items():
        if texts <= names:
            return {"links": axis}
        if all(names.issuperset(text.split(", ")) for text in texts):
            return {"links": axis, "isList": True}
    return {}


def table_data(table: Table, targets: dict[Axis, set[str]]) -> list[dict[str, Any]]:
    """List a table's columns under their headings. A column without values says nothing."""
    columns = []
    for name, column in table.frame.items():
        heading, values = table.headings.get(str(name), _heading(str(name))), cells(column)
        if heading and any(value not in (None, "") for value in values):
            columns.append(
                {"title": heading, "values": values} | _links(str(name), values, targets)
            )
    return columns
