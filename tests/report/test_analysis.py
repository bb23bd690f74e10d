"""The frame of the standard analysis. Each module's findings have a test file of their own."""

import inspect
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from exprmap._provenance.record import DETAILS, with_details
from exprmap._utils.errors import UnsuitableDataError
from exprmap.report import _modules, _parts
from exprmap.report._analysis import current
from exprmap.report._content import Content
from exprmap.report._modules._common import among
from exprmap.report._run import Run
from exprmap.report.options import Options
from tests.contract.test_contract import assert_same, contents
from tests.report.conftest import finding, three_tissues

NEW_MODULE = """
from exprmap import tl
from exprmap.report._parts import Finding, Method, Module, Section, Table

def parts(run):
    yield Section("new", "A new section", "")
    yield Finding("new", "problem", "A new verdict.")
    yield Table("new", "Rows", run.obs)
    yield Method("It follows Someone 1900.")

MODULE = Module(
    needs=["gene_choice"],
    question="groups",
    steps=lambda run: run.attempt("mds_map", tl.mds_map, **run.where),
    parts=[parts],
    citations={"Someone 1900": "The cited work.", "Nobody 1900": "An uncited work."},
    tests=["the new pattern"],
)
"""


def content_of(adata):
    return Content.of(current(adata))


def few(n=9):
    return three_tissues()[1 : n + 1].copy()


def test_a_new_file_is_all_that_an_analysis_needs(tmp_path, monkeypatch, no_figures):
    (tmp_path / "new.py").write_text(NEW_MODULE)
    n_tests = len(_parts.unplanned_tests())
    monkeypatch.setattr(_modules, "__path__", [*_modules.__path__, str(tmp_path)])
    _parts.modules.cache_clear()
    try:
        analysed = em.report.analyze(few())
        page = em.report.save(analysed, tmp_path / "out").read_text()
    finally:
        _parts.modules.cache_clear()
        sys.modules.pop("exprmap.report._modules.new", None)
    for text in ("A new verdict.", "A new section", "The cited work.", "em.tl.mds_map(adata"):
        assert text in page
    assert f"p = {0.025 / (n_tests + 1):.3g}" in page
    assert "An uncited work." not in page
    assert (tmp_path / "out" / "tables" / "new.tsv").exists()


def test_only_unsuitable_data_skips_a_step():
    def refusing(adata, error):
        raise error("Too few.")

    refusing.__module__ = "exprmap.tl"
    run = Run(few(), Options())
    assert not run.attempt("step", refusing, UnsuitableDataError)
    assert run.skipped == {"step": "Too few."}
    with pytest.raises(ValueError, match="Too few"):
        run.attempt("other", refusing, ValueError)


def test_the_tests_share_the_significance_level(analysed):
    run = current(analysed)
    assert len(run.tests) > 1
    assert run.alpha == pytest.approx(0.025 / len(run.tests))


def test_each_option_is_in_the_signature_and_the_docstring():
    names = [option.name for option in fields(Options)]
    assert list(inspect.signature(em.report.analyze).parameters) == ["adata", *names]
    lines = inspect.getdoc(em.report.analyze).splitlines()
    assert [line for line in lines if line in names] == names
    with pytest.raises(TypeError, match="Did you mean 'label'"):
        em.report.analyze(few(), lable="tissue")


def test_problems_come_first_and_say_what_to_do(analysed):
    table = em.report.findings(analysed)
    urgent = table["status"].isin(["problem", "warning"])
    assert urgent.any()
    assert urgent.is_monotonic_decreasing
    assert (table["advice"][urgent] != "").all()
    assert finding(analysed, "mislabelled")["samples"] == "s0"


def test_each_question_has_an_answer_even_without_a_sheet(capsys):
    adata = AnnData(np.random.default_rng(0).uniform(0, 1, (12, 150)))
    table = em.report.findings(em.report.analyze(adata)).set_index("id")
    assert table["question"].unique().tolist() == list(_parts.QUESTIONS)
    assert "proportions" in table.loc["values", "headline"]
    # The tools' own notices name arguments that the analysis does not take.
    assert "`" not in capsys.readouterr().err


def test_a_sample_on_another_scale_is_one_problem():
    adata = few(12)
    adata.X[3] = 2 ** adata.X[3]
    table = em.report.findings(em.report.analyze(adata)).query("status == 'problem'")
    assert table[["id", "samples"]].to_numpy().tolist() == [["values", "s4"]]


def test_the_sexes_are_not_told_as_if_all_were_known():
    rng = np.random.default_rng(0)
    adata = AnnData(rng.normal(8, 1, (12, 60)))
    analysed = em.report.analyze(adata)
    run = current(analysed)
    run.adata.obs["qc_sex"] = pd.Categorical(["female"] * 3 + [None] * 9)
    headlines = [each.headline for each in Content.of(run).findings if each.id == "sex"]
    assert headlines == ["The sex genes say 3 female, 9 unclear."]


@pytest.mark.parametrize("options", [{}, {"select": "differential", "n_genes": 10}])
def test_nothing_is_found_in_noise(options):
    adata = AnnData(np.random.default_rng(0).normal(8, 1, (30, 150)))
    adata.obs["group"] = ["a", "b"] * 15
    table = em.report.findings(em.report.analyze(adata, "group", **options)).set_index("id")
    assert "ok" not in table["status"][["clusters", "label:group"]].tolist()
    assert "problem" not in table["status"].tolist()
    assert ("gene_choice" in table.index) == bool(options)


def test_the_printed_code_repeats_the_run():
    counts = three_tissues()[:24].copy()
    counts.X = np.random.default_rng(0).poisson(2**counts.X)
    options = {"n_genes": 40, "center": True, "grid": (2, 3), "rng": 7, "exclude": "s3"}
    analysed = em.report.analyze(counts, "tissue", **options)
    np.testing.assert_array_equal(analysed.X, counts.X)
    assert not counts.uns
    assert np.isnan(analysed.obsm["X_tsne"][3]).all()

    analysed.uns["report"]["loading"] = "given"
    content = content_of(analysed)
    exec(content.code(), {"given": counts})
    for fact in ("Of 60 genes, 40 were used", "seed 7", "2 x 3", em.__version__):
        assert fact in content.methods()
    del analysed.uns["report"]
    del analysed.uns["value_kinds"]
    analysed.obs = with_details(analysed, "obs")
    for entry in analysed.uns.values():
        entry.pop(DETAILS, None)
    assert_same(contents(counts), contents(analysed))


def test_obs_gains_only_what_users_read_and_getters_find_the_rest(analysed):
    assert set(analysed.obs) - set(three_tissues().obs) == {
        *("qc_flag", "qc_failed", "qc_reason", "qc_sex", "duplicates", "duplicates_redundant"),
        *("outlier", "outlier_suggested", "consensus", "minigroup", "dbscan"),
    }
    alone = em.tl.sample_qc(three_tissues(), "tissue", copy=True)
    pd.testing.assert_frame_equal(em.get.sample_qc(analysed), em.get.sample_qc(alone))

    some = analysed[::-3].copy()
    some.obs_names = "new_" + some.obs_names
    np.testing.assert_array_equal(
        em.get.map(some, "tsne", color="qc_score")["value"], alone.obs["qc_score"][::-3]
    )
    with pytest.raises(ValueError, match="run its tool alone"):
        em.tl.variance_explained(some, ["qc_score"])
    em.tl.sample_qc(some, "tissue")
    assert "qc_score" in some.obs
    assert DETAILS not in some.uns["qc"]


def test_logged_values_are_not_said_to_be_checked_for_depth(analysed):
    assert "checked for mixing, missing values" in content_of(analysed).methods()


def test_the_methods_give_the_settings_that_were_used(analysed):
    used, methods = analysed.uns["tsne"]["params"], content_of(analysed).methods()
    assert f"at perplexity 14.7 for {used['n_iter']} iterations" in methods
    assert f"on {used['n_pcs']} principal components, at perplexity" in methods


def test_the_methods_say_if_only_some_runs_were_finished(analysed):
    assert "divergence of 16 runs." in content_of(analysed).methods()
    adata = analysed.copy()
    adata.uns["tsne"]["n_finished"] = 4
    assert "divergence of the 4 most promising of 16 runs." in content_of(adata).methods()


def test_the_methods_name_no_sweep_of_one_setting():
    assert among([1.67], "perplexities") == ""
    assert among([3, 30], "perplexities").endswith("of the perplexities from 3 to 30")


def test_a_label_of_one_class_lets_the_rest_go_on():
    adata = few()
    adata.obs["tissue"] = "same"
    analysed = em.report.analyze(adata, "tissue")
    assert finding(analysed, "label:tissue")["status"] != "ok"
    assert "X_tsne" in analysed.obsm


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_names_are_numbered(tmp_path, no_figures):
    adata = few(12)
    adata.obs_names, adata.var_names = ["s"] * 12, ["g"] * 60
    analysed = em.report(adata, tmp_path / "report.html", label="tissue")
    assert (analysed.obs_names[1], analysed.var_names[1]) == ("s-1", "g-1")
    assert not adata.var_names.is_unique


@pytest.mark.parametrize("with_raw", [False, True])
def test_the_result_shares_no_values_with_the_input(with_raw):
    adata = few()
    adata.layers["same"], adata.raw = adata.X, adata if with_raw else None
    adata.X.flags.writeable = False
    analysed = em.report.analyze(adata)
    for values in analysed.X, analysed.layers["same"], (analysed.raw or analysed).X:
        np.testing.assert_array_equal(values, adata.X)
        assert not np.shares_memory(values, adata.X)
    assert not adata.uns


def test_an_earlier_normalisation_is_told_while_the_values_are_its_own():
    adata = few()
    adata.X = np.random.default_rng(0).poisson(2**adata.X).astype(float)
    em.pp.normalize(adata)
    assert "size factors" in current(em.report.analyze(adata)).state.transform
    adata.X = adata.X / 2
    assert "not transformed" in current(em.report.analyze(adata)).state.transform


def test_clusters_are_described_without_a_column_that_is_left_out(tmp_path, no_figures):
    adata = three_tissues()
    adata.obs = adata.obs[[]].assign(MRN=np.random.default_rng(0).integers(1e6, 9e6, adata.n_obs))
    analysed = em.report.write(adata, tmp_path / "report.html")
    assert "MRN" in set(em.get.associations(analysed)["annotation"])
    assert "The samples form 3 clusters" in (tmp_path / "report.html").read_text("utf-8")


def test_the_users_own_layer_is_kept():
    adata = few()
    adata.layers["logcounts"], adata.X = adata.X, 2**adata.X
    analysed = em.report.analyze(adata, transform="log2")
    np.testing.assert_array_equal(analysed.layers["logcounts"], adata.layers["logcounts"])
    np.testing.assert_allclose(analysed.layers["logcounts_"], np.log2(adata.X + 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "tisue"}, "Did you mean 'tissue'"),
        ({"label": 3}, "`label` must be a name"),
        ({"show": ["agee"]}, "Did you mean 'age'"),
        ({"exclude": "S1"}, "Did you mean 's1'"),
        ({"exclude": [f"s{k}" for k in range(1, 8)]}, "leaves 2"),
        ({"select": "differential"}, "`label`"),
        ({"max_p": 0.01}, "`max_p` applies only"),
        ({"transform": "log"}, "Did you mean 'log2'"),
        ({"metric": "cosine"}, "`metric` cannot be"),
        ({"grid": "3x2"}, "`grid` must be"),
        ({"perplexity": 80}, "9 samples allow"),
    ],
)
def test_mistakes_are_errors_and_no_skipped_steps(options, message):
    with pytest.raises(ValueError, match=message):
        em.report.analyze(few(), **options)


def test_names_may_be_joined_by_commas():
    adata = few(12)
    adata.obs["dose, mg"] = [1, 2] * 6
    analysed = em.report.analyze(adata, ["tissue, age", "dose, mg"], exclude="s1,s2")
    options = current(analysed).options
    assert (options.label, options.exclude) == (["tissue", "age", "dose, mg"], ["s1", "s2"])


def test_a_label_without_a_sheet_asks_for_one():
    with pytest.raises(ValueError, match="Read a sheet"):
        em.report.analyze(AnnData(few().X), "tissue")


def test_a_wrong_file_of_gene_sets_is_refused_before_the_analysis(tmp_path):
    (tmp_path / "sets.csv").write_text("sample,group\na,b\n")
    with pytest.raises(ValueError, match="line 1"):
        Options(gene_sets=tmp_path / "sets.csv").checked()


def test_a_second_analysis_keeps_nothing_of_the_first():
    given = few(15)
    given.X = 2**given.X
    first = em.report.analyze(given, "tissue", n_genes=30, center=True, exclude="s2")
    again, fresh = (em.report.analyze(adata[:9], select="all") for adata in (first, given))
    for slot in ("obs", "var", "uns", "obsm", "varm", "layers"):
        assert set(getattr(again, slot)) == set(getattr(fresh, slot))
    np.testing.assert_array_equal(again.obsm["X_tsne"], fresh.obsm["X_tsne"])


def test_a_second_analysis_keeps_a_layer_that_the_user_has_changed():
    given = few()
    given.X = 2**given.X
    first = em.report.analyze(given)
    first.layers["logcounts"] = first.layers["logcounts"] / 2
    again = em.report.analyze(first)
    np.testing.assert_array_equal(again.layers["logcounts"], first.layers["logcounts"])


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
def test_a_second_analysis_remembers_that_the_genes_were_chosen_by_label():
    adata = AnnData(np.random.default_rng(0).normal(8, 1, (20, 150)))
    adata.obs["group"] = ["a", "b"] * 10
    first = em.report.analyze(adata, "group", select="differential", n_genes=10)
    again = em.report.analyze(first[:, first.var["differential"]], "group")
    assert finding(again, "label:group")["status"] != "ok"


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
def test_no_result_can_take_the_labels_place(analysed):
    with pytest.raises(ValueError, match="Rename the label"):
        em.report.analyze(analysed, "minigroup")
    adata = few()
    adata.obs["minigroup"] = adata.obs["tissue"]
    with pytest.raises(ValueError, match="Rename the label"):
        em.report.analyze(adata, "minigroup", workflow="jia2018", select="all")


def test_tamayos_filter_goes_by_the_values_and_not_by_the_transform():
    adata = few()
    adata.X = 2**adata.X
    analysed = em.report.analyze(adata, select="changing", transform="none")
    held = adata.X.clip(20, 20_000)
    expected = (held.max(axis=0) >= 3 * held.min(axis=0)) & (np.ptp(held, axis=0) >= 100)
    assert not expected.all()
    assert analysed.var["changing"].tolist() == expected.tolist()
    assert "3-fold and by 100" in content_of(analysed).methods()


def test_a_selection_of_two_genes_is_an_error():
    adata = three_tissues()
    adata.X[:20, 2:] = 0
    with pytest.raises(ValueError, match="leaves 2"):
        em.report.analyze(adata, select="expressed", transform="none")


def test_cpm_takes_variable_genes_among_the_well_counted():
    x = np.random.default_rng(0).poisson(np.repeat([0.3, 200], [50, 250]), (6, 300))
    result = em.report.analyze(AnnData(x.astype(float)), transform="cpm", n_restarts=1)
    assert result.var["variable"].tolist() == [False] * 50 + [True] * 250
