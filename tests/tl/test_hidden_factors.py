import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

import exprmap as em


def study(day, *, strength=1.0, effect=0.0, n_genes=600):
    """Two groups, an effect on the first 60 genes, and an unrecorded day that moves all genes."""
    rng, day = np.random.default_rng(0), np.asarray(day, float)
    group = np.arange(len(day)) >= len(day) / 2
    x = 8 + 0.3 * rng.normal(size=(len(day), n_genes))
    x += strength * np.outer(day, rng.normal(size=n_genes))
    x[:, :60] += effect * np.outer(group, rng.choice([-1, 1], 60))
    obs = pd.DataFrame({"group": np.where(group, "b", "a")}, [f"s{k}" for k in range(len(day))])
    return AnnData(x, obs, pd.DataFrame(index=[f"g{k}" for k in range(n_genes)]))


UNEVEN = [0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1]


def test_the_factor_is_found_whole_although_it_goes_with_the_label():
    adata = study(UNEVEN, effect=1)
    em.tl.hidden_factors(adata, "group")
    # A component of the residuals alone reaches 0.86.
    assert abs(np.corrcoef(adata.obsm["X_hidden_factors"][:, 0], UNEVEN)[0, 1]) > 0.99
    (row,) = em.get.hidden_factors(adata).itertuples()
    day = UNEVEN - adata.obs.assign(day=UNEVEN).groupby("group")["day"].transform("mean")
    explained = np.sum((day.to_numpy() @ adata.X) ** 2) / (day @ day)
    assert row.share == pytest.approx(explained / adata.X.var(axis=0).sum() / 12, rel=0.02)


def test_as_a_covariate_it_keeps_unchanged_genes_at_their_level():
    adata = study(UNEVEN, effect=1)
    em.tl.hidden_factors(adata, "group")
    x = np.c_[np.ones(12), adata.obsm["X_hidden_factors"], adata.obs["group"] == "b"]
    slopes, squares, *_ = np.linalg.lstsq(x, adata.X)
    t = slopes[-1] / np.sqrt(squares / 9 * np.linalg.inv(x.T @ x)[-1, -1])
    passed = 2 * stats.t.sf(abs(t), 9) < 0.05
    assert passed[:60].mean() > 0.9
    assert passed[60:].mean() < 0.08


@pytest.mark.parametrize(("effect", "lowest"), [(0.05, 1 / 1000), (3, 1 / 200)])
def test_a_large_study_has_enough_trials_to_show_that_the_label_was_hidden(effect, lowest):
    adata = study(np.tile([-3, 3], 260), effect=effect, n_genes=100)
    em.tl.hidden_factors(adata, "group", n_factors=1)
    assert (adata.uns["hidden_factors"]["p_value"] > 0.05) == (effect < 1)
    assert em.get.hidden_factors(adata)["label_p_value"].item() == lowest


def test_a_recorded_factor_is_not_hidden():
    adata = study(UNEVEN, effect=1)
    adata.obs["batch"] = np.array(["x", "y"])[UNEVEN]
    em.tl.design(adata, "group")
    em.tl.hidden_factors(adata)
    (row,) = em.get.hidden_factors(adata).itertuples()
    assert row.share < 1.05 * row.share_by_chance


def test_classes_of_genes_suggest_the_cause():
    adata = study(UNEVEN, strength=0.1)
    adata.var_names = [*(f"MT-ND{k}" for k in range(1, 7)), *adata.var_names[6:]]
    adata.X[:, :6] += 2 * np.array(UNEVEN)[:, None]
    em.tl.hidden_factors(adata, "group")
    first = em.get.hidden_factors(adata).iloc[0]
    way = "up" if np.dot(adata.obsm["X_hidden_factors"][:, 0], UNEVEN) > 0 else "down"
    assert first["cause"].endswith(f"(mitochondrial genes {way})")
    assert first["genes"].startswith("MT-ND")
    assert em.pl.hidden_factors(adata).get_title("left").startswith("Hidden factor 1")
    with pytest.raises(ValueError, match="no factor 4"):
        em.pl.hidden_factors(adata, factor=4)


def test_too_few_replicates_are_refused():
    with pytest.raises(ValueError, match="design leaves 2"):
        em.tl.hidden_factors(study([0, 1, 0, 1]), "group")
