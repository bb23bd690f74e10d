"""The items, values and settings from which a map is made or clustered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from exprmap._axis import Items, Rng, seed_from
from exprmap._utils.checks import number, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform
from exprmap.core.preprocess.scaling import fill_missing, is_flat, scalable, scale_items
from exprmap.core.tsne import default_perplexity, max_perplexity

MIN_ITEMS = 4
DEFAULT_N_PCS = 50
# Smaller matrices are made dense and float64, which gives the very same map for any storage.
_MAX_CELLS_MADE_DENSE = 2**26


@dataclass(frozen=True)
class MapInput:
    """The items that can be mapped, and their scaled values without missing values."""

    items: Items
    x: Any
    scale: str
    n_filled: int

    @property
    def max_components(self) -> int:
        """The number of principal components that the data has."""
        return min(self.x.shape[0] - 1, self.x.shape[1])

    def components(self, n_pcs: int | None, default: int | None = None) -> int | None:
        """Check ``n_pcs``. The tool's own ``default`` is cut to what the data has."""
        if n_pcs is None:
            return None
        if whole_number("n_pcs", n_pcs) > self.max_components and n_pcs != default:
            raise ValueError(
                f"`n_pcs` is {n_pcs}, but {counted(len(self.items), self.items.noun)} x "
                f"{counted(self.x.shape[1], self.items.feature_noun)} have at most "
                f"{counted(self.max_components, 'principal component')}. Lower it."
            )
        return min(int(n_pcs), self.max_components)

    def perplexity(self, perplexity: float | None) -> float:
        """Check a perplexity, or return the default one."""
        n = len(self.items)
        if perplexity is None:
            return float(default_perplexity(n))
        if number("perplexity", perplexity, minimum=1) > max_perplexity(n):
            raise ValueError(
                f"`perplexity` is {perplexity:g}, but {counted(n, self.items.noun)} allow at most "
                f"{max_perplexity(n):g}. Lower it; the default is {default_perplexity(n):.3g}."
            )
        return float(perplexity)


def run_settings(n_restarts: int, n_iter: int, rng: Rng) -> dict[str, Any]:
    """Check the arguments of t-SNE runs, and name them as ``fit_maps`` and ``params`` do."""
    return {
        "n_restarts": whole_number("n_restarts", n_restarts),
        "n_iter": whole_number("n_iter", n_iter),
        "seed": seed_from(rng),
    }


def map_input(items: Items, scale: str) -> MapInput:
    """Scale the items, leave out those that cannot be mapped, and fill the missing values."""
    large = len(items) * len(items.features) > _MAX_CELLS_MADE_DENSE
    as_stored = large and scale == "none"
    x = items.matrix(keep_sparse=as_stored, compact=as_stored)
    if sparse.issparse(x) and np.isnan(x.data).any():
        x = items.matrix()
    n_filled = 0
    if sparse.issparse(x):
        identical = all(not (x[[row]] != x[[0]]).nnz for row in range(1, x.shape[0]))
    else:
        usable = scalable(x, scale)
        reason = "no values" if scale == "none" else "flat, or without values"
        items = items.keep_usable(usable, reason, minimum=MIN_ITEMS)
        x, n_filled = fill_missing(scale_items(x if usable.all() else x[usable], scale))
        # Scaled values are near 1 in size, so what differs by far less is rounding.
        rounding = scale != "none" and np.ptp(x, axis=0).max() < 1e-10
        identical = bool(rounding or (is_flat(x[:2].T).all() and is_flat(x.T).all()))
    if identical:
        raise UnsuitableDataError(
            f"All {counted(len(items), items.noun)} have the same profile, so a map would show "
            "nothing but its own random start. Check the values, the layer and the masks."
        )
    if n_filled:
        inform(f"Filled {counted(n_filled, 'missing value')} with the {items.feature_noun}'s mean.")
    return MapInput(items, x, scale, n_filled)


def on_map(items: Items, *, minimum: int) -> Items:
    """Go on with the items that have a place on the map ``items.source``."""
    items = items.keep(np.isfinite(items.coords(items.source)).all(axis=1))
    if len(items) < minimum:
        raise UnsuitableDataError(
            f"This needs at least {counted(minimum, items.noun)} on the map '{items.source}', "
            f"and has {len(items)}. Check the masks."
        )
    return items


def cluster_counts(
    n_clusters: int | Sequence[int] | None, items: Items, maximum: int, minimum: int = 2
) -> list[int]:
    """Check the numbers of clusters to try; by default a range, of five or more items each."""
    if n_clusters is None:
        maximum = max(2, min(maximum, len(items) // 5))
        return list(range(max(2, min(minimum, maximum // 2)), maximum + 1))
    counts = {whole_number("n_clusters", k, minimum=2) for k in np.atleast_1d(n_clusters).tolist()}
    if not counts or max(counts) > len(items):
        raise ValueError(
            f"`n_clusters` must hold numbers from 2 to that of the {items.noun}s, {len(items):,}."
        )
    return sorted(counts)
