"""Only what exprmap wrote is replaced, and all of it or none."""

import base64
import errno
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from matplotlib.figure import Figure

from exprmap._utils.atomic import atomic_path
from exprmap.report._result_folder import MANIFEST, check_folder, replacing_result

OLD = {"report.html": "old page", "samples.tsv": "old samples", "tables/old.tsv": "old table"}
NEW = {"report.html": "new page", "samples.tsv": "new samples", "figures/a/new.png": "new"}
posix = pytest.mark.skipif(os.name != "posix", reason="modes, links and signals")


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def save(folder, files, force=True, **options):
    with replacing_result(folder, force=force, **options) as draft:
        put(draft, files)


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@pytest.fixture
def out(tmp_path):
    save(tmp_path / "out", OLD)
    return tmp_path / "out"


def test_a_result_is_replaced_and_other_files_stay(out):
    put(out, {"notes.txt": "mine"})
    with pytest.raises(FileExistsError, match="`force`"):
        save(out, NEW, force=False)
    save(out, NEW)
    assert set(tree(out)) == {*NEW, MANIFEST, "notes.txt", "figures", "figures/a"}
    assert all((out / name).read_text() == text for name, text in NEW.items())


@pytest.mark.parametrize("name", ["samples.tsv", "report.html", MANIFEST])
def test_a_users_file_of_the_same_name_is_refused(tmp_path, name):
    put(tmp_path, {name: "mine"})
    with pytest.raises(FileExistsError, match=name):
        check_folder(tmp_path, NEW, force=True)
    with pytest.raises(FileExistsError, match=name):
        save(tmp_path, NEW)
    assert tree(tmp_path) == {name: b"mine"}


def test_an_edited_file_is_the_users(out):
    put(out, {"tables/old.tsv": "with my notes"})
    with pytest.raises(FileExistsError, match=r"tables/old\.tsv"):
        check_folder(out, [], force=True)
    save(out, NEW)
    assert (out / "tables/old.tsv").read_text() == "with my notes"


def test_a_manifest_reaches_nothing_outside_its_folder(out):
    put(out.parent, {"samples.tsv": OLD["samples.tsv"]})
    (out / MANIFEST).write_text((out / MANIFEST).read_text().replace("samples", "../samples"))
    save(out, {"report.html": "new"})
    assert (out.parent / "samples.tsv").exists()


@posix
@pytest.mark.parametrize("source", ["~/out/samples.tsv", "link", "hard", "out", "links", ["link"]])
def test_an_input_is_never_replaced(out, source, monkeypatch):
    monkeypatch.setenv("HOME", str(out.parent))
    monkeypatch.chdir(out.parent)
    Path("links").mkdir()
    for link in ("link", "links/a.tsv"):
        Path(link).symlink_to(out / "samples.tsv")
    Path("hard").hardlink_to(out / "samples.tsv")
    with pytest.raises(FileExistsError, match="the input"):
        save(out, NEW, inputs=[None, source])
    save(out, NEW, inputs=[out.parent / "elsewhere.tsv", "GDS507"])


@pytest.mark.parametrize("failure", [PermissionError(errno.EACCES, "Locked"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", range(len(OLD) + len(NEW) + 2))
def test_a_failure_at_any_move_leaves_the_old_result(out, step, failure, monkeypatch):
    before, moves, replace = tree(out), iter(range(100)), Path.replace

    def failing(source, target):
        if next(moves) == step:
            raise failure
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(type(failure)) as caught:
        save(out, NEW)
    assert tree(out) == before
    assert ".exprmap-" not in str(caught.value)


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), replacing_result(tmp_path / "a/b", force=False):
        raise ZeroDivisionError
    assert not tree(tmp_path)


_STOPPED = """
import signal, sys
from pathlib import Path
from exprmap.report._result_folder import replacing_result
number, replace = int(sys.argv[2]), Path.replace
signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
Path.replace = lambda *paths: (replace(*paths), signal.raise_signal(number))
with replacing_result(sys.argv[1], force=True) as draft:
    (draft / "report.html").write_text("new")
    if sys.argv[3] == "drafting":
        signal.raise_signal(number)
"""


@posix
@pytest.mark.parametrize("when", ["drafting", "moving"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_one_whole_result_and_no_draft(out, name, when):
    before, number = tree(out), getattr(signal, name)
    command = [sys.executable, "-c", _STOPPED, out, str(int(number)), when]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -number
    if when == "drafting":
        assert tree(out) == before
    else:
        assert set(tree(out)) == {"report.html", MANIFEST}


@posix
def test_a_replaced_file_keeps_its_mode_and_a_new_one_gets_the_usual(out):
    put(out, {"usual/file": ""})
    (out / "samples.tsv").chmod(0o600)
    save(out, NEW)
    for name in ("samples.tsv", "single.tsv"):
        with atomic_path(out / name) as draft:
            draft.write_text("again")
            assert draft.parent.stat().st_mode == (out / "usual").stat().st_mode
    modes = {name: (out / name).stat().st_mode & 0o777 for name in tree(out)}
    assert modes["samples.tsv"] == 0o600
    assert modes["figures/a/new.png"] == modes["single.tsv"] == modes["usual/file"]
    assert modes["figures"] == modes["usual"]


def test_a_folder_named_almost_like_a_draft_gets_safe_writes_too(tmp_path):
    put(tmp_path, {".exprmap-cache/table.tsv": "old"})
    path = tmp_path / ".exprmap-cache/table.tsv"
    with atomic_path(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"


def picture(suffix, height, dpi=100):
    Figure((1, height)).savefig(content := io.BytesIO(), format=suffix, dpi=dpi)
    return content.getvalue()


@pytest.fixture
def unlisted(tmp_path):
    """A folder in the form that version 0.1.0 wrote."""
    tables = {"samples": "sample\na\n", "genes": "gene\ng\n", "minigroups": "group\n1\n"}
    data = {
        "items": {"obs": {"names": ["a"]}},
        "maps": {"tsne": {}},
        "tables": {name: {"file": text} for name, text in tables.items()},
    }
    page = (
        "<title>Data · exprmap</title>\n"
        f'<img src="data:image/png;base64,{base64.b64encode(picture("png", 1)).decode()}">\n'
        f'<script id="data" type="application/json">{json.dumps(data)}</script>'
    )
    files = {
        "report.html": page,
        "samples.tsv": tables["samples"],
        "genes.tsv": tables["genes"] + "unselected\n",
        "tables/minigroups.tsv": tables["minigroups"],
        "tables/duplicates.tsv": "set\tname\tduplicate_of\tdistance\tidentical\n",
    }
    for suffix in ("png", "pdf"):
        files[f"figures/ssp_sweep.{suffix}"] = picture(suffix, 1)
        files[f"figures/landscape.{suffix}"] = picture(suffix, 2)
    put(tmp_path, files)
    with h5py.File(tmp_path / "result.h5ad", "w") as file:
        file.create_group("uns/report")
        file["obs/sample"] = ["a"]
        file["obs"].attrs["_index"] = "sample"
    return tmp_path


def test_a_folder_of_the_first_release_is_replaced_whole(unlisted):
    with pytest.raises(FileExistsError, match="`force`"):
        check_folder(unlisted, NEW, force=False)
    save(unlisted, {"report.html": "new"})
    assert set(tree(unlisted)) == {"report.html", MANIFEST}


def test_users_files_in_a_folder_of_the_first_release_stay(unlisted):
    names = ["samples.tsv", "genes.tsv", "tables/enrichment.tsv", "tables/minigroups.tsv"]
    mine = dict.fromkeys([*names, "figures/ssp_sweep.pdf"], b"mine\n")
    mine["figures/landscape.png"] = picture("png", 2, dpi=50)
    mine["figures/sgi.png"] = picture("png", 3)
    put(unlisted, mine)
    later = (unlisted / "report.html").stat().st_mtime + 3600
    os.utime(unlisted / "result.h5ad", (later, later))
    save(unlisted, {"report.html": "new"})
    assert mine.items() <= tree(unlisted).items()
    assert (unlisted / "result.h5ad").exists()
