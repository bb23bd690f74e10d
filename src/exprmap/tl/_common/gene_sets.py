"""Tests gene clusters, each group's markers, or contrasts for gene sets. Each gene counts once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import stdtr

from exprmap._axis import Items, Mask, as_labels, select, stored
from exprmap._lookup.annotations import is_gene_column
from exprmap._lookup.gene_ids import gene_facts
from exprmap._lookup.gene_tables import COLLECTIONS, bundled_sets
from exprmap._lookup.symbols import (
    item_labels,
    joined_symbols,
    loosely,
    split_symbols,
    symbol_column,
)
from exprmap._provenance import keys_made_by, mask_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed
from exprmap.core.preprocess.selection import feature_variances
from exprmap.core.stats.gene_tests import camera, stronger_twins
from exprmap.core.stats.label_tests import enrich, require_room
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.io.internal import read_gene_sets
from exprmap.tl._common.label_tests import enrichment_table

_MAX_LEADING = 10

# Exact names go first, unless others match this many times as many genes.
_GAIN_OF_LOOSE_NAMES = 2


@dataclass(frozen=True)
class _MatchedSets:
    """The background genes, the row that stands for each, and the genes x sets memberships."""

    genes: np.ndarray
    rows: np.ndarray
    sets: pd.Index
    members: sparse.csc_array

    @classmethod
    def of(cls, genes: pd.Series, places: np.ndarray, sets: pd.Series) -> _MatchedSets:
        """Take the genes by row, and each membership as a place among them and a set."""
        codes, names = pd.factorize(sets)
        cells = np.ones(len(codes), int), (places, codes)
        members = sparse.csc_array(cells, shape=(len(genes), len(names)))
        return cls(genes.to_numpy(object), genes.index.to_numpy(), names, members)


def set_enrichment(
    adata: AnnData,
    groupby: str,
    gene_sets: Any,
    gene_symbols: str | None,
    alpha: float,
    mask_obs: Mask,
    mask_var: Mask,
) -> tuple[Items, pd.DataFrame, int]:
    """Return the genes, a row for each of their groups and each set, and the background's size.

    ``groupby`` is the key of contrasts, a column of ``var``, or else markers, by their key or that
    of their groups.
    """
    if groupby in keys_made_by(adata, "contrasts"):
        genes, table = _genes_of(adata, groupby, "contrasts", mask_obs, mask_var)
        genes = genes.keep(genes.names.isin(table["gene"].unique()))
        matched = _match(genes, gene_sets, gene_symbols)
        table = _test_contrasts(table, genes.names[matched.rows], matched, alpha)
        return genes, table, len(matched.rows)

    keys = keys_made_by(adata, "markers")
    named = [key for key in keys if key == groupby]
    if not is_gene_column(adata, groupby):
        named += [key for key in keys if adata.uns[key]["params"]["groupby"] == groupby]
    if named:
        genes, table = _genes_of(adata, named[0], "markers", mask_obs, mask_var)
        genes = genes.keep(genes.column(f"{named[0]}_background").to_numpy(bool))
        rows = pd.DataFrame({"gene": genes.names.astype(object), "row": np.arange(len(genes))})
        lists = table[table["is_marker"]].astype({"gene": object}).merge(rows)
    else:
        genes = select(adata, axis="var", mask_obs=mask_obs, mask_var=mask_var, groupby=groupby)
        lists = pd.DataFrame({"group": genes.labels(genes.source)}).reset_index(names="row")
    if lists["group"].isna().all():
        raise UnsuitableDataError(
            f"There is nothing to test: no gene is in a '{genes.source}' group."
        )
    matched = _match(genes, gene_sets, gene_symbols)
    return genes, _test_lists(lists.dropna(subset="group"), matched, alpha), len(matched.rows)


def _test_lists(lists: pd.DataFrame, matched: _MatchedSets, alpha: float) -> pd.DataFrame:
    """Test lists of genes, which may overlap: each ``group`` has some genes, by their ``row``."""
    groups, places = lists["group"].array, pd.Index(matched.rows).get_indexer(lists["row"])
    require_room(len(groups.categories), len(matched.sets))
    cells = np.ones(np.sum(places >= 0), bool), (groups.codes[places >= 0], places[places >= 0])
    in_group = sparse.csr_array(cells, shape=(len(groups.categories), len(matched.rows)))
    overlap = (in_group @ matched.members).toarray()
    tests = enrich(overlap, in_group.sum(axis=1), matched.members.sum(axis=0), len(matched.rows))
    table = enrichment_table(tests, groups.categories, matched.sets, alpha, fair=True)

    genes = np.full(len(table), "", object)
    for group, pairs in table[table["significant"]].groupby("group", observed=True):
        is_listed = in_group[[groups.categories.get_loc(group)]].toarray()[0]
        in_sets = _genes_in(matched.members[:, matched.sets.get_indexer(pairs["label"])])
        shared = (matched.genes[rows[is_listed[rows]]] for rows in in_sets)
        genes[pairs.index] = [", ".join(sorted(names)) for names in shared]
    return table.assign(genes=genes)


def _test_contrasts(
    contrasts: pd.DataFrame, names: pd.Index, matched: _MatchedSets, alpha: float
) -> pd.DataFrame:
    """Return a row for each contrast and set. ``names`` are those of the background genes."""
    tables = []
    for contrast, rows in contrasts.groupby("contrast", observed=True):
        genes = rows.astype({"gene": object}).drop_duplicates("gene").set_index("gene")
        tables.append(_ranked_sets(genes.reindex(names), matched, alpha).assign(group=contrast))
    table = pd.concat(tables)
    if table.empty:
        raise UnsuitableDataError("No set holds some of the tested genes and lacks others.")
    for name in ("label", "group"):
        table.insert(0, name, pd.Categorical(table[name], table.pop(name).unique()))
    return table


def _ranked_sets(genes: pd.DataFrame, matched: _MatchedSets, alpha: float) -> pd.DataFrame:
    """Test the sets in one contrast, whose ``genes`` are in the order of the sets' rows."""
    tested = np.flatnonzero(genes["t"].notna())
    scores, members = genes["t"].to_numpy()[tested], matched.members[tested]
    t = camera(scores, members)
    order = np.argsort(-np.abs(t), kind="stable")[: np.sum(~np.isnan(t))]
    t, members, labels = t[order], members[:, order], matched.sets[order]
    p_values = 2 * stdtr(len(scores) - 2, -np.abs(t))
    changed = np.sign(scores) * (genes["p_adjusted"].to_numpy()[tested] <= ALPHA)
    table = pd.DataFrame(
        {
            "label": labels,
            "direction": np.where(t > 0, "up", "down"),
            "overlap": np.where(t > 0, (changed > 0) @ members, (changed < 0) @ members),
            "group_size": np.where(t > 0, np.sum(changed > 0), np.sum(changed < 0)),
            "label_size": members.sum(axis=0),
        }
    )
    table["fold"] = table["overlap"] * len(scores) / table["group_size"] / table["label_size"]
    table = table.assign(p_value=p_values, p_adjusted=adjusted_p(p_values))
    table = table.assign(significant=table["p_adjusted"] <= alpha, folded_into="", genes="")
    for _, same_way in table[table["significant"]].groupby("direction"):
        sets = same_way.index.to_numpy()
        twins = stronger_twins(members[:, sets])
        table.loc[sets, "folded_into"] = np.where(twins < 0, "", labels[sets[twins]])
        inside = _genes_in(members[:, sets])
        leading = (rows[np.argsort(-scores[rows] * t[sets[0]])[:_MAX_LEADING]] for rows in inside)
        table.loc[sets, "genes"] = [", ".join(matched.genes[tested[rows]]) for rows in leading]
    return table


def _genes_in(members: sparse.csc_array) -> list[np.ndarray]:
    """List the places of each set's genes."""
    return np.split(members.indices, members.indptr[1:-1])


def _genes_of(
    adata: AnnData, key: str, tool: str, mask_obs: Mask, mask_var: Mask
) -> tuple[Items, pd.DataFrame]:
    """Return the genes, with the values that a tool has tested, and that tool's table."""
    entry = stored(adata, key, tool)[1]
    genes = select(
        adata,
        axis="var",
        layer=entry["params"].get("layer"),
        mask_obs=mask_of(adata, key, "obs") if mask_obs is None else mask_obs,
        mask_var=mask_var,
    )
    return replace(genes, source=key), entry["table"]


def _match(items: Items, gene_sets: Any, gene_symbols: str | None) -> _MatchedSets:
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
    return _MatchedSets.of(shown, shown.index.get_indexer(hits["standing"]), hits["source"])


def _match_bundled(items: Items, collection: str) -> _MatchedSets:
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
    if (places < 0).all():
        raise UnsuitableDataError(f"No gene of the sets '{collection}' is in the data.")
    genes = pd.Series(item_labels(items), dtype=object)[symbols.index]
    return _MatchedSets.of(genes, places[places >= 0], pairs["source"][places >= 0])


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
