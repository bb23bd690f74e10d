import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from exprmap.core.cluster import dbscan
from tests.landscapes import blobs

seeds = st.integers(0, 10_000)


@given(seeds, st.floats(0.2, 4), st.integers(2, 9), st.sampled_from([2, 5]), st.booleans())
def test_clusters_are_scikit_learns(seed, eps, min_samples, dimensions, repeats):
    points = blobs(seed, dimensions=dimensions)
    points = points.round() if repeats else points
    eps += 1e-6
    tree = dbscan.reachability(points, min_samples)
    ours = tree.in_given_order(tree.clusters(eps))
    theirs = DBSCAN(eps=eps, min_samples=min_samples).fit(points)
    core = theirs.core_sample_indices_
    np.testing.assert_array_equal(ours < 0, theirs.labels_ < 0)
    assert adjusted_rand_score(ours[core], theirs.labels_[core]) == 1
    for row in np.flatnonzero(ours >= 0):
        distances = cdist(points[[row]], points[core])[0]
        assert ours[row] in ours[core[distances == distances.min()]]


@given(seeds, st.sampled_from([2, 33, 65, 700]), st.sampled_from([1, 2, 10]), st.booleans())
def test_the_links_give_scipys_single_linkage(seed, n, dimensions, repeats):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, dimensions)) + 9 * rng.integers(4, size=(n, 1))
    tree = dbscan.reachability(points.round() if repeats else points, min(n, 1 + seed % 6))
    core = tree.distances[:, -1]
    reach = np.maximum(cdist(tree.points, tree.points), np.maximum.outer(core, core))
    heights = np.concatenate([np.maximum.accumulate(tree.links[i:]) for i in range(1, n)])
    np.testing.assert_array_equal(np.sort(tree.order), np.arange(n))
    np.testing.assert_allclose(heights, cophenet(linkage(squareform(reach, checks=False))))


@given(seeds)
def test_silhouette_is_scikit_learns_with_zeros_for_the_unassigned(seed):
    points = blobs(seed, n=60)
    codes = np.random.default_rng(seed).integers(-1, 3, 60)
    codes[:4] = 0, 1, 2, 3
    expected = silhouette_samples(points[codes >= 0], codes[codes >= 0]).sum() / 60
    found = dbscan.mean_silhouettes(points, [codes, np.zeros(60, int)])
    np.testing.assert_allclose(found, [expected, np.nan], atol=1e-9)


@given(seeds, st.sampled_from([20, 0.05, 1e-6]))
def test_neither_scale_nor_row_order_changes_a_cluster(seed, factor):
    points = blobs(seed)
    codes = dbscan.search_eps(points).codes
    np.testing.assert_array_equal(dbscan.search_eps(points * factor).codes, codes)
    assert adjusted_rand_score(dbscan.search_eps(points[::-1]).codes[::-1], codes) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_choice_is_as_good_as_that_of_a_fine_search(seed):
    points = blobs(seed)
    found = dbscan.search_eps(points)
    tree = dbscan.reachability(points, 5)
    every = [tree.clusters(eps) for eps in np.geomspace(0.2, 20, 1500)]
    scores = dbscan.mean_silhouettes(tree.points, [c for c in every if np.mean(c < 0) <= 0.1])
    assert np.mean(found.codes < 0) <= 0.1
    assert found.silhouette == pytest.approx(np.nanmax(scores), abs=0.005)


def test_small_pieces_of_work_give_the_same_search(monkeypatch):
    whole = dbscan.search_eps(blobs(0))
    monkeypatch.setattr(dbscan, "_VISITS_PER_CALL", 2000)
    monkeypatch.setattr(dbscan, "_PAIRS_PER_BLOCK", 2000)
    pieces = dbscan.search_eps(blobs(0))
    np.testing.assert_array_equal(pieces.codes, whole.codes)
    np.testing.assert_allclose(pieces.table["silhouette"], whole.table["silhouette"])


def test_piles_of_identical_points():
    assert np.isnan(dbscan.search_eps(np.zeros((12, 2))).eps)
    piles = dbscan.search_eps(np.repeat([[0.0, 0], [1, 1]], 6, axis=0))
    assert (piles.codes.tolist(), piles.silhouette) == ([0] * 6 + [1] * 6, 1)


def test_no_table_of_all_pairs_is_held():
    points = blobs(0, n=5000)
    dbscan.search_eps(points[:50])
    tracemalloc.start()
    dbscan.search_eps(points, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 5000**2


def test_coordinates_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        dbscan.search_eps(blobs(0) * 1e200)
