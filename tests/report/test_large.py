"""The standard analysis of values that stay on disk. Here, a few thousand values count as many."""

import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap._axis import select
from exprmap._utils import matrices
from exprmap.cli import main
from tests.quality.tables import annotated, counts


@pytest.fixture(scope="module", autouse=True)
def _small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "LARGE", 1000)
        patch.setattr(matrices, "VALUES_PER_BLOCK", 1000)
        yield


def study():
    x = counts(30, 300)
    x[11] = x[11] // 3000
    return annotated(x.astype(np.float32))


def outcome(adata):
    # A command's advice names flags in place of arguments.
    return em.report.findings(adata).drop(columns="advice"), adata.obs[["consensus", "qc_failed"]]


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        (em.pp.normalize, {"reference": np.arange(30) < 20}),
        (em.pp.normalize, {"kind": "linear", "equalize": True, "missing": 3}),
        (em.pp.log2, {"cpm": True}),
        (em.pp.center, {}),
    ],
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_transforms_stay_lazy_and_equal_those_of_one_block(
    tmp_path, monkeypatch, transform, options, layout
):
    whole = annotated(layout(study().X))
    whole.write_h5ad(tmp_path / "x.h5ad")
    backed = ad.read_h5ad(tmp_path / "x.h5ad", backed="r")
    transform(backed, key_added="new", **options)
    assert matrices.is_dask(backed.layers["new"])
    # A subset is computed by Dask itself, and the whole by our shorter way.
    found = select(backed, layer="new").matrix(), backed.layers["new"][3:].compute()
    monkeypatch.setattr(matrices, "VALUES_PER_BLOCK", 10**6)
    transform(whole, **options)
    expected = select(whole, layer="X").matrix()
    np.testing.assert_allclose(found[0], expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(sparse.csr_array(found[1]).toarray(), found[0][3:])


def test_a_copy_of_a_backed_object_cannot_replace_its_file(tmp_path):
    adata = study()
    adata.uns["source"] = {"file": "counts.tsv", "kind": "counts"}
    adata.write_h5ad(path := tmp_path / "counts.h5ad")
    backed = ad.read_h5ad(path, backed="r")
    logged = em.pp.normalize(backed, copy=True)
    assert logged.uns["source"] == {"file": "counts.h5ad", "format": "h5ad", "kind": "counts"}
    assert backed.uns["source"] == adata.uns["source"]
    with pytest.raises(ValueError, match=r"still read from 'counts\.h5ad'"):
        em.write(logged, path)


def test_the_command_finds_the_same_on_disk_and_saves_the_genes_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("exprmap.report._render.explorer._MAX_SAMPLES", 20)
    monkeypatch.setattr("exprmap.report._render.page._MAX_ROWS", 25)
    study().write_h5ad(path := tmp_path / "counts.h5ad")
    expected = em.report.analyze(study(), "group", n_genes=100)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["run", str(path), "--label", "group", "--n-genes", "100", "-o", str(tmp_path / "out")]
        )
    assert "Of 30 samples, the explorer holds 20" in (tmp_path / "out" / "report.html").read_text(
        "utf-8"
    )
    assert "(the first 25 rows;" in (tmp_path / "out" / "report.html").read_text("utf-8")
    result = em.read(tmp_path / "out" / "result.h5ad")
    assert result.X is None
    assert not [name for name in result.layers if name]
    pd.testing.assert_frame_equal(
        em.get.markers(result),
        em.get.markers(expected),
        check_dtype=False,
        check_categorical=False,
        check_column_type=False,
    )
    np.testing.assert_array_equal(
        select(result, basis="tsne").matrix(), select(expected, basis="tsne").matrix()
    )
    with pytest.raises(ValueError, match=r"The others are in 'counts\.h5ad'"):
        em.tl.kmeans(result, 2, layer="logcounts")

    result.X = em.read(path, lazy=True).X
    em.pp.normalize(result, reference="analysed", key_added="logcounts")
    for found, wanted in zip(outcome(result), outcome(expected), strict=True):
        assert found.astype(str).to_dict() == wanted.astype(str).to_dict()


CAPPED = """
import resource, anndata, dask.array as da, numpy as np, psutil, pytest
import exprmap as em
from exprmap._utils.parallel import default_jobs
from tests.quality.tables import counts

def analysed(n_repeats):
    x = da.from_array(counts(50, 10_000), chunks=-1)
    adata = anndata.AnnData(da.concatenate([x] * n_repeats))
    with default_jobs(1):
        em.pp.normalize(adata)
        em.pp.select_variable(adata, n_top=100)
        em.tl.kmeans(adata, 2, mask_var="variable")
    return adata

analysed(1)
limit = psutil.Process().memory_info().vms + 200 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
adata = analysed(80)
assert adata.X.nbytes == 320 * 10**6
assert list(adata.obs["kmeans"]) == list(adata.obs["kmeans"][:2]) * 2000
with pytest.raises(ValueError, match="Select fewer genes"):
    em.tl.kmeans(adata, 2)
with pytest.raises(ValueError, match="The analysis of 4,000 samples .* needs about"):
    em.report.analyze(adata, select="all")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to the limit")
def test_values_beyond_a_memory_cap_are_analysed_or_refused():
    subprocess.run([sys.executable, "-c", CAPPED], check=True, cwd=Path(__file__).parents[2])
