"""Finds results that tools have stored, with the names that their items have now."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._provenance.ids import by_id, ids_of, looked_up, packed, unpacked
from exprmap._provenance.record import keys_made_by, record_of
from exprmap._provenance.staleness import require_current
from exprmap._utils.messages import listed

if TYPE_CHECKING:
    from anndata import AnnData


def stored(
    adata: AnnData, key: str | None, *tools: str, allow_subset: bool = False
) -> tuple[str, Mapping[str, Any]]:
    """Return the key and ``uns`` entry of a result of one of ``tools``, unless it is stale.

    Without a key, that is the one under the first tool's default key, or else the only one.
    ``allow_subset`` is for callers that show only each item's own results.
    """
    keys = keys_made_by(adata, *tools)
    if key is None:
        usual = (tools[0], f"gene_{tools[0]}")
        key = next((name for name in usual if name in keys), keys[0] if len(keys) == 1 else None)
    if key is not None and key in keys:
        require_current(adata, key, allow_subset=allow_subset)
        return key, with_present_names(adata, key)
    made_by = " or ".join(f"tl.{tool}" for tool in tools)
    if not keys:
        raise ValueError(f"There is no result of {made_by} yet. Run it first.")
    problem = "There are several results" if key is None else f"'{key}' is no result"
    raise ValueError(f"{problem} of {made_by}. Name one of {listed(keys)}.")


def hashed_names(names: pd.Index, ids: np.ndarray, cells: Any) -> str:
    """Record which item each name among ``cells`` stands for."""
    return packed(by_id(_hashes(names) * names.isin(cells), ids))


def with_present_names(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return a result's entry, with the names that its items have now."""
    entry, record = dict(adata.uns[key]), record_of(adata, key)
    for place, (axis, hashes) in (record.names if record else {}).items():
        now, recorded = getattr(adata, axis).index, unpacked(hashes)
        then = looked_up(recorded, ids_of(adata, axis))
        if np.sum(then == _hashes(now)) == np.count_nonzero(recorded):
            continue
        present = pd.Series(now, then, object).groupby(level=0).first()
        name, _, column = place.partition("/")
        old = np.asarray(entry[name][column] if column else entry[name], object)
        # An item that is gone keeps its name, unless another has taken that.
        new = old.copy()
        new[np.isin(_hashes(old), recorded) & pd.Index(old).isin(now)] = None
        at = present.index.get_indexer(_hashes(old))
        new[at >= 0] = present.to_numpy()[at[at >= 0]]
        entry[name] = entry[name].assign(**{column: new}) if column else new
    return entry


def _hashes(names: Any) -> np.ndarray:
    # Finding repeats first only pays in a table's column.
    return pd.util.hash_array(np.asarray(names, object), categorize=not isinstance(names, pd.Index))
