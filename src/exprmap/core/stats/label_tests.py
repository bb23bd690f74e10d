"""How well groups follow an annotation: their purity, association and enrichment.

Each is a statistic of the groups and the labels, which ``Shuffles`` compares with chance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import run_tasks
from exprmap.core.cluster.regrouping import Recipe, regroup
from exprmap.core.groups import UNASSIGNED, contingency, members
from exprmap.core.preprocess.selection import Moments, lowest, welch_p_values
from exprmap.core.stats.confounding import beyond_chance
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.linear import fit_alone
from exprmap.core.stats.replicates import Shuffles, combine, n_levels
from exprmap.core.stats.significance import adjusted_p, hypergeometric, hypergeometric_tail

_BYTES_PER_TEST = 200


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
    table = crosstab(codes, labels)
    leading = table.counts == table.row_maxima()[table.rows]
    groups, first = np.unique(table.rows[leading], return_index=True)
    winners = np.full(table.n_rows, UNASSIGNED)
    winners[groups] = table.columns[leading][first]
    return winners, np.bincount(table.rows[leading], minlength=table.n_rows)


def misjudged(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the labelled, grouped items that lack their group's most common label.

    In a tied group, the members of all but the first of the tied labels are marked.
    """
    return (codes >= 0) & (labels >= 0) & (majority(codes, labels)[0][codes] != labels)


def _count_right(codes: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> int:
    """Count the items that have their group's most common label, among ``labels[rows]``."""
    return int(crosstab(codes, labels[rows]).row_maxima().sum())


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
    score = gain * fit_alone(labels[rows], analysis.x[:, genes]).share.mean() if gain else 0
    return np.array([score, n_wrong])


def leave_one_out_error(codes: np.ndarray, labels: np.ndarray, units: np.ndarray) -> float:
    """Predict each label from the other units in its group. A tie counts as a random guess."""
    both = (codes >= 0) & (labels >= 0)
    codes, labels, cells = codes[both], labels[both], combine(codes[both], units[both])
    table = crosstab(codes, labels)
    highest = table.row_maxima()
    second = replace(table, counts=table.counts * (table.counts < highest[table.rows])).row_maxima()
    leaders, runners_up = (
        np.bincount(table.rows, table.counts == count[table.rows]) for count in (highest, second)
    )
    # Without the unit itself, only a sole leader can still win: outright, or tied with the
    # runners-up. A unit alone in its group leaves all labels tied.
    own = table.at(codes, labels)
    margin = own - np.bincount(cells)[cells] - second[codes]
    tied = np.where(second > 0, 1 + runners_up, n_levels(labels))[codes]
    leads_alone = (own == highest[codes]) & (leaders[codes] == 1)
    return 1 - float(np.mean(leads_alone * np.where(margin == 0, 1 / tied, margin > 0)))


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
    # The last row stays empty, for the items without a group.
    votes = contingency(codes, known, (codes.max() + 2, labels.max() + 1))[codes[fold]]
    leads = (votes == votes.max(axis=1, keepdims=True)) & (np.bincount(labels[labels >= 0]) > 0)
    return float(np.sum(leads[np.arange(len(fold)), labels[fold]] / leads.sum(axis=1)))


def association(
    groups: np.ndarray, values: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> float:
    """Return the share of variance explained, less what chance explains: 0 on average, up to 1.

    ``values`` are floats or class codes, none is missing, and ``rows`` shuffles them. Classes count
    as indicator columns, and the better of the two directions is taken, so that many small groups
    within a class and many batches within a group both reach 1.
    """
    values, n, sizes = values[rows], len(groups), np.bincount(groups)
    if values.dtype.kind == "f":
        # Shuffling units of unequal size moves the mean and the spread.
        centred = values - values.mean()
        between = np.sum(np.square(np.bincount(groups, centred)) / sizes)
        return beyond_chance(between / (centred @ centred), len(sizes), n)
    table, class_sizes = crosstab(groups, values), np.bincount(values)

    def predicted(given: np.ndarray, cells: np.ndarray, other: np.ndarray) -> float:
        blind = np.sum(np.square(other)) / n
        share = (np.sum(np.square(table.counts) / given[cells]) - blind) / (n - blind)
        return beyond_chance(share, len(given), n) if len(given) < n else -np.inf

    return max(
        predicted(sizes, table.rows, class_sizes), predicted(class_sizes, table.columns, sizes)
    )


@dataclass(frozen=True)
class Enrichment:
    """Tests of each group (rows) for each label (columns), among ``total`` items."""

    overlap: np.ndarray
    group_sizes: np.ndarray
    label_sizes: np.ndarray
    total: int
    p_values: np.ndarray

    @property
    def tested(self) -> np.ndarray:
        """A group or label without members is no test, and must not cost the others any power."""
        return np.outer(self.group_sizes > 0, self.label_sizes > 0)

    @cached_property
    def p_adjusted(self) -> np.ndarray:
        """The p-values adjusted over all tests, by Benjamini and Hochberg's method."""
        p_values = np.where(self.tested, self.p_values, np.nan)
        return adjusted_p(p_values.ravel()).reshape(p_values.shape)


def require_room(n_groups: int, n_labels: int) -> None:
    """Refuse a table of tests that cannot fit in memory."""
    require_memory(
        _BYTES_PER_TEST * n_groups * n_labels,
        f"Testing {n_groups:,} groups for {n_labels:,} labels",
        "Use fewer groups or labels.",
    )


def enrich(
    overlap: np.ndarray, group_sizes: np.ndarray, label_sizes: np.ndarray, total: int
) -> Enrichment:
    """Return the hypergeometric P(X >= overlap) of each cell."""
    p_values = np.ones(overlap.shape)
    group, label = cells = overlap.nonzero()
    p_values[cells] = hypergeometric_tail(
        overlap[cells], total, label_sizes[label], group_sizes[group]
    )
    return Enrichment(overlap, group_sizes, label_sizes, total, p_values)


def label_enrichment(
    groups: np.ndarray, labels: np.ndarray, shuffles: Shuffles | None = None
) -> Enrichment:
    """Test among the labelled items, against the ``shuffles`` that a design allows if it has any.

    Items in no group still count in the background.
    """
    require_room(int(groups.max()) + 1, int(labels.max()) + 1)
    overlap, label_sizes = contingency(groups, labels), np.bincount(labels[labels >= 0])
    tests = enrich(overlap, overlap.sum(axis=1), label_sizes, int(label_sizes.sum()))
    if shuffles is not None:
        # A pair without overlap keeps its p-value of 1.
        cells = overlap > 0
        tests.p_values[cells] = shuffles.test(partial(_overlaps, groups, labels, cells))[0]
    return tests


def _overlaps(
    groups: np.ndarray, labels: np.ndarray, cells: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return contingency(groups, labels[rows], cells.shape)[cells].astype(np.int32)


def off_cluster(
    groups: np.ndarray, labels: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flag items in a cluster that is enriched for other labels and not for their own.

    Also tell which items could not be judged, and give the label of each one's cluster.
    """
    tests = label_enrichment(groups, labels)
    enriched, sizes = tests.p_adjusted <= alpha, tests.label_sizes
    misplaced = enriched.any(axis=1, keepdims=True) & ~enriched
    # A label that is all or mostly here, and just too rare to be significant, is not misplaced.
    drawn = tests.group_sizes[:, None]
    best_case = hypergeometric(np.minimum(sizes, drawn), tests.total, sizes, drawn)
    hopeless = best_case > alpha * (enriched.sum() + 1) / max(enriched.size, 1)
    excused = hopeless | (2 * tests.overlap > sizes)
    strongest = np.where(enriched.any(axis=1), tests.p_values.argmin(axis=1), UNASSIGNED)
    # The added last row is for the items without a group.
    is_off, is_excused = (np.pad(cells, (0, 1))[groups, labels] for cells in (misplaced, excused))
    return is_off & ~is_excused, is_off & is_excused, np.append(strongest, UNASSIGNED)[groups]
