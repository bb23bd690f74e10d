import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import exprmap as em
from exprmap.tl import _clusters
from tests.helpers import public_study
from tests.landscapes import QUICK, noise, tissues


def note(adata, key="dbscan"):
    assert np.isnan(adata.uns[key]["p_value"])
    return adata.uns[key]["p_value_note"]


@pytest.mark.parametrize("scale", ["none", "zscore", "minmax"])
def test_real_classes_are_found_and_beat_noise(scale):
    adata = tissues()
    adata.X[0, 0] = np.nan
    em.tl.tsne(adata, scale=scale, **QUICK)
    em.tl.dbscan(adata, n_null=24)
    assert adjusted_rand_score(adata.obs["tissue"], adata.obs["dbscan"]) == 1
    assert (adata.uns["dbscan"]["p_value"], adata.uns["dbscan"]["p_value_note"]) == (0.04, "")
    search = em.get.dbscan_search(adata)
    assert search.loc[search["chosen"], "silhouette"].item() == adata.uns["dbscan"]["silhouette"]
    assert adata.uns["dbscan"]["silhouette"] == search.loc[search["valid"], "silhouette"].max()


def test_clusters_in_noise_are_called_chance():
    results = []
    for seed in range(12):
        adata = noise(n_genes=10, seed=seed)
        em.tl.tsne(adata, perplexity=4, **QUICK)
        em.tl.dbscan(adata, n_null=19)
        results.append(adata.uns["dbscan"])
    assert sum(result["n_clusters"] > 1 for result in results) >= 9
    assert sum(result["p_value"] <= 0.05 for result in results) <= 2
    assert any("may be chance" in result["p_value_note"] for result in results)


@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_the_p_value_is_that_of_the_consensus_on_any_map_and_radius(scale):
    adata = noise(n_genes=10)
    em.tl.consensus(adata, scale=scale, n_rounds=1, n_null=39)
    em.tl.tsne(adata, perplexity=4, scale=scale, **QUICK)
    em.tl.ssp(adata, None, perplexities=[3], n_pcs=None, scale=scale, **QUICK)
    for basis, eps in (("tsne", None), ("ssp", 3.0)):
        em.tl.dbscan(adata, basis, eps=eps, max_unassigned=1, n_null=39)
        assert adata.uns["dbscan"]["p_value"] == adata.uns["consensus"]["p_value"] < 1
    assert adata.uns["dbscan"]["eps"] == 3


def test_large_data_is_tested_on_a_sample(monkeypatch):
    monkeypatch.setitem(_clusters._MAX_TESTED, "obs", 25)
    adata = tissues((40, 40, 40))
    em.tl.tsne(adata, **QUICK)
    em.tl.dbscan(adata, n_null=24)
    assert (adata.uns["dbscan"]["n_tested"], adata.uns["dbscan"]["p_value"]) == (25, 0.04)
    assert adata.obs["dbscan"].notna().all()


def test_a_subset_is_clustered_again_on_the_same_coordinates():
    adata = tissues((20, 20, 20))
    adata.obsm["X_drawn"][:10] += 7
    adata.obsm["X_drawn"][20:] *= 4
    em.tl.dbscan(adata, "drawn", mask_obs=adata.obs["tissue"] == "t0", key_added="inner")
    assert adata.obs["inner"].cat.codes.tolist() == [0] * 10 + [1] * 10 + [-1] * 40


def test_a_subset_is_tested_against_its_own_noise():
    adata = tissues()
    em.tl.tsne(adata, **QUICK)
    em.tl.dbscan(adata, mask_obs=adata.obs["tissue"] < "t2", n_null=24)
    assert (adata.uns["dbscan"]["n_tested"], adata.uns["dbscan"]["p_value"]) == (30, 0.04)


def test_pieces_cut_from_noise_are_not_tested():
    adata = noise(90, 3)
    em.tl.tsne(adata, perplexity=4, **QUICK)
    em.tl.dbscan(adata, n_null=19)
    assert adata.uns["dbscan"]["n_clusters"] > 2
    em.tl.dbscan(adata, mask_obs=adata.obs["dbscan"].isin(["1", "2"]), key_added="inner")
    assert "picked as clusters of 'dbscan'" in note(adata, "inner")


def test_pieces_cut_from_noise_stay_untested_in_a_new_object_and_on_a_new_map():
    adata = noise(90, 3)
    em.tl.tsne(adata, perplexity=4, **QUICK)
    em.tl.dbscan(adata, n_null=19)
    part = adata[adata.obs["dbscan"].isin(["1", "2", "3"])].copy()
    for _ in range(2):
        em.tl.tsne(part, perplexity=4, **QUICK)
        em.tl.dbscan(part)
        assert "picked as clusters of 'dbscan'" in note(part)


def test_pieces_cut_by_another_method_are_not_tested():
    adata = noise(90, 3)
    em.tl.tsne(adata, perplexity=4, **QUICK)
    em.tl.kmeans(adata, 4)
    adata.obs["picked"] = adata.obs["kmeans"].isin(["1", "2"])
    em.tl.dbscan(adata, mask_obs="picked")
    assert "picked as clusters of 'kmeans'" in note(adata)


def test_classes_that_the_groups_happen_to_match_are_tested():
    adata = tissues()
    em.tl.tsne(adata, **QUICK)
    em.tl.minigroups(adata)
    em.tl.dbscan(adata, mask_obs=adata.obs["tissue"] < "t2", n_null=24)
    assert adata.uns["dbscan"]["p_value"] == 0.04


def test_min_clusters_gives_the_finer_clustering_that_a_message_offers(notices):
    adata = em.datasets.tissues()
    em.tl.duplicates(adata)
    adata = adata[~adata.obs["duplicates_redundant"].to_numpy(bool)].copy()
    em.tl.tsne(adata)
    em.tl.dbscan(adata, n_null=0)
    assert adata.uns["dbscan"]["n_clusters"] >= 7 or "`min_clusters`" in notices[-1]
    em.tl.dbscan(adata, min_clusters=7, n_null=24)
    assert adata.uns["dbscan"]["n_clusters"] >= 7
    assert adata.uns["dbscan"]["p_value"] == 0.04
    counts = adata.obs.groupby("dbscan", observed=True)["tissue"].value_counts()
    assert counts.groupby("dbscan", observed=True).max().sum() > 0.9 * counts.sum()


def test_label_chosen_genes_give_no_p_value_even_after_subsetting():
    adata = noise(n_genes=3000)
    em.pp.select_differential(adata, "state", n_top=50)
    adata = adata[:, adata.var["differential"]].copy()
    em.tl.tsne(adata, **QUICK)
    em.tl.dbscan(adata)
    assert adata.uns["dbscan"]["n_clusters"] == 2
    assert "chosen by the label 'state'" in note(adata)


def test_other_reasons_for_no_p_value(notices):
    adata = tissues()
    em.tl.dbscan(adata, "drawn")
    assert "not made by tl.tsne" in note(adata)
    assert note(adata) in notices
    em.tl.pca_map(adata)
    em.tl.dbscan(adata, "pca_map", n_null=0)
    assert "`n_null` is 0" in note(adata)


def test_a_map_with_no_valid_eps(notices, tmp_path):
    adata = tissues()
    adata.obsm["X_even"] = np.column_stack(np.divmod(np.arange(60.0), 10))
    em.tl.dbscan(adata, "even")
    assert adata.obs["dbscan"].isna().all()
    assert (adata.uns["dbscan"]["n_clusters"], adata.uns["dbscan"]["p_value"]) == (0, 1)
    assert notices[-1].startswith("No clusters")
    adata.write_h5ad(tmp_path / "none.h5ad")
    with pytest.raises(ValueError, match="nothing to test"):
        em.tl.enrichment(adata, "dbscan", "tissue")
    em.tl.outliers(adata, "tissue", "dbscan")
    assert not adata.obs["outlier_off_cluster"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0}, "above 0"),
        ({"max_unassigned": 10}, "from 0 to 1"),
        ({"min_samples": 61}, "at least 61 samples"),
        ({"mask_var": np.arange(30) < 9}, "fixes the genes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        em.tl.dbscan(tissues(), "drawn", **options)


@pytest.mark.parametrize(("name", "min_ari"), [("gtex", 0.8), ("lung", 0.85)])
def test_cohorts(reference_data, name, min_ari):
    adata = public_study(reference_data, name)
    em.tl.tsne(adata)
    em.tl.dbscan(adata, n_null=24)
    assert adjusted_rand_score(adata.obs["tissue"], adata.obs["dbscan"].cat.codes) >= min_ari
    assert adata.uns["dbscan"]["p_value"] < 0.05
