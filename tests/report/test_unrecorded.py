"""Measured covariates, and factors that nobody recorded."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from tests.tl.test_hidden_factors import study

Y_GENES = ["RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY"]


def finding(adata, name, label="group", **options):
    result = em.report.analyze(adata, label, n_restarts=1, **options)
    return em.report.findings(result).set_index("id").loc[name], result


def counts(is_male, depth=1.0, levels=("a", "b")):
    rng, is_male = np.random.default_rng(0), np.array(is_male, bool)
    group = np.arange(len(is_male)) * 2 // len(is_male)
    means = rng.lognormal(5, 1.5, 600) * rng.lognormal(0, 0.1, (len(group), 600))
    means[:, 0], means[:, 1:5] = 3000 * ~is_male, 1000 * is_male[:, None]
    x = rng.poisson(means * depth ** group[:, None]).astype(float)
    obs = pd.DataFrame({"group": np.array(levels)[group]}, [f"s{k}" for k in range(len(x))])
    return AnnData(x, obs, pd.DataFrame(index=["XIST", *Y_GENES, *(f"g{k}" for k in range(595))]))


@pytest.mark.parametrize(
    ("adata", "status", "headline"),
    [
        (counts([0] * 4 + [1] * 4), "warning", "'group' goes with sex."),
        (counts([0] * 3 + [1] * 3), "info", "'group' goes with sex."),
        (counts([0] * 4 + [1] * 4, levels=("F_wt", "M_wt")), "info", "PC1 goes with sex."),
        (counts([0] * 8, depth=3), "warning", "'group' goes with sequencing depth."),
        (
            counts([0] * 4, depth=np.array([[1], [1], [9], [18]])),
            "warning",
            "'group' goes with sequencing depth.",
        ),
        (counts([0] * 8, depth=1.3), "info", "No measured covariate goes with 'group'."),
    ],
)
def test_covariates(adata, status, headline):
    assert finding(adata, "covariates")[0][["status", "headline"]].tolist() == [status, headline]


def test_what_goes_with_the_label_is_not_repeated_for_its_component():
    found, _ = finding(counts([0] * 4 + [1] * 4), "covariates")
    assert "PC" not in found["detail"]


def test_the_samples_of_a_mouse_count_once():
    adata = counts([0] * 6 + [1] * 6)
    adata.obs["mouse"] = np.repeat(list("uvwxyz"), 2)
    assert finding(adata, "covariates")[0]["status"] == "info"


def test_a_factor_that_mimics_the_label_is_an_alarm():
    found, _ = finding(study([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1]), "hidden_factor")
    assert found["status"] == "warning"
    assert "could be the cause of the effect of 'group'" in found["headline"]


def test_a_factor_that_hides_the_label_is_handed_over(tmp_path):
    adata = study([0, 1] * 4, strength=2, effect=0.45)
    adata.X[:, 60:] += 0.2 * np.outer(np.arange(8) >= 4, np.resize([1, -1], 540))
    found, result = finding(adata, "hidden_factor")
    assert found["status"] == "warning"
    assert "hides the effect of 'group'" in found["headline"]
    assert "It sets 's" in found["detail"]
    assert "~ hidden_1 + group" in found["advice"]

    adata.obs["hidden_1"] = result.obsm["X_hidden_factors"][:, 0]
    assert finding(adata, "label:group", design="~ hidden_1 + group")[0]["status"] == "ok"
