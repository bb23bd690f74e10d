"""Moves columns of numbers that are no samples, such as means and p-values, to annotation."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from exprmap._utils.messages import inform, listed
from exprmap.io._table.columns import may_be_a_sample, statistic_headings
from exprmap.io._table.evidence import (
    MIN_ROWS,
    N_AT_EACH_END,
    Likeness,
    NumericColumns,
    Verdict,
    apart_from,
    heading_form,
    heading_traits,
    some_rows,
    sounds_like_annotation,
    verdicts,
)
from exprmap.io._text.body import Body
from exprmap.io._text.names import UNIT, words
from exprmap.io._text.source import FileError, Source, warn_and_keep

_MAX_COMPARED = 8

_SUMMARIES: dict[str, Callable[..., Any]] = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "median": np.nanmedian,
    "max": np.nanmax,
    "min": np.nanmin,
    "sd": partial(np.nanstd, ddof=1),
    "population sd": np.nanstd,
    "variance": partial(np.nanvar, ddof=1),
}


def samples_only(
    source: Source, line: int, headings: list[str], columns: list[int], body: Body
) -> tuple[Body, list[int]]:
    """Return the body with only the samples as its values, and the positions of those."""
    # A sample's own statistics stand among the samples.
    expected = {"", *statistic_headings(headings)}
    walls = sorted(column for column in body.text if headings[column] not in expected)
    _check_one_unit(source, line, [headings[column] for column in columns])
    for find in (partial(_other_measures, source, line), summaries):
        body, columns = _moved(body, columns, find([headings[i] for i in columns], body.values))

    names = [headings[column] for column in columns]
    ambiguous = [i for i, name in enumerate(names) if may_be_a_sample(name, headings)]
    blocks = np.searchsorted(walls, columns).tolist()
    found = verdicts(NumericColumns(names, body.values, blocks, body.faults, ambiguous))
    moved = {i for i in found if found[i] is not Verdict.LIKELY_SAMPLE}
    samples = [i for i in range(len(names)) if i not in moved]

    def having(verdict: Verdict) -> list[str]:
        return [names[i] for i in sorted(found) if found[i] is verdict]

    if unclear := having(Verdict.UNCLEAR):
        raise source.error(
            line,
            f"the numbers of {listed(unclear)} are unlike the samples' in both range and pattern. "
            "If they are no samples, list them in `annotation`; if they are, list all the samples "
            "in `value_columns`.",
        )
    if likely := having(Verdict.LIKELY_ANNOTATION):
        warn_and_keep(
            f"{source.at(None)}: took {listed(likely)} for annotation, going by heading and "
            "numbers. If that is wrong, list all the samples in `value_columns`."
        )
    apart = apart_from(blocks, samples) if len(samples) > 3 else []
    if kept := [names[i] for i in apart if i not in found]:
        warn_and_keep(
            f"{source.at(None)}: {listed(kept)} stand among the annotation, but hold numbers and "
            "are read as samples. If they are not, list them in `annotation`."
        )
    if odd := having(Verdict.LIKELY_SAMPLE):
        warn_and_keep(
            f"{source.at(None)}: {listed(odd)} are read as samples, but their numbers are unlike "
            "the others'. If they are no samples, list them in `annotation`."
        )
    return _moved(body, columns, moved)


def _moved(body: Body, columns: list[int], moved: Collection[int]) -> tuple[Body, list[int]]:
    """Turn some value columns back into text."""
    if not moved:
        return body, columns
    text, mark = dict(body.text), body.decimal or "."
    for i in moved:
        cells = body.faults[i][1] if i in body.faults else {}
        text[columns[i]] = [
            cells.get(line, repr(value).removesuffix(".0").replace(".", mark).replace("nan", ""))
            for line, value in zip(body.lines, np.asarray(body.values[:, i]).tolist(), strict=True)
        ]
    kept = sorted(set(range(len(columns))) - set(moved))
    faults = {kept.index(i): fault for i, fault in body.faults.items() if i not in moved}
    body = replace(
        body,
        values=body.values[:, kept],
        text=dict(sorted(text.items())),
        faults=faults,
        decimal=mark,
    )
    return body, [columns[i] for i in kept]


def tell_of_samples(reason: str, names: Sequence[str]) -> None:
    """Say which columns were taken for the samples, and why."""
    inform(f"{reason}, so its samples are {listed(names, 2)}. `value_columns` takes others.")


def _several_measures(source: Source, line: int, first: str, second: str) -> FileError:
    return source.error(
        line,
        f"'{first}' and '{second}' seem to be two measures of one sample. Choose the "
        "columns to read with `value_columns`, which takes patterns such as '*_TPM'.",
    )


def _check_one_unit(source: Source, line: int, names: Sequence[str]) -> None:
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


def _other_measures(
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


def summaries(headings: Sequence[str], values: np.ndarray) -> list[int]:
    """Return their positions."""
    rows = some_rows(values)
    if len(rows) < MIN_ROWS:
        return []
    by_form = defaultdict(list)
    for column, heading in enumerate(headings):
        by_form[heading_form(heading)].append(column)
    replicates = [group for group in by_form.values() if len(group) > 1]
    alone = [group[0] for group in by_form.values() if len(group) == 1]
    plain = [i for i, heading in enumerate(headings) if not sounds_like_annotation(heading)]
    # A few full rows rule out nearly every column.
    is_full = (np.nan_to_num(rows) != 0).mean(axis=1) + np.isfinite(rows).all(axis=1)
    few = rows[np.argsort(-is_full, kind="stable")[:3]]
    found = []
    for column in dict.fromkeys(alone[:N_AT_EACH_END] + alone[-N_AT_EACH_END:]):
        own = rows[:, column]
        if len(np.unique(own)) < MIN_ROWS:
            continue
        decimals = next((n for n in range(6) if np.array_equal(own, own.round(n), True)), 6)
        close = partial(np.allclose, rtol=1e-4, atol=0.51 * 10**-decimals, equal_nan=True)
        kin = [
            i
            for i in plain[: 10 * N_AT_EACH_END]
            if heading_traits(headings[i]) & heading_traits(headings[column])
        ]
        for members in (plain, kin, [*chain(*replicates)], *replicates[:N_AT_EACH_END]):
            group = [i for i in members if i != column]
            if len(group) > 1 and any(
                close(_summary(name, few[:, group]), few[:, column])
                and close(_summary(name, rows[:, group]), own)
                and not close(_summary("max", np.abs(rows[:, group] - own[:, None]).T).min(), 0)
                for name in _SUMMARIES
            ):
                found.append(column)
                break
    return found


def _summary(name: str, rows: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(_SUMMARIES[name](rows, axis=1))
