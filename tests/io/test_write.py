import csv

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

import exprmap as em
from exprmap.io._text import writing

TEXT_FILES = ["x.tsv", "x.csv", "x.CSV.gz", "x.txt.bz2", "x.gct", "x.seltag"]
NAMES = ["=1+1", "@SUM(A1)", "-x", "'=2", "-1", "001", "NA", 'a "b", c', '"q"', "#1", "µ;x", "a/b"]


def named(values, obs_names=None, var_names=None):
    adata = AnnData(values)
    adata.obs_names = obs_names or [f"s{n}" for n in range(adata.n_obs)]
    adata.var_names = var_names or [f"g{n}" for n in range(adata.n_vars)]
    return adata


@pytest.mark.parametrize("name", [*TEXT_FILES, "x.h5ad"])
def test_names_and_values_come_back(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(len(NAMES), len(NAMES)))
    values[1:, 0] = values[2, -1] = np.nan
    em.write(named(values, NAMES, NAMES), tmp_path / name)
    again = em.read(tmp_path / name)
    assert list(again.obs_names) == list(again.var_names) == NAMES
    assert_array_equal(again.X, values)


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 4), st.integers(1, 4)),
        elements=st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1.125, 2]),
    ),
    st.sampled_from(TEXT_FILES),
)
def test_any_matrix_comes_back(tmp_path, values, name):
    em.write(named(values), tmp_path / name)
    assert_array_equal(em.read(tmp_path / name).X, values)


@pytest.mark.parametrize("name", ["x.tsv", "x.h5ad"])
def test_sparse_views_and_backed_files(tmp_path, name):
    values = np.arange(12.0).reshape(3, 4)
    for matrix in (values, sparse.csr_matrix(values)):
        em.write(named(matrix), tmp_path / "source.h5ad")
        backed = anndata.read_h5ad(tmp_path / "source.h5ad", backed="r")
        for adata in (named(matrix)[:, 1:], backed, backed[1:]):
            em.write(adata, tmp_path / name)
            expected = values[3 - adata.n_obs :, 4 - adata.n_vars :]
            assert_array_equal(em.read(tmp_path / name).to_df(), expected)
        backed.file.close()


def test_gct_keeps_the_annotation(inputs, tmp_path):
    adata = em.read(inputs / "uneven_series_matrix.txt")
    adata.var["score"] = [0.5, np.nan]
    em.write(adata, tmp_path / "x.gct")
    again = em.read(tmp_path / "x.gct")
    pd.testing.assert_frame_equal(again.obs, adata.obs)
    pd.testing.assert_frame_equal(again.var, adata.var)


def test_table_leaves_out_what_would_pass_for_a_sample(tmp_path, notices):
    adata = named(np.eye(2))
    adata.var["score"], adata.var["symbol"], adata.var["empty"] = [1, 2], ["A", "B"], np.nan
    em.write(adata, tmp_path / "x.tsv")
    assert "no place for 'score', 'empty'" in notices[0]
    again = em.read(tmp_path / "x.tsv")
    assert (again.shape, list(again.var)) == ((2, 2), ["symbol"])


@pytest.mark.parametrize(("name", "separator"), [("x.csv", ","), ("x.tsv.gz", "\t")])
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_write_table_reads_back_to_the_last_bit(tmp_path, name, separator, columns):
    frame = pd.DataFrame(
        {
            "a": [1 / 3, np.nan, -1e-300],
            "b": [1e22, 2.0, np.nan],
            'say "null"': ["a,b\tc", 'two\n"lines"', "annulled"],
            "count": [-1, 2**60 + 1, 0],
            "ratio": [np.inf, 0.5, np.nan],
            "flag": [True, False, True],
        }
    ).iloc[:, columns]
    em.io.write_table(frame, tmp_path / name)
    exact = dict.fromkeys("ab", lambda cell: float(cell or "nan"))
    found = pd.read_csv(tmp_path / name, sep=separator, converters=exact)
    pd.testing.assert_frame_equal(found, frame, check_exact=True)


def test_write_table_keeps_text_text_and_numbers_numbers(tmp_path):
    frame = pd.DataFrame(
        {"=a": [-1.5, np.nan], "n": pd.array([-2, None]), "note": ["+cmd|x", "\t=1"]},
        index=["@SUM(A1)", "-3"],
    )
    em.io.write_table(frame, tmp_path / "x.csv")
    assert list(csv.reader((tmp_path / "x.csv").read_text().splitlines())) == [
        ["id", "'=a", "n", "note"],
        ["'@SUM(A1)", "-1.5", "-2", "'+cmd|x"],
        ["-3", "", "", "'\t=1"],
    ]
    em.io.write_table(pd.DataFrame({"a": np.float32([0.1]), "b": ["x\r=1"]}), tmp_path / "x.tsv")
    assert (tmp_path / "x.tsv").read_bytes() == b'a\tb\n0.1\t"x\n=1"\n'


def test_h5ad_uses_only_encodings_that_older_readers_know(tmp_path):
    adata = named(np.eye(3))
    adata.obs["mg/kg"], adata.obs["mg_kg"] = [1, 2, 3], [4, 5, 6]
    adata.obs["text"] = pd.array(["a", None, "b"], dtype="string")
    adata.obs["label"] = pd.Categorical(["a", "a", "b"], ["b", "a"], ordered=True)
    adata.obs["flag"] = pd.array([True, None, False])
    adata.obs["mixed"] = np.array([1, "a", None], dtype=object)
    adata.obs["date"] = pd.to_datetime(["2024-03-01"] * 3)
    adata.var["symbol"] = ["A", "B", "C"]
    adata.obsm["table"] = adata.obs[["mg/kg", "text"]].copy()
    adata.obsp["graph"], adata.layers["counts"] = sparse.eye(3, format="csr"), np.ones((3, 3))
    adata.uns["a/b"] = {"table": pd.DataFrame({"x/y": ["p", "q"]}), "grid": (3, 2), "none": None}
    adata.raw = adata
    before = adata.obs.copy()
    em.write(adata, tmp_path / "x.h5ad")
    pd.testing.assert_frame_equal(adata.obs, before)

    encodings = set()
    with h5py.File(tmp_path / "x.h5ad") as file:
        file.visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
        assert list(file["layers"]) == ["counts"]
    assert "nullable-string-array" not in encodings
    again = anndata.read_h5ad(tmp_path / "x.h5ad")
    assert (again.obs["mg_kg"].iloc[0], again.obs["mg_kg-1"].iloc[0]) == (4, 1)
    assert again.obs["text"].isna().tolist() == [False, True, False]
    assert list(again.obs["label"].cat.categories) == ["b", "a"]
    assert again.obs["flag"].tolist() == [True, pd.NA, False]
    assert again.uns["a_b"]["table"]["x_y"].tolist() == ["p", "q"]
    assert again.raw.var["symbol"].tolist() == ["A", "B", "C"]


@pytest.mark.parametrize("name", [*TEXT_FILES, "x.h5ad"])
def test_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch, name):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    monkeypatch.setattr(writing, "number_lines", interrupt)
    monkeypatch.setattr("exprmap.io._formats.containers.write_dispatched", interrupt)
    with pytest.raises(KeyboardInterrupt):
        em.write(named(np.eye(2)), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_rewriting_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "private.tsv", tmp_path / "link.tsv"
    target.touch(0o600)
    link.symlink_to(target)
    em.write(named(np.eye(2)), link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert target.read_text().startswith("gene\t")


def test_what_cannot_be_written(tmp_path):
    adata = named(np.eye(2))
    adata.uns["odd"] = object()
    for name, message in (("x.xlsx", "'.h5ad'"), ("x.h5ad.gz", "Only text"), ("x.h5ad", "in uns")):
        with pytest.raises(ValueError, match=message):
            em.write(adata, tmp_path / name)
    with pytest.raises(FileNotFoundError, match="no folder"):
        em.write(adata, tmp_path / "absent" / "x.tsv")
    assert not list(tmp_path.iterdir())


def test_numbers_are_written_plainly_and_gct_leaves_missing_ones_blank(tmp_path):
    adata = anndata.AnnData(np.array([[1, np.nan], [20, 3]]))
    em.write(adata, tmp_path / "x.gct")
    assert (tmp_path / "x.gct").read_text().endswith("0\tna\t1\t20\n1\tna\t\t3\n")
    adata.X = np.array([[1.125, np.nan], [2, -np.inf]])
    em.write(adata, tmp_path / "x.csv")
    assert (tmp_path / "x.csv").read_text() == "gene,0,1\n0,1.125,2.0\n1,NA,-inf\n"
