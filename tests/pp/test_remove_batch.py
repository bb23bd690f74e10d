import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import exprmap as em

R_CODE = """
read <- function(name) as.matrix(read.csv(name, row.names = 1))
write <- function(x, name) write.csv(x, paste0(name, ".csv"))
x <- read("x.csv"); holes <- read("holes.csv"); obs <- read.csv("obs.csv")
kept <- model.matrix(~ group + age, obs)
write(limma::removeBatchEffect(x, obs$batch), "linear")
write(limma::removeBatchEffect(x, obs$batch, design = kept), "linear_keep")
write(limma::removeBatchEffect(x, obs$batch, obs$lane, design = kept), "linear_two")
write(limma::removeBatchEffect(x, covariates = obs$age - mean(obs$age)), "linear_quantity")
write(limma::removeBatchEffect(holes, obs$batch, design = kept), "linear_holes")
write(sva::ComBat(x, obs$batch), "combat")
write(sva::ComBat(x, obs$batch, kept), "combat_keep")
write(sva::ComBat(x, obs$lone), "combat_lone")
"""


def batched(holes=False):
    """24 samples in three batches of unequal size, spread and make-up."""
    rng = np.random.default_rng(0)
    batch = np.repeat([0, 1, 2], [6, 8, 10])
    group = np.r_[[0] * 4, [1] * 2, [0, 1] * 4, [0] * 3, [1] * 7]
    x = 8 + rng.normal(size=(3, 80))[batch] + np.outer(group, rng.normal(size=80))
    x += rng.normal(size=x.shape) * rng.uniform(0.3, 1, (3, 80))[batch]
    x[batch == 0, 5] = 2
    if holes:
        x[np.random.default_rng(1).random(x.shape) < 0.05] = np.nan
    obs = pd.DataFrame(
        {
            "batch": np.array(["a", "b", "c"])[batch],
            "group": np.array(["ctrl", "case"])[group],
            "lane": np.array(["x", "y", "z"])[np.arange(24) % 3],
            "lone": ["p"] * 12 + ["q"] * 11 + ["r"],
            "age": rng.uniform(20, 80, 24),
        },
        index=[f"s{k}" for k in range(24)],
    )
    return AnnData(x, obs=obs)


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")
    folder = tmp_path_factory.mktemp("batch")
    batched().to_df().T.to_csv(folder / "x.csv")
    batched(holes=True).to_df().T.to_csv(folder / "holes.csv")
    batched().obs.to_csv(folder / "obs.csv")
    done = subprocess.run(["Rscript", "-e", R_CODE], cwd=folder, capture_output=True, text=True)
    if "there is no package" in done.stderr:
        pytest.skip("limma or sva is not installed")
    assert done.returncode == 0, done.stderr
    return lambda name: pd.read_csv(folder / f"{name}.csv", index_col=0).to_numpy().T


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
@pytest.mark.parametrize(
    ("name", "batch", "keep"),
    [
        ("linear", "batch", None),
        ("linear_keep", "batch", ["group", "age"]),
        ("linear_two", ["batch", "lane"], ["group", "age"]),
        ("linear_quantity", "age", None),
        ("linear_holes", "batch", ["group", "age"]),
        ("combat", "batch", None),
        ("combat_keep", "batch", ["group", "age"]),
        ("combat_lone", "lone", None),
    ],
)
def test_equals_limma_and_sva(from_r, name, batch, keep):
    adata, method = batched(holes=name.endswith("holes")), name.split("_")[0]
    em.pp.remove_batch(adata, batch, keep=keep, method=method)
    np.testing.assert_allclose(adata.X, from_r(name), atol=1e-4 if method == "combat" else 1e-9)


@pytest.mark.parametrize("method", ["linear", "combat"])
def test_missing_values_stay_and_a_gene_may_lack_a_whole_batch(method):
    adata = batched(holes=True)
    adata.X[:6, 0] = adata.X[:, 1] = np.nan
    em.pp.remove_batch(adata, "batch", keep="group", method=method, key_added="even")
    np.testing.assert_array_equal(np.isnan(adata.layers["even"]), np.isnan(adata.X))
    even = adata.to_df("even").groupby(adata.obs["batch"]).mean()
    assert even.std().mean() < 0.4 * adata.to_df().groupby(adata.obs["batch"]).mean().std().mean()
    assert abs(np.nanmean(adata.layers["even"][:, 0] - adata.X[:, 0])) < 0.5


def test_sparse_values_and_numbered_batches_give_the_same():
    plain, other = batched(), batched()
    other.X, other.obs["batch"] = sparse.csr_matrix(other.X), np.repeat([101, 205, 17], [6, 8, 10])
    for adata in (plain, other):
        em.pp.remove_batch(adata, "batch", keep="group")
    np.testing.assert_allclose(other.X, plain.X)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda obs: obs["group"] + "!", "both sides of 'case' against 'ctrl'"),
        (lambda obs: obs["group"] + obs["lane"], "cannot be told apart from 'group'"),
        (lambda obs: obs["batch"].where(obs.index != "s3"), "missing for 's3'"),
        (lambda obs: "one", "nothing to remove"),
        (lambda obs: obs.index, "No two samples"),
    ],
)
def test_refuses_what_cannot_be_removed(values, message):
    adata = batched()
    adata.obs["run"] = values(adata.obs)
    with pytest.raises(ValueError, match=message):
        em.pp.remove_batch(adata, "run", keep="group")
    np.testing.assert_array_equal(adata.X, batched().X)
    assert "remove_batch" not in adata.uns


def test_refuses_counts():
    adata = batched()
    adata.X = np.round(2**adata.X)
    with pytest.raises(ValueError, match=r"pp\.normalize"):
        em.pp.remove_batch(adata, "batch")


def test_warns_when_biology_goes_with_the_batch():
    adata = batched()
    adata.obs["tissue"] = np.where(adata.obs["batch"] == "c", "liver", "lung")
    with pytest.warns(em.ExprmapWarning, match="'tissue'.*removed"):
        em.pp.remove_batch(adata, "batch")


def test_values_on_disk_get_the_method_and_result_of_those_in_memory(tmp_path, monkeypatch):
    rng, batch = np.random.default_rng(0), np.arange(60) % 2
    x = 8 + batch[:, None] + rng.normal(size=(60, 40)) * (0.3 + batch[:, None])
    whole = anndata.AnnData(x, obs={"batch": batch})
    whole.write_h5ad(tmp_path / "x.h5ad")
    em.pp.remove_batch(whole, "batch", method="auto")
    monkeypatch.setattr("exprmap._utils.matrices.VALUES_PER_BLOCK", 280)
    monkeypatch.setattr("exprmap._utils.matrices.LARGE", 1000)
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    em.pp.remove_batch(backed, "batch", method="auto", key_added="even")
    assert backed.uns["remove_batch"]["params"]["method"] == "combat"
    np.testing.assert_allclose(backed.layers["even"].compute(), whole.X, rtol=1e-6)
    backed.file.close()
