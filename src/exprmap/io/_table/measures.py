"""Chooses the samples' columns of a table that has several measures of each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from exprmap._utils.messages import inform, listed
from exprmap.io._table.evidence import MIN_ROWS, Likeness, some_rows, sounds_like_annotation
from exprmap.io._text.names import UNIT, words
from exprmap.io._text.source import FileError, Source

_MAX_COMPARED = 8


def tell_of_samples(reason: str, names: Sequence[str]) -> None:
    """Say which columns were taken for the samples, and why."""
    inform(f"{reason}, so its samples are {listed(names, 2)}. `value_columns` takes others.")


def _several_measures(source: Source, line: int, first: str, second: str) -> FileError:
    return source.error(
        line,
        f"'{first}' and '{second}' seem to be two measures of one sample. Choose the "
        "columns to read with `value_columns`, which takes patterns such as '*_TPM'.",
    )


def check_one_unit(source: Source, line: int, names: Sequence[str]) -> None:
    """Refuse to take a sample's counts and its TPM for two samples."""
    seen: dict[str, tuple[list[str], str]] = {}
    for name in names:
        units = [found[0] for found in UNIT.finditer(words(name))]
        sample = " ".join(UNIT.sub("", words(name)).split())
        first_units, first = seen.setdefault(sample, (units, name))
        if units != first_units:
            raise _several_measures(source, line, first, name)


def _grids(names: Sequence[str]) -> list[dict[str, list[int]]]:
    """Find the sets of endings, or of beginnings, that all go with the same stems."""
    with_affix: dict[tuple[bool, str], dict[str, int]] = defaultdict(dict)
    bare = {name: column for column, name in enumerate(names)}
    for column, name in enumerate(names):
        for cut in re.finditer(r"[\W_]+", name):
            start, end = name[: cut.start()], name[cut.end() :]
            with_affix[True, end][start] = with_affix[False, start][end] = column
    grids: dict[tuple[bool, tuple[str, ...]], dict[str, list[int]]] = defaultdict(dict)
    for (is_ending, affix), columns in with_affix.items():
        # Numbered endings are replicates.
        if len(columns) > 1 and re.search(r"[^\W\d_]", affix):
            stems = tuple(sorted(columns))
            grids[is_ending, stems][affix] = [columns[stem] for stem in stems]
            if all(stem in bare for stem in stems):
                grids[is_ending, stems][""] = [bare[stem] for stem in stems]
    found = [grid for grid in grids.values() if len(grid) > 1]
    return sorted(found, key=lambda grid: (-sum(map(len, grid.values())), len(grid)))[:4]


def other_measures(
    source: Source, line: int, names: Sequence[str], values: np.ndarray
) -> list[int]:
    """Return the columns that accompany each sample, such as its detection p-value.

    A design repeats stems too, as in ``A_tumor`` and ``A_normal``, but its columns are alike.
    """
    rows = some_rows(values)
    for grid in _grids(names) if len(rows) >= MIN_ROWS else ():
        units = {affix: UNIT.findall(words(affix)) for affix in grid}
        is_minor = {a: sounds_like_annotation(a) or _is_share(rows[:, grid[a]]) for a in grid}
        best, *rest = sorted(grid, key=lambda a: (not units[a], is_minor[a], len(a) > 0))
        unlike = [
            affix
            for affix in rest[: 4 * _MAX_COMPARED]
            if not (units[best] and units[affix] == units[best])
            and _is_other_measure(rows, grid[best], grid[affix], bool(units[best]))
        ]
        for affix in unlike:
            if units[affix] or (best and not units[best] and not is_minor[affix]):
                raise _several_measures(source, line, names[grid[best][0]], names[grid[affix][0]])
        if others := {column for affix in unlike for column in grid[affix]}:
            samples = [name for column, name in enumerate(names) if column not in others]
            tell_of_samples(f"{source.at(None)} has several measures of each sample", samples)
            return sorted(others)
    return []


def _is_share(values: np.ndarray) -> bool:
    """Recognise p-values and the like."""
    return not ((values < 0) | (values > 1)).any() and bool((values % 1 > 0).any())


def _is_other_measure(rows: np.ndarray, ours: list[int], theirs: list[int], has_unit: bool) -> bool:
    """Tell whether every sample's second column differs from its first, and all in one way."""
    ours, theirs = ours[:_MAX_COMPARED], theirs[:_MAX_COMPARED]
    n = len(ours)
    likeness = Likeness(rows[:, ours + theirs])
    first, second = likeness.values[:, :n], likeness.values[:, n:]
    if max(likeness.ks[:n, :n].max(), likeness.ks[n:, n:].max()) > 0.75 or np.isnan(second).all():
        return False
    # Confidence limits lie on one side of their value in every row.
    if has_unit and (second > first).any() != (second < first).any():
        return True
    has_failed = (np.nan_to_num(second) == 0).mean() > 0.5 and likeness.is_whole.all()
    other_range = likeness.ks[:n, n:].diagonal().min() > 0.5 and not has_failed
    usual = likeness.usual_correlation(list(range(n)))
    other_pattern = usual > 0.5 and np.median(likeness.correlation[:n, n:].diagonal()) < 0.6 * usual
    other_kind = (
        _is_share(first) != _is_share(second)
        or likeness.is_whole[:n].all() != likeness.is_whole[n:].all()
    )
    return bool(other_range and (other_pattern or other_kind))
