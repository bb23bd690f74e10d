"""Splits tab-separated bytes into columns without the GIL, so that files are read side by side.

On salmon's files this takes a tenth of the time of ``pandas.read_csv`` with exact numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from exprmap._utils.jit import kernel
from exprmap.io._text.cells import clean, is_read_counter

_SKIPPED, _TEXT = -2, -1
_TAB, _LINE_END, _POINT, _ZERO, _NINE = b"\t\n.09"
# So few digits, and their power of ten, are exact in a float. Their quotient is rounded once.
_MAX_DIGITS = 15
_POWERS = np.array([float(10**n) for n in range(_MAX_DIGITS + 1)])


def plain_columns(
    rows: bytes, width: int, texts: Sequence[int], numbers: Sequence[int], has_points: bool
) -> tuple[dict[int, list[str]], np.ndarray] | None:
    """Return the columns of text, and numbers x genes, unless a row is not as programs write it.

    The first of ``texts`` has the ids.
    """
    if not (rows.endswith(b"\n") and rows.isascii()) or b'"' in rows:
        return None
    roles = np.full(width, _SKIPPED)
    roles[list(texts)], roles[list(numbers)] = _TEXT, range(len(numbers))
    data = np.frombuffer(rows, np.uint8)
    values = np.empty((len(numbers), np.count_nonzero(data == _LINE_END)))
    is_plain, text, others = _split(data, roles, has_points, values)
    if not is_plain or (len(others) and not has_points):
        return None
    cells = [rows[start:end].replace(b"_", b"?") for start, end in others[:, 2:].tolist()]
    try:
        values[others[:, 0], others[:, 1]] = list(map(float, cells))
    except ValueError:
        return None
    columns, is_gene = _genes(text.tobytes(), tuple(texts))
    return columns, values if is_gene.all() else values[:, is_gene]


# Samples mostly list the same ids.
@lru_cache(1)
def _genes(text: bytes, texts: tuple[int, ...]) -> tuple[dict[int, list[str]], np.ndarray]:
    """Return the columns without the rows that are counters of reads, and which rows remain."""
    cells = np.array(text.decode("ascii").split("\t")[:-1], object).reshape(-1, len(texts))
    columns = dict(zip(sorted(texts), cells.T, strict=True))
    ids = columns[texts[0]] = np.array(list(map(clean, columns[texts[0]])), object)
    is_gene = np.array([not is_read_counter(name) for name in ids])
    return {column: own[is_gene].tolist() for column, own in columns.items()}, is_gene


@kernel()
def _split(
    data: np.ndarray, roles: np.ndarray, has_points: bool, values: np.ndarray
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Gather the text, read plain decimals, and list the places of other numbers, such as 1e-9."""
    text, others = np.empty_like(data), np.empty((values.size, 4), np.int64)
    at = n_text = n_others = 0
    for row in range(values.shape[1]):
        for column, role in enumerate(roles):
            start, whole, point, n_odd = at, 0, -1, 0
            byte = data[at]
            while byte > _LINE_END:
                if role == _TEXT:
                    text[np.uint64(n_text)] = byte
                    n_text += 1
                elif _ZERO <= byte <= _NINE:
                    whole = 10 * whole + int(np.int64(byte)) - _ZERO
                elif byte == _POINT and point < 0 and has_points:
                    point = at
                else:
                    n_odd += 1
                at += 1
                byte = data[np.uint64(at)]
            if byte != (_LINE_END if column == len(roles) - 1 else _TAB):
                return False, text, others
            if role == _TEXT:
                text[n_text] = _TAB
                n_text += 1
            elif role >= 0 and not n_odd and 0 < at - start - (point >= 0) <= _MAX_DIGITS:
                values[role, row] = whole / _POWERS[at - point - 1 if point >= 0 else 0]
            elif role >= 0:
                others[n_others] = role, row, start, at
                n_others += 1
            at += 1
    return True, text[:n_text], others[:n_others]
