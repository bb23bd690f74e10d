import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.manifold import trustworthiness

import exprmap as em
from tests.contract.case import cohort
from tests.helpers import public_study


@pytest.fixture
def swept():
    adata = cohort()
    em.tl.minigroups(adata)
    em.tl.ssp(adata, ["minigroup", "kind"])
    return adata


def test_lung_cohort(lung):
    em.tl.minigroups(lung)
    em.tl.ssp(lung)
    sweep = lung.uns["ssp"]["sweep"]
    assert sweep["perplexity"].tolist() == list(range(3, 31))
    chosen = sweep[sweep["chosen"]].iloc[0]
    assert chosen["perplexity"] <= 4
    assert chosen["a_value"] == pytest.approx(0.24, abs=0.08)


@pytest.mark.parametrize(("name", "lowest"), [("dyrskjot2003", 14), ("west2001", 17)])
def test_a_small_cohort_can_choose_a_high_perplexity(reference_data, name, lowest):
    adata = public_study(reference_data, name)
    adata.X = np.log2(adata.X)
    em.tl.ssp(adata, "label")
    assert adata.uns["ssp"]["params"]["perplexity"] >= lowest


def test_the_stored_map_is_the_best_valid_one(swept):
    sweep, coords = swept.uns["ssp"]["sweep"], swept.obsm["X_ssp"]
    assert sweep["perplexity"].tolist() == list(range(3, 31))
    (chosen,) = sweep[sweep["chosen"]].itertuples()
    assert chosen.a_value == sweep.loc[sweep["valid"], "a_value"].min()
    assert chosen.a_value == pytest.approx(em.metrics.a_value(coords, swept.obs["minigroup"]))
    assert chosen.trustworthiness == pytest.approx(
        trustworthiness(zscore(swept.X, axis=1), coords, n_neighbors=10)
    )
    assert swept.uns["ssp"]["params"]["perplexity"] == chosen.perplexity


def test_a_sweep_is_scored_again_without_running(swept, monkeypatch):
    direct = em.tl.ssp(swept, "kind", copy=True)
    monkeypatch.setattr("exprmap.tl._maps.fit_maps", None)
    em.tl.ssp(swept, "kind", reuse="ssp", key_added="by_kind")
    np.testing.assert_array_equal(swept.obsm["X_by_kind"], direct.obsm["X_ssp"])
    expected = direct.uns["ssp"]["sweep"]["a_value"].tolist()
    assert em.get.sweep(swept, groupby="kind")["a_value"].tolist() == expected
    assert em.get.sweep(swept).query("groupby == 'kind'")["a_value"].tolist() == expected


@pytest.mark.parametrize(
    ("groupby", "select_by", "column"),
    [(None, None, "trustworthiness"), ("kind", "neighbor_recall", "neighbor_recall")],
)
def test_other_scores_can_choose(groupby, select_by, column):
    sweep = em.tl.ssp(cohort(), groupby, select_by=select_by, copy=True).uns["ssp"]["sweep"]
    assert sweep.loc[sweep["chosen"], column].item() == sweep.loc[sweep["valid"], column].max()


def test_no_setting_runs_twice():
    adata = em.tl.ssp(cohort(), "kind", perplexities=[5, 5.0, 4], copy=True)
    assert adata.uns["ssp"]["sweep"]["perplexity"].tolist() == [5, 4]


def test_sgi_follows_the_samples_that_clustered_the_genes():
    adata = cohort()
    em.tl.kmeans(adata, 3, axis="var", mask_obs=np.arange(36) < 9)
    em.tl.sgi(adata)
    sweep = adata.uns["sgi"]["sweep"]
    assert sweep["n_pcs"].tolist() == list(range(3, 10))
    assert set(sweep["perplexity"]) == {9}
    assert adata.varm["X_sgi"].shape == (42, 2)


def test_groups_without_area_warn():
    adata = cohort()
    adata.obs["pair"] = np.arange(36) // 2
    with pytest.warns(em.ExprmapWarning, match="says little"):
        em.tl.ssp(adata, "pair", perplexities=[4, 8])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"Run tl\.minigroups first"),
        ({"groupby": "knid"}, "Did you mean 'kind'"),
        ({"groupby": "kind", "perplexities": [5, 90]}, "`perplexity` is 90"),
        ({"groupby": "kind", "select_by": "kl"}, "`select_by` cannot be 'kl'"),
        ({"groupby": None, "select_by": "a_value"}, "needs a `groupby`"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        em.tl.ssp(cohort(), **options)
