"""The clusters of ``tl.consensus``: by item, and as a matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import stored
from exprmap._axis.items import Items
from exprmap._axis.selecting import select
from exprmap.core.cluster.tree_cuts import top_cuts
from exprmap.core.cluster.tree_lines import leaf_order
from exprmap.get._common.help import with_help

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


@with_help
def consensus(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return each item's cluster from :func:`exprmap.tl.consensus`, at every level that holds.

    Returns
    -------
    pandas.DataFrame
        A row for each clustered item: ``name``, ``cluster`` and ``confidence``; then its cluster at
        each level, coarsest first, in columns such as ``level_2`` and ``level_7``.
    """
    found = StoredConsensus.of(adata, key, allow_subset=True)
    items = found.items
    columns = {
        "name": items.names,
        "cluster": items.labels(found.key),
        "confidence": items.column(f"{found.key}_confidence").to_numpy(),
    }
    return pd.DataFrame(columns | {f"level_{k}": groups for k, groups in found.levels().items()})


@with_help
def consensus_matrix(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the share of votes that put each pair of items in one cluster.

    Where items were pooled into landmarks, one item stands for each landmark.

    Returns
    -------
    pandas.DataFrame
        A row for each ordered pair: ``first``, ``second`` and ``consensus``, in the tree's order.
    """
    found = StoredConsensus.of(adata, key)
    order = leaf_order(found.entry["linkage"])
    names = np.asarray(found.items.names[found.shown_rows[order]])
    pairs = {"first": np.repeat(names, len(names)), "second": np.tile(names, len(names))}
    shares = found.entry["matrix"][np.ix_(order, order)]
    return pd.DataFrame(pairs | {"consensus": shares.ravel().astype(float)})
