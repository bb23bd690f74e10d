"""The cells, annotation bars and trees of a heat map of genes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask, documented
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of
from exprmap.core.cluster.tree_lines import leaf_order
from exprmap.get._common.gene_heatmap import gene_heatmap
from exprmap.get._common.tables import bars_table, lines_table

if TYPE_CHECKING:
    from anndata import AnnData


@documented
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
    {adata}
    genes, groupby, annotations, n_top, scale, cluster_genes, cluster_samples
        As in :func:`exprmap.pl.heatmap`.
    {layer}
    {mask_obs}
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
        return bars_table(bars, names)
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
