"""Chooses, scales and orders the cells of a heat map of genes, for its getter and its plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis.columns import column_kind
from exprmap._axis.items import Items, Mask
from exprmap._axis.scale_check import why_unfit
from exprmap._axis.selecting import select
from exprmap._lookup.annotations import annotation, is_gene_column, user_columns
from exprmap._lookup.symbols import gene_labels, gene_values, match_genes, strongest
from exprmap._provenance import keys_made_by, mask_of, stored_params
from exprmap._provenance.lookup import stored
from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import listed, suggestion, warn
from exprmap.core.cluster.tree_lines import ordered_tree
from exprmap.core.groups import members
from exprmap.core.preprocess.scaling import is_flat, observed_mean, scale_items
from exprmap.core.preprocess.value_kinds import examined_rows
from exprmap.core.preprocess.variance import feature_variances, most_variable
from exprmap.core.stats.significance import ALPHA

if TYPE_CHECKING:
    from anndata import AnnData

_USUAL_GENES = 50
# A page has no pixels for more.
_MAX_DRAWN = 2000
_MIN_DRAWN_OF_GROUP = 10
_MAX_BARS, _MAX_BAR_LEVELS = 4, 12


@dataclass(frozen=True)
class GeneHeatmap:
    """Genes x samples. A side with a tree is yet to be ordered by it; any other is in order."""

    values: np.ndarray
    genes: np.ndarray
    gene_groups: pd.Categorical | None
    # The column that holds ``gene_groups``: of var, or for markers of obs.
    gene_groupby: str | None
    samples: Items
    n_samples: int
    groupby: str | None
    annotations: pd.DataFrame
    gene_tree: np.ndarray | None
    sample_tree: np.ndarray | None
    note: str


def gene_heatmap(
    adata: AnnData,
    genes: str | Sequence[str] | None,
    *,
    groupby: str | None,
    annotations: str | Sequence[str] | None,
    n_top: int | None,
    scale: str,
    cluster_genes: bool | None,
    cluster_samples: bool | None,
    layer: str | None,
    mask_obs: Mask,
) -> GeneHeatmap:
    """Do what :func:`exprmap.get.heatmap` describes."""
    one_of("scale", scale, ("zscore", "center", "none"))
    n_top = None if n_top is None else whole_number("n_top", n_top)
    key = _markers_key(adata, genes, groupby)
    params = stored_params(adata, key or (genes if isinstance(genes, str) else ""))
    if key is not None:
        groupby = groupby or params["groupby"]
        if mask_obs is None:
            mask_obs = mask_of(adata, key, "obs")
    layer = layer or (params.get("layer") or "X" if params else None)
    samples = select(adata, axis="obs", layer=layer, mask_obs=mask_obs, groupby=groupby)
    groupby = samples.source or None
    samples = replace(samples, use_rep=None, masks=samples.masks | {"var": None})

    if layer is None:
        some = samples.keep(examined_rows(len(samples), adata.n_vars))
        if problem := why_unfit(some, some.matrix(keep_sparse=True)):
            warn(problem)

    gene_groups, gene_groupby, note, is_list = None, None, "", False
    if key is not None:
        rows, gene_groups, note = _best_markers(
            adata, stored(adata, key, "markers", allow_subset=True)[1], n_top
        )
        gene_groupby = params["groupby"]
    elif is_gene_column(adata, genes):
        rows, gene_groups, gene_groupby = _genes_of_column(samples, str(genes), n_top)
    elif genes is None or (isinstance(genes, str) and genes == "variable"):
        rows = _most_variable(samples, np.arange(adata.n_vars), n_top or _USUAL_GENES)
    else:
        rows, is_list = _listed_genes(samples, np.atleast_1d(genes).tolist()), True

    n_samples = len(samples)
    samples = samples.keep(drawn_samples(samples, groupby))
    bars = annotation_bars(samples, groupby, annotations)
    values = _scaled(gene_values(samples, rows).T, scale)
    if groupby is not None:
        order = bars.sort_values(list(bars), kind="stable").index.to_numpy()
        samples, values, bars = samples.keep(order), values[:, order], bars.iloc[order]
    if cluster_genes is None:
        cluster_genes = gene_groups is None and not is_list
    if cluster_samples is None:
        cluster_samples = groupby is None
    return GeneHeatmap(
        values,
        rows,
        gene_groups,
        gene_groupby,
        samples,
        n_samples,
        groupby,
        bars.reset_index(drop=True),
        ward_tree(values) if cluster_genes else None,
        ward_tree(values.T) if cluster_samples else None,
        note,
    )


def _markers_key(adata: AnnData, genes: Any, groupby: str | None) -> str | None:
    """Name the result of ``tl.markers`` that ``genes`` asks for, if it asks for one."""
    keys = keys_made_by(adata, "markers")
    if genes is not None and not (isinstance(genes, str) and genes in ("markers", *keys)):
        return None
    if genes in keys:
        return genes
    fitting = [key for key in keys if groupby in (None, adata.uns[key]["params"]["groupby"])]
    if genes is not None and not fitting:
        raise ValueError("There are no markers of these groups yet. Run tl.markers first.")
    return "markers" if "markers" in fitting else next(iter(fitting), None)


def _best_markers(
    adata: AnnData, entry: Mapping[str, Any], n_top: int | None
) -> tuple[np.ndarray, pd.Categorical, str]:
    """Assign each gene to the group in which it ranks best, and take each group's first."""
    table = entry["table"]
    is_left = table["group"].isin(select(adata).labels(entry["params"]["groupby"]).categories)
    table = table[is_left & table["gene"].isin(adata.var_names) & (table["log2_fold_change"] > 0)]
    if table.empty:
        raise UnsuitableDataError("None of the stored markers is left. Run tl.markers again.")
    n_top = n_top or max(2, -(-_USUAL_GENES // table["group"].nunique()))
    table = table.groupby("group", observed=True).head(10 * n_top)
    rank = table.groupby("group", observed=True).cumcount()
    table = table.iloc[np.lexsort((-table["score"], rank))].drop_duplicates("symbol")
    table = table.groupby("group", observed=True).head(n_top).sort_values("group", kind="stable")
    note = ""
    if weak := int((table["p_adjusted"] > ALPHA).sum()):
        note = (
            f"{weak} of these {len(table)} genes miss a false discovery rate of {ALPHA:.0%}. "
            "The best genes of noise also seem to set groups apart."
        )
    rows = adata.var_names.get_indexer_for(table["gene"].astype(object))
    if len(rows) > len(table):
        raise ValueError(
            "Several genes have the same name, so it is not clear which is the marker. "
            "Call var_names_make_unique(), and run tl.markers again."
        )
    return rows, table["group"].cat.remove_unused_categories().array, note


def _genes_of_column(
    samples: Items, name: str, n_top: int | None
) -> tuple[np.ndarray, pd.Categorical | None, str | None]:
    """Take the genes that a column of ``var`` selects or groups; of too many, the most variable."""
    genes = select(samples.adata, axis="var", groupby=name).unmasked()
    column = genes.column(genes.source)
    if column.dtype.kind == "b":
        rows = select(samples.adata, axis="var", mask_var=genes.source).rows
        return _most_variable(samples, rows, n_top or _MAX_DRAWN), None, None
    labels = genes.labels(genes.source)
    if not len(labels.categories) or column_kind(column) != "classes":
        raise ValueError(f"'{genes.source}' neither selects genes nor puts them in groups.")
    grouped = np.flatnonzero(labels.codes >= 0)
    rows = _most_variable(samples, grouped, len(grouped) if n_top else _MAX_DRAWN)
    if n_top:
        rows = rows[pd.Series(rows).groupby(labels.codes[rows]).cumcount() < n_top]
    rows = rows[np.argsort(labels.codes[rows], kind="stable")]
    return rows, labels[rows].remove_unused_categories(), genes.source


def _most_variable(samples: Items, rows: np.ndarray, n_top: int) -> np.ndarray:
    variances, n_values = feature_variances(samples.blocks(keep_sparse=True))
    return rows[most_variable(variances[rows], n_values[rows], n_top)]


def _listed_genes(samples: Items, names: list[str]) -> np.ndarray:
    found = match_genes(samples.adata, names)
    absent = [name for name, rows in zip(names, found, strict=True) if not len(rows)]
    if len(absent) == len(names):
        known = ["markers", "variable", *samples.adata.var, *gene_labels(samples.adata)]
        problem = f"There is no gene {listed(absent)}." if names else "`genes` is empty."
        raise ValueError(f"{problem} {suggestion(absent[0], known) if names else ''}")
    if absent:
        warn(f"These genes are not in the data: {listed(absent)}.")
    return pd.unique(np.array([strongest(samples, rows) for rows in found if len(rows)]))


def drawn_samples(samples: Items, groupby: str | None) -> np.ndarray:
    """Take all samples or, of too many, a like share of each group."""
    if len(samples) <= _MAX_DRAWN:
        return np.arange(len(samples))
    codes = (
        samples.labels(groupby).codes.astype(int) + 1 if groupby else np.zeros(len(samples), int)
    )
    rng, share = np.random.default_rng(0), _MAX_DRAWN / len(samples)
    parts = [
        rng.permutation(rows)[: max(_MIN_DRAWN_OF_GROUP, round(share * len(rows)))]
        for rows in members(codes).values()
    ]
    return np.sort(np.concatenate(parts))


def annotation_bars(
    samples: Items, groupby: str | None, names: str | Sequence[str] | None
) -> pd.DataFrame:
    """Return ``groupby`` and the named annotations; by default the user's with a few classes."""
    if names is None:
        columns = {name: samples.column(name) for name in user_columns(samples)}
        names = [
            name
            for name, column in columns.items()
            if name != groupby
            and column_kind(column) == "classes"
            and 1 < column.astype(str).nunique() <= min(_MAX_BAR_LEVELS, len(samples) // 2)
        ][: _MAX_BARS - bool(groupby)]
    bars = {groupby: samples.labels(groupby)} if groupby else {}
    for name in np.atleast_1d(names).tolist():
        bars.setdefault(name, annotation(samples, name))
    return pd.DataFrame(bars, index=range(len(samples)))


def _scaled(values: np.ndarray, scale: str) -> np.ndarray:
    if scale == "none":
        return values
    centered = values - observed_mean(values, axis=1)[:, None]
    if scale == "center":
        return centered
    return np.where(is_flat(values)[:, None], 0 * centered, scale_items(values, "zscore"))


def ward_tree(x: np.ndarray) -> np.ndarray | None:
    """Join rows by Ward's method. On z-scores, its distances follow the correlation."""
    from exprmap.core.cluster.hierarchy import pair_distances

    if len(x) < 2:
        return None
    filled = np.where(np.isnan(x), np.nan_to_num(observed_mean(x, axis=0)), x)
    pairs = pair_distances(np.ascontiguousarray(filled), "euclidean")
    return ordered_tree(pairs, "ward")
