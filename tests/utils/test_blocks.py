from functools import partial

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import sparse

from exprmap._axis import select
from exprmap._utils import matrices

STORES = ["dense", "fortran", "csr", "csc", "h5ad", "h5ad csr", "h5ad csc", "zarr", "dask"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(matrices, "VALUES_PER_BLOCK", 40)


def table():
    x = np.random.default_rng(0).normal(size=(53, 12)).astype(np.float32)
    x[x < 0], x[7, 3] = 0, np.nan
    return x


def held_in(store, x, folder):
    layouts = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "fortran": np.asfortranarray}
    adata = ad.AnnData(layouts.get(store.split()[-1], np.asarray)(x))
    if store.startswith("h5ad"):
        adata.write_h5ad(folder / "x.h5ad")
        return ad.read_h5ad(folder / "x.h5ad", backed="r")
    if store == "zarr":
        return ad.AnnData(zarr.array(x, chunks=(7, 5), store=folder / "x.zarr"))
    return ad.AnnData(da.from_array(x, chunks=(20, 5))) if store == "dask" else adata


def weighted_sums(weights, rows, values):
    return weights[rows] @ np.nan_to_num(values), len(values)


@pytest.mark.parametrize("store", STORES)
def test_blocks_are_the_rows_of_the_matrix_in_any_store(store, tmp_path):
    x, samples, genes = table(), np.arange(53) % 20 > 4, np.arange(12) != 5
    items = select(held_in(store, x, tmp_path), mask_obs=samples, mask_var=genes)
    expected, weights = x[samples][:, genes].astype(float), np.arange(samples.sum())
    rows, parts = zip(*items.blocks(), strict=True)
    assert len(parts) > 8
    np.testing.assert_array_equal(np.r_[rows], weights)
    np.testing.assert_array_equal(np.vstack(parts), expected, strict=True)
    np.testing.assert_array_equal(np.vstack(items.blocks().map(lambda _, x: x)), expected)
    np.testing.assert_array_equal(items.matrix(), expected)
    np.testing.assert_array_equal(items.keep(weights[::-1]).matrix(), expected[::-1])

    sums, n = items.blocks().sum(partial(weighted_sums, weights))
    np.testing.assert_allclose(sums, weights @ np.nan_to_num(expected))
    assert n == len(expected)
    kept = items.blocks(keep_sparse=True).map(lambda _, x: sparse.issparse(x))
    assert set(kept) == {"cs" in store}


def test_blocks_can_be_changed_and_name_infinite_values():
    adata = ad.AnnData(table().astype(float))
    for _, values in select(adata).blocks():
        values += 1
    np.testing.assert_array_equal(adata.X, table())
    adata.X[41, 2] = np.inf
    with pytest.raises(ValueError, match="Infinite values in sample '41', first at gene '2'"):
        select(adata).blocks().sum(lambda rows, values: 0)
