import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.cluster.hierarchy import cophenet, fcluster, is_valid_linkage, linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score

from exprmap.core.cluster import clusterings, trees
from exprmap.core.cluster.clusterings import davies_bouldin
from tests.landscapes import blobs


def test_pairs_are_scipys_across_blocks():
    x = blobs(0, n=300, dimensions=6)
    np.testing.assert_allclose(
        clusterings.pair_distances(x, "pearson"), pdist(x, "correlation"), atol=1e-12
    )


@given(st.integers(0, 1000), st.integers(4, 50), st.sampled_from(clusterings.LINKAGES))
def test_cophenetic_correlation_is_scipys_and_survives_untangling(seed, n, method):
    x = blobs(seed, n=n, dimensions=4)
    both = linkage(x, method), linkage(x[:, :2], method)
    expected = np.corrcoef(*map(cophenet, both))[0, 1]
    turned = trees.untangle(*both)
    assert trees.cophenetic_correlation(*turned) == pytest.approx(expected)
    for before, after in zip(both, turned, strict=True):
        assert is_valid_linkage(after)
        np.testing.assert_array_equal(cophenet(after), cophenet(before))


def test_a_tree_and_its_mirror_image_untangle_fully():
    tree = linkage(blobs(0), "average")
    first, second = trees.untangle(tree, tree[:, [1, 0, 2, 3]].copy())
    np.testing.assert_array_equal(*map(trees.leaf_positions, (first, second)))


@pytest.mark.parametrize("k", [2, 3, 7, 19, 20])
def test_cuts_are_scipys_and_exact_under_ties(k):
    tree = linkage(blobs(0, n=20), "average")
    if k < 19:
        assert adjusted_rand_score(trees.cut(tree, k), fcluster(tree, k, "maxclust")) == 1
    assert trees.cut(linkage(np.arange(20.0)[:, None], "single"), k).max() + 1 == k


def test_a_tree_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        clusterings.check_linkage("average", "pearson", 5_000_000)


@given(st.integers(0, 1000))
def test_davies_bouldin_is_scikit_learns_on_the_assigned(seed):
    points, codes = blobs(seed), np.random.default_rng(seed).integers(-1, 4, 120)
    expected = davies_bouldin_score(points[codes >= 0], codes[codes >= 0])
    assert davies_bouldin(points, codes) == pytest.approx(expected)
