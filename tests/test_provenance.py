"""Results know what they were made from."""

from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap._axis import select
from exprmap._axis.results import forget, store_values
from exprmap._provenance import fingerprints, why_stale
from tests.contract.case import cohort
from tests.quality.tables import annotated, counts


@pytest.fixture
def tested():
    adata = cohort()
    em.tl.minigroups(adata, mask_var=np.arange(42) < 30)
    em.tl.purity(adata, "minigroup", "kind", n_permutations=9)
    em.tl.enrichment(adata, "minigroup", "kind")
    return adata


def swap_labels(adata):
    adata.obs.loc[["s0", "s1"], "kind"] = ["b/c", "a"]


def swap_values(adata):
    adata.X[[0, 1]] = adata.X[[1, 0]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (swap_labels, "the column 'kind' has changed"),
        (swap_values, "the values have changed. Run tl.minigroups and then"),
        (em.pp.center, "the values have changed"),
        (lambda adata: em.tl.minigroups(adata, metric="euclidean"), "'minigroup' has changed"),
        (lambda adata: adata[1:], "samples have been removed"),
        (lambda adata: adata[:, 1:], "genes have been removed"),
    ],
)
def test_stale_tables_and_plots_are_refused_with_calls_that_renew_them(tested, change, reason):
    changed = change(tested)
    adata = tested if changed is None else changed.copy()
    for show in (em.pl.purity, em.get.enrichment, em.pl.enrichment, em.get.purity):
        with pytest.raises(ValueError, match=reason) as refusal:
            show(adata)
    for call in str(refusal.value).splitlines()[1:]:
        eval(call.replace("...", "np.arange(42) < 30").strip())
    assert em.get.purity(adata)["size"].sum() == adata.n_obs


def test_what_a_result_did_not_read_may_change(tested):
    tested.X[:, 35] = 0
    tested.obs["note"] = "new"
    tested.obs = tested.obs.rename(columns={"kind": "class"}).astype({"class": str})
    assert why_stale(tested[::-1, 30::-1], "purity") is None


def test_masked_samples_may_be_dropped_and_masks_follow_the_items():
    adata = cohort()
    em.tl.kmeans(adata, 3, mask_obs=np.arange(36) > 2, mask_var=np.arange(42) % 2 == 0)
    assert why_stale(adata[3:], "kmeans") is None
    items = select(adata[[5, 0, 4], [3, 8, 2]], groupby="kmeans")
    assert (items.names.tolist(), items.feature_names.tolist()) == (["s5", "s4"], ["g8", "g2"])


def test_an_items_own_result_follows_a_subset_but_not_a_corrected_label():
    adata = cohort()
    adata.obs.loc["s0", "kind"] = "b/c"
    em.tl.outliers(adata, "kind")
    adata = adata[:20].copy()
    assert em.get.outliers(adata)["name"].tolist() == ["s0"]
    adata.obs.loc["s0", "kind"] = "a"
    with pytest.raises(ValueError, match=r"em\.tl\.outliers\(adata, label='kind'\)"):
        em.get.outliers(adata)


def test_a_map_of_old_values_is_not_built_on_and_is_shown_with_a_warning():
    adata = cohort()
    em.tl.pca_map(adata)
    with pytest.raises(ValueError, match="genes have been removed"):
        em.tl.dbscan(adata[:, 5:], "pca_map")
    em.tl.dbscan(adata[3:], "pca_map", n_null=0)
    swap_values(adata)
    with pytest.raises(ValueError, match=r"Run tl\.pca_map again"):
        em.tl.dbscan(adata, "pca_map")
    with pytest.warns(em.ExprmapWarning, match="'pca_map' is out of date"):
        em.pl.map(adata, "pca_map")
    plt.close("all")


def test_joined_objects_are_told_from_their_parts(tested):
    other = tested.copy()
    other.obs_names = "other" + other.obs_names
    joined = anndata.concat([tested, other], merge="same", uns_merge="first")
    assert why_stale(joined, "purity")
    em.tl.kmeans(joined, 2, mask_obs=np.arange(72) < 40)
    assert len(select(joined, groupby="kmeans")) == 40


@pytest.mark.parametrize("axis", ["obs", "var"])
def test_fingerprints_ignore_storage_and_notice_any_one_value(axis, monkeypatch):
    monkeypatch.setattr("exprmap._utils.matrices.VALUES_PER_BLOCK", 50)
    rng = np.random.default_rng(0)
    x = rng.poisson(1, (20, 20)).astype(float)
    x[3, 4], used = np.nan, np.arange(20) != 7

    def prints(values):
        ids = dict.fromkeys(("obs", "var"), np.arange(20))
        return fingerprints.of_values(values, axis, ids, dict.fromkeys(ids, used))

    signed = np.where((x == 0) | np.isnan(x), -x, x)
    for same in (np.asfortranarray(x), sparse.csr_matrix(x), sparse.csc_array(x), signed):
        np.testing.assert_array_equal(prints(same), prints(x))
    for place in map(tuple, rng.integers(8, 20, (50, 2))):
        other = x.copy()
        other[place] += 1
        assert np.flatnonzero(prints(other) != prints(x)).tolist() == [place[axis == "var"]]


def test_columns_keep_their_fingerprints_in_the_types_of_r():
    for forms in (
        ([1, 20240131, None], [1.0, 20240131.0, np.nan], pd.Categorical(["1", "20240131", None])),
        ([True, False], ["TRUE", "FALSE"], pd.array([True, False])),
        (np.float32([0.1, 7]), [0.1, 7], ["0.1", "7"]),
    ):
        assert len({fingerprints.of_part(pd.Series(form)).tobytes() for form in forms}) == 1
    assert len(set(fingerprints.of_part(pd.Series([20240131, 20240132, 0, 1, np.nan])))) == 5


def test_each_layer_keeps_its_own_history():
    adata = cohort()
    adata.layers["raw"] = adata.X.copy()
    em.pp.log2(adata, kind="linear", key_added="first")
    em.pp.log2(adata, kind="linear", key_added="second", pseudocount=2)
    em.pp.log2(adata, kind="linear")
    em.pp.center(adata)
    adata.layers["copy"] = adata.X.copy()

    def tools(data, layer=None):
        return [step.tool for step in select(data, layer=layer).history]

    assert tools(adata[2:, 3:]) == tools(adata, "copy") == ["log2", "center"]
    with pytest.raises(ValueError, match=r"been through pp\.log2"):
        em.pp.log2(adata, layer="first", copy=True)
    adata.X = adata.layers["raw"].copy()
    assert tools(adata) == []


def test_each_normalised_layer_keeps_its_own_size_factors():
    adata = annotated(counts())
    totals = adata.X.sum(axis=1)
    adata.layers["spliced"] = adata.X[::-1].copy()
    em.pp.normalize(adata, key_added="first")
    em.pp.normalize(adata, layer="spliced", key_added="second")
    em.tl.sample_qc(adata, layer="first")
    np.testing.assert_allclose(adata.obs["qc_total"], totals)


def test_values_that_saw_a_label_cannot_be_tested_for_it():
    adata = cohort()
    adata.obs["site"] = np.where(np.arange(36) < 18, "here", "there")
    store_values(select(adata), adata.X + 1, "fitted", "remove_batch", False, saw=["kind"])
    em.pp.center(adata, layer="fitted", key_added="centred")
    adata = adata[:, 2:].copy()
    for layer, label, fair in (("centred", "kind", 0), ("centred", "site", 1), ("X", "kind", 1)):
        em.tl.kmeans(adata, 3, layer=layer)
        em.tl.enrichment(adata, "kmeans", label)
        assert em.get.enrichment(adata)["p_value"].notna().all() == fair


def test_a_table_of_chosen_genes_counts_and_bystanding_columns_do_not():
    adata = cohort()
    adata.var["detected"], adata.var["detected_p_value"] = True, 0.01
    em.tl.minigroups(adata)
    em.tl.purity(adata, "minigroup", "kind", n_permutations=19)
    assert adata.uns["purity"]["p_value"] == 0.05
    adata.var["logFC"] = 1.5
    em.tl.minigroups(adata)
    with pytest.warns(em.ExprmapWarning, match="No p-value"):
        em.tl.purity(adata, "minigroup", "kind")


def test_a_reused_key_leaves_nothing_behind_and_takes_nothing_of_the_users():
    adata = cohort()
    adata.obsm["X_g"] = np.ones((36, 2))
    em.tl.minigroups(adata, key_added="g")
    with pytest.raises(ValueError, match="would delete 'g'"):
        em.tl.purity(adata, "g", "kind", key_added="g", n_permutations=0)
    with pytest.warns(em.ExprmapWarning, match="kept as 'X_g_original'"):
        em.tl.pca_map(adata, key_added="g")
    assert (list(adata.obs), list(adata.obsp)) == (["kind"], [])
    forget(adata, "g")
    assert set(adata.obsm) == {"X_g_original", "exprmap_id"}
    assert (adata.obsm["X_g_original"] == 1).all()


def test_a_transform_replaces_its_own_layer_and_keeps_the_users():
    adata = cohort()
    adata.layers["mine"] = np.ones(adata.shape)
    with pytest.warns(em.ExprmapWarning, match="layer 'mine' is kept as 'mine_original'"):
        em.pp.center(adata, key_added="mine")
    em.pp.log2(adata, kind="linear", key_added="mine")
    assert set(filter(None, adata.layers)) == {"mine", "mine_original"}
    assert (adata.layers["mine_original"] == 1).all()


def test_quality_control_depends_on_the_recorded_sex_and_no_other_column():
    adata = cohort()
    adata.obs["a note"], adata.obs["who"] = "none", ["female", "male"] * 18
    em.tl.sample_qc(adata)
    adata.obs["a note"] = "checked"
    assert why_stale(adata, "qc") is None
    adata.obs["who"] = "male"
    assert why_stale(adata, "qc") == "the column 'who' has changed"


def test_a_sweeps_maps_stay_out_of_the_tables_and_follow_the_items(tested):
    em.tl.ssp(tested, perplexities=[3, 5], n_restarts=1, n_iter=60)
    assert (set(tested.obsm), list(tested.var)) == ({"X_ssp", "exprmap_id"}, ["kind"])
    adata = tested[:3:-1].copy()
    chosen = int(adata.uns["ssp"]["sweep"]["chosen"].argmax())
    maps = np.hsplit(select(adata).kept_array("ssp", "maps"), 2)
    np.testing.assert_array_equal(maps[chosen], adata.obsm["X_ssp"])


def test_results_of_the_first_release_are_taken_as_they_are_until_replaced():
    adata = em.read(Path(__file__).parent / "stored" / "0.1.0.h5ad")[3:].copy()
    adata.var["minigroup_mask"] = np.arange(42) < 9
    assert len(select(adata, groupby="minigroup").features) == 9
    assert len(em.get.purity(adata))
    assert len(em.get.sweep(adata, "ssp", groupby="kind")) == len(adata.uns["ssp"]["sweep"])
    em.tl.minigroups(adata)
    assert "minigroup_mask" not in adata.var
    with pytest.raises(ValueError, match="'minigroup' was made again"):
        em.get.purity(adata)


def test_tables_show_the_names_that_items_have_now(tmp_path):
    adata = cohort()
    adata.X[1] = adata.X[4]
    adata.X[7] = np.random.default_rng(0).permutation(adata.X[7]) * 9
    em.tl.sample_qc(adata, "kind")
    em.tl.duplicates(adata)
    em.tl.minigroups(adata)
    em.tl.stability(adata)
    em.tl.markers(adata, "kind")
    em.tl.som(adata, (2, 2), axis="obs")

    def tables(adata):
        return [
            em.get.sample_qc(adata, part="flags")[["name"]],
            em.get.duplicates(adata)[["name", "duplicate_of"]],
            em.get.stability(adata, part="edges")[["source", "target"]],
            em.get.markers(adata)[["gene", "symbol"]],
        ]

    # Each sample takes another's name.
    new = {f"s{k}": f"s{(k + 1) % 36}" for k in range(36)} | {f"g{k}": f"G{k}" for k in range(42)}
    renamed = adata[::-1, ::-1].copy()
    renamed.obs_names, renamed.var_names = renamed.obs_names.map(new), renamed.var_names.map(new)
    em.write(renamed, tmp_path / "renamed.h5ad")
    renamed = em.read(tmp_path / "renamed.h5ad")
    for before, now in zip(tables(adata), tables(renamed), strict=True):
        assert len(before)
        assert now.to_numpy().tolist() == before.map(new.get).to_numpy().tolist()
    placed = anndata.AnnData(renamed.X, var=renamed.var[[]])
    em.tl.som_assign(placed, renamed)
    assert placed.obs["som"].tolist() == renamed.obs["som"].tolist()
    # The flagged sample is gone, and its old name is another's.
    assert em.get.sample_qc(renamed[renamed.obs_names != "s8"], part="flags").empty


def test_groups_and_maps_that_the_user_has_edited_outlast_their_key():
    adata = cohort()
    em.tl.pca_map(adata, key_added="g")
    adata.obsm["X_g"] = np.ones((36, 2))
    em.tl.kmeans(adata, 3, key_added="g")
    assert (adata.obsm["X_g"] == 1).all()

    adata = adata[:0:-1].copy()
    em.tl.kmeans(adata, 3, key_added="g")
    assert list(adata.obs) == ["kind", "g"]
    adata.obs["g"] = adata.obs["g"].cat.rename_categories(["T", "B", "NK"])
    with pytest.warns(em.ExprmapWarning, match="kept as 'g_original'"):
        em.tl.kmeans(adata, 2, key_added="g")
    assert set(adata.obs["g_original"]) == {"T", "B", "NK"}


def test_the_default_key_of_genes_is_found_among_others():
    adata = cohort()
    em.tl.som(adata, (3, 3), key_added="fine")
    em.tl.som(adata, (2, 2))
    assert len(em.get.som_cells(adata)) == 4
