"""Gene symbols: the names that readers know genes by, and look them up by."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis.items import Chosen, Items, as_labels
from exprmap._utils.messages import listed, suggestion

if TYPE_CHECKING:
    from anndata import AnnData

# Our readers' column, then those of scanpy, CELLxGENE, GTF files and Bioconductor.
_COLUMNS = ("symbol", "gene_symbols", "gene_symbol", "feature_name", "gene_name", "SYMBOL")
# What array makers write for a probe without a gene.
_NO_SYMBOL = ("", "---", "-", "NA")
# Between the genes of one probe, as GEO writes them, or of one protein group.
# A plant's PIP2;1 is one gene.
SEVERAL_GENES = re.compile(r"///|;(?!\d+[a-z]?\b)")


def symbol_column(adata: AnnData) -> str | None:
    """Name the column of ``var`` that holds the symbols, if there is one."""
    return next((name for name in _COLUMNS if name in adata.var), None)


def split_symbols(column: pd.Series | None) -> pd.Series:
    """Return every symbol, indexed by its row."""
    cells: Iterable[object] = [] if column is None else np.asarray(as_labels(column), object)
    parts = [
        (row, symbol.strip())
        for row, cell in enumerate(cells)
        if isinstance(cell, str)
        for symbol in SEVERAL_GENES.split(cell)
    ]
    pairs = [pair for pair in dict.fromkeys(parts) if pair[1] not in _NO_SYMBOL]
    rows = pd.Index([row for row, _ in pairs], dtype=np.int64)
    return pd.Series([symbol for _, symbol in pairs], rows, dtype=object)


def _symbols(adata: AnnData) -> pd.Series:
    column = symbol_column(adata)
    return split_symbols(None if column is None else adata.var[column])


def gene_symbols(adata: AnnData) -> pd.Series:
    """Return each gene's first symbol, or a missing value, by position."""
    symbols = _symbols(adata)
    return symbols[~symbols.index.duplicated()].reindex(range(adata.n_vars))


def gene_labels(adata: AnnData) -> np.ndarray:
    """Return each gene's symbol, or its name where it has none."""
    symbols = gene_symbols(adata)
    return np.where(symbols.notna(), symbols, adata.var_names.to_numpy(object))


def item_labels(items: Items) -> np.ndarray:
    """Return what to call the items in a plot."""
    return gene_labels(items.adata)[items.rows] if items.axis == "var" else items.names.to_numpy()


def match_genes(adata: AnnData, names: Sequence[str]) -> list[np.ndarray]:
    """Return the positions of the genes that each name stands for; none for an unknown name.

    An id goes before a symbol, and the exact spelling before another case or version suffix.
    """
    wanted = pd.Series([str(name).strip() for name in names], dtype=object)
    found = [np.empty(0, int)] * len(wanted)
    known = pd.Series(adata.var_names, dtype=object), _symbols(adata)
    for spell in (lambda text: text, loosely):
        for ours in known:
            if all(map(len, found)):
                return found
            theirs, spelled = spell(wanted), spell(ours)
            hits = spelled[spelled.isin(theirs)]
            rows = hits.groupby(hits).groups
            found = [
                old if len(old) else np.unique(rows.get(name, old))
                for old, name in zip(found, theirs, strict=True)
            ]
    return found


def find_genes(adata: AnnData, names: Sequence[str]) -> list[np.ndarray]:
    """Do as ``match_genes``, but refuse an unknown name."""
    found = match_genes(adata, names)
    if absent := [name for name, rows in zip(names, found, strict=True) if not len(rows)]:
        known = pd.unique(np.append(gene_labels(adata), adata.var_names))
        raise ValueError(f"There is no gene {listed(absent)}. {suggestion(absent[0], known)}")
    return found


def strongest(items: Items, genes: np.ndarray) -> int:
    """Choose, among the probes of one gene, that with the highest mean in these samples."""
    if len(genes) == 1:
        return int(genes[0])
    means = pd.DataFrame(gene_values(items, genes)).mean()
    return int(genes[means.fillna(-np.inf).argmax()])


def gene_values(samples: Items, genes: np.ndarray) -> np.ndarray:
    """Return a dense samples x genes matrix of the genes at these positions, in this order."""
    mask = np.zeros(samples.adata.n_vars, bool)
    mask[genes] = True
    some = replace(samples, use_rep=None, masks=samples.masks | {"var": Chosen(mask, None)})
    return some.matrix()[:, np.searchsorted(np.flatnonzero(mask), genes)]


def loosely(names: pd.Series) -> pd.Series:
    """Drop what people and databases vary: the letter case, and an Ensembl id's version."""
    return names.str.casefold().str.replace(r"^(ens[a-z]*\d+)\.\d+$", r"\1", regex=True)
