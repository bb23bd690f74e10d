"""Gives each column a role: from how it lies to the labels and the others, or from a formula.

Nothing in a formula is evaluated, so names stay text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import bdtrc, chdtr, gammaln

from exprmap._design.sheet import Annotation, Sheet, extends
from exprmap._utils.messages import listed
from exprmap.core.stats.confounding import Overlap, overlaps
from exprmap.core.stats.crosstab import crosstab, is_nested, same_groups
from exprmap.core.stats.linear import overlap_df, regressors, residual_df
from exprmap.core.stats.replicates import class_codes, combine, n_levels
from exprmap.core.stats.significance import ALPHA

Role: TypeAlias = Literal[
    "label", "factor", "block", "unit", "covariate", "alias", "outcome", "unused"
]
# One column, or the columns of an interaction.
Term: TypeAlias = tuple[str, ...]

# A pattern in the sheet was planned if chance would give it less often than this. Among numbers,
# which may be measurements, it must be rarer.
_UNLIKELY, _RARE = 0.1, 0.01
# Of a column's samples, or of a label's information.
_MOST = 0.5
# The residual degrees of freedom that a term must leave.
_MIN_DF = 2
_AS_CLASSES = re.compile(r"(?:C|factor|as\.factor)\(`?(.+?)`?\)")
_EXAMPLE = "Write it like '~ batch + genotype * treatment', with `backticks` around odd names."


@dataclass
class Plan:
    """The terms of the model, the unit of replication, and each column's role with its reason."""

    terms: list[Term] = field(default_factory=list)
    unit: str = ""
    roles: dict[str, tuple[Role, str]] = field(default_factory=dict)

    def named(self, *roles: Role) -> list[str]:
        """List the columns that have one of these roles."""
        return [name for name, (role, _) in self.roles.items() if role in roles]


def infer(
    labels: Sequence[Annotation],
    others: Sequence[Annotation],
    *,
    blocks: Sequence[Annotation] = (),
    unit: Annotation | None = None,
    find_blocks: bool = True,
) -> Plan:
    """Plan the model of some labels. The ``blocks`` and the ``unit`` that are given stand."""
    plan = Plan(roles={label.name: ("label", "It was named as a label.") for label in labels})
    given = {column.name for column in (*blocks, *filter(None, [unit]))}
    columns = [*blocks, *(column for column in others if column.name not in given)]
    reader = _Reader(plan, [label for label in labels if _can_be_fitted(label)], columns, given)
    reader.set_aside_idle()
    reader.find_unit(unit)
    reader.find_terms(find_blocks)
    return plan


def _can_be_fitted(label: Annotation) -> bool:
    return len(label.levels) > 1 and (label.values.dtype.kind == "f" or label.repeated > 0)


class _Reader:
    """Settles the ``open`` columns step by step."""

    def __init__(
        self, plan: Plan, labels: list[Annotation], columns: list[Annotation], given: set[str]
    ) -> None:
        self.plan, self.labels, self.given = plan, labels, given
        self.open = {column.name: column for column in columns}
        # Each column's overlap with each label.
        self.overlaps: dict[str, list[tuple[Annotation, Overlap]]] = {
            name: [] for name in self.open
        }
        grouping = [column for column in columns if column.repeated > 0]
        self.n_levels = np.array([len(one.levels) for one in grouping if one.repeated >= _MOST])
        for label in labels:
            found = overlaps(label.values, [column.codes for column in grouping])
            for column, overlap in zip(grouping, found, strict=True):
                self.overlaps[column.name] += [(label, overlap)] if overlap else []
        classes = [label.codes for label in labels if label.kind == "classes"]
        self.cells = combine(*classes) if classes else None

    def settle(self, column: Annotation, role: Role, reason: str) -> None:
        self.plan.roles[column.name] = role, reason
        self.open.pop(column.name, None)

    def is_nuisance(self, column: Annotation) -> bool:
        return column.is_nuisance or column.name in self.given

    def set_aside_idle(self) -> None:
        """Settle the columns that group no samples, or none that the labels do not."""
        for column in list(self.open.values()):
            # A few patients with two samples matter, but dates that hardly repeat are no batches.
            needed = _MOST if column.meaning == "technical" or column.numbers is not None else 0
            needed = 0 if column.meaning in ("subject", "source") else needed
            if len(column.levels) < 2:
                self.settle(column, "unused", "It does not vary.")
            elif column.name not in self.given and column.meaning == "outcome":
                self.settle(
                    column, "outcome", "It may follow from expression, so is not allowed for."
                )
            elif column.name not in self.given and column.repeated <= needed:
                what = "is a measurement" if column.kind == "quantity" else "names the samples"
                self.settle(column, "unused", f"It {what}.")
            elif fixing := self._fixed_by(column):
                # One cell line for each label is what the label means, and one patient is not.
                is_rival = column.is_sex and not any(label.is_sex for label in self.labels)
                if (
                    is_rival
                    or column.meaning in ("technical", "subject")
                    or column.name in self.given
                ):
                    self.settle(column, "unused", f"It is confounded with {listed(fixing)}.")
                else:
                    self.settle(column, "alias", f"It follows from {listed(fixing)}.")

    def _fixed_by(self, column: Annotation) -> list[str]:
        """Name the labels from whose classes the column can be read off."""
        for label, overlap in self.overlaps[column.name]:
            # A subject has its own age, and is not confounded with it.
            of_subject = label.kind == "quantity" and self.is_nuisance(column)
            if overlap.relation in ("same", "coarser") and not of_subject:
                return [label.name]
        cells = self.cells if len(self.labels) > 1 else None
        if cells is not None and n_levels(cells) < len(cells) and is_nested(cells, column.codes):
            return [label.name for label in self.labels if label.kind == "classes"]
        return []

    def find_unit(self, unit: Annotation | None) -> None:
        """Take the coarsest column that is nested in a label, which keeps finer ones whole."""
        nested = {}
        for column in list(self.open.values()):
            for label, overlap in self.overlaps[column.name]:
                if overlap.unmixed < _MOST:
                    continue
                if parts := self._combination(column, label):
                    self.settle(column, "alias", f"It combines '{label.name}' with {parts}.")
                elif self._replicates(column, label, overlap):
                    nested[column.name] = column, label
                elif overlap.relation == "finer":
                    self.settle(column, "unused", f"It subdivides '{label.name}'.")
                else:
                    continue
                break
        if unit is not None:
            self.settle(unit, "unit", "It was named as the unit.")
        elif nested:
            unit, label = min(
                nested.values(), key=lambda p: (not self.is_nuisance(p[0]), len(p[0].levels))
            )
            self.settle(
                unit, "unit", f"Its samples share their '{label.name}', so they count once."
            )
        self.plan.unit = unit.name if unit else ""
        for column, label in nested.values():
            if column.name in self.open and is_nested(column.codes, label.codes):
                self.settle(column, "unused", f"The unit is '{self.plan.unit}'.")

    def _combination(self, column: Annotation, label: Annotation) -> str:
        """Say with what else the column only spells out the label, if it does."""
        if column.name in self.given or column.meaning in ("subject", "source"):
            return ""
        if extends(column, label):
            return "something else"
        cells = label.codes
        parts: list[str] = []
        for other in [*self.labels, *self.open.values()] if not column.is_nuisance else ():
            if (
                other is not column
                and not other.is_nuisance
                and is_nested(column.codes, other.codes)
            ):
                finer = combine(cells, other.codes)
                if n_levels(finer) == n_levels(cells) * len(other.levels):
                    cells, parts = finer, [*parts, other.name]
        return listed(parts) if parts and is_nested(cells, column.codes) else ""

    def _replicates(self, column: Annotation, label: Annotation, overlap: Overlap) -> bool:
        """Tell whether the levels of a column, most of which have one label, are replicates."""
        if column.meaning in ("subject", "source"):
            return True
        if self.is_nuisance(column):
            # A batch that holds several labels allows a comparison within it.
            return overlap.relation != "crossed"
        if column.meaning == "biological" or column.is_position:
            return False
        table = crosstab(column.codes, label.codes)
        unmixed = (np.bincount(table.rows) == 1)[table.rows]
        classes, sizes = table.columns[unmixed], table.counts[unmixed]
        # A class that is mostly one level has a main subtype, and no replicates.
        largest = np.zeros(len(label.levels), int)
        np.maximum.at(largest, classes, sizes)
        replicated = (np.bincount(classes, minlength=len(largest)) > 1) & (
            largest <= 0.75 * label.sizes
        )
        if label.kind == "classes" and replicated.sum() < 2:
            return False
        repeats = column.sizes[column.sizes > 1]
        chance = np.mean(np.sum((label.sizes / label.sizes.sum()) ** repeats[:, None], axis=1))
        expected = self._expected(column, bdtrc(np.sum(sizes > 1) - 1, len(repeats), chance))
        return expected <= (_RARE if column.is_measured else _UNLIKELY)

    def _expected(self, column: Annotation, chance: float) -> float:
        """Return how many of the sheet's columns would show a pattern of this chance unplanned."""
        return chance * max(int(np.sum(self.n_levels >= len(column.levels))), 1)

    def find_terms(self, find_blocks: bool) -> None:
        """Add the columns that are crossed with the labels, as long as the model has room."""
        model = {label.name: label.values for label in self.labels}
        for column, role, reason in self._candidates(find_blocks):
            values = column.values if role == "covariate" else column.codes
            if refusal := self._refusal(column, values, model):
                self.settle(column, *refusal)
            else:
                model[column.name] = values
                self.settle(column, role, reason)
                self.plan.terms.append((column.name,))
        for column in list(self.open.values()):
            reason = "Nothing shows that it was planned." if find_blocks else "It was not named."
            self.settle(column, "unused", reason)
        self.plan.terms += [(label.name,) for label in self.labels]
        for first, second in combinations(self.labels, 2):
            if first.kind == second.kind == "classes":
                cells, terms = combine(first.codes, second.codes), list(model.values())
                if _MIN_DF <= residual_df([*terms, cells]) < residual_df(terms):
                    model[f"{first.name}:{second.name}"] = cells
                    self.plan.terms.append((first.name, second.name))

    def _candidates(self, find_blocks: bool) -> list[tuple[Annotation, Role, str]]:
        """List the terms to try, those first whose omission would mislead most."""
        columns = sorted(self.open.values(), key=lambda column: -self._association(column))
        found: list[tuple[Annotation, Role, str]] = [
            (column, "covariate" if column.kind == "quantity" else "block", "It was named.")
            for column in columns
            if column.name in self.given
        ]
        columns = [column for column in columns if find_blocks and column.name not in self.given]
        for column in sorted(columns, key=lambda column: column.meaning == "technical"):
            if column.is_nuisance:
                what = "processing" if column.meaning == "technical" else "the samples' origin"
                found.append(
                    (column, "block", f"It records {what}, so labels are compared within it.")
                )
        columns = [column for column in columns if not (column.is_nuisance or column.is_position)]
        # The finest first, as it may hold the others: donors hold their sex.
        for column in sorted(columns, key=lambda column: -len(column.levels)):
            if any(self._is_balanced(column, *pair) for pair in self.overlaps[column.name]):
                role: Role = "factor" if column.meaning == "biological" else "block"
                found.append((column, role, "Each label is spread evenly over its levels."))
            elif (
                column.is_controlled
                and column.kind == "classes"
                and self._association(column) <= _MOST
            ):
                found.append((column, "factor", "It is set by the experimenter."))
        tied = [column for column in columns if self._may_be_batch(column, len(columns))]
        taken = {column.name for column, _, _ in found}
        tied = [column for column in tied if column.name not in taken]
        reason = "It goes with the label beyond chance, so could pass for its effect."
        return found + [(one, "block", reason) for one in tied if one is tied[0] or one.is_sex]

    def _association(self, column: Annotation) -> float:
        return max((overlap.strength for _, overlap in self.overlaps[column.name]), default=0)

    def _is_balanced(self, column: Annotation, label: Annotation, overlap: Overlap) -> bool:
        """Tell whether a column was crossed with a label on purpose."""
        if label.kind != "classes" or column.sizes.sum() <= _MOST * label.sizes.sum():
            return False
        # Numbers may be measurements, and must be quite even beyond doubt.
        in_doubt = column.is_measured and column.meaning != "biological"
        if overlap.unevenness == 0:
            counts = crosstab(label.codes, column.codes).counts
            ways = gammaln(label.sizes + 1).sum() - gammaln(counts + 1).sum()
            chance = np.exp(ways - counts.sum() * np.log(len(column.levels)))
            return self._expected(column, chance) <= (_RARE if in_doubt else 1)
        # Neither one swap nor a few lost samples must hide the plan.
        of_one_swap = 4 * len(label.levels) * len(column.levels) / column.sizes.sum()
        is_swapped = len(column.levels) > 2 and not np.ptp(column.sizes)
        is_swapped &= overlap.unevenness <= of_one_swap + 1e-9
        expected = self._expected(column, chdtr(overlap.df, overlap.unevenness))
        if in_doubt or is_swapped:
            return not in_doubt and expected <= 1
        return overlap.unmixed < _MOST and expected <= ALPHA

    def _may_be_batch(self, column: Annotation, n_tried: int) -> bool:
        """Tell whether sex, or a column of unknown meaning, goes with a label yet differs from it.

        To compare within such a column is fair whatever it is, and costs at most half of the
        evidence.
        """
        if not column.is_sex and (column.meaning != "unknown" or column.is_measured):
            return False
        # A batch is known for every sample.
        return (column.is_sex or column.codes.min() >= 0) and any(
            overlap.p_value <= ALPHA / (1 if column.is_sex else n_tried)
            and overlap.strength <= _MOST
            for _, overlap in self.overlaps[column.name]
        )

    def _refusal(
        self, column: Annotation, values: np.ndarray, model: dict[str, np.ndarray]
    ) -> tuple[Role, str] | None:
        """Say why a term cannot join the model, if it cannot."""
        if not model:
            return None
        before, after = residual_df([*model.values()]), residual_df([*model.values(), values])
        if after == before:
            holding = [
                name for name, term in model.items() if is_nested(class_codes(term), column.codes)
            ]
            same = holding and same_groups(class_codes(model[holding[0]]), column.codes)
            role: Role = "alias" if same or not column.is_nuisance else "unused"
            return role, f"It follows from {listed(holding[:1] or model)}."
        for label in self.labels:
            rest = [term for name, term in model.items() if name != label.name]
            has_room = not rest or residual_df(rest) > before
            if has_room and residual_df([*rest, values]) == after:
                return "unused", f"It is confounded with '{label.name}'."
        # Pairs halve the degrees of freedom, and no further term should cost more than pairs do.
        # Beside another block, a batch that hardly goes with the labels is worth only half of that.
        is_first = column.name in self.given or not self.plan.terms
        is_minor = column.meaning == "technical" and self._association(column) <= 0
        if after < (1 if is_first else max(_MIN_DF, 3 * before // 4 if is_minor else before // 2)):
            return "unused", "The samples are too few to allow for it."
        return None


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
