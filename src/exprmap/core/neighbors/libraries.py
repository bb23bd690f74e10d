"""Finds samples that come from one library: their counts differ by counting noise alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.parallel import blocks
from exprmap.core.neighbors.duplicates import joined

_MAX_GENES, _MIN_GENES = 1000, 50
_MIN_READS = 20
# With fewer reads for the average gene, a biological variation of 10% would not show.
_MIN_BINOMIAL_VARIANCE = 30
_MAX_PARTNERS = 8
_CELLS_PER_BLOCK = 2**22
# A few genes do differ between lanes, and must not decide.
_MAX_CHI_SQUARE, _MAX_WEIGHT = 25, 300


def dispersion(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return how many times more two samples differ than Poisson's law allows, and its error.

    Both are NaN if the reads are too few to tell.
    """
    both = first + second
    first, both = first[both >= _MIN_READS], both[both >= _MIN_READS]
    if len(both) < _MIN_GENES:
        return np.nan, np.nan
    share = first.sum() / both.sum()
    variances = both * share * (1 - share)
    if variances.mean() < _MIN_BINOMIAL_VARIANCE:
        return np.nan, np.nan
    chi_squares = np.minimum(np.square(first - share * both) / variances, _MAX_CHI_SQUARE)
    # Any further variation shows most in the genes with the most reads.
    weights = np.minimum(variances, _MAX_WEIGHT)
    weights /= weights.sum()
    return float(weights @ chi_squares), float(np.sqrt(2 * weights @ weights))


def best_counted(counts: Any) -> np.ndarray:
    """Return the dense counts of the genes with the most reads, among those never missing."""
    x = Blocks.of(counts, keep_sparse=True)
    sums = np.nan_to_num(sum(np.ravel(part.sum(axis=0)) for _, part in x))
    genes = np.argsort(-sums, kind="stable")[:_MAX_GENES]
    genes = np.sort(genes[sums[genes] >= x.shape[0] * _MIN_READS / 2])
    return dense(x.part(columns=genes).load(np.float64))


def poisson_pairs(counts: np.ndarray) -> np.ndarray:
    """List the pairs of rows, in two columns, whose dispersion is no more than about 1."""
    totals = counts.sum(axis=1)
    deep = np.flatnonzero(totals >= _MIN_BINOMIAL_VARIANCE * _MIN_GENES)
    pairs = set()
    if counts.shape[1] >= _MIN_GENES and len(deep) > 1:
        # Square roots stabilise the Poisson variance, so one product screens all pairs.
        roots, noise = np.sqrt(counts[deep] / totals[deep, None]), 1 / totals[deep]
        for part in blocks(len(deep), _CELLS_PER_BLOCK // len(deep)):
            rough = 8 * (1 - roots[part] @ roots.T) / (noise[part, None] + noise) / counts.shape[1]
            for row, values in zip(deep[part], rough, strict=True):
                near = np.flatnonzero((values < 3) & (deep != row))
                for other in deep[near[np.argsort(values[near])[:_MAX_PARTNERS]]]:
                    value, error = dispersion(counts[row], counts[other])
                    if value < 1 + max(0.25, 3 * error):
                        pairs.add((min(row, other), max(row, other)))
    found = np.array(sorted(pairs), int).reshape(-1, 2)
    # A set this large is not lanes, but simulated data without biological variation.
    sets = joined(len(counts), found) + 1
    sizes = np.bincount(sets)[sets[found[:, 0]]]
    return found[sizes <= min(_MAX_PARTNERS, max(2, len(counts) // 2))]
