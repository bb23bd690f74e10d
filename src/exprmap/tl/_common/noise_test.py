"""When and how clusters can be tested against noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from exprmap._axis import Items, stored_params
from exprmap._lookup.annotations import (
    classes_or_numbers,
    is_identifier,
    user_columns,
)
from exprmap._provenance import columns_of, keys_made_by, mask_of, traits_of
from exprmap._provenance.gene_choice import flags
from exprmap._utils.messages import counted
from exprmap.core.cluster.noise import noise_test
from exprmap.core.stats.significance import ALPHA

# Genes vary along few directions, so fewer of them describe the data.
MAX_TESTED = {"obs": 300, "var": 150}


def why_no_test(items: Items, n_null: int, cut_from: str | None) -> str | None:
    """Return the reason, if any, why the items cannot be tested fairly."""
    if items.gene_choice:
        return (
            f"{items.gene_choice.reason}, so they would form "
            f"clusters even in noise. {items.gene_choice.remedy}"
        )
    if cut_from:
        return (
            f"these {items.noun}s were picked as clusters of '{cut_from}', which are not known to "
            "beat noise, and pieces cut from noise look like clusters. Test all of them first."
        )
    return None if n_null else "`n_null` is 0."


def untested(reason: str) -> dict[str, Any]:
    """Return the entries to store where there is no test."""
    return {"p_value": np.nan, "p_value_note": f"No p-value: {reason}", "n_tested": 0}


def against_noise(items: Items, x: np.ndarray, n_null: int, **options: Any) -> dict[str, Any]:
    """Test the items' unscaled, complete values, and return the entries to store."""
    test = noise_test(x, max_points=MAX_TESTED[items.axis], n_null=n_null, **options)
    note = ""
    # With few noise data sets, even the smallest possible p-value is above the threshold.
    if test.p_value > max(ALPHA, 1 / (n_null + 1)):
        note = (
            f"These clusters may be chance: {counted(test.n_tested, items.noun)} cluster no "
            f"better than noise with their covariance (p = {test.p_value:.2g})."
        )
    return {"p_value": test.p_value, "p_value_note": note, "n_tested": test.n_tested}


def unproven_source(items: Items) -> str | None:
    """Name the grouping from which the items were picked, unless the data has beaten noise."""
    adata, items = items.adata, items.unrecorded()
    tested = keys_made_by(adata, "dbscan", "consensus")
    earlier = {key: adata.uns[key] for key in tested if _covers(items, key)}
    if any(entry["p_value"] <= ALPHA for entry in earlier.values()):
        return None
    for key, entry in earlier.items():
        # The count on record also tells of clusters that were dropped from the object.
        if _are_whole_groups(items, key, entry["n_clusters"]):
            return key
        if cut_from := entry["params"].get("cut_from"):
            return cut_from
    groupings = [
        column
        for key in adata.uns
        if key not in tested and traits_of(stored_params(adata, key).get("tool")).makes == "groups"
        for column in columns_of(adata, key)
        if column in items.frame and items.frame[column].dtype == "category"
    ]
    picked = next((name for name in groupings if _are_whole_groups(items, name)), None)
    return None if picked is None or _follow_an_annotation(items) else picked


def _covers(items: Items, key: str) -> bool:
    """Tell whether all the items took part in an earlier clustering."""
    took_part = mask_of(items.adata, key, items.axis)
    return key in items.frame and (took_part is None or bool(took_part[items.rows].all()))


def _are_whole_groups(items: Items, column: str, n_groups: int = 0) -> bool:
    """Tell whether the items are some, but not all, of a column's groups."""
    everyone, ours = items.unmasked().labels(column), items.labels(column)
    whole = (ours.codes >= 0).all() and everyone.isin(ours.categories).sum() == len(items)
    return bool(whole and len(ours.categories) < max(n_groups, len(everyone.categories)))


def _follow_an_annotation(items: Items) -> bool:
    """Tell whether the items are classes of the user's, which good groups would match too."""
    return any(
        not isinstance(classes_or_numbers(items.unmasked(), name), np.ndarray)
        and _are_whole_groups(items, name)
        for name in user_columns(items)
        # A column of True and False is most likely the mask itself.
        if flags(items.frame, name) is None and not is_identifier(items, name)
    )
