"""Tells whether a result still describes the object that holds it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._provenance import fingerprints, legacy
from exprmap._provenance.history import fingerprint_of, history_of
from exprmap._provenance.ids import ids_of, looked_up, unpacked
from exprmap._provenance.record import Record, record_of
from exprmap._provenance.recording import NAMES, holds_dates, part_of
from exprmap._provenance.traits import family_of
from exprmap._utils.sharing import values_unchanged

if TYPE_CHECKING:
    from anndata import AnnData

_NOUNS = {"obs": "samples", "var": "genes"}


class StaleResultError(ValueError):
    """What a result was made from has changed."""


@values_unchanged()
def why_stale(adata: AnnData, key: str, *, allow_subset: bool = False) -> str | None:
    """Say what has changed since the result ``key`` was made, if anything has.

    With ``allow_subset`` the question is whether each remaining item's own result still holds.
    """
    found = _Check(adata).stale(key, allow_subset, allow_subset)
    return found and found[0]


@values_unchanged()
def require_current(
    adata: AnnData, key: str, *, allow_subset: bool = False, needs_features: bool = False
) -> None:
    """Refuse a stale result, with the calls that renew it."""
    found = _Check(adata).stale(key, allow_subset, allow_subset and not needs_features)
    if found is None:
        return
    reason, keys = found
    tools = [adata.uns[name]["params"]["tool"] for name in keys]
    names = [f"{family_of(tool) or 'tl'}.{tool}" for tool in tools]
    calls = [record.call for name in keys if (record := record_of(adata, name)) and record.call]
    message = f"'{key}' is out of date: {reason}. Run {' and then '.join(names)} again"
    if len(calls) < len(keys):
        raise StaleResultError(f"{message}.")
    raise StaleResultError("\n  ".join([f"{message}:", *calls]))


class _Check:
    """One inspection of a result and of those that it builds on."""

    def __init__(self, adata: AnnData) -> None:
        self._adata = adata
        self._ids = {axis: ids_of(adata, axis) for axis in _NOUNS}
        self._visited: set[str] = set()

    def stale(self, key: str, any_items: bool, any_features: bool) -> tuple[str, list[str]] | None:
        """Return the reason, and the results to be made again, in order."""
        adata, record = self._adata, record_of(self._adata, key)
        if record is None or key in self._visited:
            return None
        self._visited.add(key)
        params = adata.uns[key]["params"]
        # A map's points stay valid when the groups that it was chosen or drawn for change.
        as_map = any_items and f"{params['axis']}m/X_{key}" in record.wrote
        for source, stamp in record.made_from.items():
            if as_map and source == params.get("groupby"):
                continue
            if found := self.stale(source, True, True):
                return found[0], [*found[1], key]
            if stamp and stamp != (record_of(adata, source) or Record([])).stamp:
                return f"'{source}' was removed or made again", [key]
        reason = None
        if record.used:
            parts = [part for part in record.read if not as_map or part[3] == "m"]
            reason = (
                self._other_items(key, record, any_items, any_features)
                or self._other_values(key, record)
                or next(filter(None, (self._other_part(record, part) for part in parts)), None)
            )
        elif not as_map:
            # Release 0.1.0 kept no fingerprints, so only a source that was made again shows.
            entry = adata.uns[key]
            later = [s for s in legacy.sources(entry) if (record_of(adata, s) or record).used]
            if replaced := entry.get("outdated_by") or next(iter(later), None):
                reason = f"'{replaced}' was made again"
        return (reason, [key]) if reason else None

    def _other_items(
        self, key: str, record: Record, any_items: bool, any_features: bool
    ) -> str | None:
        params = self._adata.uns[key]["params"]
        on_values = (record.values or record.made_from) and not params.get("use_rep")
        for axis, noun in _NOUNS.items():
            if any_items if axis == params["axis"] else (any_features or not on_values):
                continue
            added = not params.get(f"mask_{axis}") and not self._used(record, axis).all()
            if added or not self._all_there(record, axis):
                return f"{noun} have been removed or added"
        return None

    def _other_values(self, key: str, record: Record) -> str | None:
        adata, params = self._adata, self._adata.uns[key]["params"]
        axis, layer = params["axis"], params.get("layer")
        other = "var" if axis == "obs" else "obs"
        # Without all the features, nothing can be said about the values.
        if record.values is None or not self._all_there(record, other):
            return None
        if (values := fingerprints.values_in(adata, layer)) is None:
            return None
        used = {side: self._used(record, side) for side in _NOUNS}
        now = fingerprints.of_values(values, axis, self._ids, used)
        if self._agree(record, axis, record.values, now):
            return None
        if record.matrix and (steps := history_of(adata, layer)):
            untouched = steps[-1].after == fingerprint_of(adata, layer)
            if record.matrix in [step.before for step in steps] and (
                untouched or not self._all_there(record, axis)
            ):
                return None
        return "the values have changed"

    def _other_part(self, record: Record, part: str) -> str | None:
        slot, _, name = part.partition("/")
        found = part_of(self._adata, part)
        # Dates cross into h5ad and R as text, in no fixed form.
        if found is not None and holds_dates(found) != (part in record.dates):
            return None
        # A column or map that is gone may just have been renamed.
        place = getattr(self._adata, slot)
        for values in [place[other] for other in place] if found is None else [found]:
            if self._agree(record, slot[:3], record.read[part], fingerprints.of_part(values)):
                return None
        if name == NAMES:
            return f"{_NOUNS[slot]} have been renamed"
        what = f"column '{name}'" if slot in _NOUNS else f"map '{name.removeprefix('X_')}'"
        return f"the {what} {'is gone' if found is None else 'has changed'}"

    def _used(self, record: Record, axis: str) -> np.ndarray:
        return looked_up(unpacked(record.used[axis]), self._ids[axis])

    def _all_there(self, record: Record, axis: str) -> bool:
        present = np.sort(self._ids[axis][self._used(record, axis)])
        return np.array_equal(present, np.flatnonzero(unpacked(record.used[axis])))

    def _agree(self, record: Record, axis: str, then: str, now: np.ndarray) -> bool:
        same = looked_up(unpacked(then), self._ids[axis]) == now
        return bool(same[self._used(record, axis)].all())
