from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from exprmap.core.stats.confounding import Overlap, comparable_sets, overlaps
from exprmap.core.stats.linear import Comparison
from exprmap.core.stats.replicates import Replicates, combine
from exprmap.core.stats.variance import explained_squares, label_test


def comparison(values, strata=None, baseline=None):
    strata, none = (
        np.zeros(len(values), int) if strata is None else strata,
        np.empty((len(values), 0)),
    )
    units = Replicates(np.arange(len(values)), strata)
    return Comparison(units, values, strata, none if baseline is None else baseline, none)


def p_value(x, values, strata=None, baseline=None, n_trials=3999, seed=0):
    return label_test(
        x, comparison(values, strata, baseline), n_trials=n_trials, seed=seed, n_jobs=1
    )


def test_every_arrangement_is_counted_and_equally_likely():
    units = np.array([0, 0, 1, 2, 2, 3, 4, 5])
    design, label = Replicates(units, np.array([0, 0, 0, 0, 0, 0, 1, 1])), units % 2
    rng = np.random.default_rng(0)
    drawn = [label[design.shuffled(rng)] for _ in range(1200)]
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 12 == round(np.exp(design.log_arrangements(label)))
    assert stats.chisquare(counts).pvalue > 0.01


def test_overlap_tests_as_scipy_does():
    rng = np.random.default_rng(0)
    label, column, numbers = rng.integers(3, size=60), rng.integers(4, size=60), rng.random(60)
    table = stats.contingency.crosstab(label, column).count
    assert Overlap.of(label, column).p_value == pytest.approx(stats.chi2_contingency(table).pvalue)
    kruskal = stats.kruskal(*(numbers.round(1)[column == k] for k in range(4)))
    assert Overlap.of(numbers.round(1), column).p_value == pytest.approx(kruskal.pvalue)
    others = [label, np.where(numbers < 0.2, -1, column), 0 * label]
    assert overlaps(label, others) == [Overlap.of(label, one) for one in others]


def test_levels_are_linked_through_chains_of_batches():
    label, batch = np.array([0, 1, 1, 2, 3, 3]), np.array([0, 0, 1, 1, 2, 2])
    assert comparable_sets(label, batch).tolist() == [0, 0, 0, 1]


def test_a_share_and_its_chance_level_have_one_baseline():
    rng = np.random.default_rng(0)
    x, batch, numbers = rng.normal(3, 1, (30, 400)), rng.integers(3, size=30), rng.random((30, 1))
    label = np.where(rng.random(30) < 0.7, batch, rng.integers(3, size=30))
    x += 5 * rng.normal(size=(3, 400))[batch]

    def residual(*columns):
        model = np.column_stack([np.eye(3)[batch], numbers, *columns])
        return np.sum(np.square(x - model @ np.linalg.lstsq(model, x, None)[0]))

    explained, by_chance = explained_squares(x, comparison(label, batch, numbers))
    assert explained == pytest.approx(residual() - residual(np.eye(3)[label]))
    assert explained == pytest.approx(by_chance, rel=0.1)


@pytest.mark.parametrize("n", [8, 40])
def test_blocks_and_covariates_neither_make_nor_hide_an_effect(n):
    rng, k = np.random.default_rng(0), np.arange(n)
    label, batch = k % 2, (k % 2 + (k % 8 < 2)) % 2
    age = label[:, None] + rng.normal(size=(n, 1))
    found = np.zeros(2)
    for seed in range(40):
        x = rng.normal(size=(n, 50)) + 10 * np.c_[batch, age] @ rng.normal(size=(2, 50))
        for size in (0, 1):
            values = x + size * 3 * label[:, None] * rng.normal(size=50)
            found[size] += p_value(values, label, batch, age, 99, seed).p_value <= 0.05
    assert found[0] <= 5
    assert found[1] >= 38


def test_rotations_of_one_gene_are_the_classical_tests():
    rng, label = np.random.default_rng(3), np.arange(6) % 2
    x = rng.normal(size=(6, 1)) + label[:, None]
    pairs = np.arange(6) // 2
    dose = np.array([0, 0, 0, 1, 1, 3.0])
    for found, expected in [
        (p_value(x, label), stats.ttest_ind(x[::2, 0], x[1::2, 0])),
        (p_value(x, label, pairs), stats.ttest_rel(x[::2, 0], x[1::2, 0])),
        (p_value(x, np.arange(6) % 3), stats.f_oneway(*x.reshape(2, 3).T)),
        (p_value(x, dose), stats.pearsonr(x[:, 0], dose)),
    ]:
        assert found.method == "rotation"
        assert found.p_value == pytest.approx(expected.pvalue, abs=0.02)


@pytest.mark.parametrize(("n_changed", "fewest", "most"), [(0, 0, 3), (5, 18, 20)])
def test_rotations_find_a_change_in_few_genes_among_many_that_vary_together(
    n_changed, fewest, most
):
    rng, label, n_found = np.random.default_rng(0), np.arange(6) % 2, 0
    for seed in range(20):
        x = rng.normal(size=(6, 2)) @ rng.normal(size=(2, 1000)) + rng.normal(size=(6, 1000))
        x[:, :n_changed] += 30 * label[:, None]
        found = p_value(x, label, n_trials=199, seed=seed)
        n_found += found.p_value <= 0.05
    assert fewest <= n_found <= most


def test_genes_that_are_on_or_off_at_random_make_no_finding():
    rng, label = np.random.default_rng(0), np.arange(6) % 2
    tables = rng.normal(size=(10, 6, 2)) @ rng.normal(size=(2, 2000))
    tables[..., :200] = 5 * rng.integers(2, size=(10, 6, 200))
    assert sum(p_value(x, label).p_value <= 0.05 for x in tables) <= 2


def test_permutations_approach_the_full_enumeration():
    x, label = np.random.default_rng(1).normal(size=(12, 1)), np.repeat([0, 1], 6)
    x -= x.mean(axis=0)
    spreads = [np.sum(x[list(rows)].sum(axis=0) ** 2) for rows in combinations(range(12), 6)]
    found = p_value(x, label)
    assert found.method == "permutation"
    assert found.p_value == pytest.approx(np.mean(np.array(spreads) >= spreads[0] - 1e-9), abs=0.02)


def test_a_label_that_never_varies_within_a_block_has_no_test():
    label = np.repeat([0, 1], 3)
    assert np.isnan(p_value(np.eye(6), label, combine(label)).p_value)


def test_the_levels_of_the_blocks_have_no_say():
    rng, k = np.random.default_rng(0), np.arange(24)
    x = rng.normal(size=(24, 60)) + 0.3 * np.outer(k % 2, rng.normal(size=60))
    shifts = 50 * rng.normal(size=(3, 60)) * (np.arange(60) < 30)
    plain, shifted = (p_value(v, k % 2, k // 8, n_trials=999) for v in (x, x + shifts[k // 8]))
    assert plain.p_value == shifted.p_value
