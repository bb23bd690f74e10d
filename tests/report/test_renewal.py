"""A report describes the object that it is given."""

from pathlib import Path

import numpy as np
import pytest

import exprmap as em
from exprmap.report._analysis import current
from tests.report.conftest import finding, three_tissues


@pytest.fixture(scope="module")
def small():
    adata = three_tissues()[1:13].copy()
    adata.X = 2**adata.X
    return em.report.analyze(adata, "tissue", n_genes=40, rng=3, exclude="s2")


def test_reordering_saving_and_further_tools_are_no_change(small, tmp_path):
    em.write(small[::-1, ::-1].copy(), tmp_path / "saved.h5ad")
    adata = em.read(tmp_path / "saved.h5ad")
    em.tl.hierarchical(adata, layer="logcounts")
    assert current(adata).adata is adata


def test_a_corrected_label_is_no_longer_reported(analysed, tmp_path, no_figures):
    adata = analysed.copy()
    adata.obs.loc["s0", "tissue"] = "liver"
    renewed = em.report(adata, tmp_path / "report.html")
    assert finding(renewed, "mislabelled")["status"] == "ok"
    assert "mislabelled." in finding(analysed, "mislabelled")["headline"]
    assert finding(renewed, "mislabelled")["headline"] in (tmp_path / "report.html").read_text()
    assert adata.obs.loc["s0", "outlier"]


def subset(adata):
    return adata[2:]


def other_values(adata):
    adata.X = adata.X[::-1].copy()


def new_annotation(adata):
    adata.obs["batch"] = ["a", "b"] * 6


def other_names(adata):
    adata.obs_names = adata.obs_names.str.upper()


def other_step(adata):
    em.tl.tsne(adata, perplexity=2, n_restarts=1, layer="logcounts")


@pytest.mark.parametrize("change", [subset, other_values, new_annotation, other_names, other_step])
def test_a_change_is_analysed_again_with_the_same_options(small, change):
    adata = small.copy()
    adata = adata if (changed := change(adata)) is None else changed
    run = current(adata)
    assert run.adata is not adata
    assert (run.n_genes, run.options.rng, run.label) == (40, 3, "tissue")
    assert "s2" not in run.obs.index.str.lower()
    assert run["tsne"]["params"]["perplexity"] > 2
    assert current(run.adata).adata is run.adata


@pytest.mark.parametrize("by_tool", [False, True])
def test_a_change_to_the_normalised_layer_is_kept(small, by_tool):
    adata = small.copy()
    if by_tool:
        em.pp.center(adata, layer="logcounts")
        adata = adata[1:].copy()
    else:
        adata.layers["logcounts"][::2, :20] += 3
    run = current(adata)
    np.testing.assert_array_equal(run.adata.layers[run.state.layer], adata.layers["logcounts"])
    assert run.adata is not adata


@pytest.mark.parametrize("cut", [np.s_[1:], np.s_[:, 1:], np.s_[1:, 1:]])
def test_an_edit_outlasts_a_subset(small, cut):
    adata = small.copy()
    adata.layers["logcounts"][4, 7] += 3
    edited, run = adata[cut].layers["logcounts"], current(adata[cut].copy())
    is_cut_twice = edited.shape == (small.n_obs - 1, small.n_vars - 1)
    holder = "logcounts_original" if is_cut_twice else run.state.layer
    np.testing.assert_array_equal(run.adata.layers[holder], edited)
    assert "normalize" in current(small[cut].copy())


def test_gene_sets_that_are_gone_do_not_stop_the_report(small, tmp_path):
    (sets := tmp_path / "sets.gmt").write_text("a\t\t" + "\t".join(small.var_names[:20]) + "\n")
    adata = em.report.analyze(small[:6], gene_sets=sets)
    sets.unlink()
    with pytest.warns(em.ExprmapWarning, match="gene sets are left out"):
        assert current(adata[1:]).options.gene_sets is None


def test_the_first_releases_options_are_read_from_its_code():
    run = current(em.read(Path(__file__).parents[1] / "stored" / "0.1.0.h5ad"))
    assert (run.label, run.options.n_gene_clusters, [*run.options.grid]) == ("kind", 3, [2, 2])
