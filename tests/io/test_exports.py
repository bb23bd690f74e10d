"""Tables as programs and service providers export them."""

import numpy as np
import pandas as pd
import pytest

import exprmap as em
from exprmap import ExprmapWarning

pytestmark = pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")


@pytest.fixture
def folder(inputs):
    return inputs / "reading"


@pytest.mark.parametrize(
    ("name", "options", "shape", "first_gene"),
    [
        ("counters_twice.tsv", {}, (4, 60), None),
        ("samples_in_rows.csv", {"genes_in": "columns"}, (30, 24), "2-Hydroxyfooate"),
        ("row_number_as_gene.csv", {"genes_in": "columns"}, (30, 24), "2-Hydroxyfooate"),
        ("npx_wide.xlsx", {"genes_in": "columns", "header": 4}, (20, 24), "PRT0"),
        ("npx_wide.xlsx", {"genes_in": "columns", "header": 6}, (20, 24), "OID90000"),
        ("nanostring_table.tsv", {}, (6, 40), "Tgt0"),
        ("nanostring_table.tsv", {"keep_controls": True}, (6, 54), "POS_A(128)"),
        ("stray_cell.xlsx", {}, (6, 40), "Gy0"),
        ("annotation_block.xlsx", {"header": 9}, (8, 40), "compound 0"),
    ],
)
def test_only_samples_and_genes_are_read(folder, name, options, shape, first_gene):
    adata = em.read(folder / name, **options)
    assert adata.shape == shape
    assert first_gene in (None, adata.var_names[0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("samples_in_rows.csv", {}, "transposed.*`genes_in`"),
        ("npx_wide.xlsx", {"header": 6}, "transposed.*`genes_in`"),
        ("limma_results.tsv", {}, "table of test results"),
        ("short_heading_trailing_tab.tsv", {}, "(?s)Give each column a heading.*2: '1', 'Gx0'"),
        ("annotation_block.xlsx", {}, "(?s)The first lines.*`header`"),
        ("workbench_mwtab.txt", {}, "mwTab"),
        ("panel.adat", {}, "ADAT"),
    ],
)
def test_refusals_name_the_cause_or_the_remedy(folder, name, options, message):
    with pytest.raises(ValueError, match=message):
        em.read(folder / name, **options)


def test_text_that_is_no_table_is_shown_and_not_called_damaged(saved):
    with pytest.raises(ValueError, match=r"(?s)1: 'id', 'a', 'b'.*`sep`") as error:
        em.read(saved("id\ta\tb\nx\t1\t2\ny\t3\nz\t4\t5\nw\t6\t7\n"))
    assert "cut short" not in str(error.value)


def test_a_stray_cell_is_named_by_its_line(folder):
    with pytest.warns(ExprmapWarning, match="line 7: column 10"):
        em.read(folder / "stray_cell.xlsx")


def test_a_sheet_may_have_the_starts_of_the_names(folder):
    adata = em.read(folder / "longer_names.tsv", samples=folder / "longer_names_sheet.csv")
    assert adata.obs["group"].tolist() == list("aaabbb")


def test_a_sheet_is_not_joined_by_a_word_inside_the_names(folder):
    sheet = pd.DataFrame({"sample": [f"S{n}" for n in range(1, 7)], "group": list("aaabbb")})
    with pytest.raises(ValueError, match="Add a column"):
        em.read(folder / "longer_names.tsv", samples=sheet)


def test_data_and_sheet_in_one_workbook(folder):
    path = folder / "data_and_sheet.xlsx"
    assert em.read(path, worksheet="counts", samples=path).obs["Group"].tolist() == list("ababab")


def test_a_measurements_variance_is_no_sample(saved):
    ends = ("count", "count_variance", "count_dispersion_var")
    headings = ["gene", *(f"{sample}_{end}" for sample in ("s1", "s2") for end in ends)]
    adata = em.read(saved(",".join(headings) + "\na,1,2,3,4,5,6\nb,7,8,9,3,2,1\n"))
    assert adata.to_df().to_dict("index") == {
        "s1_count": {"a": 1, "b": 7},
        "s2_count": {"a": 4, "b": 3},
    }


def maxquant(saved, headings, values):
    table = pd.DataFrame(dict.fromkeys(headings, values))
    table.insert(0, "Protein IDs", ["P1", "REV__P2", "CON__P3", "P4"])
    table["Reverse"], table["Potential contaminant"] = ["", "+", "", ""], ["", "", "+", ""]
    return em.read(saved(table.to_csv(sep="\t", index=False)))


def test_maxquant_loses_its_totals_decoys_and_contaminants(saved):
    headings = [f"Reporter intensity corrected {end}" for end in ("1", "2", "1 A", "2 A")]
    adata = maxquant(saved, headings, [1000, 2000, 3000, 4000])
    assert list(adata.obs_names) == headings[2:]
    assert list(adata.var_names) == ["P1", "P4"]
    assert (adata.uns["source"]["program"], adata.uns["source"]["kind"]) == ("MaxQuant", "linear")


@pytest.mark.parametrize("seed", range(4))
def test_maxquant_is_read_alike_in_any_order_of_columns(saved, seed):
    table = pd.DataFrame(
        {
            "Protein IDs": ["P1;P5", "P2", "P3"],
            "Majority protein IDs": ["P1", "P2", "P3"],
            "Peptide IDs": ["1;2", "3", "4;5"],
            "Best MS/MS": ["11;12", "13", "14"],
            "id": [0, 1, 2],
            "Intensity": [900, 800, 700],
            "LFQ intensity A": [100, 200, 300],
            "LFQ intensity B": [400, 500, 600],
        }
    )
    shuffled = table.sample(frac=1, axis=1, random_state=seed)
    adata = em.read(saved(shuffled.to_csv(sep="\t", index=False)))
    expected = table.set_index("Protein IDs").filter(like="LFQ")
    assert adata.to_df().T.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("measure", "values", "kind", "ratios"),
    [
        ("Ratio H/L normalized", [0.5, 1, 1, 2], "linear", True),
        ("Ratio H/L normalized", np.log2([0.5, 1, 1, 2]), None, None),
        ("LFQ intensity", [21.5, 25, 28, 30], None, None),
    ],
)
def test_a_programs_kind_of_values_holds_unless_they_were_logged(
    saved, measure, values, kind, ratios
):
    source = maxquant(saved, [f"{measure} A", f"{measure} B"], values).uns["source"]
    assert (source.get("kind"), source.get("ratios")) == (kind, ratios)


@pytest.mark.parametrize(("value", "kind"), [("500", "counts"), ("500.25", None)])
def test_feature_counts_are_counts_unless_they_were_normalised(saved, value, kind):
    text = f"Geneid,Chr,Start,End,Strand,Length,a,b\ng1,1,1,9,+,9,{value},7\ng2,1,1,9,+,9,3,4\n"
    source = em.read(saved(text)).uns["source"]
    assert (source["program"], source.get("kind")) == ("featureCounts", kind)
