from dataclasses import replace

import numpy as np
import pytest

import exprmap as em
from exprmap.report import _analysis, _content
from exprmap.report._modules import labels
from tests.helpers import modules_up_to
from tests.report.conftest import finding
from tests.tl.test_outliers import experiment

pytestmark = pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")


@pytest.fixture
def verdicts(monkeypatch):
    """The findings on labels, without the maps and clusters."""
    needed = modules_up_to("labels")
    monkeypatch.setattr(_analysis, "modules", lambda: needed)
    shown = replace(labels.MODULE, parts=[labels._wrong_labels])
    monkeypatch.setattr(_content, "modules", lambda: [shown])
    return lambda *args, **kw: em.report.findings(em.report.analyze(*args, **kw)).set_index("id")


def test_the_finding_and_the_table_name_the_same_samples(analysed, saved):
    row = finding(analysed, "mislabelled")
    assert (row.status, row.samples) == ("problem", "s0")
    lines = (saved / "tables" / "outliers.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in lines[1:]] == ["s0"]


def test_each_label_is_checked_and_a_swap_is_named_as_one(verdicts):
    diet = "xy" * 6
    adata = experiment("baaaaabbbbab", ("a" * 6 + "b" * 6, 1), (diet, 1), diet=diet)
    found = verdicts(adata, ["diet", "group"])
    assert found["status"].to_dict() == {"mislabelled": "ok", "mislabelled:group": "problem"}
    assert sorted(found.loc["mislabelled:group", "samples"].split(", ")) == ["s0", "s10"]
    assert "swapped" in found.loc["mislabelled:group", "headline"]


@pytest.mark.parametrize("options", [{"select": "differential", "n_genes": 30}, {"batch": "run"}])
def test_what_has_seen_the_label_does_not_hide_a_swap(verdicts, options):
    truth, run = "a" * 8 + "b" * 8, np.array(list("xxxxxxyyxxyyyyyy"))
    adata = experiment(truth, (truth, 1), (run, 1), run=run)
    adata.obs.loc[["s1", "s8"], "group"] = "b", "a"
    names = verdicts(adata, "group", **options).loc["mislabelled", "samples"]
    assert sorted(names.split(", ")) == ["s1", "s8"]


@pytest.mark.parametrize("label", ["status", "group"])
def test_a_swap_is_found_in_a_block_or_behind_a_combined_label(verdicts, label):
    truth, given, status = "a" * 6 + "b" * 6, "baaaaaabbbbb", "xxyyzz" * 2
    group = [cell + state for cell, state in zip(given, status, strict=True)]
    adata = experiment(group, (truth, 1.5), (status, 1), cell=given, status=status)
    row = verdicts(adata, label).loc["mislabelled:cell"]
    assert (row.status, sorted(row.samples.split(", "))) == ("problem", ["s0", "s6"])


@pytest.mark.parametrize(
    ("levels", "status"),
    [("ctrl 30min 2h", "info"), ("0h 8h 2h", "problem"), ("MCF7 T47D BT474", "problem")],
)
def test_a_neighbouring_time_is_only_a_note(verdicts, levels, status):
    truth = np.repeat(levels.split(), 6)
    row = verdicts(experiment([truth[6], *truth[1:]], (truth, 1)), "group").loc["mislabelled"]
    assert (row.status, row.samples) == (status, "s0")
