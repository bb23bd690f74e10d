"""Over-representation of labels or sets in groups, and sets tested on the scores of all genes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint
from exprmap.core.groups import UNASSIGNED, contingency
from exprmap.core.stats.replicates import Shuffles
from exprmap.core.stats.significance import adjusted_p

_BYTES_PER_TEST = 200
_TESTS_PER_CALL = 2000
# limma's default.
_CORRELATION_IN_SET = 0.01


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


def log_choose(n: Any, k: Any) -> np.ndarray:
    """Return the log of the number of ways to choose ``k`` of ``n``; -inf if there is none."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def hypergeometric(hits: Any, total: int, marked: Any, drawn: Any) -> np.ndarray:
    """Return the chance of exactly so many hits."""
    ways = log_choose(marked, hits) + log_choose(total - marked, drawn - hits)
    return np.exp(ways - log_choose(total, drawn))


def _at_least(hits: np.ndarray, total: int, marked: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    try:
        # What scipy.stats wraps, without the third of a second that it takes to import.
        from scipy.special._ufuncs import _hypergeom_sf
    except ImportError:
        from scipy.stats import hypergeom

        return hypergeom.sf(hits - 1, total, marked, drawn).clip(0, 1)
    is_certain = hits <= marked + drawn - total
    return np.where(is_certain, 1, _hypergeom_sf(hits - 1, marked, drawn, total)).clip(0, 1)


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
    groups, labels = overlap.nonzero()
    for part in blocks(len(groups), _TESTS_PER_CALL):
        checkpoint()
        group, label = groups[part], labels[part]
        p_values[group, label] = _at_least(
            overlap[group, label], total, label_sizes[label], group_sizes[group]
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


def camera(scores: np.ndarray, members: sparse.csc_array) -> np.ndarray:
    """Compare each set's scores with all others by a t, as limma's ``cameraPR`` does.

    ``members`` is genes x sets. The variance of a set's mean is inflated for the correlation of its
    genes (Wu and Smyth 2012). The t has two degrees of freedom fewer than there are genes.
    """
    n, inside = len(scores), members.sum(axis=0)
    outside = n - inside
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = (scores - scores.mean()) @ members / inside * n / outside
        pooled = (n * scores.var() - difference**2 * inside * outside / n) / (n - 2)
        inflation = 1 + (inside - 1) * _CORRELATION_IN_SET
        return difference / np.sqrt(pooled * (inflation / inside + 1 / outside))


def stronger_twins(members: sparse.csc_array) -> np.ndarray:
    """Give each set the first unfolded set before it that shares most of the smaller one, or -1."""
    shared, sizes = (members.T @ members).toarray(), members.sum(axis=0)
    twins = np.full(len(sizes), -1)
    for k in range(len(sizes)):
        alike = (2 * shared[k, :k] > np.minimum(sizes[k], sizes[:k])) & (twins[:k] < 0)
        twins[k] = alike.argmax() if alike.any() else -1
    return twins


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
