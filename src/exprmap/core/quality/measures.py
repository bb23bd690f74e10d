"""What can be said of each sample by itself, and the profiles by which samples are compared."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._utils.arrays import stored_rows
from exprmap._utils.parallel import blocks
from exprmap.core.preprocess.sample_summary import n_positive, row_extremes, totals_of

N_TOP_GENES = 50
_CELLS_PER_BLOCK = 2**22
_MAX_PROFILE_CELLS = 5_000_000
_MIN_PROFILE_GENES = 300
_MIN_MEAN_COUNT = 5


def library_measures(x: Any, kind: str) -> pd.DataFrame:
    """Measure each row of a dense or CSR matrix of values as they were read."""
    n_samples, n_genes = x.shape
    if sparse.issparse(x):
        rows = np.searchsorted(x.indptr, np.flatnonzero(np.isnan(x.data)), "right") - 1
        n_missing = np.bincount(rows, minlength=n_samples)
        highest, lowest = (row_extremes(x, pick) for pick in (np.fmax, np.fmin))
    else:
        n_missing = np.isnan(x).sum(axis=1)
        highest, lowest = np.fmax.reduce(x, axis=1), np.fmin.reduce(x, axis=1)
    has_negatives = bool((lowest < 0).any())
    totals = totals_of(x, axis=1)
    top_share = np.full(n_samples, np.nan)
    if kind != "log" and not has_negatives:
        tops = _top_sums(x, min(N_TOP_GENES, -(-n_genes // 20)))
        np.divide(tops, totals, out=top_share, where=totals > 0)
    return pd.DataFrame(
        {
            "total": totals if kind == "counts" else np.nan,
            "detected": n_genes - n_missing if has_negatives else n_positive(x, axis=1),
            "top_share": top_share,
            "missing": n_missing / n_genes,
            "is_flat": ~(highest > lowest),
        }
    )


def _top_sums(x: Any, n_top: int) -> np.ndarray:
    # Negated, as missing values sort last.
    tops = np.zeros((x.shape[0], n_top))
    for top, row in zip(tops, stored_rows(x), strict=True):
        top[: len(row)] = np.sort(-row)[:n_top]
    return -np.nansum(tops, axis=1)


def profile_genes(x: Any, sound: np.ndarray, *, are_counts: bool) -> np.ndarray:
    """Choose the genes to compare samples on: all that are well measured, or else the strongest."""
    x = x if sound.all() else x[sound]
    n_samples, sums = x.shape[0], totals_of(x, axis=0)
    if sparse.issparse(x):
        n_values = n_samples - np.bincount(x.indices[np.isnan(x.data)], minlength=x.shape[1])
    else:
        n_values = n_samples - np.isnan(x).sum(axis=0)
    level = sums / np.maximum(n_values, 1)
    usable = (2 * n_values >= n_values.max()) & (n_values > 0)
    # A sum of 0 means a silent gene, unless the genes were centred.
    if np.mean(sums > 1e-6) > 0.05 and not (sums < 0).any():
        usable &= sums > 0
    n_wanted = _MAX_PROFILE_CELLS // n_samples
    if are_counts:
        n_wanted = min(n_wanted, np.sum(level >= _MIN_MEAN_COUNT))
    strongest = np.flatnonzero(usable)[np.argsort(-level[usable], kind="stable")]
    return np.sort(strongest[: max(n_wanted, _MIN_PROFILE_GENES)])


def quartiles(profiles: np.ndarray) -> np.ndarray:
    """Return each row's three quartiles, as three rows; NaN for a row without values."""
    found = np.full((3, len(profiles)), np.nan)
    for part in blocks(len(profiles), _CELLS_PER_BLOCK // profiles.shape[1]):
        ordered = np.sort(profiles[part], axis=1)
        last = np.sum(~np.isnan(ordered), axis=1) - 1
        places = np.outer(last, [0.25, 0.5, 0.75])
        below, above = (
            np.take_along_axis(ordered, step(places).astype(int), axis=1)
            for step in (np.floor, np.ceil)
        )
        found[:, part] = (below + (places % 1) * (above - below)).T
    return found
