import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from exprmap._axis import select
from exprmap._design import Sheet
from exprmap._design.sheet import survival_pairs

SURVIVAL = """
if (!requireNamespace("survival", quietly = TRUE)) quit(status = 3)
library(survival); d <- read.csv(file("stdin")); y <- Surv(d$time, d$event)
km <- survfit(y ~ d$group); cox <- summary(coxph(y ~ d$group)); test <- survdiff(y ~ d$group)
cat(format(digits = 15, c(
    pchisq(test$chisq, 2, lower.tail = FALSE), summary(km)$table[, "median"],
    cox$conf.int[, -2], cox$coefficients[, 5], km$time, km$n.risk, km$surv, km$lower, km$upper
)))
"""


def cohort(n=60):
    """Tied and censored times, in three groups of rising risk."""
    rng, group = np.random.default_rng(0), np.arange(n) % 3
    obs = {
        "group": np.array(list("abc"))[group],
        "time": np.ceil(rng.exponential(30 / 2.0**group)),
        "event": (rng.random(n) < 0.7).astype(int),
    }
    x = rng.normal(8, size=(n, 40)) + 3 * (group[:, None] == np.arange(40) % 3)
    return AnnData(x, pd.DataFrame(obs, [f"s{k}" for k in range(n)]))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_equals_r():
    adata = cohort()
    done = subprocess.run(
        ["Rscript", "-e", SURVIVAL],
        input=adata.obs.to_csv(),
        text=True,
        capture_output=True,
        check=False,
    )
    if done.returncode == 3:
        pytest.skip("needs R's survival")
    em.tl.survival(adata, "group", "time", "event", reference="a")
    groups, curves = em.get.survival(adata), em.get.survival(adata, part="curves")
    ours = np.r_[
        adata.uns["survival"]["p_value"],
        groups["median"],
        groups.loc[1:, ["hazard_ratio", "low", "high", "p_value"]].T.to_numpy().ravel(),
        curves[["time", "n_at_risk", "survival", "low", "high"]].T.to_numpy().ravel(),
    ]
    np.testing.assert_allclose(ours, np.genfromtxt(io.StringIO(done.stdout)), rtol=1e-6)


def test_a_patient_counts_once_in_the_main_group():
    once = cohort()
    once.obs["patient"] = once.obs_names
    rows = np.r_[np.arange(60), 0, 0, 1, 2, 2]
    several = AnnData(once.X[rows], once.obs.iloc[rows].reset_index(drop=True).rename(index=str))
    # The first patient has two samples of three in 'a'; the second has one of two in 'b'.
    several.obs.loc[["0", "62"], "group"] = "c"
    with pytest.warns(UserWarning, match="1 patient evenly divided"):
        em.tl.survival(several, "group")
    em.tl.survival(once, "group", mask_obs=np.arange(60) != 1)
    pd.testing.assert_frame_equal(em.get.survival(several), em.get.survival(once))
    assert several.uns["survival"]["p_value"] == pytest.approx(once.uns["survival"]["p_value"])


def test_a_group_without_events_has_a_curve_and_no_ratio():
    adata = cohort()
    adata.obs.loc[adata.obs["group"] == "a", "event"] = 0
    em.tl.survival(adata, "group")
    assert em.get.survival(adata)["hazard_ratio"].isna().tolist() == [True, False, False]
    assert em.get.survival(adata, part="curves").query("group == 'a'")["survival"].eq(1).all()
    assert "log-rank p" in em.pl.survival(adata).get_title("left")


@pytest.mark.parametrize(
    ("time", "event", "codes", "is_pair"),
    [
        ("t.os", "e.os", [0, 1], True),
        ("OS_MONTHS", "OS_STATUS", ["0:LIVING", "1:DECEASED"], True),
        ("OS.time", "OS", [False, True], True),
        ("time", "status", [1, 2], True),
        ("overall_survival", "vital_status", ["Alive", "Dead"], True),
        ("os_months", "censored", [0, 1], False),
        ("os_months", "er_status", [0, 1], False),
        ("os_months", "response", ["no", "yes"], False),
        ("age", "event", [0, 1], False),
    ],
)
def test_pairs_are_recognised(time, event, codes, is_pair):
    adata = cohort()
    events = adata.obs.pop("event")
    adata.obs[time], adata.obs[event] = adata.obs.pop("time"), np.array(codes)[events]
    assert survival_pairs(Sheet(select(adata))) == ([(time, event)] if is_pair else [])
    if is_pair:
        em.tl.survival(adata, "group")
        assert em.get.survival(adata)["n_events"].sum() == events.sum()


def test_a_time_that_most_deaths_lack_is_no_survival():
    adata = cohort()
    dead = adata.obs.pop("event") == 1
    adata.obs["vital_status"] = np.where(dead, "Dead", "Alive")
    adata.obs["days_to_last_followup"] = adata.obs.pop("time").mask(dead & (dead.cumsum() > 5))
    assert not survival_pairs(Sheet(select(adata)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("group", "group", "event"), "times as numbers"),
        (("group", "time", "group"), "1 for an event"),
        (("time", "time", "event"), "is a quantity"),
    ],
)
def test_wrong_columns_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        em.tl.survival(cohort(), *arguments)


def test_the_report_tests_a_named_time_as_survival_only():
    adata = cohort()
    adata.obs = adata.obs.rename(columns={"time": "span", "event": "gone"})
    result = em.report.analyze(adata, "group", survival="span,gone", n_restarts=1)
    finding = em.report.findings(result).set_index("id").loc["survival"]
    assert finding["status"] == "ok"
    assert finding["headline"].endswith("the groups of 'group' and between the clusters.")
    for table in (em.get.variance_explained(result), em.get.associations(result)):
        assert "span" not in set(table["annotation"])
