"""Recognises the columns that hold a follow-up time, and whether it ended in an event."""

from __future__ import annotations

import numpy as np
import pandas as pd

from exprmap._design.sheet import Annotation, Sheet, heading_words
from exprmap._provenance import stored_params
from exprmap._utils.messages import listed

_TIME_WORDS = {"time", "t", "days", "weeks", "months", "years", "futime"}
_EVENT_WORDS = {"event", "status", "e", "fustat"}
_NO_EVENT = "0|false|no|alive|living|censored"
_EVENT = "1|true|yes|dead|deceased|died|event"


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
