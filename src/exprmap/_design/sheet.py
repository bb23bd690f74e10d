"""Reads the columns of the sample sheet as classes or quantities, with what their words suggest."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from exprmap._axis import Items, as_labels, column_kind
from exprmap._axis.columns import ColumnKind
from exprmap._lookup.annotations import user_columns
from exprmap._provenance import stored_params
from exprmap._utils.messages import listed
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.replicates import class_codes, n_levels

# Counts alone cannot tell a patient from a subtype, or a batch from another name for the label.
# A subject can be sampled again; a source, such as a cell line, gives independent replicates.
Meaning: TypeAlias = Literal["subject", "source", "technical", "biological", "outcome", "unknown"]

# The last word of a heading says what it is: `patient_sex` is no patient, `rna_plate` is a plate.
_LAST_WORDS: dict[Meaning, str] = {
    "subject": "patient|pt|subject|subj|donor|individual|indiv|participant|person|volunteer|"
    "animal|mouse|rat|pig|fish|plant",
    "source": "pair|twin|family|litter|cage|tank|(cell)?line|clone|culture|(bio)?rep(licate)?|"
    "(bio)?sample|specimen|ident|block",
    "technical": "lane|plate|chip|array|slide|pool|plex|lot|machine|operator|technician|lab|"
    "laboratory|cent(er|re)|hospital|institution|study|dataset|series|experiment|set|date",
    "biological": "(sub)?(type|class|group)|stage|grade|histology|diagnosis|disease|status|state|"
    "condition|treatment|genotype|phenotype|tissue|region|dose|time(point)?|hour|minute|day|week|"
    "age|sex|gender|cluster|source|description|characteristic",
}
# These speak of processing wherever they stand in a heading, or in the values.
_PROCESSING = re.compile(
    r"batch|\b(library|prep|preparation|extraction|process(ing|ed)|sequenc(ing|ed|er)|scan(ner)?|"
    r"hybridi[sz]ation|run|flowcell|sentrix|kit|platform|instrument|chemistry|layout|"
    r"ffpe|poly ?a|ribo ?(zero|minus)|paired end|(hi|nova|next|mi) ?seq)\b|"
    r"^site$|\b(source|study|collection) site$"
)
_OUTCOME = re.compile(
    r"surviv|censor|\b(os|pfs|dfs|rfs|dmfs|efs|dss|death|vital|relapse|recurrence|follow ?up|"
    r"event|outcome|response)\b"
)
# What an experimenter sets, as opposed to what may follow from the label.
_CONTROLLED = re.compile(
    r"\b(condition|treatment|genotype|strain|diet|tissue|region|cell type|dose|time(point)?|hour|"
    r"minute|day|week)$"
)
# SRA's accessions of one sample, or of one library.
_ACCESSION = re.compile(r"[SED]R[SX]\d+|SAM[NED]A?\d+")
_NUMBERING = re.compile(r"( ?id| (no|nr|identifier|name|number|num|code|barcode|ch))+$")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}")
_PERSONAL = re.compile(r"birth|born|dob|death|diagnos")
# So few different numbers are codes, however seldom they repeat among the subjects.
_MAX_CODES = 3
_TIME_WORDS = {"time", "t", "days", "weeks", "months", "years", "futime"}
_EVENT_WORDS = {"event", "status", "e", "fustat"}
_NO_EVENT = "0|false|no|alive|living|censored"
_EVENT = "1|true|yes|dead|deceased|died|event"


@dataclass(frozen=True)
class Annotation:
    """A column of the sheet. ``codes`` number its ``levels``, with -1 for an empty cell.

    ``numbers`` holds its values if they are numbers, or the ranks of dates.
    """

    name: str
    codes: np.ndarray
    levels: pd.Index
    kind: ColumnKind
    meaning: Meaning
    numbers: np.ndarray | None = None

    @property
    def values(self) -> np.ndarray:
        """Floats for a quantity, and class codes for all else."""
        return self.codes if self.kind == "classes" or self.numbers is None else self.numbers

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of items in each level."""
        return np.bincount(self.codes[self.codes >= 0])

    @cached_property
    def repeated(self) -> float:
        """The share of the items with a value that have it in common with another."""
        return float(self.sizes[self.sizes > 1].sum() / max(self.sizes.sum(), 1))

    @property
    def is_nuisance(self) -> bool:
        """Whether it says where a sample came from or how it was handled."""
        return self.meaning in ("subject", "source", "technical")

    @property
    def is_individual(self) -> bool:
        """Whether its repeated samples in one condition are no replicates, as a cell line's are."""
        return self.meaning in ("subject", "source") and not heading_words(self.name).endswith(
            "line"
        )

    @property
    def is_controlled(self) -> bool:
        """Whether the experimenter has set it."""
        return self.meaning != "technical" and bool(_CONTROLLED.search(heading_words(self.name)))

    @property
    def is_sex(self) -> bool:
        """Whether it records sex, which follows from no label."""
        words = {level.casefold() for level in self.levels[:3]}
        by_values = words in ({"f", "m"}, {"female", "male"})
        return by_values or heading_words(self.name).endswith(("sex", "gender"))

    @property
    def is_position(self) -> bool:
        """Whether it is a place that each batch has, such as a TMT channel."""
        return heading_words(self.name).endswith(("channel", "tmt", "well", "position"))

    @cached_property
    def is_measured(self) -> bool:
        """Whether it holds numbers that do not merely count the classes from 0 or 1."""
        if self.numbers is None or self.is_nuisance:
            return False
        distinct = np.unique(self.numbers[self.codes >= 0])
        return not all((distinct == np.arange(len(distinct)) + (distinct[:1] != 0)).tolist())


@dataclass
class Sheet:
    """The annotation of some items. Each column is read once, when it is first asked for."""

    items: Items
    _read: dict[str, Annotation] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """The user's own columns."""
        return [name for name in user_columns(self.items) if name != self.items.source]

    def __getitem__(self, name: str) -> Annotation:
        if name not in self._read:
            self._read[name] = self._annotation(name)
        return self._read[name]

    def recorded(self, name: str) -> Annotation:
        """Return a column, and make the result go stale when it changes."""
        self.items.column(name)
        return self[name]

    def declare(self, name: str, **known: object) -> None:
        """Overrule the ``kind`` or ``meaning`` that was read."""
        self._read[name] = replace(self[name], **known)  # type: ignore[arg-type]

    def _annotation(self, name: str) -> Annotation:
        column, numbers = self.items.unrecorded().column(name), None
        kind, meaning = column_kind(self.items.frame[name]), column_meaning(name, column)
        if column.dtype.kind in "mM":
            numbers = column.rank(method="dense").to_numpy(float, na_value=np.nan)
            column = column.dt.date if column.dtype.kind == "M" else column
        elif column.dtype.kind in "fiu":
            numbers = column.to_numpy(float, na_value=np.nan)
            numbers = np.where(np.isfinite(numbers), numbers, np.nan)
            column = pd.Series(numbers)
        # A cell may hold a list, which is no label as it stands.
        labels = as_labels(column.map(str, "ignore") if column.dtype == object else column)
        read = Annotation(
            name, class_codes(labels.codes), labels.categories, kind, meaning, numbers
        )
        if name in self._removed_batches and kind == "classes":
            return replace(read, meaning="technical")
        if read.is_nuisance and numbers is not None:
            # Patients and plates are often numbered with holes, and dates count by the day.
            return replace(read, kind="classes") if read.repeated > 0.5 else read
        return replace(read, kind="quantity") if self._measures_subjects(read) else read

    @cached_property
    def _removed_batches(self) -> list[str]:
        return list(stored_params(self.items.adata, "remove_batch").get("batch", ()))

    @cached_property
    def _subjects(self) -> list[str]:
        return [name for name in self.names if meaning_of(heading_words(name)) == "subject"]

    def _measures_subjects(self, column: Annotation) -> bool:
        """Tell whether numbers, such as ages, repeat only because each patient has many samples."""
        if column.numbers is None or column.kind != "classes" or len(column.levels) <= _MAX_CODES:
            return False
        subjects = (pd.factorize(self.items.unrecorded().column(n))[0] for n in self._subjects)
        return any(
            is_nested(codes, column.codes)
            and n_levels(codes[column.codes >= 0]) < 2 * len(column.levels)
            for codes in subjects
        )


def column_meaning(name: str, column: pd.Series) -> Meaning:
    """Judge by the heading, or else by the words of the values, as in ``lane1, lane2``."""
    words = heading_words(name)
    meaning, first = meaning_of(words), column.dropna().iloc[:100]
    if column.dtype.kind in "fiu":
        # `run_time` and `library_size` are measurements, and `plate` and `run_id` are not.
        is_numbering = meaning_of(words.rpartition(" ")[2]) == meaning and (first % 1 == 0).all()
        return meaning if is_numbering or meaning == "outcome" else "unknown"
    values = set(map(str, first))
    if words == "library" or (values and all(map(_ACCESSION.fullmatch, values))):
        return "source"
    if meaning == "technical" or (
        meaning == "unknown" and values and all(map(_DATE.match, values))
    ):
        return "unknown" if _PERSONAL.search(words) else "technical"
    if meaning in ("unknown", "biological"):
        spoken = set(map(heading_words, values))
        if any(_PROCESSING.fullmatch(text) for text in spoken):
            return "technical"
        shared = meaning_of(spoken.pop()) if len(spoken) == 1 else "unknown"
        return meaning if shared == "unknown" else shared
    return meaning


def extends(column: Annotation, label: Annotation) -> bool:
    """Tell whether a column adds something to the label, as ``TissueRun`` does to ``Tissue``."""
    both = (column.codes >= 0) & (label.codes >= 0)
    pairs = set(
        zip(column.levels[column.codes[both]], label.levels[label.codes[both]], strict=True)
    )
    in_heading = set(heading_words(label.name).split()) < set(heading_words(column.name).split())
    return in_heading and all(part.casefold() in whole.casefold() for whole, part in pairs)


@cache
def heading_words(text: str) -> str:
    """Return a heading as plain words, without a closing 'id' or 'number'."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)).lower()
    return _NUMBERING.sub("", words) or words


@cache
def meaning_of(words: str) -> Meaning:
    """Judge a heading alone, given as plain words."""
    if _PROCESSING.search(words):
        return "technical"
    if _OUTCOME.search(words):
        return "outcome"
    found = (meaning for meaning, last in _LAST_WORDS.items() if re.search(rf"\b({last})$", words))
    return next(found, "unknown")


def events_of(column: Annotation) -> np.ndarray | None:
    """Return 1 for an event, 0 for a censored time and NaN for neither, if the column tells."""
    # R's survival package counts from 1, and cBioPortal writes '1:DECEASED'.
    levels = pd.Series([level.partition(":")[0].strip() for level in column.levels], dtype=object)
    if set(levels) == {"1", "2"}:
        levels = levels.map({"1": "0", "2": "1"})
    is_event, is_none = (levels.str.fullmatch(words, case=False) for words in (_EVENT, _NO_EVENT))
    return np.r_[is_event.astype(float), np.nan][column.codes] if all(is_event | is_none) else None


def follow_up(sheet: Sheet, time: str, event: str) -> pd.DataFrame:
    """Return each sample's ``time`` and ``event``, or say what is wrong with the columns."""
    times, events = sheet.recorded(time).numbers, events_of(sheet.recorded(event))
    if times is None or sheet.items.frame[time].dtype.kind in "mM" or (times < 0).any():
        raise ValueError(f"'{time}' must hold times as numbers from 0 up, such as months.")
    if events is None:
        raise ValueError(
            f"'{event}' must hold 1 for an event and 0 for a censored time, not "
            f"{listed(sheet[event].levels)}."
        )
    return pd.DataFrame({"time": times, "event": events})


def survival_pairs(sheet: Sheet) -> list[tuple[str, str]]:
    """List the pairs of a time and its event: the design's, then those with the most events.

    Two headings make a pair if they name one endpoint, as ``t.os`` and ``e.os`` do, or if nothing
    else could be meant.
    """
    stated = list(stored_params(sheet.items.adata, "design").get("survival", ()))
    words = {name: set(heading_words(name).split()) for name in sheet.names}
    pairs = {}
    for event, own in words.items():
        # 'censored' may mark either kind of sample.
        is_named = own <= _EVENT_WORDS or sheet[event].meaning == "outcome"
        if not is_named or "censor" in event.lower() or (events := events_of(sheet[event])) is None:
            continue
        times = [name for name in words if name != event and _can_be_time(sheet[name], events)]
        timed = [name for name in times if words[name] & _TIME_WORDS]
        matching = [name for name in timed if words[name] ^ own <= _TIME_WORDS | _EVENT_WORDS]
        of_outcome = [name for name in times if sheet[name].meaning == "outcome"]
        is_death = bool(own & {"vital", "death", "event", "status", "survival"})
        for time in matching[:1] or (of_outcome if is_death and len(of_outcome) == 1 else []):
            pairs[time, event] = not matching, -np.nansum(events)
    found = sorted(pairs, key=pairs.__getitem__)
    return [(stated[0], stated[1]), *found] if stated and {*stated} <= {*words} else found


def censored_times(sheet: Sheet) -> set[str]:
    """Name the times that are only lower bounds for some samples, and so no ordinary numbers."""
    return {time for time, _ in survival_pairs(sheet)}


def _can_be_time(column: Annotation, events: np.ndarray) -> bool:
    """Tell whether numbers are known with and without the event, and are no planned times."""
    if column.numbers is None or (column.kind == "classes" and column.meaning != "outcome"):
        return False
    # TCGA gives the living and the dead a column each, and neither alone is the time.
    known = pd.Series(np.isfinite(column.numbers)).groupby(events).mean()
    return len(column.levels) > 2 and len(known) == 2 and known.min() > 0.5
