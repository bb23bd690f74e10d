"""What the linear model needs in order to test one annotation of a design."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exprmap._utils.arrays import dense
from exprmap.core.stats.design import Design
from exprmap.core.stats.linear import (
    Fit,
    Model,
    SampleBlocks,
    basis,
    class_means,
    in_blocks,
    regressors,
    unit_means,
)


@dataclass(frozen=True)
class Comparison:
    """The model ``value ~ stratum + baseline + annotation + interactions``, a row for each unit.

    ``replicates`` gives each sample's unit. ``values`` are the annotation's class codes or floats.
    The ``strata`` and the ``baseline`` hold the design's other terms.
    """

    replicates: Design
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
        model, units = self.model, unit_means(parts, self.replicates.units)
        return Fit.of(model.sums(*part) for part in units).given(self.nuisance.shape[1])

    def means(self, values: Any) -> np.ndarray:
        """Return the units x genes means of the samples' values."""
        means = np.empty((len(self.values), values.shape[1]))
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
