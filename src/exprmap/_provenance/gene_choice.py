"""Recognises a list of genes that was chosen by a label: by our record of it, or by its traces."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._provenance.history import UNKNOWN_LABEL
from exprmap._provenance.record import mask_of, stored_params
from exprmap._provenance.staleness import why_stale
from exprmap._provenance.traits import traits_of

if TYPE_CHECKING:
    from anndata import AnnData


_MIN_SHARE = 0.9
# As limma, edgeR, DESeq2, Seurat, GEO2R and spreadsheets name them, with or without a contrast.
_FOLD_CHANGE = re.compile(r"log_?2?_?(fc|fold|ratio)|fold_?change|(^|_)(l2?)?fc(_|$)")
_P_VALUE = re.compile(r"(^|_)((adj|raw)?[pq]_?val(ue)?s?|p_?adj(ust(ed)?)?|fdr|p)(_|$)")
# The p-values of genes without an effect reach up to 1, and a whole table has over 2% of those.
_HITS_SHARE, _HITS_BELOW_P, _MIN_HITS = 0.98, 0.25, 5


@dataclass(frozen=True)
class GeneChoice:
    """The genes in use were chosen on ``label``, by the selection ``key`` if that is known.

    Values that the transform ``fitted_by`` has fitted to a label mislead in the same way.
    """

    label: str
    key: str | None
    fitted_by: str | None = None

    @classmethod
    def recorded_in(cls, params: Mapping[str, Any]) -> GeneChoice | None:
        """Return the choice on which a stored result rests."""
        label = params.get("genes_chosen_on")
        return (
            cls(label, params.get("genes_chosen_by"), params.get("values_fitted_by"))
            if label
            else None
        )

    @property
    def reason(self) -> str:
        """How the label got into the data, as a clause."""
        if self.fitted_by:
            return f"the values were fitted to the label '{self.label}' by pp.{self.fitted_by}"
        if self.label == UNKNOWN_LABEL:
            return "the genes were chosen by a label, as their own p-values show"
        return f"the genes were chosen by the label '{self.label}'"

    @property
    def basis(self) -> str:
        """The same as a phrase."""
        if self.label == UNKNOWN_LABEL:
            return "genes chosen by a label, as their own p-values show"
        how = "values fitted to" if self.fitted_by else "genes chosen by"
        return f"{how} the label '{self.label}'"

    @property
    def remedy(self) -> str:
        """What would allow a fair test, as a sentence."""
        if self.fitted_by:
            return f"Use the values before pp.{self.fitted_by}, or run it without the label."
        if self.label == UNKNOWN_LABEL:
            return "Start from the table of all genes."
        return "Use genes chosen without labels, as by pp.select_variable."

    def caveat(self, consequence: str) -> str:
        """Word a footnote."""
        return f"{self.reason[4].upper()}{self.reason[5:]}, {consequence}."


def choice_behind(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Find the choice, if any, that the marked genes follow."""
    for key in selections(adata, by_label=False):
        if np.array_equal(used, flags(adata.var, key)):  # type: ignore[arg-type]
            # To keep every gene is no choice, whatever values were looked at.
            inherited = recorded_choice(adata, key)
            if inherited and not (inherited.fitted_by and used.all() and not why_stale(adata, key)):
                return inherited
            if used.sum() == adata.uns[key]["params"].get("n_selected"):
                return None
    exact: list[GeneChoice] = []
    loose: list[GeneChoice] = []
    for key in selections(adata, by_label=True):
        params, pool = adata.uns[key]["params"], mask_of(adata, key, "var")
        if (earlier := recorded_choice(adata, key)) and (pool is None or pool[used].all()):
            # The candidates of this choice came from an earlier one.
            if not np.array_equal(used, pool) or earlier.key == key:  # type: ignore[arg-type]
                return GeneChoice(earlier.label, None)
        elif _follows_choice(adata, key, used):
            whole = np.array_equal(used, flags(adata.var, key))  # type: ignore[arg-type]
            whole &= used.sum() == params["n_selected"]
            (exact if whole else loose).append(GeneChoice(params["label"], key))
    if found := exact or loose:
        several = not exact and len({choice.label for choice in found}) > 1
        return GeneChoice(found[0].label, None) if several else found[-1]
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
    variable = flags(adata.var, "highly_variable")
    return "hvg" in adata.uns and variable is not None and np.array_equal(used, variable)


def _unrecorded(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Recognise a choice by its three columns, which outlast ``uns`` in a concatenation."""
    for column in adata.var:
        ours = f"{column}_p_value" in adata.var and f"{column}_label" in adata.obs
        if ours and not stored_params(adata, column):
            chosen = flags(adata.var, column)
            if chosen is not None and chosen[used].mean() >= _MIN_SHARE:
                return GeneChoice(UNKNOWN_LABEL, None)
    return None


def _scanpy_markers(adata: AnnData, used: np.ndarray) -> GeneChoice | None:
    """Recognise the top genes of ``scanpy.tl.rank_genes_groups``."""
    if _is_scanpy_variable(adata, used):
        return None
    for key, entry in adata.uns.items():
        label = foreign_params(adata, key).get("groupby")
        names = entry.get("names") if label else None
        if not isinstance(names, np.ndarray) or not names.dtype.names:
            continue
        n_top = 2 * int(used.sum())
        if 2 * n_top > max(len(names), adata.n_vars):
            continue
        by_rank = np.column_stack([names[group][:n_top] for group in names.dtype.names]).ravel()
        if adata.var_names[used].isin(pd.unique(by_rank)[:n_top]).mean() >= _MIN_SHARE:
            return GeneChoice(str(label), None)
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
            return GeneChoice(UNKNOWN_LABEL, None)
    return None


def flags(frame: pd.DataFrame, column: str) -> np.ndarray | None:
    """Return a column of True and False, if it is still there."""
    if column not in frame or pd.api.types.infer_dtype(frame[column].astype(object)) != "boolean":
        return None
    return frame[column].astype("boolean").fillna(False).to_numpy(dtype=bool)


def selections(adata: AnnData, *, by_label: bool) -> list[str]:
    """List the keys of the selections that did, or did not, look at labels."""
    # Going by the parameters first spares loading every tool that has left a result.
    tools = {k: p["tool"] for k in adata.uns if "n_selected" in (p := stored_params(adata, k))}
    traits = {key: traits_of(tool) for key, tool in tools.items()}
    return [k for k, of in traits.items() if of.makes == "selection" and of.by_label == by_label]


def recorded_choice(adata: AnnData, key: str) -> GeneChoice | None:
    """Return the choice on which the result ``key`` rests."""
    return GeneChoice.recorded_in(stored_params(adata, key))


def foreign_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the parameters under ``key``, whichever program left them."""
    entry = adata.uns.get(key)
    params = entry.get("params") if isinstance(entry, Mapping) else None
    return params if isinstance(params, Mapping) else {}
