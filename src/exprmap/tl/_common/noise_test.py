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
from exprmap.core.cluster.noise import MAX_TESTED_ITEMS, Procedure, noise_test
from exprmap.core.preprocess.scaling import fill_missing, is_flat, scalable
from exprmap.core.stats.significance import ALPHA
from exprmap.core.tsne import default_perplexity
from exprmap.tl._common.map_input import MIN_ITEMS


def untested(note: str) -> dict[str, Any]:
    """Return the entries of a result without a test."""
    return {
        "p_value": np.nan,
        "p_value_note": note,
        "tested_silhouette": np.nan,
        "null_silhouettes": np.empty(0),
        "n_tested": 0,
    }


def why_circular(items: Items, cut_from: str | None) -> str | None:
    """Return the reason, if any, why the way the data was picked would make clusters of noise."""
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
    return None


def doubt(p_value: float, n_null: int, n_tested: int, noun: str) -> str:
    """Say that the clusters may be chance, unless they pass or beat all the noise there was."""
    if p_value <= max(ALPHA, 1 / (n_null + 1)):
        return ""
    return (
        f"These clusters may be chance: {counted(n_tested, noun)} cluster no better than "
        f"noise with their covariance (p = {p_value:.2g})."
    )


def why_no_test(items: Items, eps: float | None, n_null: int, cut_from: str | None) -> str | None:
    """Return the reason, if any, why noise cannot go through what the items went through."""
    traits = traits_of(stored_params(items.adata, items.source).get("tool"))
    if circular := why_circular(items, cut_from):
        return circular
    if not n_null:
        return "`n_null` is 0."
    if traits.searched:
        return (
            f"'{items.source}' is the best of a search over settings, which noise would have to "
            "go through too. Cluster a map from tl.tsne."
        )
    if not traits.maps_noise:
        return (
            f"'{items.source}' was not made by tl.tsne, tl.neighbor_map or tl.pca_map, so noise "
            "cannot be mapped in the same way."
        )
    if eps is not None:
        return "`eps` was given, and a radius on this map means nothing on a map of noise."
    if items.adata.X is None and not (items.layer or items.use_rep):
        return "the values that were mapped are gone."
    return None


def against_noise(
    items: Items, rules: dict[str, Any], n_null: int, seed: int, n_jobs: int | None
) -> dict[str, Any]:
    """Run the test, and return the entries to store."""
    params = items.adata.uns[items.source]["params"]
    n_mapped = np.isfinite(items.unmasked().coords(items.source)[:, 0]).sum()
    if len(items) > MAX_TESTED_ITEMS:
        drawn = np.random.default_rng(seed).choice(len(items), MAX_TESTED_ITEMS, replace=False)
        items = items.keep(np.sort(drawn))
    x = items.matrix()
    x = fill_missing(x[scalable(x, params["scale"])])[0]
    if len(x) < max(2 * rules["min_samples"], MIN_ITEMS) or is_flat(x.T).all():
        return untested(f"No p-value: too few different {items.noun}s can be tested.")
    perplexity = params.get("perplexity")
    if perplexity and (len(x) < n_mapped or perplexity > len(x) - 2):
        perplexity = min(perplexity, default_perplexity(len(x)))
    n_pcs = params.get("n_pcs") if perplexity else 2
    procedure = Procedure(params["scale"], n_pcs, perplexity, params.get("n_iter", 0), **rules)

    test = noise_test(x, procedure, n_null=n_null, seed=seed, n_jobs=n_jobs)
    return {
        "p_value": test.p_value,
        "p_value_note": doubt(test.p_value, n_null, len(x), items.noun),
        "tested_silhouette": test.silhouette,
        "null_silhouettes": test.null,
        "n_tested": len(x),
    }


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
