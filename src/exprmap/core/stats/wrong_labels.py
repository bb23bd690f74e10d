"""Judges each label by a model that has not seen it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exprmap.core.stats.calibration import Calibration
from exprmap.core.stats.design import combine
from exprmap.core.stats.ridge import MAX_EXACT, coordinates, held_out_scores, indicators
from exprmap.core.stats.swaps import Column, Mending, mend_labels
from exprmap.core.stats.unlike import unlike_all

VERDICTS = ("fits", "another class", "between classes", "unlike any class")
FITS, ANOTHER_CLASS, BETWEEN, UNLIKE = range(4)
MIN_SCORE = 0.5
MIN_CLASS_SIZE = 3
# How much of its classmates' usual lead counts against an item. A class that is always predicted
# well makes a narrow defeat suspect, and one that is often mistaken excuses it.
_CLASSMATES_WEIGHT = 1 / 3
# In standard deviations: between two classes, and between an item and its own class.
_MIN_SEPARATION, _MIN_DEVIATION = 1.5, 2
# Among fewer items than this, only the search for swaps can tell a wrong label from chance.
_MIN_IN_TWO_CLASSES = 12


@dataclass(frozen=True)
class Judgement:
    """For each item, the evidence on its label; for each class, whether it could be judged."""

    verdict: np.ndarray
    score: np.ndarray
    rival: np.ndarray
    partner: np.ndarray
    # The distance between the item's class and its rival, in standard deviations.
    apart: np.ndarray
    separation: np.ndarray
    too_small: np.ndarray
    judged: np.ndarray
    explained_by: list[str]


def judge_labels(
    x: Any,
    labels: np.ndarray,
    *,
    groups: np.ndarray,
    blocks: Sequence[np.ndarray] = (),
    others: Sequence[Column] = (),
    min_score: float = MIN_SCORE,
) -> Judgement:
    """Judge class codes, which run from 0 without a break, by the complete values ``x``.

    ``groups`` are held out together, and ``others`` are columns that could explain a split.
    """
    (z,), each = coordinates(x, labels), np.arange(len(labels))
    exact = len(z) <= MAX_EXACT
    mending = mend_labels(z, labels, groups, blocks, others) if exact else Mending.unchanged(labels)
    mended, moved = mending.labels, mending.labels != labels
    scores = held_out_scores(z, mended, groups, blocks if exact else ())

    leads = scores - scores[each, labels, None]
    rival = np.where(indicators(labels) > 0, -np.inf, leads).argmax(axis=1)
    rival[moved] = mended[moved]
    lead = np.where(moved, np.maximum(mending.lead, leads[each, rival]), leads[each, rival])
    pairs = _Pairs.of(scores, mended)
    usual, spread, apart = pairs.without(labels, rival, lead, ~moved)
    score = lead + _CLASSMATES_WEIGHT * usual

    clear = (apart >= _MIN_SEPARATION * spread) & (lead + usual >= _MIN_DEVIATION * spread)
    clear &= pairs.sizes[labels] + pairs.sizes[rival] >= _MIN_IN_TWO_CLASSES
    for codes in blocks:
        clear &= ~_as_in_its_block(lead > 0, combine(labels, codes), rival)
    too_small = np.maximum(pairs.sizes, np.bincount(labels)) < MIN_CLASS_SIZE
    clear = (moved | (clear & ~too_small[labels])) & (lead > 0) & (score >= min_score)

    # Two items that fit each other's labels beyond chance are no strangers, however noisy.
    unlike = unlike_all(x, mended, labels, rival, clear, groups) & (mending.partner < 0)
    # A middle dose seldom has the highest score, however well it fits.
    doubtful = (lead > 0) & (
        Calibration.of(scores, mended).chances(scores).argmax(axis=1) != labels
    )
    verdict = np.select([unlike, clear, doubtful], [UNLIKE, ANOTHER_CLASS, BETWEEN], FITS)
    flagged = verdict == ANOTHER_CLASS
    separation = pairs.best_separation()
    judged = ~too_small & (separation >= _MIN_SEPARATION)
    judged[labels[flagged]] = True
    partner = np.where(flagged & flagged[mending.partner], mending.partner, -1)
    for within in (groups, np.zeros_like(groups)):
        _pair_up(partner, np.flatnonzero(flagged & (partner < 0)), labels, rival, within)
    return Judgement(
        verdict,
        score,
        rival,
        partner,
        apart / spread,
        separation,
        too_small,
        judged,
        mending.explained_by,
    )


@dataclass(frozen=True)
class _Pairs:
    """For the items of each class (rows), sums of each class's lead over their own (columns)."""

    sizes: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> _Pairs:
        members, leads = indicators(labels).T, scores - scores[np.arange(len(labels)), labels, None]
        return cls(members.sum(axis=1), members @ leads, members @ np.square(leads))

    def without(
        self, own: np.ndarray, rival: np.ndarray, lead: Any = 0, counted: Any = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the own class's usual lead, the pooled spread, and the two classes' distance.

        An item's ``lead`` is taken out of its class, if it was ``counted`` there.
        """
        n_own, n_rival = np.maximum(self.sizes[own] - counted, 1), self.sizes[rival]
        ours, theirs = (
            (counted * lead - self.sums[own, rival]) / n_own,
            -self.sums[rival, own] / n_rival,
        )
        squares = self.squares[own, rival] - counted * lead**2 + self.squares[rival, own]
        squares = np.maximum(squares - n_own * ours**2 - n_rival * theirs**2, 1e-12)
        return ours, np.sqrt(squares / np.maximum(n_own + n_rival - 2, 1)), ours + theirs

    def best_separation(self) -> np.ndarray:
        """Return each class's distance from the one that is best told from it, in deviations."""
        classes = np.arange(len(self.sizes))
        _, spread, apart = self.without(classes[:, None], classes)
        return (apart / spread).max(axis=1)


def _as_in_its_block(loses: np.ndarray, cells: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """Tell where several classmates in an item's block, and most, lose to the same rival."""
    alike = combine(cells, rival)
    n_alike = np.bincount(alike, loses)[alike]
    return (n_alike > 1) & (2 * n_alike > np.bincount(cells)[cells])


def _pair_up(
    partner: np.ndarray, rows: np.ndarray, labels: np.ndarray, rival: np.ndarray, within: np.ndarray
) -> None:
    """Pair two flagged items that have each other's label, if no third could be meant."""
    cases: dict[tuple[int, int, int], list[int]] = {}
    for row in rows:
        cases.setdefault((within[row], labels[row], rival[row]), []).append(row)
    for (group, given, suggested), items in cases.items():
        mirrored = cases.get((group, suggested, given), [])
        if len(items) == len(mirrored) == 1:
            partner[items[0]] = mirrored[0]
