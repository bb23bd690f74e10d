import json
import signal
import time
from pathlib import Path

import anndata
import pandas as pd
import pytest

import exprmap as em
from exprmap.cli import main
from exprmap.cli._run import _loading
from tests.report.conftest import no_figures, three_tissues  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_figures")

INPUTS = Path(__file__).parents[1] / "inputs"


def exprmap(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


def test_lung_cohort_end_to_end(reference_data, tmp_path, capsys):
    data, sheet = (
        reference_data / "cohorts" / name for name in ("lung.tsv.gz", "lung_samples.tsv")
    )
    assert exprmap("run", data, "--samples", sheet, "--label", "tissue", "-o", tmp_path) == 0
    result = anndata.read_h5ad(tmp_path / "result.h5ad")
    assert result.obs["minigroup"].value_counts().tolist() == [24, 23, 14, 13, 10, 7, 7, 4, 3, 2]
    assert result.uns["purity"]["misjudged"] == 4
    assert result.uns["ssp"]["params"]["engine"] == "exact"
    printed = capsys.readouterr()
    for finding in json.loads((tmp_path / "findings.json").read_text()):
        for text in (finding["headline"], finding["detail"], finding["advice"]):
            assert text in " ".join(printed.out.split())
    assert "2 clusters" in printed.out
    code = "em.read('lung.tsv.gz', samples='lung_samples.tsv')"
    assert result.uns["report"]["loading"] == code


def test_six_samples_of_counts(reference_data, tmp_path, capsys):
    assert exprmap("run", reference_data / "formats" / "featureCounts.txt", "-o", tmp_path) == 0
    assert "counts" in capsys.readouterr().out
    assert "logcounts" in anndata.read_h5ad(tmp_path / "result.h5ad").layers


def test_notices_name_flags_and_not_arguments(reference_data, tmp_path, capsys):
    assert exprmap("convert", reference_data / "quants" / "kallisto", tmp_path / "a.h5ad") == 0
    assert "--tx2gene" in capsys.readouterr().err


def test_a_flat_sample_is_named_and_left_out(tmp_path, capsys):
    assert exprmap("run", INPUTS / "flat_sample.csv", "--workflow", "jia2018", "-o", tmp_path) == 0
    assert "'blank'" in "".join(capsys.readouterr())
    groups = pd.read_table(tmp_path / "samples.tsv", index_col=0)["minigroup"]
    assert groups.fillna(0).to_dict() == {"a": 1, "b": 1, "c": 2, "blank": 0, "e": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv"),
        ([INPUTS / "stray_text.csv"], "5..5"),
        ([INPUTS / "short_header.tsv"], "at least 4 samples"),
        ([INPUTS / "markup.csv", "--label", "tissue"], "no column 'tissue'"),
        ([INPUTS / "markup.csv", "--restarts", "0"], "--restarts must be"),
        ([INPUTS / "markup.csv", "--grid", "big"], "--grid must be"),
    ],
)
def test_a_mistake_gets_one_line_and_no_files(arguments, message, tmp_path, capsys):
    assert exprmap("run", *arguments, "-o", tmp_path / "out") == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert not list(tmp_path.iterdir())


@pytest.fixture
def table(tmp_path):
    em.write(three_tissues()[1:7].copy(), path := tmp_path / "data.h5ad")
    return path


def test_several_labels_and_an_earlier_result(table, tmp_path, capsys):
    out, labels = tmp_path / "out", ["--label", "tissue", "--label", "age"]
    assert exprmap("run", table, *labels, "-o", out) == 0
    ids = {finding["id"] for finding in json.loads((out / "findings.json").read_text())}
    assert ids >= {"label:tissue", "label:age"}
    assert exprmap("run", table, "-o", out) == 1
    assert "--force" in capsys.readouterr().err
    assert (out / "tables" / "outliers.tsv").exists()
    assert exprmap("run", table, "-o", out, "--force") == 0
    assert not (out / "tables" / "outliers.tsv").exists()


def test_not_even_force_replaces_or_removes_the_users_files(table, tmp_path, capsys):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "outliers.tsv").write_text("mine")
    (tmp_path / "genes.tsv").write_text("mine")
    assert exprmap("run", table, "-o", tmp_path, "--force") == 1
    assert "genes.tsv" in capsys.readouterr().err
    assert (tmp_path / "genes.tsv").read_text() == "mine"
    (tmp_path / "genes.tsv").unlink()
    assert exprmap("run", table, "-o", tmp_path, "--force") == 0
    assert (tmp_path / "tables" / "outliers.tsv").read_text() == "mine"


def test_not_even_force_replaces_an_input(table, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    out = tmp_path / "p"
    assert exprmap("run", table, "-o", out) == 0
    before = (out / "samples.tsv").read_bytes()
    assert exprmap("run", table, "--samples=~/p/samples.tsv", "-o", out, "--force") == 1
    assert "input" in capsys.readouterr().err.splitlines()[-1]
    assert (out / "samples.tsv").read_bytes() == before


def test_the_code_names_files_without_their_folders(tmp_path):
    files = [tmp_path / name / "quant.sf" for name in "ab"]
    for file in files:
        file.parent.mkdir()
        file.touch()
    code = _loading([str(file) for file in files], {"tx2gene": str(tmp_path / "t.gtf")})
    assert code == "em.read(['a/quant.sf', 'b/quant.sf'], tx2gene='t.gtf')"
    assert _loading("GDS507", {}) == "em.datasets.load('GDS507')"


def test_a_10x_folder_is_no_place_for_its_results(tmp_path, capsys):
    (tmp_path / "matrix.mtx").write_text(
        "%%MatrixMarket matrix coordinate integer general\n1 1 0\n"
    )
    (tmp_path / "genes.tsv").write_text("g\tG\n")
    (tmp_path / "barcodes.tsv").write_text("c\n")
    assert exprmap("run", tmp_path, "-o", tmp_path, "--force") == 1
    assert "input" in capsys.readouterr().err
    assert (tmp_path / "genes.tsv").read_text() == "g\tG\n"


class StoppedWhileFinalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    "stop", [lambda: signal.raise_signal(signal.SIGTERM), StoppedWhileFinalised]
)
def test_a_request_to_stop_ends_the_run_quietly(stop, tmp_path, capsys, monkeypatch):
    def long_work(*_, **__):
        stop()
        for _ in range(1000):
            time.sleep(0.01)
        pytest.fail("The run went on.")

    monkeypatch.setattr("exprmap.report.analyze", long_work)
    assert exprmap("demo", "-o", tmp_path / "out") == 130
    assert "Traceback" not in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_figures_can_be_skipped(tmp_path, capsys):
    assert exprmap("run", INPUTS / "flat_sample.csv", "--no-figures", "-o", tmp_path) == 0
    assert "'blank'" in capsys.readouterr().out
    assert not (tmp_path / "figures").exists()
    assert "<img" not in (tmp_path / "report.html").read_text().partition("<script")[0]
    assert list(tmp_path.glob("tables/*.tsv"))


def test_small_studies_with_the_same_sample_names_get_a_remedy(tmp_path, capsys):
    tables = [tmp_path / "a.tsv", tmp_path / "b.tsv"]
    for path in tables:
        three_tissues()[:4].to_df().T.to_csv(path, sep="\t")
    assert exprmap("run", *tables, "-o", tmp_path / "out") == 1
    assert "give --samples once for each file" in " ".join(capsys.readouterr().err.split())
