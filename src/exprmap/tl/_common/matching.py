"""Puts new data and a reference on the same features, matched by name, and the same centring."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from exprmap._axis import Items, select
from exprmap._utils.messages import counted, inform, listed
from exprmap.core.preprocess.scaling import observed_mean

# Logged and unlogged values differ in spread by far more, and two platforms by far less.
_MAX_SPREAD_RATIO = 8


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


def shared_values(
    items: Items, known: Items, min_overlap: float
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return the new and the reference values of the genes in common, and the others' names."""
    wanted = items.adata.var_names.isin(known.feature_names)
    items.record_values()
    if wanted.sum() >= max(min_overlap * len(known.features), 1):
        items = select(items.adata, layer=items.layer, mask_var=wanted)
    x = items.matrix()
    present = ~np.isnan(x).all(axis=0)
    positions = positions_in(items, known.feature_names, min_overlap=min_overlap, present=present)
    found = positions >= 0
    x, old = x[:, positions[found]], known.matrix()[:, found]
    own_centring = _centring(items)[positions[found]]
    shift = own_centring - _centring(known)[found]
    # Values that were centred elsewhere carry no record, and a shift would only spoil them.
    offset = observed_mean(x, axis=0) - observed_mean(old, axis=0)
    helps = np.nansum(np.square(offset + shift)) < np.nansum(np.square(offset))
    if shift.any() and (own_centring.any() or helps):
        inform("Gave the new samples the reference's centring.")
        x += shift
    spreads = [np.nanmedian(np.nanstd(v[~np.isnan(v).all(axis=1)], axis=1)) for v in (x, old)]
    if min(spreads) > 0 and max(spreads) > _MAX_SPREAD_RATIO * min(spreads):
        raise ValueError(
            f"A new sample's values have a standard deviation of about {spreads[0]:.3g}, and a "
            f"reference sample's {spreads[1]:.3g}. Prepare both alike: is only one of them logged?"
        )
    return x, old, known.feature_names[~found]


def _centring(items: Items) -> np.ndarray:
    """Return what ``pp.center`` took from each gene of the values in use."""
    steps = [step for step in items.history if step.tool == "center"]
    if not steps:
        return np.zeros(len(items.features))
    return np.nan_to_num(steps[-1].column(items.adata, "var", "center_mean"))[items.features]
