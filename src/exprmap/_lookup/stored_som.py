"""A stored self-organizing map, as its getters, plots and later tools read it."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis.items import Items
from exprmap._axis.selecting import select
from exprmap._provenance import keys_made_by, stored, stored_params
from exprmap.core.som import Grid
from exprmap.core.som.profiles import node_means


@dataclass(frozen=True)
class StoredSom:
    """A stored map, with the items that are on it now and their nodes, counted from 0."""

    key: str
    entry: Mapping[str, Any]
    items: Items
    nodes: np.ndarray

    @classmethod
    def find(cls, adata: AnnData, key: str | None) -> StoredSom:
        """Look up a map that was trained on these data, or that they were assigned to."""
        key, entry = stored(adata, key, "som", "som_assign", allow_subset=True)
        items = select(adata, axis=entry["params"]["axis"], groupby=key)
        labels = items.labels(key)
        # Subsetting drops unused categories, so only a label tells its node.
        numbers = pd.Index(entry["nodes"]["node"].astype(str)).get_indexer(labels.categories)
        if (numbers < 0).any():
            raise ValueError(
                f"The column '{key}' no longer holds node numbers, but "
                f"'{labels.categories[numbers < 0][0]}'. Rename nodes in a copy of the column."
            )
        on_map = labels.codes >= 0
        if not on_map.any():
            raise ValueError(f"None of these {items.noun}s is on the map '{key}'.")
        return cls(key, entry, items.keep(on_map), numbers[labels.codes[on_map]])

    @property
    def params(self) -> Mapping[str, Any]:
        """How the map was made."""
        return self.entry["params"]

    @property
    def grid(self) -> Grid:
        """The map's grid."""
        return Grid.from_params(self.params)

    @property
    def checksum(self) -> str:
        """Tells this map from a later one of the same name."""
        return f"{zlib.crc32(np.nan_to_num(self.entry['codes']).tobytes()):08x}"

    def layout(self) -> pd.DataFrame:
        """Return each node's place and its number of members."""
        grid = self.grid
        row, col = np.divmod(np.arange(len(grid)), grid.cols)
        names = self.entry["nodes"]["node"].astype(str).tolist()
        return pd.DataFrame(
            {
                "node": pd.Categorical(names, names),
                "row": row + 1,
                "col": col + 1,
                "x": grid.positions[:, 0],
                "y": grid.positions[:, 1],
                "shape": "hexagon" if grid.topology == "hexagonal" else "square",
                "size": np.bincount(self.nodes, minlength=len(grid)),
            }
        )

    def average(self, values: np.ndarray) -> np.ndarray:
        """Average a number over each node's members."""
        return node_means(values[:, None], self.nodes, np.ones(len(values)), len(self.grid))[:, 0]

    def metaclusters(self) -> pd.Categorical:
        """Return each node's metacluster, if this very map has any; the default key leads."""
        adata = self.items.adata
        keys = keys_made_by(adata, "som_metaclusters")
        for key in sorted(keys, key=lambda key: (key != f"{self.key}_metacluster", key)):
            params = stored_params(adata, key)
            if (params["som"], params["som_checksum"]) == (self.key, self.checksum):
                names = [str(k + 1) for k in range(int(params["n_clusters"]))]
                return pd.Categorical(adata.uns[key]["nodes"]["metacluster"].astype(str), names)
        return pd.Categorical([None] * len(self.grid), pd.Index([], dtype=object))
