"""Large values stay on disk. Here, a few hundred values count as many."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap._axis import select
from exprmap._utils import matrices
from exprmap.cli import main
from tests.quality.tables import annotated, counts


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(matrices, "LARGE", 500)
    monkeypatch.setattr(matrices, "VALUES_PER_BLOCK", 100)
    monkeypatch.setattr("exprmap.io._text.body._VALUES_PER_BATCH", 300)


@pytest.mark.filterwarnings("ignore:.*zarr")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_stores_are_read_lazily_and_written_again(tmp_path, name, layout):
    x = counts(30, 40)
    adata = annotated(layout(x))
    adata.layers["twice"], adata.raw = 2 * adata.X, adata
    getattr(adata, f"write_{name[2:]}")(tmp_path / name)
    assert matrices.in_memory(em.read(tmp_path / name).X)
    lazy = em.read(tmp_path / name, lazy=True)
    assert all(map(matrices.is_dask, (lazy.X, lazy.layers["twice"], lazy.raw.X)))
    assert lazy.uns["source"]["file"] == name
    np.testing.assert_array_equal(select(lazy[[9, 2]], layer="twice").matrix(), 2 * x[[9, 2]])
    if name == "x.h5ad":
        with pytest.raises(ValueError, match="still read from"):
            em.write(lazy, tmp_path / name)
    for copy in ("copy.h5ad", "copy.gct"):
        em.write(lazy, tmp_path / copy)
        np.testing.assert_array_equal(select(em.read(tmp_path / copy)).matrix(), x)


@pytest.mark.parametrize("form", ["gct", "tsv", "by sample"])
def test_text_is_converted_through_a_temporary_file(tmp_path, form, notices):
    adata, path, options = annotated(counts(30, 90)), tmp_path / f"x.{form[-3:]}", []
    adata.X[3, 4] = np.nan
    if form == "gct":
        em.write(adata, path)
    elif form == "tsv":
        table = adata.to_df().T.assign(Total=np.nansum(adata.X, axis=0))
        table.loc["__no_feature"] = 7
        table.to_csv(path, sep="\t")
    else:
        adata.to_df().to_csv(path)
        options = ["--genes-in", "columns"]
    with pytest.raises(SystemExit, match="0"):
        main(["convert", str(path), str(tmp_path / "x.h5ad"), *options])
    assert any("left on disk" in notice for notice in notices)
    pd.testing.assert_frame_equal(ad.read_h5ad(tmp_path / "x.h5ad").to_df(), adata.to_df())


@pytest.mark.parametrize("symbols", ["symbol", "gene_symbol"])
def test_archs4(tmp_path, symbols):
    """The layout is the one that archs4py's data.py reads."""
    x = counts(30, 40).astype(np.uint32)
    with h5py.File(tmp_path / "human_gene.h5", "w") as file:
        file.create_dataset("data/expression", data=x.T, chunks=(10, 1), compression="gzip")
        file[f"meta/genes/{symbols}"] = [f"G{k}" for k in range(40)]
        file["meta/genes/ensembl_gene"] = [f"ENSG{k:011}" for k in range(40)]
        file["meta/samples/geo_accession"] = [f"GSM{k}" for k in range(30)]
        file["meta/samples/series_id"] = [f"GSE{k // 10}" for k in range(30)]
        file["meta/samples/singlecellprobability"] = np.zeros(30)
    adata = em.read(tmp_path / "human_gene.h5")
    assert matrices.is_dask(adata.X)
    assert (adata.obs_names[7], adata.var["symbol"]["ENSG00000000003"]) == ("GSM7", "G3")
    np.testing.assert_array_equal(select(adata).matrix(), x)
    np.testing.assert_array_equal(
        select(adata[adata.obs["series_id"] == "GSE1"]).matrix(), x[10:20]
    )
