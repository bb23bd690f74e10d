"""What the tools that test groups for labels share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from exprmap._axis import Items, circular_choice, column_kind
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed
from exprmap.core.stats.crosstab import agreement
from exprmap.core.stats.label_tests import Enrichment, label_enrichment
from exprmap.core.stats.replicates import mostly_repeats

# Beyond this, pairs without overlap, whose p-value is 1, get no row.
_MAX_PAIRS_ALL_LISTED = 1_000_000


def class_labels(items: Items, label: str) -> pd.Categorical:
    """Return a column that divides the items into at least two classes."""
    labels = items.labels(label)
    if len(labels.categories) < 2:
        has = f"only {listed(labels.categories)}" if len(labels.categories) else "no values"
        raise UnsuitableDataError(
            f"This needs at least two labels, and '{label}' has {has} among these {items.noun}s. "
            "Name another `label`."
        )
    if len(labels.categories) == (labels.codes >= 0).sum():
        raise UnsuitableDataError(
            f"No two {items.noun}s have the same '{label}'. Name a `label` that holds classes, "
            "not names or measurements."
        )
    refuse_quantity(items, label)
    return labels


def refuse_quantity(items: Items, label: str) -> None:
    """Keep a measurement with a few ties from being tested as many small classes."""
    column = items.frame[label]
    # Doses, time points and codes have replicates, however many of them there are.
    if column_kind(column) == "quantity" and not mostly_repeats(items.labels(label).codes):
        raise UnsuitableDataError(
            f"'{label}' is a quantity. tl.variance_explained and tl.associations test those; if "
            "its values are classes, turn them into text."
        )


def circularity_note(items: Items, label: str, *, grouped: bool = False) -> str:
    """Say, and return, why groups cannot be tested for ``label``; empty if they can.

    The groups are the column ``items.source`` if ``grouped``, or else yet to be made.
    """
    choice = circular_choice(items if grouped else replace(items, source=""), label)
    if choice is None:
        return ""
    note = (
        f"No p-values: {choice.reason}, so the groups would "
        f"follow '{label}' even in noise. {choice.remedy}"
    )
    if choice.key and grouped:
        note += " tl.purity can test these groups."
    inform(note)
    return note


def enrichment_table(
    tests: Enrichment, groups: Sequence[Any], labels: Sequence[Any], alpha: float, *, fair: bool
) -> pd.DataFrame:
    """Return a row for each group and label, without p-values if the test is not ``fair``."""
    is_huge = tests.tested.sum() > _MAX_PAIRS_ALL_LISTED
    group, label = (tests.overlap if is_huge else tests.tested).nonzero()
    overlap = tests.overlap[group, label]
    expected = tests.group_sizes[group] * tests.label_sizes[label] / tests.total
    adjusted = np.where(fair, tests.p_adjusted[group, label], np.nan)
    return pd.DataFrame(
        {
            "group": pd.Categorical.from_codes(group, groups).remove_unused_categories(),
            "label": pd.Categorical.from_codes(label, labels).remove_unused_categories(),
            "overlap": overlap,
            "group_size": tests.group_sizes[group],
            "label_size": tests.label_sizes[label],
            "fold": overlap / expected,
            "p_value": np.where(fair, tests.p_values[group, label], np.nan),
            "p_adjusted": adjusted,
            "significant": adjusted <= alpha,
        }
    )


def label_scores(
    codes: np.ndarray, labels: pd.Categorical, alpha: float, *, fair: bool
) -> tuple[dict[str, float], pd.DataFrame]:
    """Sum up how well clusters follow the labels, and test the pairs that overlap."""
    names = [str(k + 1) for k in range(codes.max() + 1)]
    table = enrichment_table(
        label_enrichment(codes, labels.codes), names, labels.categories, alpha, fair=fair
    )
    labelled = labels.codes >= 0
    # The unassigned are one more group, so that leaving out hard cases cannot raise the score.
    scores = {
        "ari": agreement(labels.codes[labelled], codes[labelled] + 1).ari,
        "n_enriched": table.loc[table["significant"], "label"].nunique() if fair else np.nan,
    }
    return scores, table[table["overlap"] > 0].astype({"group": object, "label": object})
