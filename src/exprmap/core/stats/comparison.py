"""What the linear model needs in order to test one annotation of a design."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap.core.stats.linear import (
    Fit,
    Model,
    SampleBlocks,
    Sums,
    basis,
    class_means,
    in_blocks,
    regressors,
    unit_means,
)
from exprmap.core.stats.replicates import Replicates


@dataclass(frozen=True)
class Comparison:
    """The model ``value ~ stratum + baseline + annotation + interactions``, a row for each unit.

    ``replicates`` gives each sample's unit. ``values`` are the annotation's class codes or floats.
    The ``strata`` and the ``baseline`` hold the design's other terms.
    """

    replicates: Replicates
    values: np.ndarray
    strata: np.ndarray
    baseline: np.ndarray
    interactions: np.ndarray

    @cached_property
    def tested(self) -> np.ndarray:
        """A column for each class of the annotation, or one for a quantity."""
        return regressors(self.values)

    @cached_property
    def nuisance(self) -> np.ndarray:
        """The baseline, and what the annotation's interactions add to the main effects."""
        if not self.interactions.size:
            return self.baseline
        main, added = (
            columns - class_means(columns, self.strata)[self.strata]
            for columns in (np.c_[self.baseline, self.tested], self.interactions)
        )
        return np.c_[self.baseline, basis(added, beyond=basis(main))]

    @property
    def model(self) -> Model:
        """The whole model, with the annotation's columns last."""
        return Model(np.c_[self.nuisance, self.tested], self.strata)

    @property
    def unit_sizes(self) -> np.ndarray:
        """The number of samples in each unit."""
        units = self.replicates.units
        return np.bincount(units[units >= 0]).astype(float)

    def fit(self, parts: SampleBlocks) -> Fit:
        """Fit the annotation to what the rest leaves of the units' means."""
        model, units = self.model, self.replicates.units
        sums: Iterable[Sums]
        if isinstance(parts, Blocks) and self.unit_sizes.max() == 1:
            # No unit spans blocks, so they can be summed in parallel, or on a cluster.
            work = partial(_unit_sums, model, units[units >= 0])
            sums = [parts.part(units >= 0).sum(work, "Fitting the genes")]
        else:
            sums = (model.sums(*part) for part in unit_means(parts, units))
        return Fit.of(sums).given(self.nuisance.shape[1])

    def means(self, values: Any) -> np.ndarray:
        """Return the units x genes means of the samples' values."""
        means = np.empty((len(self.values), values.shape[1]), np.result_type(values.dtype, "f4"))
        for units, part in unit_means(in_blocks(values), self.replicates.units):
            means[units] = dense(part)
        return means


@dataclass(frozen=True)
class SplitComparison(Comparison):
    """The same, with the annotation's columns once for each class of another factor, ``by``."""

    by: np.ndarray

    @cached_property
    def tested(self) -> np.ndarray:
        """The annotation's columns in the first class, then those in the second, and so on."""
        own = regressors(self.values)
        return np.hstack([own * inside[:, None] for inside in regressors(self.by).T])


def _unit_sums(model: Model, units: np.ndarray, rows: slice, values: Any) -> Sums:
    return model.sums(units[rows], values)
