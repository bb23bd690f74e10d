import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, strategies as st
from scipy import sparse

import exprmap as em
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.stats.gene_tests import marker_aucs
from exprmap.core.stats.linear import Model
from tests.helpers import public_study
from tests.marker_data import experiment

LIMMA = """
suppressMessages(library(limma)); path <- commandArgs(TRUE)
table <- read.csv(path); x <- t(table[, -(1:2)]); inside <- table$group == "a"
# The other two groups are equally large, so this makes the first coefficient one against the rest.
others <- (table$group == "b") - (table$group == "c")
p <- function(design, trend) eBayes(lmFit(x, design), trend = trend)$p.value[, "insideTRUE"]
plain <- model.matrix(~ inside + others); blocked <- model.matrix(~ table$donor + inside + others)
write.csv(data.frame(plain = p(plain, FALSE), trend = p(plain, TRUE), blocked = p(blocked, TRUE)))
"""


def of_group(adata, group):
    return em.get.markers(adata, groups=group).set_index("gene").loc[adata.var_names]


@given(seed=st.integers(0, 10_000), n_blocks=st.integers(1, 3), as_sparse=st.booleans())
def test_effects_equal_least_squares_and_counted_pairs(seed, n_blocks, as_sparse):
    rng = np.random.default_rng(seed)
    x = rng.choice([-1, 0, 0, 0, 1, 2.5, np.nan], (14, 5))
    groups, blocks = rng.integers(3, size=14), rng.integers(n_blocks, size=14)
    stored = sparse.csr_matrix(x) if as_sparse else x
    fit, aucs = Model(np.eye(3)[groups], blocks).fit(stored), marker_aucs(stored, groups, blocks, 3)
    differences = fit.one_by_one()[0].T
    for group, gene in np.ndindex(3, 5):
        known = ~np.isnan(x[:, gene])
        y, inside, block = x[known, gene], groups[known] == group, blocks[known]
        pairs = (y[:, None] - y)[inside[:, None] & ~inside & (block[:, None] == block)]
        if not len(pairs):
            assert np.isnan([aucs[group, gene], differences[group, gene]]).all()
            continue
        design = np.column_stack([inside, np.eye(n_blocks)[block]])
        slope = np.linalg.lstsq(design, y, rcond=None)[0][0]
        assert differences[group, gene] == pytest.approx(slope, abs=1e-9)
        assert aucs[group, gene] == pytest.approx(np.mean(np.sign(pairs) + 1) / 2)
        assert fit.df[gene] - 1 == len(y) - np.linalg.matrix_rank(design)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_p_values_equal_limmas(tmp_path):
    adata = experiment()
    genes = np.arange(30) * 7
    adata.X[genes % 4, genes] = np.nan
    adata.X[4 + genes[::2] % 3, genes[::2]] = adata.X[8 + genes[::2] % 3, genes[::2]] = np.nan
    adata.obs.join(adata.to_df()).to_csv(tmp_path / "x.csv", index=False)
    done = subprocess.run(
        ["Rscript", "-e", LIMMA, tmp_path / "x.csv"], capture_output=True, check=False
    )
    if b"no package" in done.stderr:
        pytest.skip("needs limma")
    limma = pd.read_csv(io.BytesIO(done.stdout))
    for name, block in {"plain": "none", "trend": "none", "blocked": "donor"}.items():
        em.tl.markers(adata, "group", block=block, trend=name != "plain")
        np.testing.assert_allclose(of_group(adata, "a")["p_value"], limma[name], rtol=1e-4)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_differences_among_the_other_groups_cost_rank_but_no_significance(as_sparse):
    adata = experiment(groups="abcd", n_donors=3)
    adata.X[:3, 50] += 5
    adata.X[3:6, 50] += 5
    adata.X[7, 50] = np.nan
    adata.X = sparse.csr_matrix(adata.X) if as_sparse else adata.X
    em.tl.markers(adata, "group", block="none")
    table = of_group(adata, "a")
    assert table.loc["g50", "p_adjusted"] < 1e-4
    assert table.loc["g50", "score"] < table["score"][:10].min()


def test_planted_genes_lead_with_their_symbols():
    adata = experiment(n_donors=3)
    em.tl.markers(adata, "group")
    best = em.get.markers(adata, n_top=10)
    assert list(best["group"]) == list(np.repeat(list("abc"), 10))
    assert set(best["symbol"][10:20]) == {f"Sym{k}" for k in range(10, 20)}
    assert best["is_marker"].all()
    inside = adata.obs["group"] == "b"
    plain = adata[inside].X.mean(axis=0) - adata[~inside].X.mean(axis=0)
    np.testing.assert_allclose(of_group(adata, "b")["log2_fold_change"], plain, atol=1e-12)


def test_an_unbalanced_batch_makes_no_markers():
    rng = np.random.default_rng(0)
    batch = np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    adata = AnnData(rng.normal(8, 1, (40, 200)) + 4 * batch[:, None])
    adata.obs = adata.obs.assign(arm=np.repeat(["a", "b"], 20), batch=batch)
    em.tl.markers(adata, "arm")
    table = of_group(adata, "b")
    assert not table["is_marker"].any()
    assert abs(table["log2_fold_change"].mean()) < 0.1
    em.tl.markers(adata, "arm", block="none")
    assert of_group(adata, "b")["log2_fold_change"].mean() > 2


def test_repeated_samples_of_a_patient_count_once():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(8), 5)
    adata = AnnData(rng.normal(8, 1, (8, 500))[patient] + rng.normal(0, 0.1, (40, 500)))
    adata.obs = adata.obs.assign(patient=[f"p{k}" for k in patient], arm=patient % 2)
    em.tl.markers(adata, "arm")
    assert adata.uns["markers"]["params"]["unit"] == "patient"
    assert 0.02 < np.mean(em.get.markers(adata)["p_value"] < 0.05) < 0.08


def test_a_block_that_is_the_label_is_refused():
    adata = experiment()
    adata.obs["batch"] = adata.obs["group"]
    with pytest.raises(UnsuitableDataError, match="cannot be told apart"):
        em.tl.markers(adata, "group", block="batch")


@pytest.mark.parametrize("origin", ["kmeans", "leiden", "renamed", "chosen genes"])
def test_no_p_values_where_they_would_be_circular(origin):
    adata, options = experiment(), {}
    adata.obs["group"] = np.roll(adata.obs["group"], 1)
    em.pp.select_variable(adata, n_top=50)
    em.tl.kmeans(adata, 3, mask_var="variable")
    groupby = origin
    if origin == "leiden":
        adata.obs["leiden"] = pd.Categorical(np.arange(12) % 2)
        adata.uns["leiden"] = {"params": {"resolution": 1}}
    elif origin == "renamed":
        adata.obs["renamed"] = adata.obs["kmeans"].cat.rename_categories(["x", "y", "z"])
    elif origin == "chosen genes":
        em.pp.select_differential(adata, "group", n_top=20)
        groupby, options = "group", {"mask_var": "differential"}
    em.tl.markers(adata, groupby, **options)
    table = em.get.markers(adata)
    assert table[["p_value", "p_adjusted"]].isna().all(axis=None)
    assert adata.uns["markers"]["p_value_note"].startswith("No p-values")
    assert table["gene"].nunique() == (20 if options else 300)


def test_the_user_can_overrule_a_guess_but_not_a_record():
    adata = experiment()
    em.tl.kmeans(adata, 3)
    adata.obs["leiden_mutation"] = adata.obs["group"]
    for groupby, asked, has_p_values in [
        ("leiden_mutation", None, False),
        ("leiden_mutation", True, True),
        ("kmeans", True, False),
        ("group", False, False),
    ]:
        em.tl.markers(adata, groupby, p_values=asked)
        assert em.get.markers(adata)["p_value"].notna().any() == has_p_values


def test_a_label_keeps_its_p_values_when_clusters_agree_with_it():
    adata = experiment()
    em.pp.select_variable(adata, n_top=30)
    em.tl.kmeans(adata, 3, metric="euclidean", mask_var="variable")
    assert pd.crosstab(adata.obs["kmeans"], adata.obs["group"]).max().eq(4).all()
    em.tl.markers(adata, "group")
    assert em.get.markers(adata)["p_value"].notna().all()


def test_a_single_sample_has_markers():
    adata = experiment(groups="ab", n_donors=2)
    em.tl.markers(adata, "group", block="none", mask_obs=np.array([1, 1, 1, 0], bool))
    assert set(em.get.markers(adata, groups="b", n_top=10)["gene"]) == set(adata.var_names[10:20])


def test_natural_logs_of_scanpy_give_log2_changes():
    adata = experiment()
    em.tl.markers(adata, "group")
    natural = experiment()
    natural.X, natural.uns["log1p"] = natural.X * np.log(2), {"base": None}
    em.tl.markers(natural, "group")
    np.testing.assert_allclose(*(of_group(a, "a")["log2_fold_change"] for a in (adata, natural)))


def test_counts_are_refused():
    adata = experiment()
    adata.X = np.round(2**adata.X)
    with pytest.raises(ValueError, match=r"pp\.normalize"):
        em.tl.markers(adata, "group")


def test_a_large_table_is_cut_and_says_so(monkeypatch, notices):
    monkeypatch.setattr("exprmap.tl._gene_tests._MAX_ROWS", 100)
    adata = experiment()
    em.tl.markers(adata, "group")
    assert len(em.get.markers(adata)) == 3 * 200
    assert "best 200 of 300 genes" in notices[-1]
    em.tl.markers(adata, "group", n_top=300)
    assert len(em.get.markers(adata)) == 3 * 300


def test_sparse_values_are_never_made_dense_as_a_whole(monkeypatch):
    adata = experiment()
    adata.X = sparse.csr_matrix(np.maximum(adata.X - 8, 0))
    monkeypatch.setattr("exprmap._axis.items.require_memory", None)
    em.tl.markers(adata, "group")
    assert em.get.markers(adata)["is_marker"].any()


def test_xist_and_the_y_genes_mark_sex(reference_data):
    adata = public_study(reference_data, "cerebellum")
    em.pp.normalize(adata)
    em.tl.markers(adata, "sex")
    best = em.get.markers(adata, n_top=4).groupby("group", observed=True)["symbol"].agg(list)
    assert best["Female"][0] == "Xist"
    assert set(best["Male"]) == {"Ddx3y", "Kdm5d", "Eif2s3y", "Uty"}
