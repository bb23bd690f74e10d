import numpy as np
import pytest
from scipy import sparse

from exprmap._utils.arrays import medians
from exprmap._utils.sparse_columns import take_columns


@pytest.mark.parametrize("axis", [0, 1])
def test_medians_equal_numpys(axis):
    x = np.random.default_rng(0).normal(size=(6, 7))
    np.testing.assert_array_equal(medians(x, axis), np.median(x, axis))


@pytest.mark.parametrize("columns", [[], [0], [3, 4, 29], range(30)])
def test_taken_columns_equal_scipys(columns):
    x, columns = sparse.random(40, 30, 0.05, "csr", random_state=0), np.array(columns, int)
    taken = take_columns(x, columns)
    taken.check_format()
    np.testing.assert_array_equal(taken.toarray(), x.toarray()[:, columns])


def test_medians_skip_missing_values():
    x = np.array([[3, np.nan, 1], [np.nan] * 3, [5, 9, 2]])
    np.testing.assert_array_equal(medians(x, 1), [2, np.nan, 5])
