import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from tests.helpers import public_study

K = np.arange(24)
ARM = np.where(K < 12, "drug", "placebo")


def noise(seed=0, **columns):
    obs = pd.DataFrame(columns).rename(index=str)
    return AnnData(np.random.default_rng(seed).normal(size=(len(obs), 40)), obs=obs)


def named(prefix, codes):
    return np.char.add(prefix, np.asarray(codes).astype(str))


def row_of(adata, label="arm", **options):
    em.tl.variance_explained(adata, n_permutations=options.pop("n_permutations", 99), **options)
    return em.get.variance_explained(adata).set_index("annotation").loc[label]


@pytest.mark.parametrize(
    ("columns", "unit", "blocks", "confounded_with"),
    [
        ({"patient": named("p", K // 3)}, "patient", "", ""),
        ({"zz": named("q", K // 3)}, "zz", "", ""),
        ({"Patient ID": 1000 + 7 * (K // 2), "visit": K % 2}, "Patient ID", "", ""),
        ({"mouse": K // 2, "cage": named("c", K // 6)}, "cage", "", ""),
        ({"patient": named("p", K // 2), "site": named("s", K // 2 % 3)}, "patient", "site", ""),
        ({"zz": named("q", K % 12)}, "sample", "zz", ""),
        ({"zz": named("q", K % 12), "name": named("s", K), "all": "x"}, "sample", "zz", ""),
        # Only four patients are paired.
        ({"patient": np.where(K % 12 < 4, K % 12, K + 12)}, "sample", "patient", ""),
        ({"patient": np.where(K < 6, None, named("p", K // 3))}, "patient", "", ""),
        ({"batch": K // 12}, "sample", "", "batch"),
        ({"zz": named("lane", K // 6)}, "zz", "", "zz"),
        ({"scanned": pd.to_datetime(K // 12, unit="D")}, "sample", "", "scanned"),
        ({"batch": (K + 2) % 24 // 12}, "sample", "batch", "batch"),
        ({"zz": named("2020-03-1", (K + 2) % 24 // 12)}, "sample", "zz", "zz"),
        ({"subtype": named("t", K // 6)}, "sample", "", "subtype"),
        ({"zz": named("q", K // 12 * 2 + K % 2), "sex": K % 2}, "sample", "sex", "zz"),
        ({"zz": np.where(K < 12, named("g", K // 4), "none")}, "sample", "", "zz"),
        ({"weight": 20.5 + K // 3 + K % 3 / 7}, "sample", "", ""),
        # From structure alone: a batch, and a class that the column merely stands for.
        ({"X1": (K + 2) % 24 // 12}, "sample", "X1", "X1"),
        ({"X1": (K + 1) % 24 // 12}, "sample", "", "X1"),
        ({"X1": np.where(K % 12 < 10, K // 12, K % 2 + 2 * (K // 6))}, "sample", "", "X1"),
        ({"Tier": named("q", np.where(K % 12 < 6, K // 3, K + 12))}, "Tier", "", ""),
        ({"Proband": 101 + 3 * (K % 12) + 0.5}, "sample", "Proband", ""),
        ({"last_seen": named("2020-03-", np.maximum(K, 1) + 1)}, "sample", "", ""),
    ],
)
def test_reads_the_design_from_the_sheet(columns, unit, blocks, confounded_with):
    row = row_of(noise(arm=ARM, **columns))
    assert (row["unit"], row["blocks"], row["confounded_with"]) == (unit, blocks, confounded_with)


def test_one_wrong_label_hides_neither_the_unit_nor_the_pairs():
    assert row_of(noise(arm=np.roll(ARM, 1), zz=named("q", K // 2)))["unit"] == "zz"
    swapped = list("aabbabab")
    assert row_of(noise(arm=swapped, zz=named("q", K[:8] // 2)))["blocks"] == "zz"


def test_subjects_are_found_by_structure_whatever_their_heading():
    k = np.arange(90)
    arm = k // 3 % 2
    numbered = noise(arm=arm, Proband=1001 + 3 * (k // 3), sex=k // 6 % 2)
    assert row_of(numbered, columns="arm")["unit"] == "Proband"
    assert row_of(numbered, columns="arm", block="sex")["unit"] == "Proband"
    changed = noise(arm=np.where(k % 9 == 0, 1 - arm, arm), X1=named("q", k // 3))
    assert row_of(changed, columns="arm")["n_units"] == 20 + 10 * 2
    paired = noise(arm=k % 2, Proband=1001 + 3 * (k // 2))
    assert row_of(paired, columns="arm")["blocks"] == "Proband"


def test_mice_that_are_numbered_anew_in_each_arm_count_once():
    adata = noise(arm=ARM, mouse=K % 12 // 3 + 1)
    adata.X += 2 * np.random.default_rng(1).normal(size=(8, 40))[K // 3]
    row = row_of(adata)
    assert (row["n_units"], row["blocks"]) == (8, "mouse")
    assert row["p_value"] > 0.05
    # Several cultures of one line are replicates.
    adata.obs = adata.obs.rename(columns={"mouse": "cell_line"})
    assert row_of(adata)["n_units"] == 24


@pytest.mark.parametrize("levels", [np.arange(16) * 10, np.geomspace(0.1, 100, 16)])
def test_many_doses_or_time_points_with_replicates_are_still_classes(levels):
    adata = noise(dose=np.repeat(levels, 3))
    em.tl.minigroups(adata)
    em.tl.purity(adata, "minigroup", "dose", n_permutations=9)
    em.tl.enrichment(adata, "minigroup", "dose")
    assert em.get.enrichment(adata)["label"].nunique() == 16


def test_block_overrides_what_was_read(notices):
    adata = noise(arm=ARM, patient=K // 2, subtype=K // 6, sex=K // 2 % 2, diet=K // 2 % 3)
    for block, expected in [
        ("none", ("sample", "")),
        ([], ("sample", "")),
        ("subtype", ("subtype", "")),
        ("sex", ("patient", "sex")),
    ]:
        row = row_of(adata, columns="arm", block=block)
        assert (row["unit"], row["blocks"]) == expected
    assert "between the 12 levels of 'patient', within blocks of 'sex'" in notices[-1]
    with pytest.raises(ValueError, match="Did you mean 'diet'"):
        row_of(adata, block="deit")
    adata.obs["code"] = K // 12
    with pytest.warns(em.ExprmapWarning, match="no replicates"):
        assert np.isnan(row_of(adata, columns="arm", block="code")["p_value"])


def test_shares_alone_given_the_others_and_along_components():
    adata = noise(arm=ARM, batch=K // 12, group_code=named("g", K // 12), sex=K % 2)
    adata.X[:12] += 3
    row = row_of(adata)
    between = adata.to_df().groupby(ARM).transform("mean").var().sum()
    assert row["share"] == pytest.approx(between / adata.to_df().var().sum())
    assert row["share_given_others"] == pytest.approx(0, abs=1e-9)
    first = em.get.variance_explained(adata, part="components").query("component == 1")
    assert first.set_index("annotation").loc["arm", "r_squared"] > 0.98
    # Another name for the label takes nothing from it.
    del adata.obs["batch"]
    assert row_of(adata)["share_given_others"] == pytest.approx(row["share"])


def test_names_the_levels_that_cannot_be_compared():
    adata = noise(arm=named("d", K // 8), batch=(K >= 8).astype(int))
    assert row_of(adata)["confounded_with"] == "batch"
    ties = em.get.variance_explained(adata, part="confounding").set_index("annotation")
    assert ties.loc["arm", ["levels", "separable"]].tolist() == ["'d0' against 'd1', 'd2'", False]


def test_a_quantity_is_one_term_and_identifiers_are_skipped():
    days = np.where(K % 2, np.nan, 37.0 * K)
    days[2] = 0
    adata = noise(days_to_death=days, name=named("s", K), same="x", lists=[[1, 2]] * 24)
    adata.X[::2] += days[::2, None] / 300
    row = row_of(adata, "days_to_death")
    assert (row["kind"], row["n"], row["p_value"]) == ("numeric", 12, 0.01)
    assert set(em.get.variance_explained(adata, part="skipped")["annotation"]) == {
        "name",
        "same",
        "lists",
    }
    with pytest.raises(ValueError, match="'name': no replicates"):
        em.tl.variance_explained(adata, "name")
    em.tl.minigroups(adata)
    for tool in (em.tl.purity, em.tl.enrichment):
        with pytest.raises(ValueError, match="is a quantity"):
            tool(adata, "minigroup", "days_to_death")


def test_copies_of_a_sample_count_once():
    adata = noise(arm=ARM)
    adata.X = adata.X[K // 3]
    assert row_of(adata)["n_units"] == 8


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
@pytest.mark.parametrize(
    ("name", "codes"), [("Tier", K // 3), ("X1", (K + 2) % 24 // 12)], ids=["unit", "block"]
)
def test_no_tool_mistakes_a_patient_or_a_batch_for_the_label(name, codes):
    def n_found(block, n_cohorts):
        found = np.zeros(4)
        for seed in range(n_cohorts):
            adata = noise(seed, arm=ARM, **{name: codes})
            adata.X += 2 * np.random.default_rng(seed + 100).normal(size=(8, 40))[codes]
            options = {"block": block, "n_permutations": 39, "n_jobs": 1, "rng": seed}
            em.tl.kmeans(adata, codes.max() + 1, n_jobs=1)
            em.tl.variance_explained(adata, "arm", **options)
            for tool in (em.tl.purity, em.tl.enrichment, em.tl.associations):
                tool(adata, "kmeans", "arm", **options)
            keys = "variance_explained", "enrichment", "associations"
            lowest = [adata.uns[key]["table"]["p_value"].min() for key in keys]
            found += np.array([*lowest, adata.uns["purity"]["p_value"]]) <= 0.05
        return found

    assert n_found(None, 20).max() <= 3
    assert n_found("none", 4)[[0, 2, 3]].min() >= 3


def read(folder, name):
    adata = public_study(folder, name)
    em.pp.normalize(adata)
    em.pp.select_variable(adata)
    return adata[:, adata.var["variable"]].copy()


@pytest.mark.parametrize("name", ["airway", "airway_lengthscaled"])
def test_airway_shows_within_its_donors(reference_data, name):
    row = row_of(read(reference_data, name), "dex", n_permutations=999)
    assert (row["blocks"], row["test"]) == ("celltype", "rotation")
    assert row["p_value"] < 0.005


def test_three_against_three_that_could_hardly_differ_more(reference_data):
    adata = em.read(reference_data / "formats" / "featureCounts.txt")
    adata.obs["arm"] = adata.obs_names.str[:3]
    em.pp.normalize(adata)
    assert row_of(adata, n_permutations=999)["p_value"] < 0.005


def test_three_against_three_in_yeast(reference_data):
    yeast, rng = read(reference_data, "yeast_snf2"), np.random.default_rng(0)
    wild, mutant = (yeast.X[yeast.obs["strain"] == strain] for strain in ("WT", "Snf2"))

    def significant(*parts):
        adata = AnnData(np.vstack(parts), obs={"arm": list("aaabbb")})
        return row_of(adata, n_permutations=99, n_jobs=1)["p_value"] <= 0.05

    def draw(pool, n):
        return rng.choice(pool, n, replace=False)

    assert sum(significant(draw(wild, 3), draw(mutant, 3)) for _ in range(20)) >= 19
    assert sum(significant(draw(wild, 6)) for _ in range(50)) <= 4


def test_the_plot_shows_each_annotation_as_text():
    adata = noise(**{"arm": ARM, "$x_$": K % 3})
    row_of(adata)
    figure = em.pl.variance_explained(adata, n_components=3)
    figure.canvas.draw()
    left, right = figure.axes
    assert {text.get_text() for text in left.get_yticklabels()} == {"arm", r"\$x_\$"}
    assert [text.get_text()[:3] for text in right.get_xticklabels()] == ["PC1", "PC2", "PC3"]


def test_a_patient_is_held_out_whole_and_shuffled_whole_when_genes_are_chosen_again():
    adata = noise(arm=ARM, patient=K // 3)
    adata.X += 3 * np.random.default_rng(7).normal(size=(8, 40))[K // 3]
    em.pp.select_differential(adata, "arm", n_top=10)
    for mask in (None, "differential"):
        em.tl.minigroups(adata, mask_var=mask)
        em.tl.purity(adata, "minigroup", "arm", n_permutations=39)
        assert adata.uns["purity"]["p_value"] > 0.05
        assert adata.uns["purity"]["cv_error"] > 0.3
        em.tl.purity(adata, "minigroup", "arm", n_permutations=39, block="none")
        assert adata.uns["purity"]["cv_error"] < 0.1


def test_a_test_goes_stale_with_its_unit_and_not_with_a_bystander():
    adata = noise(arm=ARM, patient=K // 3, weight=K + 0.5)
    em.tl.minigroups(adata)
    em.tl.purity(adata, "minigroup", "arm", n_permutations=9)
    adata.obs["weight"] *= 2
    assert "'patient'" in em.get.purity(adata, part="summary").loc[0, "compared"]
    adata.obs["patient"] = K // 2
    with pytest.raises(ValueError, match="patient"):
        em.get.purity(adata)


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
@pytest.mark.parametrize(
    ("fold", "p_name", "highest", "fair"),
    [
        ("logFC", "P.Value", 0.2, False),
        ("log2FoldChange", "padj", 0.05, False),
        ("avg_log2FC", "p_val_adj", 0.05, False),
        ("Fold Change (KO vs WT)", "FDR (KO vs WT)", 0.05, False),
        ("logFC", "P.Value", 1, True),
        ("length", "detection_p_value", 0.01, True),
    ],
)
def test_a_list_of_hits_has_seen_the_label(fold, p_name, highest, fair):
    adata = noise(arm=ARM)
    adata.var[fold], adata.var[p_name] = 1.5, np.linspace(0, highest, 40)
    em.pp.select_variable(adata, n_top=30)
    assert np.isnan(row_of(adata, mask_var="variable")["p_value"]) != fair


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
def test_values_corrected_with_keep_get_no_p_value_from_any_guard():
    adata = noise(arm=ARM, batch=(K + 2) % 24 // 12)
    em.pp.remove_batch(adata, "batch", keep="arm", key_added="even")
    assert row_of(adata)["p_value"] > 0.05
    assert "values fitted to the label 'arm'" in row_of(adata, layer="even")["note"]
    adata.layers["even"][:12] += 3
    em.tl.pca_map(adata, layer="even")
    em.tl.dbscan(adata, "pca_map")
    em.tl.minigroups(adata, layer="even")
    for tool in (em.tl.purity, em.tl.enrichment, em.tl.associations):
        tool(adata, "minigroup", "arm")
    assert np.isnan([adata.uns[key]["p_value"] for key in ("dbscan", "purity")]).all()
    assert all(
        adata.uns[key]["table"]["p_value"].isna().all() for key in ("enrichment", "associations")
    )


@pytest.mark.parametrize(
    ("numbers", "kind"),
    [([212, 90, 1433, 365, 48, 700, 31, 90], "numeric"), ([0, 1, 10, 100] * 2, "categorical")],
)
def test_a_patients_measure_is_no_class_though_its_samples_repeat_it(numbers, kind):
    adata = noise(patient=named("p", K // 3), x=np.repeat(numbers, 3))
    assert row_of(adata, "x")["kind"] == kind
