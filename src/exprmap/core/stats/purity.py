"""How well groups follow labels, and how well they would by chance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from exprmap._utils.parallel import run_tasks
from exprmap.core.cluster.regrouping import Recipe, regroup
from exprmap.core.groups import UNASSIGNED, members
from exprmap.core.preprocess.scaling import observed_mean
from exprmap.core.preprocess.selection import Moments, lowest, welch_p_values
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.permutation import Shuffles
from exprmap.core.stats.replicates import combine


@dataclass(frozen=True)
class Analysis:
    """A choice of genes by label and a grouping on them, ready to be run on other labels.

    All arrays have a row for every sample. ``x`` and ``moments`` hold all the candidate genes.
    """

    x: np.ndarray
    moments: Moments
    chosen_on: np.ndarray
    n_top: int | None
    max_p: float | None
    grouped: np.ndarray
    recipe: Recipe

    def genes(self, chosen_on: np.ndarray) -> np.ndarray:
        """Mark the genes that these labels choose."""
        if chosen_on.max() < 1:
            return np.zeros(self.x.shape[1], bool)
        p_values = welch_p_values(self.moments, chosen_on)
        return lowest(p_values, n_top=self.n_top, at_most=self.max_p)

    def groups(self, genes: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Group the samples on these genes."""
        codes = np.full(len(self.x), UNASSIGNED)
        codes[self.grouped] = regroup(self.x[np.ix_(self.grouped, genes)], self.recipe, n_jobs)
        return codes


def majority(codes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's first most common label (-1 if none), and how many tie for that."""
    table, n_groups = crosstab(codes, labels), int(codes.max(initial=0)) + 1
    leading = table.counts == table.row_maxima(n_groups)[table.rows]
    groups, first = np.unique(table.rows[leading], return_index=True)
    winners = np.full(n_groups, UNASSIGNED)
    winners[groups] = table.columns[leading][first]
    return winners, np.bincount(table.rows[leading], minlength=n_groups)


def misjudged(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the labelled, grouped items that lack their group's most common label.

    In a tied group, the members of all but the first of the tied labels are marked.
    """
    return (codes >= 0) & (labels >= 0) & (majority(codes, labels)[0][codes] != labels)


def _count_right(codes: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> int:
    """Count the items that have their group's most common label, among ``labels[rows]``."""
    return int(crosstab(codes, labels[rows]).row_maxima(int(codes.max(initial=0)) + 1).sum())


def chance_of_groups(
    codes: np.ndarray, labels: np.ndarray, shuffles: Shuffles
) -> tuple[float, np.ndarray]:
    """Return the p-value and each shuffle's misjudged count, for groups made without the labels."""
    p_value, right = shuffles.test(partial(_count_right, codes, labels))
    return p_value, np.sum(labels >= 0) - right


def chance_of_analysis(
    analysis: Analysis, labels: np.ndarray, shuffles: Shuffles
) -> tuple[float, np.ndarray]:
    """Do the same, but choose the genes and make the groups again for each shuffle."""
    # Which samples took part in the choice may itself depend on labels or on values.
    chose = (analysis.chosen_on >= 0).astype(int)
    shuffles = replace(shuffles, design=shuffles.design.within(chose))
    p_values, null = shuffles.test(partial(_score_analysis, analysis, labels), per_task=1)
    return p_values[0], null[:, 1].astype(int)


def _score_analysis(analysis: Analysis, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a shuffle's score and misjudged count. An item without a group is misjudged."""
    genes, n_labelled = analysis.genes(analysis.chosen_on[rows]), np.sum(labels[rows] >= 0)
    n_wrong = n_labelled - _count_right(analysis.groups(genes), labels, rows)
    without_groups = n_labelled - _count_right(np.zeros_like(labels), labels, rows)
    gain = max(1 - n_wrong / without_groups, 0)
    # Noise often gives perfectly pure groups, which no real signal could beat on purity alone.
    score = gain * _variance_explained(analysis.x[:, genes], labels[rows]) if gain else 0
    return np.array([score, n_wrong])


def _variance_explained(x: np.ndarray, labels: np.ndarray) -> float:
    """Average, over the genes, the share of variance that lies between the labels."""
    x, labels = x[labels >= 0], labels[labels >= 0]
    x = x - observed_mean(x, axis=0)
    between = np.zeros(x.shape[1])
    for rows in members(labels).values():
        between += np.nan_to_num(np.nansum(x[rows], axis=0) * observed_mean(x[rows], axis=0))
    total = np.nansum(np.square(x), axis=0)
    return float(np.mean(between / np.where(total > 0, total, np.inf)))


def leave_one_out_error(codes: np.ndarray, labels: np.ndarray, units: np.ndarray) -> float:
    """Predict each label from the other units in its group. A tie counts as a random guess."""
    both = (codes >= 0) & (labels >= 0)
    codes, labels, cells = codes[both], labels[both], combine(codes[both], units[both])
    table, n_groups = crosstab(codes, labels), int(codes.max()) + 1
    highest = table.row_maxima(n_groups)
    leads = table.counts == highest[table.rows]
    second = replace(table, counts=table.counts * ~leads).row_maxima(n_groups)
    leaders = np.bincount(table.rows[leads], minlength=n_groups)[codes]
    runners_up = np.bincount(table.rows[table.counts == second[table.rows]], minlength=n_groups)
    # Without the unit itself, only a sole leader can still win: outright, or tied with the
    # runners-up. A unit alone in its group leaves all labels tied.
    own = table.at(codes, labels)
    margin = own - np.bincount(cells)[cells] - second[codes]
    tied = np.where(second > 0, 1 + runners_up, len(np.unique(labels)))[codes]
    right = np.where(margin == 0, 1 / tied, margin > 0)
    return 1 - float(np.sum(right, where=(own == highest[codes]) & (leaders == 1))) / len(codes)


def cross_validated_error(
    analysis: Analysis,
    labels: np.ndarray,
    originals: np.ndarray,
    units: np.ndarray,
    *,
    n_folds: int,
    seed: int,
    n_jobs: int | None,
) -> float:
    """Hide each fold's labels from the gene choice, and predict them from the groups it gives."""
    # A copy would leak its original's label.
    copies = originals != np.arange(len(labels))
    labels = np.where(copies, UNASSIGNED, labels)
    analysis = replace(analysis, chosen_on=np.where(copies, UNASSIGNED, analysis.chosen_on))
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    # A unit's items go into one fold, since they would leak each other's label.
    _, first, unit = np.unique(units[rows], return_index=True, return_inverse=True)
    fold_of = np.argsort(np.argsort(first))[unit] % n_folds
    folds = [rows[part] for part in members(fold_of).values()]
    right = run_tasks(
        _predict_fold,
        (analysis, labels),
        folds,
        n_jobs=n_jobs,
        description="Cross-validation",
        distribute=True,
    )
    return 1 - sum(right) / len(rows)


def _predict_fold(shared: tuple[Analysis, np.ndarray], fold: np.ndarray) -> float:
    analysis, labels = shared
    chosen_on, known = analysis.chosen_on.copy(), labels.copy()
    chosen_on[fold] = known[fold] = UNASSIGNED
    codes = analysis.groups(analysis.genes(chosen_on))
    table, own = crosstab(codes, known), codes[fold]
    highest = np.where(own >= 0, table.row_maxima(int(codes.max(initial=0)) + 1)[own], 0)
    tied = np.where(
        highest > 0, majority(codes, known)[1][own], len(np.unique(labels[labels >= 0]))
    )
    return float(np.sum((table.at(own, labels[fold]) == highest) / tied))
