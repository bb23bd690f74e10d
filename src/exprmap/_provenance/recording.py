"""Records what a tool has read, and accepts later changes that make no difference to it."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exprmap._provenance import fingerprints
from exprmap._provenance.ids import by_id, ids_of, looked_up, packed, unpacked
from exprmap._provenance.record import RECORD, Record, records
from exprmap._provenance.traits import running, traits_of

if TYPE_CHECKING:
    from anndata import AnnData

# The part that stands for an axis's names. h5ad allows no column of this name.
NAMES = "_index"


@dataclass
class Reads:
    """What a tool has read so far: the values or not, parts as ``slot/name``, and results."""

    values: bool = False
    parts: set[str] = field(default_factory=set)
    results: dict[str, str | None] = field(default_factory=dict)


def part_of(adata: AnnData, part: str) -> Any:
    """Return the column or array ``slot/name``, if it is there."""
    slot, _, name = part.partition("/")
    return getattr(adata, slot).index if name == NAMES else getattr(adata, slot).get(name)


def make_record(
    adata: AnnData,
    params: Mapping[str, Any],
    reads: Reads,
    wrote: list[str],
    ids: Mapping[str, np.ndarray],
    used: Mapping[str, np.ndarray],
) -> Record:
    """Fingerprint what was read. ``ids`` and ``used`` have an entry for every item of each axis."""
    axis = params["axis"]

    def kept(prints: np.ndarray, side: str) -> str:
        return packed(by_id(prints * used[side], ids[side]))

    each = whole = None
    values = fingerprints.values_in(adata, params.get("layer")) if reads.values else None
    if values is not None:
        each = kept(fingerprints.of_values(values, axis, ids, used), axis)
        if traits_of(params["tool"]).as_read:
            whole = fingerprints.of_matrix(values, ids["obs"], ids["var"])
    parts = {part: part_of(adata, part) for part in sorted(reads.parts.difference(wrote))}
    read = {part: kept(fingerprints.of_part(found), part[:3]) for part, found in parts.items()}
    masks = {side: packed(by_id(used[side], ids[side])) for side in used}
    call = running.get()
    return Record(
        wrote,
        masks,
        each,
        whole,
        read,
        dates=[part for part, found in parts.items() if holds_dates(found)],
        made_from=reads.results,
        stamp=f"{zlib.crc32(repr((params, masks, each, read)).encode()):08x}",
        call=call.text if call else "",
    )


def accept_parts(adata: AnnData, parts: Collection[str]) -> None:
    """Record that every result read these ``slot/name`` as they are now, or not at all if gone."""
    for key, record in records(adata).items():
        if not (changed := record.read.keys() & parts):
            continue
        read = {part: prints for part, prints in record.read.items() if part not in changed}
        for part in sorted(changed):
            if (found := part_of(adata, part)) is not None:
                ids = ids_of(adata, part[:3])
                used = looked_up(unpacked(record.used[part[:3]]), ids)
                read[part] = packed(by_id(fingerprints.of_part(found) * used, ids))
        dates = [
            part for part in record.dates if part in read and holds_dates(part_of(adata, part))
        ]
        adata.uns[key] = {
            **adata.uns[key],
            RECORD: replace(record, read=read, dates=dates).as_text(),
        }


def holds_dates(values: Any) -> bool:
    """Tell whether a part is a column of dates."""
    return bool(values.ndim == 1 and values.dtype.kind in "mM")
