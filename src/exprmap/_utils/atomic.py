"""Writes that either finish or leave the old file whole."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from exprmap._utils.signals import uninterrupted, unwinding

_DRAFT_FOLDER = re.compile(r"\.exprmap-[0-9a-f]{12}")


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that writing to ``path`` would make or replace, if that can be done."""
    given = Path(path).expanduser()
    # Resolved, so that a link keeps pointing at the new content.
    target = given.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write '{given}': there is no folder '{given.parent}'.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write '{given}': it is a folder or a device.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(f"Cannot write '{given}': it is read-only.")
    return target


def input_paths(inputs: Iterable[object]) -> list[Path]:
    """Return the inputs that exist on disk. Lists are opened; tables and options are ignored."""
    paths = []
    for item in inputs:
        if isinstance(item, list | tuple):
            paths += input_paths(item)
        elif isinstance(item, str | os.PathLike) and os.path.exists(os.path.expanduser(item)):  # noqa: PTH110, PTH111
            paths.append(Path(item).expanduser())
    return paths


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Tell whether ``path`` is one of ``others``, whatever the spelling or the links."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder in ``parent``, and remove it however the block ends."""
    # Not mkdtemp: on Windows, what is made in its folders stays private wherever it is moved.
    folder = parent / f".exprmap-{token_hex(6)}"
    with unwinding():
        try:
            folder.mkdir()
            yield folder
        finally:
            with uninterrupted():
                shutil.rmtree(folder, ignore_errors=True)


def settle(draft: Path, target: Path) -> None:
    """Get a draft on to the disk, with the permissions of the file that it will replace."""
    with draft.open("rb+") as written:
        os.fsync(written.fileno())
    _copy_permissions(target, draft)


def _copy_permissions(source: Path, draft: Path) -> None:
    if source.exists():
        # Windows has no groups, and only a member may give a file to one.
        with suppress(AttributeError, OSError):
            os.chown(draft, -1, source.stat().st_gid)
        with suppress(PermissionError):  # FAT and some network drives have no modes
            shutil.copymode(source, draft)


@contextmanager
def blaming(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """Make a system error name the user's file, in place of a draft or of no file at all."""
    try:
        yield
    except OSError as error:
        if not error.errno or (
            scratch and error.filename and scratch.name not in str(error.filename)
        ):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to ``path`` if all goes well."""
    if any(map(_DRAFT_FOLDER.fullmatch, Path(path).parent.parts)):
        # A result folder's draft is settled and moved as a whole.
        yield Path(path)
        return
    target = check_writable(path)
    with draft_folder(target.parent) as folder, blaming(Path(path), folder):
        draft = folder / Path(path).name
        if target.exists():
            # A private file's new content is private from its first byte.
            draft.touch()
            _copy_permissions(target, draft)
        yield draft
        settle(draft, target)
        draft.replace(target)
