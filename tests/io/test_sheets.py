import anndata
import numpy as np
import pandas as pd
import pytest

import exprmap as em
from exprmap import ExprmapWarning

SHEET = "sample,tissue,dose\nc,lung,1.5\na,liver,0\nb,lung,2\n"


@pytest.fixture
def join(inputs, saved):
    """Read samples a, b and c with a sheet."""

    def read(sheet, name="sheet.csv", data=None, **options):
        sheet = saved(sheet, name) if isinstance(sheet, str | bytes) else sheet
        path = saved(data) if data else inputs / "short_header.tsv"
        return em.read(path, samples=sheet, **options)

    return read


def test_sheet_out_of_order(join, inputs, notices, tmp_path):
    adata = join(inputs / "sheet_out_of_order.csv")
    expected = {"Group": ["Normal", "Tumor", "Tumor"], "dose mg_kg": [0, 2, 1]}
    assert adata.obs.to_dict("list") == expected
    assert any("absent from the data: 'd'" in notice for notice in notices)
    assert any("'tumor' is read as 'Tumor'" in notice for notice in notices)
    adata.write_h5ad(tmp_path / "x.h5ad")
    assert anndata.read_h5ad(tmp_path / "x.h5ad").obs.to_dict("list") == expected


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace(",", " "),
        SHEET.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        SHEET.encode("utf-8-sig"),
        SHEET.replace(",", " , ") + ",,\n\n",
        "My samples\nExported,2024-03-01\n\n" + SHEET,
        SHEET.replace("\nc", "\n,,mg\nc") + "Total,,3.5\n",
        SHEET.replace("b,lung", "B,Lung."),
        SHEET + "a,liver,0\n",
        "tissue\tdose\nc\tlung\t1.5\na\tliver\t0\nb\tlung\t2\n",
        "tissue,dose,array\nlung,1.5,c\nliver,0,a\nlung,2,b\n",
    ],
)
def test_any_way_of_saving_gives_the_same_annotation(join, sheet):
    obs = join(sheet).obs
    assert obs["dose"].tolist() == [0, 2, 1.5]
    assert obs["tissue"].str.lower().str.rstrip(".").tolist() == ["liver", "lung", "lung"]
    assert obs["tissue"].nunique() == 2
    assert len(obs.columns) == 2


def test_title_above_two_columns(join):
    assert list(join("Second run\narray,tissue\na,x\nb,y\nc,y\n").obs) == ["tissue"]


def test_labels_keep_their_meaning(join):
    obs = join(
        "sample,drug,code,genotype,smoker\na,None,007,AA,TRUE\nb,x,7,Aa,\nc,NA,8,aa,false\n"
    ).obs
    assert obs["drug"].tolist()[:2] == ["None", "x"]
    assert obs["drug"].isna().tolist() == [False, False, True]
    assert obs["code"].tolist() == ["007", "7", "8"]
    assert obs["genotype"].tolist() == ["AA", "Aa", "aa"]
    assert obs["smoker"].tolist() == [True, pd.NA, False]


def test_sample_without_a_row_is_named(join):
    with pytest.warns(ExprmapWarning, match="no row for 1 sample: 'b'"):
        obs = join("sample,age\na,1\nc,3\n").obs
    np.testing.assert_array_equal(obs["age"], [1, np.nan, 3])


def test_word_among_numbers_is_named(join):
    with pytest.warns(ExprmapWarning, match="line 4: a cell is no number.*'about 5'"):
        join("sample,age\na,1\nb,2\nc,about 5\nd,4\n", data="gene,a,b,c,d\nA,1,2,3,4\n")


def test_names_as_r_and_spreadsheets_change_them(join):
    obs = join(
        "sample,n\n1-a,1\n42,2\nB,3\nb,4\nc,5\n", data="gene,X1.a,0042,b,B,c.CEL.gz\nA,1,2,3,4,5\n"
    ).obs
    assert obs["n"].tolist() == [1, 2, 4, 3, 5]


def test_similar_names_are_not_joined(join):
    with pytest.warns(ExprmapWarning, match=r"no row for 1 sample: 'CD4\+'"):
        join("sample,n\nCD4-,1\nb,2\n", data="gene,CD4+,b\nA,1,2\n")


def test_numbered_samples_are_not_joined_by_position(join):
    data = "gene,1,2,3\nA,1,2,3\n"
    assert join("row,sample,n\n1,3,30\n2,1,10\n3,2,20\n", data=data).obs["n"].tolist() == [
        10,
        20,
        30,
    ]
    as_r_writes = '"","sample","n"\n"1",3,30\n"2",1,10\n"3",2,20\n'
    assert join(as_r_writes, data=data).obs["n"].tolist() == [10, 20, 30]
    frame = pd.DataFrame({"sample": [3, 1, 2], "n": [30, 10, 20]}, index=[1, 2, 3])
    assert join(frame, data=data).obs["n"].tolist() == [10, 20, 30]
    with pytest.raises(ValueError, match="could name the samples"):
        join("rack,tube,n\n1,3,30\n2,1,10\n3,2,20\n", data=data)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("sample,x\nTP53,1\nEGFR,2\n", "looks transposed.*`genes_in`"),
        ("sample,a,b,c\ntissue,x,y,z\n", "must be turned round"),
        ("a,liver\nb,lung\nc,lung\n", "lack its headings"),
        ("sample,x\nq,1\nr,2\n", "names any sample.*'a', 'b', 'c'.*'q', 'r'"),
        (SHEET + "a,lung,0\n", "lines 3 and 5: the sample 'a' has several rows"),
        (SHEET + "d,lung,1,5\n", "line 5: .*4 cells"),
        ("sample,x\n", "no rows"),
        ("#1.2\n1\t1\n", "no sheet"),
    ],
)
def test_sheets_that_do_not_fit(join, sheet, message):
    with pytest.raises(ValueError, match=message):
        join(sheet)


def test_data_frames_keep_their_types(join):
    stage = pd.Categorical(["late", "early", "late"], ["late", "early"], ordered=True)
    frame = pd.DataFrame({"stage": stage, "n": [3, 1, 2]}, index=["c", "a", "b"])
    for sheet in (frame, frame.reset_index()):
        pd.testing.assert_frame_equal(join(sheet).obs, frame.sort_index())


def test_gene_sheet_reaches_repeated_ids(saved):
    sheet = saved("probe,Gene Symbol\np2,dl\np1,Dl\n", "genes.csv")
    adata = em.read(saved("id,a\np1,1\np2,2\np1,3\n"), genes=sheet)
    assert adata.var["symbol"].tolist() == ["Dl", "dl", "Dl"]


def test_replaced_column_is_kept(inputs):
    sheet = pd.DataFrame({"tissue": ["x", "y", "z"]}, index=["GSM1", "GSM2", "GSM3"])
    obs = em.read(inputs / "uneven_series_matrix.txt", samples=sheet).obs
    assert obs.loc["GSM2", ["tissue", "tissue_original"]].tolist() == ["y", "normal"]


@pytest.mark.parametrize("labels", ["0 1 1", "ALL AML AML", "1\t2\t2"])
def test_cls(join, labels):
    obs = join(f"3 2 1\n# ALL AML\n{labels}\n", "x.cls").obs
    assert obs["class"].tolist() == ["ALL", "AML", "AML"]


def test_cls_dialects(join):
    with pytest.warns(ExprmapWarning, match="GSEA"):
        assert join("3 2 1\n#ALL AML\n1 0 0\n", "x.cls").obs["class"].iloc[0] == "AML"
    assert join("#numeric\n#time\n0 1.5 3\n", "x.cls").obs["time"].tolist() == [0, 1.5, 3]
    with pytest.raises(ValueError, match="line 3: it labels 2 samples, but the data has 3"):
        join("2 2 1\n# ALL AML\n0 1\n", "x.cls")


def test_points_that_may_be_thousands_are_named(join):
    sheet = "sample;cells\na;1.250\nb;900\nc;30\n"
    with pytest.warns(ExprmapWarning, match="`decimal`"):
        join(sheet)
    assert join(sheet, decimal=",").obs["cells"].tolist() == [1250, 900, 30]


@pytest.mark.parametrize(
    ("in_data", "in_sheet"),
    [
        ("1-a,2 b", "X1.a,X2.b"),
        ("WT_1,KO_1", "wt-1,KO 1"),
        ("WT-1,KO-1", "WT\N{EN DASH}1,KO\N{NON-BREAKING HYPHEN}1"),
        ("7,8", "7.0,8.0"),
        ("/x/a_Aligned.sortedByCoord.out.bam,/x/b_Aligned.sortedByCoord.out.bam", "a,b"),
        ("a.markdup.sorted.bam,b.markdup.sorted.bam", "a,b"),
        ("GSM1_wt.CEL.gz,GSM12_ko.CEL.gz", "GSM1,GSM12"),
    ],
)
def test_names_as_pipelines_and_typists_change_them(join, in_data, in_sheet):
    first, second = in_sheet.split(",")
    obs = join(f"sample,n\n{second},20\n{first},10\n", data=f"gene,{in_data}\nA,1,2\n").obs
    assert obs["n"].tolist() == [10, 20]


def test_matched_controls_do_not_name_the_samples(join):
    rows = "b,a,1\nc,b,2\na,c,3\n"
    assert join("matched_normal,name,n\n" + rows).obs["n"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"'control' and 'library' .* could name the samples"):
        join("control,library,n\n" + rows)


def test_clinical_sheet_with_a_row_for_each_treatment(join):
    rows = "".join(f"{case},I,{kind}\n" for case in "abc" for kind in ("Radiation", "Drug"))
    obs = join("case_submitter_id,stage,treatment_type\n" + rows).obs
    assert obs.to_dict("list") == {"stage": ["I"] * 3}


def test_sheet_with_a_row_for_each_lane(join):
    obs = join("sample,fastq_1,group\na,a1.fq,x\na,a2.fq,x\nb,b.fq,y\nc,c.fq,y\n").obs
    assert obs.to_dict("list") == {"group": ["x", "y", "y"]}


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["TCGA.AA.0001.01A.11R", "TCGA.AA.0001.11A.11R"], ["TCGA-AA-0001"] * 2),
        (["TCGA-AA-0001-01A-11R", "TCGA-AA-0001-11A-11R"], ["TCGA-AA-0001-01", "TCGA-AA-0001-11"]),
        (["TCGA-AA-0001-01A", "TCGA-AA-0001-11A"], ["tcga-aa-0001"] * 2),
        (["GTEX-1117F-0226-SM-5GZZ7", "GTEX-111CU-1826-SM-5GZYN"], ["GTEX-1117F", "GTEX-111CU"]),
    ],
)
def test_sheet_of_patients_joins_to_their_samples(saved, names, keys):
    rows = "".join(f"{key},of {key},[Not Available]\n" for key in sorted(set(keys), reverse=True))
    table = saved(f"gene,{','.join(names)}\nA,1,2\n")
    obs = em.read(table, samples=saved(f"case,note,age\n{rows}", "sheet.csv")).obs
    assert obs["note"].tolist() == [f"of {key}" for key in keys]
    assert obs["age"].isna().all()


def test_null_is_a_genotype_among_text_and_missing_among_numbers(join):
    obs = join("sample,p53,dose\na,null,1\nb,wt,null\nc,null,2\n").obs
    assert obs["p53"].tolist() == ["null", "wt", "null"]
    assert obs["dose"].isna().tolist() == [False, True, False]


def test_none_among_doses_is_a_level_and_among_ages_is_missing(saved):
    table = saved("id,a,b,c,d,e,f\ng1,1,2,3,4,5,6\n", "table.csv")
    rows = "a,none,31\nb,none,None\nc,10,45\nd,10,52\ne,20,60\nf,20,71\n"
    obs = em.read(table, samples=saved("sample,dose,age\n" + rows, "sheet.csv")).obs
    assert obs["dose"].tolist() == ["none", "none", "10", "10", "20", "20"]
    assert obs["age"].sum() == 259
