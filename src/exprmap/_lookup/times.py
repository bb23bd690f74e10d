"""Reads an annotation as the time of each sample."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from exprmap._axis.items import Items
from exprmap._utils.errors import UnsuitableDataError

_NUMBERED = re.compile(r"(.*?)((?:(?<![^\s=:(])-)?\d+(?:[.,]\d+)?)(\D*)")
_BEFORE = re.compile(r"base|pre|before|start|control|ctrl|mock|naive|un", re.IGNORECASE)
# The spellings of each unit, and its length in minutes.
_UNITS = {
    "seconds": (r"s|secs?|seconds?", 1 / 60),
    "minutes": (r"m|mins?|minutes?|mpi|mpf", 1),
    "hours": (r"h|hrs?|hours?|hpi|hpf", 60),
    "days": (r"d|days?|dpi|dpf", 1440),
    "weeks": (r"w|wks?|weeks?|wpi", 10_080),
    "months": (r"mos?|months?", 43_830),
    "years": (r"y|yrs?|years?", 525_960),
}


@dataclass(frozen=True)
class Times:
    """Each sample's place on the time axis, NaN without one, and the axis's title.

    Stages that have no numbers are at 0, 1, ..., and ``stages`` names them.
    """

    values: np.ndarray
    title: str
    stages: list[str]


def sample_times(samples: Items, name: str) -> Times:
    """Read numbers, dates, or text such as ``Day8`` and ``30 min``; any other text as stages."""
    column, stages, unit = samples.column(name), [], ""
    if column.dtype.kind in "mM":
        start = column.min() if column.dtype.kind == "M" else pd.Timedelta(0)
        values, unit = ((column - start) / pd.Timedelta(days=1)).to_numpy(float), "days"
    elif column.dtype.kind in "fiu":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        labels = samples.labels(name)
        if (parsed := parse_times(labels.categories.tolist())) is None:
            # An alphabetical order is pandas' own, and says less than the order of the samples.
            if not getattr(column.dtype, "ordered", False) and _is_alphabetical(labels.categories):
                labels = labels.reorder_categories(_in_order(list(labels.dropna().unique())))
            stages = labels.categories.tolist()
        numbers, unit = parsed or (np.arange(len(stages)), "")
        values = np.append(numbers, np.nan)[labels.codes]
    values = np.where(np.isfinite(values), values, np.nan)
    if pd.Series(values).nunique() < 2:
        raise UnsuitableDataError(f"A time course needs two or more times, which '{name}' lacks.")
    if own := _unit_of(name):
        return Times(values, f"Time ({unit or own})", stages)
    title = "Time" if name == "time" else name
    return Times(values, f"{title} ({unit})" if unit else title, stages)


def _in_order(stages: list[str]) -> list[str]:
    """Sort the stages that have a time, after any baseline and before the other stages."""
    timed = [stage for stage in stages if _NUMBERED.fullmatch(stage)]
    if len(timed) < 2 or (parsed := parse_times(timed)) is None:
        return stages
    times = dict(zip(timed, parsed[0], strict=True))
    return sorted(stages, key=lambda s: times.get(s, -np.inf if _BEFORE.match(s) else np.inf))


def _is_alphabetical(names: pd.Index) -> bool:
    return bool(names.is_monotonic_increasing or names.str.lower().is_monotonic_increasing)


def parse_times(names: list[str]) -> tuple[np.ndarray, str] | None:
    """Return a number for each name, and their unit, if all have one number and can be compared."""
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names):
        return None
    numbers = np.array([float(match[2].replace(",", ".")) for match in matches])
    # The dash of 'Day-7' is a minus beside 'Day7', and a hyphen if all the names have one.
    has_dash = np.array([match[1].endswith("-") for match in matches])
    if not has_dash.all():
        numbers[has_dash] *= -1
    words = [" ".join(re.findall(r"[^\W\d_]+", f"{m[1]} {m[3]}".lower())) for m in matches]
    units = [_unit_of(text) for text in words]
    # 0 needs no unit.
    timed = [unit for unit, number in zip(units, numbers, strict=True) if unit or number]
    if timed and all(timed):
        smallest = min(timed, key=lambda unit: _UNITS[unit][1])
        minutes = np.array([_UNITS[unit or smallest][1] for unit in units])
        return numbers * minutes / _UNITS[smallest][1], smallest
    return (numbers, "") if len(set(words)) == 1 else None


def _unit_of(text: str) -> str:
    word = text.lower().removeprefix("time").removeprefix("t ").strip(" _.()")
    return next((unit for unit, (spelt, _) in _UNITS.items() if re.fullmatch(spelt, word)), "")
