"""The design as the tools use it: each annotation's comparison, replicates and confounders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from exprmap._axis import Items
from exprmap._design.plan import Plan, Term, infer, model_matrix
from exprmap._design.sheet import Annotation, Sheet
from exprmap._lookup.counts import bulk_counts
from exprmap._provenance import keys_made_by, mask_of, result_behind, stored_params
from exprmap._utils.arrays import stored_values
from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.core.groups import members
from exprmap.core.neighbors.duplicates import first_equal_rows, joined
from exprmap.core.neighbors.libraries import best_counted, poisson_pairs
from exprmap.core.stats.confounding import (
    Overlap,
    comparable_sets,
    is_separable,
    overlaps,
    shared_levels,
)
from exprmap.core.stats.crosstab import crosstab, is_nested
from exprmap.core.stats.linear import Comparison, class_means, regressors
from exprmap.core.stats.replicates import Replicates, class_codes, combine, n_levels
from exprmap.core.stats.significance import ALPHA

Block: TypeAlias = "str | Sequence[str] | None"

KEY = "design"
# The share of a label that a column must predict to be a confounder. Any other needs half.
_MIN_PREDICTED = {"technical": 0.1, "unknown": 0.25}
# Fewer subjects leave no test if each counts once.
_MIN_SUBJECTS = 3
_MAX_LISTED = 4
# Profiles with fewer different values, such as a few genotypes, can be equal by chance.
_MIN_VALUES = 10


@dataclass(frozen=True)
class Confounder:
    """A column that stands in for a label: wholly for some of its levels, unless ``separable``."""

    column: Annotation
    overlap: Overlap
    separable: bool


class StudyDesign:
    """The design that ``tl.design`` has stored, unless ``block`` overrides it.

    ``labels``, ``terms`` and ``batches`` are the stored design's. Where no design with a label is
    stored, each annotation is taken as the label in turn.
    """

    def __init__(self, items: Items, block: Block = None) -> None:
        self.items, self.sheet, self.block = items, Sheet(items), block_names(items, block)
        self._params = stored_params(items.adata, KEY) if items.axis == "obs" else {}
        self._stored = self._load() if self._params else Plan()
        self.labels = self._stored.named("label")
        self.batches = list(self._params.get("batch", ()))
        self._finds_unit = self._params.get("finds_unit", True) or self.block is not None
        self._inferred = cache(self._infer)
        if self.labels and not self._params["stated"] and self._has_outgrown():
            warn("The design was read from fewer samples or columns, so it is read again here.")
            self._stored = self._infer(self.labels[0])
        self.terms = self._stored.terms

    def plan(self, name: str) -> Plan:
        """Return the terms, the unit and the roles under which an annotation is tested."""
        return self._stored if self.labels and self.block is None else self._inferred(name)

    def units(self) -> tuple[str, np.ndarray]:
        """Name the unit, if any, and give one code to a unit's samples that share all labels.

        Where an inferred design has none, as without a label, the finest column of subjects serves.
        """
        sheet, codes = self.sheet, np.arange(len(self.items))
        is_open = not self._params.get("stated") and self.items.axis == "obs"
        columns = (sheet[name] for name in sheet.names if is_open and name not in self.labels)
        subjects = {c.name: len(c.levels) for c in columns if c.meaning == "subject" and c.repeated}
        if name := self._stored.unit or max(subjects, key=subjects.__getitem__, default=""):
            unit, *labels = (sheet.recorded(one).codes for one in (name, *self.labels))
            codes = combine(np.where(unit >= 0, unit, len(unit) + codes), *(c + 1 for c in labels))
        return name, codes

    def _load(self) -> Plan:
        entry = self.items.adata.uns[KEY]
        table = entry["table"].set_index("column")
        plan = Plan(
            [tuple(columns) for _, columns in entry["terms"].groupby("term")["column"]],
            self._params.get("unit") or "",
            {row.Index: (row.role, row.reason) for row in table.itertuples()},
        )
        in_model = plan.named("label", "factor", "block", "covariate", "unit")
        for name in (*in_model, *self._params["batch"]):
            if name not in self.items.frame:
                raise ValueError(f"The design needs the column '{name}'. Run tl.design again.")
            self.sheet.declare(name, **table.loc[name, ["kind", "meaning"]])
        return plan

    def _has_outgrown(self) -> bool:
        """Tell whether there are samples, batches or subjects that ``tl.design`` did not see."""
        seen = mask_of(self.items.adata, KEY, "obs")
        new = (self.sheet[name] for name in self.sheet.names if name not in self._stored.roles)
        is_wider = seen is not None and not seen[self.items.rows].all()
        return is_wider or any(column.is_nuisance and column.repeated for column in new)

    def _infer(self, name: str) -> Plan:
        sheet, labels = self.sheet, self.labels if name in self.labels else [name]
        block = self._params.get("block") if self.block is None else self.block
        named = [] if self.block == [] else self.batches
        named = [one for one in (*(() if block is None else block), *named) if one not in labels]
        if block is not None and not len(block) and not named:
            return Plan([(name,)], roles={name: ("label", "")})
        others = sheet.names if self.items.axis == "obs" else []
        unit = self._stored.unit
        plan = infer(
            [sheet[label] for label in labels],
            [sheet[other] for other in others if other not in labels],
            blocks=[sheet[one] for one in named],
            unit=sheet[unit] if unit and unit not in labels else None,
            find_blocks=block is None or name in block,
        )
        # A block that is asked for is used, even if it leaves nothing to test.
        for one in self.block or ():
            if one not in labels and is_nested(sheet[name].codes, sheet[one].codes):
                plan.terms.insert(0, (one,))
        return plan

    def comparison(
        self,
        term: str | Term,
        values: np.ndarray | None = None,
        originals: np.ndarray | None = None,
    ) -> Comparison:
        """Return the model in which a column, or the interaction of several, is tested.

        ``values`` replace its own class codes or floats. ``originals`` gives the row of which each
        item is a copy: those with one label count once.
        """
        term = (term,) if isinstance(term, str) else term
        plan = self.plan(term[0])
        if values is None:
            values = self.sheet[term[0]].values if len(term) == 1 else self._codes(term)
        codes, baseline = class_codes(values), self._baseline(plan, term, class_codes(values))
        replicates = _with_copies(self._replicates(plan, term, codes), values, originals)
        units, first = replicates.units, replicates.first_rows
        # The result depends on these columns, and does not go stale with the others.
        for name in {*filter(None, [replicates.unit]), *term, *(n for t in baseline for n in t)}:
            self.items.column(name)

        strata, in_matrix = replicates.strata[first], baseline
        groupings = [t for t in baseline if len(t) == 1 and self.sheet[t[0]].kind == "classes"]
        whole = [t for t in groupings if is_nested(units, self._codes(t) + 1)]
        if whole and not strata.any():
            finest = max(whole, key=lambda t: self._codes(t).max())
            strata = combine(self._codes(finest)[first] + 1)
            in_matrix = [t for t in baseline if t != finest]
        holding = [t for t in plan.terms if set(term) < set(t)]
        return Comparison(
            self._blocked(replicates, [t[0] for t in baseline if len(t) == 1], codes),
            values[first],
            strata,
            class_means(model_matrix(in_matrix, self.sheet), units),
            class_means(model_matrix(holding, self.sheet), units),
        )

    def _codes(self, term: Term) -> np.ndarray:
        return combine(*(self.sheet[name].codes for name in term))

    def _baseline(self, plan: Plan, term: Term, codes: np.ndarray) -> list[Term]:
        """List the other terms, less those that hold the tested one by definition."""
        terms = [other for other in plan.terms if not set(term) <= set(other)]
        if term in plan.terms and plan.roles[term[0]][0] == "label":
            return terms
        dropped = {
            other[0]
            for other in terms
            if len(other) == 1 and self.sheet[other[0]].kind == "classes"
            if is_nested(self._codes(other), codes)
        }
        if plan.roles.get(term[0], ("",))[0] == "alias":
            dropped |= set(plan.named("label", "factor"))
        return [other for other in terms if not dropped.intersection(other)]

    def _replicates(self, plan: Plan, term: Term, codes: np.ndarray) -> Replicates:
        """Join the samples that are no independent replicates of the tested classes."""
        groupings = [self.sheet[name] for name in plan.named("unit", "block") if name not in term]
        holding = [
            column
            for column in groupings
            if column.repeated and is_nested(column.codes, codes)
            if len(column.levels) > n_levels(codes) or self.sheet[term[0]].kind == "quantity"
        ]
        subjects = [
            column
            for column in groupings
            if column.name == plan.unit
            or (self._finds_unit and column.is_individual and len(column.levels) >= _MIN_SUBJECTS)
        ]
        if not (holding or subjects):
            return Replicates.free(codes >= 0)
        source = min(holding, key=lambda c: len(c.levels)) if holding else subjects[0]
        own = np.where(source.codes >= 0, source.codes, len(source.levels) + np.arange(len(codes)))
        # A level with several classes compares them within itself, once for each condition.
        mixed = (np.bincount(crosstab(own, codes).rows, minlength=own.max() + 1) > 1)[own]
        factors = [self.sheet[name] for name in plan.named("label", "factor")]
        conditions = [column.codes + 1 for column in factors if column.kind == "classes"]
        units = combine(own, codes, *(condition * mixed for condition in conditions))
        is_unit = source.name == plan.unit
        return Replicates(
            units,
            combine(np.where(codes >= 0, (own + 1) * mixed * is_unit, -1)),
            source.name if n_levels(units) < np.sum(codes >= 0) else "",
            (source.name,) if is_unit and mixed.any() else (),
        )

    def _blocked(self, design: Replicates, names: list[str], codes: np.ndarray) -> Replicates:
        """Name the terms, and keep shuffles within them as far as that leaves any."""
        for column in (self.sheet[name] for name in names):
            if not np.ptp(class_means(regressors(column.values), design.units), axis=0).any():
                continue
            within = design.within(column.codes + 1) if column.kind == "classes" else design
            if not design.blocks or not is_nested(within.strata, codes):
                design = within
            design = replace(design, blocks=(*design.blocks, column.name))
        return design

    def confounders(self, name: str, replicates: Replicates) -> list[Confounder]:
        """List the columns that are confounded with an annotation, the most strongly first."""
        label, plan = self.sheet[name], self.plan(name)
        is_label = plan.roles.get(name, ("",))[0] == "label"
        names = self.sheet.names if is_label else plan.named("label", "block")
        columns = [self.sheet[other] for other in names if other != name]
        columns = [
            column for column in columns if column.kind == "classes" and column.repeated > 0.5
        ]
        found = []
        by_sample = overlaps(label.values, [column.codes for column in columns])
        # A patient's samples are one piece of evidence.
        rows = replicates.first_rows if replicates.unit else slice(None)
        by_unit = overlaps(label.values[rows], [column.codes[rows] for column in columns])
        for column, overlap, of_units in zip(columns, by_sample, by_unit, strict=True):
            technical = column.meaning == "technical"
            if overlap is None or not (technical or overlap.p_value <= ALPHA or overlap.share == 1):
                continue
            in_unit = replicates.unit and is_nested(column.codes, replicates.units)
            # What only numbers the patients' own libraries is no batch.
            by_subject = replicates.unit and self.sheet[replicates.unit].meaning != "technical"
            if in_unit and (by_subject or not technical):
                continue
            if column.name == replicates.unit and not technical:
                continue
            numeric, p_value = label.values.dtype.kind == "f", (of_units or overlap).p_value
            separable = (
                overlap.relation != "same" if numeric else is_separable(label.codes, column.codes)
            )
            meaning = "unknown" if column.is_sex else column.meaning
            strong = overlap.strength >= _MIN_PREDICTED.get(meaning, 0.5)
            evident = technical or overlap.relation == "same" or p_value <= ALPHA
            if (strong and p_value <= ALPHA / 5) or (evident and not separable):
                found.append(Confounder(column, overlap, separable))
        return sorted(found, key=lambda confounder: -confounder.overlap.strength)


def column_names(given: Block) -> list[str]:
    """Read an argument that names no column, one or several."""
    return list(dict.fromkeys(np.atleast_1d([] if given is None else given).tolist()))


def block_names(items: Items, block: Block) -> list[str] | None:
    """Read a ``block`` argument: ``None`` to infer the blocks, and no names for ``"none"``."""
    names = None if block is None else column_names(block)
    return [] if names == ["none"] and "none" not in items.frame else names


def inseparable_levels(label: Annotation, column: Annotation) -> str:
    """Name the label's levels that never meet in a level of the column; empty if there are none."""
    if label.kind != "classes":
        return ""
    sets = members(comparable_sets(label.codes, column.codes))
    parts = [listed(label.levels[levels], _MAX_LISTED) for levels in sets.values()]
    joint = " against "
    if len(parts) == 1:
        # Such pairs can still be compared, but only by way of a third level.
        levels, shared = sets[0], shared_levels(label.codes, column.codes)
        names, joint = label.levels[levels], "; "
        apart = np.argwhere(np.triu(shared[levels][:, levels].toarray() == 0))
        parts = [f"'{names[a]}' against '{names[b]}'" for a, b in apart[: _MAX_LISTED + 1]]
    return joint.join(parts[:_MAX_LISTED]) + (", and others" if len(parts) > _MAX_LISTED else "")


def _with_copies(
    design: Replicates, values: np.ndarray, originals: np.ndarray | None
) -> Replicates:
    """Put copies in their original's unit, unless their class would be left without replicates."""
    if originals is None or np.array_equal(originals, np.arange(len(originals))):
        return design
    codes = class_codes(values)
    first = first_alike(originals, codes)
    if values.dtype.kind != "f":
        n_originals = np.bincount(codes[np.unique(first)] + 1)[codes + 1]
        first = np.where(n_originals > 1, first, np.arange(len(first)))
    return replace(design, units=combine(design.units[first]), strata=combine(design.strata[first]))


def shuffle_note(design: Replicates, noun: str = "sample") -> str:
    """Say what is compared: ``between the 12 levels of 'patient', allowing for 'site'``."""
    if design.unit in design.blocks:
        return f"between whole levels of '{design.unit}', or within those that hold several labels"
    units = f"levels of '{design.unit}'" if design.unit else f"{noun}s"
    blocks = f", within blocks of {listed(design.blocks)}" if design.blocks else ""
    return f"between the {len(design.first_rows):,} {units}{blocks}"


def tell_design(label: str, design: Replicates, noun: str = "sample") -> None:
    """Say which unit or blocks were used, if any."""
    if design.unit or design.blocks:
        inform(f"'{label}' is compared {shuffle_note(design, noun)}.")


def copied_from(items: Items, x: Any = None) -> np.ndarray:
    """Return the number of the first item of which each is a copy, or else its own.

    Copies have the very same values, are lanes of one library, or share a set of
    ``tl.duplicates``. ``x`` holds the values, if they are not those behind the items' grouping.
    """
    own = np.arange(len(items))
    if items.axis != "obs":
        return own
    x = _values_behind(items) if x is None else x
    originals = own if x is None else _identical(x)
    keys = [key for key in keys_made_by(items.adata, "duplicates") if key in items.frame]
    for sets in [items.labels(key).codes.astype(int) for key in keys] or _libraries(items):
        originals = first_alike(np.where(sets >= 0, len(own) + sets, originals))[originals]
    if n_copies := int(np.sum(originals != own)):
        inform(f"The test counts repeated samples once: {counted(n_copies, 'repeat')} found.")
    return originals


def first_alike(*keys: np.ndarray) -> np.ndarray:
    """Return the number of the first item that agrees with each in all ``keys``."""
    rows = pd.Series(np.arange(len(keys[0])))
    return rows.groupby(list(keys)).transform("first").to_numpy()


def _libraries(items: Items) -> list[np.ndarray]:
    found = bulk_counts(items)
    return [joined(len(items), poisson_pairs(best_counted(found[0])))] if found else []


def _values_behind(items: Items) -> Any:
    # Only for groups of ours is it known which values they rest on.
    gone = items.adata.X is None and not (items.layer or items.use_rep)
    if gone or not stored_params(items.adata, result_behind(items.adata, "obs", items.source)):
        return None
    return items.matrix(keep_sparse=True, copy=False, compact=True)


def _identical(x: Any) -> np.ndarray:
    originals = first_equal_rows(x)
    for row in np.flatnonzero(originals != np.arange(len(originals))):
        if len(np.unique(stored_values(x[row]))) < _MIN_VALUES:
            originals[row] = row
    return originals
