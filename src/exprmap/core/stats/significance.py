"""The level at which a p-value counts as more than chance, and its adjustment for many tests."""

import numpy as np

ALPHA = 0.05


def adjusted_p(p_values: np.ndarray) -> np.ndarray:
    """Adjust the p-values that are not missing, by Benjamini and Hochberg's method."""
    order = np.argsort(p_values)[: np.sum(~np.isnan(p_values))]
    scaled = p_values[order] * (len(order) / np.arange(1, len(order) + 1))
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
