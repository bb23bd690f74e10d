from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st

from exprmap.core.groups import contingency
from exprmap.core.stats import label_tests
from exprmap.core.stats.crosstab import crosstab, same_groups
from exprmap.core.stats.replicates import Replicates, Shuffles
from tests.naive.guards import count_misjudged, leave_one_out_error

pairs = st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 3)), min_size=1, max_size=30)


@given(pairs, st.sampled_from([1, 100]))
def test_crosstab_equals_the_full_table(pairs, stretch):
    rows, columns = np.array(pairs).T
    rows = np.where(rows < 0, -1, rows * stretch)
    full = np.pad(contingency(rows, columns), (0, 1))
    np.testing.assert_array_equal(crosstab(rows, columns).at(rows, columns), full[rows, columns])


def test_same_groups_ignores_only_the_numbering():
    groups = np.array([0, 0, 1, 2, -1])
    assert same_groups(groups, np.array([5, 5, 0, 1, -1]))
    for other in ([0, 0, 1, 1, -1], [0, 3, 1, 2, -1], [0, 0, 1, 2, 3]):
        assert not same_groups(groups, np.array(other))


@given(pairs)
def test_misjudged_and_leave_one_out_follow_their_definitions(pairs):
    groups, labels = np.array(pairs).T
    assert label_tests.misjudged(groups, labels).sum() == count_misjudged(groups, labels)
    assume(((groups >= 0) & (labels >= 0)).any())
    rows = np.arange(len(labels))
    for units in (rows, 3 * (labels + 1) + rows % 3):
        expected = leave_one_out_error(groups, labels, units)
        assert label_tests.leave_one_out_error(groups, labels, units) == pytest.approx(expected)


def test_the_p_value_approaches_that_of_all_permutations():
    groups, labels = np.array([0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 1, 1, 1, 2, 2])
    observed = count_misjudged(groups, labels)
    exact = np.mean([count_misjudged(groups, other) <= observed for other in permutations(labels)])
    shuffles = Shuffles(Replicates.free(labels >= 0), 2050, seed=0)
    p_value, null = label_tests.chance_of_groups(groups, labels, shuffles)
    assert len(null) == 2050
    assert p_value == pytest.approx(exact, abs=0.03)
