"""Collects a tool's results or transformed values, and writes them in forms that h5ad keeps.

What the user, or an earlier result, has under a result's name is set aside or removed.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.items import OTHER, Items
from exprmap._provenance import fingerprints, record_of, stored_params, why_stale
from exprmap._provenance.history import Transform, fingerprint_of, histories, write_history
from exprmap._provenance.record import (
    IDS,
    Record,
    by_id,
    ids_of,
    ids_to_store,
    packed,
    part_of,
    records,
    unpacked,
    write_record,
)
from exprmap._provenance.traits import running, traits_of
from exprmap._utils.blocks import Blocks
from exprmap._utils.matrices import as_dask, stays_in_store
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import inform, listed, warn

# What ``params`` says of a mask that was no column.
_UNNAMED_MASK = "(array)"


class Results:
    """What one tool stores under ``key``. Nothing reaches the AnnData before ``commit``.

    Arrays have one row for each of ``items``; all other items get missing values.
    """

    def __init__(self, items: Items, key: str, tool: str, /, **params: Any) -> None:
        self._items, self._key, self._ids = items, key, ids_to_store(items.adata)
        # By ``slot/name``; ``None`` removes what is there.
        self._parts: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        self._borrowed: str | None = None
        choice = items.gene_choice
        recorded: dict[str, Any] = {
            "tool": tool,
            "axis": items.axis,
            "layer": items.layer,
            "use_rep": items.use_rep,
            "genes_chosen_on": choice and choice.label,
            "genes_chosen_by": choice and choice.key,
        }
        if choice and choice.fitted_by:
            recorded["values_fitted_by"] = choice.fitted_by
        for axis, mask in items.masks.items():
            recorded[f"mask_{axis}"] = mask and (mask.name or _UNNAMED_MASK)
        self._entry: dict[str, Any] = {"params": storable(recorded | params)}

    def column(self, name: str, values: Any, *, of_features: bool = False) -> None:
        """Add a column of numbers, flags or categories; integers and flags become nullable."""
        axis, where = self._spread(np.arange(len(values)), -1, of_features)
        values = _storable_column(pd.Series(values))
        self._parts[f"{axis}/{name}"] = pd.api.extensions.take(values, where, allow_fill=True)

    def selection(self, name: str, chosen: np.ndarray) -> None:
        """Add a plain boolean column over the features, ``False`` for those not in use."""
        axis, whole = self._spread(chosen, False, of_features=True)
        self._parts[f"{axis}/{name}"] = whole

    def groups(self, name: str, codes: np.ndarray, n_groups: int | None = None) -> None:
        """Add groups ``"1"``, ``"2"``, ... from codes 0, 1, ..., with -1 as missing."""
        n_groups = int(codes.max(initial=-1)) + 1 if n_groups is None else n_groups
        self.column(name, pd.Categorical.from_codes(codes, [str(k + 1) for k in range(n_groups)]))
        # What `tl.stability` found for earlier groups of this name is untrue of these.
        self._parts[f"{self._items.axis}p/{name}_support"] = None

    def coords(self, name: str, values: np.ndarray, *, of_features: bool = False) -> None:
        """Add an array with a row for each item, or feature, to ``obsm`` or ``varm``."""
        axis, whole = self._spread(values, np.nan, of_features)
        self._parts[f"{axis}m/{name}"] = whole

    def borrowed_map(self, name: str, values: np.ndarray) -> None:
        """Add places on another object's map, under its name. A map of that name makes way."""
        self._borrowed = name
        self.coords(f"X_{name}", values)

    def keep_array(self, name: str, values: np.ndarray) -> None:
        """Keep an array with a row for each item out of the user's way, in ``uns``."""
        axis, whole = self._spread(values, np.nan, of_features=False)
        self._entry[name] = by_id(whole, self._ids[axis], np.nan)

    def pairs(self, name: str, source: np.ndarray, target: np.ndarray, values: np.ndarray) -> None:
        """Add values for pairs of items to ``obsp`` or ``varp``. A 0 would not last."""
        items = self._items
        self._parts[f"{items.axis}p/{name}"] = sparse.csr_matrix(
            (values, (items.rows[source], items.rows[target])), shape=(len(items.frame),) * 2
        )

    def note(self, **params: Any) -> None:
        """Add to ``params``."""
        self._entry["params"].update(storable(params))

    def summary(self, **entries: Any) -> None:
        """Add tables, arrays and numbers beside ``params``. Name items; never number them."""
        self._entry.update(storable(entries))

    def names_in(self, *places: str, of_features: bool = False) -> None:
        """Say which ``table/column`` or arrays of the summary hold names, which then follow."""
        axis = OTHER[self._items.axis] if of_features else self._items.axis
        self._names |= dict.fromkeys(places, axis)

    def depends_on(self, *keys: str) -> None:
        """Go stale when any of these results does, or is removed, or made in another way."""
        found = records(self._items.adata)
        self._items.reads.results |= {key: found[key].stamp for key in keys if key in found}

    def commit(self, copy: bool) -> AnnData | None:
        """Write everything, into a copy that is returned if ``copy`` is set."""
        items, key = self._items, self._key
        new = {part: values for part, values in self._parts.items() if values is not None}
        record = self._record(new)
        new[f"uns/{key}"] = self._entry
        adata = make_writable(items.adata, copy)

        earlier = _still_own(adata, key)
        if self._borrowed:
            _move_map(adata, self._borrowed, key, earlier)
        remove(adata, {*earlier, *self._parts} - {*new, *record.wrote})
        for axis, numbers in self._ids.items():
            getattr(adata, f"{axis}m")[IDS] = numbers.astype(np.int32)[:, None]
        for part, values in new.items():
            slot, _, name = part.partition("/")
            # Matrices of pairs are named after our own groupings, whichever tool writes them.
            if name in getattr(adata, slot) and part not in earlier and not slot.endswith("p"):
                _set_aside(adata, slot, name)
            getattr(adata, slot)[name] = values
            if slot in OTHER:
                adata.uns.pop(f"{name}_colors", None)
        write_record(adata, key, record)
        others = records(adata) if earlier else {}
        if stale := [k for k in others if key in others[k].made_from and why_stale(adata, k)]:
            inform(f"Made from the earlier '{key}', and now out of date: {listed(stale)}.")
        return adata if copy else None

    def _spread(self, values: Any, filler: float, of_features: bool) -> tuple[str, np.ndarray]:
        """Return the axis, and the values in their rows along all of it."""
        items = self._items
        axis = OTHER[items.axis] if of_features else items.axis
        shape = (len(getattr(items.adata, axis)), *values.shape[1:])
        whole = np.full(shape, filler, np.result_type(values, type(filler)))
        whole[items.features if of_features else items.rows] = values
        return axis, whole

    def _record(self, new: dict[str, Any]) -> Record:
        """Fingerprint what the tool has read, and the grouping and maps that it has made."""
        items, key, params = self._items, self._key, self._entry["params"]
        adata, axis, reads, ids = items.adata, items.axis, items.reads, self._ids
        earlier = record_of(adata, key).wrote
        # The columns of a transform's last call stay, since they describe another layer.
        wrote = list(dict.fromkeys([*new, *(earlier if "target" in params else ())]))
        parts = {part: part_of(adata, part) for part in sorted(reads.parts.difference(wrote))}
        if lost := parts.keys() & earlier:
            raise ValueError(
                f"`key_added` cannot be '{key}': that would delete "
                f"'{min(lost).partition('/')[2]}', from which this result is made."
            )
        if key in reads.results:
            # It replaces the result that it builds on, so it now depends directly on the values.
            del reads.results[key]
            items.record_values()
        used: dict[str, np.ndarray] = {side: items.used(side) for side in OTHER}
        masks = {side: packed(used[side], ids[side]) for side in used}
        read = {
            part: packed(fingerprints.of_part(found) * used[part[:3]], ids[part[:3]])
            for part, found in parts.items()
        }
        each = whole = None
        values = fingerprints.values_in(adata, params["layer"])
        if reads.values and values is not None:
            each = packed(fingerprints.of_values(values, axis, ids, used) * used[axis], ids[axis])
            if traits_of(params["tool"]).as_read:
                whole = fingerprint_of(adata, params["layer"])
        call = running.get()
        return Record(
            wrote,
            masks,
            each,
            whole,
            read,
            products={
                part: packed(fingerprints.of_part(made), ids[part[:3]])
                for part, made in new.items()
                if part == f"{axis}/{key}" or part.startswith(("obsm/X_", "varm/X_"))
            },
            dates=[part for part, found in parts.items() if fingerprints.holds_dates(found)],
            made_from=reads.results,
            names={place: [side, self._named(place, side)] for place, side in self._names.items()},
            stamp=f"{zlib.crc32(repr((params, masks, each, read)).encode()):08x}",
            call=call.text if call else "",
        )

    def _named(self, place: str, axis: str) -> str:
        """Record which item each name in a part of the summary stands for."""
        name, _, column = place.partition("/")
        cells = self._entry[name][column] if column else self._entry[name]
        names = getattr(self._items.adata, axis).index
        return packed(fingerprints.of_names(names) * names.isin(cells), self._ids[axis])


def target_layer(items: Items, key_added: str | None, copy: bool) -> str | None:
    """Name the layer that a transform writes, or ``None`` for ``X``."""
    target = items.layer if key_added is None else items.key("", key_added)
    if target is None and items.adata.isbacked and not copy:
        raise ValueError(
            "The values are in a file on disk, which is never changed. "
            "Pass `key_added` or `copy`, or load them with to_memory()."
        )
    return target


def _is_users(items: Items, layer: str) -> bool:
    """Tell whether no transform wrote a layer, or other values have been put there since."""
    adata = items.adata
    if not (steps := histories(adata).get(layer)):
        return True
    # A subset changes every fingerprint, that of the source too.
    is_whole = fingerprint_of(adata, items.layer) in {step.before for step in steps}
    return is_whole and fingerprint_of(adata, layer) != steps[-1].after


def store_values(
    items: Items,
    values: Any,
    target: str | None,
    tool: str,
    copy: bool,
    gene_columns: Mapping[str, np.ndarray] | None = None,
    *,
    sample_columns: Mapping[str, Any] | None = None,
    summary: Mapping[str, Any] | None = None,
    saw: Sequence[str] = (),
    **params: Any,
) -> AnnData | None:
    """Write a whole matrix to ``X`` or a layer, and add the step to that matrix's history.

    ``values`` may be ``Blocks``. From a large file or a Dask array they become a Dask array, which
    computes them when they are read. ``uns[tool]`` describes the latest call. ``saw`` names the
    labels that the values were fitted to, which results made from them then cannot be tested for.
    """
    source = fingerprints.values_in(items.adata, items.layer)
    dtype = np.float32 if source.dtype == np.float32 else np.float64
    if isinstance(values, Blocks):
        values = values.as_matrix(dtype, lazy=stays_in_store(source))
    else:
        values = values.astype(dtype, copy=False)
    steps, adata = items.history, make_writable(items.adata, copy)
    if target != items.layer and target in adata.layers and _is_users(items, str(target)):
        _set_aside(adata, "layers", str(target))
    # What is replaced in place is no longer there to be compared with.
    reads = replace(items.reads, values=target != items.layer)
    results = Results(
        replace(items, adata=adata, reads=reads), tool, tool, target=target or "X", **params
    )
    for name, column in (sample_columns or {}).items():
        results.column(name, column)
    for name, column in (gene_columns or {}).items():
        results.column(name, column, of_features=True)
    results.summary(**summary or {})
    write_history(adata, items.layer, steps)
    results.commit(copy=False)

    before = fingerprint_of(adata, items.layer) or ""
    if target is None:
        adata.X = values
    else:
        adata.layers[target] = values
    kept = (
        {name: packed(column, ids_of(adata, axis), np.nan) for name, column in given.items()}
        for axis, given in (("var", gene_columns or {}), ("obs", sample_columns or {}))
    )
    step = Transform(tool, params, list(saw), before, fingerprint_of(adata, target) or "", *kept)
    write_history(adata, target, [*steps, step])
    return adata if copy else None


def free_name(name: str, taken: Container[str]) -> str:
    """Avoid a name that is taken, by adding underscores."""
    while name in taken:
        name += "_"
    return name


def _set_aside(adata: AnnData, slot: str, name: str) -> None:
    """Keep what the user, or another result, has under a result's name."""
    place = getattr(adata, slot)
    kept = free_name(f"{name}_original", place)
    place[kept] = place[name]
    _hand_over(adata, f"{slot}/{name}", f"{slot}/{kept}")
    what = {"obs": "column", "var": "column", "uns": "entry", "layers": "layer"}.get(slot, "map")
    # scanpy's parameters go with its map or clustering, which has had its own warning.
    if slot != "uns" or not (isinstance(place[name], dict) and "params" in place[name]):
        warn(f"The {what} '{name}' is kept as '{kept}', since a result needs its name.")


def _move_map(adata: AnnData, name: str, key: str, replaceable: Container[str]) -> None:
    """Make way for the result ``key``: rename a map, and the entry that tells how it was made."""
    with_entry = name in adata.uns and name != key
    if f"X_{name}" not in adata.obsm or (f"obsm/X_{name}" in replaceable and not with_entry):
        return
    kept = free_name(f"{name}_original", {*adata.uns, *(k.removeprefix("X_") for k in adata.obsm)})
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
            write_record(adata, key, record, wrote=[new if p == old else p for p in record.wrote])


def _still_own(adata: AnnData, key: str) -> set[str]:
    """List a result's entry and parts, but not a grouping or map that the user has changed."""
    record = record_of(adata, key)
    own = {*record.wrote, f"uns/{key}"} if stored_params(adata, key) else set()
    for part, prints in record.products.items():
        then, found = unpacked(prints, ids_of(adata, part[:3])), part_of(adata, part)
        if found is not None and ((then != fingerprints.of_part(found)) & (then != 0)).any():
            own.discard(part)
    return own


def remove(adata: AnnData, parts: Collection[str]) -> None:
    """Delete the parts that are there, and their colours."""
    for slot, _, name in (part.partition("/") for part in parts):
        if name in getattr(adata, slot):
            del getattr(adata, slot)[name]
            adata.uns.pop(f"{name}_colors", None)


def forget(adata: AnnData, key: str) -> None:
    """Remove a result, if there is one, with all that it wrote, a transform's layer included."""
    params = stored_params(adata, key)
    remove(adata, _still_own(adata, key))
    target = params.get("target")
    if target and target != (params.get("layer") or "X") and target in adata.layers:
        del adata.layers[target]
        write_history(adata, target, [])


def make_writable(adata: AnnData, copy: bool) -> AnnData:
    """Return a copy, or the object itself, no longer a view. Large values stay in their file."""
    if not (copy or adata.is_view):
        return adata
    if not adata.isbacked:
        actual = adata.copy()
    elif adata.is_view or not stays_in_store(adata.X):
        actual = adata.to_memory(copy=True)
    else:
        actual = AnnData(as_dask(adata.X), adata.obs, adata.var, **mappings_of(adata)).copy()
        # As `read` does: results name this file, and `write` must not replace it.
        actual.uns.setdefault("source", {}).update(file=adata.filename.name, format="h5ad")
    if copy:
        return actual
    # What anndata itself does on the first write to a view.
    adata._init_as_actual(actual)
    return adata


def mappings_of(adata: AnnData) -> dict[str, dict[str, Any]]:
    """Return ``uns``, the layers and the aligned arrays, as arguments for a new AnnData."""
    slots = ("uns", "obsm", "varm", "obsp", "varp", "layers")
    mappings = {slot: dict(getattr(adata, slot)) for slot in slots}
    # Later releases of anndata list X among the layers.
    mappings["layers"].pop(None, None)
    return mappings


def loaded(adata: AnnData, job: str, remedy: str) -> AnnData:
    """Return an object whose values are in memory, unless they cannot fit."""
    lazy = [values for values in (adata.X, *adata.layers.values()) if stays_in_store(values)]
    require_memory(2 * 8 * len(lazy) * adata.n_obs * adata.n_vars, job, remedy)
    return adata.to_memory() if lazy or adata.isbacked else adata


def storable(value: Any) -> Any:
    """Return parameters, arrays and tables as ``uns`` can keep them."""
    if isinstance(value, Mapping):
        return {str(key): storable(entry) for key, entry in value.items()}
    if isinstance(value, pd.DataFrame):
        # Rows are numbered and columns fixed, so that users' names are only ever cell values.
        columns = {k: _storable_cells(v) for k, v in value.reset_index(drop=True).items()}
        return pd.DataFrame(columns, columns=pd.Index(list(columns), dtype=object))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range | pd.Index | np.ndarray):
        array = np.asarray(value)
        return array.astype(object) if array.dtype.kind in "UT" else array
    return value


def _storable_cells(values: pd.Series) -> pd.Series:
    """h5ad keeps text that has gaps, or no rows, only as categories."""
    if values.dtype.kind not in "OUT":
        return values
    needs_categories = values.dtype == "category" or values.hasnans or values.empty
    return pd.Series(_plain_categories(values)) if needs_categories else values.astype(object)


def _storable_column(values: pd.Series) -> Any:
    """Return floats, categories, or nullable integers or flags."""
    if values.dtype.kind in "OUT":
        return _plain_categories(values)
    if values.dtype.kind in "biu":
        return values.convert_dtypes().array
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def _plain_categories(values: pd.Series) -> pd.Categorical:
    """Avoid pandas' own string type, which older anndata and R's readers cannot open."""
    labels = pd.Categorical(values)
    if labels.categories.dtype.kind in "biuf" and len(labels.categories):
        return labels
    names = pd.Index(labels.categories, dtype=object)
    return pd.Categorical.from_codes(labels.codes, names, ordered=bool(labels.ordered))
