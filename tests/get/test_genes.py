import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import exprmap as em
from tests.marker_data import course, experiment


@pytest.mark.parametrize("storage", [np.array, sparse.csc_matrix])
def test_similar_genes_equal_pairwise_correlations(storage):
    adata = experiment(40)
    adata.X[[0, 3, 5], [2, 7, 2]] = np.nan
    adata.X[:, 30], adata.X[3:, 31], adata.X[:6, 32] = 5.1, np.nan, 0
    expected = adata.to_df().drop(columns=["g30", "g31"]).corr()["g2"].drop("g2")
    adata.X = storage(adata.X)
    found = em.get.similar_genes(adata, "SYM2", n=100)
    expected = expected.sort_values(ascending=False)
    assert list(found["gene"]) == list(expected.index)
    np.testing.assert_allclose(found["correlation"], expected)
    assert found["symbol"][0] == found["gene"][0].replace("g", "Sym")
    assert em.get.similar_genes(adata, "g2", 1, opposite=True)["gene"][0] == expected.index[-1]


def test_a_gene_is_found_as_people_type_it():
    adata = experiment(40)
    adata.var_names = ["ENSG00000141510.17", *adata.var_names[1:]]
    adata.var.loc[["g1", "g2", "g3"], "symbol"] = ["Twin /// Other", "Twin", "TWIN"]
    for name in ("ensg00000141510", " Sym0 "):
        assert set(em.get.similar_genes(adata, name, 9)["gene"]) == set(adata.var_names[1:10])
    assert {"g1", "g2", "g3"} & set(em.get.similar_genes(adata, "Twin")["gene"]) == {"g3"}
    with pytest.raises(ValueError, match="Did you mean 'Sym12'"):
        em.get.similar_genes(adata, "Symm12")
    adata.X[:, 5] = 1.5
    with pytest.raises(ValueError, match="same in all samples"):
        em.get.similar_genes(adata, "g5")


@pytest.mark.parametrize(
    ("times", "places", "title"),
    [
        ([0, 15, 120], [0, 15, 120], "when"),
        (["Day0", "Day2", "Day10"], [0, 2, 10], "when (days)"),
        (["Day-7", "Day0", "Day7"], [-7, 0, 7], "when (days)"),
        (["Day-1", "Day-3", "Day-7"], [1, 3, 7], "when (days)"),
        (["0", "30 min", "2h"], [0, 30, 120], "when (minutes)"),
        (["-1 h", "0,5 h", "6 h"], [-1, 0.5, 6], "when (hours)"),
        (["T-1", "T-2", "T-10"], [1, 2, 10], "when"),
        (["E9.5", "E12.5", "P1"], [0, 1, 2], "when"),
        (["egg", "larva", "adult"], [0, 1, 2], "when"),
        (pd.to_datetime(["2020-01-01", "2020-01-03", "2020-02-01"]), [0, 2, 31], "when (days)"),
    ],
)
def test_time_courses_average_replicates_at_real_times(times, places, title):
    adata = course(times)
    table = em.get.profiles(adata, "module", time="when")
    assert (table.attrs["groupby"], table.attrs["time_title"]) == ("strain", title)
    line = table[(table["profile"] == "rising") & (table["group"] == "wt")]
    x = adata.X[:, :10]
    levels = ((x - x.mean(axis=0)) / x.std(axis=0, ddof=1)).mean(axis=1)[:6].reshape(3, 2)
    assert list(line["time"]) == places
    np.testing.assert_allclose(line["mean"], levels.mean(axis=1))
    np.testing.assert_allclose(line["sd"], levels.std(axis=1, ddof=1))


def test_a_baseline_comes_before_the_stages_that_have_a_time():
    table = em.get.profiles(course(["12h", "6h", "baseline"]), "module", time="when")
    assert list(table["stage"].unique()) == ["baseline", "6h", "12h"]


def test_pooled_courses_single_genes_and_missing_times():
    adata = course([0, 15, np.nan])
    table = em.get.profiles(adata, ["3"], time="when", groupby="none")
    assert list(table["n_samples"]) == [4, 4]
    assert table["mean"][1] == pytest.approx(adata.X[adata.obs["when"] == 15, 3].mean())
    with pytest.raises(ValueError, match="two or more times"):
        em.get.profiles(course([1, 1, 1]), "module", time="when")


def test_gene_clusters_name_what_they_follow():
    adata = course([0, 15, 120])
    adata.var["module"] = np.repeat(["rising", "odd", "strain", "noise"], 5)
    adata.X[:, 5:10] = (
        np.random.default_rng(1).normal(8, 0.1, (12, 5)) - 3 * (np.arange(12) == 4)[:, None]
    )
    adata.X[:, 15:] = np.random.default_rng(2).normal(8, 1, (12, 5))
    adata.X[:, 0] += np.random.default_rng(3).normal(0, 0.7, 12)
    table = em.get.gene_clusters(adata, "module", n_central=4).set_index("cluster")
    assert table["follows"].to_dict() == {
        "noise": "",
        "odd": "one sample",
        "rising": "when",
        "strain": "strain",
    }
    assert list(table["highest"]) == ["", "all but 4", "120", "mut"]
    assert set(table.loc["rising", "central_genes"].split(", ")) == set("1234")


def test_the_heat_map_of_markers_holds_z_scores_in_group_order():
    adata = experiment()[::-1].copy()
    em.tl.markers(adata, "group")
    cells = em.get.heatmap(adata, n_top=4)
    assert list(cells.drop_duplicates("row")["gene_group"]) == list(np.repeat(list("abc"), 4))
    assert list(cells.drop_duplicates("column")["group"]) == list(np.repeat(list("abc"), 4))
    table = adata.to_df()
    scores = ((table - table.mean()) / table.std()).stack()
    np.testing.assert_allclose(
        cells["value"], scores[pd.MultiIndex.from_frame(cells[["sample", "gene"]])]
    )
    bars = em.get.heatmap(adata, part="annotations")
    donors = bars[bars["annotation"] == "donor"]
    assert list(donors["label"]) == list(adata.obs.loc[donors["sample"], "donor"])
    assert em.get.heatmap(adata, part="trees").empty


def test_a_list_keeps_its_order_and_names_what_is_absent():
    with pytest.warns(em.ExprmapWarning, match="'nope'"):
        cells = em.get.heatmap(experiment(), ["sym9", "nope", "g2"], scale="none")
    assert list(cells["symbol"].unique()) == ["Sym9", "Sym2"]


def test_of_many_samples_every_group_is_drawn():
    adata = AnnData(sparse.random(5000, 6, 0.3, "csr", random_state=0))
    adata.obs["kind"] = np.where(np.arange(5000) < 4, "rare", "usual")
    drawn = em.get.heatmap(adata, groupby="kind").drop_duplicates("sample")["group"].value_counts()
    assert drawn.to_dict() == {"usual": 1998, "rare": 4}


def test_sparse_gene_clusters_equal_dense_ones():
    adata = course([0, 15, 120])
    adata.X = np.where(adata.X > 8.5, adata.X, 0) * (np.arange(20) != 3)
    thin = adata.copy()
    thin.X = sparse.csr_matrix(adata.X)
    pd.testing.assert_frame_equal(*(em.get.profiles(a, "module") for a in (adata, thin)))
    dense, found = (em.get.gene_clusters(a, "module") for a in (adata, thin))
    pd.testing.assert_frame_equal(found, dense)


def test_counts_draw_a_warning():
    adata = experiment()
    adata.X = np.round(2**adata.X)
    with pytest.warns(em.ExprmapWarning, match="normalize"):
        em.get.similar_genes(adata, "g1")
    with pytest.warns(em.ExprmapWarning, match="normalize"):
        em.get.heatmap(adata, ["g1"])
