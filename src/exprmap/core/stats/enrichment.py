"""Over-representation of labels or sets in groups, and sets tested on the scores of all genes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control, hypergeom

from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint
from exprmap.core.groups import contingency
from exprmap.core.stats.permutation import Shuffles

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
    p_adjusted: np.ndarray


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
    """Return P(X >= overlap), adjusted by Benjamini and Hochberg's method over all cells."""
    p_values = np.ones(overlap.shape)
    groups, labels = overlap.nonzero()
    for part in blocks(len(groups), _TESTS_PER_CALL):
        checkpoint()
        group, label = groups[part], labels[part]
        p_values[group, label] = hypergeom.sf(
            overlap[group, label] - 1, total, label_sizes[label], group_sizes[group]
        ).clip(0, 1)
    adjusted = _adjusted(p_values, group_sizes, label_sizes)
    return Enrichment(overlap, group_sizes, label_sizes, total, p_values, adjusted)


def _adjusted(p_values: np.ndarray, group_sizes: np.ndarray, label_sizes: np.ndarray) -> np.ndarray:
    # A group or label without members is no test, and must not cost the others any power.
    n_tests = np.count_nonzero(group_sizes) * np.count_nonzero(label_sizes)
    # Most p-values of a large table are 1, and count only by their number.
    adjusted, below = np.ones(p_values.shape), p_values < 1
    if below.any():
        among_these = false_discovery_control(p_values[below])
        adjusted[below] = np.minimum(among_these * (n_tests / len(among_these)), 1)
    return adjusted


def label_enrichment(groups: np.ndarray, labels: np.ndarray) -> Enrichment:
    """Test among the labelled items. Those in no group still count in the background."""
    require_room(int(groups.max()) + 1, int(labels.max()) + 1)
    overlap = contingency(groups, labels)
    label_sizes = np.bincount(labels[labels >= 0])
    return enrich(overlap, overlap.sum(axis=1), label_sizes, int(label_sizes.sum()))


def shuffled_enrichment(groups: np.ndarray, labels: np.ndarray, shuffles: Shuffles) -> Enrichment:
    """Test as ``label_enrichment`` does, but against the shuffles that a design allows."""
    tests = label_enrichment(groups, labels)
    # A pair without overlap keeps its p-value of 1.
    p_values, cells = np.ones(tests.overlap.shape), tests.overlap > 0
    p_values[cells] = shuffles.test(partial(_overlaps, groups, labels, cells))[0]
    adjusted = _adjusted(p_values, tests.group_sizes, tests.label_sizes)
    return replace(tests, p_values=p_values, p_adjusted=adjusted)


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
