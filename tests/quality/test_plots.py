import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import exprmap as em
from tests.quality.tables import annotated, counts, logs, with_sexes


def test_the_pca_is_that_of_scikit_learn():
    adata, peer = annotated(x := logs()), PCA(10, svd_solver="full")
    scores = peer.fit_transform(x)
    points = em.get.pca(adata, components=(3, 1))
    np.testing.assert_allclose(points[["x", "y"]].abs(), np.abs(scores[:, [2, 0]]), atol=1e-8)
    np.testing.assert_allclose(
        em.get.pca(adata, part="scree")["share"], peer.explained_variance_ratio_
    )
    first = em.get.pca(adata, part="loadings").query("component == 1").set_index("gene")["loading"]
    np.testing.assert_allclose(first[adata.var_names].abs(), np.abs(peer.components_[0]), atol=1e-8)


def test_the_pca_follows_the_stored_map_and_normalises_counts():
    adata = annotated(counts())
    as_read = em.get.pca(adata)
    em.pp.normalize(adata)
    np.testing.assert_allclose(as_read["x"], em.get.pca(adata)["x"])
    em.tl.pca_map(adata, mask_var=np.arange(600) < 100)
    np.testing.assert_allclose(em.get.pca(adata)[["x", "y"]], adata.obsm["X_pca_map"], atol=1e-8)


def test_the_pca_draws_names_shapes_and_panels():
    adata = with_sexes()
    ax = em.pl.pca(adata, "group", shape="Sex", components=(1, 3), scree=True, loadings=5)
    assert ax.get_ylabel().startswith("PC3 (")
    assert set(adata.obs_names) <= {text.get_text() for text in ax.texts}
    assert [len(dots.get_offsets()) for dots in ax.collections] == [6, 6]
    assert len(ax.figure.axes) == 4
    assert len(em.pl.pca(adata, "XIST", names=False).figure.axes) == 2
    with pytest.raises(ValueError, match="go up to 11"):
        em.pl.pca(adata, components=(1, 12))


def test_distances_are_root_mean_squares_with_groups_together():
    adata = annotated(x := logs())
    cells = em.get.sample_distances(adata)
    square = cells.pivot_table("distance", "sample", "other").loc[adata.obs_names, adata.obs_names]
    np.testing.assert_allclose(square, cdist(x, x) / np.sqrt(600), atol=1e-6)
    groups = "".join(em.get.sample_distances(adata, "group", part="annotations")["label"])
    assert groups in ("a" * 6 + "b" * 6, "b" * 6 + "a" * 6)
    names = {tick.get_text() for tick in em.pl.sample_distances(adata).get_yticklabels()}
    assert names == set(adata.obs_names)


@pytest.mark.parametrize("n_samples", [8, 60])
def test_the_quality_plot_names_the_flagged(n_samples):
    adata = annotated(counts(n_samples))
    adata.X[3] = 0
    em.tl.sample_qc(adata, "group")
    axes = em.pl.sample_qc(adata).axes
    red = [tick for tick in axes[0].get_yticklabels() if tick.get_weight() == "bold"]
    assert [text.get_text() for text in (*red, *axes[-1].texts) if text.get_text()] == ["s3"]


def test_a_mixture_is_drawn_beside_the_curve_of_its_share():
    adata = annotated(logs())
    adata.X[0] = np.log2(0.7 * 2 ** adata.X[0] + 0.3 * 2 ** logs(14)[13])
    em.tl.sample_qc(adata, "group")
    x, y = em.pl.sample_qc(adata, mixtures=True).axes[0].collections[-1].get_offsets().T
    assert np.std(y - np.log2(0.7 + 0.3 * 2**x)) < 0.3
    em.tl.sample_qc(adata)
    with pytest.raises(ValueError, match="No sample was found to be a mixture"):
        em.pl.sample_qc(adata, mixtures=True)
