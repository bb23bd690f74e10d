import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import exprmap as em
from exprmap._utils.messages import progress_to
from exprmap.datasets import _geo

INPUTS = Path(__file__).parents[1] / "inputs"
DATA_SET = gzip.compress((INPUTS / "two_subset_types.soft").read_bytes())
SERIES = gzip.compress(
    b"!Sample_platform_id\tGPL570\tGPL570\tGPL570\n"
    + (INPUTS / "uneven_series_matrix.txt").read_bytes()
)
TABLE = b"!platform_table_begin\nID\tGene symbol\np2\tMYC\np1\tTP53\n!platform_table_end\n"
DATA_SET_URL = "/geo/datasets/GDS3nnn/GDS3257/soft/GDS3257.soft.gz"
SERIES_FOLDER = "/geo/series/GSE19nnn/GSE19804/matrix/"
SERIES_URL = SERIES_FOLDER + "GSE19804_series_matrix.txt.gz"
ANNOTATION_URL = "/geo/platforms/GPLnnn/GPL570/annot/GPL570.annot.gz"
SUBMITTED_URL = "/acc.cgi?targ=self&acc=GPL570&form=text&view=data"
COUNTS_URL = "/download/?acc=GSE19804&format=file&file=GSE19804_raw_counts_GRCh38.p13_NCBI.tsv.gz"
CAPTCHA = b'<!doctype html><script src="recaptcha/enterprise.js"></script>'
RNA_SEQ = gzip.compress(
    b'!Series_sample_taxid\t"9606"\n!Sample_title\ta\tb\tc\n!series_matrix_table_begin\n'
    b"ID_REF\tGSM1\tGSM2\tGSM3\n!series_matrix_table_end\n"
)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path, 404)
        content = content.pop(0) if isinstance(content, list) else content
        self.send_response(content if isinstance(content, int) else 200)
        content = b"" if isinstance(content, int) else content
        self.send_header("Content-Length", str(len(content) + self.server.bytes_withheld))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """A stand-in for GEO on the loopback interface, and an empty cache."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.bytes_withheld = {}, [], 0
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(_geo, "_FILES", f"{address}/geo")
        monkeypatch.setattr(_geo, "_VIEWER", f"{address}/acc.cgi")
        monkeypatch.setattr(_geo, "_DOWNLOADS", f"{address}/download/")
        monkeypatch.setattr(_geo, "_SECONDS_BEFORE_RETRY", (0, 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("EXPRMAP_CACHE", str(tmp_path / "cache"))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_data_set_is_downloaded_once_with_progress(server):
    server.files[DATA_SET_URL] = DATA_SET
    steps = []
    with progress_to(lambda description, done, total: steps.append((done, total))):
        assert em.datasets.geo("GDS3257").shape == (3, 2)
    assert em.datasets.geo(" gds3257 ").obs["disease state"].iloc[2] == "normal"
    assert (server.asked, steps) == ([DATA_SET_URL], [(1, 1)])


@pytest.mark.parametrize(
    ("url", "content"),
    [
        (ANNOTATION_URL, gzip.compress(b"^Annotation\n" + TABLE)),
        (SUBMITTED_URL, b"^PLATFORM = GPL570\n" + TABLE),
    ],
    ids=["curated", "submitted"],
)
def test_series_gets_its_symbols(server, url, content):
    server.files.update({SERIES_URL: SERIES, url: content})
    assert em.datasets.geo("GSE19804").var["symbol"].tolist() == ["TP53", "MYC"]
    server.asked.clear()
    assert "symbol" in em.datasets.geo("GSE19804").var
    assert not server.asked


def test_series_without_a_platform_table_is_still_read(server):
    server.files.update({SERIES_URL: SERIES, ANNOTATION_URL: 503})
    with pytest.warns(em.ExprmapWarning, match="'GPL570'.*503"):
        assert em.datasets.geo("GSE19804").shape == (3, 2)


def test_several_platforms_are_listed(server):
    names = [f"GSE19804-{platform}_series_matrix.txt.gz" for platform in ("GPL570", "GPL96")]
    server.files[SERIES_FOLDER] = "".join(f'<a href="{n}">{n}</a>' for n in names).encode()
    server.files[SERIES_FOLDER + names[0]] = SERIES
    with pytest.raises(ValueError, match=r"`platform` to one of: 'GPL570', 'GPL96'\.$"):
        em.datasets.geo("GSE19804")
    assert em.datasets.geo("GSE19804", platform="GPL570", symbols=False).shape == (3, 2)


def test_missing_and_malformed_accessions(server):
    for accession in ("GDS12", "GSE999999"):
        with pytest.raises(ValueError, match=f"GEO has no data for '{accession}'"):
            em.datasets.geo(accession)
    assert server.asked[0] == "/geo/datasets/GDSnnn/GDS12/soft/GDS12.soft.gz"
    server.asked.clear()
    for accession, platform in (("GSM1", None), ("GSE1/../x", None), ("GSE1", "../x")):
        with pytest.raises(ValueError, match="must"):
            em.datasets.geo(accession, platform=platform)
    assert not server.asked


@pytest.mark.parametrize(
    ("content", "withheld"),
    [(DATA_SET[:99], 50), (DATA_SET[:99], 0), (b"<html>Sign in</html>", 0), (b"", 0), (503, 0)],
    ids=["broken off", "cut", "web page", "empty", "busy"],
)
def test_broken_transfer_is_not_cached(server, tmp_path, content, withheld):
    server.files[DATA_SET_URL], server.bytes_withheld = content, withheld
    with pytest.raises(ConnectionError, match="Try again"):
        em.datasets.geo("GDS3257")
    assert not list((tmp_path / "cache").iterdir())
    server.files[DATA_SET_URL], server.bytes_withheld = DATA_SET, 0
    assert em.datasets.geo("GDS3257").shape == (3, 2)


def test_a_download_has_the_usual_permissions(server, tmp_path):
    server.files[DATA_SET_URL] = DATA_SET
    em.datasets.geo("GDS3257")
    (usual := tmp_path / "usual").touch()
    assert (tmp_path / "cache/GDS3257.soft.gz").stat().st_mode == usual.stat().st_mode


def test_load_prefers_a_file_but_not_a_folder_of_results(server, tmp_path, monkeypatch):
    server.files[DATA_SET_URL] = DATA_SET
    monkeypatch.chdir(tmp_path)
    Path("GDS3257").mkdir()
    Path("GDS1").write_text("gene,a\nA,1\n")
    assert em.datasets.load("GDS3257", genes_in="rows", positions=True).shape == (3, 2)
    assert em.datasets.load("GDS1").shape == (1, 1)


def test_passing_errors_are_tried_again_and_others_are_not(server):
    server.files[DATA_SET_URL] = [503, DATA_SET[:99], DATA_SET]
    assert em.datasets.geo("GDS3257").shape == (3, 2)
    server.files[SERIES_URL] = [403, SERIES]
    with pytest.raises(ConnectionError, match="403"):
        em.datasets.geo("GSE19804")


@pytest.mark.parametrize("failure", [500, CAPTCHA, gzip.compress(b"^Annotation\n", mtime=0)])
def test_submitters_table_follows_any_failure_and_joins_in_any_case(server, failure):
    table = b"^PLATFORM = GPL570\n" + TABLE.replace(b"p1", b"P1")
    server.files.update({SERIES_URL: SERIES, ANNOTATION_URL: failure, SUBMITTED_URL: table})
    assert em.datasets.geo("GSE19804").var["symbol"].tolist() == ["TP53", "MYC"]


@pytest.mark.parametrize(
    ("content", "message"), [(CAPTCHA, "a captcha"), (b"^PLATFORM = GPL570\n", "has no table")]
)
def test_captcha_and_platform_without_a_table_are_named(server, content, message):
    server.files.update({SERIES_URL: SERIES, SUBMITTED_URL: content})
    with pytest.warns(em.ExprmapWarning, match=message):
        assert em.datasets.geo("GSE19804").shape == (3, 2)
    assert server.asked.count(SUBMITTED_URL) == 1


def test_data_set_takes_its_symbols_from_the_platform(server):
    text = gzip.decompress(DATA_SET).replace(b"\n", b"\n!dataset_platform = GPL570\n", 1)
    table = b"^Annotation\n" + TABLE.replace(b"p2", b"001").replace(b"p1\tTP53", b"NA\t")
    server.files.update({DATA_SET_URL: gzip.compress(text), ANNOTATION_URL: gzip.compress(table)})
    assert em.datasets.geo("GDS3257").var["symbol"].dropna().to_dict() == {"001": "MYC"}


def test_rna_seq_series_gets_ncbis_counts(server):
    server.files[SERIES_URL] = RNA_SEQ
    with pytest.warns(em.ExprmapWarning, match="no counts.*supplementary"):
        assert em.datasets.geo("GSE19804").shape == (3, 0)
    server.files[COUNTS_URL] = gzip.compress(b"GeneID\tGSM3\tGSM1\n7157\t3\t1\n4609\t30\t10\n")
    server.files["/geo/rnaseq_counts/annot/Human.GRCh38.p13.annot.tsv.gz"] = gzip.compress(
        b"GeneID\tSymbol\n4609\tMYC\n7157\tTP53\n"
    )
    with pytest.warns(em.ExprmapWarning, match="no counts for 'GSM2'"):
        adata = em.datasets.geo("GSE19804")
    assert adata.to_df().to_dict("index") == {
        "GSM1": {"7157": 1, "4609": 10},
        "GSM3": {"7157": 3, "4609": 30},
    }
    assert adata.obs["title"].tolist() == ["a", "c"]
    assert adata.var["symbol"].tolist() == ["TP53", "MYC"]


def test_counts_are_sought_on_the_file_server_and_not_behind_the_captcha(server):
    name = COUNTS_URL.rpartition("=")[2]
    server.files[SERIES_URL] = RNA_SEQ
    server.files[COUNTS_URL.replace("?", "?type=rnaseq_counts&")] = CAPTCHA
    with pytest.warns(em.ExprmapWarning, match="has made no counts"):
        em.datasets.geo("GSE19804")
    counts = gzip.compress(b"GeneID\tGSM3\tGSM1\n7157\t3\t1\n4609\t30\t10\n")
    server.files[f"/geo/rnaseq_counts/GSE19nnn/{name}"] = counts
    with pytest.warns(em.ExprmapWarning, match="no counts for 'GSM2'"):
        source = em.datasets.geo("GSE19804", symbols=False).uns["source"]
    assert source["kind"] == "counts"
    assert "'GSM2'" in source["warnings"]
