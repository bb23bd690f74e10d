"""Tells samples from other columns of numbers, by how far they resemble one another."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

import numpy as np
import pandas as pd

from exprmap.io._text.names import heads_annotation, words

MIN_ROWS = 8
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
N_AT_EACH_END = 20


class Verdict(Enum):
    """What a column of numbers is."""

    SAMPLE = auto()
    LIKELY_SAMPLE = auto()
    ANNOTATION = auto()
    LIKELY_ANNOTATION = auto()
    UNCLEAR = auto()


class Likeness:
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


def some_rows(values: np.ndarray) -> np.ndarray:
    """Return rows from all over a table, which may be sorted."""
    return np.asarray(values[:: len(values) // _MAX_ROWS + 1])


@lru_cache(2**16)
def sounds_like_annotation(heading: str) -> bool:
    """Tell whether any one word of a heading is known from annotation, as in ``gene_chr``."""
    return any(heads_annotation(word, "gene") for word in words(heading).split())


def heading_form(heading: str) -> str:
    """Return what the headings of numbered replicates have in common."""
    return re.sub(r"\d+", "0", heading)


@lru_cache(2**16)
def heading_traits(heading: str) -> set[str]:
    """Return what a sample's name shares with others: its first or last word, or its shape."""
    parts = heading_form(words(heading)).split() or [""]
    shape = re.sub(r"[^\W\d_]+", "a", heading_form(heading))
    return {f"{parts[0]}<", f">{parts[-1]}", *([shape] if "0" in shape else [])}


@dataclass(frozen=True)
class NumericColumns:
    """A table's columns of numbers, and what their cells and places say about them."""

    headings: Sequence[str]
    values: np.ndarray
    # Columns with no annotation between them have the same number here.
    blocks: Sequence[int]
    # With some cells that are no numbers.
    faulty: Collection[int]
    # Headed like annotation, by a word that may also name a sample.
    ambiguous: Collection[int]


def apart_from(blocks: Sequence[int], samples: Sequence[int]) -> list[int]:
    """Return the columns outside the block that holds most of the samples, if there is one."""
    counts = Counter(blocks[column] for column in samples)
    block, count = counts.most_common(1)[0]
    return [i for i, own in enumerate(blocks) if own != block] if 2 * count > len(samples) else []


def verdicts(columns: NumericColumns) -> dict[int, Verdict]:
    """Return the verdict of each column that is not plainly a sample."""
    n_rows, n_columns = columns.values.shape
    found = dict.fromkeys(columns.ambiguous, Verdict.LIKELY_ANNOTATION)
    if n_rows >= MIN_ROWS and n_columns > 2:
        judge = _Judge(columns)
        if len(judge.core) > 1:
            found |= {column: judge.verdict(i) for i, column in enumerate(judge.seen)}
    return {column: verdict for column, verdict in found.items() if verdict is not Verdict.SAMPLE}


class _Judge:
    """Holds columns against the core, which is the largest group of columns that are alike."""

    def __init__(self, columns: NumericColumns) -> None:
        self.columns, headings = columns, columns.headings
        self.hinted = {i for i, heading in enumerate(headings) if sounds_like_annotation(heading)}
        # Of a wide table, those at the ends, the suspects and some others are enough.
        every, n = range(len(headings)), N_AT_EACH_END
        suspects = sorted({*self.hinted, *apart_from(columns.blocks, every)})[: 10 * n]
        self.seen = sorted({*every[:n], *every[-n:], *every[:: len(every) // n + 1], *suspects})
        self.likeness = Likeness(some_rows(columns.values)[:, self.seen])
        plain = [i for i, column in enumerate(self.seen) if column not in self.hinted]
        self.core = self.likeness.core(plain if len(plain) > 1 else list(range(len(self.seen))))
        # Samples of other classes, and centred values, lower what can be expected of a sample.
        self.in_range = [
            i for i in plain if self.likeness.ks[i, self.core].min() < _OTHER_RANGE / 2
        ]
        self.apart = set(apart_from(columns.blocks, [self.seen[i] for i in self.core]))
        self.forms = Counter(map(heading_form, headings))
        traits = [heading_traits(headings[self.seen[i]]) for i in self.core]
        self.traits = Counter(trait for own in traits for trait in own)
        n_with_kin = sum(any(self.traits[trait] > 1 for trait in own) for own in traits)
        self.is_family = 2 * n_with_kin > len(traits)

    def verdict(self, i: int) -> Verdict:
        """Judge the ``i``-th column of those seen.

        No one sign makes it annotation, since a sample may have failed, be unlogged, or be of
        another tissue. Its values must differ, and its heading or its place must agree.
        """
        columns, column, likeness = self.columns, self.seen[i], self.likeness
        heading, peers = columns.headings[column], [j for j in self.core if j != i]
        is_hinted, is_apart = column in self.hinted, column in self.apart
        has_kin = self.forms[heading_form(heading)] > 1 or any(
            self.traits[trait] > (i in self.core) for trait in heading_traits(heading)
        )
        is_replicate = any(
            heading_form(columns.headings[self.seen[j]]) == heading_form(heading) for j in peers
        )
        is_inside = self.seen[peers[0]] < column < self.seen[peers[-1]]
        if is_replicate or (is_inside and not is_hinted and not is_apart):
            return Verdict.SAMPLE

        own, samples = likeness.values[:, i], likeness.values[:, peers]
        is_odd = self.is_family and not has_kin
        if np.isnan(own).all() and column not in columns.ambiguous:
            is_empty = column not in columns.faulty
            is_annotation = not has_kin and (is_hinted or is_apart or (is_odd and is_empty))
            return Verdict.ANNOTATION if is_annotation else Verdict.SAMPLE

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

        if column in columns.ambiguous:
            return Verdict.SAMPLE if is_alike and ks < _OTHER_RANGE else Verdict.LIKELY_ANNOTATION
        is_flag = is_hinted and other_kind and set(own) == {0, 1}
        if _has_failed(own, samples) and not is_apart and not is_flag:
            return Verdict.SAMPLE
        if is_hinted and (other_range or (other_pattern and not has_kin)):
            return Verdict.LIKELY_ANNOTATION if has_kin else Verdict.ANNOTATION
        if has_kin or is_inside:
            is_doubtful = other_pattern and is_stranger and other_range
            return Verdict.LIKELY_SAMPLE if is_doubtful else Verdict.SAMPLE
        if is_apart and (other_pattern or other_range or ks > _OTHER_RANGE):
            return Verdict.LIKELY_ANNOTATION
        # With only its name against it, it must differ in a way that few reads do not explain.
        is_larger = other_pattern and usual > _ALIKE and (own > samples.T).mean() > 0.5
        other_kind &= not (likeness.is_whole[i] and np.nanmin(own) == 0)
        is_faint = not other_kind and _is_background(own, samples)
        differs = other_kind or (other_range and ks > chance)
        if (is_stranger or is_larger) and differs and not is_faint:
            if other_pattern:
                return Verdict.LIKELY_ANNOTATION if is_odd else Verdict.UNCLEAR
            # Samples that hardly correlate, such as log ratios, are known by their range alone.
            is_off = ks > _DISJOINT or other_kind or _has_other_sign(own, samples)
            if is_off and not _is_on_other_scale(own, samples):
                return Verdict.UNCLEAR
        if never_silent:
            return Verdict.UNCLEAR
        stands_out = ks > likeness.ks[np.ix_(peers, peers)].mean() + chance / 2
        is_doubtful = other_range or (is_stranger and (usual > chance or stands_out))
        return Verdict.LIKELY_SAMPLE if is_doubtful else Verdict.SAMPLE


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
    ks = Likeness(np.column_stack([*rescaled, samples])).ks
    return bool(ks[: len(rescaled), len(rescaled) :].min() < 0.8 * _OTHER_RANGE)


def _has_failed(own: np.ndarray, samples: np.ndarray) -> bool:
    """Recognise a sample with most genes missing, at the lowest value, or at qPCR's last cycle."""
    floor, ceiling = np.nanmin(own), np.nanmax(own)
    if (own == ceiling).mean() > 0.5 and 1 < np.nanmax(samples) <= ceiling < 2 * np.nanmax(samples):
        return True
    is_low = not (samples < floor).mean() > 0.5
    return (is_low or floor == 0) and bool((~(own > floor)).mean() > 0.5)
