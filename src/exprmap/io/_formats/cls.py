"""CLS: one class for each sample, in the order of the data file."""

from __future__ import annotations

from typing import Any

import pandas as pd

from exprmap._utils.messages import counted, listed
from exprmap.io._text.annotation import typed
from exprmap.io._text.lines import Line, TextFile
from exprmap.io._text.names import repeated
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import Source, warn_and_keep


def read_cls(text: TextFile, n_samples: int) -> dict[str, Any]:
    """Return the column ``class``, or the named profiles of a numeric CLS file."""
    source, lines = text.source, list(text.filled_lines())
    if lines[0][1].strip().lower() == "#numeric":
        return _profiles(source, lines[1:], n_samples)
    counts = [parse_count(word) for word in lines[0][1].split()]
    if len(counts) != 3 or None in counts:
        raise source.error(lines[0][0], "a CLS file starts with three numbers, as in '38 2 1'.")
    if len(lines) < 3 or not lines[1][1].lstrip().startswith("#"):
        raise source.error(lines[0][0] + 1, "expected '#' and the class names, then the labels.")
    names = lines[1][1].strip().lstrip("#").split()
    if len(names) != counts[1] or repeated(names):
        problem = f"{counts[1]} classes declared, {len(set(names))} named."
        raise source.error(lines[1][0], problem)
    line, codes = lines[2][0], [word for _, words in lines[2:] for word in words.split()]
    if len(codes) != counts[0]:
        raise source.error(line, f"{counts[0]} labels declared, {len(codes)} found.")
    _check_count(source, line, len(codes), n_samples)
    name_of = _class_names(source, line, codes, names)
    return {"class": pd.Categorical([name_of[code] for code in codes], categories=names)}


def _class_names(source: Source, line: int, codes: list[str], names: list[str]) -> dict[str, str]:
    seen = list(dict.fromkeys(codes))
    if set(seen) <= set(names):
        return dict(zip(names, names, strict=True))
    by_number = {str(number): name for number, name in enumerate(names)}
    if set(seen) <= set(by_number):
        if seen != sorted(seen, key=int):
            warn_and_keep(
                f"{source.at(line)}: the labels do not start with 0. Here 0 means '{names[0]}', as "
                f"in GenePattern; GSEA would give that name to the first label, {seen[0]}."
            )
        return by_number
    if len(seen) != len(names):
        raise source.error(line, f"the labels {listed(seen)} do not fit {listed(names)}.")
    return dict(zip(seen, names, strict=True))


def _profiles(source: Source, lines: list[Line], n_samples: int) -> dict[str, Any]:
    if not lines or len(lines) % 2 or not all(name.startswith("#") for _, name in lines[::2]):
        raise source.error(2, "expected pairs of lines: '#' and a name, then the values.")
    profiles = {}
    for (_, name), (line, values) in zip(lines[::2], lines[1::2], strict=True):
        _check_count(source, line, len(values.split()), n_samples)
        profiles[name.strip("# \t")] = typed("", values.split())
    return profiles


def _check_count(source: Source, line: int, n_labels: int, n_samples: int) -> None:
    if n_labels != n_samples:
        raise source.error(
            line, f"it labels {counted(n_labels, 'sample')}, but the data has {n_samples:,}."
        )
