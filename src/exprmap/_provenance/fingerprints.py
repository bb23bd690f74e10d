"""A 16-bit fingerprint for each item, of its values or of its entry in a column.

Having one for each item lets a subset be checked. They do not depend on order, on names or on
storage: numbers count in single precision, and zeros add nothing.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._utils.blocks import Blocks
from exprmap._utils.matrices import by_rows
from exprmap._utils.sharing import known_about

# Most names are plainly no number, flag or blank, and parsing them all is slow.
_MAY_BE_VALUE = re.compile(r"\s*([-+.\d]|inf|true|false|$)", re.IGNORECASE)


def values_in(adata: AnnData, layer: str | None) -> Any:
    """Return the matrix that ``layer`` names, if it is there."""
    if layer and layer in adata.layers:
        return adata.layers[layer]
    return adata.X if layer in (None, "X") else None


def of_values(
    values: Any, axis: str, ids: Mapping[str, np.ndarray], used: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Fingerprint the items of a samples x genes matrix, on the ``used`` features."""
    if axis == "var":
        return _shortened(_sums(values, axis, ids["obs"], used["obs"], used["var"]))
    # All samples are taken, so that one pass serves every mask of them.
    return _shortened(_sums(values, axis, ids["var"], np.ones_like(used["obs"]), used["var"]))


def of_matrix(values: Any, obs_ids: np.ndarray, var_ids: np.ndarray) -> str:
    """Return one fingerprint for a whole matrix."""
    sums = _sums(values, "obs", var_ids, np.ones(len(obs_ids), bool), np.ones(len(var_ids), bool))
    return f"{(_scrambled(sums) * _scrambled(obs_ids)).sum():016x}"


def of_part(values: Any) -> np.ndarray:
    """Fingerprint the rows of a column, or of an array of ``obsm`` or ``varm``."""
    if values.ndim == 1:
        return _of_column(pd.Series(values))
    values = values.to_numpy(float) if isinstance(values, pd.DataFrame) else values
    values = by_rows(values) if sparse.issparse(values) else np.asarray(values)
    return _shortened(_block_sums("obs", _scrambled(np.arange(values.shape[1])), 0, values))


def of_names(names: pd.Index) -> np.ndarray:
    """Fingerprint names, in 64 bits, so that each can be found again by its fingerprint."""
    known = known_about(names)
    if "hashes" not in known:
        known["hashes"] = pd.util.hash_array(np.asarray(names, object), categorize=False)
    return known["hashes"]


def holds_dates(values: Any) -> bool:
    """Tell whether a part is a column of dates."""
    return bool(values.ndim == 1 and values.dtype.kind in "mM")


def _of_column(column: pd.Series) -> np.ndarray:
    """Text counts as the number or flag that it spells, since R's factors hold only text."""
    if column.dtype.kind in "biuf":
        return _shortened(_of_numbers(column.to_numpy(float, na_value=np.nan)))
    texts = column if column.dtype == "category" else column.astype(str).where(column.notna())
    codes, levels = pd.factorize(texts)
    return _of_texts((*levels.astype(str).tolist(), ""))[codes]


@lru_cache(maxsize=32)
def _of_texts(levels: tuple[str, ...]) -> np.ndarray:
    """Remember the answers, as each getter checks the same few columns again."""
    prints = _scrambled(np.array([zlib.crc32(text.encode(errors="replace")) for text in levels]))
    rows = [row for row, text in enumerate(levels) if _MAY_BE_VALUE.match(text)]
    texts = pd.Series([levels[row] for row in rows], dtype=object)
    flags = texts.str.lower().map({"true": 1.0, "false": 0.0})
    numbers = pd.to_numeric(texts, errors="coerce").fillna(flags).to_numpy(float)
    is_word = np.isnan(numbers) & (texts.str.strip() != "").to_numpy()
    prints[rows] = np.where(is_word, prints[rows], _of_numbers(numbers))
    return _shortened(prints)


def _of_numbers(numbers: np.ndarray) -> np.ndarray:
    # Long codes, such as 20240131, need more than single precision.
    whole = np.abs(numbers) < 2.0**53
    whole[whole] = numbers[whole] % 1 == 0
    exact = np.where(whole, numbers, 0).astype(np.int64).view(np.uint64)
    return _scrambled(np.where(whole, exact, ~_bits(numbers).astype(np.uint64)))


def _sums(
    values: Any, axis: str, feature_ids: np.ndarray, samples: np.ndarray, genes: np.ndarray
) -> np.ndarray:
    """Sum each item's bits times its features' weights, modulo 2**64."""
    known, key = known_about(values), (axis, *(a.tobytes() for a in (feature_ids, samples, genes)))
    if key not in known:
        blocks = Blocks(values, np.flatnonzero(samples), np.flatnonzero(genes), known=known)
        items, features = (samples, genes) if axis == "obs" else (genes, samples)
        work = partial(_block_sums, axis, _scrambled(feature_ids[features]))
        parts = blocks.run(work, "Checking the values")
        sums = np.zeros(len(items), np.uint64)
        sums[items] = np.concatenate(list(parts)) if axis == "obs" else sum(parts)
        known[key] = sums
    return known[key]


def _block_sums(axis: str, weights: np.ndarray, first: int, block: Any) -> np.ndarray:
    if axis == "var":
        block, weights = block.T, weights[first : first + block.shape[0]]
    if sparse.issparse(block):
        bits = _bits(block.data).astype(np.uint64)
        return type(block)((bits, block.indices, block.indptr), block.shape) @ weights
    # A few rows at a time stay in the processor's cache.
    parts = np.array_split(block, 1 + block.size // 2**17)
    return np.concatenate([np.einsum("ij,j->i", _bits(part), weights) for part in parts])


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        # Adding 0 makes a copy, and turns -0 into 0.
        single = np.add(values, np.float32(0), dtype=np.float32, casting="unsafe")
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32)


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """Map integers to odd, random-looking ones, by the mixing steps of SplitMix64."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))) | np.uint64(1)


def _shortened(sums: np.ndarray) -> np.ndarray:
    return (_scrambled(sums) >> np.uint64(48)).astype("<u2")
