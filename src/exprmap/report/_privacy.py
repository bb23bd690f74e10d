"""Makes the copy of an analysis, without what could identify a person, that may be sent on.

Figures, tables and findings are all drawn from this copy, so no module can show what it lacks.
No list can tell a surname from a class, so text is private unless there is a reason to show it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import as_labels, column_kind
from exprmap._axis.results import mappings_of
from exprmap._design.sheet import heading_words, meaning_of
from exprmap._lookup.gene_tables import biology_words
from exprmap._provenance.staleness import accept_parts
from exprmap._utils.messages import counted, inform, listed
from exprmap.report._record import load
from exprmap.report._run import Run

_PERSON = (
    r"(patient|subject|donor|participant|volunteer|individual|person|family|pat|pt|chart"
    r"|consultant|physician|doctor|gp|clinician|surgeon|\w+ologist|nurse|operator|technician|analyst"
    r"|investigator|scientist|researcher|experimenter|user|\w+ed by)s?"
)
# Headings of what is private whatever it looks like, even as a plain number.
_PRIVATE_HEADING = re.compile(
    r"\b(mrn|dob|ssn|nhs|zip|postcode|postal|address|street|e ?mail|(tele)?phone|initials|surname"
    r"|(date|year) of birth|birth ?(date|day|year)"
    r"|(record|hospital|insurance|lab) (no|number|id))\b"
    rf"|\b{_PERSON} ?name$|^(first|last|full|given|middle|vor|nach)? ?name$"
    r"|^(note|comment|remark)s?$"
)
# These measurements are long whole numbers, like postcodes and record numbers.
_MEASURE_HEADING = re.compile(
    r"\b((lib(rary)? ?)?size|reads|depth|counts?|total|detected|genes|features?|cells|weight|dose"
    r"|days|survival)\b"
)
# These say what the values are, as do the headings that the design takes for biology.
_CLASS_HEADING = re.compile(
    r"(type|stage|grade|status|treat|strain|\b(cell)?line|diet|drug|compound|\barm|organ(ism)?"
    r"|species|population|ethnicity|smok(er|ing)|response|infection|stimul(us|ation)|antibody"
    r"|s[ih] ?rna|medi(a|um)|batch|selection|platform|kit|(characteristics|source name).*)$"
)
# But these may stand over anything, and those over places.
_VAGUE_HEADING = re.compile(r"(group|class|cluster|source|description)$")
_PLACE_HEADING = re.compile(r"((?<!brain )region|(?<!disease )(?<!cell )state)$")
# The words of experiments, which may be shown under any heading.
_STUDY_WORDS = re.compile(
    r"(un|non)?(treated|trt|infected|stimulated)|ctrl|wt|ko|mock|vehicle|dmso|placebo|wild|normal"
    r"|control|healthy|case|tumou?r|naive|baseline|before|old|yes|no|none|true|false|other|unknown"
    r"|up|down|low|high|pre|post|after|pos(itive)?|neg(ative)?|knock(down|out)|mutant|(fe)?male"
    r"|\w+(tinib|parib|ciclib|mab|platin|taxel|mycin|rubicin)"  # drugs
)
# Such as MCF7, HeLa or C57BL/6J, but not smith1 or a record number.
_LAB_NAME = re.compile(r"(?!.*([a-z]{4}|[^ -~]{2}|\d{5})).*(\d|[a-z][A-Z])")
_PERSON_HEADING = re.compile(rf"\b{_PERSON} ?(id|no|number|code|barcode)?$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PRIVATE_VALUE = re.compile(
    r"(?<![\d.])\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?![\d.])"  # dates
    rf"|\b\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}\b|\b{_MONTH} +\d{{1,2}}\w*,? +\d{{4}}"
    r"|\b(dr|mr|mrs|ms|prof)\.? (?-i:[A-Z][a-z])"
    r"|^\d+\w? .+ (st|street|rd|road|ave|avenue|lane)\b"
    r"|\w@\w+\.\w"  # e-mail
    r"|^(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d|\d{4} [A-Z]{2})$"  # postcodes
    r"|^[a-z]{0,3}[- ]?\d{2,4}[-/]\d{4,}"  # pathology numbers
    rf"|^(19|20)\d\d[-/]\d\d$|\b{_MONTH}[-, ]+(19|20)\d\d\b|^[0-3]\d/[0-3]\d$"  # parts of dates
    r"|^0\d{3,4}$"  # postcodes that start with 0
    r"|^(/|~/|[a-z]:[\\/]|\\\\)\S"  # paths
    r"|\d{3}[- ]\d{2,4}[- ]\d{4}",  # telephone and insurance numbers
    re.IGNORECASE,
)
_RECORD_NUMBER = re.compile(r"\D{0,4}\d{6,}\D?")
# Such as P07 or 'donor 3'. The first group is the prefix.
_CODE = re.compile(r"([^\W\d]{0,8}?)[-_ ]?\d{1,3}[a-z]?|[A-Z]", re.IGNORECASE)
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_MAX_PLAIN_LEVELS = 12
# Years, postcodes and serial dates start here. Ages, doses and grades stay below.
_MIN_LONG_NUMBER = 1000
_SEVERAL, _MAX_SAMPLES_OF_ONE = 3, 12
_ABSOLUTE_PATH = re.compile(r"(/|~/|[A-Za-z]:[\\/]|\\\\)[^\n]*[\\/][^\n]+|~/[^\n]+")
_QUOTED = re.compile(r"""(?<!\w)'([^\n]+?)'(?!\w)|"((?:[^"\\\n]++|\\.)+)["]""")
_QUOTE_OR_SLASH = re.compile(r"""['"/\\]""")
# A single letter or a short number could be anything where it stands alone.
_AMBIGUOUS = re.compile(r".|\d\d")


def shareable(run: Run) -> tuple[Run, list[str]]:
    """Take names, identifiers, dates and folders out of an analysis, sharing its arrays.

    The author is told what was done, and the notes that are returned tell the reader.
    """
    adata, options = run.adata, run.options
    obs = adata.obs.copy()
    asked = {*options.show, *options.label, *options.survival, options.time, options.size_factors}
    annotations = run.annotations("obs")
    private = private_columns(obs[annotations], asked)
    needed = {options.block, options.batch, options.unit}
    needed |= set(run["design"]["terms"]["column"]) if "design" in run else set()
    coded = [name for name in private if name in needed or _has_replicates(obs[name])]
    dropped = [name for name in private if name not in coded]

    texts = [name for name in annotations if obs[name].dtype.kind == "O" and name not in private]
    public = {*obs.index, *adata.var_names, *obs.columns, *obs[texts].astype(str).to_numpy().flat}
    swaps: dict[str, str] = {}
    for name in coded:
        labels = as_labels(obs[name])
        # Dates keep their order. That of names would tell something about them.
        order = labels.categories if obs[name].dtype.kind != "O" else labels.dropna().unique()
        # A word such as 'none' names nobody, and tools use it among their parameters too.
        telling = [level for level in order if not _STUDY_WORDS.fullmatch(level)]
        codes = {level: f"#{k + 1}" for k, level in enumerate(telling)}
        obs[name] = labels.reorder_categories(list(order)).rename_categories(codes)
        swaps |= {k: v for k, v in codes.items() if not (_AMBIGUOUS.fullmatch(k) or k in public)}
    swaps |= _without_folders(obs.index)
    obs = obs.drop(columns=dropped).rename(index=swaps)
    for name in obs.columns.difference(annotations):
        obs[name] = _scrubbed(obs[name], swaps)

    slots = mappings_of(adata)
    slots["obsm"] = {
        name: each.set_axis(obs.index) if isinstance(each, pd.DataFrame) else each
        for name, each in slots["obsm"].items()
    }
    uns = {k: v for k, v in adata.uns.items() if k.removesuffix("_colors") not in private}
    slots["uns"] = _scrubbed(uns, swaps)
    copy = AnnData(adata.X, obs, adata.var.copy(), raw=adata.raw, **slots)
    accept_parts(copy, [f"obs/{name}" for name in [*obs.columns, *dropped, "_index"]])
    return load(copy), _told(dropped, coded)


def _told(dropped: list[str], coded: list[str]) -> list[str]:
    why = "as they could be names, identifiers or dates: {}. To show one, name it with `show`."
    notes = []
    if dropped:
        inform(f"Left out of the page and result.h5ad, {why.format(listed(dropped, 30))}")
        notes.append(f"Left out as identifiers or dates: {counted(len(dropped), 'annotation')}.")
    if coded:
        inform(f"Analysed, but shown there as #1, #2, ..., {why.format(listed(coded, 30))}")
        notes.append(f"Numbers such as #1 stand for the values of {listed(coded)}.")
    return notes


def _has_replicates(column: pd.Series) -> bool:
    """Tell a patient or a day of processing, which groups samples, from what only names them."""
    labels = as_labels(column)
    return len(labels.categories) > 1 and column_kind(pd.Series(labels)) == "classes"


def _without_folders(names: pd.Index) -> dict[str, str]:
    """Shorten sample names that are paths to the fewest last parts that tell them apart."""
    parts = {
        name: PureWindowsPath(name).parts[1:] for name in names if _ABSOLUTE_PATH.fullmatch(name)
    }
    for n_parts in range(1, max(map(len, parts.values()), default=0) + 1):
        short = {name: "/".join(each[-n_parts:]) for name, each in parts.items()}
        if len({short.get(name, name) for name in names}) == names.nunique():
            return short
    return {name: f"sample {k + 1}" for k, name in enumerate(parts)}


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    """Replace a text that is a private value or a path."""
    return swaps.get(text, PureWindowsPath(text).name if _ABSOLUTE_PATH.fullmatch(text) else text)


def _scrubbed(value: Any, swaps: Mapping[str, str]) -> Any:
    """Replace private values and paths, be they alone or in quotes, in an entry of ``uns``."""

    def quoted(found: re.Match[str]) -> str:
        inner = found[1] or found[2]
        # Code and JSON double their backslashes.
        plain = inner.replace("\\\\", "\\")
        swapped = _swapped(plain, swaps)
        return (
            found[0][0] + (swapped if swapped != plain else _scrubbed(inner, swaps)) + found[0][0]
        )

    if isinstance(value, str):
        text = _swapped(value, swaps)
        return _QUOTED.sub(quoted, text) if "'" in text or '"' in text else text
    if isinstance(value, Mapping):
        return {key: _scrubbed(entry, swaps) for key, entry in value.items()}
    if isinstance(value, list):
        return [_scrubbed(entry, swaps) for entry in value]
    if isinstance(value, pd.DataFrame):
        table = value.copy(deep=False)
        for k in np.flatnonzero([dtype.kind == "O" for dtype in table.dtypes]):
            table.isetitem(k, _scrubbed(table.iloc[:, k], swaps))
        return table
    if not (isinstance(value, pd.Series | np.ndarray) and value.dtype.kind in "OU"):
        return value
    # A category is saved even if no cell has it.
    held = np.asarray(getattr(value.dtype, "categories", value), object)
    texts = [cell for cell in held.ravel().tolist() if isinstance(cell, str)]
    # Most columns hold the names of genes, which one search rules out.
    suspects = set(texts) if _QUOTE_OR_SLASH.search("".join(texts)) else swaps.keys() & texts
    changed = {text: new for text in suspects if (new := _scrubbed(text, swaps)) != text}
    if not changed:
        return value
    swap = np.frompyfunc(lambda c: changed.get(c, c) if isinstance(c, str) else c, 1, 1)
    cells = swap(np.asarray(value, object))
    if isinstance(value, np.ndarray):
        return cells
    return pd.Series(cells, value.index, "category" if value.dtype == "category" else object)


def private_columns(sheet: pd.DataFrame, named: Collection[str | None] = ()) -> list[str]:
    """List the columns that could identify a person. Those that the user has ``named`` do not."""
    columns = [sheet[name].dropna() for name in sheet if sheet[name].notna().any()]
    marked = {column.name for column in columns if _has_private_form(column)}
    # Codes such as P07 may be patients under any heading that does not name a class.
    people = [
        column
        for column in columns
        if column.name in marked
        or _PERSON_HEADING.search(_heading(column))
        or (_is_study_code(column) and not _names_classes(column))
    ]
    subjects = [each for each in columns if meaning_of(heading_words(each.name)) == "subject"]
    hidden, doubtful = set(), []
    for column in (column for column in columns if column.name not in named):
        if column.name in marked or _is_personal(column, people):
            hidden.add(column.name)
        elif _is_free_text(column) and not _is_shared(column, subjects):
            doubtful.append(column)
    # Words that are on the page anyway give nothing away, as in a column that joins two others.
    shown = sheet.drop(columns=[*hidden, *(column.name for column in doubtful)])
    cells = shown.select_dtypes(exclude="number").to_numpy().ravel()
    known = _words({*sheet.index, *sheet.columns, *cells})
    for column in doubtful:
        if not all(map(_STUDY_WORDS.fullmatch, _words(column.unique()) - known)):
            hidden.add(column.name)
    return [name for name in sheet if name in hidden]


def _has_private_form(column: pd.Series) -> bool:
    """Tell whether the heading or the values are plainly those of identifiers, dates or names."""
    heading, kind = _heading(column), column.dtype.kind
    if kind == "M" or _PRIVATE_HEADING.search(heading):
        return True
    if kind in "fiu" and _MEASURE_HEADING.search(heading):
        return False
    if column_kind(column) == "identifier":
        return True
    if kind != "O":
        # Record numbers, postcodes and dates without marks are long, but not round.
        return _holds_long_numbers(column) and bool((column % 1000).any())
    levels = _levels(column)
    if any(map(_PRIVATE_VALUE.search, levels)) or all(map(_RECORD_NUMBER.fullmatch, levels)):
        return True
    if _is_study_code(column):
        return False
    if column.is_unique:
        return True
    # Many values with a few samples each are those of people, and so are LS1 and M13, or smith1.
    are_many = len(levels) > max(min(_MAX_PLAIN_LEVELS, 0.7 * len(column)), len(column) / 4, 2)
    prefixes = _prefixes(column)
    are_places = len(prefixes) >= _SEVERAL and max(map(len, prefixes)) > 1
    are_places &= not _names_classes(column)
    names = [words for words in map(_WORD.findall, levels) if len(words) > 1]
    n_names = sum(words[0][0].isupper() and words[-1][0].isupper() for words in names)
    are_names = 2 * n_names >= len(levels) and not _are_terms(column)
    return (are_many or are_places or are_names) and not _holds_known_classes(column)


def _is_personal(column: pd.Series, people: list[pd.Series]) -> bool:
    """Tell whether a column names people, or gives most of them a telling value of their own."""
    is_text = column.dtype.kind == "O" and not _is_study_code(column)
    if not (is_text or _holds_long_numbers(column)):
        return False
    follows = any(_follows(column, person) for person in people if person is not column)
    is_telling = follows or bool(_PERSON_HEADING.search(_heading(column)))
    return is_telling and not _holds_known_classes(column)


def _follows(column: pd.Series, person: pd.Series) -> bool:
    pairs = pd.DataFrame({"value": column, "person": person}).dropna().drop_duplicates()
    # Relatives share a name or an address, and sheets have typing errors.
    return not person.is_unique and pairs.nunique().min() >= max(_SEVERAL, 0.75 * len(pairs))


def _is_free_text(column: pd.Series) -> bool:
    """Tell whether a column holds text that is no code, and that its heading does not explain."""
    if column.dtype.kind != "O" or _is_study_code(column):
        return False
    words = _words(column.unique())
    has_control = any(map(_STUDY_WORDS.fullmatch, words))
    could_be_names = [
        level
        for level in _levels(column)
        if level.istitle() or not has_control
        if not (_LAB_NAME.match(level) or _STUDY_WORDS.fullmatch(level.lower()))
    ]
    is_explained = len(could_be_names) <= _SEVERAL and _names_classes(column)
    # One letter before a number, as cell lines have, spells no name.
    return len("".join(words)) > 1 and not is_explained and not _holds_known_classes(column)


def _is_shared(column: pd.Series, subjects: list[pd.Series]) -> bool:
    """Tell whether most values belong to several subjects, or to more samples than one gives."""
    levels = column.astype(str)
    if any(each.groupby(levels).nunique().median() >= _SEVERAL for each in subjects):
        return True
    return bool(levels.value_counts().median() > _MAX_SAMPLES_OF_ONE)


def _is_study_code(column: pd.Series) -> bool:
    """Tell whether the values are letters, or numbers after one prefix, as a study gives them."""
    return column.dtype.kind == "O" and len(_prefixes(column)) == 1


def _prefixes(column: pd.Series) -> set[str]:
    """Return what stands before the numbers, if all the values are codes."""
    codes = [code for code in map(_CODE.fullmatch, _levels(column)) if code]
    is_coded = len(codes) == column.nunique()
    return {(code[1] or "").casefold() for code in codes if is_coded}


def _holds_long_numbers(column: pd.Series) -> bool:
    is_long = column.dtype.kind in "fiu" and column.min() >= _MIN_LONG_NUMBER
    return bool(is_long) and not _MEASURE_HEADING.search(_heading(column))


def _names_classes(column: pd.Series) -> bool:
    """Tell whether the heading says what the values are, as 'treatment group' does."""
    heading = _heading(column).removesuffix(" group")
    if _VAGUE_HEADING.search(heading) or _PLACE_HEADING.search(heading):
        return False
    return meaning_of(heading) == "biological" or bool(_CLASS_HEADING.search(heading))


def _holds_known_classes(column: pd.Series) -> bool:
    """Both the heading and the words must be of biology, since White and Long are surnames too."""
    is_apt = _names_classes(column) or _PLACE_HEADING.search(_heading(column))
    return bool(is_apt) and _are_terms(column)


def _are_terms(column: pd.Series) -> bool:
    words = _words(column.unique())
    terms = [word for word in words if _STUDY_WORDS.fullmatch(word) or word in biology_words()]
    return len(terms) >= max(1, len(words) / 2)


def _words(texts: Iterable[object]) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", " ".join(map(str, texts)).lower()))


def _levels(column: pd.Series) -> list[str]:
    return [str(level) for level in column.unique()]


def _heading(column: pd.Series) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(column.name)).lower().strip()
