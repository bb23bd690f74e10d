import numpy as np
import pandas as pd

import exprmap as em
from tests.marker_data import experiment, factorial
from tests.report.conftest import finding


def test_a_group_without_markers_is_named():
    adata = experiment(groups="abc", n_genes=120)
    is_c = (adata.obs["group"] == "c").to_numpy()
    means = [adata.X[(adata.obs["group"] == name).to_numpy()].mean(axis=0) for name in "abc"]
    adata.X[is_c] += np.minimum(means[0], means[1]) - means[2]
    found = finding(em.report.analyze(adata, "group"), "markers:group")
    assert found["detail"].endswith("No gene clearly marks 'c'.")


def test_the_report_names_markers_sets_and_the_time_course(tmp_path):
    adata = experiment(groups="abcd", n_genes=120)
    adata.obs["hour"] = np.repeat([0, 2, 6, 24], 4)
    adata.obs = adata.obs.drop(columns="group")
    sets = tmp_path / "sets.gmt"
    sets.write_text("\t".join(["EARLY", "", *(f"Sym{k}" for k in range(10, 20))]) + "\n")
    adata = em.report.analyze(adata, label="hour", time="hour", gene_sets=sets, n_gene_clusters=4)
    headlines = em.report.findings(adata).set_index("id")["headline"]
    assert headlines["markers:hour"] == "Each of the 4 groups of 'hour' has marker genes."
    assert headlines["gene_sets"] == "For '2' against '0', the leading processes are 'EARLY', up."
    assert headlines["time_course"].endswith("follow 'hour'.")

    em.report.save(adata, tmp_path / "out")
    markers = pd.read_csv(tmp_path / "out/tables/markers.tsv", sep="\t")
    assert set(markers[markers["group"] == 2]["symbol"][:10]) == {f"Sym{k}" for k in range(10, 20)}
    drawn = {path.stem for path in (tmp_path / "out/figures").iterdir()}
    assert {"markers", "gene_clusters_profiles", "som_time_course"} <= drawn


def test_an_interaction_leads_and_every_gene_is_saved(tmp_path):
    adata = em.report.analyze(factorial(), ["genotype", "drug"])
    found = em.report.findings(adata).query("id.str.startswith('contrast:')")
    assert found["id"].iloc[0] == "contrast:drug: drug vs vehicle, KO vs WT"
    assert set(found["status"]) == {"info"}
    assert found["headline"].iloc[0].split("'")[-2] in {f"g{k}" for k in range(20)}
    em.report.save(adata, tmp_path / "out")
    saved = pd.read_csv(tmp_path / "out/tables/contrasts.tsv", sep="\t")
    assert len(saved) == adata.uns["contrasts"]["summary"]["n_tested"].sum()
    calls = pd.read_csv(tmp_path / "out/tables/hand_over.tsv", sep="\t")
    assert 'name = make.names("genotypeKO:drugdrug")' in calls["DESeq2"][0]


def test_a_named_contrast_needs_no_label():
    adata = em.report.analyze(factorial(), contrast="drug,vehicle,drug", within="genotype")
    names = em.get.contrasts(adata, part="summary")["contrast"]
    assert set(names) == {f"drug: vehicle vs drug{at}" for at in (", KO vs WT", " in KO", " in WT")}
    assert finding(adata, "label:drug")["status"] == "ok"


def test_the_few_genes_of_a_label_that_does_not_show_are_not_announced():
    adata = experiment(groups="ab", n_genes=2000)
    adata.X = np.random.default_rng(1).normal(8, 1, adata.shape)
    adata.X[:4, 0] += 9
    adata = em.report.analyze(adata, "group", block="none")
    assert "1 gene would pass" in finding(adata, "label:group")["detail"]
    assert not em.report.findings(adata)["headline"].str.contains("'Sym0'").any()
