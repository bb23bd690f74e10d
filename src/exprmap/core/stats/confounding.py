"""How far another column stands in for a label, and for which of its levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.replicates import class_codes, combine, n_levels

Relation = Literal["same", "finer", "coarser", "crossed"]
_RELATIONS: tuple[Relation, ...] = ("crossed", "finer", "coarser", "same")


@dataclass(frozen=True)
class Overlap:
    """How a column of classes lies to a label, among the items that have both.

    ``relation`` describes the column: ``finer`` is nested in the label, and ``unmixed`` is the
    share of the items in levels that hold one class. The column predicts a ``share`` of the label,
    or ``strength`` beyond what chance does, and ``p_value`` tests their independence.
    ``unevenness`` is the chi-square against an even spread of each class, with ``df``.
    """

    relation: Relation
    unmixed: float
    share: float
    strength: float
    p_value: float
    unevenness: float
    df: int

    @staticmethod
    def of(label: np.ndarray, column: np.ndarray) -> Overlap | None:
        """Compare class codes or floats with one column."""
        return overlaps(label, [column])[0]


def overlaps(label: np.ndarray, columns: Sequence[np.ndarray]) -> list[Overlap | None]:
    """Compare class codes or floats with many columns at once; ``None`` where either is idle."""
    if not len(columns):
        return []
    codes, stacked = class_codes(label), np.array(columns, np.int64)
    # One table holds the levels of all columns, one after the other.
    widths = stacked.max(axis=1) + 1
    levels = np.where(stacked >= 0, stacked + (widths.cumsum() - widths)[:, None], -1)
    table = crosstab(levels.ravel(), np.tile(codes, len(stacked)))
    owner, counts = np.repeat(np.arange(len(stacked)), widths)[table.rows], table.counts
    total: Callable[..., np.ndarray] = partial(np.bincount, owner, minlength=len(stacked))
    classes = combine(owner, table.columns)
    level_size, class_size = (np.bincount(side, counts)[side] for side in (table.rows, classes))
    cells_of_level, cells_of_class = (np.bincount(side)[side] for side in (table.rows, classes))
    n, n_cells = total(counts), total()
    n_levels, n_classes = np.round(total(1 / cells_of_level)), np.round(total(1 / cells_of_class))
    with np.errstate(divide="ignore", invalid="ignore"):
        if label.dtype.kind == "f":
            sizes = np.bincount(codes[codes >= 0])
            ranks = (sizes.cumsum() - sizes / 2)[table.columns]
            ranks -= (total(counts * ranks) / n)[owner]
            means = np.bincount(table.rows, counts * ranks)[table.rows] / level_size
            share = total(counts * means**2) / total(counts * ranks**2)
            chi_squared, df = (n - 1) * share, n_levels - 1
        else:
            blind = total(counts * class_size) / n
            share = (total(counts**2 / level_size) - blind) / (n - blind)
            chi_squared = n * (total(counts**2 / level_size / class_size) - 1)
            df = (n_levels - 1) * (n_classes - 1)
        measures = (
            total(counts * (cells_of_level == 1)) / n,
            share,
            beyond_chance(share, n_levels, n),
            chdtrc(df, np.maximum(chi_squared, 0)),
            np.round(n_levels * total(counts**2 / class_size) - n, 9),
            (n_classes * (n_levels - 1)).astype(int),
        )
    relations = (n_cells == n_levels) + 2 * (n_cells == n_classes)
    usable = (n_levels > 1) & (n_levels < n) & (n_classes > 1)
    rows = zip(usable, relations, *(measure.tolist() for measure in measures), strict=True)
    return [Overlap(_RELATIONS[relation], *row) if fit else None for fit, relation, *row in rows]


def beyond_chance(share: Any, n_groups: Any, n_items: Any) -> Any:
    """Adjust a share of variance for its exact mean over all shuffles, as adjusted R² does."""
    return 1 - (1 - share) * (n_items - 1) / (n_items - n_groups)


def comparable_sets(label: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Assign one code to the levels of the label that ``column`` links.

    Levels are linked by a common level of the column, or a chain of such. No model can tell the
    difference between unlinked levels from the column's effect. A level without items gets -1.
    """
    shared = shared_levels(label, column)
    sets = connected_components(shared, directed=False)[1]
    return combine(np.where(shared.diagonal() > 0, sets, -1))


def shared_levels(label: np.ndarray, column: np.ndarray) -> sparse.csr_array:
    """Count, for each pair of the label's levels, the column's levels that hold both."""
    table = crosstab(label, column)
    shape = int(label.max()) + 1, int(column.max()) + 1
    present = sparse.csr_array((np.ones(len(table.rows)), (table.rows, table.columns)), shape)
    return present @ present.T


def is_separable(label: np.ndarray, column: np.ndarray) -> bool:
    """Tell whether every difference between the label's levels can be told from the column."""
    return n_levels(comparable_sets(label, column)) == 1
