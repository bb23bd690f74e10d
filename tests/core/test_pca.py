import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, strategies as st
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from exprmap.core.embedding import pca
from exprmap.core.embedding.pca import principal_components


def table(n_items, n_features, seed=0):
    """Counts with many zeros, a large mean and a falling spectrum."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_items, 8)) * 0.7 ** np.arange(8)
    return rng.poisson(np.exp(0.5 * factors @ rng.normal(size=(8, n_features)))).astype(float)


@pytest.fixture(params=["direct", "arpack"])
def solver(request, monkeypatch):
    """Cuts small tables into several blocks, and sends them to either solver."""
    monkeypatch.setattr(pca, "_VALUES_PER_BLOCK", 4000)
    if request.param == "arpack":
        monkeypatch.setattr(pca, "_MAX_DIRECT", 40)


SHAPES = pytest.mark.parametrize("shape", [(130, 400), (400, 130)], ids=["wide", "tall"])


@SHAPES
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sp.csr_matrix, sp.coo_array])
def test_scores_agree_with_scikit_learn(solver, shape, container):
    x = table(*shape)
    expected = PCA(6, svd_solver="full").fit_transform(x)
    expected *= np.sign(expected[np.abs(expected).argmax(axis=0), range(6)])
    found = principal_components(container(x), 6)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@SHAPES
def test_iteration_finds_the_variances_of_pure_noise(solver, shape):
    x = np.random.default_rng(0).normal(size=shape)
    found = principal_components(x, 12).var(axis=0, ddof=1)
    np.testing.assert_allclose(found, PCA(12, svd_solver="full").fit(x).explained_variance_)


@SHAPES
def test_result_is_the_same_on_any_number_of_cores(solver, shape):
    x = table(*shape)
    one, three = (principal_components(x, 6, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


@SHAPES
@pytest.mark.parametrize("container", [np.asfortranarray, sp.csr_array, sp.csc_array])
def test_storage_changes_no_bit_of_a_small_table(shape, container):
    x = table(*shape) / 3
    np.testing.assert_array_equal(principal_components(container(x), 6), principal_components(x, 6))


@SHAPES
def test_offset_and_units_do_not_matter_and_input_is_kept(solver, shape):
    x = table(*shape)
    moved = (x + 1e5) * 1e-9
    moved.flags.writeable = False
    found = principal_components(moved, 4) * 1e9
    np.testing.assert_allclose(found, principal_components(x, 4), atol=1e-3)


@SHAPES
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("rank", [0, 2])
def test_components_beyond_the_rank_are_zero(solver, shape, container, rank):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])) + rng.random(shape[1])
    scores = principal_components(container(x), 5)
    assert scores.any(axis=0).tolist() == [k < rank for k in range(5)]
    np.testing.assert_allclose(pdist(scores), pdist(x), rtol=1e-6)


@pytest.mark.parametrize("n_items", [4, 30, 50, 128])
def test_equal_variances_are_all_found(n_items):
    scores = principal_components(np.eye(n_items), 2)
    np.testing.assert_allclose(scores.T @ scores, np.eye(2), atol=1e-10)


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 99))
def test_all_components_keep_every_distance(n_items, n_features, seed):
    x = np.random.default_rng(seed).normal(size=(n_items, n_features))
    scores = principal_components(x, 50)
    assert scores.shape == (n_items, min(n_items - 1, n_features))
    np.testing.assert_allclose(pdist(scores), pdist(x), rtol=1e-6)


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="`n_pcs` must be"):
        principal_components(np.eye(3), 0)
    with pytest.raises(ValueError, match="at least 2 items"):
        principal_components(np.ones((1, 5)), 2)
    with pytest.raises(ValueError, match="GB of memory"):
        principal_components(sp.eye_array(10**6, format="csr"), 500_000)
