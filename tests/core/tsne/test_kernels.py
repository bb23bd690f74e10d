"""Each stage against the naive float64 version. test_targets.py reruns these on other CPUs."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from exprmap._utils.lanes import WIDEST, padded
from exprmap.core.tsne import _affinities, _optimiser
from exprmap.core.tsne._affinities import (
    STRIP,
    gap_blocks,
    neighbor_affinities,
    neighbor_matrix,
    pair_affinities,
)
from exprmap.core.tsne._forces import divergence, padded_coords, sweep
from exprmap.core.tsne._settings import Start, phases
from exprmap.core.tsne._tree import empty_tree, refresh, repel
from tests.naive import tsne as naive

# Around every boundary of a strip and of a vector.
SIZES = [4, 5, 8, 9, 15, 16, 17, 32, 35, 130]


def items(n_items, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_items, 6)) + 3 * rng.integers(2, size=(n_items, 1))


def unpacked(affinities):
    """Read the triangle tile by tile, as its docstring describes it."""
    width = padded(len(affinities.order))
    p, tiles = np.zeros((width, width)), iter(affinities.pairs.reshape(-1, STRIP, WIDEST))
    for i in range(0, width, STRIP):
        for j in range(i // WIDEST * WIDEST, width, WIDEST):
            p[i : i + STRIP, j : j + WIDEST] = next(tiles)
    return (p + p.T)[: len(affinities.order), : len(affinities.order)]


def all_pairs(x, perplexity):
    return pair_affinities(gap_blocks(x, 1), len(x), perplexity)


def both_versions(n_items, layout):
    x, perplexity = items(n_items), max(1.5, n_items / 8)
    if layout == "pairs":
        return all_pairs(x, perplexity), naive.joint_probabilities(x, perplexity)
    expected = naive.joint_probabilities(x, perplexity, min(n_items - 1, int(3 * perplexity)))
    return neighbor_affinities(neighbor_matrix(x, perplexity, 1)), expected


@given(st.integers(4, 40), st.floats(0.02, 1), st.integers(0, 99))
def test_affinities_match_at_any_perplexity(n_items, share, seed):
    x, perplexity = items(n_items, seed), 1 + share * (n_items - 3)
    found = unpacked(all_pairs(x, perplexity))
    assert np.abs(found - naive.joint_probabilities(x, perplexity)).sum() < 1e-4


@pytest.mark.parametrize("tabulate", [False, True])
def test_affinities_match_across_blocks_and_scales(monkeypatch, tabulate):
    monkeypatch.setattr(_affinities, "_PAIRS_PER_BLOCK", 1)
    monkeypatch.setattr(_affinities, "_MIN_ROWS", 13)
    x = np.vstack([items(40), items(30, 1) / 1000, 1e3 * items(4, 2)]) + 1e4
    gaps = list(gap_blocks(x, 2)) if tabulate else gap_blocks(x, 2)
    found = unpacked(pair_affinities(gaps, len(x), 5))
    assert np.abs(found - naive.joint_probabilities(x, 5)).sum() < 1e-3
    found = neighbor_matrix(x, 5, 2).toarray()
    assert np.abs(found - naive.joint_probabilities(x, 5, 15)).sum() < 1e-3


def test_more_duplicates_than_the_perplexity_share_the_weight_equally():
    x = np.repeat(items(2), 20, axis=0)
    expected = (np.kron(np.eye(2), np.ones((20, 20))) - np.eye(40)) / (40 * 19)
    np.testing.assert_allclose(unpacked(all_pairs(x, 3)), expected, rtol=1e-6)
    sparse = neighbor_matrix(x, 3, 1).toarray()
    np.testing.assert_allclose(sparse.sum(axis=0), 1 / 40, rtol=1e-6)
    assert not sparse[expected == 0].any()


@pytest.mark.parametrize("layout", ["pairs", "neighbors"])
@pytest.mark.parametrize("n_items", SIZES)
@pytest.mark.parametrize("spread", [1e-4, 1, 50])
def test_gradient_and_kl_match(n_items, layout, spread):
    affinities, p = both_versions(n_items, layout)
    points = (spread * np.random.default_rng(1).normal(size=(n_items, 2))).astype(np.float32)
    coords, exact = padded_coords(points[affinities.order]), points.astype(float)
    forces, z = np.full_like(coords, np.nan), naive.similarities(exact).sum()

    if layout == "pairs":
        found = sweep(affinities.pairs, z, coords, n_items, forces)
        kl = divergence(affinities.pairs, coords, n_items)
    else:
        sparse = _optimiser._SparseForces(affinities, coords, forces, use_tree=False)
        kl = sparse.divergence()
        found = sparse.update(1, True, lambda function, length: function(0, length))
    assert found == pytest.approx(z, rel=1e-4)
    expected = naive.gradient(p, exact)[affinities.order]
    error = 4 * forces[:, :n_items].T / z - expected
    assert np.linalg.norm(error) < 3e-4 * np.linalg.norm(expected)
    assert kl == pytest.approx(naive.kl_divergence(p, exact), abs=5e-5)


@pytest.mark.parametrize("layout", ["pairs", "neighbors"])
@pytest.mark.parametrize("spread", [1e-2, 10])
def test_first_steps_follow_the_naive_descent(layout, spread):
    affinities, p = both_versions(35, layout)
    coords = spread * np.random.default_rng(1).normal(size=(35, 2))
    steps = []
    found, _ = _optimiser.optimise(affinities, Start(coords, 0 * coords), phases(6), steps.append)
    expected = naive.descend(p, coords, [(12, 2), (1, 4)])
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
    assert sum(steps) == 6


@pytest.mark.parametrize("layout", ["pairs", "neighbors"])
def test_descent_ends_as_low_as_the_naive_one(layout):
    affinities, p = both_versions(35, layout)
    found, expected = [], []
    for noise in np.random.default_rng(1).normal(size=(5, 35, 2)):
        coords, kl = _optimiser.optimise(affinities, Start(1e-4 * noise, noise), phases(750), int)
        assert kl == pytest.approx(naive.kl_divergence(p, coords), abs=5e-5)
        assert np.abs(naive.gradient(p, coords)).max() < 2e-3
        found.append(kl)
        expected.append(
            naive.kl_divergence(p, naive.descend(p, 1e-4 * noise, [(12, 250), (1, 500)]))
        )
    assert min(found) < 1.05 * np.median(expected)


def tree_errors(points, theta, sorted_as=None):
    """Return the tree's errors in each point's force and in Z, against the all-pairs kernel."""
    n_items, points = len(points), points.astype(np.float32)
    coords, tree = padded_coords(points), empty_tree(n_items)
    exact, found, zs = np.zeros_like(coords), np.zeros_like(coords), np.zeros(len(tree.groups))
    z = sweep(None, 0.0, coords, n_items, exact)
    refresh(tree, points if sorted_as is None else sorted_as.astype(np.float32), True)
    refresh(tree, points, False)
    repel(tree, theta, 0, len(zs), found, zs)
    typical = np.sqrt(np.square(exact[:, :n_items]).sum(axis=0).mean())
    return np.linalg.norm((found - exact)[:, :n_items], axis=0) / typical, abs(zs.sum() / z - 1)


@pytest.mark.parametrize("n_items", [*SIZES, 63, 64, 65, 1000])
def test_a_tree_that_merges_nothing_is_exact(n_items):
    forces, z = tree_errors(5 * items(n_items)[:, :2], theta=0.0)
    assert forces.max() < 1e-4
    assert z < 1e-5


def islands(rng):
    return rng.normal(size=(25, 2))[rng.integers(25, size=5000)] + rng.normal(0, 0.1, (5000, 2))


@pytest.mark.parametrize("spread", [1e-4, 0.3, 3, 40])
@pytest.mark.parametrize(
    ("shape", "bound"),
    [
        (islands, 0.02),
        (lambda rng: rng.uniform(-1, 1, (5000, 2)), 0.02),
        (lambda rng: rng.standard_t(2, (5000, 2)), 0.02),
        (lambda rng: np.repeat(rng.normal(size=(50, 2)), 100, axis=0), 0.04),
        # On a line the pushes from both sides nearly cancel, and their errors stand out.
        (lambda rng: rng.normal(size=(5000, 1)) * [1, 0], 0.07),
    ],
)
def test_the_trees_error_is_bounded(shape, bound, spread):
    rng = np.random.default_rng(0)
    points = spread * shape(rng)
    # The bound also holds after the points have moved since they were sorted.
    for sorted_as in None, points + 0.2 * spread * rng.normal(size=points.shape):
        forces, z = tree_errors(points, _optimiser.THETA, sorted_as)
        assert np.sqrt(np.square(forces).mean()) < bound
        assert forces.max() < 4 * bound
        assert z < 0.012
    assert tree_errors(points, _optimiser._THETA_FOR_KL)[1] < 5e-4
