from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import exprmap as em
from exprmap._utils.errors import UnsuitableDataError


def cohort(sizes, spread=1.0, n_genes=120, seed=0):
    rng, kind = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(0, spread, (len(sizes), n_genes))[kind] + rng.normal(8, 1, (len(kind), n_genes))
    adata = AnnData(x)
    adata.obs["kind"] = pd.Categorical([f"k{k}" for k in kind])
    return adata


def ari(adata, label="kind"):
    return adjusted_rand_score(adata.obs[label], adata.obs["consensus"])


@pytest.fixture(scope="module")
def nested():
    """Two lineages of three subtypes each."""
    adata = cohort([10] * 6)
    adata.obs["lineage"] = pd.Categorical(np.repeat(["B", "T"], 30))
    adata.X[30:] += np.random.default_rng(1).normal(0, 2, adata.n_vars)
    em.tl.consensus(adata)
    return adata


@pytest.mark.parametrize(
    "sizes", [[3, 3], [4] * 4, [50, 8], [60, 3], [25, 12, 12, 6], [9] * 10, [3] * 20]
)
def test_finds_the_groups_with_no_number_given(sizes):
    adata = cohort(sizes, spread=1.5)
    em.tl.consensus(adata)
    assert ari(adata) == 1
    assert adata.uns["consensus"]["p_value"] <= 0.05
    assert adata.obs["consensus"].value_counts(sort=False).tolist() == sizes


def test_samples_that_were_measured_twice_are_no_classes():
    once = cohort([12, 12], spread=0.5)
    noise = np.random.default_rng(1).normal(0, 0.3, (48, once.n_vars))
    adata = AnnData(once.X.repeat(2, axis=0) + noise, {"kind": np.repeat(["a", "b"], 24)})
    em.tl.consensus(adata, n_null=0)
    assert ari(adata) == 1


def test_finds_groups_that_differ_only_in_their_overall_level():
    adata = cohort([20, 20], spread=0)
    adata.X[20:] += 2
    em.tl.consensus(adata)
    assert ari(adata) == 1
    assert adata.uns["consensus"]["p_value"] == 0.01


def test_gives_lineages_and_subtypes_as_a_tree(nested):
    members, tree = em.get.consensus(nested), em.get.consensus_tree(nested)
    assert adjusted_rand_score(members["level_2"], nested.obs["lineage"]) == 1
    assert adjusted_rand_score(members["level_6"], nested.obs["kind"]) == 1
    assert tree["n_clusters"].max() == 6
    for above, level in pairwise(tree["n_clusters"].unique()):
        pairs = members.value_counts([f"level_{level}", f"level_{above}"])
        listed = tree[tree["n_clusters"] == level].set_index(["cluster", "parent"])["size"]
        assert pairs[pairs > 0].to_dict() == listed.to_dict()


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 40])
def test_n_clusters_picks_a_level_of_the_same_tree(nested, n_clusters):
    picked = em.tl.consensus(nested, n_clusters, n_null=0, copy=True)
    assert picked.obs["consensus"].nunique() == n_clusters
    assert em.get.consensus(picked)[f"level_{n_clusters}"].tolist() == [*picked.obs["consensus"]]
    np.testing.assert_array_equal(*(each.uns["consensus"]["linkage"] for each in (picked, nested)))


def test_neither_the_seed_nor_the_order_of_samples_matters():
    adata = cohort([20, 15, 10], spread=0.25)
    shuffled = adata[np.random.default_rng(0).permutation(45)].copy()
    em.tl.consensus(adata, n_null=0)
    em.tl.consensus(shuffled, n_null=0, rng=1)
    adata.obs["other"] = shuffled.obs["consensus"]
    assert ari(adata, "other") == 1 > ari(adata)


def test_a_mixture_of_two_groups_has_the_least_confidence():
    adata = cohort([15, 15, 15])
    adata.X[0] = (adata.X[1:15].mean(axis=0) + adata.X[15:30].mean(axis=0)) / 2
    em.tl.consensus(adata, n_null=0)
    confidence = adata.obs["consensus_confidence"]
    assert confidence.iloc[0] < 0.9 < 0.97 < confidence.iloc[1:].min()


def test_no_level_of_noise_holds():
    adata = cohort([40])
    em.tl.consensus(adata)
    assert "may be chance" in adata.uns["consensus"]["p_value_note"]
    assert not em.get.consensus_levels(adata)["holds"].any()


def test_no_p_value_where_the_choice_of_data_made_the_clusters():
    adata = cohort([15, 15], spread=0, n_genes=400)
    em.pp.select_differential(adata, "kind", n_top=20)
    em.tl.consensus(adata, mask_var="differential", key_added="chosen")
    assert np.isnan(adata.uns["chosen"]["p_value"])
    em.tl.consensus(adata, 3)
    em.tl.consensus(adata, mask_obs=(adata.obs["consensus"] != "3").to_numpy(), key_added="part")
    assert "picked as clusters of 'consensus'" in adata.uns["part"]["p_value_note"]


def test_genes_are_grouped_by_shape_through_landmarks():
    rng, module = np.random.default_rng(0), np.arange(900) % 4
    shapes = rng.normal(size=(4, 16))[module] + rng.normal(0, 0.4, (900, 16))
    adata = AnnData((shapes * rng.uniform(0.2, 2, (900, 1)) + rng.uniform(4, 12, (900, 1))).T)
    em.tl.consensus(adata, axis="var", max_points=80)
    assert adjusted_rand_score(module, adata.var["gene_consensus"]) == 1
    assert adata.uns["gene_consensus"]["p_value"] == 0.01
    assert len(em.get.consensus_matrix(adata)) <= 80**2


def test_many_sparse_samples_are_pooled():
    adata = cohort([500, 300, 100], n_genes=60)
    adata.X = sparse.csr_matrix(np.maximum(adata.X - 8, 0))
    em.tl.consensus(adata, max_points=80, layer="X")
    assert ari(adata) > 0.97


def test_missing_values_and_copies_do_no_harm():
    adata = cohort([12, 12])
    adata.X[1:6] = adata.X[0]
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.05] = np.nan
    adata.X[23] = np.nan
    with pytest.warns(em.ExprmapWarning, match="23"):
        em.tl.consensus(adata, 2)
    assert adata.obs["consensus"].isna().tolist() == [False] * 23 + [True]
    assert ari(adata[:23]) == 1
    assert len(em.get.consensus(adata)) == 23


def test_copies_of_one_profile_stay_together():
    adata = cohort([20])
    adata.X[1:19] = adata.X[0]
    em.tl.consensus(adata, 2, n_null=0)
    assert adata.obs["consensus"].tolist() == ["1"] * 19 + ["2"]


def test_refuses_what_cannot_be_clustered():
    with pytest.raises(UnsuitableDataError, match="at least 4 samples"):
        em.tl.consensus(cohort([3]))
    with pytest.raises(UnsuitableDataError, match="at least 9 samples"):
        em.tl.consensus(cohort([8]), 9)
    with pytest.raises(ValueError, match="`n_rounds` can be at most 10"):
        em.tl.consensus(cohort([8]), n_rounds=11)


def test_other_tools_take_its_clusters(nested):
    adata = em.tl.consensus(nested, 6, n_null=0, copy=True)
    em.tl.stability(adata, "consensus", n_resamples=3)
    assert adata.uns["stability"]["ari"] > 0.9
    em.tl.purity(adata, "consensus", "kind", n_permutations=19)
    assert not adata.obs["purity_misjudged"].any()
    em.tl.enrichment(adata, "consensus", "kind")
    assert em.get.enrichment(adata)["significant"].sum() == 6
    em.tl.tsne(adata, n_restarts=1)
    assert em.pl.landscape(adata).get_title("left").startswith("60 samples: 6 clusters")


def test_a_subset_keeps_its_members_and_loses_the_matrix(nested):
    part = nested[::-2].copy()
    expected = em.get.consensus(nested).set_index("name").loc[part.obs_names]
    assert em.get.consensus(part)["level_6"].tolist() == expected["level_6"].tolist()
    with pytest.raises(ValueError, match="consensus"):
        em.get.consensus_matrix(part)


def test_the_plot_shows_the_matrix_bars_and_levels(nested):
    ax = em.pl.consensus(nested, ["kind", "lineage"])
    texts = {text.get_text() for text in ax.figure.findobj(lambda part: hasattr(part, "get_text"))}
    assert {"kind", "lineage", "Cluster", "k5", "Chosen", "Also holds"} <= texts
    curve = ax.figure.axes[-1].lines[0]
    levels = em.get.consensus_levels(nested)
    np.testing.assert_array_equal(curve.get_ydata(), levels["agreement"][:11])
    pairs = em.get.consensus_matrix(nested)
    lineage = nested.obs["lineage"]
    across = lineage[pairs["first"]].to_numpy() != lineage[pairs["second"]].to_numpy()
    assert pairs["consensus"][across].max() < 0.05


@pytest.mark.parametrize(
    ("data", "label", "minimum"), [("tissues", "tissue", 0.8), ("leukemia", "lineage", 0.95)]
)
def test_finds_the_classes_of_real_cohorts(data, label, minimum):
    adata = getattr(em.datasets, data)()
    em.tl.consensus(adata, n_null=0)
    assert ari(adata, label) >= minimum


def profiles(scores, seed=0, n_genes=120):
    rng = np.random.default_rng(seed)
    x = scores @ rng.normal(size=(scores.shape[1], n_genes))
    return AnnData(x + rng.normal(size=x.shape))


def test_groups_are_separated_and_a_gradient_is_not():
    groups, line = profiles(np.eye(3)[np.arange(90) % 3]), profiles(np.linspace(0, 3, 90)[:, None])
    for adata in (groups, line):
        em.tl.consensus(adata, n_rounds=1, n_null=19)
        assert adata.uns["consensus"]["p_value"] == 0.05
    assert groups.uns["consensus"]["separated"] is True
    assert groups.uns["consensus"]["gaps"]["group"].tolist() == [1, 2, 3]
    assert line.uns["consensus"]["separated"] is False
    assert set(line.uns["consensus"]["gaps"]["group"]) == {1}


def test_a_type_of_five_beside_a_dominant_split_is_a_cluster():
    types = np.repeat([0, 1, 2], [120, 115, 5])
    adata = profiles(np.c_[3 * (types > 0), 0.8 * (types == 2)])
    em.tl.consensus(adata, n_rounds=1, n_null=0)
    assert adjusted_rand_score(types, adata.obs["consensus"]) == 1
    em.tl.consensus(adata, 2, n_rounds=1, n_null=0)
    assert adjusted_rand_score(types > 0, adata.obs["consensus"]) == 1


def test_a_patients_samples_count_once_but_two_tissues_stay_apart():
    patients = np.repeat(np.arange(24), [10, 6] + [2] * 22)
    adata = profiles(np.eye(24)[patients])
    em.tl.consensus(adata, n_rounds=1, n_null=19)
    assert adata.uns["consensus"]["p_value"] == 0.05
    adata.obs["patient"] = patients.astype(str)
    em.tl.consensus(adata, n_rounds=1, n_null=19)
    assert adata.uns["consensus"]["n_tested"] == len(adata.uns["consensus"]["matrix"]) == 24
    assert adata.uns["consensus"]["p_value"] > 0.05
    tissues = np.arange(len(patients)) % 2
    adata.X += 3 * np.outer(tissues, np.resize([1, -1], adata.n_vars))
    em.tl.consensus(adata, n_rounds=1, n_null=19)
    assert adjusted_rand_score(tissues, adata.obs["consensus"]) == 1
