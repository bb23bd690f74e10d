"""Tests whether genes are detected more often in one group, where low values go missing."""

from __future__ import annotations

import numpy as np
from scipy.special import comb
from scipy.stats import fisher_exact, spearmanr

# Among hundreds of genes, a limit of detection leaves no doubt.
_EVIDENT = 0.001


def is_missing_when_low(means: np.ndarray, n_present: np.ndarray) -> bool:
    """Tell whether the genes with low values are the ones that are missing more often."""
    seen = ~np.isnan(means)
    if min(len(np.unique(values[seen])) for values in (means, n_present)) < 2:
        return False
    return bool(spearmanr(means[seen], n_present[seen], alternative="greater").pvalue <= _EVIDENT)


def detection_p_values(detected: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return Fisher's two-sided test for genes x 2 counts, in two groups of these ``sizes``."""
    pairs, which = np.unique(detected, axis=0, return_inverse=True)
    return np.array([fisher_exact([pair, sizes - pair]).pvalue for pair in pairs])[which.ravel()]


def all_or_none_by_chance(detected: np.ndarray, sizes: np.ndarray) -> float:
    """Count the genes that shuffled groups would find in all of one and in none of the other."""
    return float(np.sum(detected.sum(axis=1)[:, None] == sizes) / comb(sizes.sum(), sizes[0]))
