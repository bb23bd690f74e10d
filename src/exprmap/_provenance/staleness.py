"""Finds stored results, and tells whether they still describe the object that holds them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._provenance.fingerprints import holds_dates, of_names, of_part, of_values, values_in
from exprmap._provenance.history import fingerprint_of, history_of
from exprmap._provenance.record import (
    NAMES,
    decoded,
    ids_of,
    keys_made_by,
    packed,
    part_of,
    record_of,
    records,
    stored_params,
    unpacked,
    write_record,
)
from exprmap._provenance.traits import family_of
from exprmap._utils.messages import listed
from exprmap._utils.sharing import values_unchanged

_NOUNS = {"obs": "samples", "var": "genes"}


class StaleResultError(ValueError):
    """What a result was made from has changed."""


def stored(
    adata: AnnData, key: str | None, *tools: str, allow_subset: bool = False
) -> tuple[str, Mapping[str, Any]]:
    """Return the key and ``uns`` entry of a result of one of ``tools``, unless it is stale.

    Without a key, that is the one under the first tool's default key, or else the only one.
    ``allow_subset`` is for callers that show only each item's own results.
    """
    keys, made_by = keys_made_by(adata, *tools), " or ".join(f"tl.{tool}" for tool in tools)
    if not keys:
        raise ValueError(f"There is no result of {made_by} yet. Run it first.")
    if key is None:
        usual = (tools[0], f"gene_{tools[0]}")
        key = next((name for name in usual if name in keys), keys[0] if len(keys) == 1 else None)
    if key is None or key not in keys:
        problem = "There are several results" if key is None else f"'{key}' is no result"
        raise ValueError(f"{problem} of {made_by}. Name one of {listed(keys)}.")
    require_current(adata, key, allow_subset=allow_subset)
    return key, with_present_names(adata, key)


def with_present_names(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return a result's entry, with the names that its items have now."""
    entry = dict(adata.uns[key])
    for place, (axis, hashes) in record_of(adata, key).names.items():
        now, recorded = getattr(adata, axis).index, decoded(hashes)
        then = unpacked(hashes, ids_of(adata, axis))
        if np.sum(then == of_names(now)) == np.count_nonzero(recorded):
            continue
        name, _, column = place.partition("/")
        old = pd.Index(entry[name][column] if column else entry[name], object)
        present = pd.Series(now, then, object).groupby(level=0).first().reindex(of_names(old))
        # An item that is gone keeps its name, unless another has taken that.
        kept = np.where(np.isin(present.index, recorded) & old.isin(now), None, old)
        new = np.where(present.isna(), kept, present)
        entry[name] = entry[name].assign(**{column: new}) if column else new
    return entry


def why_stale(adata: AnnData, key: str, *, allow_subset: bool = False) -> str | None:
    """Say what has changed since the result ``key`` was made, if anything has.

    With ``allow_subset`` the question is whether each remaining item's own result still holds.
    """
    found = _stale(adata, key, allow_subset, allow_subset, set())
    return found and found[0]


def require_current(
    adata: AnnData, key: str, *, allow_subset: bool = False, needs_features: bool = False
) -> None:
    """Refuse a stale result, with the calls that renew it."""
    if found := _stale(adata, key, allow_subset, allow_subset and not needs_features, set()):
        reason, keys = found
        tools = [stored_params(adata, name)["tool"] for name in keys]
        names = " and then ".join(f"{family_of(tool) or 'tl'}.{tool}" for tool in tools)
        calls = [record_of(adata, name).call for name in keys]
        ending = "\n  ".join([":", *calls]) if all(calls) else "."
        raise StaleResultError(f"'{key}' is out of date: {reason}. Run {names} again{ending}")


@values_unchanged()
def _stale(
    adata: AnnData, key: str, any_items: bool, any_features: bool, visited: set[str]
) -> tuple[str, list[str]] | None:
    """Return the reason, and the results to be made again, in order."""
    params = stored_params(adata, key)
    if not params or key in visited:
        return None
    visited.add(key)
    record = record_of(adata, key)
    # A map's points stay valid when the groups that it was chosen or drawn for change.
    as_map = any_items and f"{params['axis']}m/X_{key}" in record.wrote
    for source, stamp in record.made_from.items():
        if as_map and source == params.get("groupby"):
            continue
        if found := _stale(adata, source, True, True, visited):
            return found[0], [*found[1], key]
        if stamp and stamp != record_of(adata, source).stamp:
            return f"'{source}' was removed or made again", [key]
    if record.used:
        parts = [part for part in record.read if not as_map or part[3] == "m"]
        reason = next(_Inputs(adata, key).changes(parts, any_items, any_features), None)
    else:
        reason = None if as_map else _replaced_source(adata, key)
    return (reason, [key]) if reason else None


def _replaced_source(adata: AnnData, key: str) -> str | None:
    """Release 0.1.0 kept no fingerprints, so only a source that was made again shows."""
    params = stored_params(adata, key)
    steps = np.atleast_1d(params.get("made_from", ())).tolist()
    sources = [params.get("groupby", ""), params.get("basis", ""), *steps]
    later = (
        name for name in sources if record_of(adata, name).used and params["tool"] != "project"
    )
    replaced = adata.uns[key].get("outdated_by") or next(later, None)
    return replaced and f"'{replaced}' was made again"


class _Inputs:
    """Compares what one result has read with what is there now."""

    def __init__(self, adata: AnnData, key: str) -> None:
        self.adata, self.params, self.record = (
            adata,
            adata.uns[key]["params"],
            record_of(adata, key),
        )
        self.ids = {axis: ids_of(adata, axis) for axis in _NOUNS}
        self.used = {axis: unpacked(self.record.used[axis], ids) for axis, ids in self.ids.items()}

    def changes(self, parts: list[str], any_items: bool, any_features: bool) -> Iterator[str]:
        """Describe each change to the items, the values and the ``parts``, in that order."""
        record, params = self.record, self.params
        on_values = (record.values or record.made_from) and not params.get("use_rep")
        for axis, noun in _NOUNS.items():
            may_differ = any_items if axis == params["axis"] else any_features or not on_values
            none_added = params.get(f"mask_{axis}") or self.used[axis].all()
            if not (may_differ or (none_added and self._all_there(axis))):
                yield f"{noun} have been removed or added"
        if record.values and not self._same_values(record.values):
            yield "the values have changed"
        for part in (part for part in parts if not self._same_part(part)):
            slot, _, name = part.partition("/")
            what = f"column '{name}'" if slot in _NOUNS else f"map '{name.removeprefix('X_')}'"
            how = "is gone" if part_of(self.adata, part) is None else "has changed"
            yield f"{_NOUNS[slot]} have been renamed" if name == NAMES else f"the {what} {how}"

    def _same_values(self, then: str) -> bool:
        axis, layer = self.params["axis"], self.params.get("layer")
        values = values_in(self.adata, layer)
        # Without all the features, nothing can be said about the values.
        if values is None or not self._all_there("var" if axis == "obs" else "obs"):
            return True
        if self._agree(axis, then, of_values(values, axis, self.ids, self.used)):
            return True
        # A result that describes the values as they were read outlasts our own transforms.
        steps = history_of(self.adata, layer) if self.record.matrix else []
        return any(step.before == self.record.matrix for step in steps) and (
            steps[-1].after == fingerprint_of(self.adata, layer) or not self._all_there(axis)
        )

    def _same_part(self, part: str) -> bool:
        found, place = part_of(self.adata, part), getattr(self.adata, part.partition("/")[0])
        # Dates cross into h5ad and R as text, in no fixed form.
        if found is not None and holds_dates(found) != (part in self.record.dates):
            return True
        # A column or map that is gone may just have been renamed.
        candidates = [place[other] for other in place] if found is None else [found]
        return any(self._agree(part[:3], self.record.read[part], of_part(c)) for c in candidates)

    def _all_there(self, axis: str) -> bool:
        present = np.sort(self.ids[axis][self.used[axis]])
        return np.array_equal(present, np.flatnonzero(decoded(self.record.used[axis])))

    def _agree(self, axis: str, then: str, now: np.ndarray) -> bool:
        return bool((unpacked(then, self.ids[axis]) == now)[self.used[axis]].all())


def accept_parts(adata: AnnData, parts: Collection[str]) -> None:
    """Record that every result read these ``slot/name`` as they are now, or not at all if gone."""
    now = {part: part_of(adata, part) for part in parts}
    for key, record in records(adata).items():
        read = {part: prints for part, prints in record.read.items() if part not in now}
        for part in (part for part in record.read if now.get(part) is not None):
            ids = ids_of(adata, part[:3])
            read[part] = packed(of_part(now[part]) * unpacked(record.used[part[:3]], ids), ids)
        dates = [p for p in record.dates if p in read and holds_dates(part_of(adata, p))]
        if record.read:
            write_record(adata, key, record, read=read, dates=dates)
