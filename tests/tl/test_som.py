import shutil
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import adjusted_rand_score

import exprmap as em
from exprmap._utils.messages import ExprmapWarning
from exprmap.core.cluster.regrouping import Recipe, regroup
from exprmap.core.neighbors.distances import METRICS, comparable
from tests.naive import som as naive
from tests.som_data import nodes_of, waves

YEAST = Path(__file__).parents[2] / "data" / "yeast.tsv.gz"


@pytest.fixture
def cho(reference_data):
    folder = reference_data / "cohorts"
    adata = anndata.AnnData(pd.read_csv(folder / "cho384.tsv.gz", sep="\t", index_col=0).T)
    adata.var["phase"] = pd.read_csv(folder / "cho384_genes.tsv", sep="\t")["phase"].to_numpy()
    return adata


@pytest.mark.parametrize("method", ["online", "batch"])
@pytest.mark.parametrize("metric", METRICS)
def test_finds_the_waves_and_reports_true_distances(metric, method):
    adata = waves(24, missing=0.08)
    em.tl.som(
        adata, (3, 1), metric=metric, method=method, n_epochs=15, learning_rate=0.2, n_restarts=2
    )
    entry, nodes, x = adata.uns["gene_som"], nodes_of(adata), adata.X.T
    assert adjusted_rand_score(adata.var["wave"], nodes) == 1
    distances = np.array([[naive.distance(p, code, metric) for code in entry["codes"]] for p in x])
    np.testing.assert_array_equal(nodes, distances.argmin(axis=1))
    np.testing.assert_allclose(adata.var["gene_som_distance"], distances.min(axis=1), atol=1e-9)
    assert entry["quantization_error"] == pytest.approx(distances.min(axis=1).mean())
    scores = naive.scores(x, nodes, entry["codes"], metric)
    np.testing.assert_allclose(adata.var["gene_som_score"], scores, atol=1e-9)
    np.testing.assert_allclose(entry["nodes"]["score"], pd.Series(scores).groupby(nodes).mean())


def test_topographic_error_and_u_matrix():
    adata = anndata.AnnData(np.random.default_rng(0).normal(size=(6, 150)))
    em.tl.som(adata, (4, 5), metric="manhattan")
    entry = adata.uns["gene_som"]
    codes = entry["codes"]
    best = np.abs(adata.X.T[:, None] - codes).mean(axis=2).argsort(axis=1)[:, :2]
    apart = np.abs(np.diff(np.divmod(best, 5))).max(axis=0) > 1
    assert 0 < entry["topographic_error"] == pytest.approx(apart.mean())
    assert entry["nodes"]["u_distance"][0] == pytest.approx(np.abs(codes[[1, 5]] - codes[0]).mean())


def test_keeps_the_best_start_and_its_falling_curve():
    adata = waves()
    em.tl.som(adata, (3, 3), n_restarts=4)
    entry = adata.uns["gene_som"]
    assert len(set(entry["restarts"])) == 4
    assert entry["quantization_error"] == entry["restarts"].min()
    curve = entry["training"]["error"].to_numpy()
    assert curve[:10].min() > curve[-10:].max()
    assert curve[-1] == pytest.approx(entry["quantization_error"], rel=0.05)


@pytest.mark.parametrize("method", ["online", "batch"])
@pytest.mark.parametrize("base", ["pearson", "spearman", "kendall"])
def test_abs_joins_mirror_images_and_anti_mirrors_the_map(base, method):
    x = waves(30).X
    adata = anndata.AnnData(np.hstack([x, 3 - 2 * x]))
    for sign in ("", "abs_", "anti_"):
        options = {"method": method, "n_epochs": 3, "n_restarts": 1, "key_added": f"{sign}map"}
        em.tl.som(adata, (3, 2), metric=sign + base, **options)
    nodes, mirrored = nodes_of(adata, "abs_map"), adata.var["abs_map_mirrored"].to_numpy(bool)
    np.testing.assert_array_equal(nodes[:30], nodes[30:])
    np.testing.assert_array_equal(mirrored[:30], ~mirrored[30:])
    assert len(set(nodes)) >= 3
    assert (nodes_of(adata, "map")[:30] != nodes_of(adata, "map")[30:]).all()
    np.testing.assert_array_equal(nodes_of(adata, "anti_map"), nodes_of(adata, "map"))
    np.testing.assert_array_equal(adata.uns["anti_map"]["codes"], -adata.uns["map"]["codes"])


def test_a_new_map_leaves_no_mirror_marks_of_the_old():
    adata = anndata.AnnData(np.hstack([waves().X, -waves().X]))
    em.tl.som(adata, (2, 2), metric="abs_pearson")
    em.tl.som(adata, (2, 2))
    assert "gene_som_mirrored" not in adata.var


@pytest.mark.parametrize("metric", ["euclidean", "pearson", "kendall"])
def test_yeast_with_real_missing_values_gives_one_result_per_gene(metric):
    adata = anndata.AnnData(pd.read_csv(YEAST, sep="\t", index_col=0).T)
    alpha = adata[adata.obs_names.str.startswith("alpha")].copy()
    n_values = (~np.isnan(alpha.X)).sum(axis=0)
    empty = alpha.var_names[n_values == 0]
    assert len(empty) > 0
    with pytest.warns(ExprmapWarning, match=empty[0]):
        em.tl.som(alpha, (3, 2), metric=metric, n_epochs=2)
    usable = n_values >= (1 if metric == "euclidean" else 3)
    for column in ("gene_som", "gene_som_score"):
        np.testing.assert_array_equal(alpha.var[column].notna(), usable)


def test_flat_genes_are_named_and_an_empty_sample_moves_nothing():
    adata = waves()
    adata.X[:, 5], adata.X[3] = 2.0, np.nan
    without = adata[adata.obs_names != "s3"].copy()
    for data in (adata, without):
        with pytest.warns(ExprmapWarning, match="1 gene .*flat.*'g5'"):
            em.tl.som(data, (2, 2))
    codes = adata.uns["gene_som"]["codes"]
    assert np.isnan(codes[:, 3]).all()
    np.testing.assert_allclose(np.delete(codes, 3, axis=1), without.uns["gene_som"]["codes"])
    assert adata.var["gene_som"].isna().tolist() == [k == 5 for k in range(60)]


@pytest.mark.parametrize("method", ["online", "batch"])
def test_one_node_holds_everything(method):
    adata = waves()
    em.tl.som(adata, (1, 1), metric="euclidean", method=method)
    assert set(adata.var["gene_som"]) == {"1"}
    assert adata.uns["gene_som"]["topographic_error"] == 0
    np.testing.assert_allclose(adata.uns["gene_som"]["codes"][0], adata.X.mean(axis=1), atol=0.1)


@pytest.mark.parametrize("method", ["online", "batch"])
def test_more_nodes_than_items(method, notices):
    adata = waves(3)
    em.tl.som(adata, (4, 4), method=method)
    assert any("16 nodes for 3 genes" in notice for notice in notices)
    assert adata.var["gene_som"].nunique() == 3
    assert len(adata.var["gene_som"].cat.categories) == 16
    assert (adata.var["gene_som_score"] == 0).all()


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 9), st.integers(3, 7)),
    grid=st.tuples(st.sampled_from([2, 4]), st.integers(1, 3)),
    options=st.fixed_dictionaries(
        {
            "metric": st.sampled_from(METRICS),
            "method": st.sampled_from(["online", "batch"]),
            "init": st.sampled_from(["random", "pca"]),
            "topology": st.sampled_from(["rectangular", "hexagonal"]),
            "neighborhood": st.sampled_from(["bubble", "gaussian"]),
            "toroidal": st.booleans(),
        }
    ),
)
def test_ties_missing_values_and_duplicates_always_give_finite_results(seed, shape, grid, options):
    x = np.random.default_rng(seed).choice([0, 1, 1, 2, np.nan], size=shape)
    x[0, :3] = 0, 1, 2
    adata = anndata.AnnData(x[comparable(x, options["metric"])].T)
    em.tl.som(adata, grid, n_epochs=2, n_restarts=1, **options)
    values = adata.var[["gene_som_score", "gene_som_distance"]].to_numpy()
    assert np.isfinite(values).all()
    assert (values >= 0).all()
    assert adata.uns["gene_som"]["nodes"]["size"].sum() == adata.n_vars


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": 6}, "rows and columns"),
        ({"grid": "3x2"}, "rows and columns"),
        ({"grid": (0, 2)}, "`grid` must be a whole number"),
        ({"grid": (3000, 3000)}, "smaller `grid`"),
        ({"grid": (3, 2), "topology": "hexagonal", "toroidal": True}, "even number of rows"),
        ({"metric": "person"}, "Did you mean 'pearson'"),
        ({"neighborhood": "gauss"}, "Did you mean 'gaussian'"),
        ({"method": "fast"}, "`method`"),
        ({"n_epochs": 0}, "`n_epochs`"),
        ({"radius": (1, 2)}, "must not grow"),
        ({"radius": (3, 2, 1)}, "first and last"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": 2}, "from 0 to 1"),
        ({"mask_var": np.zeros(60, bool)}, "selects no genes"),
        ({"mask_obs": np.arange(12) < 2}, "fewer than 3 values"),
    ],
)
def test_bad_input_is_named(options, message):
    adata = waves()
    with pytest.raises(ValueError, match=message):
        em.tl.som(adata, **options)
    assert not adata.uns


def test_saved_params_retrain_the_same_map(tmp_path):
    adata = waves(missing=0.05)
    em.tl.som(adata, (2, 3), metric="manhattan", scale="minmax", topology="hexagonal", rng=4)
    adata.write_h5ad(tmp_path / "map.h5ad")
    params = anndata.read_h5ad(tmp_path / "map.h5ad").uns["gene_som"]["params"]
    with_flat = np.vstack([adata.X.T, np.ones(12)])
    recipe = Recipe(params, em.tl.som.traits.regroup)
    assert regroup(with_flat, recipe).tolist() == [*nodes_of(adata), -1]


@pytest.mark.parametrize("method", ["online", "batch"])
def test_cell_cycle_reaches_kohonens_level(cho, method):
    em.tl.som(cho, (3, 2), metric="euclidean", method=method)
    assert cho.uns["gene_som"]["quantization_error"] <= 0.546
    em.tl.som(cho, (5, 1), method=method)
    assert adjusted_rand_score(cho.var["phase"], cho.var["gene_som"]) >= 0.36


def test_cell_cycle_against_kohonen_itself(cho, reference_data):
    script = """
    if (!requireNamespace("kohonen", quietly = TRUE)) quit()
    x <- as.matrix(read.delim(commandArgs(TRUE))[, -1])
    set.seed(1)
    cat(median(replicate(5, mean(sqrt(kohonen::som(x, kohonen::somgrid(3, 2))$distances / 17)))))
    """
    command = ["Rscript", "-e", script, reference_data / "cohorts" / "cho384.tsv.gz"]
    error = shutil.which("Rscript") and subprocess.check_output(command, text=True)
    if not error:
        pytest.skip("R's kohonen is not installed")
    em.tl.som(cho, (3, 2), metric="euclidean")
    assert cho.uns["gene_som"]["quantization_error"] == pytest.approx(float(error), rel=0.01)
