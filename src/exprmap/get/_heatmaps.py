"""The cells, annotation bars and trees of the heat maps of genes and of distances."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of
from exprmap.core.cluster.tree_lines import leaf_order
from exprmap.get._common.gene_heatmap import gene_heatmap
from exprmap.get._common.help import with_help
from exprmap.get._common.overview import caveat_on, distance_heatmap
from exprmap.get._hierarchical import lines_table

if TYPE_CHECKING:
    from anndata import AnnData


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
    trees = {"genes": drawn.gene_tree, "samples": drawn.sample_tree}
    if part == "trees":
        return lines_table(trees, "side")
    rows, columns = (
        np.arange(n) if tree is None else leaf_order(tree)
        for n, tree in zip(drawn.values.shape, trees.values(), strict=True)
    )
    names, bars = drawn.samples.names.to_numpy(object)[columns], drawn.annotations.iloc[columns]
    if part == "annotations":
        return _bars_table(bars, names)
    row, column = np.indices(drawn.values.shape).reshape(2, -1)
    gene = drawn.genes[rows][row]
    no_groups = pd.Categorical.from_codes(np.full(len(row), -1), pd.Index([], dtype=object))
    return pd.DataFrame(
        {
            "row": row + 1,
            "column": column + 1,
            "gene": adata.var_names.to_numpy(object)[gene],
            "symbol": gene_labels(adata)[gene],
            "gene_group": no_groups if drawn.gene_groups is None else drawn.gene_groups[rows][row],
            "sample": names[column],
            "group": bars[drawn.groupby].array[column] if drawn.groupby else no_groups,
            "value": drawn.values[np.ix_(rows, columns)].ravel(),
        }
    )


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
        return lines_table({"samples": drawn.tree}, "side").drop(columns="side")
    order = leaf_order(drawn.tree)
    names = drawn.samples.names.to_numpy(object)[order]
    if part == "annotations":
        return _bars_table(drawn.annotations.iloc[order], names)
    row, column = np.indices(drawn.distances.shape).reshape(2, -1)
    table = pd.DataFrame(
        {
            "row": row + 1,
            "column": column + 1,
            "sample": names[row],
            "other": names[column],
            "distance": drawn.distances[order[row], order[column]],
        }
    )
    table.attrs["caveat"] = caveat_on(drawn.samples)
    return table


def _bars_table(bars: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    """List the cells of a heat map's annotation bars, whose rows are the samples ``names``."""
    table = bars.astype(object).melt(var_name="annotation", value_name="label")
    is_number = table["annotation"].isin(bars.select_dtypes(float).columns)
    column = np.tile(np.arange(len(names)), bars.shape[1])
    return pd.DataFrame(
        {
            "annotation": pd.Categorical(table["annotation"], bars.columns),
            "column": column + 1,
            "sample": names[column],
            "label": pd.Categorical(table["label"].mask(is_number), _all_levels(bars)),
            "number": table["label"].where(is_number).astype(float),
        }
    )


def _all_levels(bars: pd.DataFrame) -> pd.Index:
    classes = bars.select_dtypes("category")
    levels = [level for name in classes for level in classes[name].cat.categories]
    return pd.Index(levels, dtype=object).unique()
