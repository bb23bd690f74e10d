"""Reads a column as labels or flags, and tells a quantity from classes and identifiers."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

ColumnKind: TypeAlias = Literal["quantity", "classes", "identifier"]

_MAX_LEVELS = 12
_MIN_SHARE_REPLICATED = 2 / 3
_MAX_SHARE_DISTINCT = 0.9


def column_kind(column: pd.Series) -> ColumnKind:
    """Judge a column by its values, so that integers and R's doubles get the same answer.

    Numbers are classes if they have replicates, and are few (doses, time points) or count up
    from 0 or 1 (batches, patients). Running numbers, and text that hardly repeats, identify.
    """
    values = column.dropna()
    if values.dtype.kind in "mM":
        return "quantity"
    if values.dtype.kind not in "fiu":
        distinct = values.astype(str).nunique() > max(_MAX_SHARE_DISTINCT * len(values), 2)
        return "identifier" if distinct else "classes"
    levels, sizes = np.unique(values.to_numpy(float), return_counts=True)
    whole = bool((levels == np.floor(levels)).all())
    if len(levels) <= 2 and whole:
        return "classes"
    consecutive = whole and bool((np.diff(levels) == 1).all())
    # The SelTag reader numbers genes by their line, and a filter leaves holes in that.
    if column.name == "file_index" or (consecutive and sizes.max() == 1):
        return "identifier"
    replicated = sizes[sizes > 1].sum() >= _MIN_SHARE_REPLICATED * len(values)
    codes = len(levels) <= _MAX_LEVELS or (consecutive and levels[0] in (0, 1))
    return "classes" if replicated and codes else "quantity"


def as_labels(values: Any) -> pd.Categorical:
    """Turn any values into text categories, all in use. Blank text is no label."""
    try:
        labels = pd.Categorical(pd.Series(values)).remove_unused_categories()
    except TypeError as error:
        raise ValueError("Labels must be single values, such as text or numbers.") from error
    names = pd.Series([_as_text(category) for category in labels.categories], dtype=object)
    codes, categories = pd.factorize(names.where(names.str.strip() != ""))
    return pd.Categorical.from_codes(
        np.append(codes, -1)[labels.codes], pd.Index(categories, dtype=object)
    )


def _as_text(value: object) -> str:
    # Whole numbers turn into floats in a column that has missing values.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def flags(frame: pd.DataFrame, column: str) -> np.ndarray | None:
    """Return a column of True and False, if it is still there."""
    return as_flags(frame[column]) if column in frame else None


def as_flags(values: pd.Series) -> np.ndarray | None:
    """Return True and False, with False for gaps, if that is all that the values are."""
    values = values if values.dtype == bool else values.astype(object)
    is_boolean = pd.api.types.infer_dtype(values) == "boolean"
    return values.astype("boolean").fillna(False).to_numpy(dtype=bool) if is_boolean else None
