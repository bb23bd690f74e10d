"""Gene symbols: the names that readers know genes by, and look them up by."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis.items import Chosen, Items, as_labels
from exprmap._provenance import record_of
from exprmap._utils.messages import listed, suggestion
from exprmap._utils.sharing import known_about

Found = TypeVar("Found")

# Our readers' column, then those of scanpy, CELLxGENE, GTF files and Bioconductor.
_COLUMNS = ("symbol", "gene_symbols", "gene_symbol", "feature_name", "gene_name", "SYMBOL")
# What array makers write for a probe without a gene.
_NO_SYMBOL = ("", "---", "-", "NA", "?")
# Between the genes of one probe, as GEO writes them, or of one protein group.
# A plant's PIP2;1 is one gene.
_SEVERAL_GENES = re.compile(r"///|;(?!\d+[a-z]?\b)")
_ID = r"(?:ENS[A-Z]*\d{11}(?:\.\d+)?|FBgn\d{7}|WBGene\d{8}|M?STRG\.\d+|XLOC_\d+)"
_SYMBOL = rf"(?!{_ID}|PAR_Y|\d+\b)([^|\s]+?)"
# As in ENSG00000096060.15_FKBP5 or MSTRG.9|Actb; then TP53|7157, TP53 (7157) or Actb_ENSMUSG...
_JOINED = re.compile(
    rf"(?:{_ID}[-|_: ]+|\d+\|){_SYMBOL}|{_SYMBOL}(?:[-|_: (]+{_ID}|(?:\|| \()\d+)\)?"
)


def symbol_column(adata: AnnData) -> str | None:
    """Name the column of ``var`` that holds the symbols, if there is one."""
    return next((name for name in _COLUMNS if name in adata.var), None)


def found_once(find: Callable[[AnnData], Found]) -> Callable[[AnnData], Found]:
    """Keep what is found about the genes, for one analysis. Callers must not change it."""

    @wraps(find)
    def remembering(adata: AnnData) -> Found:
        known = known_about(adata.var)
        key = find, symbol_column(adata), record_of(adata, "annotate_genes").stamp
        if key not in known:
            known[key] = find(adata)
        return known[key]

    return remembering


def split_symbols(column: pd.Series | None) -> pd.Series:
    """Return every symbol, indexed by its row."""
    # Every plot and table asks for symbols, so the usual case is kept fast: categories of text,
    # with one symbol in each.
    labels = getattr(column, "array", [])
    if not isinstance(labels, pd.Categorical) or labels.categories.inferred_type != "string":
        labels = as_labels(labels)
    cells = labels.categories.to_numpy(object)
    rows = np.flatnonzero(np.append(~labels.categories.isin(_NO_SYMBOL), False)[labels.codes])
    symbols = pd.Series(cells[labels.codes[rows]], rows, dtype=object)
    if not re.search(r"///|[;\s]", "".join(cells)):
        return symbols
    symbols = symbols.map(genes_in).explode().astype(object)
    return symbols[~symbols.isin(_NO_SYMBOL)]


def genes_in(cell: str) -> list[str]:
    """List the different genes that a probe or a protein group names."""
    return list(dict.fromkeys(map(str.strip, _SEVERAL_GENES.split(cell))))


def joined_symbols(names: pd.Index) -> pd.Series | None:
    """Return the symbol in each name, where the names join an id and a symbol."""
    # Most tables have none, which a few rows show.
    if not any(_JOINED.fullmatch(str(name)) for name in names[:: 1 + len(names) // 200]):
        return None
    hits = (_JOINED.fullmatch(str(name)) for name in names)
    return pd.Series([hit and (hit[1] or hit[2]) for hit in hits], dtype=object)


def _symbols(adata: AnnData) -> pd.Series:
    column = symbol_column(adata)
    own = split_symbols(joined_symbols(adata.var_names) if column is None else adata.var[column])
    if "approved_symbol" not in adata.var:
        return own
    # The user's column is never changed, so its gaps are filled here.
    approved = adata.var["approved_symbol"].reset_index(drop=True).drop(own.index).dropna()
    return pd.concat([own, approved.astype(object)]).sort_index(kind="stable")


@found_once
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
    approved = split_symbols(adata.var.get("approved_symbol"))
    known = pd.Series(adata.var_names, dtype=object), _symbols(adata), approved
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
    mask = np.isin(np.arange(samples.adata.n_vars), genes)
    some = replace(samples, use_rep=None, masks=samples.masks | {"var": Chosen(mask, None)})
    return some.matrix()[:, np.searchsorted(np.flatnonzero(mask), genes)]


def loosely(names: pd.Series) -> pd.Series:
    """Drop what people and databases vary: the letter case, and an Ensembl id's version."""
    return names.str.casefold().str.replace(r"^(ens[a-z]*\d+)\.\d+$", r"\1", regex=True)
