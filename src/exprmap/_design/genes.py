"""Fits the design to each gene, as limma would."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._axis import Items
from exprmap._lookup.counts import bulk_counts
from exprmap.core.stats.comparison import Comparison
from exprmap.core.stats.linear import Fit, membership
from exprmap.core.stats.moderation import voom, well_counted


@dataclass(frozen=True)
class GeneFit:
    """The tested columns' fit to some ``genes``, given the rest. It is ``weighted`` by voom."""

    fit: Fit
    genes: np.ndarray
    weighted: bool


def fit_counts(items: Items, comparison: Comparison) -> GeneFit | None:
    """Fit the well-counted genes with voom's weights, if the values were bulk counts."""
    if (found := bulk_counts(items)) is None:
        return None
    counts, factors = found
    sizes = factors * np.exp(np.mean(np.log(np.maximum(counts.sum(axis=1), 1) / factors)))
    # The reads of a unit add up, as those of one library's lanes do.
    units, values = membership(comparison.replicates.units), comparison.values
    counts, sizes, model = units @ counts, units @ sizes, comparison.model
    if values.dtype.kind == "f":
        smallest = 1 / (1 / len(values) + np.max(np.square(comparison.tested)) / len(values))
    else:
        smallest = min(filter(None, np.bincount(values)))
    genes = np.flatnonzero(well_counted(counts, sizes, smallest))
    if len(genes) < 2:
        return None
    fit = model.fit(*voom(counts[:, genes], sizes, model))
    return GeneFit(fit.given(comparison.nuisance.shape[1]), genes, weighted=True)


def fit_values(items: Items, comparison: Comparison) -> GeneFit:
    """Fit all genes to the values as they are."""
    fit = comparison.fit(items.blocks(keep_sparse=True))
    return GeneFit(fit, np.arange(len(fit.squares)), weighted=False)
