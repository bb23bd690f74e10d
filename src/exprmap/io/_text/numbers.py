"""Cells as numbers, in either decimal convention."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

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

_UNSIGNED = r"(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"
_NUMBER = re.compile(rf"[+-]?({_UNSIGNED}|inf|infinity)", re.IGNORECASE)
# 1,234 is a fraction in one country and a count in the next.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}
_SPOILT_NUMBER = re.compile(r"[^\w:]*\d[\d\s.,'()%*+-]*(\s[^\W\d]{1,5}(/\w+)?)?")
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"})
_USUAL_MISSING = dict.fromkeys(("", "NA", "null", "na", "NULL"), math.nan)
_OTHER_MARK = {".": ",", ",": "."}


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
    return bool(_NUMBER.fullmatch(cell)) or any(form.fullmatch(cell) for form in _GROUPED.values())


def is_meant_as_number(cell: str) -> bool:
    """Tell whether a cell is a number, or a spoilt one: ``5..5``, ``<0.1``, ``(3)``, ``4 mg``."""
    is_spoilt = len(cell) < 100 and bool(_SPOILT_NUMBER.fullmatch(cell.strip()))
    return is_spoilt or is_number(cell) or cell.strip() in _SPREADSHEET_ERRORS


def parse_count(cell: str) -> int | None:
    """Return the count that a cell declares, or None if it is no count."""
    return int(cell) if re.fullmatch(r"\s*[0-9]{1,30}\s*", cell) else None


def parse_number(cell: str, mark: str) -> float:
    """Read one number, with ``mark`` before its decimals, or raise a ``ValueError``."""
    cell = _plain(cell)
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[{_OTHER_MARK[mark]}' ]", "", cell)
    if _OTHER_MARK[mark] in cell or not _NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return float(cell.replace(",", "."))


def may_be_either(cell: str) -> bool:
    """Tell whether a cell is a number in both conventions, a thousand times apart."""
    return bool(_EITHER.fullmatch(_plain(cell)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Find the decimal mark from the numbers themselves, or return None if it is in doubt."""
    sure = {".": 0, ",": 0}
    doubtful = {".": 0, ",": 0}
    has_small_count = has_large_count = False
    for cell in map(_plain, cells):
        if cell.lstrip("+-").isdecimal():
            n_digits = len(cell.lstrip("+-0"))
            has_small_count |= 0 < n_digits <= 3
            has_large_count |= n_digits > 3
        elif _EITHER.fullmatch(cell):
            doubtful[cell[-4]] += 1
        elif (last := max(cell.rfind("."), cell.rfind(","))) >= 0 and is_number(cell):
            mark = cell[last]
            sure[mark if cell.count(mark) == 1 else _OTHER_MARK[mark]] += 1
            if sure["."] > 200 and not sure[","]:
                break
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    # Counts that all have a point from 1.000 up, and none below, may be grouped in thousands.
    if doubtful[","] or (doubtful["."] and has_small_count and not has_large_count):
        return None
    return "."


def parse_plain_row(cells: Sequence[str], mark: str) -> np.ndarray | None:
    """Read a row of plain numbers and missing values quickly; None if it holds anything else."""
    joined = "\0".join(cells)
    # fastnumbers would take a footnote's superscript for a digit, and nan(text) for NaN.
    if not joined.isascii() or "(" in joined or _OTHER_MARK[mark] in joined:
        return None
    if mark == "," and cells:
        cells = joined.replace(",", ".").split("\0")
    try:
        return try_array(cells, on_fail=_USUAL_MISSING.__getitem__)
    except KeyError:
        return None
