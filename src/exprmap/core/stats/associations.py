"""How strongly groups follow an annotation, on one scale for classes and for numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.replicates import Replicates


@dataclass(frozen=True)
class Pairing:
    """Group codes beside class codes, or beside ranks. None is missing."""

    groups: np.ndarray
    values: np.ndarray
    design: Replicates

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray, design: Replicates) -> Pairing | None:
        """Pair groups with floats or class codes; ``None`` if there is nothing to compare."""
        numeric = values.dtype.kind == "f"
        both = (groups >= 0) & (~np.isnan(values) if numeric else values >= 0)
        groups, values = (
            np.unique(side[both], return_inverse=True)[1] for side in (groups, values)
        )
        if not 0 < groups.max(initial=0) < len(groups) - 1 or not values.any():
            return None
        return cls(groups, rankdata(values) if numeric else values, design.subset(both))

    def strength(self, rows: np.ndarray | slice = slice(None)) -> float:
        """Return the share of variance explained, less what chance explains: 0 on average, up to 1.

        Classes count as indicator columns, and the better of the two directions is taken, so that
        many small groups within a class and many batches within a group both reach 1. ``rows``
        shuffles the values.
        """
        values = self.values[rows]
        n, sizes = len(self.groups), np.bincount(self.groups)
        if values.dtype.kind == "f":
            # Shuffling units of unequal size moves the mean and the spread.
            centred = values - values.mean()
            between = np.sum(np.square(np.bincount(self.groups, centred)) / sizes)
            return _beyond_chance(between / (centred @ centred), len(sizes), n)
        table, class_sizes = crosstab(self.groups, values), np.bincount(values)
        strengths = []
        for given, cells, other in (
            (sizes, table.rows, class_sizes),
            (class_sizes, table.columns, sizes),
        ):
            if len(given) < n:
                blind = np.sum(np.square(other)) / n
                share = (np.sum(np.square(table.counts) / given[cells]) - blind) / (n - blind)
                strengths.append(_beyond_chance(share, len(given), n))
        return max(strengths)


def _beyond_chance(share: float, n_groups: int, n_items: int) -> float:
    # The exact mean of the share over all shuffles.
    chance = (n_groups - 1) / (n_items - 1)
    return float((share - chance) / (1 - chance))
