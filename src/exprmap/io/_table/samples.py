"""Moves columns of numbers that are no samples, such as means and p-values, to annotation."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from exprmap._utils.messages import listed
from exprmap.io._table.columns import may_be_a_sample, statistic_headings, tell_of_samples
from exprmap.io._text.body import Body
from exprmap.io._text.cells import UNIT, heads_annotation, words
from exprmap.io._text.files import FileError, Source, warn_and_keep

_MIN_ROWS = 8
_MAX_ROWS = 2000
# Samples correlate, in ranks, at least this well before a lack of correlation means anything.
_MIN_CORRELATION = 0.5
# Shares of the samples' usual correlation. Other tissues reach the first, and replicates both.
_UNRELATED, _ALIKE = 0.6, 0.85
# The Kolmogorov-Smirnov distance, `ks`, beyond which two columns' ranges differ, or part.
_OTHER_RANGE, _DISJOINT = 0.5, 0.95
_CHANCE_SDS = 3
# So many zeros in each sample, and none in another, are no chance.
_MIN_ZEROS = 20
_N_AT_EACH_END = 20
_MAX_COMPARED = 8

Verdict = Literal[
    "sample", "likely sample", "misplaced", "annotation", "likely annotation", "unclear"
]
_WARNINGS: dict[Verdict, str] = {
    "likely annotation": "took {} for annotation, going by heading and numbers. If that is wrong, "
    "list all the samples in `value_columns`.",
    "misplaced": "{} stand among the annotation, but hold numbers and are read as samples. If they "
    "are not, list them in `annotation`.",
    "likely sample": "{} are read as samples, but their numbers are unlike the others'. If they "
    "are no samples, list them in `annotation`.",
}


def keep_samples(source: Source, line: int, body: Body) -> None:
    """Leave only the samples among the body's values."""
    # A sample's own statistics stand among the samples.
    expected = {"", *statistic_headings(body.headings)}
    walls = [column for column in body.text if body.headings[column] not in expected]
    _check_one_unit(source, line, body.names)
    has_rows = len(body.ids) >= _MIN_ROWS
    if has_rows:
        _set_aside(body, _other_measures(source, line, body.names, _some_rows(body.values)))
        _set_aside(body, _summaries(body.names, _some_rows(body.values)))

    names, blocks = body.names, np.searchsorted(walls, body.columns).tolist()
    verdicts: list[Verdict] = [
        "likely annotation" if may_be_a_sample(name, body.headings) else "sample" for name in names
    ]
    if has_rows and len(names) > 2:
        judge = _Judge(body, blocks)
        for i, column in enumerate(judge.seen) if len(judge.core) > 1 else ():
            verdicts[column] = judge.verdict(i)
    samples = [i for i, verdict in enumerate(verdicts) if verdict in ("sample", "likely sample")]
    for i in _apart_from(blocks, samples) if len(samples) > 3 else ():
        if verdicts[i] == "sample":
            verdicts[i] = "misplaced"

    def having(verdict: Verdict) -> str:
        return listed(name for name, own in zip(names, verdicts, strict=True) if own == verdict)

    if "unclear" in verdicts:
        raise source.error(
            line,
            f"the numbers of {having('unclear')} are unlike the samples' in both range and "
            "pattern. If they are no samples, list them in `annotation`; if they are, list all the "
            "samples in `value_columns`.",
        )
    for verdict, warning in _WARNINGS.items():
        if verdict in verdicts:
            warn_and_keep(f"{source.at(None)}: {warning.format(having(verdict))}")
    _set_aside(body, sorted(set(range(len(names))) - set(samples)))


def _set_aside(body: Body, moved: list[int]) -> None:
    """Turn some columns of the values back into text."""
    if not moved:
        return
    mark = body.decimal = body.decimal or "."
    for i in moved:
        _, cells = body.faults.pop(body.columns[i], (None, {}))
        body.text[body.columns[i]] = [
            cells.get(line, repr(value).removesuffix(".0").replace(".", mark).replace("nan", ""))
            for line, value in zip(body.lines, np.asarray(body.values[:, i]).tolist(), strict=True)
        ]
    kept = np.delete(range(len(body.columns)), moved)
    body.values, body.columns = body.values[:, kept], [body.columns[i] for i in kept]


class _Likeness:
    """Compares the columns of rows x columns in pattern, and in range and kind of number."""

    def __init__(self, values: np.ndarray) -> None:
        table = pd.DataFrame(values).replace([np.inf, -np.inf], np.nan)
        self.values = values = table.to_numpy()
        ranks = table.rank(pct=True)
        ranks = (ranks - ranks.mean()).fillna(0).to_numpy()
        ranks = ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-6)
        self.correlation = ranks.T @ ranks
        steps = np.unique(table.quantile(np.linspace(0, 1, 11)).fillna(0))
        below = [np.searchsorted(np.sort(column), steps, "right") for column in values.T]
        shares = np.array(below) / np.maximum(table.count().to_numpy(), 1)[:, None]
        self.ks = np.array([np.abs(shares - own).max(axis=1) for own in shares])
        self.is_whole = (np.nan_to_num(values) % 1 == 0).all(axis=0)

    def core(self, candidates: list[int]) -> list[int]:
        """Return the largest group of columns that resemble one another."""
        among = np.ix_(candidates, candidates)
        likeness = (self.correlation[among].clip(0) + 1 - self.ks[among]) / 2
        # Empty and constant columns are all alike, and say nothing.
        likeness *= np.outer(*[self.correlation[among].diagonal() > 0.5] * 2)
        np.fill_diagonal(likeness, 0)
        center = (likeness**4).sum(axis=1).argmax()
        is_near = likeness[center] >= 0.75 * likeness[center].max()
        return [
            c
            for i, c in enumerate(candidates)
            if (is_near[i] and likeness[center, i]) or i == center
        ]

    def usual_correlation(self, columns: list[int]) -> float:
        """Return the median correlation between two of these columns."""
        pairs = self.correlation[np.ix_(columns, columns)][np.triu_indices(len(columns), 1)]
        return float(np.median(pairs)) if len(pairs) else 0.0


def _some_rows(values: np.ndarray) -> np.ndarray:
    """Return rows from all over a table, which may be sorted."""
    return np.asarray(values[:: len(values) // _MAX_ROWS + 1])


@lru_cache(2**16)
def _sounds_like_annotation(heading: str) -> bool:
    """Tell whether any one word of a heading is known from annotation, as in ``gene_chr``."""
    return any(heads_annotation(word, "gene") for word in words(heading).split())


def _heading_form(heading: str) -> str:
    """Return what the headings of numbered replicates have in common."""
    return re.sub(r"\d+", "0", heading)


@lru_cache(2**16)
def _heading_traits(heading: str) -> set[str]:
    """Return what a sample's name shares with others: its first or last word, or its shape."""
    parts = _heading_form(words(heading)).split() or [""]
    shape = re.sub(r"[^\W\d_]+", "a", _heading_form(heading))
    return {f"{parts[0]}<", f">{parts[-1]}", *([shape] if "0" in shape else [])}


def _apart_from(blocks: Sequence[int], samples: Sequence[int]) -> list[int]:
    """Return the columns outside the block that holds most of the samples, if there is one."""
    counts = Counter(blocks[column] for column in samples)
    block, count = counts.most_common(1)[0]
    return [i for i, own in enumerate(blocks) if own != block] if 2 * count > len(samples) else []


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


def _other_measures(source: Source, line: int, names: Sequence[str], rows: np.ndarray) -> list[int]:
    """Return the columns that accompany each sample, such as its detection p-value.

    A design repeats stems too, as in ``A_tumor`` and ``A_normal``, but its columns are alike.
    """
    for grid in _grids(names):
        units = {affix: UNIT.findall(words(affix)) for affix in grid}
        is_minor = {a: _sounds_like_annotation(a) or _is_share(rows[:, grid[a]]) for a in grid}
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
    likeness = _Likeness(rows[:, ours + theirs])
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


def _summaries(headings: Sequence[str], rows: np.ndarray) -> list[int]:
    """Return the columns that are the sum, mean or the like of a group of others."""
    by_form = defaultdict(list)
    for column, heading in enumerate(headings):
        by_form[_heading_form(heading)].append(column)
    replicates = [group for group in by_form.values() if len(group) > 1]
    alone = [group[0] for group in by_form.values() if len(group) == 1]
    plain = [i for i, heading in enumerate(headings) if not _sounds_like_annotation(heading)]
    # A few full rows rule out nearly every column.
    is_full = (np.nan_to_num(rows) != 0).mean(axis=1) + np.isfinite(rows).all(axis=1)
    few = rows[np.argsort(-is_full, kind="stable")[:3]]

    @cache
    def of_few(group: tuple[int, ...]) -> np.ndarray:
        return _summarised(few[:, group])

    def is_summary(column: int) -> bool:
        own, traits = rows[:, column], _heading_traits(headings[column])
        decimals = next((n for n in range(6) if np.array_equal(own, own.round(n), True)), 6)
        is_among = partial(_is_among, tolerance=0.51 * 10**-decimals)
        kin = [i for i in plain[: 10 * _N_AT_EACH_END] if _heading_traits(headings[i]) & traits]
        groups = (plain, kin, [*chain(*replicates)], *replicates[:_N_AT_EACH_END])
        others = (tuple(i for i in group if i != column) for group in groups)
        return len(np.unique(own)) >= _MIN_ROWS and any(
            is_among(few[:, column], of_few(group))
            and is_among(own, _summarised(rows[:, group]))
            # A copy of a sample is no summary.
            and not is_among(own, rows[:, group].T)
            for group in others
            if len(group) > 1
        )

    return list(filter(is_summary, {*alone[:_N_AT_EACH_END], *alone[-_N_AT_EACH_END:]}))


def _is_among(own: np.ndarray, others: np.ndarray, tolerance: float) -> bool:
    return bool(np.isclose(others, own, 1e-4, tolerance, equal_nan=True).all(axis=1).any())


def _summarised(rows: np.ndarray) -> np.ndarray:
    """Return summaries x rows."""
    plain = (np.nansum, np.nanmean, np.nanmedian, np.nanmax, np.nanmin, np.nanstd)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        variance = np.nanvar(rows, axis=1, ddof=1)
        return np.array([variance, np.sqrt(variance), *(of(rows, axis=1) for of in plain)])


class _Judge:
    """Holds columns against the core, which is the largest group of columns that are alike."""

    def __init__(self, body: Body, blocks: list[int]) -> None:
        """Columns with no annotation between them have the same number in ``blocks``."""
        self.body = body
        self.headings = headings = body.names
        self.hinted = {i for i, heading in enumerate(headings) if _sounds_like_annotation(heading)}
        # Of a wide table, those at the ends, the suspects and some others are enough.
        every, n = range(len(headings)), _N_AT_EACH_END
        suspects = sorted({*self.hinted, *_apart_from(blocks, every)})[: 10 * n]
        self.seen = sorted({*every[:n], *every[-n:], *every[:: len(every) // n + 1], *suspects})
        self.likeness = _Likeness(_some_rows(body.values)[:, self.seen])
        plain = [i for i, column in enumerate(self.seen) if column not in self.hinted]
        self.core = self.likeness.core(plain if len(plain) > 1 else list(range(len(self.seen))))
        # Samples of other classes, and centred values, lower what can be expected of a sample.
        self.in_range = [
            i for i in plain if self.likeness.ks[i, self.core].min() < _OTHER_RANGE / 2
        ]
        self.apart = set(_apart_from(blocks, [self.seen[i] for i in self.core]))
        self.forms = Counter(map(_heading_form, headings))
        traits = [_heading_traits(headings[self.seen[i]]) for i in self.core]
        self.traits = Counter(trait for own in traits for trait in own)
        n_with_kin = sum(any(self.traits[trait] > 1 for trait in own) for own in traits)
        self.is_family = 2 * n_with_kin > len(traits)

    def verdict(self, i: int) -> Verdict:
        """Judge the ``i``-th column of those seen.

        No one sign makes it annotation, since a sample may have failed, be unlogged, or be of
        another tissue. Its values must differ, and its heading or its place must agree.
        """
        column, likeness = self.seen[i], self.likeness
        heading, peers = self.headings[column], [j for j in self.core if j != i]
        is_hinted, is_apart = column in self.hinted, column in self.apart
        has_kin = self.forms[_heading_form(heading)] > 1 or any(
            self.traits[trait] > (i in self.core) for trait in _heading_traits(heading)
        )
        is_replicate = any(
            _heading_form(self.headings[self.seen[j]]) == _heading_form(heading) for j in peers
        )
        is_inside = self.seen[peers[0]] < column < self.seen[peers[-1]]
        if is_replicate or (is_inside and not is_hinted and not is_apart):
            return "sample"

        own, samples = likeness.values[:, i], likeness.values[:, peers]
        is_odd = self.is_family and not has_kin
        is_ambiguous = may_be_a_sample(heading, self.body.headings)
        if np.isnan(own).all() and not is_ambiguous:
            is_empty = self.body.columns[column] not in self.body.faults
            is_annotation = not has_kin and (is_hinted or is_apart or (is_odd and is_empty))
            return "annotation" if is_annotation else "sample"

        in_range = sorted({*self.core, *self.in_range} - {i})
        usual, ks = likeness.usual_correlation(in_range), likeness.ks[i, peers].min()
        correlation = np.median(likeness.correlation[i, peers])
        chance = _CHANCE_SDS / np.sqrt(len(own))
        is_alike = correlation >= max(_ALIKE * usual, min(chance, _MIN_CORRELATION))
        other_pattern = usual >= _MIN_CORRELATION and correlation < _UNRELATED * usual
        near = np.flatnonzero(likeness.ks[:, peers].min(axis=1) < _OTHER_RANGE)
        closest = likeness.correlation[i, near[near != i]].max()
        is_stranger = not is_alike and closest < max(chance, usual / 4)
        other_kind = (likeness.is_whole[i] != likeness.is_whole[peers]).all()
        never_silent = not is_alike and _lacks_zeros(own, samples)
        other_range = not is_alike and (ks > _OTHER_RANGE or _has_other_sign(own, samples))
        other_range |= never_silent

        if is_ambiguous:
            return "sample" if is_alike and ks < _OTHER_RANGE else "likely annotation"
        is_flag = is_hinted and other_kind and set(own) == {0, 1}
        if _has_failed(own, samples) and not is_apart and not is_flag:
            return "sample"
        if is_hinted and (other_range or (other_pattern and not has_kin)):
            return "likely annotation" if has_kin else "annotation"
        if has_kin or is_inside:
            is_doubtful = other_pattern and is_stranger and other_range
            return "likely sample" if is_doubtful else "sample"
        if is_apart and (other_pattern or other_range or ks > _OTHER_RANGE):
            return "likely annotation"
        # With only its name against it, it must differ in a way that few reads do not explain.
        is_larger = other_pattern and usual > _ALIKE and (own > samples.T).mean() > 0.5
        other_kind &= not (likeness.is_whole[i] and np.nanmin(own) == 0)
        is_faint = not other_kind and _is_background(own, samples)
        differs = other_kind or (other_range and ks > chance)
        if (is_stranger or is_larger) and differs and not is_faint:
            if other_pattern:
                return "likely annotation" if is_odd else "unclear"
            # Samples that hardly correlate, such as log ratios, are known by their range alone.
            is_off = ks > _DISJOINT or other_kind or _has_other_sign(own, samples)
            if is_off and not _is_on_other_scale(own, samples):
                return "unclear"
        if never_silent:
            return "unclear"
        stands_out = ks > likeness.ks[np.ix_(peers, peers)].mean() + chance / 2
        is_doubtful = other_range or (is_stranger and (usual > chance or stands_out))
        return "likely sample" if is_doubtful else "sample"


def _has_other_sign(own: np.ndarray, samples: np.ndarray) -> bool:
    fewer, more = sorted(((own < 0).mean(), (samples < 0).mean()))
    return bool(fewer == 0 and more > 0.2)


def _lacks_zeros(own: np.ndarray, samples: np.ndarray) -> bool:
    """Tell a length or an id from counts, in which every sample has many silent genes."""
    return bool(np.nanmin(own) > 0 and (samples == 0).sum(axis=0).min() >= _MIN_ZEROS)


def _is_background(own: np.ndarray, samples: np.ndarray) -> bool:
    """Recognise a failed array: every gene is about as faint as the others' faintest."""
    floor, quartile, median = np.nanquantile(samples, [0, 0.25, 0.5])
    low, middle, high = np.nanquantile(own, [0.05, 0.5, 0.95])
    return bool(floor > 1 and low > max(floor / 2, 1) and middle < quartile and high < median)


def _is_on_other_scale(own: np.ndarray, samples: np.ndarray) -> bool:
    """Recognise a sample that is the only one to be logged, or not to be."""
    with np.errstate(all="ignore"):
        rescaled = [np.log2(own), np.log2(own + 1), 2**own, 2**own - 1]
    ks = _Likeness(np.column_stack([*rescaled, samples])).ks
    return bool(ks[: len(rescaled), len(rescaled) :].min() < 0.8 * _OTHER_RANGE)


def _has_failed(own: np.ndarray, samples: np.ndarray) -> bool:
    """Recognise a sample with most genes missing, at the lowest value, or at qPCR's last cycle."""
    floor, ceiling = np.nanmin(own), np.nanmax(own)
    if (own == ceiling).mean() > 0.5 and 1 < np.nanmax(samples) <= ceiling < 2 * np.nanmax(samples):
        return True
    is_low = not (samples < floor).mean() > 0.5
    return (is_low or floor == 0) and bool((~(own > floor)).mean() > 0.5)
