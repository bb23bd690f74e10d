"""Finds swapped and wrong labels where a class has so few items that one of them spoils it.

For two classes at a time, every exchange and every single change of label is tried. The one that
leaves the least variance within the classes stands if the mended classes differ beyond chance,
after allowing for the search.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import hypergeom

from exprmap._utils.parallel import checkpoint
from exprmap.core.stats.design import combine, n_levels
from exprmap.core.stats.ridge import block_basis, held_out_scores
from exprmap.core.stats.significance import ALPHA

_MAX_SEARCHED = 40
_ITEMS_PER_CHANGE = 6
# A held-out item lies at 1 in the middle of its new class, and at -1 in the middle of its old one.
_MIN_LEAD = 1 / 3
# Equal classes were planned, so a change that makes them unequal needs this much more evidence.
_UNPLANNED = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Column:
    """Another column of the sheet, as class codes."""

    name: str
    codes: np.ndarray
    role: str = "unknown"


@dataclass(frozen=True)
class Mending:
    """The labels after mending, and for each item its partner in a swap, or -1.

    ``lead`` is by how much a changed item's new class beats its old one. ``explained_by`` names
    the columns whose split would otherwise have passed for a swap.
    """

    labels: np.ndarray
    partner: np.ndarray
    lead: np.ndarray
    explained_by: list[str]

    @classmethod
    def unchanged(cls, labels: np.ndarray) -> Mending:
        """Leave every label as it is."""
        return cls(labels.copy(), np.full(len(labels), -1), np.zeros(len(labels)), [])


@dataclass(frozen=True)
class _Split:
    """Two classes. Place ``k`` of the sheet, with its blocks, holds the item ``rows[k]``."""

    rows: np.ndarray
    second: np.ndarray
    blocks: list[np.ndarray]
    # Each is one item, or two that were swapped.
    changes: tuple[np.ndarray, ...] = ()
    n_tried: int = 1
    gain: float = 0


def mend_labels(
    z: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    blocks: Sequence[np.ndarray],
    others: Sequence[Column],
) -> Mending:
    """Mend the labels of small classes. ``others`` are the columns that could explain a split."""
    mending, found = Mending.unchanged(labels), []
    for pair in _near_classes(z, labels, blocks):
        checkpoint()
        rows = np.flatnonzero(np.isin(labels, pair))
        within = [combine(codes[rows]) for codes in blocks]
        start = _Split(rows, labels[rows] == pair[1], within)
        if steps := list(_improvements(z, start)):
            found.append((pair, start, steps))
    for pair, start, steps in sorted(found, key=lambda entry: -entry[2][0].gain):
        for split in reversed(steps):
            changed = np.concatenate(split.changes)
            if (mending.labels != labels)[changed].any():
                continue
            p_value = _p_value(z[split.rows], split.second, split.blocks)
            if p_value * split.n_tried * len(found) > ALPHA:
                continue
            lead = _leads(z, split, groups[start.rows])
            moved = np.isin(split.rows, changed)
            if lead[moved].min() < _MIN_LEAD or lead.min() < 0:
                continue
            mended = split.second[np.argsort(split.rows)]
            if column := _explanation(start, mended, others):
                mending.explained_by.append(column)
            elif not _both_are_real(z, start, split, mended):
                mending.labels[split.rows[moved]] = pair[split.second[moved].astype(int)]
                mending.lead[split.rows[moved]] = lead[moved]
                for items in split.changes:
                    mending.partner[items] = items[::-1] if len(items) == 2 else -1
            break
    return mending


def _near_classes(z: np.ndarray, labels: np.ndarray, blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Pair each item's class with those of its two nearest items in other classes."""
    sizes = np.bincount(labels)
    small = np.flatnonzero(sizes[labels] < _MAX_SEARCHED)
    if len(small) < 2:
        return np.empty((0, 2), int)
    nuisance = block_basis(blocks, len(z))
    distances = squareform(pdist((z - nuisance @ (nuisance.T @ z))[small]))
    own = labels[small]
    distances[own[:, None] == own] = np.inf
    nearest = own[np.argsort(distances, axis=1)[:, :2]]
    pairs = np.unique(np.sort(np.column_stack([own.repeat(2), nearest.ravel()])), axis=0)
    total = sizes[pairs].sum(axis=1)
    return pairs[
        (pairs[:, 0] != pairs[:, 1]) & (total >= _ITEMS_PER_CHANGE) & (total <= _MAX_SEARCHED)
    ]


def _improvements(z: np.ndarray, split: _Split) -> Iterator[_Split]:
    """Make the best change, again and again, while that lowers the residual sum of squares."""
    n = len(split.rows)
    nuisance = block_basis(split.blocks, n)
    within = np.eye(n) - nuisance @ nuisance.T
    for _ in range(n // _ITEMS_PER_CHANGE):
        gram, second = z[split.rows] @ z[split.rows].T, split.second
        free = ~np.isin(split.rows, np.concatenate([[], *split.changes]))
        swaps = np.argwhere(np.outer(free & second, free & ~second))
        singles = np.flatnonzero(free & (np.bincount(second)[second.astype(int)] > 2))
        moves = [*singles[:, None], *swaps]
        flips = np.zeros((len(moves) + 1, n), bool)
        for flip, places in zip(flips[1:], moves, strict=True):
            flip[places] = True
        contrasts = (second ^ flips) @ within
        contrasts /= np.maximum(np.linalg.norm(contrasts, axis=1, keepdims=True), 1e-3)
        explained = np.sum(contrasts @ gram * contrasts, axis=1)
        gains = explained[1:] - explained[0]
        if split.blocks:
            # If the tubes were swapped, and not just their labels, their blocks are wrong as well.
            hat = nuisance @ nuisance.T + np.outer(contrasts[0], contrasts[0])
            gains = np.append(gains, _exchange_gains(hat, gram)[*swaps.T])
        if gains.max(initial=0) <= _ROUNDING * np.trace(gram):
            return
        best, rows = int(gains.argmax()), split.rows.copy()
        if best < len(moves):
            places, second = moves[best], second ^ flips[best + 1]
        else:
            places = swaps[best - len(moves)]
            rows[places] = rows[places[::-1]]
        unplanned = len(places) == 1 and 2 * split.second.sum() == n
        n_tried = split.n_tried * len(moves) * (_UNPLANNED if unplanned else 1)
        split = replace(
            split,
            rows=rows,
            second=second,
            changes=(*split.changes, rows[places]),
            # Changes can be made in any order.
            n_tried=n_tried // (len(split.changes) + 1),
            gain=gains[best],
        )
        yield split


def _exchange_gains(hat: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return how much more a model explains when any two items change places."""

    def across(matrix: np.ndarray) -> np.ndarray:
        return np.add.outer(matrix.diagonal(), matrix.diagonal()) - matrix - matrix.T

    return across(hat) * across(gram) - 2 * across(hat @ gram)


def _p_value(z: np.ndarray, second: np.ndarray, blocks: Sequence[np.ndarray]) -> float:
    """Return how often a random direction among the items holds as much variance as the split.

    This is the rotation test, by the integral of Imhof (1961): a search needs p-values that are
    too small to simulate.
    """
    nuisance = block_basis(blocks, len(z))
    z, contrast = (v - nuisance @ (nuisance.T @ v) for v in (z, second.astype(float)))
    freedom = len(z) - nuisance.shape[1]
    if freedom < 2 or contrast @ contrast < _ROUNDING or not z.any():
        return 1
    spectrum = np.linalg.eigvalsh(z @ z.T)[-freedom:]
    excess = (spectrum - np.sum(np.square(contrast @ z)) / (contrast @ contrast)) / spectrum[-1]
    step = 0.05
    terms = np.outer(np.exp(np.arange(-30, 30, step)), excess)
    heights = np.sin(np.arctan(terms).sum(axis=1) / 2) * np.exp(-np.log1p(terms**2).sum(axis=1) / 4)
    return max(0.5 + step * heights.sum() / np.pi, 0)


def _leads(z: np.ndarray, split: _Split, groups: np.ndarray) -> np.ndarray:
    """Return by how much each item, held out, scores higher for its mended class."""
    z, second = z[split.rows], split.second.astype(int)
    scores = held_out_scores(z, second, groups, split.blocks)
    return (scores[:, 1] - scores[:, 0]) * (2 * second - 1)


def _explanation(start: _Split, mended: np.ndarray, others: Sequence[Column]) -> str:
    """Name a column that splits the items as the mended labels do, for a reason of its own."""
    for column in others:
        codes = combine(column.codes[start.rows] + 1)
        same = n_levels(codes) == 2 == n_levels(combine(codes, mended.astype(int)))
        # What follows the label too closely for chance is the same fact, written down correctly.
        if same and (column.role == "technical" or _could_be_chance(start.second, mended)):
            return column.name
    return ""


def _could_be_chance(given: np.ndarray, mended: np.ndarray) -> bool:
    """Tell whether an unrelated factor might agree this well with the given labels."""
    return (
        2 * hypergeom.sf(np.sum(given & mended) - 1, len(given), given.sum(), mended.sum()) > ALPHA
    )


def _both_are_real(z: np.ndarray, start: _Split, split: _Split, mended: np.ndarray) -> bool:
    """Tell whether the given labels show too, beside a stronger factor that nobody recorded."""
    # One odd item, or one odd block, would pass this test by itself.
    changed = mended != start.second
    in_one_block = any(n_levels(codes[changed]) == 1 for codes in start.blocks)
    if changed.sum() == 1 or in_one_block or not np.array_equal(split.rows, start.rows):
        return False
    if not _could_be_chance(start.second, mended):
        return False
    return _p_value(z[start.rows], start.second, [*start.blocks, mended.astype(int)]) <= ALPHA / 5
