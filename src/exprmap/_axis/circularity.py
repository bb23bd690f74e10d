"""Tells when an analysis of samples rests on genes that were chosen to separate labels.

Such genes separate those labels even in noise, as do values that were fitted to them. The
judgement goes by which genes are in use, not by how they were named, so it holds for array masks
and for subsets. Each result then records it, and passes it on to the results made from it.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis.columns import as_labels, column_kind, flags
from exprmap._axis.items import UNKNOWN_LABEL, GeneChoice, Items
from exprmap._provenance import mask_of, result_behind, stored_params, traits_of, why_stale
from exprmap._provenance.history import histories
from exprmap._provenance.record import any_params, entry_of
from exprmap.core.stats.crosstab import same_groups

_RELATED_BELOW_P = 0.1
_MIN_SHARE = 0.9
# As limma, edgeR, DESeq2, Seurat, GEO2R and spreadsheets name them, with or without a contrast.
_FOLD_CHANGE = re.compile(r"log_?2?_?(fc|fold|ratio)|fold_?change|(^|_)(l2?)?fc(_|$)")
_P_VALUE = re.compile(r"(^|_)((adj|raw)?[pq]_?val(ue)?s?|p_?adj(ust(ed)?)?|fdr|p)(_|$)")
# The p-values of genes without an effect reach up to 1, and a whole table has over 2% of those.
_HITS_SHARE, _HITS_BELOW_P, _MIN_HITS = 0.98, 0.25, 5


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
        keys.append(str(any_params(adata, "neighbors").get("use_rep")).removeprefix("X_"))
    for key in keys:
        if choice := _recorded_choice(adata, key):
            return choice
    chosen = _choice_behind(adata, items.used("var"))
    if chosen is None and foreign and "PCs" in adata.varm:
        # scanpy gives the genes that it left out loadings of 0.
        chosen = _choice_behind(adata, np.abs(np.asarray(adata.varm["PCs"])).sum(axis=1) > 0)
    # Finding the values' own history takes a pass over them, so look first whether it can matter.
    saw_labels = any(step.saw for steps in histories(adata).values() for step in steps)
    steps = [step for step in items.history if step.saw] if saw_labels else []
    if not steps:
        return chosen
    # With both chosen genes and fitted values, a test cannot repeat the choice on shuffles.
    if chosen and not chosen.fitted_by:
        return GeneChoice(chosen.label)
    labels = ", ".join(dict.fromkeys(label for step in steps for label in step.saw))
    return GeneChoice(labels, fitted_by=steps[-1].tool)


def circular_choice(items: Items, label: str) -> GeneChoice | None:
    """Return the gene choice that makes a plain test of the groups against ``label`` circular.

    Genes chosen on another column count too, unless that column is unrelated to ``label``; genes
    chosen on other samples do not. Groups of unknown origin may rest on any choice on record.
    """
    if items.axis != "obs":
        return None
    adata = items.adata
    made_as = result_behind(adata, "obs", items.source)
    tool = stored_params(adata, made_as).get("tool")
    # Transferred groups rest on the reference's genes, which matters for the reference's samples.
    if tool == "project" and (choice := _recorded_choice(adata, made_as)):
        repeated = flags(items.frame, f"{made_as}_in_reference")
        if repeated is not None and repeated[items.rows].any():
            return GeneChoice(choice.label)
    # They may also share a choice that was made before a split, as may a copy of a grouping.
    if tool in (None, "project"):
        made_as = _copied_grouping(items)
    choice = _recorded_choice(adata, made_as) if made_as else items.gene_choice
    if choice is not None:
        # Without its key, a choice may have been made on several columns.
        involved = not (choice.key or choice.fitted_by) or _related(items, choice, label)
        return choice if involved and not _chosen_on_others(items, choice) else None
    by_scanpy = any_params(adata, items.source) and any_params(adata, "neighbors")
    if made_as or by_scanpy or not items.source:
        return None
    for key in _selections(adata, by_label=True):
        chosen_on = adata.uns[key]["params"]["label"]
        if _related(items, GeneChoice(chosen_on, key), label):
            return GeneChoice(chosen_on)
    return None


def _copied_grouping(items: Items) -> str:
    """Name the result of ours that the grouping is a copy of, if any."""
    adata, frame = items.adata, items.frame
    if items.source not in frame:
        return ""
    codes = as_labels(frame[items.source]).codes
    ours = [key for key in adata.uns if key in frame and stored_params(adata, key)]
    copied = [key for key in ours if same_groups(as_labels(frame[key]).codes, codes)]
    return max(copied, key=lambda key: _recorded_choice(adata, key) is not None, default="")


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
    if key is None or _recorded_choice(adata, key):
        return False
    took_part = mask_of(adata, key, "obs")
    is_test_set = took_part is not None and not took_part[items.rows].any()
    # The key may since have been given to another choice.
    return is_test_set and _is_marked_by(adata, key, items.used("var"))


def _choice_behind(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Find the choice, if any, that the marked genes follow."""
    for key in _selections(adata, by_label=False):
        if _is_marked_by(adata, key, used):
            # To keep every gene is no choice, whatever values were looked at.
            inherited = _recorded_choice(adata, key)
            if inherited and not (inherited.fitted_by and used.all() and not why_stale(adata, key)):
                return inherited
            if used.sum() == adata.uns[key]["params"].get("n_selected"):
                return None
    exact: list[GeneChoice] = []
    loose: list[GeneChoice] = []
    for key in _selections(adata, by_label=True):
        params, pool = adata.uns[key]["params"], mask_of(adata, key, "var")
        if (earlier := _recorded_choice(adata, key)) and (pool is None or pool[used].all()):
            # The candidates of this choice came from an earlier one.
            if not np.array_equal(used, pool) or earlier.key == key:  # type: ignore[arg-type]
                return GeneChoice(earlier.label)
        elif _follows_choice(adata, key, used):
            whole = _is_marked_by(adata, key, used) and used.sum() == params["n_selected"]
            (exact if whole else loose).append(GeneChoice(params["label"], key))
    if found := exact or loose:
        several = not exact and len({choice.label for choice in found}) > 1
        return GeneChoice(found[0].label) if several else found[-1]
    return _unrecorded(adata, used) or _scanpy_markers(adata, used) or _hit_list(adata, used)


def _follows_choice(adata: AnnData, key: str, used: np.ndarray) -> bool:
    params, chosen = adata.uns[key]["params"], flags(adata.var, key)
    n_used, n_selected, n_candidates = used.sum(), params["n_selected"], params["n_candidates"]
    if n_used >= n_candidates:
        return False
    if f"{key}_p_value" in adata.var:
        p_values = adata.var[f"{key}_p_value"].to_numpy(dtype=float, na_value=np.nan)
        left_out = p_values[~used & ~np.isnan(p_values)]
        if (
            len(left_out) > (1 - _MIN_SHARE) * n_candidates
            and p_values[used].max() <= left_out.min()
        ):
            return True
    if n_selected == n_candidates:
        return False
    if chosen is None:
        return bool(n_used <= n_selected)
    n_shared = chosen[used].sum()
    if n_shared == n_used or _is_scanpy_variable(adata, used):
        return bool(n_shared == n_used)
    # Part of the choice with other genes added, far beyond what a blind list would share with it.
    if 2 * n_shared >= n_used and n_shared / n_used > 1.8 * n_selected / n_candidates:
        return True
    # A longer list that holds the whole choice: a looser cut-off, or a few genes added by name.
    return bool(n_shared == n_selected and n_used <= n_candidates / 2)


def _is_scanpy_variable(adata: AnnData, used: np.ndarray) -> bool:
    """Tell whether these are scanpy's variable genes, which may overlap a choice by nature."""
    return "hvg" in adata.uns and _is_marked_by(adata, "highly_variable", used)


def _is_marked_by(adata: AnnData, column: str, used: np.ndarray) -> bool:
    return np.array_equal(used, flags(adata.var, column))  # type: ignore[arg-type]


def _unrecorded(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Recognise a choice by its three columns, which outlast ``uns`` in a concatenation."""
    for column in adata.var:
        ours = f"{column}_p_value" in adata.var and f"{column}_label" in adata.obs
        chosen = flags(adata.var, column) if ours and not stored_params(adata, column) else None
        if chosen is not None and chosen[used].mean() >= _MIN_SHARE:
            return GeneChoice(UNKNOWN_LABEL)
    return None


def _scanpy_markers(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Recognise the top genes of ``scanpy.tl.rank_genes_groups``."""
    if _is_scanpy_variable(adata, used):
        return None
    n_top = 2 * int(used.sum())
    for key in (key for key in adata.uns if "names" in entry_of(adata.uns, key)):
        label, names = any_params(adata, key).get("groupby"), adata.uns[key]["names"]
        is_ranking = label and isinstance(names, np.ndarray) and names.dtype.names
        if not is_ranking or 2 * n_top > max(len(names), adata.n_vars):
            continue
        by_rank = np.column_stack([names[group][:n_top] for group in names.dtype.names]).ravel()
        if adata.var_names[used].isin(pd.unique(by_rank)[:n_top]).mean() >= _MIN_SHARE:
            return GeneChoice(str(label))
    return None


def _hit_list(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Recognise the hits of a differential test, by their own fold changes and small p-values."""
    names = {
        column: re.sub("[^a-z0-9]+", "_", str(column).lower())
        for column, dtype in adata.var.dtypes.items()
        if dtype.kind == "f"
    }
    if not any(map(_FOLD_CHANGE.search, names.values())):
        return None
    for column in (column for column, name in names.items() if _P_VALUE.search(name)):
        p_values = adata.var[column].to_numpy(dtype=float, na_value=np.nan)[used]
        small = (p_values >= 0) & (p_values <= _HITS_BELOW_P)
        tested = np.sum(~np.isnan(p_values))
        if small.sum() >= max(_HITS_SHARE * tested, len(p_values) / 2, _MIN_HITS):
            return GeneChoice(UNKNOWN_LABEL)
    return None


def _selections(adata: AnnData, *, by_label: bool) -> list[str]:
    """List the keys of the selections that did, or did not, look at labels."""
    # Going by the parameters first spares loading every tool that has left a result.
    tools = {k: p["tool"] for k in adata.uns if "n_selected" in (p := stored_params(adata, k))}
    traits = {key: traits_of(tool) for key, tool in tools.items()}
    return [k for k, of in traits.items() if of.makes == "selection" and of.by_label == by_label]


def _recorded_choice(adata: AnnData, key: str) -> GeneChoice | None:
    """Return the choice on which the result ``key`` rests."""
    return GeneChoice.recorded_in(stored_params(adata, key))
