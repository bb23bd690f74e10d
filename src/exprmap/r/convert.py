"""AnnData to the Bioconductor classes and back, through rpy2.

What one side has no place for waits there in a record: ``metadata(x)$exprmap_python`` in R,
``uns["exprmap_r"]`` in Python. An object that needs no record gets none.

On the way, an AnnData is taken apart as ``containers.R`` takes the Bioconductor classes apart.
Parts are a dict of ``obs_names``, ``var_names`` and one dict for each other slot. Assays have
genes in rows, and the first is ``X``. ``_wire.encode`` and ``_wire.decode`` carry them.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.results import loaded
from exprmap._provenance.history import HISTORY, MAIN
from exprmap._utils.arrays import dense
from exprmap._utils.checks import one_of
from exprmap._utils.messages import inform, listed, warn
from exprmap.r import _session
from exprmap.r._wire import Node, as_frame, checked, decode, encode, is_data, trusted

Parts = dict[str, Any]

_ARRAYS = ("obsm", "varm", "obsp", "varp")
_KINDS = ("SingleCellExperiment", "SummarizedExperiment", "ExpressionSet")
_PYTHON_RECORD = "exprmap_python"
R_RECORD = "exprmap_r"


def to_r(adata: AnnData, kind: str | None = None, *, assay: str | None = None) -> Any:
    """Turn an AnnData into a Bioconductor object, with genes in rows.

    Parameters
    ----------
    adata
        The data, which is left unchanged.
    kind
        ``"SingleCellExperiment"``, ``"SummarizedExperiment"`` or ``"ExpressionSet"``. By default
        the class that the data came from, or else the first.
    assay
        The name for ``X`` among the assays. By default the name that it came with, or else
        ``"X"``; in an ExpressionSet, ``"exprs"``.

    Returns
    -------
    object
        An rpy2 S4 object, which R functions take and :func:`from_r` turns back.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"`adata` must be an AnnData, not {type(adata).__name__}.")
    made = _session.call(".toR", *to_nodes(adata, kind, assay))
    from rpy2.robjects.methods import RS4

    return RS4(made)


def read_r(path: Path) -> AnnData:
    """Read the one data set in a file: a Bioconductor object, or else a matrix or data frame."""
    try:
        return from_r(_session.call(".readFile", str(path.resolve())))
    except ValueError as error:
        raise ValueError(f"Cannot read '{path}': {error}") from error


def write_r(adata: AnnData, path: Path) -> None:
    """Write the class that ``to_r`` gives. In an .RData file it is named after the file."""
    function = ".saveObject" if path.suffix.lower() == ".rds" else ".saveWorkspace"
    _session.call(function, _session.call(".toR", *to_nodes(adata, None)), str(path))


def to_nodes(adata: AnnData, kind: str | None, assay: str | None = None) -> tuple[Node, str, str]:
    """Return what R builds an object from: its parts, its class and its packed extras."""
    adata = adata.to_memory() if adata.isbacked else adata
    record = json.loads(adata.uns.get(R_RECORD, "{}"))
    kind = one_of("kind", kind or record.get("class", _KINDS[0]), _KINDS)
    _check_fit(adata, kind)
    known = record.get("assay", "X")
    assay = assay or ("exprs" if kind == "ExpressionSet" and "exprs" not in adata.layers else known)
    parts = take_apart(adata, assay)
    parts["uns"].pop(R_RECORD, None)
    parts["assays"] = _in_order(parts["assays"], record.get("assays", []))
    x_name, default = None if adata.X is None else assay, _default_assay(parts["assays"])
    parts["uns"] = _with_layers_renamed(parts["uns"], x_name, default)

    waiting = _without_place_in_r(adata) | ({} if x_name == default else {"assay": x_name})
    parts["uns"][_PYTHON_RECORD] = waiting
    node = encode(_as_r_holds(parts, kind), "the AnnData")
    returned = dict(_types(decode(node)))
    if types := {key: found for key, found in _types(parts) if found != returned.get(key)}:
        waiting["types"] = json.dumps(types)
    if not waiting:
        del parts["uns"][_PYTHON_RECORD]
    node["items"][node["names"].index("uns")] = encode(parts["uns"])
    where = f"uns['{R_RECORD}']"
    for key, child in _nodes(node):
        if key in record.get("hints", {}):
            child["r"] = checked(record["hints"][key], where)
    return node, kind, checked(record.get("extras", ""), where)


def from_r(x: Any, *, assay: str | None = None) -> AnnData:
    """Turn a Bioconductor object into an AnnData, with samples in rows.

    Parameters
    ----------
    x
        An rpy2 object: a SummarizedExperiment, SingleCellExperiment, ExpressionSet, DGEList or
        EList, or a matrix or data frame with genes in rows.
    assay
        The assay that becomes ``X``; the others become layers. By default ``"logcounts"`` or
        ``"exprs"`` if there is one, or else the first.

    Returns
    -------
    AnnData
        A copy of all that ``x`` holds. What only R can use waits in ``uns["exprmap_r"]``.
    """
    if not _session.is_r_object(x):
        raise TypeError(f"`x` must be an R object from rpy2, not {type(x).__name__}.")
    node, (kind,), (extras,) = _session.to_node(_session.call(".fromR", x))
    return from_nodes(node, kind, extras, assay)


def from_nodes(node: Node, kind: str, extras: str, assay: str | None = None) -> AnnData:
    """Undo :func:`to_nodes`."""
    parts = decode(node)
    types = json.loads(parts["uns"].get(_PYTHON_RECORD, {}).get("types", "{}"))
    parts = _with_types(parts, types) if types else parts
    waiting = parts["uns"].pop(_PYTHON_RECORD, {})

    assays = list(parts["assays"])
    x_name = _choose_assay(assays, assay, waiting)
    parts["assays"] = _in_order(parts["assays"], [x_name])
    parts["uns"] = _with_layers_renamed(parts["uns"], _default_assay(assays), x_name, assays)
    adata = put_together(parts)
    if assays and x_name is None:
        adata.layers[assays[0]], adata.X = adata.X, None
    _put_back(adata, waiting)

    hints = {
        key: trusted(child["r"])
        for key, child in _nodes(node)
        # Text that has its Python type back needs no word on its R type.
        if "r" in child and not (key in types and child["type"] == "character")
    }
    record = {
        "class": kind != _KINDS[0] and kind,
        "assay": x_name != "X" and x_name,
        "assays": assays != list(parts["assays"]) and assays,
        "hints": hints,
        "extras": trusted(extras),
    }
    if record := {name: entry for name, entry in record.items() if entry}:
        adata.uns[R_RECORD] = json.dumps(record)
    return adata


def without_code(adata: AnnData) -> AnnData:
    """Drop the metadata that holds R code, which could not be read from a file again."""
    if names := [key for key, entry in adata.uns.items() if _holds_code(entry)]:
        warn(f"A file cannot keep R functions or formulas, so {listed(names)} is left out.")
    adata.uns = {key: entry for key, entry in adata.uns.items() if key not in names}
    return adata


def _holds_code(entry: Any) -> bool:
    nodes = (node for _, node in _nodes(encode(entry)))
    return any(node["type"] == "object" and not is_data(node["values"]) for node in nodes)


def _check_fit(adata: AnnData, kind: str) -> None:
    for axis, noun in (("obs", "sample"), ("var", "gene")):
        table = getattr(adata, axis)
        arrays = list(getattr(adata, f"{axis}m"))
        if (axis, kind) == ("obs", _KINDS[0]):
            arrays = [name for name in arrays if not name.startswith("X_")]
        columns = pd.Index([*map(str, table.columns), *arrays])
        if columns.has_duplicates:
            raise ValueError(
                f"R keeps {axis} and {axis}m in one table, where "
                f"{listed(columns[columns.duplicated()])} would occur twice. Rename one."
            )
        if kind == "ExpressionSet" and table.index.has_duplicates:
            raise ValueError(
                f"An ExpressionSet cannot repeat {noun} names, such as "
                f"{listed(table.index[table.index.duplicated()].unique())}. Call "
                f"{axis}_names_make_unique(), or choose another `kind`."
            )
    if kind == "ExpressionSet" and adata.X is None:
        raise ValueError("An ExpressionSet needs values in X. Choose another `kind`.")


def _choose_assay(names: list[str], asked: str | None, waiting: Mapping[str, Any]) -> str | None:
    if asked is not None:
        return one_of("assay", asked, names)
    if "assay" in waiting and waiting["assay"] in (None, *names):
        return waiting["assay"]
    chosen = _default_assay(names)
    if len(names) > 1 and chosen != "X":
        others = listed(name for name in names if name != chosen)
        inform(f"The assay '{chosen}' is X. Kept as layers: {others}.")
    return chosen


def _in_order(entries: dict[str, Any], first: list[Any]) -> dict[str, Any]:
    return {name: entries[name] for name in (*first, *entries) if name in entries}


def _with_layers_renamed(
    uns: dict[str, Any], old: str | None, new: str | None, assays: Container[str] = ()
) -> dict[str, Any]:
    """Keep results pointing at their values when "no layer" comes to mean another assay.

    A result made in R names, as ``main_assay``, which of ``assays`` it meant by that.
    """
    if old is None or new is None:
        return uns
    renamed = dict(uns)
    if steps := uns.get(HISTORY):
        named = {old if name == MAIN else name: text for name, text in steps.items()}
        renamed[HISTORY] = {MAIN if name == new else name: text for name, text in named.items()}
    for key, entry in uns.items():
        params = entry.get("params") if isinstance(entry, Mapping) else None
        if isinstance(params, Mapping) and "tool" in params and not params.get("use_rep"):
            main = params.get("main_assay", "")
            layer = params.get("layer") or (main if main in assays else old)
            params = {**params, "layer": None if layer == new else layer}
            renamed[key] = {**entry, "params": params | ({"main_assay": new} if main else {})}
    return renamed


def _as_r_holds(parts: Parts, kind: str) -> Parts:
    """Make graphs sparse, and the assays of an ExpressionSet dense."""
    held = {
        slot: {name: sparse.csc_matrix(graph) for name, graph in parts[slot].items()}
        for slot in ("obsp", "varp")
    }
    if kind == "ExpressionSet":
        held["assays"] = {name: dense(values) for name, values in parts["assays"].items()}
    return parts | held


def _without_place_in_r(adata: AnnData) -> dict[str, Any]:
    names = {f"{axis}_index": getattr(adata, axis).index.name for axis in ("obs", "var")}
    waiting = {key: name for key, name in names.items() if name is not None}
    if (raw := adata.raw) is not None:
        samples = np.asarray(adata.obs_names, object)
        waiting["raw"] = {"X": raw.X, "var": raw.var, "varm": dict(raw.varm), "samples": samples}
    return waiting


def _put_back(adata: AnnData, waiting: Mapping[str, Any]) -> None:
    for axis in ("obs", "var"):
        getattr(adata, axis).index.name = waiting.get(f"{axis}_index")
    if "raw" not in waiting:
        return
    raw = waiting["raw"]
    samples, rows = pd.Index(raw["samples"]), np.arange(adata.n_obs)
    if list(samples) != list(adata.obs_names):
        if samples.has_duplicates or not adata.obs_names.isin(samples).all():
            warn("The samples were renamed or added to in R, so `raw` is left out.")
            return
        rows = samples.get_indexer(adata.obs_names)
    adata.raw = AnnData(raw["X"][rows], var=raw["var"], varm=raw["varm"])


def _nodes(node: Node, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Node]]:
    yield json.dumps(path), node
    for name, child in zip(node.get("names", ()), node.get("items", ()), strict=False):
        yield from _nodes(child, (*path, name))


def take_apart(adata: AnnData, assay: str = "X") -> Parts:
    """Return the parts of an AnnData, with ``X`` as the assay of the given name."""
    adata = loaded(adata, "Passing the values to R", "Analyse the file with `exprmap run`.")
    # anndata 0.13 lists X among the layers, under None.
    layers = {name: adata.layers[name] for name in adata.layers if name is not None}
    if adata.X is not None:
        if assay in layers:
            raise ValueError(
                f"'{assay}' is the name of a layer. Choose another for X with `assay`."
            )
        layers = {assay: adata.X, **layers}
    return {
        "obs_names": np.asarray(adata.obs_names, object),
        "var_names": np.asarray(adata.var_names, object),
        "assays": {name: values.T for name, values in layers.items()},
        "obs": dict(adata.obs.items()),
        "var": dict(adata.var.items()),
        **_graphs_as("csc", {slot: dict(getattr(adata, slot)) for slot in _ARRAYS}),
        "uns": dict(adata.uns),
    }


def put_together(parts: Mapping[str, Any]) -> AnnData:
    """Build an AnnData from decoded parts. Slots may be left out, but not the names."""
    assays = {name: values.T for name, values in parts.get("assays", {}).items()}
    slots = _graphs_as("csr", {slot: dict(parts.get(slot, {})) for slot in _ARRAYS})
    for axis in ("obs", "var"):
        index = pd.Index(np.atleast_1d(parts[f"{axis}_names"]), dtype=object)
        slots[axis] = as_frame(parts.get(axis, {}), index)
        for name, values in slots[f"{axis}m"].items():
            if isinstance(values, pd.DataFrame):
                slots[f"{axis}m"][name] = values.set_axis(index)
    main = assays.pop(next(iter(assays))) if assays else None
    return AnnData(main, layers=assays, uns=parts.get("uns", {}), **slots)


def _graphs_as(layout: str, arrays: Parts) -> Parts:
    """R keeps graphs by column and scanpy by row."""
    return arrays | {
        slot: {
            name: graph.asformat(layout) if sparse.issparse(graph) else graph
            for name, graph in arrays[slot].items()
        }
        for slot in ("obsp", "varp")
    }


def _default_assay(names: Iterable[str]) -> str | None:
    """Name the assay that R analyses unless told otherwise; results record it as no layer."""
    names = list(names)
    return next((name for name in ("logcounts", "exprs", *names) if name in names), None)


def _types(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """Describe, by path, the Python types that R may not tell apart, such as float32."""
    if found := _describe(value):
        yield json.dumps(path), found
    if isinstance(value, list | tuple):
        value = {n: entry for n, entry in enumerate(value, 1) if not isinstance(entry, str)}
    if isinstance(value, Mapping | pd.DataFrame):
        for name, entry in value.items():
            yield from _types(entry, (*path, str(name)))


def _describe(value: Any) -> dict[str, Any]:
    if isinstance(value, list | tuple):
        return {"form": "tuple" if isinstance(value, tuple) else "list"}
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return {"form": "int"}
    if isinstance(value, pd.DataFrame):
        name = None if value.index.name is None else str(value.index.name)
        return {"form": "frame", "dtype": _number_type(value.index), "name": name}
    if sparse.issparse(value):
        family = "array" if isinstance(value, sparse.sparray) else "matrix"
        return {"form": f"{value.format}_{family}", "dtype": value.dtype.name}
    if not hasattr(value, "dtype") or np.ndim(value) == 0:
        return {}
    if isinstance(value.dtype, pd.CategoricalDtype):
        return {"form": "categorical", "dtype": _number_type(value.dtype.categories)}
    if getattr(value.dtype, "names", None):
        return {"form": "records", "dtype": value.dtype.descr}
    return {"form": "array", "dtype": str(value.dtype)}


def _number_type(labels: pd.Index) -> str | None:
    return labels.dtype.name if labels.dtype.kind in "biuf" else None


def _with_types(value: Any, types: Mapping[str, Any], path: tuple[str, ...] = ()) -> Any:
    """Give decoded values their types back, unless R has changed them beyond those types."""
    if isinstance(value, dict | pd.DataFrame):
        entries = {key: _with_types(_values(x), types, (*path, key)) for key, x in value.items()}
        value = entries if isinstance(value, dict) else as_frame(entries, value.index)
    # A value stays as it is if no type was recorded for it, or if that no longer fits.
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        value = _restored(value, **types[json.dumps(path)])
    return value


def _values(value: Any) -> Any:
    if not isinstance(value, pd.Series):
        return value
    return value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array


def _restored(value: Any, form: str, dtype: Any = None, name: str | None = None) -> Any:
    if form in ("list", "tuple"):
        items = list(value.values()) if isinstance(value, dict) else value.tolist()
        return items if form == "list" else tuple(items)
    if form == "int":
        return int(value) if isinstance(value, str) or value == int(value) else value
    if form == "frame":
        return value.set_axis(_labels(value.index, dtype).rename(name))
    if form == "categorical":
        return value.rename_categories(_labels(value.categories, dtype))
    if form == "records":
        return np.rec.fromarrays(
            [value[key].to_numpy() for key, _ in dtype], dtype=[tuple(field) for field in dtype]
        )
    if form == "array":
        return _cast(dense(value), dtype)
    matrix = sparse.csr_matrix(value)
    layout = _cast(matrix.data, dtype), matrix.indices, matrix.indptr
    return getattr(sparse, form)(sparse.csr_matrix(layout, shape=matrix.shape))


def _labels(labels: pd.Index, dtype: str | None) -> pd.Index:
    if dtype == "bool":
        return pd.Index([{"True": True, "False": False}[label] for label in labels])
    return labels if dtype is None else labels.astype(dtype)


def _cast(value: Any, name: Any) -> Any:
    dtype = pd.api.types.pandas_dtype(name)
    is_text = value.dtype.kind == "O"
    if dtype.kind == "M":
        times = pd.to_datetime(np.asarray(value), utc=True, format="ISO8601")
        return _values(pd.Series(times.tz_convert(getattr(dtype, "tz", None)).astype(dtype)))
    if dtype.kind in "OU" and not is_text:
        return value
    with np.errstate(all="ignore"):
        if isinstance(dtype, np.dtype):
            cast = np.asarray(value).astype(str if dtype.kind == "U" else dtype, copy=False)
        else:
            cast = pd.array(np.asarray(value, object), dtype)
    present = ~pd.isna(value)
    same = np.array_equal(present, ~pd.isna(cast)) and (
        is_text or bool(np.all(cast[present] == value[present]))
    )
    return cast if same else value
