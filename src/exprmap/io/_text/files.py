"""A file to be read: its options, errors, warnings and limits, and its lines and rows of cells."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from anndata import AnnData

from exprmap._utils.context import setting
from exprmap._utils.messages import counted, inform, progress, suggestion, warn
from exprmap.io._text.cells import clean, is_number

PathLike = str | os.PathLike[str]
Line = tuple[int, str]


_kept_warnings: ContextVar[list[tuple[str, str]]] = ContextVar("kept_warnings")

# Real files stay far below these limits, so absurd ones are refused at once.
MAX_ITEMS = 50_000_000
MAX_CELLS = 10_000_000_000
MAX_LINE_LENGTH = 128_000_000
MAX_SELECTION_BYTES = 64_000_000
MAX_EXPANSION = 500
# Small files may expand as much as they like.
HARMLESS_SIZE = 200_000_000

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_PACKERS: dict[str, Callable[..., Any]] = {
    # On numbers, higher levels take many times as long for a tenth less.
    ".gz": partial(gzip.open, compresslevel=3),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
COMPRESSION_SUFFIXES = tuple(_PACKERS)
_BYTES_FOR_BAR = 2**26
_BLOCK = 2**15
# Bytes that are no UTF-8 arrive as lone surrogates. Excel on Windows means them in this code page.
_WINDOWS_1252 = {0xDC00 + n: bytes([n]).decode("cp1252", "ignore") or "\0" for n in range(128, 256)}
_NOT_UTF_8 = re.compile(r"\w{0,12}[\udc80-\udcff][\w\udc80-\udcff]{0,12}")

_SEPARATORS = ("\t", ";", ",", "|", " ")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_MAX_LINES_IN_A_CELL = 50
_MAX_CELLS_PEEKED = 50_000


class FileError(ValueError):
    """A file cannot be read as it stands. The message names the file and the line."""


class LayoutError(FileError):
    """The cells of a file do not form the table that was expected."""


@dataclass(frozen=True)
class Source:
    """A path and the options of :func:`exprmap.read`.

    Its lines of text can be read any number of times, and are never held whole.
    """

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
    # Copies share this, so that a file which is opened again gives no second notice.
    told_of_encoding: set[Path] = field(default_factory=set, compare=False)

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

    def blocks(self) -> Iterator[Line]:
        """Yield some whole lines at a time, with the number of the first."""
        number = 1
        with unpacked(self) as stream:
            # The first four bytes tell UTF-8 from UTF-16, in a table as they do in JSON.
            encoding = self.encoding or json.detect_encoding(stream.peek(4)[:4])
            errors = "surrogateescape" if encoding == "utf-8" != self.encoding else "strict"
            try:
                with io.TextIOWrapper(stream, encoding, errors) as text:
                    while block := text.read(_BLOCK) + text.readline(MAX_LINE_LENGTH):
                        yield number, self._checked(number, block)
                        number += block.count("\n")
            except LookupError:
                raise ValueError(f"`encoding` cannot be '{encoding}'. Try 'utf-8'.") from None
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    number += error.object.count(b"\n", 0, error.start)
                raise self.error(
                    number,
                    f"this is not {encoding} text. If it is text at all, set its `encoding`.",
                ) from error

    def _checked(self, number: int, block: str) -> str:
        if word := not block.isascii() and _NOT_UTF_8.search(block):
            block = block.translate(_WINDOWS_1252)
        if (at := block.find("\0")) >= 0:
            problem = "this is not text, or it is in another `encoding`."
            raise self.error(number + block.count("\n", 0, at), problem)
        if len(block) > MAX_LINE_LENGTH:
            problem = f"the line is longer than the limit of {MAX_LINE_LENGTH // 10**6} MB."
            raise self.error(number + block.count("\n", 0, _BLOCK), problem)
        if word and self.path not in self.told_of_encoding:
            self.told_of_encoding.add(self.path)
            inform(
                f"{self.at(None)} is read as Western European text, such as "
                f"'{block[word.start() : word.end()]}'. If that looks wrong, set `encoding`."
            )
        return block.replace("\ufeff", "")

    def filled_lines(self) -> Iterator[Line]:
        """Yield the lines that hold more than spaces, with their numbers and without their ends."""
        number = 0
        for first, block in self.blocks():
            for number, line in enumerate(block.split("\n") if block.strip() else (), first):
                if line and not line.isspace():
                    yield number, line
        if not number:
            raise self.error(1, "the file is empty.")

    def head(self, n_lines: int) -> list[str]:
        """Return the first lines that are not blank."""
        return [line for _, line in islice(self.filled_lines(), n_lines)]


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


def kept_warnings() -> AbstractContextManager[list[tuple[str, str]]]:
    """Collect what :func:`warn_and_keep` is told."""
    return setting(_kept_warnings, [])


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


class _Unpacked(io.RawIOBase):
    """Holds decompression to its limit, and names the line at which it fails."""

    def __init__(self, source: Source, packed: BinaryIO, stream: Any) -> None:
        self.source, self.packed, self.stream = source, packed, stream
        self.n_bytes, self.line = 0, 1

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.stream.read1(len(buffer))
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise self.source.error(
                self.line, "the compressed data is cut short or damaged. Get the file again."
            ) from error
        buffer[: len(data)] = data
        self.n_bytes, self.line = self.n_bytes + len(data), self.line + data.count(b"\n")
        check_expansion(self.source, self.packed.tell(), self.n_bytes)
        return len(data)


class _Counted(io.FileIO):
    """A file that advances a progress bar by the bytes that are read."""

    def __init__(self, path: Path, advance: Callable[[int], object]) -> None:
        super().__init__(path)
        self.advance = advance

    def readinto(self, buffer: Any) -> int:
        self.advance(n_bytes := super().readinto(buffer))
        return n_bytes


@contextmanager
def unpacked(source: Source) -> Iterator[io.BufferedReader[Any]]:
    """Open a file's bytes, which are decompressed on the way if need be."""
    size = source.path.stat().st_size
    title = f"Reading '{source.path.name}'" if size > _BYTES_FOR_BAR else None
    with (
        progress(size, title) as advance,
        io.BufferedReader(_Counted(source.path, advance)) as file,
    ):
        magic = next(filter(file.peek(8).startswith, _UNPACKERS), None)
        yield io.BufferedReader(_Unpacked(source, file, _UNPACKERS[magic](file))) if magic else file


def open_for_writing(path: Path) -> TextIO:
    """Open a UTF-8 text file, compressed if its suffix says so."""
    return _PACKERS.get(path.suffix.lower(), open)(path, "wt", encoding="utf-8", newline="")


@dataclass(slots=True)
class Row:
    """The cells of a line, with spaces left on."""

    line: int
    cells: list[str]

    @property
    def label(self) -> str:
        """The first cell, as a name."""
        return clean(self.cells[0])

    @property
    def headings(self) -> list[str]:
        """All the cells as names, without the empty ones at the end."""
        return list(map(clean, trimmed(self.cells)))

    @property
    def is_comment(self) -> bool:
        """Whether the row starts as a comment does."""
        return self.cells[0].lstrip().startswith("#")

    def padded(self, width: int) -> Row:
        """Return the row with empty cells added, up to ``width``."""
        return Row(self.line, self.cells + [""] * (width - len(self.cells)))


def trimmed(cells: list[str]) -> list[str]:
    """Strip each cell, and drop the empty ones at the end."""
    kept = list(map(str.strip, cells))
    while kept and not kept[-1]:
        kept.pop()
    return kept


def peek(rows: Iterable[Row]) -> tuple[list[Row], Iterator[Row]]:
    """Return the first rows, 100 or more, and an iterator over the rest."""
    rest = iter(rows)
    head = list(islice(rest, 100))
    width = max((len(row.cells) for row in head), default=1)
    head.extend(islice(rest, _MAX_CELLS_PEEKED // width))
    return head, rest


def delimited_rows(source: Source) -> Iterator[Row]:
    """Yield the rows of a table, whatever separates its cells."""
    lines, head = source.filled_lines(), source.head(100)
    separator = source.sep
    if hint := _EXCEL_HINT.match(head[0]):
        next(lines)
        separator = separator or hint[1]
    return split_rows(source, lines, separator or find_separator(head))


def find_separator(lines: list[str]) -> str:
    """Choose the separator that cuts most lines into equally many cells."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"
    lines = re.sub('"[^"]*"', lambda cell: cell[0].replace("\n", " "), "\n".join(lines)).split("\n")

    def merit(separator: str) -> tuple[int, int]:
        rows = [_split(line, separator) or [] for line in lines if separator in line]
        if separator == " ":
            rows = [row for row in rows if not any(cell.endswith((",", ";")) for cell in row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        usual = [row for row in rows if len(row) == width]
        return widths[width], sum(is_number(cell) for row in usual for cell in row[:50])

    return max(_SEPARATORS, key=merit)


def split_rows(source: Source, lines: Iterable[Line], separator: str) -> Iterator[Row]:
    """Yield the rows that hold anything. A quoted cell may span lines."""
    rest = iter(lines)
    while item := next(rest, None):
        number, line = item
        if (cells := _split(line, separator)) is None:
            rest, cells = _split_spanning(line, rest, separator)
        if cells is None:
            if separator != "\t":
                raise source.error(number, "a quotation mark opens a cell and does not close it.")
            # Most programs write tab-separated text without quoting, so the mark is plain text.
            cells = [re.sub('^"(.*)"$', r"\1", cell) for cell in line.split(separator)]
        if cells[0].strip() or any(map(str.strip, cells)):
            yield Row(number, cells)


def _split(line: str, separator: str) -> list[str] | None:
    """Split one line, or return None if its quotes do not pair up."""
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    if separator != " " and '" ' in line:
        line = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
    try:
        text = line.strip() if separator == " " else line
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _split_spanning(
    line: str, lines: Iterator[Line], separator: str
) -> tuple[Iterator[Line], list[str] | None]:
    """Join lines until a quoted cell ends. Return the lines that are left, and the cells if so."""
    untouched, rest = tee(lines)
    n_separators = line.count(separator)
    for _, following in islice(rest, _MAX_LINES_IN_A_CELL):
        line += "\n" + following
        if '"' in following and (cells := _split(line, separator)):
            # Two stray marks would swallow the rows between them.
            if any(_holds_a_row(cell, separator, n_separators) for cell in cells if "\n" in cell):
                break
            return rest, cells
    return untouched, None


def _holds_a_row(cell: str, separator: str, n_separators: int) -> bool:
    if separator == "\t":
        return separator in cell
    parts = cell.replace("\n", separator).split(separator)
    return cell.count(separator) >= max(n_separators, 1) and any(map(is_number, parts))
