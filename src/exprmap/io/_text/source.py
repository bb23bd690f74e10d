"""A file to be read: what the user said about it, its errors, warnings and limits."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from anndata import AnnData

from exprmap._utils.messages import counted, suggestion, warn

PathLike = str | os.PathLike[str]

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")

_kept_warnings: ContextVar[list[tuple[str, str]]] = ContextVar("kept_warnings")

# Real files stay far below these limits, so absurd ones are refused at once.
MAX_ITEMS = 50_000_000
MAX_CELLS = 10_000_000_000
MAX_LINE_LENGTH = 128_000_000
MAX_SELECTION_BYTES = 64_000_000
MAX_EXPANSION = 500
# Small files may expand as much as they like.
HARMLESS_SIZE = 200_000_000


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
    lazy: bool = False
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

    def check_count(self, line: int, declared: int | None, found: int, noun: str) -> None:
        """Refuse a file that holds more or fewer things than it declares."""
        if declared is not None and declared != found:
            raise self.error(line, f"{counted(declared, noun)} declared, {found:,} found.")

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


def plain_name(path: Path) -> str:
    """Return a file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name


def format_suffix(path: Path) -> str:
    """Return the suffix in lower case, looking past that of a compression."""
    return Path(plain_name(path)).suffix.lower()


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


def check_shape(
    source: Source, line: int | None, n_rows: int, n_columns: int, n_values: int | None = None
) -> None:
    """Refuse a declared shape that no data set has. A sparse matrix gives ``n_values``."""
    n_values = n_rows * n_columns if n_values is None else n_values
    if max(n_rows, n_columns) > MAX_ITEMS or n_values > MAX_CELLS:
        raise source.error(
            line,
            f"the declared shape, {n_rows:,} x {n_columns:,}, is over the limit of "
            f"{MAX_ITEMS:,} rows or columns and {MAX_CELLS:,} values.",
        )


def check_expansion(source: Source, packed: int, unpacked: int) -> None:
    """Refuse compressed data that grows without measure."""
    if unpacked > HARMLESS_SIZE and unpacked > MAX_EXPANSION * packed:
        raise source.error(
            None,
            f"it unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really holds data, unpack it first.",
        )
