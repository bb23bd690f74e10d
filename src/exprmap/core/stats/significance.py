"""The level at which a p-value counts as more than chance, its adjustment, and exact tests."""

from typing import Any

import numpy as np
from scipy.special import gammaln

ALPHA = 0.05


def adjusted_p(p_values: np.ndarray) -> np.ndarray:
    """Adjust the p-values that are not missing, by Benjamini and Hochberg's method."""
    order = np.argsort(p_values)[: np.sum(~np.isnan(p_values))]
    scaled = p_values[order] * (len(order) / np.arange(1, len(order) + 1))
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def log_choose(n: Any, k: Any) -> np.ndarray:
    """Return the log of the number of ways to choose ``k`` of ``n``; -inf if there is none."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def hypergeometric(hits: Any, total: int, marked: Any, drawn: Any) -> np.ndarray:
    """Return the chance of exactly so many hits."""
    ways = log_choose(marked, hits) + log_choose(total - marked, drawn - hits)
    return np.exp(ways - log_choose(total, drawn))


def hypergeometric_tail(
    hits: np.ndarray, total: int, marked: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """Return the chance of at least so many hits."""
    try:
        # What scipy.stats wraps, without the third of a second that it takes to import.
        from scipy.special._ufuncs import _hypergeom_sf
    except ImportError:
        from scipy.stats import hypergeom

        return hypergeom.sf(hits - 1, total, marked, drawn).clip(0, 1)
    is_certain = hits <= marked + drawn - total
    return np.where(is_certain, 1, _hypergeom_sf(hits - 1, marked, drawn, total)).clip(0, 1)
