import numpy as np
import pandas as pd
from anndata import AnnData

import exprmap as em
from exprmap.report import _analysis
from tests.helpers import modules_up_to
from tests.report.conftest import finding, three_tissues


def test_the_clusters_are_the_consensus_and_follow_the_label(analysed):
    found = finding(analysed, "clusters")
    assert found["status"] == "ok"
    assert found["headline"] == "The samples form 3 clusters, which largely follow 'tissue'."
    assert analysed.uns["enrichment"]["params"]["groupby"] == "consensus"
    assert "dbscan" in analysed.obs


def test_the_folder_has_each_samples_cluster(saved):
    clusters = pd.read_table(saved / "tables" / "clusters.tsv")
    assert clusters["cluster"].value_counts().tolist() == [15, 15, 15]
    summary = pd.read_table(saved / "tables" / "cluster_summary.tsv").set_index("By tissue")
    assert summary.loc["liver (14), lung (1)", "members"].startswith("s0, s3, s6")


def test_few_samples_are_named_with_their_clusters_and_matched_to_the_label():
    adata = three_tissues()[[1, 4, 7, 10, 2, 5, 8, 11]].copy()
    found = finding(em.report.analyze(adata, "tissue"), "clusters")
    assert found["headline"] == "The samples form 2 clusters, which are the groups of 'tissue'."
    assert "is 's2', 's5', 's8' and 's11'." in found["detail"]
    found = finding(em.report.analyze(adata[2:6], "tissue"), "clusters")
    assert "groups of 'tissue'" in found["headline"]


def test_clusters_that_no_annotation_explains_are_pointed_out():
    adata = three_tissues()
    adata.obs = pd.DataFrame({"arm": ["x"] * 24 + ["y"] * 21}, index=adata.obs_names)
    found = finding(em.report.analyze(adata, "arm"), "clusters")
    assert found["status"] == "info"
    assert "a batch that is not in the sheet" in found["advice"]


def test_clusters_that_follow_no_label_are_not_good_news():
    adata = three_tissues()
    adata.obs = pd.DataFrame(
        {"site": np.array(list("abc"))[np.arange(45) % 3], "arm": ["x"] * 24 + ["y"] * 21},
        index=adata.obs_names,
    )
    analysed = em.report.analyze(adata, "arm", n_gene_clusters=4)
    found = finding(analysed, "clusters")
    assert found["status"] == "info"
    assert "are the groups of 'site'" in found["headline"]
    assert analysed.var["gene_consensus"].nunique() == 4


def test_clusters_that_a_batch_splits_are_not_good_news_until_it_is_removed():
    rng, k = np.random.default_rng(0), np.arange(24)
    arm, batch = k // 12, (k % 12 < 4 + 4 * (k // 12)).astype(int)
    effects = rng.normal(0, 1.5, (2, 2, 60))
    x = rng.normal(8, 0.5, (24, 60)) + effects[0, arm] + effects[1, batch]
    adata = AnnData(x, obs={"arm": arm, "batch": batch})
    found = finding(em.report.analyze(adata, "arm"), "clusters")
    assert found["status"] == "info"
    assert "'batch'" in found["headline"]
    # The clusters of the corrected values equal the label, which is no copy of them for that.
    assert finding(em.report.analyze(adata, "arm", batch="batch"), "mislabelled")["status"] == "ok"


def test_noise_has_no_clusters_for_later_steps_to_use():
    analysed = em.report.analyze(AnnData(np.random.default_rng(0).normal(8, 1, (24, 40))))
    assert (
        finding(analysed, "clusters")["headline"] == "The samples form no clusters beyond chance."
    )
    assert not [key for key in analysed.uns if key.startswith("markers")]


def test_a_gradient_is_no_good_news_and_its_cause_is_named(monkeypatch):
    monkeypatch.setattr(_analysis, "modules", lambda: modules_up_to("annotations"))
    rng, purity = np.random.default_rng(0), np.linspace(0, 1, 60)
    x = rng.normal(8, 1, (60, 80)) + np.outer(purity, rng.normal(0, 3, 80))
    analysed = em.report.analyze(AnnData(x, obs={"purity": purity}), n_restarts=1)
    found = finding(analysed, "clusters")
    assert found["status"] == "info"
    assert found["headline"].startswith("The samples vary without gaps")
    assert " in 'purity'" in found["headline"]
