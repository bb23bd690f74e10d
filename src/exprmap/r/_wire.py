"""Values as trees of plain vectors, which rpy2 and reticulate both carry unchanged.

A node is a dict with a ``type``. Its other fields are a string, a list of strings, a node, a list
of nodes, or an array of bool, int32 or float64. ``wire.R`` is the other end. A node made in R may
have the field ``r``, which is of use to R alone.

That field, and any other R object, is packed as text: version 2 of R's serialization, in ASCII.
R's ``unserialize`` can run code that the text holds, so text that this process did not get from R,
as from an h5ad file, must consist of data alone.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

Node = dict[str, Any]

_MAX_INTEGER = 2**31 - 1
_MAX_EXACT_DOUBLE = 2**53
# R's NA is a NaN with 1954 in its low word. Python's usual NaN means "missing" and becomes NA,
# so R's NaN is told from it by the sign bit.
_NA_LOW_WORD = 1954
_NA = np.uint64(0x7FF8_0000_0000_0000 + _NA_LOW_WORD).view(np.float64)
_DTYPES = {"logical": np.bool_, "integer": np.int64, "double": np.float64, "time": np.float64}
_R_OBJECT = "r_object"

_HAS_ATTRIBUTES, _HAS_TAG, _ACTIVE_BINDING = 1 << 9, 1 << 10, 1 << 27
_SYMBOL, _PAIR, _ENVIRONMENT, _STRING, _POINTER, _S4, _REFERENCE = 1, 2, 4, 9, 22, 25, 255
# NULL, and the global, empty and base environments.
_CONSTANTS = (254, 253, 242, 241)
_WORDS_PER_ELEMENT = {10: 1, 13: 1, 14: 1, 15: 2, 24: 1}
_LISTS = (16, 19)
_CHARACTER = re.compile(r"\\[0-7]{1,3}|\\.|[^\\]")

_from_this_process: set[bytes] = set()


def encode(value: Any, where: str = "the value") -> Node:
    """Turn a table, mapping, sequence, array, sparse matrix, scalar or ``None`` into a node."""
    if value is None or value is pd.NA:
        return {"type": "null"}
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = pd.DataFrame(value)
    if isinstance(value, pd.DataFrame):
        return _encode_frame(value, where)
    if isinstance(value, Mapping):
        if list(value) == [_R_OBJECT]:
            return {"type": "object", "values": checked(str(value[_R_OBJECT]), where)}
        return _encode_items(value, where)
    if sparse.issparse(value):
        return _encode_sparse(value, where)
    if isinstance(value, list | tuple) and not _of_one_kind(value):
        return {"type": "list", "items": [encode(item, where) for item in value]}
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return _encode_column(pd.Series(value), where) | {"shape": _integers([len(value)])}
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        node = _encode_numbers(array)
    else:
        node = _encode_column(pd.Series(array.ravel(order="F")), where)
    return node | {"shape": _integers(array.shape)} if array.ndim else node


def _of_one_kind(values: list[Any] | tuple[Any, ...]) -> bool:
    return len({type(value) for value in values}) == 1 and np.isscalar(values[0])


def _integers(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def _encode_items(entries: Mapping[Any, Any] | pd.DataFrame, where: str) -> Node:
    return {
        "type": "list",
        "names": [str(name) for name in entries],
        "items": [encode(value, f"'{name}' in {where}") for name, value in entries.items()],
    }


def _encode_frame(table: pd.DataFrame, where: str) -> Node:
    node = _encode_items(table, where) | {"type": "frame", "shape": _integers([len(table)])}
    if not table.index.equals(pd.RangeIndex(len(table))):
        node["index"] = [str(name) for name in table.index]
    if table.attrs:
        node["attrs"] = encode(table.attrs, where)
    return node


def _encode_sparse(matrix: Any, where: str) -> Node:
    matrix = sparse.csc_matrix(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.nnz > _MAX_INTEGER:
        raise ValueError(f"R's sparse matrices are too small for {where}. Take a subset.")
    return {
        "type": "sparse",
        "shape": _integers(matrix.shape),
        "rows": _integers(matrix.indices),
        "starts": _integers(matrix.indptr),
        "data": encode(matrix.data if matrix.dtype == bool else matrix.data.astype(float), where),
    }


def _encode_numbers(array: np.ndarray) -> Node:
    if array.dtype.kind == "b":
        return {"type": "logical", "values": array.ravel(order="F")}
    if array.dtype.kind in "iu":
        largest = max(int(array.max(initial=0)), -int(array.min(initial=0)))
        if largest <= _MAX_INTEGER:
            return {"type": "integer", "values": _integers(array.ravel(order="F"))}
        if largest > _MAX_EXACT_DOUBLE:
            return {"type": "character", "values": [str(n) for n in array.ravel(order="F")]}
    values = np.asarray(array.ravel(order="F"), np.float64)
    if (is_missing := np.isnan(values)).any():
        values = np.where(is_missing & ~np.signbit(values), _NA, values)
    return {"type": "double", "values": values}


def _encode_column(column: pd.Series, where: str) -> Node:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {
            "type": "ordered" if column.cat.ordered else "factor",
            "values": _integers(column.cat.codes),
            "levels": [str(level) for level in column.cat.categories],
        }
    missing = column.isna().to_numpy()
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind == "f":
        return _encode_numbers(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype.kind in "biu":
        dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
        node = _encode_numbers(column.to_numpy(dtype, na_value=0))
    elif column.dtype.kind == "M":
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        node = _encode_numbers(elapsed.dt.total_seconds().to_numpy())
        node |= {"type": "time", "zone": str(column.dt.tz or "UTC")}
    elif all(isinstance(value, str) for value in column[~missing]):
        node = {"type": "character", "values": column.to_numpy(object, na_value="").tolist()}
    else:
        kinds = " and ".join(sorted({type(value).__name__ for value in column[~missing]}))
        raise ValueError(
            f"R has no type for {where}, which holds {kinds}. "
            "Turn it into numbers or text, or remove it."
        )
    return node | {"missing": missing} if missing.any() else node


def decode(node: Mapping[str, Any]) -> Any:
    """Turn a node back into a value, of a type that h5ad files keep."""
    kind = node["type"]
    if kind == "null":
        return None
    if kind == "object":
        return {_R_OBJECT: trusted(_labels(node["values"])[0])}
    if kind == "list":
        names = node["names"] if "names" in node else range(1, len(node["items"]) + 1)
        return dict(zip(_labels(names), map(decode, node["items"]), strict=True))
    if kind == "frame":
        index = _labels(node["index"]) if "index" in node else pd.RangeIndex(_shape(node)[0])
        return as_frame(decode({**node, "type": "list"}), index)
    if kind == "sparse":
        layout = decode(node["data"]), _flat(node["rows"]), _flat(node["starts"])
        return sparse.csc_matrix(layout, shape=_shape(node), copy=True)
    if kind in ("factor", "ordered"):
        levels = _labels(node["levels"])
        return pd.Categorical.from_codes(_flat(node["values"]), levels, ordered=kind == "ordered")
    values = _decode_vector(node)
    if "shape" not in node:
        return values.tolist()[0]
    if len(shape := _shape(node)) == 1:
        return values
    if isinstance(values, pd.Categorical):
        values = np.asarray(values, object)
    elif not isinstance(values, np.ndarray):
        values = values.to_numpy(np.float64, na_value=np.nan)
    return values.reshape(shape, order="F")


def _labels(field: Any) -> pd.Index:
    """Read a field of strings; reticulate unwraps one that has a single element."""
    return pd.Index([field] if isinstance(field, str) else list(map(str, field)), dtype=object)


def _flat(field: Any) -> np.ndarray:
    return np.asarray(field).ravel(order="F")


def _shape(node: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(int(length) for length in _flat(node["shape"]))


def _decode_vector(node: Mapping[str, Any]) -> Any:
    missing = _flat(node["missing"]).astype(bool) if "missing" in node else None
    if node["type"] == "character":
        text = np.array(_labels(node["values"]))
        if missing is None:
            return text
        # The one kind of text with missing values that every anndata writes.
        levels = pd.Index(sorted(set(text[~missing])), dtype=object)
        return pd.Categorical.from_codes(np.where(missing, -1, levels.get_indexer(text)), levels)
    values: np.ndarray = _flat(node["values"]).astype(_DTYPES[node["type"]], copy=False)
    if missing is not None:
        if values.dtype.kind == "f":
            return np.where(missing, np.nan, values)
        nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        return nullable(values.copy(), missing)
    if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
        is_na = values[is_missing].view(np.uint64).astype(np.uint32) == _NA_LOW_WORD
        values = values.copy()
        values[is_missing] = np.where(is_na, np.nan, np.copysign(np.nan, -1))
    return values


def as_frame(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """Join decoded columns, without pandas 3 choosing its own string type for them."""
    positions = pd.RangeIndex(len(index))
    series = {
        name: pd.Series(values, positions, dtype=values.dtype) for name, values in columns.items()
    }
    table = pd.DataFrame(series, positions).set_axis(index)
    return table.set_axis(pd.Index(list(columns), dtype=object), axis="columns")


def trusted(text: str) -> str:
    """Note that R has just packed ``text``, so that it may go back whatever it holds."""
    _from_this_process.add(_digest(text))
    return text


def checked(text: str, where: str) -> str:
    """Return ``text`` if it is safe to unpack."""
    if not text or _digest(text) in _from_this_process or is_data(text):
        return text
    raise ValueError(
        f"{where} holds an R function, formula or other code from an earlier session, which R "
        "might run. Delete that entry to convert the rest."
    )


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def is_data(text: str) -> bool:
    """Tell whether packed text holds data alone."""
    if not re.fullmatch(r"A\n2\n[!-~\n]*", text):
        return False
    words = iter(text.split()[4:])
    unread = 1
    try:
        while unread:
            unread += _read_item(words) - 1
    except (ValueError, StopIteration):
        return False
    return next(words, None) is None


def _number(words: Iterator[str], minimum: int = 0) -> int:
    word = next(words)
    if not re.fullmatch(r"-?\d{1,10}", word) or not minimum <= int(word) < 2**31:
        raise ValueError(word)
    return int(word)


def _read_item(words: Iterator[str]) -> int:
    """Pass over one item, and count the items that it contains."""
    flags = _number(words)
    kind, attributes = flags & 255, int(bool(flags & _HAS_ATTRIBUTES))
    if kind in _CONSTANTS or (kind == _REFERENCE and flags >> 8):
        return 0
    if kind == _SYMBOL:
        return 1
    if kind == _PAIR and not flags & _ACTIVE_BINDING:
        return attributes + bool(flags & _HAS_TAG) + 2
    if kind == _ENVIRONMENT:
        _number(words)
        return 4
    if kind in (_POINTER, _S4):
        return attributes + 2 * (kind == _POINTER)
    if kind in _LISTS:
        return attributes + _number(words)
    if kind in _WORDS_PER_ELEMENT:
        for _ in range(_number(words) * _WORDS_PER_ELEMENT[kind]):
            next(words)
        return attributes
    if kind == _STRING:
        # R reads by the stated length, so a wrong one would let it see other items than we do.
        length = _number(words, minimum=-1)
        if length <= 0 or _CHARACTER.subn("", next(words)) == ("", length):
            return attributes
    raise ValueError(kind)
