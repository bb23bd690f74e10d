"""The heat map of genes x samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from exprmap._axis import Mask
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.messages import counted
from exprmap.get.internal import gene_heatmap
from exprmap.pl._common.annotated_heatmap import Side, annotated_heatmap
from exprmap.pl._common.style import group_colors, plot
from exprmap.pl._common.words import column_title

if TYPE_CHECKING:
    from anndata import AnnData

_LEGENDS = {"zscore": "z-score", "center": "Difference from mean", "none": "Expression"}
_MAX_NAMED_SAMPLES = 60
# The colours end here, so that a few extreme cells do not wash out the rest.
_SHARE_IN_RANGE = 0.99


@plot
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
    cmap: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw genes x samples, ordered or clustered, under bars of annotation.

    Of more than 2,000 samples, a like share of each group is drawn.

    Parameters
    ----------
    {adata}
    genes
        Ids or symbols; the key of :func:`exprmap.tl.markers`; a column of ``var`` that selects or
        groups genes; or ``"variable"``. By default the stored markers, or else the 50 most
        variable genes.
    groupby
        The groups in which the samples are set out; for markers, by default their own.
    annotations
        The sample annotations to show as bars. By default, the first that have a few classes.
    n_top
        The number of markers or variable genes to draw, for each group if they are in groups.
    scale
        ``"zscore"``, ``"center"`` or ``"none"``, for each gene.
    cluster_genes
        Order the genes by Ward's tree. By default, unless they are listed or in groups.
    cluster_samples
        Order the samples by Ward's tree. By default, unless they are in groups.
    {layer}
    {mask_obs}
    cmap
        The name of a matplotlib colour map.
    title
        A title above the plot.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the cells.
    """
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
    titles = {name: column_title(adata, name) for name in drawn.annotations}
    if len(set(titles.values())) < len(titles):
        titles = {name: name for name in titles}
    classes = drawn.annotations.select_dtypes("category").columns
    # The first bar, and any whose colours the user chose, look as they do on the maps.
    colors = {
        titles[name]: group_colors(adata, name, "obs")
        for name in classes
        if name == classes[0] or f"{name}_colors" in adata.uns
    }
    gene_bars, gene_title = None, None
    if drawn.gene_groupby is not None:
        gene_title = column_title(adata, drawn.gene_groupby)
        if drawn.gene_groupby == drawn.groupby:
            gene_title = titles[drawn.groupby]
        elif gene_title in titles.values():
            gene_title = f"{gene_title} of genes"
        gene_bars = pd.DataFrame({gene_title: drawn.gene_groups})

    n_genes, n_samples = drawn.values.shape
    of_all = f" of {drawn.n_samples:,}" * (n_samples < drawn.n_samples)
    is_named = n_samples <= _MAX_NAMED_SAMPLES
    rows = Side(
        gene_labels(adata)[drawn.genes],
        drawn.gene_tree,
        gene_bars,
        gene_title if drawn.gene_tree is None else None,
        label_if_unnamed=counted(n_genes, "gene"),
        italic=True,
    )
    columns = Side(
        drawn.samples.names if is_named else None,
        drawn.sample_tree,
        drawn.annotations.rename(columns=titles),
        titles[drawn.groupby] if drawn.groupby and drawn.sample_tree is None else None,
        label_if_unnamed=f"{n_samples:,}{of_all} samples",
    )
    return annotated_heatmap(
        drawn.values,
        rows,
        columns,
        legend=_LEGENDS[scale],
        cmap=cmap or ("viridis" if scale == "none" else "RdBu_r"),
        limits=_limits(drawn.values, centered=scale != "none"),
        colors=colors,
        title=title or "",
        note=drawn.note,
        ax=ax,
    )


def _limits(values: np.ndarray, *, centered: bool) -> tuple[float, float] | None:
    known = values[~np.isnan(values)]
    if not centered or not known.any():
        return (-1, 1) if centered else None
    reach = float(
        np.ceil(2 * (np.quantile(np.abs(known), _SHARE_IN_RANGE) or abs(known).max())) / 2
    )
    return -reach, reach
