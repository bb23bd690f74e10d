"""Views of all samples, computed when asked for: heat maps, distances and the PCA."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis import Items, Mask, column_kind, select, stored
from exprmap._axis.scale_check import judgement_of, why_unfit
from exprmap._lookup.annotations import annotation, is_gene_column, user_columns
from exprmap._lookup.symbols import gene_labels, gene_values, match_genes, strongest
from exprmap._provenance import keys_made_by, mask_of, stored_params, why_stale
from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.core.cluster.trees import leaf_order, ordered_tree
from exprmap.core.embedding.pca import principal_components
from exprmap.core.groups import members
from exprmap.core.neighbors.distances import comparable, parse_metric
from exprmap.core.preprocess.normalizing import normalize
from exprmap.core.preprocess.scaling import fill_missing, is_flat, observed_mean, scale_items
from exprmap.core.preprocess.selection import feature_variances, most_variable
from exprmap.core.preprocess.value_kinds import examined_rows, value_kind, without_codes
from exprmap.core.stats.significance import ALPHA
from exprmap.get._help import with_help
from exprmap.get._maps import caveat_on
from exprmap.get._trees import lines_table

_USUAL_GENES = 50
# A page has no pixels for more.
_MAX_DRAWN = 2000
_MIN_DRAWN_OF_GROUP = 10
_MAX_BARS, _MAX_BAR_LEVELS = 4, 12
_N_IN_SCREE = 10
_GENES_IN_OVERVIEW = 2000
_MAX_VALUES_COPIED = 2**26


@dataclass(frozen=True)
class Heatmap:
    """Rows x samples. A side with a tree is yet to be ordered by it; any other is in order."""

    values: np.ndarray
    #: What names each row: ``gene``, ``symbol`` and ``gene_group``, or ``sample``.
    rows: dict[str, Any]
    row_tree: np.ndarray | None
    #: Those that are drawn, of ``n_samples`` in all.
    samples: Items
    n_samples: int
    sample_tree: np.ndarray | None
    annotations: pd.DataFrame
    note: str
    groupby: str | None = None
    #: The column that holds the genes' groups: of var, or for markers of obs.
    gene_groupby: str | None = None


@with_help
def heatmap(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    groupby: str | None = None,
    annotations: str | Sequence[str] | None = None,
    n_top: int | None = None,
    scale: str = "zscore",
    cluster_genes: bool | None = None,
    cluster_samples: bool | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    part: str = "cells",
) -> pd.DataFrame:
    """Return what :func:`exprmap.pl.heatmap` draws.

    Parameters
    ----------
    genes, groupby, annotations, n_top, scale, cluster_genes, cluster_samples
        As in :func:`exprmap.pl.heatmap`.
    part
        ``"cells"``, ``"annotations"`` or ``"trees"``.

    Returns
    -------
    pandas.DataFrame
        The cells have ``row`` and ``column`` (from 1, at the top left), ``gene``, ``symbol``,
        ``gene_group``, ``sample``, ``group`` and ``value``. The annotations have ``annotation``,
        ``column``, ``sample``, and a class as ``label`` or a quantity as ``number``. The trees
        have a row for each straight line: its ``side`` (``"genes"`` or ``"samples"``), from
        ``position`` and ``height`` to ``position_end`` and ``height_end``.
    """
    one_of("part", part, ("cells", "annotations", "trees"))
    drawn = gene_heatmap(
        adata,
        genes,
        groupby=groupby,
        annotations=annotations,
        n_top=n_top,
        scale=scale,
        cluster_genes=cluster_genes,
        cluster_samples=cluster_samples,
        layer=layer,
        mask_obs=mask_obs,
    )
    if part == "trees":
        return lines_table({"genes": drawn.row_tree, "samples": drawn.sample_tree}, "side")
    groups = drawn.annotations[drawn.groupby].array if drawn.groupby else _no_groups(drawn.samples)
    columns = {"sample": drawn.samples.names.to_numpy(object), "group": groups}
    return _in_order(drawn, part, columns, "value")


@with_help
def sample_distances(
    adata: AnnData,
    annotations: str | Sequence[str] | None = None,
    *,
    metric: str = "euclidean",
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    part: str = "cells",
) -> pd.DataFrame:
    """Return what :func:`exprmap.pl.sample_distances` draws.

    Parameters
    ----------
    annotations, n_top
        As in :func:`exprmap.pl.sample_distances`.
    part
        ``"cells"``, ``"annotations"`` or ``"tree"``.

    Returns
    -------
    pandas.DataFrame
        The cells have ``row`` and ``column`` (from 1, at the top left), ``sample`` (the row's),
        ``other`` and ``distance``. The annotations and the tree, which both sides share, are as
        in :func:`exprmap.get.heatmap`.
    """
    one_of("part", part, ("cells", "annotations", "tree"))
    drawn = distance_heatmap(adata, annotations, metric, n_top, layer, mask_obs, mask_var)
    if part == "tree":
        return lines_table({"samples": drawn.sample_tree}, "side").drop(columns="side")
    table = _in_order(drawn, part, {"other": drawn.rows["sample"]}, "distance")
    table.attrs["caveat"] = drawn.note
    return table


def _in_order(drawn: Heatmap, part: str, columns: dict[str, Any], value: str) -> pd.DataFrame:
    """List the annotations, or the cells with what names their row and their column."""
    down, across = (
        np.arange(n) if tree is None else leaf_order(tree)
        for n, tree in zip(drawn.values.shape, (drawn.row_tree, drawn.sample_tree), strict=True)
    )
    if part == "annotations":
        return _bars_table(
            drawn.annotations.iloc[across], drawn.samples.names.to_numpy(object)[across]
        )
    row, column = np.indices(drawn.values.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "row": row + 1,
            "column": column + 1,
            **{heading: names[down][row] for heading, names in drawn.rows.items()},
            **{heading: names[across][column] for heading, names in columns.items()},
            value: drawn.values[np.ix_(down, across)].ravel(),
        }
    )


def _no_groups(items: Sized) -> pd.Categorical:
    return pd.Categorical([None] * len(items), pd.Index([], dtype=object))


def _bars_table(bars: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    """List the cells of a heat map's annotation bars, whose rows are the samples ``names``."""
    table = bars.astype(object).melt(var_name="annotation", value_name="label")
    is_number = table["annotation"].isin(bars.select_dtypes(float).columns)
    column = np.tile(np.arange(len(names)), bars.shape[1])
    levels = [
        level for name in bars.select_dtypes("category") for level in bars[name].cat.categories
    ]
    return pd.DataFrame(
        {
            "annotation": pd.Categorical(table["annotation"], bars.columns),
            "column": column + 1,
            "sample": names[column],
            "label": pd.Categorical(
                table["label"].mask(is_number), pd.Index(levels, dtype=object).unique()
            ),
            "number": table["label"].where(is_number).astype(float),
        }
    )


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
) -> Heatmap:
    """Do what :func:`exprmap.get.heatmap` describes."""
    one_of("scale", scale, ("zscore", "center", "none"))
    n_top = None if n_top is None else whole_number("n_top", n_top)
    key = _markers_key(adata, genes, groupby)
    params = stored_params(adata, key or (genes if isinstance(genes, str) else ""))
    if key is not None:
        groupby = groupby or params["groupby"]
        mask_obs = mask_of(adata, key, "obs") if mask_obs is None else mask_obs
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
        rows, gene_groups, note = _best_markers(adata, key, n_top)
        gene_groupby = params["groupby"]
    elif is_gene_column(adata, genes):
        rows, gene_groups, gene_groupby = _genes_of_column(samples, str(genes), n_top)
    elif genes is None or (isinstance(genes, str) and genes == "variable"):
        rows = _most_variable(samples, np.arange(adata.n_vars), n_top or _USUAL_GENES)
    else:
        rows, is_list = _listed_genes(samples, np.atleast_1d(genes).tolist()), True

    n_samples = len(samples)
    samples = samples.keep(_drawn_samples(samples, groupby))
    bars = _annotation_bars(samples, groupby, annotations)
    values = _scaled(gene_values(samples, rows).T, scale)
    if groupby is not None:
        order = bars.sort_values(list(bars), kind="stable").index.to_numpy()
        samples, values, bars = samples.keep(order), values[:, order], bars.iloc[order]
    if cluster_genes is None:
        cluster_genes = gene_groups is None and not is_list
    if cluster_samples is None:
        cluster_samples = groupby is None
    names = {
        "gene": adata.var_names.to_numpy(object)[rows],
        "symbol": gene_labels(adata)[rows],
        "gene_group": _no_groups(rows) if gene_groups is None else gene_groups,
    }
    return Heatmap(
        values,
        names,
        _ward_tree(values) if cluster_genes else None,
        samples,
        n_samples,
        _ward_tree(values.T) if cluster_samples else None,
        bars.reset_index(drop=True),
        note,
        groupby,
        gene_groupby,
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
    adata: AnnData, key: str, n_top: int | None
) -> tuple[np.ndarray, pd.Categorical, str]:
    """Assign each gene to the group in which it ranks best, and take each group's first."""
    _, entry = stored(adata, key, "markers", allow_subset=True)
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


def _drawn_samples(samples: Items, groupby: str | None) -> np.ndarray:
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


def _annotation_bars(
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


def _ward_tree(x: np.ndarray) -> np.ndarray | None:
    """Join rows by Ward's method. On z-scores, its distances follow the correlation."""
    from exprmap.core.cluster.clusterings import pair_distances

    if len(x) < 2:
        return None
    filled = np.where(np.isnan(x), np.nan_to_num(observed_mean(x, axis=0)), x)
    pairs = pair_distances(np.ascontiguousarray(filled), "euclidean")
    return ordered_tree(pairs, "ward")


@with_help
def pca(
    adata: AnnData,
    color: str | None = None,
    *,
    shape: str | None = None,
    components: Sequence[int] = (1, 2),
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    part: str = "samples",
) -> pd.DataFrame:
    """Return what :func:`exprmap.pl.pca` draws.

    Parameters
    ----------
    color, shape, components, n_top
        As in :func:`exprmap.pl.pca`.
    part
        ``"samples"``, ``"scree"`` or ``"loadings"``.

    Returns
    -------
    pandas.DataFrame
        The samples have ``name``, ``x``, ``y``, those components' shares of the variance as
        ``x_share`` and ``y_share``, and ``value`` (for ``color``) and ``shape`` if asked for. The
        scree has ``component`` and ``share``. The loadings have ``component``, ``gene``,
        ``symbol`` and ``loading``, each component's largest in size first.
    """
    one_of("part", part, ("samples", "scree", "loadings"))
    return pca_tables(adata, color, shape, components, n_top, layer, mask_obs, mask_var)[part]


def pca_tables(
    adata: AnnData,
    color: str | None,
    shape: str | None,
    components: Sequence[int],
    n_top: int | None,
    layer: str | None,
    mask_obs: Mask,
    mask_var: Mask,
) -> dict[str, pd.DataFrame]:
    """Make all the parts of :func:`exprmap.get.pca` from one decomposition."""
    wanted = [whole_number("components", k) for k in np.atleast_1d(components).tolist()]
    if len(set(wanted)) != 2 or len(wanted) != 2:
        raise ValueError(f"`components` must be two numbers, such as (1, 2), not {components!r}.")
    items = _overview_samples(adata, layer, mask_obs, mask_var)
    x, genes = _overview_values(items, n_top, as_they_are=layer is not None)
    scores = principal_components(x, max(_N_IN_SCREE, *wanted))
    if max(wanted) > scores.shape[1]:
        raise ValueError(f"`components` go up to {scores.shape[1]} here, not to {max(wanted)}.")
    shares = scores.var(axis=0, ddof=1) / feature_variances(x)[0].sum()
    places = np.subtract(wanted, 1)
    samples = pd.DataFrame({"name": items.names})
    samples[["x", "y"]], samples[["x_share", "y_share"]] = scores[:, places], shares[places]
    if color is not None:
        samples["value"] = annotation(items, color)
    if shape is not None:
        samples["shape"] = items.labels(shape)
    samples.attrs["caveat"] = caveat_on(items.gene_choice)
    # The scores sum to 0, so the values need no centring.
    loadings = (x.T @ scores[:, places].astype(np.result_type(x.dtype, np.float32))).T
    loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    order = np.argsort(-np.abs(loadings), axis=1, kind="stable")
    return {
        "samples": samples,
        "scree": pd.DataFrame({"component": np.arange(len(shares)) + 1, "share": shares}),
        "loadings": pd.DataFrame(
            {
                "component": np.repeat(wanted, len(genes)),
                "gene": adata.var_names.to_numpy(object)[genes[order.ravel()]],
                "symbol": gene_labels(adata)[genes[order.ravel()]],
                "loading": np.take_along_axis(loadings, order, axis=1).ravel(),
            }
        ),
    }


def _overview_samples(adata: AnnData, layer: str | None, mask_obs: Mask, mask_var: Mask) -> Items:
    """Choose the samples and genes: unless told, those of a current ``tl.pca_map``."""
    params = stored_params(adata, "pca_map")
    inherits = params and not (params.get("use_rep") or why_stale(adata, "pca_map"))
    basis = "pca_map" if inherits else None
    return select(adata, axis="obs", layer=layer, mask_obs=mask_obs, mask_var=mask_var, basis=basis)


def _overview_values(
    items: Items, n_top: int | None, *, as_they_are: bool
) -> tuple[Any, np.ndarray]:
    """Return log values without missing ones, dense or CSR, and the positions of their genes."""
    if n_top is None and items.masks["var"] is None and not items.source:
        n_top = _GENES_IN_OVERVIEW
    x = items.blocks(keep_sparse=True)
    if not (as_they_are or items.layer or items.source) and why_unfit(items, x.head()):
        x = Blocks.of(items.matrix(keep_sparse=True), keep_sparse=True)
        inform("The values were normalised for this view, as pp.normalize would.")
        judged = value_kind(x, judgement_of(items, x))
        x = normalize(without_codes(x, judged.codes), judged, judged.kind).values
    n_top = None if n_top is None else whole_number("n_top", n_top, minimum=2)
    chosen = np.sort(most_variable(*feature_variances(x), n_top))
    if len(items) < 3 or len(chosen) < 2:
        raise UnsuitableDataError("This needs at least 3 samples, and 2 genes that vary.")
    x = x.part(columns=chosen)
    # Many values stay in their own precision, which spares a copy.
    x = x.load() if len(items) * len(chosen) > _MAX_VALUES_COPIED else x[:]
    if sparse.issparse(x) and np.isnan(x.data).any():
        x = x.toarray()
    return (x if sparse.issparse(x) else fill_missing(x)[0]), items.features[chosen]


def distance_heatmap(
    adata: AnnData,
    annotations: str | Sequence[str] | None,
    metric: str,
    n_top: int | None,
    layer: str | None,
    mask_obs: Mask,
    mask_var: Mask,
) -> Heatmap:
    """Do what :func:`exprmap.get.sample_distances` describes."""
    from scipy.spatial.distance import squareform

    from exprmap.core.cluster.clusterings import pair_distances

    reason = parse_metric(metric).requirement
    everyone = _overview_samples(adata, layer, mask_obs, mask_var)
    items = everyone.keep(_drawn_samples(everyone, None))
    x = _overview_values(items, n_top, as_they_are=layer is not None)[0]
    x = np.ascontiguousarray(dense(x))
    usable = comparable(x, metric)
    items = items.keep_usable(usable, reason, minimum=2)
    pairs = np.maximum(pair_distances(x[usable], metric), 0)
    tree = ordered_tree(pairs, "average")
    bars = _annotation_bars(items, None, annotations)
    return Heatmap(
        squareform(pairs),
        {"sample": items.names.to_numpy(object)},
        tree,
        items,
        len(everyone),
        tree,
        bars,
        caveat_on(items.gene_choice),
    )
