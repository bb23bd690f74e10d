import html
import json
import shutil
import subprocess

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import exprmap as em
from exprmap._utils.forking import process_count
from exprmap.report._analysis import current
from exprmap.report._parts import Figure
from exprmap.report._render.figures import drawing
from tests.report.conftest import three_tissues


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_folder_holds_results_tables_and_figures(analysed, saved):
    top = {"report.html", "findings.json", "result.h5ad", "samples.tsv", "genes.tsv"}
    top |= {"exprmap_mqc.json", "tables", "figures", "exprmap.sha256"}
    assert {path.name for path in saved.iterdir()} == top
    assert (saved / "figures" / "pca.png").read_bytes().startswith(b"\x89PNG")
    assert (saved / "figures" / "pca.pdf").read_bytes().startswith(b"%PDF")
    reloaded = anndata.read_h5ad(saved / "result.h5ad")
    assert current(reloaded).adata is reloaded
    assert em.report.findings(reloaded).equals(em.report.findings(analysed))
    samples = pd.read_table(saved / "samples.tsv", index_col="sample", dtype={"minigroup": str})
    assert samples["minigroup"].to_dict() == analysed.obs["minigroup"].to_dict()
    assert samples["tsne_2"].tolist() == pytest.approx(analysed.obsm["X_tsne"][:, 1])


def test_pipelines_get_the_findings(analysed, saved):
    listed = json.loads((saved / "findings.json").read_text())
    assert [each["headline"] for each in listed] == [*em.report.findings(analysed)["headline"]]
    assert all(each.keys() >= {"id", "status", "headline", "detail", "samples"} for each in listed)
    assert {each["id"]: each["samples"] for each in listed}["mislabelled"] == ["s0"]


@pytest.mark.skipif(not shutil.which("multiqc"), reason="MultiQC is not installed")
def test_multiqc_shows_every_verdict_with_names_as_text(tmp_path):
    adata = three_tissues()[:18].copy()
    adata.obs_names = ["<img src=x>Ä", *adata.obs_names[1:]]
    analysed = em.report.analyze(adata, "tissue")
    em.report.save(analysed, tmp_path / "out", figures=False)
    subprocess.run(["multiqc", "--strict", "--no-version-check", "out"], cwd=tmp_path, check=True)
    page = (tmp_path / "multiqc_report.html").read_text("utf-8")
    for headline in em.report.findings(analysed)["headline"]:
        assert html.escape(headline, quote=False) in page
    assert "&lt;img src=x&gt;Ä" in page
    assert "<img src=x>" not in page


def test_annotations_with_the_names_of_results_are_kept_apart(tmp_path, no_figures):
    adata = three_tissues()[:9].copy()
    adata.obs = adata.obs.assign(minigroup="own", tsne_1="mine", sample="x")
    with pytest.warns(em.ExprmapWarning, match="minigroup_original"):
        em.report.save(em.report.analyze(adata, workflow="jia2018"), tmp_path)
    row = pd.read_table(tmp_path / "samples.tsv").loc[0]
    kept = ["sample_id", "sample", "tsne_1_original", "minigroup_original"]
    assert row[kept].tolist() == ["s0", "x", "mine", "own"]


def test_force_replaces_only_our_own_files(analysed, saved, tmp_path, no_figures):
    folder = shutil.copytree(saved, tmp_path / "out")
    (folder / "figures" / "mine.png").write_text("mine")
    before = snapshot(folder)
    with pytest.raises(FileExistsError, match="`force`"):
        em.report.save(analysed, folder)
    assert snapshot(folder) == before
    em.report.save(analysed, folder, force=True)
    assert (folder / "figures" / "mine.png").read_text() == "mine"
    assert (folder / "figures" / "pca.png").read_bytes() == b""


@pytest.mark.parametrize("earlier_result", [False, True])
def test_an_interruption_leaves_things_as_they_were(
    analysed, saved, tmp_path, no_figures, monkeypatch, earlier_result
):
    def interrupted(adata, path):
        path.write_text("half")
        raise KeyboardInterrupt

    if earlier_result:
        shutil.copytree(saved, tmp_path / "out")
    before = snapshot(tmp_path)
    monkeypatch.setattr(em.io, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        em.report.save(analysed, tmp_path / "out", force=True)
    assert snapshot(tmp_path) == before


def test_a_single_page_is_not_overwritten(analysed, tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(FileExistsError):
        em.report(analysed, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == "old"


def test_a_volcanos_pdf_embeds_no_font_and_has_its_points_as_an_image(caplog):
    adata = anndata.AnnData(np.random.default_rng(0).normal(8, 1, (8, 6000)))
    adata.X[:4, :40] += 9
    adata.obs["arm"] = list("aaaabbbb")
    em.tl.contrasts(adata, ["arm", "a", "b"])
    figure = Figure("name", "Title", lambda: em.pl.volcano(adata, n_top=40), "")
    with caplog.at_level("INFO", "exprmap"), drawing([figure]) as pictures:
        pdf = pictures()["name"].files["pdf"]
    assert b"/Subtype /Image" in pdf
    assert b"/FontFile" not in pdf
    assert "`names`" not in caplog.text


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_characters_that_no_font_has_give_one_warning(n_jobs):
    figure = Figure("name", "Title", lambda: plt.subplots()[1].set_title("\U00013000"), "")
    with (
        drawing([figure, figure], process_count(n_jobs)) as pictures,
        pytest.warns(em.ExprmapWarning, match="font lacks '\U00013000'") as caught,
    ):
        assert pictures()["name"].files["png"].startswith(b"\x89PNG")
    assert len(caught) == 1
