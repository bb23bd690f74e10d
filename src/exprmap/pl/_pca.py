"""The samples on any two principal components, with the scree and the loadings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Mask
from exprmap._utils.checks import whole_number
from exprmap.pl._chart import (
    INK,
    MISSING,
    PLAIN,
    SMALL,
    Bars,
    Panel,
    Rule,
    Scale,
    short,
)
from exprmap.pl._common.maps import (
    dots,
    item_names,
    point_size,
    shape_keys,
)
from exprmap.pl._common.parts import (
    color_scale,
    row_axis,
)
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_NAMED = 24


@plot
def pca(
    adata: AnnData,
    color: str | None = None,
    *,
    shape: str | None = None,
    components: Sequence[int] = (1, 2),
    names: bool | Sequence[str] | None = None,
    scree: bool = False,
    loadings: int = 0,
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw the samples on two principal components.

    It uses the layer and masks of :func:`exprmap.tl.pca_map` if that has run, and otherwise the
    2,000 most variable genes. Counts and unlogged values are normalised for the plot, unless
    ``layer`` names them.

    Parameters
    ----------
    color
        An annotation column, or the name of a gene.
    shape
        A column with up to ten classes, each of which gets its own marker.
    components
        The two components to draw, counted from 1.
    names
        Write these samples' names, or all if ``True``. By default all, for up to 24 samples.
    scree
        Add a panel with each component's share of the variance.
    loadings
        Add, for each of the two components, a panel with this many genes: those with the largest
        loadings.
    n_top
        Use this many of the most variable genes.
    title
        A heading.

    See Also
    --------
    exprmap.get.pca : The numbers behind this plot.
    exprmap.tl.pca_map : Map by principal components.
    exprmap.tl.variance_explained : Measure how much each annotation explains.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> ax = em.pl.pca(adata, "lineage", shape="sex")
    """
    loadings = whole_number("loadings", 10 if loadings is True else loadings or 0, minimum=0)
    if ax is not None and (scree or loadings):
        raise ValueError("`scree` and `loadings` need a figure of their own, so leave out `ax`.")
    where: dict[str, Any] = {"layer": layer, "mask_obs": mask_obs, "mask_var": mask_var}
    table = partial(get.pca, adata, components=components, n_top=n_top, **where)
    points = table(color=color, shape=shape)
    scale = None if color is None else color_scale(adata, color, "obs", points["value"])
    named = item_names(adata, "obs", points, len(points) <= _MAX_NAMED if names is None else names)
    x, y = (
        Scale(
            f"PC{k} ({points[share].iloc[0]:.0%} of the variance)",
            margin=0.12 if len(named.text) else 0.06,
        )
        for k, share in zip(components, ("x_share", "y_share"), strict=True)
    )
    below = [_scree(table(part="scree"), components)] if scree else []
    if loadings:
        weights = table(part="loadings").groupby("component", sort=False)
        below += [_loadings(genes[:loadings], component) for component, genes in weights]
    return Panel(
        [
            *shape_keys(adata, points, shape),
            dots(points, scale, 1.5 * point_size(len(points))),
            named,
        ],
        x,
        y,
        short(title or "", 90),
        size=(7.4, 4.4) if below else (6.2, 4.6),
        note=points.attrs["caveat"],
        equal=True,
        below=[replace(panel, size=(2.5, max(1.7, 0.7 + 0.14 * loadings))) for panel in below],
    )


def _scree(table: pd.DataFrame, drawn: Sequence[int]) -> Panel:
    fills = np.where(table["component"].isin(drawn), PLAIN, MISSING)
    return Panel(
        [Bars(table["component"], table["share"], color=fills)],
        Scale("Component", (0.4, len(table) + 0.6), format="whole", n_ticks=10),
        Scale("Variance", (0, 1.05 * table["share"].max()), format="percent", n_ticks=4),
    )


def _loadings(genes: pd.DataFrame, component: object) -> Panel:
    genes = genes.sort_values("loading", ascending=False)
    bars = Bars(np.arange(len(genes)), genes["loading"], width=0.7, horizontal=True)
    return Panel(
        [bars, Rule(x=0, color=INK, linewidth=0.6)],
        Scale(f"Loading on PC{component}", n_ticks=3),
        row_axis(genes["symbol"], 20, size=SMALL, italic=True, line=False),
    )
