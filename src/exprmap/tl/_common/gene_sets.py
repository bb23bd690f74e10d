"""Matches gene sets to the rows of a data set, counting each gene once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis import Items, as_labels, select
from exprmap._lookup.gene_ids import gene_facts
from exprmap._lookup.gene_tables import COLLECTIONS, bundled_sets
from exprmap._lookup.symbols import (
    item_labels,
    joined_symbols,
    loosely,
    split_symbols,
    symbol_column,
)
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed
from exprmap.core.preprocess.selection import feature_variances
from exprmap.io.internal import read_gene_sets

# Exact names go first, unless others match this many times as many genes.
_GAIN_OF_LOOSE_NAMES = 2


@dataclass(frozen=True)
class MatchedSets:
    """The background genes, the row that stands for each, and the genes x sets memberships."""

    genes: np.ndarray
    rows: np.ndarray
    sets: pd.Index
    members: sparse.csc_array


def match_gene_sets(items: Items, gene_sets: Any, gene_symbols: str | None) -> MatchedSets:
    """Match by gene name or symbol. Of several rows with one symbol, the most variable counts.

    A probe of several genes goes by those that are in a set, and counts once: it is one value.
    """
    if isinstance(gene_sets, str) and gene_sets in COLLECTIONS:
        return _match_bundled(items, gene_sets)
    pairs = _as_pairs(gene_sets)
    column = gene_symbols or symbol_column(items.adata)
    names = pd.Series(items.names, dtype=object)
    symbols = split_symbols(joined_symbols(items.names) if column is None else items.column(column))
    pairs["target"] = _respelled(pairs["target"], pd.concat([names, symbols], ignore_index=True))
    by_name = names.isin(pairs["target"])
    in_set = symbols.isin(pairs["target"]).to_numpy()
    by_symbol = names.index.isin(symbols.index[in_set])
    symbols = symbols[in_set | ~by_symbol[symbols.index]]
    if not (by_name | by_symbol).any():
        raise UnsuitableDataError(
            f"No gene of `gene_sets` is in the data. The sets hold {listed(pairs['target'], 3)}; "
            f"the data has {listed(symbols if len(symbols) else names, 3)}. Check the species, "
            "or name the column with such identifiers as `gene_symbols`."
        )
    # A row without a symbol could be in no set of symbols, so it is no fair background.
    by_own_name = ~names.index.isin(symbols.index) & (by_name | (by_name.sum() >= by_symbol.sum()))
    genes = pd.concat([symbols, names[by_own_name]]).rename_axis("row").reset_index(name="gene")
    if genes["gene"].duplicated().any():
        variances = _variances(items)
        rows = genes["row"].to_numpy()
        genes = genes.iloc[np.lexsort((names.to_numpy(str)[rows], -variances[rows]))]
    genes["standing"] = genes.groupby("gene")["row"].transform("first")

    # A row's own name leads to the row that stands for its gene, which is itself if possible.
    genes["replaced"] = genes["row"] != genes["standing"]
    by_row = genes.sort_values(["replaced", "gene"]).drop_duplicates("row")
    aliases = pd.concat([genes, by_row.assign(gene=names.to_numpy()[by_row["row"]])])
    hits = pairs.merge(aliases, left_on="target", right_on="gene")
    hits = hits.drop_duplicates(["source", "standing"])
    standing = genes[~genes["replaced"]]
    shown = (standing["gene"] + "///").groupby(standing["row"]).sum().str.removesuffix("///")
    codes, sets = pd.factorize(hits["source"])
    members = sparse.csc_array(
        (np.ones(len(hits), int), (shown.index.get_indexer(hits["standing"]), codes)),
        shape=(len(shown), len(sets)),
    )
    return MatchedSets(shown.to_numpy(object), shown.index.to_numpy(), sets, members)


def _match_bundled(items: Items, collection: str) -> MatchedSets:
    """Match by approved symbol. The background is the coding genes, as the sets hold few others."""
    organism, facts = gene_facts(items.adata)
    if organism is None:
        raise UnsuitableDataError(
            f"The sets '{collection}' need a known organism, and no gene such as "
            f"{listed(items.names, 3)} was recognised. Read their symbols with `genes`, or pass "
            "a GMT file."
        )
    pairs, facts = bundled_sets(collection, organism), facts.iloc[items.rows]
    symbols = facts["approved_symbol"].reset_index(drop=True)
    is_coding = facts["biotype"].isin(["protein_coding"]).to_numpy()
    symbols = symbols[is_coding | symbols.isin(pairs["target"])]
    if (is_repeated := symbols.duplicated(keep=False)).any():
        repeated = symbols.index[is_repeated]
        variances = _variances(items.keep(repeated))
        ranked = symbols[repeated[np.lexsort((items.names[repeated], -variances))]]
        symbols = symbols.drop(ranked.index[ranked.duplicated()])
    places = pd.Index(symbols).get_indexer(pairs["target"])
    codes, sets = pd.factorize(pairs["source"][places >= 0])
    if sets.empty:
        raise UnsuitableDataError(f"No gene of the sets '{collection}' is in the data.")
    cells = np.ones(len(codes), int), (places[places >= 0], codes)
    members = sparse.csc_array(cells, shape=(len(symbols), len(sets)))
    rows = symbols.index.to_numpy()
    return MatchedSets(item_labels(items)[rows], rows, sets, members)


def _text(values: Any) -> pd.Series:
    return pd.Series(np.asarray(as_labels(values), object), dtype=object).str.strip()


def _respelled(targets: pd.Series, ours: pd.Series) -> pd.Series:
    """Spell the sets' genes as the data does, if they differ in case or version throughout."""
    theirs, ours = pd.Series(targets.unique(), dtype=object), ours.drop_duplicates()
    spelling = dict(zip(loosely(ours), ours, strict=True))
    exact, loose = theirs.isin(ours), loosely(theirs).map(spelling)
    if loose.notna().sum() <= _GAIN_OF_LOOSE_NAMES * exact.sum():
        return targets
    first = (loose.notna() & ~exact).idxmax()
    inform(f"Matched the sets' genes loosely, such as '{theirs[first]}' to '{loose[first]}'.")
    return targets.map(dict(zip(theirs, theirs.where(exact | loose.isna(), loose), strict=True)))


def _as_pairs(gene_sets: Any) -> pd.DataFrame:
    if isinstance(gene_sets, str | PathLike):
        gene_sets = read_gene_sets(gene_sets)
    elif isinstance(gene_sets, Mapping):
        listed_sets = [
            (name, gene)
            for name, genes in gene_sets.items()
            for gene in (genes if pd.api.types.is_list_like(genes) else [genes])
        ]
        gene_sets = pd.DataFrame(listed_sets, columns=["source", "target"])
    if not isinstance(gene_sets, pd.DataFrame) or not {"source", "target"} <= set(gene_sets):
        raise ValueError(
            "`gene_sets` must be 'hallmark', 'reactome', 'go', the path of a GMT file, lists of "
            "genes by name, or a table with the columns 'source' (the set) and 'target' (the gene)."
        )
    pairs = pd.DataFrame({name: _text(gene_sets[name]) for name in ("source", "target")}).dropna()
    if pairs.empty:
        raise ValueError("`gene_sets` holds no genes.")
    return pairs


def _variances(genes: Items) -> np.ndarray:
    genes.record_values()
    samples = select(genes.adata, layer=genes.layer or "X").keep(genes.features)
    return feature_variances(samples.blocks(keep_sparse=True).part(columns=genes.rows))[0]
