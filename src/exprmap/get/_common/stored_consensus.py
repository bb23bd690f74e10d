"""A result of ``tl.consensus``, with each item's place in its tree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis.items import Items
from exprmap._axis.selecting import select
from exprmap._provenance.lookup import stored
from exprmap.core.cluster.tree_cuts import top_cuts

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class StoredConsensus:
    """The clustered items, and the leaf of the tree, or row of the matrix, of each."""

    key: str
    entry: Mapping[str, Any]
    items: Items
    leaves: np.ndarray

    @classmethod
    def of(cls, adata: AnnData, key: str | None, *, allow_subset: bool = False) -> StoredConsensus:
        """Find the result, unless it is stale."""
        key, entry = stored(adata, key, "consensus", allow_subset=allow_subset)
        items = select(adata, axis=entry["params"]["axis"])
        leaves = items.kept_array(key, "leaf")[:, 0]
        clustered = ~np.isnan(leaves)
        return cls(key, entry, items.keep(clustered), leaves[clustered].astype(int))

    @property
    def shown_rows(self) -> np.ndarray:
        """The first item of each leaf."""
        return np.unique(self.leaves, return_index=True)[1]

    def levels(self) -> dict[int, pd.Categorical]:
        """Return the items' clusters at each level that holds or was chosen."""
        tree = self.entry["tree"]
        cuts = top_cuts(self.entry["linkage"], tree["n_clusters"].max())
        return {
            k: pd.Categorical.from_codes(
                pd.Index(level["node"]).get_indexer(cuts[k - 1, self.leaves]),
                pd.Index(level["cluster"].tolist(), dtype=object),
            )
            for k, level in tree.groupby("n_clusters")
        }
