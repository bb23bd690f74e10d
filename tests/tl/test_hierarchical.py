import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.cluster.hierarchy import cophenet, dendrogram, fcluster, linkage
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score

import exprmap as em
from tests.landscapes import tissues


@pytest.fixture
def adata():
    adata = tissues()
    em.tl.hierarchical(adata, basis="drawn")
    return adata


def test_both_trees_are_scipys(adata):
    entry = adata.uns["hierarchical"]
    first = cophenet(linkage(adata.X, "average", "correlation"))
    second = cophenet(linkage(adata.obsm["X_drawn"], "average"))
    np.testing.assert_allclose(cophenet(entry["linkage"]), first)
    np.testing.assert_allclose(cophenet(entry["linkage_map"]), second)
    assert entry["cophenetic_correlation"] == pytest.approx(np.corrcoef(first, second)[0, 1])
    for column in ("hierarchical", "hierarchical_map"):
        assert adjusted_rand_score(adata.obs["tissue"], adata.obs[column]) == 1


def test_ward_under_pearson_is_ward_on_z_scores(adata):
    em.tl.hierarchical(adata, linkage="ward")
    ours = cophenet(adata.uns["hierarchical"]["linkage"])
    theirs = cophenet(linkage(zscore(adata.X, axis=1), "ward"))
    np.testing.assert_allclose(ours / ours.max(), theirs / theirs.max())
    assert adata.obs["hierarchical"].nunique() == 4
    assert "hierarchical_map" not in adata.obs
    with pytest.raises(ValueError, match="no tree on a map"):
        em.pl.tanglegram(adata)


def test_lines_and_leaves_are_those_of_scipys_drawing(adata):
    drawn = dendrogram(adata.uns["hierarchical"]["linkage"], no_plot=True)
    assert em.get.tanglegram(adata)["name"].tolist() == list(adata.obs_names[drawn["leaves"]])
    lines = em.get.dendrogram(adata).query("space == 'expression' and position != position_end")
    bars = np.column_stack([np.array(drawn["dcoord"])[:, 1], np.array(drawn["icoord"])[:, 1:3]])
    bars[:, 1:] = (bars[:, 1:] + 5) / 10
    np.testing.assert_allclose(
        lines[["height", "position", "position_end"]], bars[bars[:, 0].argsort()]
    )


def test_trees_follow_a_reordering_and_are_refused_after_subsetting(adata):
    shuffled = adata[np.random.default_rng(0).permutation(60)].copy()
    pd.testing.assert_frame_equal(em.get.tanglegram(shuffled), em.get.tanglegram(adata))
    shuffled.obs["hierarchical_leaf"] = [0, *range(59)]
    for part in (adata[:59], adata[1:], shuffled):
        for getter in (em.get.tanglegram, em.get.dendrogram):
            with pytest.raises(ValueError, match=r"Run tl\.hierarchical again"):
                getter(part)


def test_with_missing_values_the_count_is_chosen_on_z_scores():
    rng = np.random.default_rng(55)
    x = rng.normal(size=(6, 40))[np.arange(60) % 6] + 1.1 * rng.normal(size=(60, 40))
    x[:15, 15:] = np.nan
    adata = AnnData(x)
    em.tl.hierarchical(adata, basis=False)
    tree = adata.uns["hierarchical"]["linkage"]
    z = np.nan_to_num(zscore(x, axis=1, ddof=1, nan_policy="omit"))
    scores = {k: davies_bouldin_score(z, fcluster(tree, k, "maxclust")) for k in range(2, 13)}
    assert adata.obs["hierarchical"].nunique() == min(scores, key=scores.get) == 10


def test_bad_input(adata):
    with pytest.raises(ValueError, match="`n_clusters`"):
        em.tl.hierarchical(adata, 61)
    with pytest.raises(ValueError, match="Ward's linkage"):
        em.tl.hierarchical(adata, linkage="ward", metric="kendall")
    adata.X[0, :15] = adata.X[1, 15:] = np.nan
    with pytest.raises(ValueError, match="'s0', 's1'"):
        em.tl.hierarchical(adata)
