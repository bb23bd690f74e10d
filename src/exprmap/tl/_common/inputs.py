"""The items and values from which a map or a grouping is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis import Items
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, listed
from exprmap.core.neighbors.distances import comparable, parse_metric
from exprmap.core.preprocess.scaling import fill_missing, is_flat, scalable, scale_items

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


def given_values(name: str, values: Any) -> list[Any]:
    """Return one or more values of an argument as a list, which is empty for ``None``."""
    given = [] if values is None else np.atleast_1d(values).tolist()
    if values is not None and not given:
        raise ValueError(f"`{name}` is empty. Pass at least one value, or leave it out.")
    return given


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


def distance_input(
    items: Items, metric: str, *, minimum: int, scale: str = "none"
) -> tuple[Items, np.ndarray]:
    """Return the items that have a distance under ``metric``, and their scaled values."""
    reason = parse_metric(metric).requirement
    if scale != "none" and not parse_metric(metric).is_correlation:
        reason = f"flat, or {reason}"
    x = scale_items(items.matrix(), scale)
    usable = comparable(x, metric)
    return items.keep_usable(usable, reason, minimum=minimum), x if usable.all() else x[usable]


def positions_in(
    items: Items, wanted: Any, *, min_overlap: float = 0.5, present: np.ndarray | None = None
) -> np.ndarray:
    """Return the position of each ``wanted`` name among the items' features; -1 if it is absent.

    Features that are not ``present``, since they hold no values, count as absent.
    """
    names, wanted, noun = items.feature_names, pd.Index(wanted), items.feature_noun
    if names.equals(wanted):
        positions = np.arange(len(names))
    else:
        repeated = names[names.duplicated()].append(wanted[wanted.duplicated()]).unique()
        if len(repeated := repeated[repeated.isin(names) & repeated.isin(wanted)]):
            raise ValueError(
                f"The {noun}s are matched by name, and these names are repeated: "
                f"{listed(repeated)}. Make the {noun} names unique."
            )
        first = np.flatnonzero(~names.duplicated())
        positions = np.append(first, -1)[names[first].get_indexer(wanted)]
    if present is not None:
        positions = np.where(present[positions], positions, -1)
    n_found = int(np.sum(positions >= 0))
    overlap = (
        f"The new data has {n_found:,} of the reference's {counted(len(wanted), noun)} "
        f"({n_found / len(wanted):.0%})."
    )
    if n_found < max(min_overlap * len(wanted), 1):
        raise ValueError(
            f"{overlap} It lacks {listed(wanted[positions < 0], 3)}, and has names such as "
            f"{listed(names[:3])}. Use the same kind of name in both, or lower `min_overlap`."
        )
    inform(overlap)
    return positions
