"""Fits the design to each gene, as limma would."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from exprmap._axis import Items
from exprmap._lookup.counts import bulk_counts
from exprmap.core.stats.comparison import Comparison
from exprmap.core.stats.linear import (
    Fit,
    Model,
    SampleBlocks,
    basis,
    class_means,
    membership,
    unit_means,
)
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
    totals = np.concatenate([part.sum(axis=1) for _, part in counts])
    if np.isnan(totals).any():
        return None
    units, unit_sizes = comparison.replicates.units, comparison.unit_sizes[:, None]
    sizes = membership(units) @ factors * np.exp(np.mean(np.log(np.maximum(totals, 1) / factors)))

    def summed(genes: Any = slice(None)) -> SampleBlocks:
        # The reads of a unit add up, as those of one library's lanes do.
        parts = unit_means(counts.part(columns=genes), units)
        return ((rows, means * unit_sizes[rows]) for rows, means in parts)

    # Given a design, edgeR takes one over the largest leverage as the size of the smallest group.
    genes = np.flatnonzero(well_counted(summed(), sizes, 1 / _leverages(comparison.model).max()))
    if len(genes) < 2:
        return None
    fit = voom(partial(summed, genes), sizes, comparison.model)
    return GeneFit(fit.given(comparison.nuisance.shape[1]), genes, weighted=True)


def _leverages(model: Model) -> np.ndarray:
    centred = model.matrix - class_means(model.matrix, model.strata)[model.strata]
    return np.square(basis(centred)).sum(axis=1) + 1 / np.bincount(model.strata)[model.strata]


def fit_values(items: Items, comparison: Comparison) -> GeneFit:
    """Fit all genes to the values as they are."""
    fit = comparison.fit(items.blocks(keep_sparse=True))
    return GeneFit(fit, np.arange(len(fit.squares)), weighted=False)
