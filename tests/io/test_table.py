import bz2
import gzip
import lzma
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exprmap as em
from exprmap import ExprmapWarning

CLEAN = "gene,Length,ctrl Ä,b,c\nTP53,2579,1.5,-2.25,1234.5\nEGFR,900,4,,6\nMYC,77,0.125,8,9\n"
VALUES = [[1.5, 4, 0.125], [-2.25, np.nan, 8], [1234.5, 6, 9]]
TABS = CLEAN.replace(",", "\t")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(adata):
    assert list(adata.obs_names) == ["ctrl Ä", "b", "c"]
    assert list(adata.var_names) == ["TP53", "EGFR", "MYC"]
    assert adata.var.to_dict("list") == {"Length": [2579, 900, 77]}
    assert adata.X.dtype == np.float64
    assert_array_equal(adata.X, VALUES)


SAVED_AS = {
    "clean": CLEAN,
    "tabs": TABS,
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace("ctrl Ä", '"ctrl Ä"').replace(",", "   "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()
    ),
    "points between thousands": GERMAN.replace("1234,5", "1.234,5").replace("2579", "2.579"),
    "spaces between thousands": GERMAN.replace("1234,5", "1\xa0234,5"),
    "commas between thousands": TABS.replace("1234.5", "1,234.5").replace("2579", "2,579"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "split accent": CLEAN.replace("Ä", "A\N{COMBINING DIAERESIS}"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the headings": CLEAN.replace("\n", ",\n").replace("c,\n", "c\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "title": "Liver, second run\n\n" + TABS,
    "padded title": "Liver,,,,\nExported,2024-03-01,,,\n,,,,\n" + CLEAN,
    "comments": "# made by a, b, c, d, e\n" + CLEAN.replace("MYC", "# checked\nMYC"),
    "commented headings": "#" + TABS,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "R's short header": TABS.removeprefix("gene\t"),
    "empty corner": CLEAN.removeprefix("gene"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "rule below the headings": CLEAN.replace("TP53", ",-,-,-,-\nTP53"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_any_way_of_saving_gives_the_same_table(saved, form):
    assert_clean(em.read(saved(SAVED_AS[form])))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_usual_encodings_need_no_option(saved, encoding):
    assert_clean(em.read(saved(TABS, encoding=encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_may_come_late(saved, encoding):
    text = "gene,a,b\n" + "".join(f"gene{n:040},1,2\n" for n in range(12_000)) + "µ,3,4\n"
    assert em.read(saved(text, encoding=encoding)).var_names[-1] == "µ"


def test_other_encodings_are_an_option_that_the_notice_names(saved, notices):
    path = saved("gene,печень,b\nTP53,1,2\n", encoding="cp1251")
    em.read(path)
    assert "such as 'ïå÷åíü'. If that looks wrong, set `encoding`" in notices[0]
    assert em.read(path, encoding="cp1251").obs_names[0] == "печень"
    with pytest.raises(ValueError, match=r"line 1: this is not utf-8"):
        em.read(path, encoding="utf-8")


def test_only_windows_text_gets_the_notice(saved, notices):
    em.read(saved(CLEAN, encoding="cp1252"))
    em.read(saved(CLEAN))
    assert sum("Western European" in notice for notice in notices) == 1


def test_text_is_never_held_whole(saved):
    path = saved(gzip.compress(b"gene\ta\tb\nA\t1\t2\n" + b" \n" * 10**7 + b"B\t3\t4\n", 1))
    tracemalloc.start()
    try:
        assert em.read(path).X.tolist() == [[1, 3], [2, 4]]
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["uneven_series_matrix.txt", "two_subset_types.soft", "panel.txt"])
def test_wrong_checksum_is_noticed(inputs, saved, name):
    content = bytearray(gzip.compress((inputs / name).read_bytes()))
    content[-6] ^= 1
    with pytest.raises(ValueError, match="cut short or damaged"):
        em.read(saved(content))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_found_from_the_content(saved, module):
    assert_clean(em.read(saved(module.compress(CLEAN.encode()))))


def test_identifiers_stay_text(inputs):
    adata = em.read(inputs / "numeric_names.csv")
    assert list(adata.obs_names) == ["0", "6", "24"]
    assert list(adata.var_names) == ["7157", "001", "672"]
    adata = em.read(inputs / "gene_called_nan.tsv")
    assert list(adata.var_names) == ["nan", "NA", "Act5C"]
    assert np.isnan(adata.X).sum() == 2


def test_short_header_german_and_flat_files(inputs):
    assert em.read(inputs / "short_header.tsv").to_df().T.to_dict("list") == {
        "a": [1, 4],
        "b": [2, 5],
        "c": [3, 6],
    }
    german = em.read(inputs / "excel_german.csv")
    assert (german.shape, german.obs_names[0]) == ((3, 2), "Probe Ä")
    assert german.to_df()["TP53"].tolist() == [1.5, 2.25, 3]
    assert not em.read(inputs / "flat_sample.csv")["blank"].X.any()


def test_annotation_is_set_aside_and_dates_are_named(inputs, notices):
    with pytest.warns(ExprmapWarning, match="dates: '1-Mar'"):
        adata = em.read(inputs / "annotated.tsv")
    assert list(adata.obs_names) == ["s1", "s2", "s3"]
    assert list(adata.var) == ["symbol", "EntrezID", "Length"]
    assert "'symbol', 'EntrezID', 'Length'" in notices[0]
    assert "3 samples x 3 genes" in notices[1]


def test_stray_text_never_turns_a_sample_into_annotation(inputs):
    with pytest.raises(ValueError, match=r"line 3: gene 'EGFR', sample 'b' has '5\.\.5'"):
        em.read(inputs / "stray_text.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,a,b\nA,1,n.d.\nB,2,n.d.\nC,3,4\n", r"line 2: .*'n\.d\.'"),
        ("gene,a,b\nA,1,5 mg\nB,2,6 mg\n", "line 2: .*'5 mg'"),
        ("gene,a,b\nA,1,#DIV/0!\nB,2,#DIV/0!\n", "line 2: .*'#DIV/0!'"),
        ("gene,a,b\nA,1,1_000\nB,2,3\n", "line 2: .*'1_000'"),
        ("gene,a,b\nA,1,10³\nB,2,3\n", "line 2: .*'10³'"),
        ("gene,a,b\nA,1,³\nB,2,3\n", "line 2: .*'³'"),
        ("gene,a,b\nA,1,NaN(lost)\nB,2,3\n", "line 2: .*'NaN.lost.'"),
        ("gene;a;b\nA;1,234;12\nB;5;7\n", "line 2: .*fraction or thousands"),
        ("gene;a;b\nA;1.234;12\nB;5;7\n", "line 2: .*fraction or thousands"),
        ("gene;a;b\nA;1.5;2.5\nB;5,5;7\n", "line 3: .*'5,5'.*`decimal`"),
        ("gene,a,b\nA,1,5,2,5\nB,3,5,4,5\n", "line 2: .*5 cells in place of 3"),
        ("gene,a\nA,1,5\nB,3,5\n", "line 1: .*heading is missing"),
        ("gene,a,b\nA,1,2\nB,3\nC,4,5\n", "line 3: .*2 cells in place of 3"),
        ("gene\ta\tb\nA\t1\t2\nB\t3\t4\t5\nC\t1\t2\n", "line 3: .*4 cells"),
        ("gene,a,,c\nA,1,2,3\nB,4,5,6\n", "line 1: column 3 .* no heading"),
        ("TP53,10,0,33\nEGFR,5,7,1\nMYC,1,2,3\n", "line 1: .*no headings"),
        ("a,b,c\n1.5,2,3\n4.5,5,6\n", "line 1: no column names the genes"),
        ("a,b,c\n10,2,3\n5,5,6\n", "line 1: no column names the genes"),
        ("gene,a,b\n,1,2\n,3,5\n", "line 1: column 1 should hold names"),
        ('gene,a,b\n"A,1,2\nB,3,4\nC",5,6\n', "line 2: a quotation mark"),
        ("x,a,b\ny,c,d\nA,1,2\nB,3,4\n", "line 1: .*Set `header`"),
        ("gene,a,b\n", "line 1: .*no rows"),
        ("TP53\nEGFR\nMYC\n", "only one column"),
        ("sample,tissue\na,liver\nb,lung\n", "no column holds measurements"),
        ("<!DOCTYPE html>\n<html>1,2</html>", "line 1: this is a web page"),
        ("\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not text"),
        ("", "line 1: the file is empty"),
        (" \n\n", "line 1: the file is empty"),
    ],
)
def test_doubtful_or_broken_tables_are_refused(saved, text, message):
    with pytest.raises(ValueError, match=f"^'data.txt'.*{message}"):
        em.read(saved(text))


def test_options_settle_the_doubts(saved):
    path = saved("gene;a;b\nA;1,234;12\nB;n.d.;-999\n")
    assert_array_equal(
        em.read(path, decimal=",", missing=["n.d.", "-999"]).X, [[1.234, np.nan], [12, np.nan]]
    )
    assert em.read(path, decimal=".", missing="n.d.").X[0, 0] == 1234
    assert list(em.read(saved("t0,5,1\nA,1,2\n"), header=1).obs_names) == ["5", "1"]
    path = saved("gene:score:mean:b\nA:1:2:3\n")
    assert list(em.read(path, sep=":", annotation="score").obs_names) == ["b"]
    assert list(em.read(path, sep=":", value_columns=["mean", "b"]).var) == ["score"]
    with pytest.raises(ValueError, match="Did you mean 'score'"):
        em.read(path, sep=":", annotation="scor")
    with pytest.raises(ValueError, match="`worksheet` does not apply"):
        em.read(path, worksheet="x")


def test_late_comma_among_whole_numbers_is_in_doubt(saved):
    text = "gene;a;b\n" + "g;1;2\n" * 20_000 + "last;1,234;2\n"
    with pytest.raises(ValueError, match=r"line 20002: .*fraction or thousands"):
        em.read(saved(text))


def test_columns_that_start_empty_are_judged_whole(saved):
    text = "gene,a,late,remark,b\n" + "g,1,,,2\n" * 11_000 + "last,3,4,odd,5\n"
    adata = em.read(saved(text))
    assert adata.to_df()["last"].to_dict() == {"a": 3, "late": 4, "b": 5}
    assert adata.var["remark"].iloc[-1] == "odd"


def test_numbers_among_the_annotation_are_pointed_out(saved):
    with pytest.warns(ExprmapWarning, match="'score' stand among the annotation"):
        em.read(saved("gene,score,about,a,b,c\nA,1,kinase,1,2,3\n"))


def test_gene_with_text_and_no_values_is_still_a_gene(saved):
    adata = em.read(saved("id,symbol,description,a\np1,TP53,kinase,NA\np2,MYC,factor,2\n"))
    assert list(adata.var_names) == ["p1", "p2"]


@pytest.mark.parametrize(
    "last", ["Total,3556,5.625,5.75,1249.5", ",,5.625,5.75,1249.5", "__no_feature,,1,2,3"]
)
def test_summary_rows_are_left_out(saved, last):
    with pytest.warns(ExprmapWarning, match="line 5: left out"):
        assert_clean(em.read(saved(CLEAN + last)))


@pytest.mark.parametrize(
    "text",
    [
        "group,,x,x,y\n" + CLEAN,
        CLEAN.replace("TP53", "group,,x,x,y\nTP53"),
        "group,x,x,y\n" + "gene,0h,6h,24h\nA,1,2,3\n",
    ],
)
def test_rows_of_text_describe_the_samples(saved, text):
    with pytest.warns(ExprmapWarning, match="kept as sample annotation"):
        adata = em.read(saved(text))
    assert adata.obs["group"].tolist() == ["x", "x", "y"]
    assert adata.var_names[0] in ("TP53", "A")


def test_repeated_ids_are_kept_apart(saved):
    adata = em.read(saved("gene,a,b\nA,1,2\nA,3,4\nA-1,5,6\nA,7,8\n"))
    assert list(adata.var_names) == ["A", "A-2", "A-1", "A-3"]
    assert adata.var["original_id"].tolist() == ["A", "A", "A-1", "A"]
    with pytest.warns(ExprmapWarning, match="repeats 1 sample name"):
        assert list(em.read(saved("gene,a,a\nA,1,2\n")).obs_names) == ["a", "a-1"]


def test_quotes_in_text(saved):
    adata = em.read(saved('gene,note,a\nA,"two\nlines, ""quoted""",1\nB,x,2\n'))
    assert adata.var["note"].tolist() == ['two\nlines, "quoted"', "x"]
    adata = em.read(saved('gene\tnote\ta\nA\t"open\t1\nB\tx\t2\nC\t3 prime"\t3\n'))
    assert adata.X.tolist() == [[1, 2, 3]]


def test_genes_in_columns(saved):
    adata = em.read(
        saved("sample,tissue,age,GC,MAX\ns1,liver,61,1,2\ns2,lung,48,3,4\n"), genes_in="columns"
    )
    assert adata.to_df().to_dict("list") == {"GC": [1, 3], "MAX": [2, 4]}
    assert adata.obs.to_dict("list") == {"tissue": ["liver", "lung"], "age": [61, 48]}


def test_alignment_paths_shrink_to_what_differs(saved):
    adata = em.read(saved("Geneid\tLength\t/x/s1/Aligned.bam\t/x/s2/Aligned.bam\nA\t9\t1\t2\n"))
    assert list(adata.obs_names) == ["s1", "s2"]
    assert adata.obs["path"].iloc[0] == "/x/s1/Aligned.bam"


def test_cluster_weights_are_no_measurements(saved):
    adata = em.read(
        saved("YORF\tNAME\tGWEIGHT\ta\tb\nEWEIGHT\t\t\t1\t0.5\nY1\tkinase\t1\t2\t3\n", "x.pcl")
    )
    assert adata.X.tolist() == [[2], [3]]
    assert adata.obs["EWEIGHT"].tolist() == [1, 0.5]


def test_long_rows_are_exact_and_checked(saved):
    values = np.random.default_rng(0).lognormal(0, 9, (400, 300))
    values[350, 7] = np.nan
    lines = ["gene,symbol," + ",".join(f"s{n}" for n in range(300))]
    lines += [
        f"g{n},x," + ",".join(map(repr, row)).replace("nan", "")
        for n, row in enumerate(values.tolist())
    ]
    assert_array_equal(em.read(saved("\n".join(lines))).X, values.T)
    for ending, message in ((",1", "303 cells"), ("x", "sample 's299'"), ("#1", "sample 's299'")):
        with pytest.raises(ValueError, match=f"line 401: .*{message}"):
            em.read(saved("\n".join(lines) + ending))


def test_infinite_values_and_empty_samples_are_named(saved):
    with pytest.warns(ExprmapWarning, match="infinite values.*'B'"):
        em.read(saved("gene,a,b\nA,1,2\nB,-Inf,3\n"))
    with pytest.warns(ExprmapWarning, match="no values for the samples 'b'"):
        em.read(saved("gene,a,b\nA,1,NA\nB,2,NA\n"))


def test_test_statistics_are_no_samples(saved):
    adata = em.read(saved(",logFC,t,P.Value,adj.P.Val,B,a,b\nTP53,1,2,0.1,0.2,3,5,6\n"))
    assert list(adata.obs_names) == ["a", "b"]


def test_headings_that_could_be_samples_are_pointed_out(saved):
    with pytest.warns(ExprmapWarning, match="'Start', 'End' for annotation.*`value_columns`"):
        em.read(saved("gene,Start,6h,End\nA,1,2,3\n"))
    assert em.read(saved("gene,Chr,Start,End,a\nA,1,2,3,4\n")).shape == (1, 1)


def test_numeric_facts_about_samples_are_no_genes(saved):
    with pytest.warns(ExprmapWarning, match="holds no measurements.*'batch 1 2'"):
        adata = em.read(saved("gene,a,b\nbatch,1,2\nage-1,3,4\nB,5,6\n"))
    assert (list(adata.var_names), adata.obs["batch"].tolist()) == (["age-1", "B"], [1, 2])


def test_wide_table_of_samples_looks_transposed(saved):
    with pytest.warns(ExprmapWarning, match="looks transposed"):
        em.read(saved("sample,TP53,MYC,KRAS\ns1,1,2,3\n"))


def test_quoted_line_break_is_part_of_its_cell(inputs):
    adata = em.read(inputs / "newline_in_cell.csv")
    assert adata.shape == (4, 5)
    assert adata.var["description"].iloc[0] == "tumor protein\nsecond line"


def test_a_column_headed_gene_gives_the_symbols_unless_it_holds_ids(saved):
    text = "Protein,Gene,a,b\nP04637,{},1,2\nP60709,{},3,5\nP00533,{},4,4\n"
    adata = em.read(saved(text.format("TP53", "ACTB;ACTG1", "PIP2;1")))
    assert em.pp.collapse_probes(adata).var_names.tolist() == ["TP53", "PIP2;1"]
    assert em.get.heatmap(adata, ["ACTG1"], layer="X")["gene"].unique().tolist() == ["P60709"]
    assert "symbol" not in em.read(saved(text.format(*(f"ENSG{n:011}" for n in range(3))))).var
