"""A reader's words for the columns and maps that tools name by their keys."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from exprmap._axis import Axis, select, stored_params
from exprmap._axis.circularity import GeneChoice
from exprmap._lookup.annotations import gene_named
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.messages import counted

if TYPE_CHECKING:
    from anndata import AnnData

_TITLES = {
    "consensus": "Cluster",
    "consensus_confidence": "Confidence in the cluster",
    "dbscan": "Density cluster",
    "hierarchical": "Tree cluster",
    "hierarchical_map": "Tree cluster on the map",
    "kmeans": "K-means cluster",
    "leiden": "Leiden cluster",
    "louvain": "Louvain cluster",
    "minigroup": "Mini-group",
    "som": "SOM node",
    "som_metacluster": "Metacluster",
    "size_factor": "Size factor",
    "qc_sex": "Sex, by expression",
    "qc_flag": "Flagged for quality",
}
_MAPS = {
    "tsne": "t-SNE",
    "ssp": "t-SNE-SSP",
    "sgi": "t-SNE-SGI",
    "pca_map": "PCA",
    "pca": "PCA",
    "mds_map": "MDS",
    "neighbor_map": "Neighbour map",
    "umap": "UMAP",
}


def column_title(adata: AnnData, name: str) -> str:
    """Head a legend or an axis for a column. A name that the user chose stays as it is."""
    params = stored_params(adata, name)
    if params.get("tool") == "markers" and params["groupby"] != name:
        return f"Markers by {column_title(adata, params['groupby'])}"
    usual = name.removeprefix("gene_")
    is_result = any(key in adata.uns for key in (name, name.rpartition("_")[0], "normalize"))
    return _TITLES.get(usual, name) if is_result else name


def groups_phrase(adata: AnnData, name: str) -> str:
    """Name a grouping within a sentence: ``the density clusters`` or ``the groups of 'arm'``."""
    title = column_title(adata, name)
    if title == name:
        return f"the groups of '{name}'"
    proper = title.startswith(("K-", "SOM", "Leiden", "Louvain"))
    head, on, place = (title if proper else title.lower()).partition(" on ")
    return f"the {head}s{on}{place}"


def map_title(adata: AnnData, basis: str) -> str:
    """Name a map by its method, unless the user named it."""
    usual = basis.removeprefix("gene_")
    tool = stored_params(adata, basis).get("tool", usual)
    return _MAPS.get(usual, basis) if tool == usual else basis


def color_title(adata: AnnData, color: str, axis: Axis) -> str:
    """Head the legend for a ``color``, which may be a gene."""
    gene = gene_named(select(adata, axis=axis), color)
    return column_title(adata, color) if gene is None else f"{gene_labels(adata)[gene]} expression"


def choice_note(params: Mapping[str, Any], consequence: str) -> str:
    """Word the footnote of a result whose data has seen a label. Any other gets none."""
    choice = GeneChoice.recorded_in(params)
    return choice.caveat(consequence) if choice else ""


def verdict(entry: Mapping[str, Any]) -> str:
    """Sum up a result of ``tl.dbscan`` or ``tl.consensus`` in a few words."""
    if not entry["n_clusters"]:
        return "no clusters"
    clusters, p_value = counted(entry["n_clusters"], "cluster"), entry["p_value"]
    if np.isnan(p_value):
        return f"{clusters}, not tested against noise"
    doubt = ", which may be chance" if entry["p_value_note"] else ""
    return f"{clusters}{doubt} (p = {p_value:.2g} against noise)"


def part_shown(n_shown: int, n: int, which: str) -> str:
    """Word the end of a title, such as `` (the 30 largest of 95)``, if some are left out."""
    return f" (the {n_shown:,} {which} of {n:,})" if n_shown < n else ""


def p_labels(p_values: Iterable[float]) -> list[str]:
    """Write the adjusted p-values that stand beside bars."""
    return ["not tested" if np.isnan(p) else f"adj. p = {p:.2g}" for p in p_values]


def untested_note(notes: Iterable[str]) -> str:
    """Word the footnote that gives the first reason why a test was not made."""
    return next((f"Not tested: {note[0].lower()}{note[1:]}" for note in notes if note), "")
