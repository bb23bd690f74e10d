"""Tells which sample annotations could identify a person, and so stay out of what is sent on."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from exprmap._axis import column_kind

_PERSON = (
    r"(patient|subject|donor|participant|individual|person|pat|pt|chart"
    r"|consultant|physician|doctor|clinician|surgeon|pathologist|nurse|operator|technician|analyst"
    r"|investigator|scientist|researcher|experimenter|user|\w+ed by)s?"
)
# Headings of what is private whatever it looks like, even as a plain number.
_PRIVATE_HEADING = re.compile(
    r"\b(mrn|dob|ssn|nhs|zip|postcode|postal|address|street|e ?mail|(tele)?phone|initials|surname"
    r"|(date|year) of birth|birth ?(date|day|year)|(record|hospital|insurance) (no|number|id))\b"
    rf"|^({_PERSON}|first|last|full|given|family|middle|vor|nach)? ?name$"
    r"|^(note|comment|remark)s?$"
)
# Library sizes are long whole numbers, like record numbers.
_DEPTH_HEADING = re.compile(r"\b(lib(rary)? ?size|reads|depth|counts?)\b")
_PERSON_HEADING = re.compile(rf"^{_PERSON} ?(id|no|number|code|barcode)?$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PRIVATE_VALUE = re.compile(
    r"(?<![\d.])\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?![\d.])"  # dates
    rf"|\b\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}\b|\b{_MONTH} +\d{{1,2}}\w*,? +\d{{4}}"
    r"|\b(dr|mr|mrs|ms|prof)\.? (?-i:[A-Z][a-z])"
    r"|^\d+\w? .+ (st|street|rd|road|ave|avenue|lane)\b"
    r"|\w@\w+\.\w"  # e-mail
    r"|^(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d|\d{4} [A-Z]{2})$"  # postcodes
    r"|^[a-z]{1,3}[- ]?\d{2,4}[-/]\d{4,}"  # pathology numbers
    r"|^(/|~/|[a-z]:[\\/]|\\\\)\S"  # paths
    r"|\d{3}[- ]\d{2,4}[- ]\d{4}",  # telephone and insurance numbers
    re.IGNORECASE,
)
_RECORD_NUMBER = re.compile(r"\D{0,4}\d{6,}\D?")
# Such as P07 or 'donor 3', which mean nothing outside the study.
_STUDY_CODE = re.compile(r"[^\W\d]{0,8}[-_ ]?\d{1,3}[a-z]?|[A-Z]", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d_]+(?:['.,\u2019 -]+[^\W\d_]+){0,3}\.?")
_MAX_PLAIN_LEVELS = 12
_MIN_RECORD_NUMBER = 10_000
# Years, postcodes and serial dates start here. Ages, doses and grades stay below.
_MIN_LONG_NUMBER = 1000
_MIN_PEOPLE, _MAX_SAMPLES_OF_ONE = 4, 4
_MOST = 0.8


def private_columns(sheet: pd.DataFrame) -> list[str]:
    """List the columns that could identify a person, alone or by standing for a patient."""
    private = {name for name in sheet if is_private(sheet[name])}
    people = [
        name
        for name in sheet
        if (name in private or _PERSON_HEADING.search(_heading(sheet[name])))
        and sheet[name].dropna().astype(str).duplicated().any()
    ]
    return [
        name
        for name in sheet
        if name in private or any(_gives_away(sheet[name], sheet[each]) for each in people)
    ]


def _gives_away(column: pd.Series, people: pd.Series) -> bool:
    """Tell whether most people have a value of their own, which means something elsewhere."""
    known = column.notna() & people.notna()
    column, people = column[known], people[known].astype(str)
    if column.dtype.kind in "fiu":
        is_telling = column.min() >= _MIN_LONG_NUMBER if len(column) else False
    else:
        is_telling = not all(map(_STUDY_CODE.fullmatch, column.astype(str).unique()))
    if not is_telling:
        return False
    pairs = pd.DataFrame({"value": column.astype(str), "person": people}).drop_duplicates()
    # Relatives share a name or an address, and sheets have typing errors.
    return bool(pairs.nunique().min() >= max(3, 0.75 * len(pairs)))


def _heading(column: pd.Series) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(column.name)).lower().strip()


def is_private(column: pd.Series) -> bool:
    """Tell whether a column holds identifiers, full dates or other details of a person."""
    values = column.dropna()
    if values.empty:
        return False
    heading = _heading(column)
    if values.dtype.kind == "M" or _PRIVATE_HEADING.search(heading):
        return True
    if values.dtype.kind in "fiu" and _DEPTH_HEADING.search(heading):
        return False
    if column_kind(column) == "identifier":
        return True
    if values.dtype.kind in "bm":
        return False
    is_person = bool(_PERSON_HEADING.search(heading))
    if values.dtype.kind in "fiu":
        # Record numbers, postcodes and dates without marks are long, and of one length or unique.
        numbers = values.to_numpy(float)
        is_even = values.map("{:.0f}".format).str.len().value_counts(normalize=True).max() > _MOST
        is_long = np.median(numbers) >= _MIN_RECORD_NUMBER and numbers.min() >= _MIN_LONG_NUMBER
        is_code = is_long and (is_even or values.is_unique)
        is_numbered = is_person and numbers.max() >= _MIN_LONG_NUMBER
        return bool(not (numbers % 1).any() and (is_code or is_numbered))
    levels = [str(level) for level in values.unique()]
    if any(map(_PRIVATE_VALUE.search, levels)) or all(map(_RECORD_NUMBER.fullmatch, levels)):
        return True
    if all(_STUDY_CODE.fullmatch(level) for level in levels):
        return False
    if values.is_unique or _are_names(levels, len(values)):
        return True
    # Under any heading, many values with a few samples each are those of people.
    n = len(values)
    return is_person or len(levels) > max(min(_MAX_PLAIN_LEVELS, 0.7 * n), n / 4, 2)


def _are_names(levels: list[str], n_samples: int) -> bool:
    """Tell people from classes such as 'Lung Tumour' and 'Lung Normal', which share words."""
    names = [level.split() for level in levels if _NAME.fullmatch(level) and len(level) > 2]
    names = [name for name in names if name[0][0].isupper() and name[-1][0].isupper()]
    words = [word for name in names for word in name]
    if len(set(words)) <= _MOST * len(words):
        return False
    if 2 * sum(len(name) > 1 for name in names) >= len(levels) and len(names) > len(levels) / 2:
        return True
    # Surnames cannot be told from other words, but by how few samples each has.
    is_few_each = n_samples <= _MAX_SAMPLES_OF_ONE * len(levels)
    return len(names) >= max(_MIN_PEOPLE, _MOST * len(levels)) and is_few_each
