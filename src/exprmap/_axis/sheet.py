"""Reads a label's units, blocks and confounders from the annotation, for every test of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from exprmap._axis.column_roles import column_role, names_individuals
from exprmap._axis.items import Items, as_labels
from exprmap._lookup.annotations import classes_or_numbers, user_columns
from exprmap._provenance import stored_params
from exprmap._utils.messages import listed
from exprmap.core.groups import members
from exprmap.core.stats.confounding import comparable_sets, shared_levels
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.design import Design, class_codes, combine, n_levels
from exprmap.core.stats.sheet import Column, Tie, find_ties, read_design

Block: TypeAlias = "str | Sequence[str] | None"

_MAX_LISTED = 4
# So few different numbers are codes, however seldom they repeat among the subjects.
_MAX_CODES = 3


@dataclass(frozen=True)
class Sheet:
    """The items' annotation as class codes. ``given`` holds what the user named as ``block``."""

    items: Items
    columns: list[Column]
    given: list[Column] | None

    @classmethod
    def of(cls, items: Items, block: Block = None) -> Sheet:
        """Read the user's columns. Genes have no design but the one that ``block`` names."""
        names = [name for name in user_columns(items) if name != items.source]
        columns = [sheet_column(items.unrecorded(), name) for name in names if items.axis == "obs"]
        given = None if block is None else list(dict.fromkeys(np.atleast_1d(block).tolist()))
        if given == ["none"] and "none" not in items.frame:
            given = []
        return cls(
            items,
            [column for column in columns if column.codes.max() > 0],
            None if given is None else [sheet_column(items, name) for name in given],
        )

    def design(self, label: str, values: np.ndarray, originals: np.ndarray | None = None) -> Design:
        """Return the design of ``label``, whose ``values`` are class codes or floats.

        ``originals`` gives the row of which each item is a copy: those with one label are one unit.
        """
        # A block that is itself the label is read like any other column.
        given = self.given and ([column for column in self.given if column.name != label] or None)
        design = read_design(values, self._others(label), given)
        # The result depends on these columns, and does not go stale with the others.
        for name in filter(None, (design.unit, *design.blocks)):
            self.items.column(name)
        if originals is None or np.array_equal(originals, np.arange(len(originals))):
            return design
        alike = combine(originals, class_codes(values) + 1)
        first = np.unique(alike, return_index=True)[1][alike]
        joined = replace(design, units=combine(design.units[first]), strata=design.strata[first])
        return joined.within(np.zeros(len(first), int))

    def ties(self, label: str, values: np.ndarray, design: Design) -> list[Tie]:
        """List the columns that are confounded with ``label``, the most strongly first."""
        return find_ties(values, self._others(label), design)

    def _others(self, label: str) -> list[Column]:
        return [column for column in self.columns if column.name != label]


def label_values(items: Items, name: str) -> np.ndarray:
    """Return a column as class codes, or as floats if it is a quantity. Dates are ranked."""
    values = classes_or_numbers(items, name)
    if isinstance(values, pd.Categorical):
        if not _measures_subjects(items.unrecorded(), name):
            return values.codes.astype(np.int64)
        values = items.column(name).to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _measures_subjects(items: Items, name: str) -> bool:
    """Tell whether numbers, such as ages, repeat only because each patient has several samples."""
    if items.frame[name].dtype.kind not in "fiu":
        return False
    own = sheet_column(items, name)
    if own.role in ("subject", "technical") or n_levels(own.codes) <= _MAX_CODES:
        return False
    others = (sheet_column(items, other) for other in user_columns(items))
    return any(
        other.role == "subject"
        and is_nested(other.codes, own.codes)
        and n_levels(other.codes[own.codes >= 0]) < 2 * n_levels(own.codes)
        for other in others
    )


def inseparable_levels(items: Items, label: str, column: Column) -> str:
    """Name the label's levels that never meet in a level of the column; empty if there are none."""
    labels = classes_or_numbers(items, label)
    if not isinstance(labels, pd.Categorical):
        return ""
    sets = members(comparable_sets(labels.codes, column.codes))
    parts = [listed(labels.categories[levels], _MAX_LISTED) for levels in sets.values()]
    joint = " against "
    if len(parts) == 1:
        # Such pairs can still be compared, but only by way of a third level.
        levels, shared = sets[0], shared_levels(labels.codes, column.codes)
        names, joint = labels.categories[levels], "; "
        apart = np.argwhere(np.triu(shared[levels][:, levels].toarray() == 0))
        parts = [f"'{names[a]}' against '{names[b]}'" for a, b in apart[: _MAX_LISTED + 1]]
    return joint.join(parts[:_MAX_LISTED]) + ", and others" * (len(parts) > _MAX_LISTED)


def sheet_column(items: Items, name: str) -> Column:
    """Return a column as class codes, with what its name says of it. Dates count by the day."""
    column: pd.Series = items.column(name)
    if column.dtype.kind == "M":
        codes = pd.factorize(column.dt.date, sort=True)[0]
    elif column.dtype.kind in "fiu":
        codes = class_codes(column.to_numpy(dtype=float, na_value=np.nan))
    else:
        # A cell may hold a list, which is no label as it stands.
        codes = as_labels(column.map(str, "ignore") if column.dtype == object else column).codes
    role = column_role(name, column)
    removed = stored_params(items.adata, "remove_batch").get("batch", ())
    if role != "quantity" and name in removed:
        role = "technical"
    return Column(name, codes.astype(np.int64), role, role == "subject" and names_individuals(name))
