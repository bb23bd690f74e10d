"""Finds results that tools have stored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from exprmap._provenance.names import with_present_names
from exprmap._provenance.record import keys_made_by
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
