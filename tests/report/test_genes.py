import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from exprmap._lookup.gene_tables import gene_column
from tests.quality.tables import with_sexes


def mice(names):
    """Eight mice, of which the last four have the first 40 genes raised."""
    x = np.random.default_rng(0).normal(8, 0.3, (8, len(names)))
    x[4:, :40] += 3
    obs = pd.DataFrame({"virus": ["no"] * 4 + ["yes"] * 4}, index=[f"s{k}" for k in range(8)])
    return AnnData(x, obs=obs, var=pd.DataFrame(index=list(names)))


def test_ids_become_symbols_and_processes_in_the_verdicts():
    sets = em.datasets.gene_sets("hallmark", "mouse")
    ids = pd.Series(gene_column("mouse", "ensembl"), gene_column("mouse", "symbol"))
    ids = ids[(ids != "") & ~ids.index.duplicated()]
    raised = sets["target"][sets["source"] == "HALLMARK_INTERFERON_ALPHA_RESPONSE"]
    symbols = pd.Index([*raised[:40], *sets["target"][::30]]).unique().intersection(ids.index)
    found = em.report.findings(em.report.analyze(mice(ids[symbols]), "virus")).set_index("id")
    assert found["headline"]["genes"] == "The genes were read as mouse, by their Ensembl ids."
    assert "are 'HALLMARK_INTERFERON_ALPHA_RESPONSE', up" in found["headline"]["gene_sets"]
    assert found["headline"]["markers:virus"].split("'")[-4] in set(raised)
    assert not found["headline"].str.contains("ENSMUSG").any()


def test_the_report_says_once_what_would_add_names():
    adata = em.report.analyze(mice([f"AT1G{k:05}" for k in range(100)]), "virus")
    found = em.report.findings(adata)
    assert found["id"][found["advice"].str.contains("`genes`")].tolist() == ["genes"]
    assert "gene_sets" not in set(found["id"])


@pytest.mark.parametrize("first_gene", [0, 1], ids=["with XIST", "without"])
def test_the_samples_of_one_subject_must_be_of_one_sex(first_gene):
    adata = with_sexes()[:, first_gene:].copy()
    adata.obs = pd.DataFrame(
        {"donor": np.repeat(list("ABCD"), 3), "dose": ["no", "low", "high"] * 4}, adata.obs_names
    )
    sex_genes = slice(0, 4 - first_gene)
    adata.X[0, sex_genes] = adata.X[6, sex_genes]
    found = em.report.findings(em.report.analyze(adata, "dose")).set_index("id").loc["sex"]
    assert (found["status"], found["samples"]) == ("problem", "s0")
    assert "unlike another sample of 'A'" in found["detail"]


def test_several_kinds_of_sex_fault_get_one_plain_headline():
    adata = with_sexes()
    adata.X[0] = (0.7 * adata.X[0] + 0.3 * adata.X[6]).round()
    adata.obs.loc["s7", "Sex"] = "F"
    found = em.report.findings(em.report.analyze(adata)).set_index("id").loc["sex"]
    assert found["headline"].startswith("The sex genes raise doubts about 's")
    assert sorted(found["samples"].split(", ")) == ["s0", "s7"]
