"""Cells as numbers, in either decimal convention."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import islice

import numpy as np
from fastnumbers import try_array

_DASHES = "-\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}"
_TO_MINUS = str.maketrans(dict.fromkeys(_DASHES, "-"))
# What the GDC, TCGA's clinical files and cBioPortal put for no value.
_REASONS = ("not available", "not applicable", "not evaluated", "unknown", "discrepancy", "pending")
PORTAL_MARKS = frozenset({"--", "'--", "[not reported]", *(f"[{reason}]" for reason in _REASONS)})
_MISSING = PORTAL_MARKS | {
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "?",
    ".",
    *_DASHES,
}

# By decimal mark. Thousands may be set off by the other mark, an apostrophe or a space.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity|"
        rf"[1-9]\d?\d?(?P<gap>[{other}' ])\d\d\d((?P=gap)\d\d\d)*([{mark}]\d*)?)",
        re.IGNORECASE,
    )
    for mark, other in ((".", ","), (",", "."))
}
# By decimal mark, or None if it is in doubt. fastnumbers would take nan(text) for NaN.
_FOR_FASTNUMBERS = {
    ".": bytes.maketrans(b"(", b"?"),
    ",": bytes.maketrans(b"(.,", b"??."),
    None: bytes.maketrans(b"(.", b"??"),
}
_SPOILT_NUMBER = re.compile(r"[^\w:]*\d[\d\s.,'()%*+-]*(\s[^\W\d]{1,5}(/\w+)?)?")
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"})
_USUAL_MISSING = dict.fromkeys(("", "NA", "null", "na", "NULL"), math.nan)


def _plain(cell: str) -> str:
    if not cell.isascii():
        # Superscripts stay as they are: 10 to the 3rd is not 103.
        cell = "".join(
            char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char)
            for char in cell
        ).translate(_TO_MINUS)
    return cell.strip()


def is_missing(cell: str, also: Collection[str] = ()) -> bool:
    """Tell whether a cell among numbers stands for no value."""
    return cell.strip().lower() in _MISSING or cell.strip() in also


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in either convention."""
    cell = _plain(cell)
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Tell whether a cell is a number, or a spoilt one: ``5..5``, ``<0.1``, ``(3)``, ``4 mg``."""
    is_spoilt = len(cell) < 100 and bool(_SPOILT_NUMBER.fullmatch(cell.strip()))
    return is_spoilt or is_number(cell) or cell.strip() in _SPREADSHEET_ERRORS


def parse_count(cell: str) -> int | None:
    """Return the count that a cell declares, or None if it is no count."""
    return int(cell) if re.fullmatch(r"\s*[0-9]{1,30}\s*", cell) else None


def parse_number(cell: str, mark: str) -> float:
    """Read one number, with ``mark`` before its decimals, or raise a ``ValueError``."""
    if not (found := _NUMBER[mark].fullmatch(_plain(cell))):
        raise ValueError(cell)
    digits = found[0].replace(found["gap"], "") if found["gap"] else found[0]
    return float(digits.replace(",", "."))


def may_be_either(cell: str) -> bool:
    """Tell whether a cell, such as 1,234, is a fraction in one country and a count in the next."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", _plain(cell)))


def decimal_mark(cells: Collection[str]) -> str | None:
    """Find the decimal mark from the numbers themselves, or return None if it is in doubt."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    sure = (_plain(cell) for cell in marked if not may_be_either(cell))
    votes = (mark for cell in sure for mark in _NUMBER if _NUMBER[mark].fullmatch(cell))
    if counts := Counter(islice(votes, 200)):
        return max(_NUMBER, key=counts.__getitem__)
    doubtful = "".join(filter(may_be_either, marked))
    if "." not in doubtful or "," in doubtful:
        return None if doubtful else "."
    # Counts that all have a point from 1.000 up, and none below, may be grouped in thousands.
    digits = [cell.lstrip("+-0") for cell in map(_plain, cells)]
    return None if 0 < max(map(len, filter(str.isdecimal, digits)), default=0) <= 3 else "."


def parse_plain(cells: list[str], mark: str | None) -> np.ndarray:
    """Read plain numbers and the usual missing values quickly. Any other cell gives infinity."""
    joined = "\0".join(cells)
    # fastnumbers would take a footnote's superscript for a digit.
    if mark != "." or not joined.isascii() or "(" in joined:
        plain = joined.encode("ascii", "replace").translate(_FOR_FASTNUMBERS[mark])
        cells = plain.decode().split("\0")[: len(cells)]
    return try_array(cells, on_fail=defaultdict(lambda: math.inf, _USUAL_MISSING).__getitem__)
