"""Two groupings counted against each other, in memory that grows only with the items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

# Counting into a full table beats sorting while the table is about as small as the input.
_CELLS_PER_ITEM = 8


@dataclass(frozen=True)
class Crosstab:
    """The cells that hold any item, sorted by row and then by column."""

    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray
    n_rows: int

    def row_maxima(self) -> np.ndarray:
        """Return each row's highest count."""
        highest = np.zeros(self.n_rows, self.counts.dtype)
        np.maximum.at(highest, self.rows, self.counts)
        return highest

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the count of each of these cells; 0 for an empty or unassigned one."""
        if not len(self.counts):
            return np.zeros(len(rows), int)
        width = max(self.columns.max(), columns.max(initial=0)) + 1
        cells, wanted = self.rows * width + self.columns, rows.astype(np.int64) * width + columns
        places = np.minimum(np.searchsorted(cells, wanted), len(cells) - 1)
        return np.where((cells[places] == wanted) & (columns >= 0), self.counts[places], 0)


def crosstab(rows: np.ndarray, columns: np.ndarray) -> Crosstab:
    """Count the items that both groupings have assigned."""
    both = (rows >= 0) & (columns >= 0)
    width = int(columns.max(initial=0)) + 1
    cells = rows[both].astype(np.int64) * width + columns[both]
    if cells.max(initial=0) <= _CELLS_PER_ITEM * len(cells):
        counts = np.bincount(cells)
        cells = np.flatnonzero(counts)
        counts = counts[cells]
    else:
        cells, counts = np.unique(cells, return_counts=True)
    return Crosstab(cells // width, cells % width, counts, int(rows.max(initial=0)) + 1)


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Tell whether each group of ``inner`` lies within one group of ``outer``."""
    return bool(np.diff(crosstab(inner, outer).rows).all())


def same_groups(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two groupings differ at most in their numbering."""
    same_items = np.array_equal(first < 0, second < 0)
    return same_items and is_nested(first, second) and is_nested(second, first)


@dataclass(frozen=True)
class Agreement:
    """Five scores that reach 1 for identical groupings. Read them as attributes or by name."""

    accuracy: float
    f_measure: float
    rand: float
    nmi: float
    ari: float

    def keys(self) -> list[str]:
        """Name the scores, which makes ``dict(scores)`` work."""
        return list(vars(self))

    def __getitem__(self, name: str) -> float:
        return float(vars(self)[name])


def agreement(truth: np.ndarray, groups: np.ndarray) -> Agreement:
    """Score group codes against true codes, over the items that both have assigned."""
    both = (truth >= 0) & (groups >= 0)
    truth, groups, n = truth[both], groups[both], int(both.sum())
    if n < 2:
        raise ValueError("Fewer than two items are assigned in both groupings.")
    table = crosstab(groups, truth)
    sizes = (table.counts, np.bincount(groups), np.bincount(truth))
    in_both, in_group, in_truth = (float(np.sum(size * (size - 1.0)) / 2) for size in sizes)
    joint_entropy, group_entropy, truth_entropy = (float(entr(size / n).sum()) for size in sizes)
    pairs = n * (n - 1) / 2
    by_chance = in_group * in_truth / pairs
    information = max(group_entropy + truth_entropy - joint_entropy, 0.0)
    return Agreement(
        accuracy=float(table.row_maxima().sum()) / n,
        f_measure=_ratio(2 * in_both, in_group + in_truth),
        rand=1 - (in_group + in_truth - 2 * in_both) / pairs,
        nmi=_ratio(2 * information, group_entropy + truth_entropy),
        ari=_ratio(in_both - by_chance, (in_group + in_truth) / 2 - by_chance),
    )


def _ratio(top: float, bottom: float) -> float:
    # The bottom is 0 only where both groupings are the same trivial one.
    return top / bottom if bottom else 1.0
