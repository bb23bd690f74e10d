"""Finds wrong labels: by a model, or by a vote of the neighbours.

The model judges each label on markers that were chosen without the item, and without other
suspects. The linear model weighs the genes, and ridge regression on them scores the held-out items.
Any two classes are then two groups of numbers on one line, where t tests apply.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.special import stdtr

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import checkpoint
from exprmap.core.groups import UNASSIGNED
from exprmap.core.neighbors.distances import prepare
from exprmap.core.neighbors.k_nearest import distances_to_others
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.linear import Model, centred, class_means, in_blocks, regressors
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.ridge import MAX_EXACT, representatives
from exprmap.core.stats.significance import log_choose
from exprmap.core.stats.variance import squares_of

VERDICTS = ("fits", "another class", "between classes", "unlike any class")
FITS, ANOTHER_CLASS, BETWEEN, UNLIKE = range(4)
# The p-values that make an alarm, that make two classes distinct, and that keep a suspect out.
FALSE_ALARMS, _DISTINCT, _STAYS_OUT = 0.01, 0.02, 0.1
# The smallest effect worth a flag. Halfway between distinct classes is 0.3, and in the other 1.3.
MIN_SCORE = 0.5
# How much of its classmates' usual lead counts against an item. A class that is always predicted
# well makes a narrow defeat suspect, and one that is often mistaken excuses it.
_CLASSMATES_WEIGHT = 1 / 3
# A class has at most one suspect among this many items, so a smaller one cannot be judged.
MIN_CLASS_SIZE = 3
# In standard deviations from an item's own class.
_MIN_DEVIATION = 2
# An item is unlike a class at this multiple of the usual squared distance from its centre.
_FAR = 2.5
# In units of an item's mean squared distance from the centre. The last fit only follows the
# classes' means, so it cannot learn a wrong label by heart.
_PENALTIES = (0.1, 1, 5)
# No gene's ratio of signal to noise counts for more than this.
_MAX_SIGNAL = 30
# These only limit the work.
_MAX_FITTED, _FOLDS, _FOLDS_OF_MANY = 500, 12, 4

# On the scale from 0 (neighbours share the label by chance) to 1 (as often as they could).
_MIN_SEPARATION = 0.5
_MAX_LOST_TO_RIVAL = 1 / 3


@dataclass(frozen=True)
class LabelVerdicts:
    """For each item, the evidence on its label; for each class, whether it could be judged."""

    verdict: np.ndarray
    judged: np.ndarray
    score: np.ndarray
    rival: np.ndarray
    partner: np.ndarray
    classes: pd.DataFrame
    p_value: np.ndarray | float = np.nan
    # The distance between the item's class and its rival, in standard deviations.
    apart: np.ndarray | float = np.nan


def _standing(separation: np.ndarray, judged: np.ndarray, too_small: np.ndarray) -> pd.DataFrame:
    status = np.select([judged, too_small], ["judged", "too small"], "poorly separated")
    return pd.DataFrame({"separation": separation, "status": status})


def judge_labels(
    x: Any,
    labels: np.ndarray,
    *,
    units: np.ndarray,
    others: Model | None = None,
    blocks: Sequence[np.ndarray] = (),
    min_score: float = MIN_SCORE,
) -> LabelVerdicts:
    """Judge class codes, which run from 0 without a break, by the complete values ``x``.

    The items of a unit count once. ``others`` holds the design's other terms, and ``blocks`` the
    codes of those that are classes.
    """
    sizes, blocks = np.bincount(labels), [combine(codes + 1) for codes in blocks]
    # A donor's other samples would support a label or speak against it, so they are held out too.
    pairings = [codes for codes in blocks if (codes.max() + 1) * len(sizes) >= len(codes)]
    groups = max(pairings, key=np.max, default=units)

    trial = _search(x, groups, others, labels, units)
    if pairings and trial.chance.min() > _DISTINCT and isinstance(x, np.ndarray):
        # Donors can drown the label. They then show in the values, even where a sample has strayed.
        groups = _as_in_values(x, groups)
        trial = _search(centred(x, groups), groups, others, labels, units)

    rival, loses, distinct = trial.rival, trial.lead > 0, trial.chance <= _DISTINCT
    clear = _suspects(trial.lead, labels) & distinct[labels, rival]
    clear &= (trial.deviation >= _MIN_DEVIATION) & (trial.score >= min_score)
    for codes in blocks:
        clear &= ~_as_in_its_block(loses, combine(labels, codes), rival)
    partner = np.full(len(labels), -1)
    for within in (*blocks, np.zeros_like(labels)):
        _pair_up(partner, np.flatnonzero(clear & (partner < 0)), labels, rival, within)
    # Two items that fit each other's labels are no strangers, however noisy.
    unlike = _unlike(x, trial.mended, labels, rival) & (partner < 0)
    # A middle dose seldom has the highest score, so a defeat must also be unusual in its class.
    doubtful = loses & (trial.deviation > _MIN_DEVIATION)
    too_small = np.maximum(sizes, np.bincount(trial.mended)) < MIN_CLASS_SIZE
    judged = ~too_small & distinct.any(axis=1)
    return LabelVerdicts(
        np.select([unlike, clear, doubtful], [UNLIKE, ANOTHER_CLASS, BETWEEN], FITS),
        judged[labels],
        trial.score,
        rival,
        partner,
        _standing(trial.separation.max(axis=1), judged, too_small),
        trial.p_value,
        trial.separation[labels, rival],
    )


def _as_in_values(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the items' clusters in place of the ``groups``, if their sizes are the same."""
    if len(x) > _MAX_FITTED:
        return groups
    found = cut_tree(linkage(x, "average"), groups.max() + 1).ravel()
    return found if sorted(np.bincount(found)) == sorted(np.bincount(groups)) else groups


def _search(
    x: Any, groups: np.ndarray, others: Model | None, labels: np.ndarray, units: np.ndarray
) -> _Trial:
    """Leave out each class's worst item, and then those that this proves wrong.

    One at first, since several that are alike may be a real subgroup. Blocks count only once it is
    out, since a swapped item is in the wrong block too.
    """
    every = np.ones(len(labels), bool)
    first = _held_out_scores(x, groups, None, labels, every, _PENALTIES[-1:])
    out = np.isin(units, units[_suspects(_leads(first, labels)[1], labels, at_most=1)])
    for _ in range(2):
        scores = _held_out_scores(x, groups, others, labels, ~out)
        rival, lead = _leads(scores, labels)
        if (moved := out & (lead > 0)).any():
            # The rest are scored with mended labels, so that all have as many items to learn from.
            mended = np.where(moved, rival, labels)
            scores[~out] = _held_out_scores(x, groups, others, mended, every)[~out]
        trial = _Trial.of(scores, labels, units, out)
        # It takes less to stay out than to be flagged.
        stays = trial.p_value <= _STAYS_OUT * labels.max()
        before, out = out, stays & (trial.mended != labels)
        if np.array_equal(before, out):
            break
    return trial


def _held_out_scores(
    x: Any,
    groups: np.ndarray,
    others: Model | None,
    labels: np.ndarray,
    trusted: np.ndarray,
    penalties: tuple[float, ...] = _PENALTIES,
) -> np.ndarray:
    """Score all items near 1 for their class and 0 for the rest, by other groups' trusted items.

    The penalty is the one that predicts the trusted items best.
    """
    targets, rows = regressors(labels), np.flatnonzero(trusted)
    rows = rows[representatives(labels[rows], max(_MAX_FITTED, MIN_CLASS_SIZE * targets.shape[1]))]
    # Each class's groups are dealt to the folds in turn.
    of_groups = labels[np.unique(groups, return_index=True)[1]]
    folds = np.argsort(np.argsort(of_groups, kind="stable"))[groups]
    folds %= _FOLDS if len(labels) <= _MAX_FITTED else _FOLDS_OF_MANY
    values, scores = dense(x[rows]).astype(float), np.zeros((len(penalties), *targets.shape))
    for fold in np.unique(folds):
        checkpoint()
        kept, held = folds[rows] != fold, folds == fold
        if not kept.any():
            continue
        known, classes = values[kept], targets[rows[kept]]
        weights = _marker_weights(known, classes, others, rows[kept])
        mean, shares = known.mean(axis=0), classes.mean(axis=0)
        known, new = (known - mean) * weights, x[held]
        gram = known @ known.T
        ridge = np.eye(len(gram)) * (gram.diagonal().mean() or 1)
        for own, penalty in zip(scores, penalties, strict=True):
            slopes = known.T @ np.linalg.solve(gram + penalty * ridge, classes - shares)
            slopes *= weights[:, None]
            own[held] = _product(new, slopes) - mean @ slopes + shares
    return min(scores, key=lambda own: np.square(own - targets)[trusted].sum())


def _marker_weights(
    values: np.ndarray, classes: np.ndarray, others: Model | None, rows: np.ndarray
) -> np.ndarray:
    """Return the root of each gene's F statistic: within the blocks, if the classes meet there."""
    fit = Model(classes, np.zeros(len(rows), int)).fit(values)
    if others is not None and (others.matrix.size or others.strata.any()):
        whole = Model(np.c_[others.matrix[rows], classes], others.strata[rows])
        within = whole.fit(values).given(others.matrix.shape[1])
        fit = within if within.rank.max() == fit.rank.max() else fit
    # Neither a gene that is steady by chance, nor a few such as Y's, must take all the weight.
    noise = fit.squares - fit.explained
    noise = noise + np.median(noise) + fit.explained / _MAX_SIGNAL
    return np.sqrt(fit.explained / np.where(noise > 0, noise, 1))


@dataclass(frozen=True)
class _Trial:
    """What held-out scores say of each item, and of each two classes once they are mended."""

    rival: np.ndarray
    lead: np.ndarray
    score: np.ndarray
    mended: np.ndarray
    # From the item's own class towards its rival, in standard deviations.
    deviation: np.ndarray
    p_value: np.ndarray
    # Classes x classes: their distance in standard deviations, and its p-value.
    separation: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(
        cls, scores: np.ndarray, labels: np.ndarray, units: np.ndarray, out: np.ndarray
    ) -> _Trial:
        rival, lead = _leads(scores, labels)
        pair, suspect, sizes = (labels, rival), _suspects(lead, labels), np.bincount(labels)
        usual = _usual_leads(scores, np.where(suspect & out, rival, labels))[0]
        score = lead + _CLASSMATES_WEIGHT * usual[pair]

        mended = np.where(suspect & (score >= MIN_SCORE), rival, labels)
        usual, variance = _usual_leads(scores, mended)
        n = np.bincount(mended[np.unique(combine(mended, units), return_index=True)[1]])
        df, squares = np.maximum(np.add.outer(n, n) - 2, 1), variance * n[:, None]
        spread = np.sqrt(np.maximum(squares + squares.T, 1e-12) / df)
        separation = (usual + usual.T) / spread
        # Any choice of as many items could have been moved, and the best was taken.
        total, moved = np.add.outer(sizes, sizes), np.zeros(df.shape)
        np.add.at(moved, pair, mended != labels)
        moved = moved + moved.T
        chance = 2 * stdtr(df, -separation / np.sqrt(np.add.outer(1 / n, 1 / n)))
        with np.errstate(divide="ignore"):
            chance = np.exp(np.minimum(np.log(chance) + log_choose(total, moved), 0))

        # An item beyond the other class's centre is no surer to belong there.
        deviation = np.minimum((lead + usual[pair]) / spread[pair], separation[pair])
        n_tests = len(labels) * (len(sizes) - 1)
        p_value = 2 * n_tests * stdtr(df[pair], -deviation / np.sqrt(1 + 1 / n[labels]))
        p_value = np.clip(p_value, chance[pair], 1)
        return cls(rival, lead, score, mended, deviation, p_value, separation, chance)


def _leads(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's best other class, and its lead over the item's own."""
    own = regressors(labels) > 0
    leads = np.where(own, -np.inf, scores - scores[own][:, None])
    return leads.argmax(axis=1), leads.max(axis=1)


def _usual_leads(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of each class's (rows) lead over each other, in its items."""
    leads = scores[np.arange(len(labels)), labels, None] - scores
    usual = class_means(leads, labels)
    return usual, class_means(np.square(leads - usual[labels]), labels)


def _suspects(lead: np.ndarray, labels: np.ndarray, at_most: float = np.inf) -> np.ndarray:
    """Mark the items that lose to another class, as far as their own keeps a clear majority."""
    place = pd.Series(-lead).groupby(labels).rank(method="first").to_numpy()
    return (lead > 0) & (place <= np.minimum(np.bincount(labels)[labels] / MIN_CLASS_SIZE, at_most))


def _as_in_its_block(loses: np.ndarray, cells: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """Tell where several classmates in an item's block, and most, lose to the same rival."""
    alike = combine(cells, rival)
    n_alike = np.bincount(alike, loses)[alike]
    return (n_alike > 1) & (2 * n_alike > np.bincount(cells)[cells])


def _product(x: Any, matrix: np.ndarray) -> np.ndarray:
    """Multiply in blocks, as single-precision values would be copied whole."""
    return np.vstack([part @ matrix for _, part in in_blocks(x)])


def _unlike(x: Any, classes: np.ndarray, own: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """Tell which items lie far, over all genes, from the line between two classes' centres."""
    each, centres = np.arange(len(classes)), class_means(x, classes)
    products, inner = _product(x, centres.T), centres @ centres.T
    squares = squares_of(x) - 2 * products[each, own] + inner[own, own]
    length = inner[own, own] - 2 * inner[own, rival] + inner[rival, rival]
    along = products[each, rival] - products[each, own] - inner[own, rival] + inner[own, own]
    step = np.clip(along / np.where(length > 0, length, 1), 0, 1)
    # A member has pulled its centre towards itself.
    sizes = np.bincount(classes)[classes]
    squares = (squares - step * (2 * along - step * length)) * sizes / np.maximum(sizes - 1, 1)
    # A class that is tight by chance is allowed the distance that is usual in all.
    usual = pd.Series(squares).groupby(classes).transform("median").to_numpy()
    return squares > _FAR * np.maximum(usual, np.median(squares))


def _pair_up(
    partner: np.ndarray, rows: np.ndarray, labels: np.ndarray, rival: np.ndarray, within: np.ndarray
) -> None:
    """Pair two flagged items that have each other's label, if no third could be meant."""
    cases = pd.DataFrame({"within": within, "given": labels, "rival": rival}).iloc[rows]
    cases = cases.drop_duplicates(keep=False).reset_index()
    pairs = cases.merge(
        cases, left_on=["within", "given", "rival"], right_on=["within", "rival", "given"]
    )
    partner[pairs["index_x"]] = pairs["index_y"]


def neighbor_vote(neighbors: np.ndarray, labels: np.ndarray, min_votes: int) -> LabelVerdicts:
    """Count the labels of each item's neighbours. All items are labelled; -1 is no neighbour."""
    n, k = neighbors.shape
    theirs = np.append(labels, UNASSIGNED)[neighbors]
    own = theirs == labels[:, None]
    support = np.column_stack([(theirs == theirs[:, [j]]).sum(axis=1) for j in range(k)])
    support[own | (theirs < 0)] = 0
    votes = support.max(axis=1)
    rival = np.where(votes > 0, theirs[np.arange(n), support.argmax(axis=1)], UNASSIGNED)

    sizes = np.bincount(labels)
    mean_own = np.bincount(labels, own.sum(axis=1)) / sizes
    by_chance, at_best = k * (sizes - 1) / (n - 1), np.minimum(k, sizes - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        separation = (mean_own - by_chance) / (at_best - by_chance)
    # Such a label could lose the vote with all its other members among the neighbours.
    too_small = sizes - 1 <= k - min_votes
    judged = ~too_small & (separation >= _MIN_SEPARATION)
    # Only places that the label's own members could have filled count as lost.
    lost = np.where(np.arange(k) < at_best[labels, None], theirs, UNASSIGNED)
    by_label = crosstab(np.repeat(labels, k), lost.ravel()).at(labels, rival)
    by_the_rest = by_label - (lost == rival[:, None]).sum(axis=1)
    # Where the rest of the item's label often has its rival as a neighbour too, the two are mixed.
    mixed = by_the_rest > _MAX_LOST_TO_RIVAL * (at_best * (sizes - 1))[labels]
    outvoted = votes >= min_votes
    return LabelVerdicts(
        np.where(outvoted, ANOTHER_CLASS, FITS),
        judged[labels] & (neighbors >= 0).all(axis=1) & ~(mixed & outvoted),
        (votes - own.sum(axis=1)) / k,
        rival,
        np.full(n, UNASSIGNED),
        _standing(separation, judged, too_small),
    )


def neighbor_evidence(
    x: Any, wanted: np.ndarray, suspect: np.ndarray, k: int, metric: str, *, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For the suspects and each wanted label, return the votes among ``k``, and the least distance.

    The first column of ``wanted`` has the items' own labels. In large data the neighbours come from
    a sample of it, unless they must be ``exact``.
    """
    votes, nearest = np.full((2, *wanted.shape), np.nan)
    # Their number must not make the search quadratic.
    rows = np.flatnonzero(suspect)[: None if exact else MAX_EXACT]
    if not len(rows):
        return votes, nearest
    pool = np.arange(len(wanted)) if exact else np.union1d(representatives(wanted[:, 0]), rows)
    labels, places = wanted[pool, 0], np.searchsorted(pool, rows)
    profiles = prepare(dense(x[pool]).astype(float), metric)
    for part in profiles[places].row_blocks(len(pool)):
        checkpoint()
        block = distances_to_others(profiles, places[part])
        voters = labels[np.argsort(block, axis=1, kind="stable")[:, :k]]
        for column, label in enumerate(wanted[rows[part]].T[..., None]):
            votes[rows[part], column] = np.sum(voters == label, axis=1)
            nearest[rows[part], column] = np.where(labels == label, block, np.inf).min(axis=1)
    return votes, np.where(np.isfinite(nearest), nearest, np.nan)
