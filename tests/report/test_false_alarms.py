"""Nothing is planted in these studies but a plate, a sex and a patient, so all else is false."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings, strategies as st

import exprmap as em
from exprmap._design import plan
from exprmap.report import _analysis, _content
from exprmap.report._modules import gene_choice, markers
from exprmap.report._parts import modules

pytestmark = pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")

K = np.arange(32)
PATIENT = K // 2
SHEET = {
    "arm": np.where(PATIENT < 8, "drug", "placebo"),
    "diet": np.where(PATIENT % 2, "fat", "lean"),
    "plate": (PATIENT + 2) % 16 // 8,
    "sex": np.where(PATIENT // 2 % 2, "F", "M"),
    "patient": PATIENT,
}
OPTIONS = [
    {"label": label, "block": block, "batch": batch, "unit": unit}
    for label, block, batch, unit in product(
        ["arm", ["arm", "diet"]], [None, "sex"], [None, "plate"], [None, "patient"]
    )
]


def study(seed):
    rng, obs = np.random.default_rng(seed), pd.DataFrame(SHEET).rename(index=str)
    obs = obs.assign(**{f"score{k}": rng.normal(size=16)[PATIENT] for k in range(2)})
    x = rng.normal(8, 0.5, (len(obs), 60))
    for name in ("plate", "sex", "patient"):
        x += rng.normal(0, 0.5, (16, 60))[pd.factorize(obs[name])[0]]
    return AnnData(x, obs=obs)


@pytest.fixture
def on_samples(monkeypatch):
    """Leave out the maps and the clusters, whose false alarms have tests of their own."""
    questions = ("quality", "design", "labels")
    wanted = [m for m in modules() if m.question in questions or m is markers.MODULE]
    monkeypatch.setattr(_analysis, "modules", lambda: wanted)
    monkeypatch.setattr(
        _content, "modules", lambda: [m for m in wanted if m is not gene_choice.MODULE]
    )


@pytest.mark.usefixtures("on_samples")
def test_each_finding_keeps_its_false_alarm_rate_under_all_options():
    false, n_genes, n_draws = Counter(), [], 4 * len(OPTIONS)
    for seed, options in enumerate(4 * OPTIONS):
        if options["block"] and not options["batch"]:
            options = options | {"block": "plate"}
        analysed = em.report.analyze(study(seed), rng=seed, n_jobs=1, **options)
        n_genes.append(analysed.uns["markers"]["n_differential"])
        for finding in em.report.findings(analysed).itertuples():
            kind, is_alarm = finding.id.partition(":")[0], finding.status in ("warning", "problem")
            if kind in ("label", "interaction"):
                false[kind] += finding.status != "info"
            elif kind == "annotations":
                false[kind] += "'score" in finding.headline
            else:
                false[kind] += is_alarm and "'plate'" not in finding.headline
    # At the stated 5%, more than 7 of these 64 would come once in 70 times.
    assert n_draws == 64
    assert max(false.values()) <= 7, false
    assert np.count_nonzero(n_genes) <= 7
    assert false["annotations"] <= 2


@pytest.mark.usefixtures("on_samples")
@pytest.mark.parametrize(("p_value", "announced"), [(0.03, False), (0.001, True)])
def test_an_unplanned_search_needs_more_evidence_than_a_label(monkeypatch, p_value, announced):
    monkeypatch.setattr("exprmap.core.stats.variance.permutation_p_value", lambda *_: p_value)
    adata = study(0)
    adata.obs = adata.obs[["arm", "score0"]]
    found = em.report.findings(em.report.analyze(adata, "arm")).set_index("id")
    assert found.loc["label:arm", "status"] == "ok"
    assert ("annotations" in found.index) == announced


@pytest.mark.usefixtures("on_samples")
def test_the_sheet_is_read_once(monkeypatch):
    calls, reader = [], plan._Reader
    monkeypatch.setattr(plan, "_Reader", lambda *given: calls.append(1) or reader(*given))
    em.report.analyze(study(0), ["arm", "diet"], batch="plate")
    assert len(calls) == 1


def column_of(kind, codes, rng):
    return {
        "text": lambda: np.array(["a", "b/c", "$d$", "null"], object)[codes],
        "category": lambda: pd.Categorical.from_codes(codes, ["z", "y", "x", "w", "unused"]),
        "whole": lambda: codes * 7 - 7,
        "nullable": lambda: pd.array(codes, "Int64"),
        "fractions": lambda: np.array([0, 0.22, 0.67, 2])[codes],
        "measured": lambda: rng.normal(size=len(codes)),
        "flag": lambda: pd.array(codes % 2 == 0, "boolean"),
        "date": lambda: pd.to_datetime(codes, unit="D"),
        "duration": lambda: pd.to_timedelta(codes, unit="h"),
        "names": lambda: [f"n{k}" for k in range(len(codes))],
        "constant": lambda: ["same"] * len(codes),
    }[kind]()


KINDS = [
    "text",
    "category",
    "whole",
    "nullable",
    "fractions",
    "measured",
    "flag",
    "date",
    "duration",
    "names",
    "constant",
]


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_any_sheet_and_options_give_a_report_or_a_plain_refusal(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 20)
    kinds = dict(zip(["a", "b", "batch", "patient", "c"], rng.choice(KINDS, 5), strict=True))
    obs = pd.DataFrame(
        {name: column_of(kind, rng.integers(4, size=n), rng) for name, kind in kinds.items()}
    )
    obs = obs.mask((rng.random(obs.shape) < 0.1) & (rng.random(5) < 0.3)).rename(index=str)
    adata = AnnData(rng.poisson(rng.gamma(5, rng.lognormal(3, 1, 80), (n, 80))), obs=obs)
    choices = {
        "label": [None, "a", ["a", "b"]],
        "block": [None, "none", "c"],
        "batch": [None, None, "batch"],
        "unit": [None, None, "patient"],
        "design": [None, None, None, "~ batch + c + b * a"],
        "time": [None, None, "b"],
        "select": ["variable", "all", "differential"],
        "center": [False, True],
    }
    options = {name: some[rng.integers(len(some))] for name, some in choices.items()}
    try:
        analysed = em.report.analyze(adata, n_restarts=1, n_jobs=1, **options)
    except ValueError as error:
        refusal = str(error)
    else:
        assert len(em.report.findings(analysed))
        return
    # Our own refusals name a column or an option. Those of libraries do not.
    assert any(name in refusal for name in ("`label`", *(f"'{name}'" for name in obs))), refusal
