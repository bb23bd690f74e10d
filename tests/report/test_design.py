import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from exprmap.report import _analysis, _content
from tests.helpers import modules_up_to

pytestmark = pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")

K = np.arange(24)
ARM = np.where(K < 12, "drug", "placebo")
MOSTLY_ARM = (K + 2) % 24 // 12


@pytest.fixture
def verdicts(monkeypatch):
    """The findings on the design, without the later steps."""
    early = modules_up_to("confounding")
    monkeypatch.setattr(_analysis, "modules", lambda: early)
    monkeypatch.setattr(_content, "modules", lambda: [m for m in early if m.question == "design"])

    def of(adata, label="arm", **options):
        return em.report.findings(em.report.analyze(adata, label, **options)).set_index("id")

    return of


def cohort(*acting, **columns):
    """Noise, plus an effect of each column that is `acting`."""
    rng, obs = np.random.default_rng(0), pd.DataFrame(columns).rename(index=str)
    x = rng.normal(8, 1, (len(obs), 60))
    for name in acting:
        x += rng.normal(size=(len(obs), 60))[pd.factorize(obs[name])[0]]
    return AnnData(x, obs=obs)


def test_each_label_has_a_verdict_even_with_three_replicates(verdicts):
    adata = cohort(
        "arm", arm=list("aaabbb"), weight=[1.5, 3.1, 2.2, 2.9, 1.4, 2.4], name=list("uvwxyz")
    )
    found = verdicts(adata, ["arm", "weight", "name"])["status"]
    assert found[["label:arm", "label:weight", "label:name"]].tolist() == ["ok", "info", "warning"]


def test_a_label_without_effect_leads_its_question_before_any_good_news(verdicts):
    found = verdicts(cohort(arm=ARM, batch=K % 2))["status"]
    assert list(found.items()) == [("label:arm", "info"), ("confounding", "ok"), ("design", "info")]


def test_samples_without_a_label_are_named(verdicts):
    found = verdicts(cohort("arm", arm=[None, *ARM[1:]])).loc["unlabelled:arm"]
    assert (found["status"], found["samples"]) == ("warning", "0")


def test_without_a_label_the_columns_that_could_be_one_are_named(verdicts):
    found = verdicts(cohort(arm=ARM, sex=K % 2, tube=K, site=["a"] * 24), None)
    assert found.loc["label", "advice"].endswith("The sheet has 'arm' and 'sex'.")


@pytest.mark.usefixtures("verdicts")
def test_plots_show_the_time_the_label_and_then_what_has_an_effect():
    adata = cohort("site", arm=ARM, sex=K % 2, site=K // 2 % 2, hour=K // 4 % 3)
    run = _analysis.current(em.report.analyze(adata, "arm", time="hour"))
    assert run.highlighted()[:3] == ["hour", "arm", "site"]


def test_repeated_samples_are_no_finding(verdicts):
    adata = cohort("patient", arm=ARM, patient=K // 3)
    found = verdicts(adata).loc["label:arm"]
    assert found["status"] == "info"
    assert "each 'patient' once" in found["headline"]
    assert verdicts(adata, block="none").loc["label:arm", "status"] == "ok"


@pytest.mark.parametrize(
    ("columns", "confounding", "label"),
    [
        ({"batch": K // 12}, "problem", "warning"),
        ({"batch": MOSTLY_ARM}, "problem", "ok"),
        ({"batch": K // 3}, "warning", "ok"),
        ({"batch": K % 2}, "ok", "ok"),
        ({"zz": K // 12}, "info", "ok"),
        ({"zz": np.where(K < 12, "A", "B")}, "info", "ok"),
        ({"library_type": np.where(K < 12, "polyA", "RiboZero")}, "problem", "warning"),
        ({"sample_type": np.where(K < 12, "FFPE", "frozen")}, "problem", "warning"),
        ({"sex": np.where(K < 12, "F", "M")}, "warning", "warning"),
        ({"patient": K // 12}, "problem", "warning"),
        ({"batch": (K + 1) % 24 // 12}, "problem", "warning"),
        ({"zz": np.where(MOSTLY_ARM, "A", "B")}, "info", "ok"),
        ({"zz": np.char.add(ARM, " cells")}, "info", "ok"),
        ({"subtype": K // 6}, "info", "ok"),
    ],
)
def test_confounding_is_judged_by_what_the_column_is(verdicts, columns, confounding, label):
    found = verdicts(cohort("arm", arm=ARM, **columns))["status"]
    assert found[["confounding", "label:arm"]].tolist() == [confounding, label]


@pytest.mark.parametrize(("acting", "status"), [("zz", "warning"), ("arm", "ok")])
def test_a_column_too_close_to_block_by_is_a_rival_if_it_explains_more(verdicts, acting, status):
    adata = cohort(acting, arm=ARM, zz=np.where((K + 1) % 24 < 12, "Oslo", "Lima"))
    assert verdicts(adata).loc["label:arm", "status"] == status


def test_a_batch_effect_is_a_warning_until_it_is_removed(verdicts):
    adata = cohort("arm", "batch", arm=ARM, batch=K % 2, lane=K % 2)
    assert verdicts(adata).loc["batch_effect", "status"] == "warning"
    found = verdicts(adata, batch="batch")
    assert "batch_effect" not in found.index
    assert "0% after" in found.loc["batch", "detail"]
    uneven = cohort("arm", "batch", arm=ARM, batch=MOSTLY_ARM * (K % 3 > 0))
    uneven.obs["lane"] = uneven.obs["batch"]
    assert "batch_effect" not in verdicts(uneven, batch="batch").index


@pytest.mark.parametrize(("acting", "status"), [(["zz"], "info"), (["zz", "arm"], "ok")])
def test_an_unbalanced_correction_leaves_the_labels_test_fair(verdicts, acting, status):
    found = verdicts(cohort(*acting, arm=ARM, zz=MOSTLY_ARM), batch="zz")["status"]
    assert found[["label:arm", "batch", "confounding"]].tolist() == [status, "warning", "problem"]


def test_a_batch_that_is_the_label_is_not_removed(verdicts):
    found = verdicts(cohort("arm", arm=ARM, zz=K // 12), batch="zz")["status"]
    assert found[["batch", "confounding"]].tolist() == ["problem", "problem"]


def test_genes_chosen_by_the_label_do_not_test_it(verdicts):
    adata = cohort(arm=ARM)
    found = verdicts(adata, select="differential", n_genes=10)
    assert found.loc["label:arm", "status"] == "info"
    adata.var["logFC"], adata.var["P.Value"] = 1.0, 0.01
    assert "own p-values" in verdicts(adata).loc["label:arm", "detail"]


def test_the_label_alone_has_the_whole_significance_level(verdicts, monkeypatch):
    monkeypatch.setattr("exprmap.core.stats.variance.permutation_p_value", lambda *_: 0.04)
    adata = cohort(arm=ARM, sex=K % 2)
    assert verdicts(adata).loc["label:arm", "status"] == "ok"
    assert "weak" in verdicts(adata, ["arm", "sex"]).loc["label:arm", "headline"]


def test_the_folder_shows_before_and_after(tmp_path):
    adata = cohort("arm", "batch", arm=ARM, batch=K % 2)
    analysed = em.report.analyze(adata, "arm", batch="batch", exclude=["3"], n_restarts=1)
    folder = em.report.save(analysed, tmp_path / "out").parent
    assert list(folder.glob("figures/batch.*"))
    shares = pd.read_csv(folder / "tables" / "batch.tsv", sep="\t", index_col=0)
    assert shares.loc["batch", "after"] < 0.01 < 0.1 < shares.loc["batch", "before"]


def test_a_label_with_fractions_is_reported():
    dose = np.repeat([0, 0.22, 0.67, 2, 6], 4)
    analysed = em.report.analyze(cohort("dose", dose=dose), "dose", n_restarts=1)
    assert em.report.findings(analysed).set_index("id").loc["label:dose", "status"] == "ok"


def test_a_library_for_each_donor_is_no_batch(verdicts):
    found = verdicts(cohort("arm", arm=ARM, donor=K // 3, library_prep=K // 3 + 10))
    assert not found["status"].isin(["warning", "problem"]).any()


@pytest.mark.usefixtures("verdicts")
def test_the_report_keeps_a_design_that_was_settled_before():
    adata = cohort(arm=ARM, zone=K % 5 // 3, sex=K % 2)
    em.tl.design(adata, "arm", batch="zone")
    assert em.report.analyze(adata).uns["design"]["formula"] == "~ zone + sex + arm"
