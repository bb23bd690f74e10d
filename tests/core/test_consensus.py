from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from exprmap.core.cluster.consensus import STABLE, find_consensus, finest_real_level
from exprmap.core.cluster.noise import noise_test
from exprmap.core.cluster.trees import branches, top_cuts
from exprmap.core.cluster.voting import find_landmarks, louvain, neighbor_ranks, shared_graph, vote


def groups(n, k, spread, width=12, seed=0):
    rng, codes = np.random.default_rng(seed), np.arange(n) % k
    return rng.normal(0, spread, (k, width))[codes] + rng.normal(size=(n, width)), codes


@pytest.fixture(scope="module")
def blurred():
    return find_consensus(groups(40, 3, 0.7)[0], are_genes=False, max_points=600, n_rounds=3)


def test_cuts_and_branches_are_scipys():
    tree = linkage(groups(30, 3, 1)[0], "ward")
    cuts = top_cuts(tree, 8)
    for k, cut in enumerate(cuts, 1):
        assert adjusted_rand_score(cut, cut_tree(tree, k).ravel()) == 1
    nodes, members = branches(cuts)
    assert members.sum(axis=1).tolist() == np.append(np.ones(30), tree[:, 3])[nodes].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_louvain_reaches_the_modularity_of_networkx(seed):
    graph = shared_graph(neighbor_ranks(groups(90, 5, 0.8, seed=seed)[0]), 1)
    network, codes = nx.from_numpy_array(graph.astype(float)), louvain(graph)
    ours = [set(np.flatnonzero(codes == code)) for code in np.unique(codes)]
    theirs = nx.community.louvain_communities(network, seed=0)
    modularity = nx.community.modularity
    assert modularity(network, ours) > modularity(network, theirs) - 0.015


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("metric", "place", "fair"), [("distance", 2, 0.5), ("angle", 3, 0.3)])
def test_wards_votes_are_cut_and_weighed_by_their_silhouettes(seed, metric, place, fair):
    x = groups(50, 6, 1, seed=seed)[0]
    points = x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "angle" else x
    cuts = cut_tree(linkage(points, "ward"), range(2, 26)).T
    best = max(cuts, key=lambda cut: silhouette_samples(points, cut).mean())
    width = np.mean(np.bincount(best, silhouette_samples(points, best)) / np.bincount(best))
    found = vote(x, 1)
    assert adjusted_rand_score(found.codes[place], best) == 1
    assert found.weights[place] == pytest.approx((width / fair) ** 4)


def test_the_matrix_is_the_share_of_votes_that_saw_both(blurred):
    first, second = blurred.votes[..., None], blurred.votes[..., None, :]
    saw = ((first >= 0) & (second >= 0)) * blurred.weights[:, None, None]
    expected = (saw * (first == second)).sum(axis=0) / saw.sum(axis=0)
    np.testing.assert_allclose(blurred.matrix, expected, atol=1e-6)
    assert ((expected > 0.2) & (expected < 0.8)).any()


@pytest.mark.parametrize("level", [2, 5])
def test_agreement_is_that_of_scikit_learn(blurred, level):
    codes = blurred.codes(level)
    scores = [
        max(adjusted_rand_score(codes[each >= 0], each[each >= 0]), 0) for each in blurred.votes
    ]
    expected = np.average(np.square(scores), weights=blurred.weights) ** 0.5
    assert blurred.agreement[level - 1] == pytest.approx(expected)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_landmarks_are_means_of_cells_that_keep_groups_apart(storage):
    x, codes = groups(900, 4, 3)
    found = find_landmarks(storage(x), 60, None)
    assert 50 <= len(found.values) <= 60
    for cell, mean in enumerate(found.values):
        assert len(set(codes[found.own == cell])) == 1
        np.testing.assert_allclose(mean, x[found.own == cell].mean(axis=0))


def test_copies_share_a_landmark():
    x = np.repeat(groups(7, 7, 3)[0], 20, axis=0)
    assert adjusted_rand_score(find_landmarks(x, 30, None).own, np.arange(140) // 20) == 1


@pytest.mark.parametrize("is_split", [False, True])
def test_a_long_cloud_is_cut_stably_but_only_a_real_split_counts(is_split):
    n_stable = n_finer = 0
    for seed in range(8):
        x = np.random.default_rng(seed).normal(size=(60, 12))
        x[40:, 0] += 40
        x[:40, 1] = 6 * (np.sign(x[:40, 1]) if is_split else x[:40, 1])
        found = replace(find_consensus(x, are_genes=False, max_points=600, n_rounds=2), best=2)
        n_stable += found.weakest(3) > STABLE
        n_finer += finest_real_level(x, found.landmarks.own, found, zscore=False, seed=0) > 2
    assert n_stable >= 6
    assert n_finer == 8 if is_split else n_finer <= 2


@pytest.mark.parametrize("n", [20, 60])
def test_one_gross_outlier_is_no_cluster(n):
    x = np.random.default_rng(0).normal(size=(n, 100))
    x[0] *= 30
    assert noise_test(x, zscore=False, max_points=200, n_null=19, seed=0) > 0.05


def test_three_against_three_can_reach_the_lowest_p_value():
    x = groups(6, 2, 2.5, width=200)[0] + np.outer([0, 0, 0, 0, 1, 1], np.linspace(-1, 1, 200))
    assert noise_test(x, zscore=False, max_points=200, n_null=199, seed=0) == 0.005


def test_a_small_loose_group_far_from_a_tight_one_is_more_than_chance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(54, 20))
    x[48:] *= np.array([1, 1, 2, 2, 5, 5])[:, None]
    x[48:, 0] += 40
    assert noise_test(x, zscore=False, max_points=200, n_null=39, seed=0) <= 0.05


@pytest.mark.parametrize(("n", "zscore"), [(6, False), (32, False), (20, True)])
def test_p_values_of_gaussian_data_are_uniform(n, zscore):
    rng = np.random.default_rng(1)
    p_values = [
        noise_test(
            rng.normal(size=(n, 8)) * 0.6 ** np.arange(8),
            zscore=zscore,
            max_points=200,
            n_null=9,
            seed=seed,
            n_jobs=1,
        )
        for seed in range(100)
    ]
    assert np.mean(np.array(p_values) <= 0.1) < 0.18
    assert np.mean(p_values) == pytest.approx(0.55, abs=0.08)
