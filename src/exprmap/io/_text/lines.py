"""Plain or compressed files as numbered lines of text."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from exprmap._utils.messages import inform
from exprmap.io._text import limits
from exprmap.io._text.source import Source

Line = tuple[int, str]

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
_BLOCK = 2**15
# Bytes that are no UTF-8 arrive as lone surrogates. Excel on Windows means them in this code page.
_WINDOWS_1252 = {0xDC00 + n: bytes([n]).decode("cp1252", "ignore") or "\0" for n in range(128, 256)}
_NOT_UTF_8 = re.compile(r"\w{0,12}[\udc80-\udcff][\w\udc80-\udcff]{0,12}")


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
        limits.check_expansion(self.source, self.packed.tell(), self.n_bytes)
        return len(data)


@contextmanager
def unpacked(source: Source) -> Iterator[io.BufferedReader]:
    """Open a file's bytes, which are decompressed on the way if need be."""
    with source.path.open("rb") as raw:
        start = raw.peek(8)
        unpack = next((_UNPACKERS[magic] for magic in _UNPACKERS if start.startswith(magic)), None)
        if unpack is None:
            yield raw
            return
        with unpack(raw) as stream:
            yield io.BufferedReader(_Unpacked(source, raw, stream))


class TextFile:
    """A text file, whose lines can be read any number of times. It is never held whole."""

    def __init__(self, source: Source) -> None:
        self.source, self._has_told = source, False
        if not self.head(1):
            raise source.error(1, "the file is empty.")

    def blocks(self) -> Iterator[Line]:
        """Yield some whole lines at a time, with the number of the first."""
        source, number = self.source, 1
        with unpacked(source) as stream:
            # The first four bytes tell UTF-8 from UTF-16, in a table as they do in JSON.
            encoding = source.encoding or json.detect_encoding(stream.peek(4)[:4])
            errors = "surrogateescape" if encoding == "utf-8" != source.encoding else "strict"
            try:
                with io.TextIOWrapper(stream, encoding, errors) as text:
                    while block := text.read(_BLOCK) + text.readline(limits.MAX_LINE_LENGTH):
                        yield number, self._checked(number, block)
                        number += block.count("\n")
            except LookupError:
                raise ValueError(f"`encoding` cannot be '{encoding}'. Try 'utf-8'.") from None
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    number += error.object.count(b"\n", 0, error.start)
                raise source.error(
                    number,
                    f"this is not {encoding} text. If it is text at all, set its `encoding`.",
                ) from error

    def _checked(self, number: int, block: str) -> str:
        if word := not block.isascii() and _NOT_UTF_8.search(block):
            block = block.translate(_WINDOWS_1252)
        if (at := block.find("\0")) >= 0:
            problem = "this is not text, or it is in another `encoding`."
            raise self.source.error(number + block.count("\n", 0, at), problem)
        if len(block) > limits.MAX_LINE_LENGTH:
            problem = f"the line is longer than the limit of {limits.MAX_LINE_LENGTH // 10**6} MB."
            raise self.source.error(number + block.count("\n", 0, _BLOCK), problem)
        if word and not self._has_told:
            self._has_told = True
            inform(
                f"{self.source.at(None)} is read as Western European text, such as "
                f"'{block[word.start() : word.end()]}'. If that looks wrong, set `encoding`."
            )
        return block.replace("\ufeff", "")

    def filled_lines(self) -> Iterator[Line]:
        """Yield the lines that hold more than spaces, with their numbers and without their ends."""
        for first, block in self.blocks():
            for number, line in enumerate(() if block.isspace() else block.split("\n"), first):
                if line and not line.isspace():
                    yield number, line

    def head(self, n_lines: int) -> list[str]:
        """Return the first lines that are not blank."""
        return [line for _, line in islice(self.filled_lines(), n_lines)]


def open_for_writing(path: Path) -> TextIO:
    """Open a UTF-8 text file, compressed if its suffix says so."""
    return _PACKERS.get(path.suffix.lower(), open)(path, "wt", encoding="utf-8", newline="")
