"""Tells when an analysis of samples rests on genes that were chosen to separate labels.

Such genes separate those labels even in noise, as do values that were fitted to them. The
judgement goes by which genes are in use, not by how they were named, so it holds for array masks
and for subsets. Each result then records it, and passes it on to the results made from it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis.columns import column_kind
from exprmap._axis.items import Items, as_labels
from exprmap._provenance import mask_of, result_behind, stored_params
from exprmap._provenance.gene_choice import (
    GeneChoice,
    choice_behind,
    flags,
    foreign_params,
    recorded_choice,
    selections,
)
from exprmap._provenance.history import labels_seen
from exprmap.core.stats.crosstab import same_groups

if TYPE_CHECKING:
    from anndata import AnnData

_RELATED_BELOW_P = 0.1


def find_gene_choice(items: Items) -> GeneChoice | None:
    """Find the label-driven choice, if any, behind the items' values, grouping or map."""
    if items.axis != "obs":
        return None
    adata = items.adata
    keys = [key for key in (items.source, (items.use_rep or "").removeprefix("X_")) if key]
    # scanpy leaves its parameters under the key of a clustering or map.
    foreign = any(
        not stored_params(adata, key) and (key in adata.uns or f"X_{key}" in adata.obsm)
        for key in keys
    )
    if foreign:
        keys.append(str(foreign_params(adata, "neighbors").get("use_rep")).removeprefix("X_"))
    for key in keys:
        if choice := recorded_choice(adata, key):
            return choice
    chosen = _chosen_genes(items, foreign)
    steps = labels_seen(adata, items.layer)
    if not steps:
        return chosen
    labels = ", ".join(dict.fromkeys(label for step in steps for label in step.saw))
    # With both chosen genes and fitted values, a test cannot repeat the choice on shuffles.
    if chosen and not chosen.fitted_by:
        return GeneChoice(chosen.label, None)
    return GeneChoice(labels, None, steps[-1].tool)


def _chosen_genes(items: Items, foreign: bool) -> GeneChoice | None:
    adata = items.adata
    used = np.zeros(adata.n_vars, bool)
    used[items.features] = True
    choice = choice_behind(adata, used)
    if choice is None and foreign and "PCs" in adata.varm:
        # scanpy gives the genes that it left out loadings of 0.
        return choice_behind(adata, np.abs(np.asarray(adata.varm["PCs"])).sum(axis=1) > 0)
    return choice


def circular_choice(items: Items, label: str) -> GeneChoice | None:
    """Return the gene choice that makes a plain test of the groups against ``label`` circular.

    Genes chosen on another column count too, unless that column is unrelated to ``label``; genes
    chosen on other samples do not. Groups of unknown origin may rest on any choice on record.
    """
    if items.axis != "obs":
        return None
    adata = items.adata
    if choice := _projected_onto_itself(items):
        return choice
    made_as = _original_grouping(items)
    choice = recorded_choice(adata, made_as) if made_as else items.gene_choice
    if choice is not None:
        # Without its key, a choice may have been made on several columns.
        involved = not (choice.key or choice.fitted_by) or _related(items, choice, label)
        return choice if involved and not _chosen_on_others(items, choice) else None
    by_scanpy = foreign_params(adata, items.source) and foreign_params(adata, "neighbors")
    if made_as or by_scanpy or not items.source:
        return None
    for key in selections(adata, by_label=True):
        chosen_on = adata.uns[key]["params"]["label"]
        if _related(items, GeneChoice(chosen_on, key), label):
            return GeneChoice(chosen_on, None)
    return None


def _projected_onto_itself(items: Items) -> GeneChoice | None:
    """Return the choice behind transferred groups, if reference samples are among the items."""
    key = result_behind(items.adata, items.axis, items.source)
    if stored_params(items.adata, key).get("tool") != "project":
        return None
    repeated, choice = flags(items.frame, f"{key}_in_reference"), recorded_choice(items.adata, key)
    if choice is None or repeated is None or not repeated[items.rows].any():
        return None
    return GeneChoice(choice.label, None)


def _original_grouping(items: Items) -> str | None:
    """Name the result of ours that the grouping is, or is a copy of."""
    adata, frame = items.adata, items.frame
    key = result_behind(adata, items.axis, items.source)
    # Transferred groups rest on the reference's genes, but may share a choice made before a split.
    if (params := stored_params(adata, key)) and params["tool"] != "project":
        return key
    if items.source not in frame:
        return None
    codes = as_labels(frame[items.source]).codes
    ours = [key for key in adata.uns if key in frame and stored_params(adata, key)]
    copied = [key for key in ours if same_groups(as_labels(frame[key]).codes, codes)]
    return max(copied, key=lambda key: recorded_choice(adata, key) is not None, default=None)


def label_columns(adata: AnnData, choice: GeneChoice) -> list[str]:
    """Name the columns that may hold the labels of a choice: the user's, and the stored copy."""
    return [name for name in (choice.label, f"{choice.key}_label") if name in adata.obs]


def _related(items: Items, choice: GeneChoice, label: str) -> bool:
    from exprmap.core.stats.confounding import Overlap

    if choice.label == label or choice.label not in items.frame:
        return True
    values = items.frame[label]
    if values.dtype.kind in "fiumM" and column_kind(values) != "classes":
        # A quantity has too few samples at each value for the test to see anything.
        values = np.ceil(4 * values.rank(pct=True))
    codes = as_labels(values).codes
    columns = label_columns(items.adata, choice)
    overlaps = (Overlap.of(as_labels(items.frame[name]).codes, codes) for name in columns)
    return any(not o or o.relation != "crossed" or o.p_value < _RELATED_BELOW_P for o in overlaps)


def _chosen_on_others(items: Items, choice: GeneChoice) -> bool:
    """Tell whether none of the items took part in the choice, which makes them a test set."""
    adata, key = items.adata, choice.key
    if key is None or recorded_choice(adata, key):
        return False
    took_part, chosen = mask_of(adata, key, "obs"), flags(adata.var, key)
    if took_part is None or chosen is None or took_part[items.rows].any():
        return False
    # The key may since have been given to another choice.
    return np.array_equal(np.flatnonzero(chosen), items.features)
