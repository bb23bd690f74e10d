"""Tests gene clusters, each group's markers, or contrasts for gene sets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr

from exprmap._axis import Items, Mask, select, stored
from exprmap._lookup.annotations import is_gene_column
from exprmap._provenance import keys_made_by, mask_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.stats.enrichment import camera, enrich, require_room, stronger_twins
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.gene_sets import MatchedSets, match_gene_sets
from exprmap.tl._common.gene_tests import adjusted_p
from exprmap.tl._common.label_tests import enrichment_table

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_LEADING = 10


@dataclass(frozen=True)
class GeneLists:
    """Lists of the background ``genes``, as a groups x genes matrix. They may overlap."""

    genes: Items
    groups: pd.Index
    members: sparse.csr_array

    @classmethod
    def find(cls, adata: AnnData, groupby: str, mask_obs: Mask, mask_var: Mask) -> GeneLists:
        """Take a column of ``var``, or else markers, by their key or that of their groups."""
        keys = keys_made_by(adata, "markers")
        named = [key for key in keys if key == groupby]
        if not is_gene_column(adata, groupby):
            named += [key for key in keys if adata.uns[key]["params"]["groupby"] == groupby]
        if named:
            return cls._of_markers(adata, named[0], mask_obs, mask_var)
        genes = select(adata, axis="var", mask_obs=mask_obs, mask_var=mask_var, groupby=groupby)
        labels = genes.labels(genes.source)
        return cls._of(genes, labels, np.arange(len(genes)))

    @classmethod
    def _of_markers(cls, adata: AnnData, key: str, mask_obs: Mask, mask_var: Mask) -> GeneLists:
        genes, table = _genes_of(adata, key, "markers", mask_obs, mask_var)
        genes = genes.keep(genes.column(f"{key}_background").to_numpy(bool))
        rows = pd.DataFrame({"gene": genes.names.astype(object), "row": np.arange(len(genes))})
        found = table[table["is_marker"]].astype({"gene": object}).merge(rows)
        return cls._of(genes, found["group"].array, found["row"].to_numpy())

    @classmethod
    def _of(cls, genes: Items, groups: pd.Categorical, rows: np.ndarray) -> GeneLists:
        listed = groups.codes >= 0
        if not listed.any():
            raise UnsuitableDataError(
                f"There is nothing to test: no gene is in a '{genes.source}' group."
            )
        cells = np.ones(listed.sum(), bool), (groups.codes[listed], rows[listed])
        members = sparse.csr_array(cells, shape=(len(groups.categories), len(genes)))
        return cls(genes, groups.categories, members.astype(int))

    def test(
        self, gene_sets: Any, gene_symbols: str | None, alpha: float
    ) -> tuple[pd.DataFrame, int]:
        """Return a row for each list and set, and the size of the background."""
        matched = match_gene_sets(self.genes, gene_sets, gene_symbols)
        require_room(len(self.groups), len(matched.sets))
        in_group, in_set = self.members[:, matched.rows], matched.members
        overlap, total = (in_group @ in_set).toarray(), len(matched.rows)
        tests = enrich(overlap, in_group.sum(axis=1), in_set.sum(axis=0), total)
        table = enrichment_table(tests, self.groups, matched.sets, alpha, fair=True)

        genes = np.full(len(table), "", object)
        for group, pairs in table[table["significant"]].groupby("group", observed=True):
            is_listed = in_group[[self.groups.get_loc(group)]].toarray()[0] > 0
            for row, column in zip(
                pairs.index, matched.sets.get_indexer(pairs["label"]), strict=True
            ):
                members = in_set.indices[in_set.indptr[column] : in_set.indptr[column + 1]]
                genes[row] = ", ".join(sorted(matched.genes[members[is_listed[members]]]))
        return table.assign(genes=genes), total


@dataclass(frozen=True)
class RankedGenes:
    """The ``genes`` that contrasts have tested, and the contrasts' ``table``."""

    genes: Items
    table: pd.DataFrame

    @classmethod
    def find(cls, adata: AnnData, key: str, mask_obs: Mask, mask_var: Mask) -> RankedGenes:
        """Take the result of ``tl.contrasts``."""
        genes, table = _genes_of(adata, key, "contrasts", mask_obs, mask_var)
        return cls(genes.keep(genes.names.isin(table["gene"].unique())), table)

    def test(
        self, gene_sets: Any, gene_symbols: str | None, alpha: float
    ) -> tuple[pd.DataFrame, int]:
        """Return a row for each contrast and set, and the number of genes."""
        matched = match_gene_sets(self.genes, gene_sets, gene_symbols)
        names, tables = self.genes.names[matched.rows], []
        for contrast, rows in self.table.groupby("contrast", observed=True):
            genes = rows.astype({"gene": object}).drop_duplicates("gene").set_index("gene")
            tables.append(_ranked_sets(genes.reindex(names), matched, alpha).assign(group=contrast))
        table = pd.concat(tables)
        if table.empty:
            raise UnsuitableDataError("No set holds some of the tested genes and lacks others.")
        for name in ("label", "group"):
            table.insert(0, name, pd.Categorical(table[name], table.pop(name).unique()))
        return table, len(names)


def _ranked_sets(genes: pd.DataFrame, matched: MatchedSets, alpha: float) -> pd.DataFrame:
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
        inside = np.split(members[:, sets].indices, members[:, sets].indptr[1:-1])
        leading = (rows[np.argsort(-scores[rows] * t[sets[0]])[:_MAX_LEADING]] for rows in inside)
        table.loc[sets, "genes"] = [", ".join(matched.genes[tested[rows]]) for rows in leading]
    return table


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
