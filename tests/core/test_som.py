import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.decomposition import PCA

from exprmap.core.neighbors.distances import METRICS
from exprmap.core.som import Grid, Settings, fit
from exprmap.core.som.matching import Matcher
from exprmap.core.som.training import pca_start, train_batch, train_online
from tests.naive import som as naive
from tests.som_data import waves

TRAINED = [metric for metric in METRICS if not metric.startswith("anti_")]


def settings_for(x, grid, **options):
    defaults = {
        "metric": "euclidean",
        "method": "online",
        "neighborhood": "bubble",
        "init": "random",
        "n_epochs": None,
        "n_restarts": 1,
        "radius": None,
        "learning_rate": 0.05,
    }
    return Settings.choose(grid, x.shape, **defaults | options)


def rows_and_codes(width):
    """Half of the rows have missing values, so that both paths of each kernel run."""
    rng = np.random.default_rng(width)
    x = rng.normal(size=(14, width))
    x[::2][rng.random((7, width)) < 0.15] = np.nan
    return x, rng.normal(size=(6, width))


@pytest.mark.parametrize(
    ("grid", "neighbours"),
    [
        (Grid(3, 3), [2, 3, 2, 3, 4, 3, 2, 3, 2]),
        (Grid(3, 3, toroidal=True), [4] * 9),
        (Grid(3, 3, "hexagonal"), [2, 4, 3, 5, 6, 3, 2, 4, 3]),
        (Grid(4, 3, "hexagonal", toroidal=True), [6] * 12),
    ],
)
def test_nodes_have_the_right_neighbours(grid, neighbours):
    assert (grid.distances == 1).sum(axis=1).tolist() == neighbours


@given(st.integers(1, 10**7), st.booleans())
def test_the_default_grid_is_bounded_and_closes(n_items, toroidal):
    grid = Grid.choose(None, n_items, "hexagonal", toroidal)
    assert 1 <= len(grid) <= min(max(n_items, 2), 400)
    assert not (toroidal and grid.rows % 2)


@pytest.mark.parametrize(("neighborhood", "width"), [("bubble", 21), ("gaussian", 70)])
@pytest.mark.parametrize("metric", TRAINED)
def test_online_training_follows_the_literal_rule(metric, neighborhood, width):
    x, codes = rows_and_codes(width)
    grid = Grid(2, 3, "hexagonal")
    options = {"n_epochs": 2, "radius": (2, 0.4), "learning_rate": (0.3, 0.1)}
    settings = settings_for(x, grid, metric=metric, neighborhood=neighborhood, **options)
    rng = np.random.default_rng(1)
    order = np.concatenate([rng.permutation(14), rng.permutation(14)])
    radii, rates = (
        np.linspace(2, 0.4, 28, endpoint=False),
        np.linspace(0.3, 0.1, 28, endpoint=False),
    )
    expected, errors = naive.train_online(
        x, codes, grid.distances, order, radii, rates, metric, neighborhood
    )
    curve = list(train_online(Matcher.of(x, metric), codes, settings, np.random.default_rng(1)))
    np.testing.assert_allclose(codes, expected, atol=1e-5)
    np.testing.assert_allclose(curve, errors.reshape(2, 14).mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("metric", TRAINED)
def test_a_batch_step_is_a_weighted_mean(metric):
    (x, codes), grid = rows_and_codes(21), Grid(2, 3)
    options = {"method": "batch", "neighborhood": "gaussian", "n_epochs": 1, "radius": (2, 0.8)}
    expected = naive.batch_step(x, codes, grid.distances, 0.8, metric)
    list(train_batch(Matcher.of(x, metric), codes, settings_for(x, grid, **options), 1))
    np.testing.assert_allclose(codes, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["online", "batch"])
@pytest.mark.parametrize("init", ["random", "pca"])
def test_a_chain_unfolds_along_a_line(method, init):
    x = np.linspace(0, 1, 200)[:, None] * [1.0, 2.0]
    found = fit(x, settings_for(x, Grid(1, 8), method=method, init=init), seed=0).placement
    steps = np.diff(found.matches.nodes)
    assert set(steps) in ({0, 1}, {0, -1})
    assert np.count_nonzero(steps) == 7
    assert found.topographic_error == 0


@pytest.mark.parametrize("method", ["online", "batch"])
@pytest.mark.parametrize("seed", range(4))
def test_nodes_part_after_a_radius_that_covers_the_grid(method, seed):
    x = np.repeat([[0.0, 1], [5, 3]], 10, axis=0)
    settings = settings_for(x, Grid(2, 1), method=method, radius=3)
    assert np.bincount(fit(x, settings, seed=seed).placement.matches.nodes).tolist() == [10, 10]


@pytest.mark.parametrize("seed", range(5))
def test_batch_training_strands_no_node_between_clusters(seed):
    x = waves(24, seed=seed).X.T
    nodes = fit(x, settings_for(x, Grid(3, 1), method="batch"), seed=seed).placement.matches.nodes
    assert np.bincount(nodes).tolist() == [8, 8, 8]


@pytest.mark.parametrize(("factor", "offset"), [(1e-40, 0), (1e40, 0), (1, 1e9)])
def test_the_unit_and_origin_of_the_values_do_not_matter(factor, offset):
    x = waves().X.T
    settings = settings_for(x, Grid(3, 1))
    plain, moved = (fit(values, settings, seed=0) for values in (x, x * factor + offset))
    np.testing.assert_allclose((moved.codes - offset) / factor, plain.codes, rtol=1e-4)


def test_the_pca_start_spans_the_leading_components():
    x = np.random.default_rng(0).normal(size=(80, 4)) * [1, 9, 4, 1]
    codes = pca_start(Matcher.of(x, "euclidean"), Grid(5, 3)).reshape(5, 3, 4)
    sides = np.array([codes[1, 0] - codes[0, 0], codes[0, 1] - codes[0, 0]])
    sides /= np.linalg.norm(sides, axis=1)[:, None]
    np.testing.assert_allclose(abs(sides @ PCA(2).fit(x).components_.T), np.eye(2), atol=1e-9)


def test_stale_ranks_cost_little():
    x = waves(2000, 20).X.T + np.random.default_rng(0).normal(size=(2000, 20))
    ranks = naive.standardise(x, "spearman")
    by_block = fit(x, settings_for(x, Grid(4, 4), metric="spearman"), seed=0)
    by_step = fit(ranks, settings_for(x, Grid(4, 4), metric="pearson"), seed=0)
    reference = Matcher.of(x, "spearman").match(by_step.codes).distances.mean()
    assert by_block.placement.quantization_error < 1.01 * reference
