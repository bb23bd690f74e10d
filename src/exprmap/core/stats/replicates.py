"""The replicates of a label, and tests against the shuffles that are as likely as the real one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.groups import UNASSIGNED
from exprmap.core.stats.crosstab import crosstab

# Takes row numbers such that ``labels[rows]`` is a shuffle, and returns one score or several.
Statistic = Callable[[np.ndarray], Any]
# A task's generator, and its number of trials.
Batch = tuple[np.random.Generator, int]

_SHUFFLES_PER_TASK = 100
# A p-value above the second number, after the first number of trials, will not become significant.
_N_PILOT, HOPELESS = 29, 0.15
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Replicates:
    """Units keep one label between them, and exchange it only with units of their stratum.

    ``units`` and ``strata`` hold a code for each item, and -1 for one that takes no part. Units
    are numbered from 0 without a break, and each lies within one stratum. ``unit`` and ``blocks``
    name the columns that they come from.
    """

    units: np.ndarray
    strata: np.ndarray
    unit: str = ""
    blocks: tuple[str, ...] = ()

    @classmethod
    def free(cls, taking_part: np.ndarray) -> Replicates:
        """Make each marked item a unit of its own, all in one stratum."""
        strata = np.where(taking_part, 0, UNASSIGNED)
        return cls(combine(np.arange(len(strata)), strata), strata)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first item of each unit."""
        units, rows = np.unique(self.units, return_index=True)
        return rows[units >= 0]

    @property
    def is_free(self) -> bool:
        """Whether any item may take any other's label."""
        return len(self.first_rows) == np.sum(self.units >= 0) and self.strata.max() <= 0

    def subset(self, rows: np.ndarray) -> Replicates:
        """Go on with some of the items."""
        return replace(self, units=combine(self.units[rows]), strata=combine(self.strata[rows]))

    def within(self, codes: np.ndarray) -> Replicates:
        """Split the strata by ``codes``. A unit goes where its first item does."""
        strata = combine(self.strata, np.append(codes[self.first_rows], UNASSIGNED)[self.units])
        return replace(self, units=combine(np.where(strata < 0, strata, self.units)), strata=strata)

    def shuffled_units(self, rng: np.random.Generator) -> np.ndarray:
        """Return, for each unit, the unit whose label it takes."""
        strata, in_order = self._unit_strata
        mixed = rng.permutation(len(strata))
        if not strata.any():
            return mixed
        donors = np.empty_like(mixed)
        donors[in_order] = mixed[np.argsort(strata[mixed], kind="stable")]
        return donors

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Return row numbers such that ``labels[rows]`` is one allowed shuffle."""
        donors = self.first_rows[self.shuffled_units(rng)]
        return np.where(self.units >= 0, donors[self.units], np.arange(len(self.units)))

    def log_arrangements(self, labels: np.ndarray) -> float:
        """Return the logarithm of the number of different shuffles of these class codes."""
        strata = self.strata[self.first_rows]
        cells = crosstab(strata, labels[self.first_rows]).counts
        return float(gammaln(np.bincount(strata) + 1).sum() - gammaln(cells + 1).sum())

    @cached_property
    def _unit_strata(self) -> tuple[np.ndarray, np.ndarray]:
        strata = self.strata[self.first_rows]
        # numpy sorts short integers in linear time.
        strata = strata.astype(np.min_scalar_type(strata.max(initial=0)))
        return strata, np.argsort(strata, kind="stable")


def combine(*groupings: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each combination of codes, or -1 where any of them is -1."""
    known = np.all([codes >= 0 for codes in groupings], axis=0)
    cells = np.zeros(known.sum(), np.int64)
    for codes in groupings:
        cells = cells * (int(codes.max(initial=0)) + 1) + codes[known]
        if cells.max(initial=0) <= len(known):
            cells = np.cumsum(np.bincount(cells) > 0)[cells] - 1
        else:
            cells = np.unique(cells, return_inverse=True)[1]
    combined = np.full(len(known), UNASSIGNED)
    combined[known] = cells
    return combined


def class_codes(values: np.ndarray) -> np.ndarray:
    """Return class codes as they are, and number the distinct values of floats."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    return np.where(np.isnan(values), UNASSIGNED, np.unique(values, return_inverse=True)[1])


def n_levels(codes: np.ndarray) -> int:
    """Count the codes in use."""
    return int(np.count_nonzero(np.bincount(codes[codes >= 0])))


def mostly_repeats(codes: np.ndarray) -> bool:
    """Tell whether most of the items that have a code share it with another."""
    sizes = np.bincount(codes[codes >= 0])
    return bool(2 * sizes[sizes > 1].sum() > sizes.sum())


@dataclass(frozen=True)
class Shuffles:
    """The shuffles of one test. A seed gives the same ones on any number of cores."""

    design: Replicates
    count: int
    seed: int
    n_jobs: int | None = None

    def scores(
        self,
        score_batch: Callable[[Any, Batch], np.ndarray],
        shared: Any,
        per_task: int = _SHUFFLES_PER_TASK,
    ) -> np.ndarray:
        """Return the scores of all trials, which ``score_batch`` draws a batch at a time."""
        sizes = [part.stop - part.start for part in blocks(self.count, per_task)]
        batches = list(zip(np.random.default_rng(self.seed).spawn(len(sizes)), sizes, strict=True))
        parts = run_tasks(
            score_batch,
            shared,
            batches,
            n_jobs=self.n_jobs,
            description="Shuffles",
            distribute=True,
        )
        return np.concatenate(list(parts))

    def test(
        self, statistic: Statistic, per_task: int = _SHUFFLES_PER_TASK
    ) -> tuple[Any, np.ndarray]:
        """Return the p-value of each score, where higher is better, and each shuffle's scores."""
        null = self.scores(_score_batch, (statistic, self.design), per_task)
        return permutation_p_value(statistic(np.arange(len(self.design.units))), null), null

    def p_value(self, statistic: Statistic, *, stop_early: bool) -> float:
        """Return one score's p-value; with ``stop_early``, the pilot's if that leaves no hope."""
        p_value = self.pilot.test(statistic)[0] if stop_early else 0
        return p_value if p_value > HOPELESS else self.test(statistic)[0]

    @property
    def pilot(self) -> Shuffles:
        """The first few shuffles, which show whether the rest are worth their time."""
        return replace(self, count=min(self.count, _N_PILOT))


def _score_batch(shared: tuple[Statistic, Replicates], batch: Batch) -> np.ndarray:
    (statistic, design), (rng, count) = shared, batch
    scores = []
    for _ in range(count):
        checkpoint()
        scores.append(statistic(design.shuffled(rng)))
    return np.array(scores)


def permutation_p_value(observed: Any, null: np.ndarray) -> Any:
    """Return the share of scores, the observed one included, that are at least as high as it."""
    return (1 + np.sum(null >= observed - _ROUNDING, axis=0)) / (1 + len(null))
