import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from exprmap._utils.sharing import shared, sharing
from exprmap.core.neighbors import cells, k_nearest
from exprmap.core.neighbors.k_nearest import nearest_k


def blobs(n_items=1500, n_fields=12):
    rng = np.random.default_rng(0)
    centres = 2 * rng.normal(size=(9, n_fields))
    return centres[rng.integers(9, size=n_items)] + rng.normal(size=(n_items, n_fields))


def all_distances(x, metric="euclidean"):
    table = cdist(x, x, "correlation" if metric == "pearson" else metric)
    np.fill_diagonal(table, np.inf)
    return table / {"euclidean": x.shape[1] ** 0.5, "sqeuclidean": x.shape[1]}.get(metric, 1)


HARD = {
    "plain": blobs(),
    "tiny units": 1e-30 * blobs(),
    "finer than float32": blobs() + 1e5 * (np.arange(1500) % 2)[:, None],
    "one far outlier": np.vstack([blobs(), np.arange(12) * 1e9]),
    "many copies": np.repeat(blobs(30), 50, axis=0),
    "a lattice": np.round(blobs(n_fields=3)),
}


@pytest.mark.parametrize("k", [1, 40])
@pytest.mark.parametrize("name", HARD)
def test_the_float32_search_is_exact(name, k):
    table, found = all_distances(HARD[name]), nearest_k(HARD[name], k, metric="euclidean")
    expected = np.sort(table, axis=1)[:, :k]
    np.testing.assert_allclose(found.distances, expected, rtol=1e-7)
    np.testing.assert_allclose(np.take_along_axis(table, found.indices, 1), expected, rtol=1e-7)
    assert all(len(set(row)) == k for row in found.indices)


@pytest.mark.parametrize("metric", ["sqeuclidean", "pearson"])
def test_other_distances_come_in_their_own_units(metric):
    table, found = all_distances(blobs(), metric), nearest_k(blobs(), 5, metric=metric)
    np.testing.assert_array_equal(found.indices, np.argsort(table, axis=1)[:, :5])
    np.testing.assert_allclose(found.distances, np.sort(table, axis=1)[:, :5], rtol=1e-9)


def test_float32_settles_ordinary_data():
    x = blobs()
    assert cells.search_cells(x - x.mean(axis=0), 30, approximate=False, n_jobs=1)[2].all()


@pytest.mark.parametrize("x", [blobs(3000), np.random.default_rng(0).normal(size=(3000, 20))])
def test_an_approximate_search_finds_nearly_all(monkeypatch, x):
    monkeypatch.setattr(k_nearest, "_MAX_ITEMS_ALWAYS_EXACT", 0)
    monkeypatch.setattr(cells, "_MIN_CELL_SIZE", 1)
    one, two = (nearest_k(x, 20, metric="euclidean", approximate=True, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.indices, two.indices)
    recall = np.mean(one.distances <= 1.000001 * np.sort(all_distances(x), axis=1)[:, 19:20])
    assert 0.97 < recall < 1


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix])
def test_a_shared_result_is_computed_once_for_each_content(form):
    calls = []

    @shared
    def scaled(x, factor, n_jobs=None):
        calls.append(factor)
        return factor * x

    x = form(np.eye(3))
    with sharing():
        scaled(x, 2)[0, 0] = 9
        assert scaled(x.copy(), 2, n_jobs=2)[0, 0] == 2
        assert scaled(x, 3)[0, 0] == 3
        x[2, 2] = 5
        assert scaled(x, 2)[2, 2] == 10
    scaled(x, 2)
    assert calls == [2, 3, 2, 2]
