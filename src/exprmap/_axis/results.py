"""Collects a tool's results, and writes them all at once in forms that h5ad keeps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.items import OTHER, Items
from exprmap._axis.replacing import announce_stale, move_map, remove, set_aside, still_own
from exprmap._provenance import record_of
from exprmap._provenance.fingerprints import of_part
from exprmap._provenance.ids import IDS, by_id, packed
from exprmap._provenance.lookup import hashed_names
from exprmap._provenance.record import RECORD, Record, ids_to_store
from exprmap._provenance.recording import make_record
from exprmap._utils.matrices import as_dask, stays_in_store
from exprmap._utils.memory import require_memory

# What ``params`` says of a mask that was no column.
_UNNAMED_MASK = "(array)"
_MAPPINGS = ("uns", "obsm", "varm", "obsp", "varp", "layers")


class Results:
    """What one tool stores under ``key``. Nothing reaches the AnnData before ``commit``.

    Arrays have one row for each of ``items``; all other items get missing values.
    """

    def __init__(self, items: Items, key: str, tool: str, /, **params: Any) -> None:
        self._items, self._key = items, key
        # By slot and name; ``None`` removes what is there.
        self._parts: dict[tuple[str, str], Any] = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._kept: list[str] = []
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
        values = storable_column(values)
        self._parts[axis, name] = pd.api.extensions.take(values, where, allow_fill=True)

    def selection(self, name: str, chosen: np.ndarray) -> None:
        """Add a plain boolean column over the features, ``False`` for those not in use."""
        axis, whole = self._spread(chosen, False, of_features=True)
        self._parts[axis, name] = whole

    def groups(self, name: str, codes: np.ndarray, n_groups: int | None = None) -> None:
        """Add groups ``"1"``, ``"2"``, ... from codes 0, 1, ..., with -1 as missing."""
        n_groups = int(codes.max(initial=-1)) + 1 if n_groups is None else n_groups
        self.column(name, pd.Categorical.from_codes(codes, [str(k + 1) for k in range(n_groups)]))

    def coords(self, name: str, values: np.ndarray, *, of_features: bool = False) -> None:
        """Add an array with a row for each item, or feature, to ``obsm`` or ``varm``."""
        axis, whole = self._spread(values, np.nan, of_features)
        self._parts[f"{axis}m", name] = whole

    def borrowed_map(self, name: str, values: np.ndarray) -> None:
        """Add places on another object's map, under its name. A map of that name makes way."""
        self._borrowed = name
        self.coords(f"X_{name}", values)

    def keep_array(self, name: str, values: np.ndarray) -> None:
        """Keep an array with a row for each item out of the user's way, in ``uns``."""
        self._arrays[name] = self._spread(values, np.nan, of_features=False)[1]

    def pairs(self, name: str, source: np.ndarray, target: np.ndarray, values: np.ndarray) -> None:
        """Add values for pairs of items to ``obsp`` or ``varp``. A 0 would not last."""
        items = self._items
        self._parts[f"{items.axis}p", name] = sparse.csr_matrix(
            (values, (items.rows[source], items.rows[target])), shape=(len(items.frame),) * 2
        )

    def drop_pairs(self, name: str) -> None:
        """Remove a matrix of ``obsp`` or ``varp`` that the new result makes untrue."""
        self._parts[f"{self._items.axis}p", name] = None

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
        for key in keys:
            if record := record_of(self._items.adata, key):
                self._items.reads.results[key] = record.stamp

    def keep_earlier_parts(self) -> None:
        """Let columns of the last call stay, since they describe another layer."""
        self._kept = (record_of(self._items.adata, self._key) or Record([])).wrote

    def commit(self, copy: bool) -> AnnData | None:
        """Write everything, into a copy that is returned if ``copy`` is set."""
        items, key = self._items, self._key
        earlier, ids = record_of(items.adata, key), ids_to_store(items.adata)
        record = self._record(earlier, ids)
        arrays = {name: by_id(rows, ids[items.axis], np.nan) for name, rows in self._arrays.items()}
        adata = make_writable(items.adata, copy)

        replaceable = {*still_own(adata, earlier), f"uns/{key}"} if earlier else set()
        if self._borrowed:
            move_map(adata, self._borrowed, key, replaceable)
        dropped = {f"{slot}/{name}" for (slot, name), new in self._parts.items() if new is None}
        remove(adata, (replaceable | dropped) - {*record.wrote, f"uns/{key}"})
        for axis, numbers in ids.items():
            getattr(adata, f"{axis}m")[IDS] = numbers.astype(np.int32)[:, None]
        entry = self._entry | arrays | {RECORD: record.as_text()}
        for (slot, name), values in [*self._parts.items(), (("uns", key), entry)]:
            if values is None:
                continue
            place = getattr(adata, slot)
            # Matrices of pairs are named after our own groupings, whichever tool writes them.
            if name in place and f"{slot}/{name}" not in replaceable and not slot.endswith("p"):
                set_aside(adata, slot, name)
            place[name] = values
            if slot in ("obs", "var"):
                adata.uns.pop(f"{name}_colors", None)
        if earlier:
            announce_stale(adata, key)
        return adata if copy else None

    def _spread(self, values: Any, filler: float, of_features: bool) -> tuple[str, np.ndarray]:
        """Return the axis, and the values in their rows along all of it."""
        items = self._items
        axis, rows = (
            (OTHER[items.axis], items.features) if of_features else (items.axis, items.rows)
        )
        shape = (len(getattr(items.adata, axis)), *values.shape[1:])
        whole = np.full(shape, filler, np.result_type(values, type(filler)))
        whole[rows] = values
        return axis, whole

    def _record(self, earlier: Record | None, ids: dict[str, np.ndarray]) -> Record:
        items, params, reads = self._items, self._entry["params"], self._items.reads
        wrote = [f"{slot}/{name}" for (slot, name), new in self._parts.items() if new is not None]
        wrote += [part for part in self._kept if part not in wrote]
        if earlier and (lost := reads.parts.intersection(earlier.wrote).difference(wrote)):
            raise ValueError(
                f"`key_added` cannot be '{self._key}': that would delete "
                f"'{min(lost).partition('/')[2]}', from which this result is made."
            )
        if self._key in reads.results:
            # It replaces the result that it builds on, so it now depends directly on the values.
            del reads.results[self._key]
            items.record_values()
        used = {
            axis: np.ones(len(ids[axis]), bool) if mask is None else mask.values
            for axis, mask in items.masks.items()
        }
        record = make_record(items.adata, params, reads, wrote, ids, used)  # type: ignore[arg-type]
        for (slot, name), new in self._parts.items():
            if (slot, name) == (items.axis, self._key) or (slot[3:], name[:2]) == ("m", "X_"):
                record.products[f"{slot}/{name}"] = packed(by_id(of_part(new), ids[slot[:3]]))
        for place, axis in self._names.items():
            name, _, column = place.partition("/")
            cells = self._entry[name][column] if column else self._entry[name]
            names = getattr(items.adata, axis).index
            record.names[place] = [axis, hashed_names(names, ids[axis], cells)]
        return record


def make_writable(adata: AnnData, copy: bool) -> AnnData:
    """Return a copy, or the object itself, no longer a view. Large values stay in their file."""
    if not (copy or adata.is_view):
        return adata
    if not adata.isbacked:
        actual = adata.copy()
    elif adata.is_view or not stays_in_store(adata.X):
        actual = adata.to_memory(copy=True)
    else:
        slots = {slot: dict(getattr(adata, slot)) for slot in _MAPPINGS}
        # Later releases of anndata list X among the layers.
        slots["layers"].pop(None, None)
        actual = AnnData(as_dask(adata.X), adata.obs, adata.var, **slots).copy()
        # As `read` does: results name this file, and `write` must not replace it.
        actual.uns.setdefault("source", {}).update(file=adata.filename.name, format="h5ad")
    if copy:
        return actual
    # What anndata itself does on the first write to a view.
    adata._init_as_actual(actual)
    return adata


def loaded(adata: AnnData, job: str, remedy: str) -> AnnData:
    """Return an object whose values are in memory, unless they cannot fit."""
    lazy = [values for values in (adata.X, *adata.layers.values()) if stays_in_store(values)]
    require_memory(2 * 8 * len(lazy) * adata.n_obs * adata.n_vars, job, remedy)
    return adata.to_memory() if lazy or adata.isbacked else adata


def storable_column(values: Any) -> Any:
    """Return floats, categories, or nullable integers or flags."""
    series = pd.Series(values)
    if series.dtype.kind in "OUT":
        return _plain_categories(series)
    if series.dtype.kind in "biu":
        return series.convert_dtypes().array
    return series.to_numpy(dtype=np.float64, na_value=np.nan)


def _plain_categories(values: Any) -> pd.Categorical:
    """Avoid pandas' own string type, which older anndata and R's readers cannot open."""
    labels = pd.Categorical(values)
    if labels.categories.dtype.kind in "biuf" and len(labels.categories):
        return labels
    names = pd.Index(labels.categories, dtype=object)
    return pd.Categorical.from_codes(labels.codes, names, ordered=bool(labels.ordered))


def storable(value: Any) -> Any:
    """Return parameters, arrays and tables as ``uns`` can keep them."""
    if isinstance(value, Mapping):
        return {str(key): storable(entry) for key, entry in value.items()}
    if isinstance(value, pd.DataFrame):
        return _storable_table(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range | pd.Index | np.ndarray):
        array = np.asarray(value)
        return array.astype(object) if array.dtype.kind in "UT" else array
    return value


def _storable_table(table: pd.DataFrame) -> pd.DataFrame:
    """Rows are numbered and columns fixed, so that users' names are only ever cell values."""
    columns = {}
    for name, values in table.reset_index(drop=True).items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = pd.Series(_plain_categories(values))
        elif values.dtype.kind in "OUT":
            needs_categories = values.isna().any() or values.empty
            values = (
                pd.Series(_plain_categories(values)) if needs_categories else values.astype(object)
            )
        columns[name] = values
    return pd.DataFrame(columns, columns=pd.Index(list(columns), dtype=object))
