"""Reads and writes formulas. Nothing in one is evaluated, so names stay text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from exprmap._design.inference import Plan, Role, Term
from exprmap._design.sheet import Annotation, Sheet
from exprmap._utils.messages import listed
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.linear import overlap_df, regressors
from exprmap.core.stats.replicates import combine

_AS_CLASSES = re.compile(r"(?:C|factor|as\.factor)\(`?(.+?)`?\)")
_EXAMPLE = "Write it like '~ batch + genotype * treatment', with `backticks` around odd names."


def stated_plan(formula: str, sheet: Sheet, labels: Sequence[str]) -> Plan:
    """Take a formula's terms. Without labels, the last term that is no block is tested."""
    terms = _parsed(formula, sheet)
    names = list(dict.fromkeys(name for term in terms for name in term))
    if absent := [label for label in labels if label not in names]:
        raise ValueError(f"The formula must hold every label, and lacks {listed(absent)}.")
    _require_fit(terms, sheet)
    tested = next((term for term in terms[::-1] if not sheet[term[0]].is_nuisance), terms[-1])
    roles: dict[str, tuple[Role, str]] = dict.fromkeys(
        labels or tested,
        ("label", "It was named as a label." if labels else "It is last in the formula."),
    )
    for column in (sheet[name] for name in names if name not in roles):
        role: Role = "block" if column.is_nuisance else "factor"
        roles[column.name] = (
            "covariate" if column.kind == "quantity" else role,
            "It is in the formula.",
        )
    return Plan(terms, roles=roles)


def formula_text(terms: Iterable[Term], as_classes: Sequence[str] = ()) -> str:
    """Write terms as R and formulaic read them."""

    def quoted(name: str) -> str:
        text = name if re.fullmatch(r"[A-Za-z][\w.]*", name) else f"`{name}`"
        return f"factor({text})" if name in as_classes else text

    return "~ " + (" + ".join(":".join(map(quoted, term)) for term in terms) or "1")


def model_matrix(terms: Sequence[Term], sheet: Sheet) -> np.ndarray:
    """Return the terms' columns, without the intercept. An interaction's span its main effects."""
    parts = (_term_columns([sheet[name].values for name in term]) for term in terms)
    return np.hstack([np.empty((len(sheet.items), 0)), *parts])


def _term_columns(values: list[np.ndarray]) -> np.ndarray:
    # An empty cell is a class of its own.
    classes = [codes + 1 for codes in values if codes.dtype.kind != "f"]
    cells = regressors(combine(np.zeros(len(values[0]), int), *classes))
    slopes = [regressors(numbers) for numbers in values if numbers.dtype.kind == "f"]
    return cells * math.prod(slopes) if slopes else cells[:, 1:]


def _parsed(formula: str, sheet: Sheet) -> list[Term]:
    import formulaic

    if not isinstance(formula, str):
        raise ValueError(f"The formula must be text, not a {type(formula).__name__}. {_EXAMPLE}")
    try:
        parsed = formulaic.Formula(formula, _ordering="none")
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        remedy = "Pass a random effect as `unit`." if "|" in formula else _EXAMPLE
        raise ValueError(f"The formula '{formula}' cannot be read. {remedy}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(f"The formula '{formula}' must have a right side only. {_EXAMPLE}")
    terms = [names for term in parsed if (names := tuple(_columns_in(term, sheet)))]
    if not terms:
        raise ValueError(f"The formula '{formula}' names no column. {_EXAMPLE}")
    return terms


def _columns_in(term: Any, sheet: Sheet) -> Iterator[str]:
    for factor in term.factors:
        name, method = factor.expr, factor.eval_method.value
        if method == "python" and (call := _AS_CLASSES.fullmatch(name)):
            sheet.declare(name := call[1], kind="classes")
        elif method == "python" and name not in sheet.items.frame:
            raise ValueError(f"A formula computes nothing. Add '{name}' to the sheet as a column.")
        if method != "literal":
            # Readers write '_' for '/', which h5ad cannot store.
            yield sheet[name if name in sheet.items.frame else name.replace("/", "_")].name


def _require_fit(terms: list[Term], sheet: Sheet) -> None:
    """Refuse a formula whose effects cannot be told apart, naming the columns at fault."""
    columns = [sheet[term[0]] for term in terms if len(term) == 1]
    problem = "The formula cannot be fitted:"
    for column in (sheet[name] for term in terms for name in term):
        if len(column.levels) < 2:
            raise ValueError(f"{problem} '{column.name}' does not vary among these samples.")
    # The smallest set of main effects that repeat one another.
    faults = (
        some
        for size in range(2, len(columns) + 1)
        for some in combinations(columns, size)
        if _overlaps(some)
    )
    if len(columns) > 1 and _overlaps(columns):
        some = sorted(next(faults), key=lambda column: -len(column.levels))
        remedy = "Leave out one of them."
        if len(some[0].levels) > len(some[1].levels) and is_nested(some[0].codes, some[1].codes):
            remedy = f"If '{some[0].name}' names the replicates, pass it as `unit` instead."
        names = listed(column.name for column in some)
        raise ValueError(f"{problem} the effects of {names} cannot be told apart. {remedy}")
    n = len(sheet.items)
    if np.linalg.matrix_rank(np.c_[np.ones(n), model_matrix(terms, sheet)]) == n:
        names = listed(dict.fromkeys(name for term in terms for name in term))
        raise ValueError(f"{problem} {names} leave no replicates among {n} samples. Drop a term.")


def _overlaps(columns: Sequence[Annotation]) -> bool:
    """Tell whether some columns together have fewer degrees of freedom than one by one."""
    known = combine(*(column.codes for column in columns)) >= 0
    return not known.any() or overlap_df(*([column.values[known]] for column in columns)) > 0
