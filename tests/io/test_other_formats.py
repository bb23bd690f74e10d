import gzip

import h5py
import numpy as np
import pytest

import exprmap as em
from exprmap.io._text import files
from exprmap.io.internal import read_gene_sets


def test_gct_as_gtex_ships_it(saved):
    text = "#1.2\n2\t2\nName\tDescription\ta\tb\nENSG01.4\tTP53\t1\t2\nENSG02.1\tMYC\t3\t4\n"
    adata = em.read(saved(gzip.compress(text.encode()), "x.gct.gz"))
    assert adata.X.tolist() == [[1, 3], [2, 4]]
    assert adata.var["symbol"].tolist() == ["TP53", "MYC"]


def test_gct_13(saved):
    text = "#1.3\n1\t2\t1\t1\nid\tscore\ta\tb\ndose\tna\t1\t2\ng1\t7\t3\t4\n"
    adata = em.read(saved(text))
    assert adata.X.tolist() == [[3], [4]]
    assert (adata.obs["dose"].tolist(), adata.var["score"].tolist()) == ([1, 2], [7])


def test_gct_must_have_its_declared_shape(inputs, saved):
    with pytest.raises(ValueError, match="line 2: 3 genes declared, 2 found"):
        em.read(inputs / "wrong_shape.gct")
    with pytest.raises(ValueError, match="line 3: 3 samples declared, 2 found"):
        em.read(saved("#1.2\n1\t3\nName\tDescription\ta\tb\ng\tna\t1\t2\n"))
    with pytest.raises(ValueError, match="line 1: a GCT file starts"):
        em.read(saved("gene\ta\ng\t1\n", "x.gct"))


def test_res(saved):
    text = "Description\tAccession\ta\t\tb\n\tfirst\t\tsecond\n1\nkinase\tp1\t1\tP\t-2\tA\n"
    adata = em.read(saved(text))
    assert adata.to_df().to_dict() == {"p1": {"a": 1, "b": -2}}
    assert adata.layers["present"].tolist() == [[True], [False]]
    assert adata.obs["description"].tolist() == ["first", "second"]


def test_gmt(saved):
    sets = em.io.read_gmt(saved("up\t\tNA\t001\tNA\t\r\n\ndown\tnote\tTP53,1.0\n"))
    assert sets.to_dict("list") == {"source": ["up", "up", "down"], "target": ["NA", "001", "TP53"]}
    for text, message in (
        ("up,x,A,B\n", "line 1: .*tabs"),
        ("up\t\tA\nup\t\tB\n", "line 2: .*twice"),
        ("gene\ta\tb\nA\t1.5\t2.5\n", "line 2: .*table of values"),
    ):
        with pytest.raises(ValueError, match=message):
            em.io.read_gmt(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "source,target\nß,A\nß,B\n",
        "Our sets\n\nTarget; Source ;weight\nA;ß;1,5\nB;ß;2\n",
        '"source"\t"target"\n"1"\t"ß"\t"A"\n"2"\t"ß"\t"B"\n',
        "ß\tsource\tA\tB\n",
    ],
)
def test_gene_sets_in_a_table_as_people_save_it(saved, text):
    sets = read_gene_sets(saved(text, "sets.csv", "cp1252"))
    assert sets.to_dict("list") == {"source": ["ß", "ß"], "target": ["A", "B"]}
    with pytest.raises(ValueError, match="needs the headings 'source'"):
        read_gene_sets(saved("term,gene\nup,A\n", "sets.csv"))


def test_10x_folder(saved, tmp_path):
    files = {
        "matrix.mtx": "%%MatrixMarket matrix coordinate integer general\n2 3 2\n1 1 5\n2 3 7\n",
        "features.tsv": "ENSG1\tTP53\tGene Expression\nENSG2\tTP53\tGene Expression\n",
        "barcodes.tsv": "AA-1\nAC-1\nAG-1\n",
    }
    for name, text in files.items():
        saved(gzip.compress(text.encode()), f"GSM1_{name}.gz")
    for path in (tmp_path, tmp_path / "GSM1_matrix.mtx.gz"):
        adata = em.read(path)
        assert adata.to_df().to_dict("list") == {"ENSG1": [5, 0, 0], "ENSG2": [0, 0, 7]}
        assert adata.var["symbol"].tolist() == ["TP53", "TP53"]
    (tmp_path / "GSM1_barcodes.tsv.gz").unlink()
    with pytest.raises(ValueError, match=r"no complete 10x matrix.*barcodes"):
        em.read(tmp_path)


@pytest.mark.parametrize("genes", ["genes.tsv.gz", "features.tsv"])
def test_10x_layouts_and_rows_other_than_genes(saved, tmp_path, notices, genes):
    saved("%%MatrixMarket matrix coordinate integer general\n2 1 2\n1 1 5\n2 1 7\n", "matrix.mtx")
    saved("AA-1\n", "barcodes.tsv")
    if genes == "features.tsv":
        saved("ENSG1\tTP53\tGene Expression\nCD3\tCD3\tAntibody Capture\n", genes)
        assert em.read(tmp_path).to_df().to_dict("list") == {"ENSG1": [5]}
        assert "1 row other than genes: 'Antibody Capture'" in notices[0]
    else:
        saved(gzip.compress(b"ENSG1\tTP53\nENSG2\tMYC\n"), genes)
        assert em.read(tmp_path).to_df().to_dict("list") == {"ENSG1": [5], "ENSG2": [7]}
    saved("AA-1\nAC-1\n", "barcodes.tsv")
    with pytest.raises(ValueError, match=r"2 x 1 values, but .* 2 barcodes"):
        em.read(tmp_path)


def test_loom_and_gctx_have_their_own_orientations(tmp_path):
    values = np.array([[0, 0, 3], [4, 0, 0]])
    cells, genes = np.array([b"a", b"b", b"c"]), np.array([b"ENSG1", b"ENSG2"])
    files = {
        "x.loom": {"matrix": values, "col_attrs/CellID": cells, "row_attrs/Accession": genes}
        | {"row_attrs/Gene": np.array([b"TP53", b"MYC"]), "col_attrs/dose": [1, np.nan, 3]},
        "x.gctx": {"0/DATA/0/matrix": values.T, "0/META/COL/id": cells, "0/META/ROW/id": genes}
        | {
            "0/META/ROW/pr_gene_symbol": np.array([b"TP53", b"MYC"]),
            "0/META/COL/dose": [1, -666, 3],
        },
    }
    for name, arrays in files.items():
        with h5py.File(tmp_path / name, "w") as file:
            file.update(arrays)
        adata = em.read(tmp_path / name)
        assert adata.to_df().to_dict("list") == {"ENSG1": [0, 0, 3], "ENSG2": [4, 0, 0]}
        assert adata.var["symbol"].tolist() == ["TP53", "MYC"]
        assert adata.obs["dose"].dropna().to_dict() == {"a": 1, "c": 3}


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_zarr(panel, tmp_path):
    panel.write_zarr(tmp_path / "x.zarr")
    assert em.read(tmp_path / "x.zarr").to_df().equals(panel.to_df())


def test_fixed_decimal_point_is_never_in_doubt(saved):
    text = "#1.2\n2\t2\nName\tDescription\ta\tb\nA\tna\t1.234\t12\nB\tna\t5\t7\n"
    assert em.read(saved(text)).X[0, 0] == 1.234


def test_10x_hdf5(tmp_path):
    arrays = {
        "data": np.array([5, 7], dtype=np.int32),
        "indices": [0, 1],
        "indptr": [0, 1, 1, 2],
        "shape": [2, 3],
        "barcodes": np.array([b"AA-1", b"AC-1", b"AG-1"]),
        "features/id": np.array([b"ENSG1", b"ENSG2"]),
        "features/name": np.array([b"TP53", b"TP53"]),
        "features/feature_type": np.array([b"Gene Expression"] * 2),
        "features/genome": np.array([b"GRCh38"] * 2),
    }
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for name, array in arrays.items():
            file[f"matrix/{name}"] = array
    adata = em.read(tmp_path / "x.h5")
    assert adata.to_df().to_dict("list") == {"ENSG1": [5, 0, 0], "ENSG2": [0, 0, 7]}
    assert adata.var["symbol"].tolist() == ["TP53", "TP53"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.gct", "#1.2\n999999999999\t999999\nName\tDescription\ta\n"),
        ("x.res", "Description\tAccession\ta\n\tx\n999999999999\n"),
        ("matrix.mtx", "%%MatrixMarket matrix coordinate real general\n9 9 999999999999\n"),
    ],
)
def test_absurd_shape_is_refused(saved, name, text):
    with pytest.raises(ValueError, match=r"line \d: the declared shape.* over the limit"):
        em.read(saved(text, name))


def test_absurd_h5ad_is_refused(tmp_path):
    with h5py.File(tmp_path / "x.h5ad", "w") as file:
        file.create_dataset("X", (10**6, 10**6), dtype=float, chunks=(10, 10))
    with pytest.raises(ValueError, match="over the limit"):
        em.read(tmp_path / "x.h5ad")


def test_runaway_decompression_is_refused(saved):
    # 20 GB of line ends, in 20 MB.
    bomb = gzip.compress(b"\n" * 10**7) * 2000
    with pytest.raises(ValueError, match="unpacks to over 500 times"):
        em.read(saved(bomb))


def test_endless_line_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 10**6)
    with pytest.raises(ValueError, match="longer than the limit of 1 MB"):
        em.read(saved("1," * 10**6))


def test_wrong_kinds_of_file(saved, inputs, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.tsv"):
        em.read(tmp_path / "nothing.tsv")
    for path, message in (
        (saved("gene,a\nA,1\n", "x.h5ad"), "no h5ad file"),
        (saved("3 2 1\n# a b\n0 0 1\n", "x.cls"), "Pass it as `samples`"),
        (saved("up\t\tA\n", "x.gmt"), "`read_gmt`"),
        (saved(gzip.compress(b"gene,a\nA,1\n" * 99)[:-9], "x.gz"), r"line \d+: .*cut short"),
        (saved(bytes(512), "GSE1_RAW.tar"), "Unpack it, and read the folder"),
        (inputs / "some_genes.xml", "`read_selection`"),
        (tmp_path, "nor a 10x folder"),
    ):
        with pytest.raises(ValueError, match=message):
            em.read(path)
