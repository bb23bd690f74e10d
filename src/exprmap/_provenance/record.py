"""The record that each result keeps of what it read and wrote, and how it is found.

Samples and genes have ids, which stay with them through subsetting, reordering and renaming. Those
are the only bookkeeping on the axes. All else is kept in ``uns``, in arrays indexed by them.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

RECORD = "provenance"
IDS = "exprmap_id"
# The table in a result's entry that holds the columns taken out of ``obs``, with a row for each id.
DETAILS = "sample_details"
# The part that stands for an axis's names. h5ad allows no column of this name.
NAMES = "_index"
_NO_ID = -1


@dataclass(frozen=True)
class Record:
    """Parts are named ``slot/name``. Masks and fingerprints are packed, and indexed by id.

    Release 0.1.0 recorded only what a result wrote.
    """

    wrote: list[str] = field(default_factory=list)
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


def any_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the parameters under ``key``, whichever program left them."""
    return entry_of(entry_of(adata.uns, key), "params")


def entry_of(mapping: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """Return a nested mapping, or an empty one, since ``uns`` may hold anything under any key."""
    entry = mapping.get(key)
    return entry if isinstance(entry, Mapping) else {}


def stored_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the parameters of the result under ``key``; empty if no tool of ours made it."""
    params = any_params(adata, key)
    return params if "tool" in params and "axis" in params else {}


def keys_made_by(adata: AnnData, *tools: str) -> list[str]:
    """List the keys under which any of ``tools`` has stored a result."""
    return [key for key in adata.uns if stored_params(adata, key).get("tool") in tools]


def record_of(adata: AnnData, key: str) -> Record:
    """Return the record of the result under ``key``; an empty one if there is no such result."""
    params, entry = stored_params(adata, key), entry_of(adata.uns, key)
    if not params:
        return Record()
    if RECORD in entry:
        return _parsed(entry[RECORD])
    # Release 0.1.0 listed its parts, and kept its masks as columns.
    wrote = [f"{params['axis']}/{name}" for name in np.atleast_1d(entry.get("columns", ()))]
    wrote += np.atleast_1d(entry.get("other_parts", ())).tolist()
    masks = [f"{axis}/{key}_mask" for axis in ("obs", "var") if params.get(f"mask_{axis}")]
    return Record(wrote and wrote + masks)


@lru_cache(maxsize=64)
def _parsed(text: str) -> Record:
    return Record(**json.loads(text))


def records(adata: AnnData) -> dict[str, Record]:
    """Return the record of every result."""
    return {key: record_of(adata, key) for key in adata.uns if stored_params(adata, key)}


def write_record(adata: AnnData, key: str, record: Record, **changes: Any) -> None:
    """Store a record, in a new entry, since another object may share the old one."""
    adata.uns[key] = {**adata.uns[key], RECORD: json.dumps(vars(replace(record, **changes)))}


def part_of(adata: AnnData, part: str) -> Any:
    """Return the column or array ``slot/name``, if it is there."""
    slot, _, name = part.partition("/")
    return getattr(adata, slot).index if name == NAMES else getattr(adata, slot).get(name)


def columns_of(adata: AnnData, key: str, axis: str | None = None) -> list[str]:
    """Name the columns that a result wrote on an axis, by default its own."""
    start = f"{axis or stored_params(adata, key).get('axis')}/"
    wrote = record_of(adata, key).wrote
    names = [part.removeprefix(start) for part in wrote if part.startswith(start)]
    return [*names, *entry_of(adata.uns, key).get(DETAILS, ())] if start == "obs/" else names


def with_details(adata: AnnData, axis: str, name: str | None = None) -> pd.DataFrame:
    """Return ``obs`` or ``var``, with the columns that results keep in their own entries.

    With a ``name``, only the result that has this column is looked at.
    """
    frame = getattr(adata, axis)
    frames = [frame]
    for key in adata.uns if axis == "obs" else ():
        table = adata.uns[key].get(DETAILS) if stored_params(adata, key) else None
        if table is not None and (name is None or name in table):
            rows = table.reset_index(drop=True).reindex(ids_of(adata, axis))
            frames.append(rows.set_axis(frame.index).drop(columns=frame.columns, errors="ignore"))
    return pd.concat(frames, axis=1) if len(frames) > 1 else frame


def result_behind(adata: AnnData, axis: str, name: str) -> str:
    """Return the key of the result that wrote the column ``name``, or else ``name`` itself."""
    if not name or stored_params(adata, name):
        return name
    keys = (key for key in adata.uns if stored_params(adata, key).get("axis") == axis)
    return next((key for key in keys if name in columns_of(adata, key)), name)


def mask_of(adata: AnnData, key: str, axis: str) -> np.ndarray | None:
    """Return the mask with which a result was made; ``None`` if it had none, or that is lost."""
    if not stored_params(adata, key).get(f"mask_{axis}"):
        return None
    if used := record_of(adata, key).used:
        ids, mask = ids_of(adata, axis), decoded(used[axis])
        return looked_up(mask, ids) if ((ids != _NO_ID) & (ids < len(mask))).any() else None
    column = part_of(adata, f"{axis}/{key}_mask")
    return None if column is None else column.to_numpy(dtype=bool, na_value=False)


def ids_of(adata: AnnData, axis: str) -> np.ndarray:
    """Return each item's id, or -1. Copies of an item share its id."""
    stored = getattr(adata, f"{axis}m").get(IDS, np.full(len(getattr(adata, axis)), _NO_ID))
    return np.nan_to_num(np.ravel(stored), nan=_NO_ID).astype(int)


def ids_to_store(adata: AnnData) -> dict[str, np.ndarray]:
    """Return the ids by axis. New and repeated items get ones that no item has had."""
    ids = {axis: ids_of(adata, axis) for axis in ("obs", "var")}
    for axis, own in ids.items():
        if (is_new := (own == _NO_ID) | pd.Index(own).duplicated()).any():
            taken = [len(decoded(each.used[axis])) for each in records(adata).values() if each.used]
            own[is_new] = max([*taken, own.max() + 1]) + np.arange(is_new.sum())
    return ids


def by_id(values: np.ndarray, ids: np.ndarray, filler: Any = 0) -> np.ndarray:
    """Move each item's entry to the row of its id."""
    table = np.full((ids.max() + 1, *values.shape[1:]), filler, values.dtype)
    table[ids] = values
    return table


def looked_up(table: np.ndarray, ids: np.ndarray, filler: Any = 0) -> np.ndarray:
    """Undo ``by_id`` for the items that there are now; unknown ones get the filler."""
    padded = np.concatenate([table, np.full((1, *table.shape[1:]), filler, table.dtype)])
    return padded[np.minimum(ids, len(table))]


def packed(values: np.ndarray, ids: np.ndarray, filler: Any = 0) -> str:
    """Turn a vector into text, by id. h5ad and R both keep text as it is."""
    data = zlib.compress(by_id(values, ids, filler).tobytes(), 1)
    return f"{values.dtype.str}:{base64.b64encode(data).decode()}"


@lru_cache(maxsize=32)
def decoded(text: str) -> np.ndarray:
    """Return a packed vector, read-only, with a row for each id."""
    dtype, _, data = text.partition(":")
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype)


def unpacked(text: str, ids: np.ndarray, filler: Any = 0) -> np.ndarray:
    """Undo ``packed`` for the items that there are now."""
    return looked_up(decoded(text), ids, filler)
