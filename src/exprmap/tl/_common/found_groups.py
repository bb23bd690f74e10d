"""Tells groups that were found in the values from labels that were given."""

from __future__ import annotations

import re

import pandas as pd

from exprmap._axis import Items
from exprmap._lookup.annotations import result_columns
from exprmap._provenance import result_behind
from exprmap.core.stats.crosstab import is_nested

# scanpy's and Seurat's clusterings, which may have come without their parameters.
_CLUSTERING = re.compile(r"^leiden|^louvain|^seurat_clusters$|_snn_res\.", re.IGNORECASE)


def clusters_behind(items: Items, name: str, *, guess: bool) -> str | None:
    """Name the clustering that a column is or, by a ``guess``, renames or merges.

    A true label that the clusters have matched was there before them, and a copy came after.
    """
    found, frame = result_columns(items), items.frame.iloc[items.rows]
    if guess:
        found |= {column for column in frame if _CLUSTERING.search(str(column))}
    if name in found:
        return name
    codes = pd.factorize(frame[name])[0]
    for earlier in frame.columns[: frame.columns.get_loc(name)] if guess else ():
        # A tool's other columns are scores and flags.
        if earlier in found and result_behind(items.adata, items.axis, earlier) == earlier:
            clusters, levels = pd.factorize(frame[earlier])
            covers = (clusters[codes >= 0] >= 0).all() and 2 * len(levels) <= len(codes)
            if covers and is_nested(clusters, codes):
                return earlier
    return None
