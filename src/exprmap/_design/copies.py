"""Finds the samples that a test must not count twice."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from exprmap._axis import Items, stored_params
from exprmap._lookup.counts import bulk_counts
from exprmap._provenance import keys_made_by, result_behind
from exprmap._utils.arrays import stored_values
from exprmap._utils.messages import counted, inform
from exprmap.core.neighbors.duplicates import first_equal_rows, joined
from exprmap.core.neighbors.libraries import best_counted, poisson_pairs

# Profiles with fewer different values, such as a few genotypes, can be equal by chance.
_MIN_VALUES = 10


def copied_from(items: Items, x: Any = None) -> np.ndarray:
    """Return the number of the first item of which each is a copy, or else its own.

    Copies have the very same values, are lanes of one library, or share a set of
    ``tl.duplicates``. ``x`` holds the values, if they are not those behind the items' grouping.
    """
    own = np.arange(len(items))
    if items.axis != "obs":
        return own
    x = _values_behind(items) if x is None else x
    originals = own if x is None else _identical(x)
    keys = [key for key in keys_made_by(items.adata, "duplicates") if key in items.frame]
    for sets in [items.labels(key).codes.astype(int) for key in keys] or _libraries(items):
        originals = first_alike(np.where(sets >= 0, len(own) + sets, originals))[originals]
    if n_copies := int(np.sum(originals != own)):
        inform(f"The test counts repeated samples once: {counted(n_copies, 'repeat')} found.")
    return originals


def first_alike(*keys: np.ndarray) -> np.ndarray:
    """Return the number of the first item that agrees with each in all ``keys``."""
    rows = pd.Series(np.arange(len(keys[0])))
    return rows.groupby(list(keys)).transform("first").to_numpy()


def _libraries(items: Items) -> list[np.ndarray]:
    found = bulk_counts(items)
    return [joined(len(items), poisson_pairs(best_counted(found[0])))] if found else []


def _values_behind(items: Items) -> Any:
    # Only for groups of ours is it known which values they rest on.
    gone = items.adata.X is None and not (items.layer or items.use_rep)
    if gone or not stored_params(items.adata, result_behind(items.adata, "obs", items.source)):
        return None
    return items.matrix(keep_sparse=True, copy=False, compact=True)


def _identical(x: Any) -> np.ndarray:
    originals = first_equal_rows(x)
    for row in np.flatnonzero(originals != np.arange(len(originals))):
        if len(np.unique(stored_values(x[row]))) < _MIN_VALUES:
            originals[row] = row
    return originals
