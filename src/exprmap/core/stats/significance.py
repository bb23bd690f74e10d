"""The level at which a p-value counts as more than chance, its adjustment, and exact tests."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from exprmap._utils.parallel import checkpoint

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
    """Return the chance of at least so many hits. scipy.stats is slow to import, and to run."""
    # Below the mean, count the misses instead, so that the terms of the sum soon vanish.
    is_low = hits <= marked / total * drawn
    k, marked = np.where(is_low, drawn - hits + 1, hits), np.where(is_low, total - marked, marked)
    term, tail = hypergeometric(k, total, marked, drawn), np.zeros(len(k))
    while (tail + term > tail).any():
        checkpoint()
        tail += term
        term *= (marked - k) / (k + 1) * (drawn - k) / (total - marked - drawn + k + 1)
        k += 1
    return np.where(is_low, 1 - tail, tail)
