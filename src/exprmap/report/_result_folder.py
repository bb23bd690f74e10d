"""Replaces a folder's result, all or nothing, touching only the files that exprmap wrote there."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from exprmap._utils.atomic import (
    blaming,
    check_writable,
    draft_folder,
    input_paths,
    is_among,
    settle,
)
from exprmap._utils.messages import listed
from exprmap._utils.signals import uninterrupted, unwinding

# What was written, in the format of `sha256sum`.
MANIFEST = "exprmap.sha256"
_ENTRY = re.compile(r"([0-9a-f]{64})  (.+)")
_ALWAYS_WRITTEN = (
    "report.html",
    "findings.json",
    "result.h5ad",
    "samples.tsv",
    "genes.tsv",
    "exprmap_mqc.json",
)

# Release 0.1.0 wrote no manifest. Its page embeds the tables and most PNGs, and names the samples.
_DATA = re.compile(rb'<script id="data" type="application/json">(.*?)</script>')
_PNG = re.compile(rb'<img src="data:image/png;base64,([^"]+)"')
# The page leaves out a table that has no rows.
_EMPTY_TABLES = {
    "tables/outliers.tsv": rb"name\tlabel\tsuggested\toutlier\toff_cluster\tevidence",
    "tables/duplicates.tsv": rb"set\tname\tduplicate_of\tdistance\tidentical",
    "tables/enrichment.tsv": rb"group\tlabel\toverlap\tgroup_size\t.*\tsignificant",
    "tables/associations.tsv": rb"annotation\tkind\tn\tn_classes\t.*\tnote",
}
_FIGURES = (
    "pca_and_tsne", "dbscan_search", "ssp_sweep", "sgi_sweep", "enrichment", "associations",
    "som_profiles", "som_portraits",
)  # fmt: skip
# These the page draws itself, as the map of this name, and does not embed.
_MAPS = {"landscape": "tsne", "ssp": "ssp", "neighbor_trees": "neighbor_map", "sgi": "sgi"}
# The page was written first. What it does not hold in full must not be much younger.
_MAX_SECONDS_TO_SAVE = 600


def check_folder(
    folder: str | os.PathLike[str],
    names: Iterable[str] = _ALWAYS_WRITTEN,
    *,
    force: bool,
    inputs: Iterable[object] = (),
) -> None:
    """Refuse, before the long work, a folder where writing would fail or lose something.

    ``names`` are the files that are known to come. Those of the earlier result are likely to.
    """
    folder = Path(folder).expanduser()
    _replaceable(folder, [*names, *_listed(folder)], force, inputs)


def _replaceable(
    folder: Path, names: list[str], force: bool, inputs: Iterable[object]
) -> list[str]:
    """Return the earlier result's files, if ``names`` can take their place."""
    names = [*names, MANIFEST]
    earlier = _own_files(folder)
    for place in {(folder / name).parent for name in [*names, *earlier]}:
        nearest = next(path for path in (place, *place.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise NotADirectoryError(f"Cannot write to '{folder}': '{nearest}' is a file.")
        if not os.access(nearest, os.W_OK):
            raise PermissionError(f"Cannot write to '{folder}': '{nearest}' is read-only.")
    for source in input_paths(inputs):
        # Results among a folder's data files would be read as data next time.
        if is_among(source, [folder]):
            raise FileExistsError(f"'{folder}' is the input. Choose another folder to write to.")
        files = list(source.iterdir()) if source.is_dir() else [source]
        if any(is_among(folder / name, files) for name in [*names, *earlier]):
            raise FileExistsError(
                f"The results would replace the input '{source}'. Choose another folder."
            )
    if foreign := sorted(n for n in {*names} - {*earlier} if os.path.lexists(folder / n)):
        raise FileExistsError(
            f"'{folder}' holds {listed(foreign, 3)}, which exprmap did not write or which changed "
            "since. Such files are never replaced: move them, or choose another folder."
        )
    if {*earlier} - {MANIFEST} and not force:
        raise FileExistsError(
            f"'{folder}' already holds a result. Choose another folder, or replace it with `force`."
        )
    for name in earlier:
        check_writable(folder / name)
    return earlier


@contextmanager
def replacing_result(
    folder: str | os.PathLike[str], *, force: bool, inputs: Iterable[object] = ()
) -> Iterator[Path]:
    """Yield an empty draft folder, whose files take the earlier result's place if all goes well.

    A folder is refused only then, so call ``check_folder`` before any long work.
    """
    folder = Path(folder).expanduser()
    with unwinding(), ExitStack() as stack:
        _make_folder(folder, stack)
        scratch = stack.enter_context(draft_folder(folder))
        draft = scratch / "new"
        with blaming(folder, scratch):
            draft.mkdir()
            yield draft
            names = sorted(p.relative_to(draft).as_posix() for p in draft.rglob("*") if p.is_file())
            entries = "".join(f"{_digest(draft / name)}  {name}\n" for name in names)
            (draft / MANIFEST).write_bytes(entries.encode())
            earlier = _replaceable(folder, names, force, inputs)
            for name in [MANIFEST, *names]:
                settle(draft / name, folder / name)
        with uninterrupted():
            _swap(folder, draft, earlier, [MANIFEST, *names])


def _swap(folder: Path, draft: Path, old: list[str], new: list[str]) -> None:
    """Move all old files out before any new one comes in, so that two results never mix."""
    with ExitStack() as undo:
        for number, name in enumerate(old):
            _move(folder / name, draft.with_name(str(number)), folder / name, undo)
        for name in new:
            _make_folder((folder / name).parent, undo)
            _move(draft / name, folder / name, folder / name, undo)
        undo.pop_all()
    for place in sorted({place for name in old for place in Path(name).parents[:-1]}, reverse=True):
        _remove_if_empty(folder / place)


def _move(source: Path, target: Path, blamed: Path, undo: ExitStack) -> None:
    undo.callback(lambda: target.exists() and shutil.move(target, source))
    with blaming(blamed):
        source.replace(target)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for place in reversed([folder, *folder.parents]):
        if not place.exists():
            undo.callback(_remove_if_empty, place)
            place.mkdir(exist_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _digest(path: Path) -> str:
    """Read a file only if it has changed, as one run checks an earlier result several times."""
    now = path.stat()
    return _read_digest(path, (now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns))


@lru_cache(1024)
def _read_digest(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(folder: Path) -> dict[str, str]:
    """Return the manifest's digests by name. A file that is no manifest lists nothing."""
    if not (folder / MANIFEST).is_file():
        return {}
    lines = (folder / MANIFEST).read_text("utf-8", "replace").splitlines()
    entries = filter(None, map(_ENTRY.fullmatch, lines))
    return {e[2]: e[1] for e in entries if not Path(e[2]).anchor and ".." not in Path(e[2]).parts}


def _own_files(folder: Path) -> list[str]:
    """Name what exprmap wrote. A file that was changed since is the user's."""
    if digests := _listed(folder):
        present = (name for name in digests if (folder / name).is_file())
        names = [*(name for name in present if _digest(folder / name) == digests[name]), MANIFEST]
    else:
        names = _files_of_first_release(folder)
    return [name for name in names if not (folder / name).is_symlink()]


def _files_of_first_release(folder: Path) -> list[str]:
    """Name the files in ``folder`` that are still as release 0.1.0 wrote them."""

    def content(name: str) -> bytes:
        return (folder / name).read_bytes() if (folder / name).is_file() else b""

    page = content("report.html")
    if " · exprmap</title>".encode() not in page or not (embedded := _DATA.search(page)):
        return []
    try:
        data = json.loads(embedded[1])
        tables = {f"tables/{k}.tsv": table["file"].encode() for k, table in data["tables"].items()}
        tables["samples.tsv"] = tables.pop("tables/samples.tsv")
        genes = tables.pop("tables/genes.tsv").splitlines()
    except (ValueError, KeyError):
        return []
    whole = ["report.html", *(name for name, table in tables.items() if content(name) == table)]
    for name, heading in _EMPTY_TABLES.items():
        if name not in tables and re.fullmatch(heading + rb"\r?\n", content(name)):
            whole.append(name)

    # The page holds these only in part, such as the selected genes.
    is_like_page = {
        "genes.tsv": set(genes) <= set(content("genes.tsv").splitlines()),
        "result.h5ad": _is_analysis_of(folder / "result.h5ad", data["items"]["obs"]["names"]),
    }
    pictures = set(map(base64.b64decode, _PNG.findall(page)))
    for name in [*_FIGURES, *_MAPS]:
        png, pdf = f"figures/{name}.png", f"figures/{name}.pdf"
        is_map = _MAPS.get(name) in data["maps"] and _stamp(content(png)) in map(_stamp, pictures)
        if content(png) in pictures:
            whole.append(png)
        is_like_page[png] = is_map and png not in whole
        is_matplotlibs = b"/Producer (Matplotlib pdf backend" in content(pdf)
        is_like_page[pdf] = is_matplotlibs and (is_map or png in whole)
    latest = (folder / "report.html").stat().st_mtime + _MAX_SECONDS_TO_SAVE
    alike = (name for name, is_like in is_like_page.items() if is_like)
    return whole + [name for name in alike if (folder / name).stat().st_mtime < latest]


def _stamp(png: bytes) -> bytes:
    """Return what lies between a PNG's size and its pixels: the software and the resolution."""
    return png[33 : png.find(b"IDAT") - 4]


def _is_analysis_of(path: Path, samples: list[str]) -> bool:
    import h5py

    try:
        with h5py.File(path) as file:
            names = file["obs"][file["obs"].attrs["_index"]].asstr()[:].tolist()
            return "uns/report" in file and names == samples
    except (OSError, KeyError, AttributeError):
        return False
