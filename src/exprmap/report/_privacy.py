"""Tells which sample annotations could identify a person, and so stay out of what is sent on."""

from __future__ import annotations

import re

import pandas as pd

from exprmap._axis import column_kind
from exprmap._lookup.gene_tables import biology_words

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
# These measurements are long whole numbers, like postcodes and record numbers.
_MEASURE_HEADING = re.compile(
    r"\b((lib(rary)? ?)?size|reads|depth|counts?|total|detected|genes|features?|cells|weight|dose"
    r"|days|survival)\b"
)
# People are seldom listed under these.
_CLASS_HEADING = re.compile(
    r"(type|class|group|stage|grade|histology|diagnosis|disease|status|state|condition|treat(ment)?"
    r"|tissue|region|organ|strain|line|diet|drug|arm|sex|gender|cluster|population|batch|label"
    r"|infection|species|organism|characteristics.*)$"
)
# The words of experiments that the names of gene sets lack.
_STUDY_WORDS = re.compile(
    r"(un|non)?(treated|trt|infected|stimulated)|ctrl|wt|ko|mock|vehicle|dmso|placebo|wild|normal"
    r"|healthy|case|tumour|naive|baseline|before|old|yes|no|none|true|false|other|unknown"
)
_PERSON_HEADING = re.compile(rf"^{_PERSON} ?(id|no|number|code|barcode)?$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PRIVATE_VALUE = re.compile(
    r"(?<![\d.])\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?![\d.])"  # dates
    rf"|\b\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}\b|\b{_MONTH} +\d{{1,2}}\w*,? +\d{{4}}"
    r"|\b(dr|mr|mrs|ms|prof)\.? (?-i:[A-Z][a-z])"
    r"|^\d+\w? .+ (st|street|rd|road|ave|avenue|lane)\b"
    r"|\w@\w+\.\w"  # e-mail
    r"|^(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d|\d{4} [A-Z]{2})$"  # postcodes
    r"|^[a-z]{0,3}[- ]?\d{2,4}[-/]\d{4,}"  # pathology numbers
    r"|^(19|20)\d\d-\d\d$|^0\d{3,4}$"  # months, and postcodes that start with 0
    r"|^(/|~/|[a-z]:[\\/]|\\\\)\S"  # paths
    r"|\d{3}[- ]\d{2,4}[- ]\d{4}",  # telephone and insurance numbers
    re.IGNORECASE,
)
_RECORD_NUMBER = re.compile(r"\D{0,4}\d{6,}\D?")
# Such as P07 or 'donor 3', which mean nothing outside the study.
_STUDY_CODE = re.compile(r"[^\W\d]{0,8}[-_ ]?\d{1,3}[a-z]?|[A-Z]", re.IGNORECASE)
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_MAX_PLAIN_LEVELS = 12
# Years, postcodes and serial dates start here. Ages, doses and grades stay below.
_MIN_LONG_NUMBER = 1000
_MIN_PEOPLE, _MAX_SAMPLES_OF_ONE = 3, 12


def private_columns(sheet: pd.DataFrame) -> list[str]:
    """List the columns that could identify a person, alone or by standing for a patient."""
    private = {name for name in sheet if is_private(sheet[name])}
    people = [
        name
        for name in sheet
        if (name in private or _may_code_people(sheet[name]))
        and sheet[name].dropna().astype(str).duplicated().any()
    ]
    return [
        name
        for name in sheet
        if name in private
        or (
            _is_telling(sheet[name])
            and any(_gives_away(sheet[name], sheet[one]) for one in people if one != name)
        )
    ]


def _may_code_people(column: pd.Series) -> bool:
    """Codes such as P07 may be patients under any heading that does not name a class."""
    heading = _heading(column)
    is_code = _is_coded(column) and not _CLASS_HEADING.search(heading)
    return is_code or bool(_PERSON_HEADING.search(heading))


def _is_coded(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and all(map(_STUDY_CODE.fullmatch, _levels(column)))


def _levels(column: pd.Series) -> list[str]:
    return [str(level) for level in column.dropna().unique()]


def _is_telling(column: pd.Series) -> bool:
    """Tell whether the values could mean something outside the study."""
    if column.dtype.kind in "fiu":
        is_long = (column.dropna() >= _MIN_LONG_NUMBER).all()
        return bool(is_long) and not _MEASURE_HEADING.search(_heading(column))
    if _is_coded(column):
        # A study numbers its people under one prefix or two. LS1 and M13, or smith1, say more.
        prefixes = {re.sub(r"[-_ ]?\d.*", "", level).casefold() for level in _levels(column)}
        return len(prefixes) >= _MIN_PEOPLE and any(len(prefix) > 1 for prefix in prefixes)
    return not _are_terms(_levels(column))


def _gives_away(column: pd.Series, people: pd.Series) -> bool:
    """Tell whether most people have a value of their own."""
    known = column.notna() & people.notna()
    column, people = column[known], people[known].astype(str)
    pairs = pd.DataFrame({"value": column.astype(str), "person": people}).drop_duplicates()
    # Relatives share a name or an address, and sheets have typing errors.
    return bool(pairs.nunique().min() >= max(_MIN_PEOPLE, 0.75 * len(pairs)))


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
    if values.dtype.kind in "fiu" and _MEASURE_HEADING.search(heading):
        return False
    if column_kind(column) == "identifier":
        return True
    if values.dtype.kind in "bm":
        return False
    if values.dtype.kind in "fiu":
        # Record numbers, postcodes and dates without marks are long, but not round.
        is_long = values.min() >= _MIN_LONG_NUMBER
        is_round = not (values % 1000).any() and not _PERSON_HEADING.search(heading)
        return bool(is_long and not is_round)
    levels = _levels(values)
    if any(map(_PRIVATE_VALUE.search, levels)) or all(map(_RECORD_NUMBER.fullmatch, levels)):
        return True
    if _is_coded(values):
        return False
    if values.is_unique or _PERSON_HEADING.search(heading):
        return True
    if _are_terms(levels):
        return False
    # Under any heading, many values with a few samples each are those of people.
    n = len(values)
    are_many = len(levels) > max(min(_MAX_PLAIN_LEVELS, 0.7 * n), n / 4, 2)
    return are_many or _may_be_names(levels, n, heading)


def _is_term(word: str) -> bool:
    return word.lower() in biology_words() or bool(_STUDY_WORDS.fullmatch(word.lower()))


def _are_terms(levels: list[str]) -> bool:
    """Tell whether most levels, and half of all their words, are words of biology."""
    known = [[*map(_is_term, _WORD.findall(level))] for level in levels]
    n_known, n_words = sum(map(sum, known)), sum(map(len, known))
    return 2 * sum(map(any, known)) > len(levels) and 2 * n_known >= n_words


def _may_be_names(levels: list[str], n_samples: int, heading: str) -> bool:
    """Tell whether words that are no known terms could be names, in any language or case."""
    names = [own for own in map(_WORD.findall, levels) if own]
    words = [word for name in names for word in name]
    # Classes share words, as 'Luminal A' and 'Luminal B' do.
    if 2 * len(names) <= len(levels) or len(set(words)) <= 0.75 * len(words):
        return False
    capitalised = [name for name in names if name[0][0].isupper() and name[-1][0].isupper()]
    if 2 * sum(len(name) > 1 for name in capitalised) >= len(levels):
        return True
    if _CLASS_HEADING.search(heading):
        return len(capitalised) > _MIN_PEOPLE and n_samples <= 4 * len(capitalised)
    # A pair is nearly always two classes, such as pos and neg, or asthma and healthy.
    is_odd_pair = len(names) == 2 and min(map(len, levels)) > 3 and not any(map(_is_term, words))
    is_few_each = n_samples <= _MAX_SAMPLES_OF_ONE * len(levels)
    return is_few_each and (len(names) >= _MIN_PEOPLE or is_odd_pair)
