import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from exprmap._utils.messages import progress_to
from exprmap.core.tsne import (
    Setting,
    _affinities,
    _opentsne,
    _optimiser,
    _search,
    default_perplexity,
    fit_maps,
    max_perplexity,
)
from tests.naive import tsne as naive


def clusters(n_items=60, seed=0):
    """Three clusters, item i in cluster i % 3."""
    rng = np.random.default_rng(seed)
    return 3 * rng.normal(size=(3, 12))[np.arange(n_items) % 3] + rng.normal(size=(n_items, 12))


def fit(x, perplexity=10, n_pcs=None, **options):
    return fit_maps(x, [Setting(perplexity, n_pcs)], **{"n_restarts": 3, "seed": 0} | options)[0]


def nearest(coords):
    return (squareform(pdist(coords)) + np.diag(np.full(len(coords), np.inf))).argmin(axis=1)


def assert_same(first, second):
    np.testing.assert_array_equal(first.coords, second.coords)
    np.testing.assert_array_equal(first.restarts, second.restarts)


@pytest.fixture(params=["pairs", "neighbors"])
def layout(request, monkeypatch):
    if request.param == "neighbors":
        monkeypatch.setattr(_affinities, "_MAX_ITEMS_FOR_ALL_PAIRS", 0)
        monkeypatch.setattr(_affinities, "_PAIRS_PER_NEIGHBOR_COST", 0)
    return request.param


@pytest.fixture
def one_run_per_task(monkeypatch):
    monkeypatch.setattr(_search, "_WORK_PER_TASK", 1)
    monkeypatch.setattr(_search, "_RUNS_PER_AFFINITIES", 1)


@pytest.mark.parametrize("n_pcs", [(None, None), (5, 5), (2, 7, None)])
def test_each_setting_gets_its_own_best_map(layout, n_pcs):
    x = clusters()
    settings = [Setting(4 + 3 * index, k) for index, k in enumerate(n_pcs)]
    for setting, found in zip(settings, fit_maps(x, settings, n_restarts=4, seed=0), strict=True):
        p = naive.joint_probabilities(
            PCA(setting.n_pcs).fit_transform(x),
            setting.perplexity,
            3 * setting.perplexity if layout == "neighbors" else None,
        )
        assert found.kl == pytest.approx(naive.kl_divergence(p, found.coords), abs=5e-4)
        assert found.kl == found.restarts.min()
        assert len(set(found.restarts)) == 4
        assert found.engine == ("tree" if layout == "neighbors" else "exact")
        np.testing.assert_array_equal(nearest(found.coords) % 3, np.arange(60) % 3)


def test_a_run_depends_on_its_seed_and_number_alone(layout, request):
    x, settings = clusters(), [Setting(5, 6), Setting(10, 6)]
    together = fit_maps(x, settings, n_restarts=5, seed=3, n_jobs=1)
    request.getfixturevalue("one_run_per_task")
    apart = fit_maps(x, settings, n_restarts=5, seed=3, n_jobs=3)
    for setting, first, second in zip(settings, together, apart, strict=True):
        assert_same(first, second)
        assert_same(first, fit(x, setting.perplexity, 6, n_restarts=5, seed=3, n_jobs=2))
    assert fit(x, 5, 6, n_restarts=1, seed=3).kl == together[0].restarts[0]
    assert not np.array_equal(fit(x, 5, 6, n_restarts=5, seed=4).restarts, together[0].restarts)


def test_of_many_long_runs_only_the_leaders_are_finished(one_run_per_task, monkeypatch):
    x = np.random.default_rng(0).normal(size=(120, 12))
    found = fit(x, n_restarts=16, n_jobs=1)
    assert_same(found, fit(x, n_restarts=16, n_jobs=3))
    monkeypatch.setattr(_search, "_MIN_RUNS_FOR_TRIALS", 17)
    whole = fit(x, n_restarts=16)
    finished = found.restarts == whole.restarts
    assert finished.sum() == found.n_finished == 4
    assert whole.n_finished == 16
    assert (found.restarts[~finished] > whole.restarts[~finished]).all()
    assert found.kl == found.restarts.min() < np.quantile(whole.restarts, 0.25)
    p = naive.joint_probabilities(x, 10)
    assert found.kl == pytest.approx(naive.kl_divergence(p, found.coords), abs=5e-4)


def test_tasks_give_the_same_maps_after_a_journey_to_a_worker(layout, monkeypatch):
    def elsewhere(function, shared, tasks, **options):
        function, shared, tasks = pickle.loads(pickle.dumps((function, shared, tasks)))
        return [function(shared, task) for task in tasks]

    x = clusters()
    here = fit(x)
    monkeypatch.setattr(_search, "run_tasks", elsewhere)
    assert_same(fit(x), here)


@pytest.mark.parametrize("n_pcs", [None, 5])
@pytest.mark.parametrize(
    "change", [lambda x: x * 1e-6, lambda x: x * 1e6, sp.csr_matrix, np.asfortranarray]
)
def test_units_and_storage_do_not_matter(change, n_pcs):
    x = np.vstack([clusters(), clusters()[:5]])
    assert_same(fit(change(x), n_pcs=n_pcs), fit(x, n_pcs=n_pcs))


def test_first_run_starts_from_the_principal_components():
    x = clusters()
    coords = fit(x, n_restarts=1, n_iter=1).coords
    for found, expected in zip(coords.T, PCA(2).fit_transform(x).T, strict=True):
        assert abs(np.corrcoef(found, expected)[0, 1]) > 0.99


@pytest.mark.parametrize("n_items", [4, 5, 6, 9, 17, 40])
@pytest.mark.parametrize("choose", [lambda n: 1, default_perplexity, max_perplexity])
def test_tiny_cohorts_give_open_maps_with_no_point_thrown_out(n_items, choose):
    for seed in range(4):
        x = np.random.default_rng(seed).normal(size=(n_items, 50))
        found = fit(x, choose(n_items), n_restarts=1)
        radii = np.linalg.norm(found.coords, axis=1)
        assert 0.01 < radii.max() < 5 * np.median(radii)
        length, breadth = np.linalg.svd(found.coords, compute_uv=False)
        assert n_items < 9 or breadth > 0.05 * length


@pytest.mark.parametrize("copies", [2, 25])
def test_duplicates_stay_together(layout, copies):
    x = np.repeat(clusters(6), copies, axis=0)
    coords = fit(x, 3).coords
    np.testing.assert_array_equal(nearest(coords) // copies, np.arange(len(x)) // copies)
    radii = np.linalg.norm(coords, axis=1)
    assert radii.max() < 5 * np.median(radii)


def test_clusters_with_no_affinity_between_them_keep_their_inner_structure():
    x = clusters(150) + 1e3 * (np.arange(150) % 3)[:, None]
    coords = fit(x, 20, n_restarts=1).coords
    assert len(np.unique(coords, axis=0)) == 150
    for k in range(3):
        assert np.corrcoef(pdist(coords[k::3]), pdist(x[k::3]))[0, 1] > 0.4


def test_one_feature_gives_a_map_in_its_order():
    coords = fit(np.arange(40.0)[:, None], 8, n_pcs=50).coords
    assert abs(np.corrcoef(PCA(1).fit_transform(coords)[:, 0], np.arange(40))[0, 1]) > 0.98


@pytest.mark.parametrize("spoil", [lambda c, kl: (c, np.nan), lambda c, kl: (c * np.nan, 0.0)])
def test_a_run_that_is_not_finite_never_wins(monkeypatch, spoil):
    x, outcomes = clusters(), iter([spoil, lambda *run: run, spoil, spoil])
    good = fit(x).restarts[1]
    monkeypatch.setattr(
        _search, "optimise", lambda *arguments: next(outcomes)(*_optimiser.optimise(*arguments))
    )
    found = fit(x, n_jobs=1)
    assert found.restarts.tolist() == [np.inf, good, np.inf]
    assert found.kl == good
    with pytest.raises(ValueError, match="finite"):
        fit(x, n_restarts=1)


def test_restarts_do_not_grow_memory():
    x, peaks = clusters(600), []
    for n_restarts in 2, 2, 1000:
        tracemalloc.start()
        fit(x, n_restarts=n_restarts, n_iter=1, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (clusters(20), {"engine": "fft"}, "`engine` cannot be"),
        (np.tile([0.1, 0.7, 1 / 3], (30, 1)), {}, "All 30 items are identical"),
        (np.broadcast_to(1.0, (10**6, 3)), {"perplexity": 10**5}, "GB of memory"),
    ],
)
def test_impossible_requests_are_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        fit(x, **options)


def test_default_perplexity_is_always_allowed():
    assert [default_perplexity(n) for n in (3, 4, 31, 91, 10**6)] == [1, 1, 10, 30, 30]
    assert all(default_perplexity(n) <= max_perplexity(n) for n in range(4, 100))


@pytest.mark.parametrize(
    ("n_restarts", "last"), [(1, ("t-SNE map", 750, 750)), (3, ("t-SNE maps", 3, 3))]
)
def test_progress_counts_runs_or_the_iterations_of_a_lone_run(one_run_per_task, n_restarts, last):
    seen = []
    with progress_to(lambda *report: seen.append(report)):
        fit(clusters(), n_restarts=n_restarts)
    assert seen[-1] == last


def test_a_lone_run_is_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(_optimiser, "_MIN_ITEMS_PER_THREAD", 1)
    x = clusters(1100)
    one, *more = (fit(x, n_restarts=1, n_iter=60, engine="tree", n_jobs=n) for n in (1, 2, 5))
    for found in more:
        assert_same(found, one)


@pytest.mark.parametrize("x", [clusters(1500), np.random.default_rng(0).normal(size=(1500, 8))])
def test_the_tree_ends_as_low_as_all_pairs(monkeypatch, x):
    monkeypatch.setattr(_affinities, "_MAX_ITEMS_FOR_ALL_PAIRS", 0)
    # Single runs of one engine differ by nearly 1%.
    tree, exact = (fit(x, 30, n_restarts=8, engine=engine) for engine in ("tree", "exact"))
    assert (tree.engine, exact.engine) == ("tree", "exact")
    assert tree.restarts.mean() < 1.01 * exact.restarts.mean()


def test_only_its_own_engine_needs_opentsne(monkeypatch):
    monkeypatch.setitem(sys.modules, "openTSNE", None)
    assert fit(clusters(), engine="tree").engine == "tree"
    with pytest.raises(ImportError, match="pip install opentsne"):
        fit(clusters(), engine="opentsne")


def test_opentsne_can_be_chosen(monkeypatch, one_run_per_task):
    pytest.importorskip("openTSNE")
    checks = []
    monkeypatch.setattr(_opentsne, "checkpoint", lambda: checks.append(1))
    x = clusters()
    # Above a third of the items, where openTSNE by itself would lower the perplexity.
    found, again = (
        fit(x, 25, n_restarts=2, n_iter=24, engine="opentsne", n_jobs=n_jobs) for n_jobs in (1, 2)
    )
    assert_same(found, again)
    assert found.engine == "opentsne"
    p = naive.joint_probabilities(x, 25)
    assert found.kl == pytest.approx(naive.kl_divergence(p, found.coords), abs=5e-3)
    np.testing.assert_array_equal(nearest(found.coords) % 3, np.arange(60) % 3)
    assert len(checks) >= 4 * 24


def test_kl_on_a_real_cohort_is_as_low_as_that_of_opentsne(reference_data):
    opentsne = pytest.importorskip("openTSNE")
    table = pd.read_csv(reference_data / "cohorts/gtex.tsv.gz", sep="\t", index_col=0)
    x = PCA(50, svd_solver="full").fit_transform(table.to_numpy().T)
    theirs = np.array(opentsne.TSNE(perplexity=30, random_state=0).fit(x))
    expected = naive.kl_divergence(naive.joint_probabilities(x, 30), theirs)
    assert np.median(fit(x, 30, n_restarts=5).restarts) < 1.02 * expected
