"""Permutation tests: a statistic of the real labels against the shuffles that a design allows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.stats.replicates import Replicates

# Takes row numbers such that ``labels[rows]`` is a shuffle, and returns one score or several.
Statistic = Callable[[np.ndarray], Any]
Batch = tuple[np.random.SeedSequence, int]

_SHUFFLES_PER_TASK = 100
# A p-value above the second number, after the first number of trials, will not become significant.
N_PILOT, HOPELESS = 29, 0.15
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Shuffles:
    """The shuffles of one test. A seed gives the same ones on any number of cores."""

    design: Replicates
    count: int
    seed: int
    n_jobs: int | None = None

    def test(
        self, statistic: Statistic, per_task: int = _SHUFFLES_PER_TASK
    ) -> tuple[Any, np.ndarray]:
        """Return the p-value of each score, where higher is better, and each shuffle's scores."""
        parts = run_tasks(
            _score_batch,
            (statistic, self.design),
            shuffle_batches(self.count, self.seed, per_task),
            n_jobs=self.n_jobs,
            description="Shuffles",
            distribute=True,
        )
        null = np.concatenate(list(parts))
        return permutation_p_value(statistic(np.arange(len(self.design.units))), null), null

    def screen(self, statistic: Statistic) -> float:
        """Return one score's p-value, from a few shuffles if those leave no hope."""
        p_value, _ = replace(self, count=min(self.count, N_PILOT)).test(statistic)
        return p_value if p_value > HOPELESS else self.test(statistic)[0]


def _score_batch(shared: tuple[Statistic, Replicates], batch: Batch) -> np.ndarray:
    (statistic, design), (seed, count) = shared, batch
    rng, scores = np.random.default_rng(seed), []
    for _ in range(count):
        checkpoint()
        scores.append(statistic(design.shuffled(rng)))
    return np.array(scores)


def permutation_p_value(observed: Any, null: np.ndarray) -> Any:
    """Return the share of scores, the observed one included, that are at least as high as it."""
    return (1 + np.sum(null >= observed - _ROUNDING, axis=0)) / (1 + len(null))


def shuffle_batches(count: int, seed: int, per_task: int = _SHUFFLES_PER_TASK) -> list[Batch]:
    """Cut shuffles into tasks: a seed and a number of shuffles for each."""
    parts = blocks(count, per_task)
    seeds = np.random.SeedSequence(seed).spawn(len(parts))
    return [(start, part.stop - part.start) for start, part in zip(seeds, parts, strict=True)]
