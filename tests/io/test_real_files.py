import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import exprmap as em


@pytest.mark.parametrize(
    ("name", "n_genes", "n_samples", "n_missing", "obs", "var"),
    [
        ("formats/GDS507.soft.gz", 22645, 17, 0, {"disease state", "individual"}, {"symbol"}),
        ("formats/GDS100.soft.txt.gz", 5764, 8, 1106, {"time", "protocol"}, set()),
        ("formats/GSE51280_family.soft.gz", 123, 24, 29, {"pam50_call"}, {"symbol"}),
        ("formats/all_aml_train.gct", 7129, 38, 0, set(), {"Description"}),
        ("formats/test_l1000.gct", 978, 377, 0, {"qc_slope", "provenance_code"}, {"symbol"}),
        ("formats/spellman.cdt", 97, 60, 404, {"AID"}, {"GID", "NAME", "GWEIGHT"}),
        ("formats/cyano.txt", 90, 5, 0, set(), set()),
        ("formats/featureCounts.txt", 1378, 6, 0, {"path"}, {"Chr", "Start", "End", "Length"}),
        ("formats/BMDC_counts_FeatureCounts.xlsx", 37991, 6, 0, set(), set()),
        ("cohorts/cho_raw.tab.bz2", 6601, 17, 0, set(), {"original_id"}),
    ],
)
def test_real_file(reference_data, name, n_genes, n_samples, n_missing, obs, var):
    adata = em.read(reference_data / name)
    assert adata.shape == (n_samples, n_genes)
    assert np.isnan(adata.X).sum() == n_missing
    assert obs <= set(adata.obs)
    assert var <= set(adata.var)


@pytest.mark.parametrize("name", ["lung", "gtex"])
def test_cohort_agrees_with_pandas(reference_data, name):
    data, sheet = (
        reference_data / "cohorts" / f"{name}{end}" for end in (".tsv.gz", "_samples.tsv")
    )
    adata = em.read(data, samples=sheet)
    assert_array_equal(adata.X.T, pd.read_table(data, index_col=0, dtype=str).map(float))
    assert adata.obs["tissue"].to_dict() == pd.read_table(sheet, index_col=0)["tissue"].to_dict()


def test_accessions_are_no_symbols(reference_data):
    data, platform = (reference_data / "formats" / n for n in ("GDS507.soft.gz", "GPL97.annot.gz"))
    alone, annotated = (em.read(data, genes=genes).var["symbol"] for genes in (None, platform))
    assert annotated.count() == 13_179
    assert (alone.notna() == annotated.notna()).mean() > 0.99


def test_two_forms_of_a_series_agree(reference_data):
    family, matrix = (
        em.read(reference_data / "formats" / f"GSE51280_{form}.gz")
        for form in ("family.soft", "series_matrix.txt")
    )
    pd.testing.assert_frame_equal(family.to_df(), matrix.to_df(), check_exact=True)
    pd.testing.assert_frame_equal(family.obs, matrix.obs)


def test_gct_res_and_cls_agree(reference_data):
    stem = reference_data / "formats" / "all_aml_train"
    gct = em.read(stem.with_suffix(".gct"), samples=stem.with_suffix(".cls"))
    pd.testing.assert_frame_equal(gct.to_df(), em.read(stem.with_suffix(".res")).to_df())
    assert gct.obs["class"].tolist() == [name[:3] for name in gct.obs_names]


def test_rna_seq_series_has_samples_and_says_where_its_values_are(reference_data):
    with pytest.warns(em.ExprmapWarning, match="supplementary files"):
        adata = em.read(reference_data / "formats" / "GSE99709_series_matrix.txt.gz")
    assert adata.shape == (12, 0)


@pytest.mark.filterwarnings("ignore:.*repeats 100 sample names")
@pytest.mark.parametrize(
    ("name", "n_genes", "n_samples"),
    [
        ("fragpipe_combined_protein.tsv.gz", 7687, 6),
        ("maxquant_proteinGroups.txt", 248, 2),
        ("cuffdiff.fpkm_tracking", 400, 3),
        ("depmap_expression.csv", 12, 16),
        ("loompy_test.loom", 20, 200),
        ("mini.gctx", 6, 6),
    ],
)
def test_other_programs_files(reference_data, name, n_genes, n_samples):
    assert em.read(reference_data / "formats" / name).shape == (n_samples, n_genes)
