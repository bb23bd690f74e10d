"""What becomes of earlier things when a result takes their place."""

from __future__ import annotations

from collections.abc import Collection, Container
from dataclasses import replace
from typing import TYPE_CHECKING

from exprmap._provenance import record_of, stored_params, why_stale
from exprmap._provenance.fingerprints import of_part
from exprmap._provenance.history import write_history
from exprmap._provenance.ids import ids_of, looked_up, unpacked
from exprmap._provenance.record import DETAILS, RECORD, Record, records
from exprmap._provenance.recording import part_of
from exprmap._utils.messages import inform, listed, warn

if TYPE_CHECKING:
    from anndata import AnnData


def spare_name(name: str, taken: Container[str]) -> str:
    """Return the name under which a user's ``name`` is kept when a result needs it."""
    kept = f"{name}_original"
    while kept in taken:
        kept += "_"
    return kept


def set_aside(adata: AnnData, slot: str, name: str) -> None:
    """Keep what the user, or another result, has under a result's name."""
    place = getattr(adata, slot)
    kept = spare_name(name, place)
    place[kept] = place[name]
    _hand_over(adata, f"{slot}/{name}", f"{slot}/{kept}")
    what = {"obs": "column", "var": "column", "uns": "entry", "layers": "layer"}.get(slot, "map")
    # scanpy's parameters go with its map or clustering, which has had its own warning.
    if slot != "uns" or not (isinstance(place[name], dict) and "params" in place[name]):
        warn(f"The {what} '{name}' is kept as '{kept}', since a result needs its name.")


def move_map(adata: AnnData, name: str, key: str, replaceable: Container[str]) -> None:
    """Make way for the result ``key``: rename a map, and the entry that tells how it was made."""
    with_entry = name in adata.uns and name != key
    if f"X_{name}" not in adata.obsm or (f"obsm/X_{name}" in replaceable and not with_entry):
        return
    kept = spare_name(name, {*adata.uns, *(taken.removeprefix("X_") for taken in adata.obsm)})
    inform(f"The new samples had a map '{name}' of their own, which is kept as '{kept}'.")
    adata.obsm[f"X_{kept}"] = adata.obsm.pop(f"X_{name}")
    _hand_over(adata, f"obsm/X_{name}", f"obsm/X_{kept}")
    if with_entry:
        adata.uns[kept] = adata.uns.pop(name)
        for frame in (adata.obs, adata.var):
            # Release 0.1.0 finds a mask by its result's name.
            if f"{name}_mask" in frame and stored_params(adata, kept):
                frame[f"{kept}_mask"] = frame.pop(f"{name}_mask")


def _hand_over(adata: AnnData, old: str, new: str) -> None:
    """Keep the record of whichever result wrote a part true to the part's new name."""
    for key, record in records(adata).items():
        if old in record.wrote:
            wrote = [new if part == old else part for part in record.wrote]
            adata.uns[key] = {**adata.uns[key], RECORD: replace(record, wrote=wrote).as_text()}


def put_away(adata: AnnData, key: str, names: list[str]) -> None:
    """Move some of a result's columns from ``obs`` to its entry, where getters still find them."""
    if names and (record := record_of(adata, key)):
        ids = ids_of(adata, "obs")
        table = adata.obs[names].set_axis(ids).reindex(range(ids.max() + 1))
        wrote = [part for part in record.wrote if part.removeprefix("obs/") not in names]
        adata.uns[key] |= {DETAILS: table, RECORD: replace(record, wrote=wrote).as_text()}
        remove(adata, [f"obs/{name}" for name in names])


def still_own(adata: AnnData, record: Record) -> set[str]:
    """List what a result wrote, but not a grouping or map that the user has changed since."""

    def is_changed(part: str) -> bool:
        if part not in record.products or (found := part_of(adata, part)) is None:
            return False
        then = looked_up(unpacked(record.products[part]), ids_of(adata, part[:3]))
        return bool(((then != of_part(found)) & (then != 0)).any())

    return {part for part in record.wrote if not is_changed(part)}


def remove(adata: AnnData, parts: Collection[str]) -> None:
    """Delete the parts that are there, and their colours."""
    for part in parts:
        slot, _, name = part.partition("/")
        if name in getattr(adata, slot):
            del getattr(adata, slot)[name]
            adata.uns.pop(f"{name}_colors", None)


def forget(adata: AnnData, key: str) -> None:
    """Remove a result with all that it wrote, a transform's layer included."""
    if (record := record_of(adata, key)) is None:
        return
    params = adata.uns.pop(key)["params"]
    remove(adata, still_own(adata, record))
    target = params.get("target")
    if target and target != (params.get("layer") or "X") and target in adata.layers:
        del adata.layers[target]
        write_history(adata, target, [])


def announce_stale(adata: AnnData, key: str) -> None:
    """Name the results that were made from ``key``, if its new form leaves them out of date."""
    built_on = [other for other, record in records(adata).items() if key in record.made_from]
    if stale := [other for other in built_on if why_stale(adata, other)]:
        inform(f"Made from the earlier '{key}', and now out of date: {listed(stale)}.")
