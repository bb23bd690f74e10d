"""Reads annotations as classes or as numbers, and tells the user's from those of tools."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis.columns import column_kind
from exprmap._axis.items import Items, as_labels
from exprmap._axis.selecting import locate, select
from exprmap._lookup.symbols import gene_labels, gene_values, match_genes, strongest
from exprmap._provenance import columns_of, result_behind, stored_params


def annotation(items: Items, name: str) -> pd.Categorical | np.ndarray:
    """Return a column as labels or as numbers, or the values of the gene or sample so named."""
    adata = items.adata
    across = adata.var_names if items.axis == "obs" else adata.obs_names
    if name not in items.frame and f"gene_{name}" not in items.frame and name in across:
        mask = {"mask_var" if items.axis == "obs" else "mask_obs": across == name}
        values = select(adata, axis=items.axis, layer=items.layer, **mask).matrix()  # type: ignore[arg-type]
        return values[items.rows, 0]
    if (gene := gene_named(items, name)) is not None:
        return gene_values(items, np.array([gene]))[:, 0]
    name = locate(adata, items.axis, name, "column")[1]
    values = items.column(name)
    is_score = values.dtype.kind == "f" and result_behind(adata, items.axis, name) != name
    whole = items.unmasked().column(name)
    if is_score or (values.dtype.kind in "fiu" and column_kind(whole) != "classes"):
        return values.to_numpy(dtype=float, na_value=np.nan)
    return as_labels(values)


def gene_named(items: Items, name: str) -> int | None:
    """Return the position of the gene that ``name`` stands for, unless it may mean a column."""
    columns = {str(column).casefold() for column in items.frame}
    if items.axis != "obs" or not isinstance(name, str) or name in items.frame:
        return None
    if name.casefold() in columns and name not in gene_labels(items.adata):
        return None
    (probes,) = match_genes(items.adata, [name])
    return strongest(items, probes) if len(probes) else None


def is_gene_column(adata: AnnData, name: object) -> bool:
    """Tell whether ``name`` stands for a column of ``var``, with or without ``gene_``."""
    return isinstance(name, str) and (name in adata.var or f"gene_{name}" in adata.var)


def classes_or_numbers(items: Items, name: str) -> pd.Categorical | np.ndarray:
    """Return a column as labels or as floats. Dates count as numbers."""
    column = items.column(name)
    if column.dtype.kind in "mM":
        return column.rank(method="dense").to_numpy(dtype=float, na_value=np.nan)
    return annotation(items, name)


def is_identifier(items: Items, name: str) -> bool:
    """Tell whether a column names or numbers the items, nearly each in its own way."""
    return column_kind(items.frame[name]) == "identifier"


def result_columns(items: Items) -> set[str]:
    """Name the columns that our tools have written, and scanpy's clusterings."""
    found = set()
    for key, entry in items.adata.uns.items():
        if stored_params(items.adata, key):
            found.update(columns_of(items.adata, key, items.axis))
        elif isinstance(entry, Mapping) and "params" in entry:
            found.add(key)
    return found


def user_columns(items: Items) -> list[str]:
    """Name the columns that no tool has written."""
    ours = result_columns(items)
    return [name for name in items.frame if isinstance(name, str) and name not in ours]
