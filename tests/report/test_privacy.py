"""What is made to be sent on names no person and no folder."""

import json
import re
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest

import exprmap as em
from exprmap.report._analysis import current
from exprmap.report._privacy import _scrubbed, private_columns
from tests.cli.test_run import exprmap
from tests.report.conftest import three_tissues

PEOPLE = ["Ann Abel", "Bo Birch", "Cy Crane", "Di Dunne"]


def thrice(*levels):
    return list(levels) * 3


def is_private(column):
    return private_columns(column.to_frame()) == [column.name]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("who", [f"Person {letter}" for letter in "abcdefghijkl"]),
        ("patient", thrice(*PEOPLE)),
        ("PatientName", thrice("A1", "B2")),
        ("wer", thrice(*PEOPLE)),
        ("operator", thrice(*PEOPLE[:2])),
        ("seen", thrice("Ian McKay", "Jan de Vries")),
        ("who", thrice("Abel", "Birch", "Crane", "O'Brien")),
        ("Nom", thrice("DUPONT", "LEFÈVRE", "MOREAU", "ROUX")),
        ("wer", thrice("müller", "schmidt", "weber") * 2),
        ("Arzt", thrice("müller", "schmidt")),
        ("кто", thrice("Иванов", "Петров", "Сидоров")),
        ("姓名", thrice("王伟", "李娜", "张敏")),
        ("who", thrice("abel_a", "birch_b", "control")),
        ("who", thrice("Abel J (P1)", "Birch J (P2)", "Crane J (P3)")),
        ("group", thrice("Abel", "Birch", "Crane", "Dunne")),
        ("group", thrice("abel", "birch", "crane", "dunne")),
        ("group", thrice("abel", "birch")),
        ("genotype", thrice("abel", "birch", "crane", "dunne")),
        ("group", thrice("White", "Brown", "Long", "Small")),
        ("who", thrice("white", "brown")),
        ("who", thrice("White", "Brown", "Long", "Small")),
        ("who", thrice("White", "Brown", "Long", "Okafor")),
        ("who", thrice("White", "control")),
        ("patient", thrice("White", "Brown", "Long", "Small")),
        ("group", thrice("abel_tumour", "abel_normal", "birch_tumour", "birch_normal")),
        ("group", ["control"] * 200 + thrice("abel", "birch", "crane")),
        ("area", thrice("LS1", "M13", "EH8", "B2")),
        ("area", thrice("M13", "B2")),
        ("region", thrice("LS1", "M13", "EH8") * 20),
        ("group", thrice("smith1", "jones2", "abel3")),
        ("patient", thrice("smith1", "smith2", "jones1", "jones2")),
        ("treatment", thrice("Abel", "Birch", "Crane", "Dunne", "control")),
        ("PLZ", [8001, 3012, 4051, 1204, 6900, 8400]),
        ("area", thrice("02139", "10027", "94110")),
        ("geb", thrice(9800, 15_000, 20_333)),
        ("geb", thrice(9800.25, 15_000.5, 20_333.75)),
        ("geb", thrice("1950-03", "1961-11")),
        ("histo", thrice("19/1023", "20/0087")),
        ("area", thrice("LS1 4AB", "M13 9PL")),
        ("block", thrice("H19-10234", "H20-00871")),
        ("born", thrice(9800, *range(15_000, 25_000, 2000))),
        ("Extracted_by", thrice("AA", "BB")),
        ("seen by", thrice("Dr Who", "Dr No")),
        ("extra", [None] * 10 + ["his wife rang", "ok"]),
        ("home", thrice("12 High St, Leeds", "3 Long Lane")),
        ("file", [10234, 993812, 4410021, 55102]),
        ("MRN", thrice(12, 17)),
        ("Fallnummer", thrice(7700012, 7700340, 7713377)),
        ("Nr", thrice("H7700012", "H7700340")),
        ("Geburtstag", thrice("14.03.1950", "02.11.1961")),
        ("scanned", thrice("2020-03-14T10:00", "2020-03-15T10:00")),
        ("scanned", thrice("Mar 14 2020", "15-Mar-20")),
        ("scanned", pd.to_datetime(thrice("2020-03-14", "2020-03-15"))),
        ("contact", thrice("a@example.org", "b@example.org")),
        ("folder", thrice("/home/me/run1", r"C:\Users\me\run2")),
        ("referring_physician", ["Okafor", "Lindqvist"] * 20),
        ("oncologist", ["Okafor", "Lindqvist"] * 20),
        ("RNA extracted by", ["anna", "tom"] * 20),
        ("treating doctor name", ["Okafor", "Lindqvist"] * 20),
        ("volunteer", ["Okafor", "Lindqvist"] * 20),
        ("farm", thrice("Okafor", "Lindqvist")),
        ("patient_group", thrice("Okafor", "Lindqvist")),
        ("region", thrice("Yorkshire", "Kent", "Devon")),
        ("state", thrice("Ohio", "Utah")),
        ("date of diagnosis", thrice("Mar 2020", "Apr 2021")),
        ("sampled", thrice("2020/03", "2021/04")),
        ("birth", thrice("14/03", "02/11")),
        ("lab_no", thrice("A12345", "A12399")),
        ("tissue_id", thrice("AB12", "CD34", "EF56")),
        ("cell_line", thrice("smith1", "jones2", "abel3", "birch4")),
        ("cell_line", thrice("PDX-448812", "PDX-102934", "PDX-77120", "PDX-99812")),
        ("Wohnort", thrice(*(f"{k} Long Lane, Town" for k in range(20)))),
    ],
)
def test_private_columns(heading, values):
    assert is_private(pd.Series(values, name=heading))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("source_name_ch1", thrice("Lung Adenocarcinoma", "Normal Lung")),
        ("tissue", [f"tissue of kind {k}" for k in range(26)] * 20),
        ("patient", thrice(*(f"P{k:02}" for k in range(20)))),
        ("donor", thrice(1, 2, 3)),
        ("celltype", ["N61311", "N052611", "N080611", "N061011"] * 2),
        ("age", [31, 45, 47, 52, 68, 70]),
        ("lib.size", [1293359, 1121757, 1036224, 1049253]),
        ("birth_weight", [3100, 2950, 3400, 4010]),
        ("dose", thrice("0.1-0.5", "1.5-2.5")),
        ("dose", thrice(10_000, 100_000)),
        ("genotype", thrice("wt", "snf2", "ago", "dicer")),
        ("cell_line", thrice("MCF7", "A549", "K562", "HEK293")),
        ("cell_line", thrice("HeLa", "HepG2", "MCF-7", "U2OS", "Jurkat")),
        ("strain", thrice("C57BL/6J", "DBA/2J", "BALB/c", "129S1")),
        ("genotype", thrice("Col-0", "abi1", "phyB", "cry1")),
        ("treatment", thrice("DMSO", "Cisplatin", "Olaparib", "Paclitaxel", "Imatinib")),
        ("treatment", thrice("siCtrl", "siMYC", "siTP53", "siKRAS")),
        ("treatment_group", thrice("drugA", "drugB")),
        ("time", thrice("baseline", "6h", "2d")),
        ("dose", thrice("0 uM", "1 uM", "10 uM")),
        ("region", thrice("cortex", "striatum", "cerebellum", "hippocampus")),
        ("group", thrice("knockdown", "control")),
        ("MOVexpr", thrice("low", "high", "normal")),
        ("dex", thrice("trt", "untrt")),
        ("t.os", [5205, 2224, 4253, 741, 1688]),
        ("treated", thrice(True, False)),
        ("group", ["a", "a", "b", "b"]),
    ],
)
def test_plain_columns(heading, values):
    assert not is_private(pd.Series(values, name=heading))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("site", thrice("Lung Tumour", "Lung Normal", "Colon Tumour")),
        ("group", thrice("Liver", "Lung", "Heart", "Brain")),
        ("where", thrice("Liver", "Lung", "Heart", "Brain")),
        ("what", thrice("Breast Cancer", "Healthy Donor")),
        ("lungs", thrice("asthma", "healthy")),
    ],
)
def test_words_under_a_vague_heading_are_shown_only_for_a_reason(heading, values):
    sheet = pd.DataFrame({heading: values})
    assert private_columns(sheet) == [heading]
    assert private_columns(
        sheet.assign(replicate=np.sort(np.resize(["r1", "r2", "r3"], len(sheet))))
    )
    assert private_columns(sheet.assign(pathologist=np.sort(np.resize([1, 2, 3], len(sheet)))))
    assert not private_columns(sheet, named=[heading])
    assert not private_columns(sheet.assign(donor=np.sort(np.resize([1, 2, 3], len(sheet)))))
    assert not private_columns(pd.concat([sheet] * 5))
    assert not private_columns(sheet.assign(tissue=values))


@pytest.mark.parametrize("patient", ["patient", "paciente"])
def test_what_stands_for_a_patient_is_private_under_any_heading(patient):
    telling = {
        "a": ["abel", "birch", "crane", "abel", "dunne"],
        "b": [8001, 3012, 4051, 1204, 6900],
        "c": ["19.1023", "19.2210", "20.0087", "20.0413", "21.0002"],
    }
    plain = {
        patient: ["P1", "P2", "P3", "P4", "P5"],
        "age": [31, 45, 47, 52, 68],
        "days": [120, 1460, 274, 5209, 1688],
        "plate": ["A", "B", "C", "D", "E"],
        "stage": ["early", "late", "early", "middle", "late"],
    }
    assert private_columns(pd.concat([pd.DataFrame(telling | plain)] * 20)) == [*telling]


def test_real_sheets_keep_their_covariates(reference_data):
    hidden = set()
    expected = json.loads((reference_data / "studies/expected.json").read_text())
    for file in [
        *reference_data.glob("studies/*_samples.tsv"),
        *reference_data.glob("clinical/*_samples.tsv"),
    ]:
        sheet = pd.read_table(file, index_col=0)
        labels = np.ravel(expected.get(file.name.removesuffix("_samples.tsv"), {}).get("label"))
        hidden |= {name for name in private_columns(sheet, labels) if not sheet[name].is_unique}
    assert hidden == {"date", "Model"}


def test_values_and_folders_are_replaced_alone_and_in_quotes():
    scrub = partial(_scrubbed, swaps={"Ann Abel": "#1"})
    assert scrub("Ann Abel") == "#1"
    assert scrub("The patient's 'Ann Abel' and 'x'.") == "The patient's '#1' and 'x'."
    assert scrub('{"call": "f(\'/home/me/a.gmt\')"}') == '{"call": "f(\'a.gmt\')"}'
    assert scrub(repr(r"C:\Users\me\a.gmt")) == "'a.gmt'"
    assert scrub("'CD4/CD8' is 1/2") == "'CD4/CD8' is 1/2"


def test_nothing_private_is_in_what_is_sent_on(tmp_path, capsys, no_figures):
    home = tmp_path / "my_login"
    home.mkdir()
    adata = three_tissues()[1:13].copy()
    adata.X[11] = adata.X[8]
    adata.obs_names = [f"{home}/{name}/aligned.bam" for name in adata.obs_names]
    adata.obs["patient"] = np.repeat(PEOPLE, 3)
    adata.obs["scanned"] = ["2020-03-14", "2020-04-15"] * 6
    adata.obs["MRN"] = [f"MRN7700{k:02}" for k in range(12)]
    adata.obs["barcode"] = [f"tube-{k}" for k in range(12)]
    em.write(adata, home / "data.h5ad")
    (home / "sets.gmt").write_text("a\t\t" + "\t".join(adata.var["symbol"][:20]) + "\n")
    options = ["--label", "tissue", "--show", "barcode", "--gene-sets", home / "sets.gmt"]
    options += ["--exclude", adata.obs_names[0]]
    out = tmp_path / "out"
    assert exprmap("run", home / "data.h5ad", *options, "-o", out) == 0

    console = capsys.readouterr().err
    assert "dates: 'MRN'. To show one, name it with --show." in console
    assert "dates: 'patient', 'scanned'." in console
    result = anndata.read_h5ad(out / "result.h5ad")
    result.write_h5ad(out / "result.h5ad", compression=None)
    for file in (path for path in out.rglob("*.*") if path.name != "samples.tsv"):
        for secret in ("my_login", "MRN77", "2020-0", *PEOPLE):
            assert secret.encode() not in file.read_bytes(), (file.name, secret)
    page = (out / "report.html").read_text()
    assert "tube-3" in page
    assert "s12/aligned.bam" in page
    assert result.obs["patient"].tolist() == np.repeat(["#1", "#2", "#3", "#4"], 3).tolist()
    assert current(result).adata is result
    assert pd.read_table(out / "samples.tsv")["MRN"].tolist() == adata.obs["MRN"].tolist()


@pytest.mark.parametrize(
    ("values", "hidden"),
    [
        (["LS1", "M13", "EH8", "B2"], ["other"]),
        (["smith1", "jones2", "abel3", "birch4"], ["other"]),
        (["T01", "T02", "T03", "T04"], []),
    ],
)
def test_codes_with_prefixes_of_their_own_undo_the_coding_of_patients(values, hidden):
    sheet = pd.DataFrame({"patient": thrice("P1", "P2", "P3", "P4"), "other": thrice(*values)})
    assert private_columns(sheet) == hidden


def test_surnames_take_part_in_the_analysis_under_codes(tmp_path, no_figures):
    adata = three_tissues()[1:13].copy()
    adata.obs["group"] = np.repeat(["whitlock", "birchall", "Wu", "dunne"], 3)
    adata.obs["virus"] = ["none", "hrv"] * 6
    out = em.report.save(em.report.analyze(adata, "tissue", block="group"), tmp_path).parent
    result = anndata.read_h5ad(out / "result.h5ad")
    assert result.obs["group"].tolist() == np.repeat(["#1", "#2", "#3", "#4"], 3).tolist()
    assert result.obs["virus"].tolist() == ["none", "#1"] * 6
    assert "group" in result.uns["design"]["formula"]
    for file in (out / "report.html", out / "findings.json", *out.glob("tables/*")):
        assert not re.search(r"whitlock|birchall|dunne|['\"\t]Wu['\"\t]", file.read_text()), (
            file.name
        )
