"""A file to be read, with what the user said about it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from anndata import AnnData

from exprmap._utils.messages import suggestion, warn

PathLike = str | os.PathLike[str]

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")

_kept_warnings: ContextVar[list[tuple[str, str]]] = ContextVar("kept_warnings")


class FileError(ValueError):
    """A file cannot be read as it stands. The message names the file and the line."""


class LayoutError(FileError):
    """The cells of a file do not form the table that was expected."""


@dataclass(frozen=True)
class Source:
    """A path and the options of :func:`exprmap.read`."""

    path: Path
    genes_in: str = "rows"
    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    header: int | None = None
    annotation: tuple[str, ...] = ()
    value_columns: tuple[str, ...] = ()
    worksheet: str | None = None
    platform: str | None = None
    keep_controls: bool = False
    length_correction: bool = True
    # For a sheet: the names that it should describe, by which its worksheet is found.
    describes: frozenset[str] = frozenset()
    # What messages call the file, if its name is not enough.
    title: str | None = None

    def at(self, line: int | None) -> str:
        """Name a place in the file, to start a message."""
        return f"'{self.title or self.path.name}'" + ("" if line is None else f", line {line}")

    def error(self, line: int | None, problem: str) -> FileError:
        """Return the error to raise for a problem at ``line``."""
        return FileError(f"{self.at(line)}: {problem}")

    def no_table(self, line: int, problem: str) -> LayoutError:
        """Return the error to raise where the cells do not form a table."""
        return LayoutError(f"{self.at(line)}: {problem}")

    def among(self, line: int, headings: Collection[str], noun: str) -> Source:
        """Turn the names and patterns in ``annotation`` and ``value_columns`` into headings."""

        def matching(name: str) -> list[str]:
            found = [name] if name in headings else [h for h in headings if fnmatchcase(h, name)]
            if not found:
                raise self.error(
                    line, f"no {noun} is called '{name}'. {suggestion(name, headings)}"
                )
            return found

        return replace(
            self,
            annotation=tuple(h for name in self.annotation for h in matching(name)),
            value_columns=tuple(h for name in self.value_columns for h in matching(name)),
        )

    @property
    def nouns(self) -> tuple[str, str]:
        """What the rows and the columns are."""
        return ("gene", "sample") if self.genes_in == "rows" else ("sample", "gene")


def existing_path(path: PathLike) -> Path:
    """Return ``path`` if something is there."""
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"There is no file '{found}'.")
    if not (found.is_file() or found.is_dir()):
        raise ValueError(f"'{found}' is a pipe or a device. Save its content to a file first.")
    return found


def format_suffix(path: Path) -> str:
    """Return the suffix in lower case, looking past that of a compression."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSION_SUFFIXES else name).suffix


def warn_and_keep(message: str, excerpt: str = "", key: str = "warnings") -> None:
    """Warn that data was lost or is in doubt, and keep the warning for the report.

    An ``excerpt`` from the file may be private, so only the console shows it. What bears on no
    result has the ``key`` "notes".
    """
    _kept_warnings.get([]).append((key, " ".join(message.split())))
    warn(f"{message} It reads '{excerpt[:60]}'." if excerpt else message)


@contextmanager
def kept_warnings() -> Iterator[list[tuple[str, str]]]:
    """Collect what :func:`warn_and_keep` is told."""
    token = _kept_warnings.set([])
    try:
        yield _kept_warnings.get()
    finally:
        _kept_warnings.reset(token)


def store_warnings(adata: AnnData, kept: list[tuple[str, str]]) -> None:
    """Add warnings to those in ``uns["source"]``, one on each line."""
    for key, message in kept:
        about = adata.uns.setdefault("source", {})
        if isinstance(about, dict) and message not in (known := str(about.get(key, ""))):
            about[key] = f"{known}\n{message}".lstrip()
