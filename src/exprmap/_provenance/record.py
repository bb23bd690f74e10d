"""The record that each result keeps of what it read and wrote, and how it is found."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._provenance import legacy
from exprmap._provenance.ids import NO_ID, completed, ids_of, looked_up, unpacked

if TYPE_CHECKING:
    from anndata import AnnData

RECORD = "provenance"
# The table in a result's entry that holds the columns taken out of ``obs``, with a row for each id.
DETAILS = "sample_details"


@dataclass(frozen=True)
class Record:
    """Parts are named ``slot/name``. Masks and fingerprints are packed, and indexed by id."""

    wrote: list[str]
    # By axis, the items that took part.
    used: dict[str, str] = field(default_factory=dict)
    # Fingerprints: of each item's values, of the whole matrix, and of each part that was read.
    values: str | None = None
    matrix: str | None = None
    read: dict[str, str] = field(default_factory=dict)
    # Fingerprints of its grouping and maps, which show whether the user has edited them.
    products: dict[str, str] = field(default_factory=dict)
    dates: list[str] = field(default_factory=list)
    # The results that it builds on, each with the stamp that it must still have, if any.
    made_from: dict[str, str | None] = field(default_factory=dict)
    # For each ``table/column`` or array of names: their axis, and each item's name, hashed.
    names: dict[str, list[str]] = field(default_factory=dict)
    stamp: str = ""
    call: str = ""

    def as_text(self) -> str:
        """Return the form in which it is stored."""
        return json.dumps(vars(self))


def stored_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the parameters of the result under ``key``; empty if no tool of ours made it."""
    entry = adata.uns.get(key)
    params = entry.get("params") if isinstance(entry, Mapping) else None
    return params if isinstance(params, Mapping) and {"tool", "axis"} <= set(params) else {}


def keys_made_by(adata: AnnData, *tools: str) -> list[str]:
    """List the keys under which any of ``tools`` has stored a result."""
    return [key for key in adata.uns if stored_params(adata, key).get("tool") in tools]


def record_of(adata: AnnData, key: str) -> Record | None:
    """Return the record of the result under ``key``, if there is such a result."""
    if not stored_params(adata, key):
        return None
    entry = adata.uns[key]
    return _parsed(entry[RECORD]) if RECORD in entry else Record(legacy.parts(entry, key))


@lru_cache(maxsize=64)
def _parsed(text: str) -> Record:
    return Record(**json.loads(text))


def records(adata: AnnData) -> dict[str, Record]:
    """Return the record of every result."""
    return {key: record for key in adata.uns if (record := record_of(adata, key))}


def columns_of(adata: AnnData, key: str, axis: str | None = None) -> list[str]:
    """Name the columns that a result wrote on an axis, by default its own."""
    record = record_of(adata, key)
    if record is None:
        return []
    start = f"{axis or adata.uns[key]['params']['axis']}/"
    names = [part.removeprefix(start) for part in record.wrote if part.startswith(start)]
    return [*names, *adata.uns[key].get(DETAILS, ())] if start == "obs/" else names


def with_details(adata: AnnData, axis: str) -> pd.DataFrame:
    """Return ``obs`` or ``var``, with the columns that results keep in their own entries."""
    frame = getattr(adata, axis)
    entries = [adata.uns[key] for key in adata.uns if axis == "obs" and stored_params(adata, key)]
    tables = [
        entry[DETAILS].reset_index(drop=True).reindex(ids_of(adata, axis)).set_axis(frame.index)
        for entry in entries
        if DETAILS in entry
    ]
    if not tables:
        return frame
    return pd.concat(
        [frame, *(t.drop(columns=frame.columns, errors="ignore") for t in tables)], axis=1
    )


def result_behind(adata: AnnData, axis: str, name: str) -> str:
    """Return the key of the result that wrote the column ``name``, or else ``name`` itself."""
    if not stored_params(adata, name):
        for key in adata.uns:
            if stored_params(adata, key).get("axis") == axis and name in columns_of(adata, key):
                return key
    return name


def mask_of(adata: AnnData, key: str, axis: str) -> np.ndarray | None:
    """Return the mask with which a result was made; ``None`` if it had none, or that is lost."""
    record = record_of(adata, key)
    if record is None or not adata.uns[key]["params"].get(f"mask_{axis}"):
        return None
    if not record.used:
        return legacy.mask(adata, key, axis)
    ids, used = ids_of(adata, axis), unpacked(record.used[axis])
    return looked_up(used, ids) if ((ids != NO_ID) & (ids < len(used))).any() else None


def array_of(adata: AnnData, key: str, name: str) -> np.ndarray:
    """Return an array that a result keeps in ``uns``, with a row for each item there is now."""
    entry = adata.uns[key]
    axis = entry["params"]["axis"]
    if name not in entry:
        return legacy.array(adata, key, axis, name)
    return looked_up(np.asarray(entry[name], float), ids_of(adata, axis), np.nan)


def ids_to_store(adata: AnnData) -> dict[str, np.ndarray]:
    """Return, by axis, a number of its own for every item."""
    used = [record.used for record in records(adata).values() if record.used]
    return {
        axis: completed(ids_of(adata, axis), max((len(unpacked(u[axis])) for u in used), default=0))
        for axis in ("obs", "var")
    }
