import numpy as np
import pytest
from scipy.stats import kstest

from exprmap.core.cluster.noise import rotated
from tests.landscapes import blobs


@pytest.mark.parametrize("width", [3, 19, 20, 60])
def test_rotation_keeps_the_mean_and_covariance(width):
    x = blobs(0, n=20, dimensions=width)
    mixed = rotated(x, np.random.default_rng(0))
    np.testing.assert_allclose(mixed.mean(axis=0), x.mean(axis=0))
    np.testing.assert_allclose(np.cov(mixed.T), np.cov(x.T), atol=1e-9)
    assert np.abs(mixed - x).mean() > 1


def test_rotation_turns_two_piles_into_a_gaussian():
    mixed = rotated(np.repeat([[-1.0], [1.0]], 300, axis=0), np.random.default_rng(0))
    assert kstest(mixed[:, 0], "norm").pvalue > 0.05
