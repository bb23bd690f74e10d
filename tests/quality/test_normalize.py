import shutil
import subprocess
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap.core.preprocess import value_kinds
from exprmap.core.preprocess.value_kinds import value_kind
from tests.helpers import public_study
from tests.quality.tables import annotated, counts, logs

RNG = np.random.default_rng(0)
LOGS, COUNTS = logs(), counts()
FULL = RNG.poisson(np.outer(RNG.lognormal(0, 0.3, 6), RNG.lognormal(2, 3, 6000))).astype(float)
CELLS = RNG.poisson(np.outer(RNG.lognormal(0, 0.5, 200), RNG.lognormal(-3, 1.5, 1000))) * 1.0
TPM = FULL / FULL.sum(axis=1, keepdims=True) * 1e6
ARRAY, LOADS = np.tile(RNG.uniform(4, 12, 600), (12, 1)), RNG.lognormal(0, 0.3, (12, 1))
FILTERED = COUNTS[:, COUNTS.min(axis=0) > 5]
FILTERED[[0, 5], [3, 9]] = 0
DEEP = np.random.default_rng(3).poisson(LOADS * 2 ** (ARRAY[:, :200] / 2 + 9)).astype(float)
DEEP[:6, 0] = 0
FILLED = np.random.default_rng(3).poisson(LOADS * 2 ** (ARRAY - 2)).astype(float)
FILLED[:6, :150] = 0


def coded(x, code):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.02, code, x)


KINDS = {
    "counts": ("counts", COUNTS),
    "counts with missing values": ("counts", coded(COUNTS, np.nan)),
    "counts plus 1": ("counts", FULL + 1),
    "copied counts": ("counts", FULL[[0, 0, 1, 1]]),
    "single cells": ("counts", sparse.csr_matrix(CELLS)),
    "length-scaled counts": ("counts", FULL * RNG.lognormal(0, 0.1, FULL.shape)),
    "TPM": ("linear", TPM),
    "FPKM": ("linear", FULL / RNG.lognormal(2, 1, 6000)),
    "intensities": ("linear", 2**LOGS),
    "clipped whole intensities": ("linear", np.clip(2**LOGS, 20, 16000).round()),
    "intensities with negatives": ("linear", (2**LOGS + RNG.normal(0, 60, LOGS.shape)).round()),
    "unscaled whole intensities": ("linear", (LOADS * 2 ** RNG.normal(ARRAY, 0.1)).round()),
    "noisy unscaled intensities": ("linear", LOADS * 2 ** RNG.normal(ARRAY - 2, 4 / ARRAY)),
    "intensities cut at 0": ("linear", RNG.normal(np.tile(2**ARRAY, 8), 60).round().clip(0)),
    "a panel of FPKM": ("linear", RNG.poisson(LOADS * 2 ** ARRAY[:, :100] * 10) / 200),
    "logged counts with few zeros": ("log", np.log2(FILTERED + 1)),
    "mass spectrometry": ("linear", (2 ** (LOGS + 18)).round()),
    "ratios": ("linear", 2 ** RNG.normal(0, 0.8, (12, 600))),
    "logs": ("log", LOGS),
    "rounded logs": ("log", LOGS.round().clip(0)),
    "log TPM": ("log", np.log2(TPM + 1)),
    "logged cells": ("log", np.log1p(CELLS / CELLS.sum(axis=1, keepdims=True) * 1e4)),
    "z-scores": ("log", RNG.normal(size=(12, 600))),
    "large centred values": ("log", RNG.normal(0, 100, (12, 600))),
    "beta values": ("log", RNG.beta(0.3, 0.3, (12, 600))),
    "percentages": ("log", (100 * RNG.beta(1, 1, (12, 600))).round()),
    "deep counts of a panel": ("counts", DEEP),
    "counts of two studies, filled with 0": ("counts", FILLED),
}
CLOSE_CALLS = {"intensities cut at 0"}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_is_recognised(name):
    kind, x = KINDS[name]
    with pytest.warns(match="may be counts") if name in CLOSE_CALLS else nullcontext():
        adata = em.pp.normalize(annotated(x), copy=True)
    params = adata.uns["normalize"]["params"]
    assert (params["kind"], len(params["missing"])) == (kind, 0)
    assert ("size_factor" in adata.obs) == (kind == "counts")
    assert sparse.issparse(adata.X) == sparse.issparse(x)
    assert not value_kind(adata.X).is_linear
    if kind == "log":
        np.testing.assert_array_equal(adata.X, x)


def test_each_cancer_cohort_gets_its_kind(reference_data):
    scales = pd.read_csv(reference_data / "corpus/index.tsv", sep="\t", index_col=0)["scale"]
    for name, scale in scales.items():
        x = pd.read_csv(reference_data / f"corpus/{name}.tsv.gz", sep="\t", index_col=0).T
        assert value_kind(x.to_numpy(float)).kind == scale.split()[0], name


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_size_factors_are_those_of_deseq2(tmp_path):
    np.savetxt(tmp_path / "x.txt", COUNTS.T)
    code = (
        "if (requireNamespace('DESeq2')) cat(DESeq2::estimateSizeFactorsForMatrix("
        "as.matrix(read.table('x.txt'))))"
    )
    found = subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, check=True)
    if not found.stdout:
        pytest.skip("needs DESeq2")
    adata = em.pp.normalize(annotated(COUNTS), copy=True)
    factors = np.array(found.stdout.split(), float)
    np.testing.assert_allclose(adata.obs["size_factor"], factors, rtol=1e-5)
    np.testing.assert_allclose(adata.X, np.log2(COUNTS / factors[:, None] / 5 + 1), rtol=1e-5)


@pytest.mark.parametrize("x", [COUNTS, CELLS], ids=["bulk", "cells"])
def test_a_gene_that_takes_over_a_library_does_not_move_the_rest(x):
    taken_over = x.copy()
    taken_over[::2, 0] = x[::2].sum(axis=1)
    plain, found, from_sparse = (
        em.pp.normalize(annotated(each), copy=True).obs["size_factor"]
        for each in (x, taken_over, sparse.csr_matrix(taken_over))
    )
    np.testing.assert_allclose(found, plain, rtol=0.1)
    np.testing.assert_allclose(from_sparse, found)


def test_the_treatment_leads_in_fractional_counts(reference_data):
    adata = public_study(reference_data, "airway_lengthscaled")
    em.pp.normalize(adata)
    points = em.get.pca(adata, "dex")
    assert abs(np.corrcoef(points["x"], points["value"] == "treated")[0, 1]) > 0.85


@pytest.mark.parametrize(
    ("x", "code"),
    [(LOGS, -999), (LOGS + 18, 999), (LOGS + 18, 0), (2 ** (LOGS + 18), 0), (COUNTS, -1)],
)
def test_codes_become_missing_values(x, code):
    kind = value_kind(x).kind
    with pytest.warns(em.ExprmapWarning, match=f"^{code} .*`missing`"):
        found = em.pp.normalize(annotated(coded(x, code)), kind=kind, copy=True)
    expected = em.pp.normalize(annotated(coded(x, np.nan)), kind=kind, copy=True)
    assert value_kind(coded(x, code)).kind == kind
    np.testing.assert_allclose(found.X, expected.X)


def test_the_users_word_on_codes_stands():
    kept = em.pp.normalize(annotated(coded(LOGS, -999)), missing="none", copy=True)
    assert kept.X.min() == -999
    given = em.pp.normalize(annotated(coded(LOGS, 7.5)), missing=7.5, copy=True)
    np.testing.assert_array_equal(given.X, coded(LOGS, np.nan))


@pytest.mark.parametrize(("usual", "odd"), [(LOGS, 2**LOGS), (2**LOGS, LOGS)])
def test_a_sample_on_another_scale_is_named_and_does_not_decide(usual, odd):
    with pytest.warns(em.ExprmapWarning, match="'s0'"):
        found = em.pp.normalize(annotated(np.vstack([odd[:1], usual[1:]])), copy=True)
    np.testing.assert_allclose(found.X[1:], em.pp.normalize(annotated(usual), copy=True).X[1:])


def test_uneven_loading_is_taken_out_of_qpcr_cycles():
    cycles = 38 - logs(effect=1)
    loaded = cycles + RNG.normal(0, 1.5, (12, 1))
    found = em.pp.normalize(annotated(loaded), kind="cycles", copy=True).X
    assert np.std(found + cycles) < 0.05
    kept = em.pp.normalize(annotated(loaded), kind="cycles", equalize=False, copy=True).X
    np.testing.assert_array_equal(kept, 40 - loaded)


def test_markers_of_cycles_point_the_right_way_or_the_report_says_which():
    adata = annotated(38 - LOGS[:, :96])
    higher_in_b = set(adata.var_names[(LOGS[1::2] - LOGS[::2]).mean(axis=0)[:96] > 1])
    result = em.report.analyze(adata, "group", kind="cycles", n_restarts=1)
    rise = result.to_df("logcounts").groupby(result.obs["group"], observed=True).mean().diff()
    assert set(adata.var_names[rise.loc["b"] > 1]) == higher_in_b
    assert em.report.findings(result).set_index("id").loc["values", "status"] == "info"
    found = em.report.findings(em.report.analyze(adata, n_restarts=1)).set_index("id")
    assert found.loc["values", "status"] == "warning"
    assert "Higher values were read as more" in found.loc["values", "headline"]
    with pytest.warns(em.ExprmapWarning, match="may be qPCR cycles.*`kind`"):
        em.pp.normalize(adata)


@pytest.mark.parametrize(
    ("source", "x", "description"),
    [
        ({"kind": "linear"}, COUNTS, "log2(x + 1)"),
        ({"kind": "linear", "ratios": True}, 2 ** (LOGS / 4), "log2(x)"),
        ({"kind": "counts"}, FULL / np.linspace(1, 9, 6000), "size factors"),
        ({"kind": "cycles"}, 38 - LOGS, "40 - x"),
        ({"kind": "log"}, LOGS + 18, "not transformed"),
        # These were transformed after they were read.
        ({"kind": "counts"}, np.log2(COUNTS + 1), "not transformed"),
        ({"kind": "counts"}, TPM, "log2(x + 1)"),
        ({"kind": "linear", "ratios": True}, LOGS - 7, "not transformed"),
    ],
)
def test_the_reader_is_heeded_while_it_describes_the_values(source, x, description):
    adata = annotated(x)
    adata.uns["source"] = source
    em.pp.normalize(adata)
    assert description in adata.uns["normalize"]["params"]["description"]


def test_ids_of_proteins_speak_for_intensities_but_not_against_spectral_counts():
    for x, kind in [(DEEP[:, 1:], "linear"), (COUNTS, "counts")]:
        adata = annotated(x)
        adata.uns["annotate_genes"] = {"params": {"id_type": "uniprot"}}
        em.pp.normalize(adata)
        assert adata.uns["normalize"]["params"]["kind"] == kind


@pytest.mark.parametrize(
    ("x", "options"),
    [(COUNTS, {}), (COUNTS, {"transform": "none"}), (2**LOGS, {}), (LOGS, {"batch": "day"})],
)
def test_an_analysis_judges_the_values_once(x, options, monkeypatch):
    calls, judge = [], value_kinds.judge
    monkeypatch.setattr(value_kinds, "judge", lambda *args: calls.append(1) or judge(*args))
    adata = annotated(x[:, :100])
    adata.obs["day"] = list("xxyy" * 3)
    em.report.findings(em.report.analyze(adata, "group", n_restarts=1, **options))
    assert len(calls) == 1


def test_each_study_gets_its_kind(reference_data):
    index = pd.read_csv(reference_data / "studies/index.tsv", sep="\t", index_col=0)["values"]
    for name in ["p450", "lens_tmt", "plaque_dia", "ubilength", "encode", "heart", "debrowser"]:
        x = pd.read_csv(reference_data / f"studies/{name}.tsv.gz", sep="\t", index_col=0).T
        judged = value_kind(x.to_numpy(float))
        expected = "counts" if "count" in index[name] else "linear"
        assert (judged.kind, judged.rival) == (expected, ""), name


def test_zeros_of_logged_coverage_sums_are_no_code(reference_data):
    x = pd.read_csv(reference_data / "studies/heart.tsv.gz", sep="\t", index_col=0).T
    assert value_kind(np.log2(x.to_numpy(float) + 1)).codes == ()


def test_given_size_factors_are_heeded_in_any_form():
    factors = np.array([0.5, 2.0] * 6)
    adata = annotated(COUNTS)
    adata.obs["size_factor"], adata.obs["library"] = factors, factors * 3e7
    adata.layers["offsets"] = np.outer(factors, np.arange(1, 601))
    for name in ("size_factor", "library", "offsets"):
        source = adata.copy()
        if name != "size_factor":
            del source.obs["size_factor"]
        em.pp.normalize(source, size_factors=name)
        np.testing.assert_allclose(source.X, np.log2(COUNTS / factors[:, None] / 5 + 1))
        np.testing.assert_allclose(source.obs["size_factor"], factors)
    adata.obs.loc["s3", "library"] = 0
    with pytest.raises(ValueError, match="'s3'"):
        em.pp.normalize(adata, size_factors="library")


def test_samples_outside_the_reference_change_no_other():
    wanted = np.arange(12) != 3
    found = em.pp.normalize(annotated(COUNTS), reference=wanted, copy=True)
    np.testing.assert_allclose(
        found.X[wanted], em.pp.normalize(annotated(COUNTS[wanted]), copy=True).X
    )


def test_a_second_run_changes_nothing():
    adata = em.pp.normalize(annotated(COUNTS), copy=True)
    again = em.pp.normalize(adata, copy=True)
    np.testing.assert_array_equal(again.X, adata.X)
    assert again.uns["normalize"]["params"]["kind"] == "counts"


@pytest.mark.parametrize(
    ("x", "axis", "message"),
    [
        (COUNTS, "obs", "counts"),
        (sparse.csr_matrix(COUNTS), "var", "counts"),
        (2**LOGS, "obs", "not logged"),
        (coded(LOGS, -999), "obs", "-999"),
    ],
)
def test_tools_refuse_unfit_values_unless_they_are_named(x, axis, message):
    adata = annotated(x)
    with pytest.raises(ValueError, match=f"{message}.*pp.normalize"):
        em.tl.minigroups(adata, axis=axis)
    em.tl.pca_map(adata, axis=axis, layer="X")
    # What builds on that result has no need to ask again.
    em.tl.map_quality(adata, "pca_map")


def test_genes_may_be_compared_on_intensities_and_seltag_files_count_as_normalised():
    em.tl.minigroups(linear := annotated(2**LOGS), axis="var")
    panel = annotated(COUNTS)
    panel.uns["source"] = {"format": "SelTag"}
    em.tl.minigroups(panel)
    assert "gene_minigroup" in linear.var
    assert "minigroup" in panel.obs


def test_zeros_of_a_sparse_matrix_that_scanpy_has_logged_are_no_code():
    cells = annotated(sparse.csr_matrix(coded(LOGS + 8, 0)))
    with pytest.raises(ValueError, match="missing values"):
        em.tl.pca_map(cells)
    cells.uns["log1p"] = {"base": None}
    em.tl.pca_map(cells)
    assert "X_pca_map" in cells.obsm


def test_a_failed_library_leaves_filtered_counts_counts():
    rng = np.random.default_rng(2)
    means = np.outer([1, 6, 5, 1.5, 1, 6, 5, 1.5], 2 ** rng.uniform(2, 10, 400))
    x = rng.negative_binomial(30, 30 / (30 + means)).astype(float)
    x[1] //= 500
    assert value_kind(x).kind == "counts"


@pytest.mark.parametrize("n_zeros", [0, 3])
def test_filtered_counts_with_fractions_are_a_close_call(n_zeros):
    rng = np.random.default_rng(0)
    x = rng.poisson(np.outer([1, 2, 1.5, 0.8, 1, 1.3], 2 ** rng.uniform(5, 12, 2000)))
    x = x * rng.lognormal(0, 0.02, x.shape)
    x[0, :n_zeros] = 0
    with pytest.warns(match="may be intensities or FPKM"):
        adata = em.pp.normalize(annotated(x), copy=True)
    assert adata.uns["normalize"]["params"]["kind"] == "counts"
    assert adata.uns["normalize"]["params"]["pseudocount"] == 25


def test_zeros_among_intensities_are_told_without_alarm():
    result = em.report.analyze(annotated(coded(2 ** (LOGS[:, :100] + 10), 0)), n_restarts=1)
    found = em.report.findings(result).set_index("id").loc["values"]
    assert (found["status"], "taken as missing" in found["detail"]) == ("info", True)
