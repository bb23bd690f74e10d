from collections import Counter

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import exprmap as em
from tests.helpers import annotated, public_study
from tests.landscapes import noise, tissues


def flagged(adata, column="outlier"):
    return adata.obs_names[adata.obs[column].fillna(False)].tolist()


def test_wrong_labels_are_flagged_by_both_rules_with_evidence():
    adata = tissues()
    adata.obs.loc[["s0", "s20"], "tissue"] = "t2", "t3"
    em.tl.dbscan(adata, "drawn")
    em.tl.outliers(adata, "tissue", "dbscan", method="vote")
    assert flagged(adata) == flagged(adata, "outlier_off_cluster") == ["s0", "s20"]
    assert adata.obs["outlier_suggested"].dropna().tolist() == ["t0", "t1"]
    table = em.get.outliers(adata).set_index("name")
    assert table.loc["s0", "evidence"] == (
        "5 of its 5 nearest neighbours are 't0'; its cluster, 1, is enriched for 't0'"
    )
    nearest_own = 1 - np.corrcoef(adata.X)[0, 30:45].max()
    assert table.loc["s0", "distance_own"] == pytest.approx(nearest_own)
    assert (table["distance_own"] - table["distance_suggested"]).is_monotonic_decreasing
    assert em.get.outliers(adata[:0:-1])["name"].tolist() == ["s20"]


def test_the_vote_equals_a_literal_count():
    adata = tissues((30,) * 4)
    adata.X += np.random.default_rng(1).normal(0, 4, adata.shape)
    em.tl.outliers(adata, "tissue", method="vote")
    labels, expected = adata.obs["tissue"].to_numpy(), []
    for name, own, r in zip(adata.obs_names, labels, np.corrcoef(adata.X), strict=True):
        ((label, votes),) = Counter(labels[np.argsort(-r)[1:6]]).most_common(1)
        expected += [name] * (label != own and votes >= 4)
    assert expected
    assert flagged(adata) == expected


def test_unlabelled_samples_neither_vote_nor_are_judged():
    adata = tissues()
    adata.obs.loc[adata.obs_names[:9], "tissue"] = [None] * 4 + [""] * 4 + ["t1"]
    em.tl.outliers(adata, "tissue")
    assert flagged(adata) == ["s8"]
    assert adata.obs["outlier"].isna().tolist() == [True] * 8 + [False] * 52
    assert adata.obs["outlier_off_cluster"].isna().all()


@pytest.mark.parametrize("method", ["model", "vote"])
def test_a_label_with_two_members_is_not_judged(notices, method):
    adata = tissues((15, 15, 15, 2, 3))
    adata.obs["cluster"] = np.repeat(["a", "b", "c", "a", "d"], (15, 15, 15, 2, 3))
    em.tl.outliers(adata, "tissue", "cluster", method=method)
    for column in ("outlier", "outlier_off_cluster"):
        assert adata.obs_names[adata.obs[column].isna()].tolist() == ["s45", "s46"]
        assert not flagged(adata, column)
    assert "too small were not judged: 't3'" in notices[-1]


def test_an_unassigned_sample_is_not_off_cluster():
    adata = tissues()
    adata.obs["cluster"] = [None, *adata.obs["tissue"][1:]]
    adata.obs.loc["s0", "tissue"] = "t1"
    em.tl.outliers(adata, "tissue", "cluster")
    assert adata.obs.loc["s0", ["outlier", "outlier_off_cluster"]].tolist() == [True, False]


@pytest.mark.parametrize("seed", range(5))
def test_labels_that_expression_ignores_raise_no_alarm(seed, tmp_path):
    adata = noise(80, seed=seed)
    em.tl.outliers(adata, "state")
    assert adata.obs["outlier"].isna().all()
    assert set(adata.uns["outlier"]["labels"]["status"]) == {"poorly separated"}
    assert em.get.outliers(adata).empty
    adata.write_h5ad(tmp_path / "none.h5ad")


def test_two_names_for_one_tissue_raise_no_alarm():
    alarms = 0
    for seed in range(10):
        adata = tissues((40, *[20] * 20), seed=seed)
        adata.obs.loc[adata.obs_names[:20], "tissue"] = "twin"
        em.tl.outliers(adata, "tissue")
        alarms += len(flagged(adata))
    assert alarms < 5


def test_a_flat_sample_is_named_and_left_out():
    adata = tissues()
    adata.X[3] = 1
    with pytest.warns(UserWarning, match="'s3'"):
        em.tl.outliers(adata, "tissue")
    assert adata.obs.loc["s3", "outlier"] is pd.NA


def test_bad_input():
    with pytest.raises(ValueError, match="at least two labels"):
        em.tl.outliers(tissues((20,)), "tissue")
    with pytest.raises(ValueError, match="majority"):
        em.tl.outliers(tissues(), "tissue", min_votes=2)
    with pytest.raises(ValueError, match="cannot heed"):
        em.tl.outliers(tissues(), "tissue", method="vote", block="tissue")
    with pytest.raises(ValueError, match="no column 'donor'"):
        em.tl.outliers(tissues(), "tissue", block="donor")
    with pytest.raises(ValueError, match="at least 6 samples"):
        em.tl.outliers(tissues((2, 2)), "tissue")


def experiment(label, *acting, seed=0, **columns):
    """Noise, plus an effect of each (codes, size) in `acting`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(8, 1, (len(label), 300))
    for codes, size in acting:
        x += size * rng.normal(size=(len(label), 300))[pd.factorize(np.array(list(codes)))[0]]
    return annotated(x, group=list(label), **{name: list(v) for name, v in columns.items()})


def swaps(adata, label="group", **options):
    em.tl.outliers(adata, label, **options)
    partners = adata.obs["outlier_swapped_with"].astype(object).fillna("")
    return partners[flagged(adata)].to_dict()


def test_every_sample_is_ranked_and_one_count_holds(tmp_path):
    adata = tissues((30,) * 3)
    adata.obs.loc["s0", "tissue"] = "t1"
    adata.X[1] = 0.47 * adata.X[:30].mean(axis=0) + 0.53 * adata.X[60:].mean(axis=0)
    adata.X[2] = adata.X[60] + np.random.default_rng(1).normal(0, 5, 30)
    em.tl.outliers(adata, "tissue")
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = em.read(tmp_path / "saved.h5ad")
    verdicts = ["another class", "between classes", "unlike any class", *["fits"] * 87]
    assert adata.obs["outlier_verdict"].tolist() == verdicts
    assert adata.obs["outlier_suggested"].dropna().to_dict() == {"s0": "t0"}
    assert em.get.outliers(adata)["name"].tolist() == flagged(adata) == ["s0"]
    ranked = em.get.outliers(adata, part="all")
    assert adata.obs.loc[ranked["name"], "outlier_rank"].tolist() == list(range(1, 91))
    assert ranked["score"][1:].is_monotonic_decreasing
    ax = em.pl.outliers(adata)
    assert [text.get_text() for text in ax.texts] == ["s0 → t0"]
    assert sum(len(points.get_offsets()) for points in ax.collections) == 90


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_continuum_raises_no_alarm(n_classes):
    rng, place = np.random.default_rng(0), np.linspace(-1, 1, 120)
    x = np.outer(place, rng.normal(size=200)) + rng.normal(size=(120, 200))
    adata = annotated(x, stage=pd.qcut(place, n_classes, labels=False))
    assert not swaps(adata, "stage")


@pytest.mark.parametrize(
    ("given", "truth", "expected"),
    [
        ("aaabbb", "aaabbb", {}),
        ("aababb", "aaabbb", {"s2": "s3", "s3": "s2"}),
        ("aaaabb", "aaabbb", {"s3": ""}),
        ("daabbbcccadd", "aaabbbcccddd", {"s0": "s9", "s9": "s0"}),
        ("b" + "a" * 29 + "b" * 29 + "a", "a" * 30 + "b" * 30, {"s0": "s59", "s59": "s0"}),
    ],
)
def test_swaps_are_named_from_three_replicates_up(given, truth, expected):
    adata = experiment(given, (truth, 1))
    assert swaps(adata) == expected
    assert adata.obs["outlier"].notna().all()


@pytest.mark.parametrize(("n_donors", "other"), [(4, 1), (4, 3), (30, 1), (30, 3)])
def test_a_swap_is_found_beneath_stronger_donors(n_donors, other):
    truth, donor = "ab" * n_donors, np.arange(2 * n_donors) // 2
    adata = experiment(truth, (truth, 1), (donor, 3), donor=donor.astype(str))
    assert not swaps(adata)
    adata.X[[0, other]] = adata.X[[other, 0]]
    assert swaps(adata) == {"s0": f"s{other}", f"s{other}": "s0"}
    assert list(adata.uns["outlier"]["blocks"]) == ["donor"]


def test_another_factor_is_no_swap():
    assert not swaps(experiment("aaabbb", ("xxyxyy", 2), sex="ffmfmm"))
    assert not swaps(experiment("aaabbb", ("xxyxyy", 2), batch="xxyxyy"))
    assert not swaps(experiment("aaabbb", ("xxyxyy", 2), ("aaabbb", 1)))
    batch = "x" * 27 + "y" * 30 + "x" * 3
    assert not swaps(experiment("a" * 30 + "b" * 30, (batch, 2), batch=batch))


def test_small_noise_is_seldom_flagged():
    assert sum(bool(swaps(experiment("aaabbb", seed=seed))) for seed in range(40)) <= 2


def test_a_patient_with_the_wrong_label_is_no_evidence_for_itself():
    patient = np.arange(60) // 3
    given = "b" * 3 + "a" * 27 + "b" * 30
    adata = experiment(given, (patient // 10, 1), (patient, 1), patient=patient.astype(str))
    assert list(swaps(adata)) == ["s0", "s1", "s2"]


def test_genes_chosen_by_the_label_clear_nobody():
    adata = noise(20, 2000)
    em.pp.select_differential(adata, "state", n_top=30)
    em.tl.outliers(adata, "state", mask_var="differential")
    assert adata.obs["outlier"].isna().all()
    assert "chosen by the label 'state'" in adata.uns["outlier"]["note"]


def test_many_sparse_cells():
    rng, kind = np.random.default_rng(0), np.arange(1500) % 3
    x = sparse.csr_matrix(np.log1p(rng.poisson(rng.gamma(0.5, 2, (3, 120))[kind])))
    kind[:2] = 1, 0
    assert swaps(annotated(x, group=kind)) == {"s0": "s1", "s1": "s0"}


def test_airway(reference_data):
    adata = public_study(reference_data, "airway")
    em.pp.normalize(adata)
    em.pp.select_variable(adata)
    adata = adata[:, adata.var["variable"]].copy()
    assert not swaps(adata, "dex")
    for control in adata.obs_names[::2]:
        for treated in adata.obs_names[1::2]:
            trial = adata.copy()
            trial.obs.loc[[control, treated], "dex"] = ["treated", "control"]
            assert swaps(trial, "dex") == {control: treated, treated: control}


@pytest.mark.parametrize("seed", range(5))
def test_a_scrambled_sample_is_never_like_another_class(seed):
    truth = "a" * 25 + "b" * 25
    adata = experiment(truth, (truth, 0.5), ("x" * 50, 1), seed=seed)
    scrambled = np.random.default_rng(seed).permutation(adata.X[0])
    adata.X[0] = scrambled + adata.X[25:].mean(axis=0) - adata.X[:25].mean(axis=0)
    assert not swaps(adata)
    assert adata.obs.loc["s0", "outlier_verdict"] == "unlike any class"


def test_batch_correction_does_not_hide_a_swap():
    truth, batch = "ab" * 32, (np.arange(64) // 8).astype(str)
    adata = experiment("ba" + truth[2:], (truth, 0.35), (batch, 1), batch=batch)
    em.pp.remove_batch(adata, "batch")
    assert swaps(adata) == {"s0": "s1", "s1": "s0"}


def test_a_column_that_still_holds_the_truth_does_not_hide_a_swap():
    rng, truth = np.random.default_rng(0), np.arange(12) // 6
    x = rng.normal(size=(12, 200)) + np.outer(truth, rng.normal(0, 1.5, 200))
    label = truth[[6, 1, 2, 3, 4, 5, 0, 7, 8, 9, 10, 11]]
    adata = AnnData(x, obs={"label": label, "X1": np.array(["mock", "virus"])[truth]})
    em.tl.outliers(adata, "label")
    assert adata.obs["outlier_swapped_with"].dropna().to_dict() == {"0": "6", "6": "0"}
