"""Tests gene clusters, or each group's markers, for gene sets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis import Items, Mask, select, stored
from exprmap._lookup.annotations import is_gene_column
from exprmap._provenance import keys_made_by, mask_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.stats.enrichment import enrich, require_room
from exprmap.tl._common.gene_sets import match_gene_sets
from exprmap.tl._common.label_tests import enrichment_table

if TYPE_CHECKING:
    from anndata import AnnData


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
        entry = stored(adata, key, "markers")[1]
        genes = select(
            adata,
            axis="var",
            layer=entry["params"].get("layer"),
            mask_obs=mask_of(adata, key, "obs") if mask_obs is None else mask_obs,
            mask_var=mask_var,
        )
        genes = replace(genes.keep(genes.column(f"{key}_background").to_numpy(bool)), source=key)
        rows = pd.DataFrame({"gene": genes.names.astype(object), "row": np.arange(len(genes))})
        found = entry["table"][entry["table"]["is_marker"]].astype({"gene": object}).merge(rows)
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
