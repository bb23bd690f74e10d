"""The genes of a contrast, and the values that are missing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import select
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    ACCENT,
    BLUE,
    MISSING,
    MUTED,
    Bars,
    Grid,
    Groups,
    Names,
    Panel,
    Points,
    Rule,
    Scale,
    short,
)
from exprmap.pl._common.parts import group_colors
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_SAMPLES_NAMED = 30


@plot
def volcano(
    adata: AnnData,
    key: str | None = None,
    *,
    contrast: str | None = None,
    n_top: int = 12,
    ax: Axes | None = None,
) -> Panel:
    """Draw each gene's fold change against its p-value, as a volcano plot.

    Genes are coloured if they pass a false discovery rate of 5%.

    Parameters
    ----------
    contrast
        The name of the contrast; by default the first.
    n_top
        The number of leading genes to name.

    See Also
    --------
    exprmap.tl.contrasts : Test genes for differential expression.
    exprmap.get.contrasts : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.contrasts(adata, ["tissue", "liver", "kidney"])
    >>> ax = em.pl.volcano(adata)
    """
    summary = get.contrasts(adata, key, contrast=contrast, part="summary").iloc[0]
    table = get.contrasts(adata, key, contrast=summary["contrast"])
    x = table["log2_fold_change"]
    y = -np.log10(np.maximum(table["p_value"], np.finfo(float).tiny))
    up, down = f"Up ({summary['n_up']:,})", f"Down ({summary['n_down']:,})"
    passes = table["p_adjusted"] <= ALPHA
    scale = Groups({up: ACCENT, down: BLUE}, f"Adjusted p ≤ {ALPHA:g}")
    leading = get.contrasts(adata, key, contrast=summary["contrast"], n_top=n_top)["gene"]
    best = table["gene"].isin(leading)
    layers = [
        Rule(x=0, dash="dotted"),
        Points(x[~passes], y[~passes], 4, color=MISSING),
        Points(x[passes], y[passes], 6, color=np.where(x[passes] > 0, up, down), scale=scale),
        Names(x[best], y[best], [short(name, 16) for name in table["symbol"][best]], if_room=True),
    ]
    title = "Difference in log₂ fold change" if summary["minus"] else "log₂ fold change"
    title += "" if summary["level"] else f" for each unit of {short(summary['column'])}"
    y_scale = Scale("-log₁₀ p")
    return Panel(layers, Scale(title), y_scale, short(summary["contrast"], 60), items="var")


@plot
def missing(adata: AnnData, color: str | None = None, *, layer: str | None = None) -> Grid:
    """Draw the share of missing values in each sample, and in weak and strong genes.

    If weak genes are missing more often, as is usual in proteomics, a missing value probably means
    a low one. Run ``pp.normalize`` first, which turns codes such as 0 into missing values.

    Parameters
    ----------
    color
        The column by whose classes the samples are ordered and coloured.
    layer
        The layer with the log values.

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.
    exprmap.tl.contrasts : Test genes for differential expression.

    Examples
    --------
    The bundled data is complete, so the example first removes its lowest values.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata = adata[::8].copy()
    >>> adata.X[adata.X < 6] = float("nan")
    >>> fig = em.pl.missing(adata, "tissue")
    """
    items = select(adata, layer=layer)
    shares, sums, counts = np.empty(len(items)), np.zeros(adata.n_vars), np.zeros(adata.n_vars)
    for rows, values in items.blocks():
        shares[rows] = np.isnan(values).mean(axis=1)
        sums, counts = sums + np.nansum(values, axis=0), counts + np.sum(~np.isnan(values), axis=0)

    classes = items.labels(color) if color else pd.Categorical(np.zeros(len(items)))
    order, places = np.argsort(classes.codes, kind="stable"), np.arange(len(items))
    scale = Groups(group_colors(adata, color, "obs"), short(color)) if color else None
    bars = Bars(places, shares[order], color=classes[order] if color else MUTED, scale=scale)
    names = [short(name, 18) for name in items.names[order]]
    x = Scale(ticks=places, labels=names, angle=90, size=7)
    x = x if len(items) <= _MAX_SAMPLES_NAMED else Scale("Samples", ticks=())
    y = Scale("Missing", None if shares.any() else (0, 1), format="percent")

    genes = pd.DataFrame({"level": sums, "share": 1 - counts / len(items)})[counts > 0]
    genes["level"] /= counts[counts > 0]
    bins = genes.groupby(np.ceil(20 * genes["level"].rank(pct=True))).mean()
    by_level = Points(bins["level"], bins["share"])
    panels = [
        Panel([bars], x, y, "In each sample" if shares.any() else "No value is missing"),
        Panel([by_level], Scale("Mean of the values present"), y, "In genes of each level"),
    ]
    return Grid(panels, 2, (3.8, 3.4))
