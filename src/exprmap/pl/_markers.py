"""Each group's best markers, with their effect sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exprmap import get
from exprmap._axis import stored
from exprmap._utils.checks import whole_number
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    MUTED,
    SMALL,
    Bars,
    Grid,
    Panel,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    group_colors,
    row_axis,
    value_range,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    column_title,
    part_shown,
)

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_PANELS = 30


@plot
def markers(
    adata: AnnData,
    key: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    n_top: int | None = None,
) -> Grid:
    """Draw each group's best markers as bars of fold change, with their AUC.

    Where there are p-values, a gene that misses a false discovery rate of 5% has a hollow bar.

    Parameters
    ----------
    groups
        The groups to draw; by default the 30 largest.
    n_top
        The number of genes for each group; by default from 5 to 15, as room allows.

    See Also
    --------
    exprmap.tl.markers : Find the genes that mark each group.
    exprmap.get.markers : The numbers behind this plot.
    exprmap.pl.heatmap : Draw a heat map of genes.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.markers(adata, "tissue")
    >>> fig = em.pl.markers(adata, n_top=5)
    """
    key, entry = stored(adata, key, "markers")
    groupby, sizes = entry["params"]["groupby"], entry["groups"].set_index("group")["size"]
    shown = sizes.nlargest(_MAX_PANELS).index if groups is None else np.atleast_1d(groups)
    usual = 15 if len(shown) <= 4 else 10 if len(shown) <= 12 else 5
    n_top = min(usual, entry["params"]["n_top"]) if n_top is None else whole_number("n_top", n_top)
    table = get.markers(adata, key, groups=list(shown), n_top=n_top)
    parts = list(table.groupby("group", observed=True))
    colors = group_colors(adata, groupby, "obs") if groupby in adata.obs else {}

    n_columns = len(parts) if len(parts) <= 3 else min(4, int(np.ceil(np.sqrt(len(parts)))))
    n_rows = -(-len(parts) // n_columns)
    width = 1.5 + 0.06 * min(table["symbol"].str.len().max(), 24)
    height = 0.14 * n_top + 0.4 + 0.7 / n_rows
    low, high = value_range([0, *table["log2_fold_change"]])
    span = high - low or 1
    # The AUCs stand in a column to the right of the bars.
    x = Scale(limits=(low, high + 0.32 * span), n_ticks=4, line=(low, high + 0.05 * span))
    weak, panels = table["p_adjusted"] > ALPHA, []
    for group, genes in parts:
        places, color = np.arange(len(genes)), colors.get(group, MUTED)
        fills = np.where(weak[genes.index], "white", color)
        bars = Bars(
            places,
            genes["log2_fold_change"],
            width=0.68,
            horizontal=True,
            color=fills,
            edge=color,
            linewidth=0.7,
        )
        texts = ["" if np.isnan(auc) else f"{auc:.2f}" for auc in genes["auc"]]
        aucs = Text(high + 0.3 * span, places, texts, 6.5, color=MUTED, align="right")
        y = row_axis(genes["symbol"], 24, limits=(n_top - 0.4, -0.6), size=SMALL, italic=True)
        title = f"{short(group, 22)} (n = {sizes[group]:,})"
        panels.append(Panel([bars, aucs], x, y, title, title_size=8.5))
    cut = part_shown(len(parts), len(sizes), "largest") if groups is None else ""
    hollow = f". Hollow: adjusted p > {ALPHA:g}" if weak.any() else ""
    return Grid(
        panels,
        n_columns,
        (max(width, 3.6 / n_columns), height),
        title=short(column_title(adata, key), 60) + cut,
        x_title=f"log₂ fold change against all other samples\nGrey: AUC{hollow}",
        share_x=True,
        wraps=True,
    )
