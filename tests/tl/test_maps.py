"""tsne, neighbor_map, pca_map and mds_map, and the awkward input that every map must face."""

import numpy as np
import pytest
from anndata import AnnData
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import exprmap as em
from tests.contract.case import cohort


def ssp_by_kind(adata):
    em.tl.ssp(adata, "kind", select_by="neighbor_recall", n_restarts=1)


MAPS = {
    "tsne": em.tl.tsne,
    "neighbor_map": em.tl.neighbor_map,
    "pca_map": em.tl.pca_map,
    "mds_map": em.tl.mds_map,
    "ssp": ssp_by_kind,
}
every_map = pytest.mark.parametrize("name", MAPS)


def nearest_has_same_kind(adata, name):
    coords = adata.obsm[f"X_{name}"]
    nearest = (cdist(coords, coords) + np.diag(np.full(len(coords), np.inf))).argmin(axis=1)
    kinds = adata.obs["kind"].to_numpy()
    return (kinds[nearest] == kinds).all()


@every_map
def test_classes_stay_together_despite_missing_values_and_duplicates(name):
    adata = cohort()
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.05] = np.nan
    adata.X[3] = adata.X[0]
    MAPS[name](adata)
    assert nearest_has_same_kind(adata, name)
    if name != "mds_map":
        assert adata.uns[name]["n_filled"] == np.isnan(adata.X).sum()


@every_map
def test_five_samples(name):
    adata = cohort()[[0, 3, 6, 1, 4]].copy()
    MAPS[name](adata)
    assert nearest_has_same_kind(adata, name)


@every_map
def test_three_samples_are_too_few(name):
    with pytest.raises(ValueError, match="at least 4 samples, and has 3"):
        MAPS[name](cohort()[:3])


@every_map
def test_identical_samples_are_not_mapped(name):
    adata = cohort()
    adata.X[:] = adata.X[0]
    with pytest.raises(ValueError, match="the same profile"):
        MAPS[name](adata)


@pytest.mark.parametrize("name", ["neighbor_map", "mds_map", "ssp"])
def test_a_flat_sample_is_left_off_a_correlation_map(name):
    adata = cohort()
    adata.X[5] = 2
    with pytest.warns(em.ExprmapWarning, match="'s5'"):
        MAPS[name](adata)
    assert np.flatnonzero(np.isnan(adata.obsm[f"X_{name}"]).any(axis=1)).tolist() == [5]


def test_tsne_records_what_it_really_used():
    entry = em.tl.tsne(cohort(), copy=True).uns["tsne"]
    assert (entry["params"]["perplexity"], entry["params"]["n_pcs"]) == (35 / 3, 35)
    assert len(entry["restarts"]) == 16
    assert entry["kl"] == entry["restarts"].min()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 35}, "36 samples allow at most"),
        ({"perplexity": 0.5}, "`perplexity` must be at least 1"),
        ({"perplexity": np.nan}, "`perplexity` must be a finite"),
        ({"n_pcs": 40}, "at most 35 principal"),
        ({"n_pcs": 0}, "`n_pcs` must be"),
        ({"n_restarts": 0}, "`n_restarts` must be"),
        ({"n_iter": 0}, "`n_iter` must be"),
    ],
)
def test_an_impossible_setting_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        em.tl.tsne(cohort(), **options)


def test_pca_map_equals_scikit_learn():
    adata, reference = em.tl.pca_map(cohort(), copy=True), PCA(2)
    np.testing.assert_allclose(abs(adata.obsm["X_pca_map"]), abs(reference.fit_transform(adata.X)))
    np.testing.assert_allclose(
        adata.uns["pca_map"]["variance_ratio"], reference.explained_variance_ratio_
    )


def test_mds_map_recovers_points_of_a_plane():
    x = np.random.default_rng(0).normal(size=(20, 2))
    coords = em.tl.mds_map(AnnData(x), metric="euclidean", copy=True).obsm["X_mds_map"]
    np.testing.assert_allclose(pdist(coords), pdist(x) / np.sqrt(2))
