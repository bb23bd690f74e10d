import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap.core.quality.residuals import left_out
from exprmap.core.stats.linear import Model
from tests.helpers import public_study
from tests.quality.tables import SEX_GENES, annotated, counts, logs, with_sexes


def flags(adata, label="group", **options):
    em.tl.sample_qc(adata, label, **options)
    table = em.get.sample_qc(adata, part="flags")
    return [(row.name, row.check, row.failed) for row in table.itertuples()]


def thinned(n_samples=6):
    adata = annotated(counts(n_samples))
    adata.X[2] = np.random.default_rng(0).binomial(adata.X[2].astype(int), 0.01)
    return adata


def logged_beside_counts(adata):
    adata.layers["counts"] = adata.X
    adata.X = np.log1p(adata.X / adata.X.sum(axis=1, keepdims=True) * 1e4)
    return adata


def test_clean_tables_have_no_flags():
    for seed in range(20):
        assert flags(annotated(counts(4 + seed, seed=seed))) == []


def test_the_measures_are_what_they_say():
    adata = annotated(x := counts(n_genes=2000))
    em.tl.sample_qc(adata, "group")
    np.testing.assert_allclose(adata.obs["qc_total"], x.sum(axis=1))
    np.testing.assert_allclose(adata.obs["qc_detected"], (x > 0).sum(axis=1))
    top = np.sort(x, axis=1)[:, -50:].sum(axis=1)
    np.testing.assert_allclose(adata.obs["qc_top_share"], top / x.sum(axis=1))

    adata = annotated(x := logs())
    em.tl.sample_qc(adata, "group")
    first, replicates = adata.obs.iloc[0], np.mean(x[2::2], axis=0)
    assert first["qc_distance"] == pytest.approx(np.std(x[0] - replicates))
    assert first["qc_replicate_correlation"] == pytest.approx(np.corrcoef(x[0], replicates)[0, 1])
    nearest = np.std(x[0] - x[1:], axis=1).min()
    assert first["qc_nearest_distance"] == pytest.approx(nearest, rel=0.01)
    assert first["qc_iqr"] == pytest.approx(np.ptp(np.quantile(x[0], [0.25, 0.75])))


@pytest.mark.parametrize("form", ["counts", "sparse", "normalised", "beside"])
def test_a_thinned_library_fails_and_changes_no_other(form):
    adata = thinned()
    without = adata[adata.obs_names != "s2"].copy()
    if form == "sparse":
        adata.X = sparse.csr_matrix(adata.X)
    if form == "normalised":
        em.pp.normalize(adata)
    if form == "beside":
        adata = logged_beside_counts(adata)
    assert flags(adata) == [("s2", "shallow", True)]
    assert em.get.sample_qc(adata)["name"][0] == "s2"
    assert flags(without) == []
    np.testing.assert_allclose(adata.obs["qc_score"].drop("s2"), without.obs["qc_score"])


@pytest.mark.parametrize(
    ("spoil", "check", "failed"),
    [
        (lambda x, rng: 0 * x, "empty", True),
        (lambda x, rng: 2**x, "scale", True),
        (lambda x, rng: np.where(rng.random(len(x)) < 0.8, np.nan, x), "missing", True),
        (lambda x, rng: rng.permutation(x), "unlike", True),
        (lambda x, rng: x + rng.normal(0, 1.2, len(x)), "unlike", False),
        (lambda x, rng: x + 3, "shift", False),
    ],
)
def test_each_fault_gets_its_reason(spoil, check, failed):
    adata = annotated(logs())
    adata.X[5] = spoil(adata.X[5], np.random.default_rng(0))
    assert flags(adata) == [("s5", check, failed)]
    assert (adata.obs["qc_reason"] != "").tolist() == adata.obs["qc_flag"].tolist()


@pytest.mark.parametrize(("n_samples", "share"), [(6, 0.2), (6, 0.3), (6, 0.6), (4, 0.3)])
def test_a_mixture_is_found_with_its_share(n_samples, share):
    adata = annotated(logs(n_samples))
    adata.X[0] = np.log2((1 - share) * 2 ** adata.X[0] + share * 2 ** logs(8)[7])
    assert flags(adata) == [("s0", "mixture", False)]
    assert adata.obs["qc_mixture_share"]["s0"] == pytest.approx(share, abs=0.06)
    assert len(em.get.sample_qc(adata, part="genes").query("of_partner > 0")) == 30


def test_left_out_errors_are_those_of_a_fit_without_the_sample():
    rng, strata = np.random.default_rng(0), np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 2])
    matrix, y = rng.normal(size=(10, 1)), rng.normal(size=(10, 300))
    found, whole = left_out(Model(matrix, strata), y), np.c_[matrix, np.eye(3)[strata]]
    for row in range(9):
        others = np.arange(10) != row
        predicted = whole[row] @ np.linalg.lstsq(whole[others], y[others], rcond=None)[0]
        np.testing.assert_allclose(found.errors[row], y[row] - predicted, atol=1e-9)
    # Leverage is allowed for, and nothing predicts the only sample of a stratum.
    np.testing.assert_allclose(found.misfit[:9], 1, atol=0.3)
    assert np.isnan(found.misfit[9])


def noisy(n_samples, rows, sd=1.1, shared=False):
    adata = annotated(logs(n_samples))
    adata.X[rows] += np.random.default_rng(1).normal(0, sd, (1 if shared else len(rows), 600))
    return adata


@pytest.mark.parametrize("label", ["group", None])
@pytest.mark.parametrize(("n_samples", "rows"), [(6, [2]), (8, [0, 1]), (16, [0, 2, 4, 5])])
def test_bad_samples_do_not_hide_each_other(n_samples, rows, label):
    assert flags(noisy(n_samples, rows), label) == [(f"s{k}", "unlike", False) for k in rows]


def test_the_partner_of_a_bad_sample_is_not_blamed():
    adata = noisy(12, [3], sd=1.5)
    adata.obs["donor"] = np.repeat(list("uvwxyz"), 2)
    adata.X += np.repeat(np.random.default_rng(2).normal(0, 0.4, (6, 600)), 2, axis=0)
    assert flags(adata) == [("s3", "unlike", False)]


def test_a_hidden_factor_or_a_loose_group_makes_no_sample_bad():
    assert flags(noisy(12, [0, 1], shared=True)) == []
    loose = noisy(12, [0, 2, 4])
    loose.obs["group"] = list("tbtbtbabaaab")
    loose.X[6::2] = logs(24)[1:6:2]
    assert flags(loose) == []


def test_counting_noise_is_no_misfit():
    adata = annotated(np.random.default_rng(1).binomial(counts().astype(int), 0.12).astype(float))
    adata.X[2] = np.random.default_rng(0).binomial(adata.X[2].astype(int), 0.22)
    em.tl.sample_qc(adata, "group")
    assert adata.obs["qc_distance"]["s2"] > 1.4 * adata.obs["qc_distance"].median()
    assert adata.obs["qc_misfit"]["s2"] < 1.5


def test_a_step_along_a_gradient_is_no_mixture():
    adata = annotated(logs())
    adata.X[0] = 0.5 * adata.X[0] + 0.5 * logs(14)[13]
    assert "mixture" not in [check for _, check, _ in flags(adata)]


def test_a_sample_within_the_other_groups_scatter_is_no_mixture(reference_data):
    stem = reference_data / "studies/bottomly"
    adata = em.read(f"{stem}.tsv.gz", samples=f"{stem}_samples.tsv")
    strain = adata.obs.query("strain == 'C57BL/6J'").index
    for seed in (8, 10):
        draw = adata[np.random.default_rng(seed).choice(strain, 6, replace=False)].copy()
        draw.obs = pd.DataFrame({"group": list("aaabbb")}, draw.obs_names)
        assert flags(draw) == []


def test_the_report_says_what_is_odd_and_what_hangs_on_it(reference_data):
    stem = reference_data / "studies/navarra"
    adata = em.read(f"{stem}.tsv.gz", samples=f"{stem}_samples.tsv")
    found = em.report.findings(em.report.analyze(adata, "Grupo", n_restarts=1)).set_index("id")
    assert found.loc["quality", ["status", "samples"]].tolist() == ["warning", "X3O"]
    assert "Its mitochondrial genes are" in found.loc["quality", "detail"]
    assert found.loc["influence:Grupo", "headline"] == "Without 'X3O', 'Grupo' does show an effect."


def test_pairs_of_replicates_are_no_mixtures(reference_data):
    adata = public_study(reference_data, "fission")
    rng, pairs = np.random.default_rng(0), adata.obs.groupby("minute", observed=True).indices
    n_flagged = 0
    for _ in range(20):
        chosen = rng.permutation(list(pairs.values()))[:2]
        n_flagged += bool(
            flags(adata[rng.permuted(chosen, axis=1)[:, :2].ravel()].copy(), "minute")
        )
    assert n_flagged <= 2


def test_the_one_sample_of_another_tissue_has_not_failed():
    # As in a table of variable genes: replicates correlate at 0.8, and tissues not at all.
    rng = np.random.default_rng(0)
    adata = annotated(rng.normal(8, 1, (2, 600))[[0] * 8 + [1]] + rng.normal(0, 0.5, (9, 600)))
    adata.obs["group"] = list("aaaaaaaab")
    assert flags(adata) == []
    assert flags(adata, None) == [("s8", "unlike", False)]


def test_a_wrong_label_is_no_fault_of_quality():
    adata = annotated(counts(6))
    adata.obs.loc[["s0", "s1"], "group"] = ["b", "a"]
    assert flags(adata) == []


@pytest.mark.parametrize(
    "names",
    [
        SEX_GENES,
        ["Xist", "Eif2s3y", "Uty"],
        ["ENSG00000229807.13", "ENSG00000129824.16"],
        ["ENSMUSG00000086503", "ENSMUSG00000069045"],
        ["XIST|7503", "KDM5D|8284"],
    ],
)
def test_a_wrong_sex_is_found_by_any_kind_of_id(names):
    adata = with_sexes(names)
    adata.obs.loc["s7", "Sex"] = "female"
    assert flags(adata, None) == [("s7", "sex", False)]
    assert adata.obs["qc_sex"].tolist() == ["female"] * 6 + ["male"] * 6


@pytest.mark.parametrize("ids", [[7503, 6192], [213742, 26900]])
def test_sex_is_read_by_entrez_ids(ids):
    adata = with_sexes(["a", "b"])
    adata.var["entrez"] = [*ids, *[None] * (adata.n_vars - 2)]
    em.tl.sample_qc(adata)
    assert adata.obs["qc_sex"].tolist() == ["female"] * 6 + ["male"] * 6


def test_sex_is_read_above_an_arrays_background_and_in_one_sex_alone():
    array = with_sexes()
    array.X = np.log2(array.X + 20)
    array.obs.loc["s0", "Sex"] = "M"
    assert flags(array) == [("s0", "sex", False)]
    males = with_sexes()[6:].copy()
    assert flags(males) == []
    assert set(males.obs["qc_sex"]) == {"male"}


def test_a_trace_of_y_without_xist_is_no_wrong_sex():
    adata = with_sexes()[:, 1:].copy()
    adata.X[0, :2] = 60
    adata.X[1, :2] = 500
    adata = adata[:, [0, 1, *range(len(SEX_GENES), adata.n_vars)]].copy()
    assert flags(adata) == [("s1", "sex", False)]
    assert pd.isna(adata.obs["qc_sex"]["s0"])


def test_a_background_of_y_in_women_is_no_mixture():
    adata = with_sexes()
    adata.X[:, 1:4] += [8000, 150, 200] * np.random.default_rng(0).lognormal(0, 0.3, (12, 3))
    adata.X = adata.X.round()
    assert flags(adata) == []
    assert adata.obs["qc_sex"].tolist() == ["female"] * 6 + ["male"] * 6


def test_without_xist_low_y_is_not_called_female():
    adata = with_sexes()[:, 1:].copy()
    adata.obs.loc["s0", "Sex"] = "M"
    assert flags(adata) == [("s0", "y_low", False)]
    assert adata.obs["qc_sex"][:6].isna().all()
    assert adata.obs["qc_y_low"].tolist() == [True] * 6 + [False] * 6
    assert adata.uns["qc"]["n_sex_agreed"] == 6


@pytest.mark.parametrize(
    ("name", "called"),
    [
        ("studies/pickrell1", {"female": 40, "male": 29}),
        ("studies/prostate", {"male": 13}),
        ("studies/ehf", {"male": 5}),
        ("clinical/oslo", {"male": 178}),
    ],
)
def test_real_backgrounds_and_losses_of_y_raise_no_alarm(reference_data, name, called):
    stem = reference_data / name
    adata = em.read(f"{stem}.tsv.gz", samples=f"{stem}_samples.tsv")
    em.tl.sample_qc(adata)
    assert adata.obs["qc_sex"].value_counts().to_dict() == called
    assert not adata.uns["qc"]["table"]["check"].isin(["sex", "mixed_sex", "y_low"]).any()


def test_shares_of_gene_classes_and_length_bias():
    adata = annotated(counts())
    adata.var_names = ["MT-CO1", "mt-Nd1", "RPL3", "HBB", *adata.var_names[4:]]
    adata.var["length"] = np.random.default_rng(0).integers(300, 30_000, adata.n_vars)
    adata.X[3] = (adata.X[2] * 2 ** (0.5 * np.log10(adata.var["length"] / 3000))).round()
    em.tl.sample_qc(adata, "group")
    totals, obs = adata.X.sum(axis=1), adata.obs
    np.testing.assert_allclose(obs["qc_mitochondrial_share"], adata.X[:, :2].sum(axis=1) / totals)
    np.testing.assert_allclose(obs["qc_ribosomal_protein_share"], adata.X[:, 2] / totals)
    np.testing.assert_allclose(obs["qc_haemoglobin_share"], adata.X[:, 3] / totals)
    assert obs["qc_ribosomal_rna_share"].isna().all()
    bias = obs["qc_length_bias"]
    assert bias["s3"] - bias["s2"] == pytest.approx(0.5, abs=0.05)


def test_row_numbers_are_no_entrez_ids():
    adata = annotated(counts(4, 9000))
    adata.var_names = [str(k) for k in range(9000)]
    em.tl.sample_qc(adata)
    assert adata.obs["qc_sex"].isna().all()


def test_both_sexes_at_once_are_a_mixture():
    adata = with_sexes()
    adata.X[0] = (0.7 * adata.X[0] + 0.3 * adata.X[6]).round()
    assert flags(adata) == [("s0", "mixed_sex", False)]
    assert adata.obs["qc_sex"]["s0"] == "mixed"


def test_the_known_bad_yeast_replicates_rank_worst(reference_data):
    adata = public_study(reference_data, "yeast_snf2")
    bad = (reference_data / "experiments/yeast_snf2_bad_replicates.txt").read_text().split()
    em.tl.sample_qc(adata, "strain")
    assert em.get.sample_qc(adata)["name"][:12].isin(bad).sum() >= 8
    assert adata.obs["qc_flag"].sum() == adata.obs["qc_flag"][bad].sum() >= 4


def split(share=0.5):
    """The last sample is part of the first one's library."""
    adata = annotated(counts(9))
    adata.X[8] = np.random.default_rng(0).binomial(adata.X[0].astype(int), share)
    adata.X[0] -= adata.X[8]
    return adata


@pytest.mark.parametrize("normalised", [False, True])
def test_one_library_is_told_from_a_copy_and_from_lanes(normalised):
    def relations(adata, label=None):
        if normalised:
            em.pp.normalize(adata)
        em.tl.duplicates(adata, label)
        return em.get.duplicates(adata)[["name", "duplicate_of", "relation"]].to_numpy().tolist()

    assert relations(annotated(counts())) == []
    assert relations(split(0.3)) == [["s8", "s0", "same library"]]
    assert relations(split(), "group") == [["s8", "s0", "technical replicate"]]
    copied = annotated(counts(9))
    copied.X[8] = 2 * copied.X[0]
    assert relations(copied, "group") == [["s8", "s0", "copy"]]


def test_lanes_that_are_a_whole_label_stay_replicates():
    adata = split()
    adata.obs["group"] = list("cabababac")
    em.tl.duplicates(adata, "group")
    assert len(em.get.duplicates(adata)) == 1
    assert adata.obs["duplicates"].isna().all()
    found = em.report.findings(em.report.analyze(adata, "group", n_restarts=1)).set_index("id")
    assert found.loc["duplicates", ["status", "samples"]].tolist() == ["warning", "s8, s0"]
    assert "no biological replicates of 'c'" in found.loc["duplicates", "headline"]


@pytest.mark.parametrize(
    "prepare", [logged_beside_counts, lambda adata: em.pp.normalize(adata, copy=True)]
)
def test_the_report_checks_the_libraries_of_normalised_values(prepare):
    adata = split()
    adata.X[2] = np.random.default_rng(0).binomial(adata.X[2].astype(int), 0.05)
    found = em.report.findings(em.report.analyze(prepare(adata), n_restarts=1)).set_index("id")
    assert "'s2': failed library" in found.loc["quality", "detail"]
    assert "same library" in found.loc["duplicates", "detail"]


def test_the_report_is_the_same_without_a_failed_sample():
    adata = thinned(8)
    found, without = (
        em.report.findings(em.report.analyze(each, "group", n_restarts=1)).set_index("id")
        for each in (adata, adata[adata.obs_names != "s2"].copy())
    )
    assert found.loc["quality", "status"] == "problem"
    assert found.loc["quality", "samples"] == "s2"
    pd.testing.assert_frame_equal(found.drop("quality"), without.drop("quality"))


def test_a_depth_that_a_whole_arm_shares_is_no_failure():
    adata = annotated(counts())
    adata.obs["group"] = list("aaaabbbbcccc")
    adata.X[8:] = np.random.default_rng(0).binomial(adata.X[8:].astype(int), 0.07)
    result = em.report.analyze(adata, "group", n_restarts=1)
    assert not result.obs["qc_failed"].any()
    found = em.report.findings(result).set_index("id").loc["covariates"]
    assert found["status"] == "warning"
    assert "sequencing depth" in found["headline"]
    assert "lowest in 'c'" in found["detail"]
    # One sound replicate shows that the others need not have been shallow.
    adata.X[8] = counts()[8]
    assert [each[:2] for each in flags(adata)] == [(f"s{k}", "shallow") for k in (10, 9, 11)]


def test_failed_samples_can_be_kept():
    result = em.report.analyze(thinned(8), "group", keep_failed=True, n_restarts=1)
    assert np.isfinite(result.obsm["X_pca_map"]).all()
    assert "kept as asked" in em.report.findings(result).set_index("id").loc["quality", "headline"]
