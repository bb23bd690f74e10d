import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr, zscore
from sklearn.manifold import trustworthiness
from sklearn.neighbors import kneighbors_graph

import exprmap as em
from exprmap.core.embedding.map_quality import score_items, score_maps
from tests.naive.guards import labelled


def embedded(n=90):
    """Points near a plane, and that plane as a map made elsewhere."""
    adata = labelled(n, 30)
    adata.X[:, :2] *= 8
    adata.obsm["X_umap"] = adata.X[:, :2].astype(np.float32)
    return adata


def scores(adata, basis="umap", **options):
    em.tl.map_quality(adata, basis, **options)
    return em.get.map_quality(adata, part="summary").iloc[0]


@pytest.mark.parametrize(("n", "k"), [(5, 2), (90, 10), (300, 25)])
def test_scores_equal_those_of_other_libraries(n, k):
    adata = embedded(n)
    x, coords = adata.X, adata.obsm["X_umap"].astype(float)
    found = scores(adata, n_neighbors=k)
    assert found["trustworthiness"] == pytest.approx(trustworthiness(x, coords, n_neighbors=k))
    assert found["continuity"] == pytest.approx(trustworthiness(coords, x, n_neighbors=k))
    assert found["distance_correlation"] == pytest.approx(spearmanr(pdist(x), pdist(coords))[0])
    shared = kneighbors_graph(x, k).multiply(kneighbors_graph(coords, k)).toarray()
    np.testing.assert_allclose(adata.obs["map_quality_neighbor_recall"], shared.sum(axis=1) / k)


def test_a_map_is_held_against_what_it_was_made_from():
    adata = embedded()
    em.tl.pca_map(adata, scale="zscore", mask_var=np.arange(30) < 20)
    expected = trustworthiness(zscore(adata.X[:, :20], 1), adata.obsm["X_pca_map"], n_neighbors=10)
    assert scores(adata, "pca_map")["trustworthiness"] == pytest.approx(expected)
    em.tl.mds_map(adata)
    coords = adata.obsm["X_mds_map"]
    expected = trustworthiness(adata.X, coords, n_neighbors=10, metric="correlation")
    assert scores(adata, "mds_map")["trustworthiness"] == pytest.approx(expected)


def test_a_misplaced_item_is_flagged_and_so_is_most_of_a_shuffled_map():
    adata = embedded(400)
    coords = adata.obsm["X_umap"]
    moved = coords[:, 0].argmax()
    coords[moved, 0] *= -1
    scores(adata)
    assert np.flatnonzero(adata.obs["map_quality_unreliable"]).tolist() == [moved]
    adata.obsm["X_umap"] = np.random.default_rng(0).permutation(coords)
    assert scores(adata)["n_unreliable"] / 400 == pytest.approx(0.95, abs=0.04)
    assert adata.obs["map_quality_p_value"].mean() == pytest.approx(0.5, abs=0.08)


def test_sweeps_and_sparse_input_get_the_same_scores():
    adata = embedded()
    coords = adata.obsm["X_umap"].astype(float)
    whole = score_maps(adata.X, [coords, coords * np.nan], n_jobs=1)
    x = sparse.csr_matrix(adata.X)
    each, *_ = score_items(x, coords, 10, metric="euclidean", seed=0, n_jobs=1)
    np.testing.assert_allclose(whole["trustworthiness"], [each["trustworthiness"].mean(), np.nan])
    np.testing.assert_allclose(whole["neighbor_recall"], [each["neighbor_recall"].mean(), np.nan])


def test_too_few_items_are_scored_but_not_flagged(tmp_path):
    adata = embedded(6)
    assert scores(adata)["n_unreliable"] == 0
    assert adata.obs["map_quality_unreliable"].isna().all()
    assert adata.obs["map_quality_neighbor_recall"].notna().all()
    adata.write_h5ad(tmp_path / "saved.h5ad")
    assert em.pl.map_quality(adata).get_legend() is None


def test_items_off_the_map_get_no_score():
    adata = embedded()
    adata.obsm["X_umap"][3] = np.nan
    adata.X[5, 5] = np.nan
    assert scores(adata, metric="pearson")["trustworthiness"] > 0.8
    assert em.get.map_quality(adata)["name"].tolist() == adata.obs_names.drop("s3").tolist()


def test_bad_input_is_named():
    adata = embedded()
    with pytest.raises(ValueError, match="at most 44"):
        scores(adata, n_neighbors=45)
    adata.obsm["X_umap"][:] = 1
    with pytest.raises(ValueError, match="one spot"):
        scores(adata)
