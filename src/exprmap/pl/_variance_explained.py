"""How much of the variance each annotation explains, in all and along each component."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._utils.checks import whole_number
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    INK,
    MUTED,
    Bars,
    Cells,
    Gradient,
    Grid,
    Layer,
    Lines,
    Panel,
    Scale,
    Text,
)
from exprmap.pl._common.parts import (
    ink_on,
    legend_key,
    row_axis,
    segments,
    text_width,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    p_labels,
    part_shown,
    untested_note,
)

if TYPE_CHECKING:
    from anndata import AnnData

_IN_DESIGN, _GIVEN = "#a9cbe6", "#1f6aa5"


@plot
def variance_explained(
    adata: AnnData, key: str | None = None, *, n_annotations: int = 15, n_components: int = 5
) -> Grid:
    """Draw each annotation's share of the variance, in all and along the principal components.

    Parameters
    ----------
    n_annotations
        The number of annotations to draw, strongest first.
    n_components
        The number of principal components to draw, up to 10.

    See Also
    --------
    exprmap.tl.variance_explained : Measure how much each annotation explains.
    exprmap.get.variance_explained : The numbers behind this plot.
    exprmap.pl.pca : Draw a PCA of the samples.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.variance_explained(adata, ["lineage", "sex", "age"], n_permutations=99)
    >>> fig = em.pl.variance_explained(adata)
    """
    everything = get.variance_explained(adata, key)
    table = everything[: whole_number("n_annotations", n_annotations)]
    components = get.variance_explained(adata, key, part="components")
    components = components[components["component"] <= whole_number("n_components", n_components)]
    widths = [3.8, 0.46 * components["component"].max()]
    y = row_axis(table["annotation"], 28, limits=(len(table) - 0.5, -0.5))
    title = f"Variance explained{part_shown(len(table), len(everything), 'strongest')}"
    panels = [_shares(table, y, title), _components(components, table["annotation"], y)]
    width = sum(widths) + text_width(y.labels or [], 8.4) + 0.4
    size = (width / 2, 1.25 + 0.3 * len(table))
    return Grid(panels, 2, size, share_y=True, widths=widths, legend_at="below")


def _shares(table: pd.DataFrame, y: Scale, title: str) -> Panel:
    places, chance = np.arange(len(table)), table["share_by_chance"]
    ends = table[["share", "share_given_others", "share_by_chance"]].max(axis=1)
    limit = 1.35 * ends.max()
    bars = partial(Bars, places, horizontal=True)
    layers: list[Layer] = [
        bars(table["share"], width=0.72, color=_IN_DESIGN, label="in the design"),
        bars(
            table["share_given_others"], width=0.36, color=_GIVEN, label="given its confounders too"
        ),
        Lines(segments(chance, places - 0.36, chance, places + 0.36), color=INK, linewidth=0.9),
        legend_key("by chance", shape="|", edge=INK, linewidth=0.9),
    ]
    for is_clear, color in ((True, INK), (False, MUTED)):
        rows = (table["p_adjusted"] <= ALPHA) == is_clear
        texts = p_labels(table["p_adjusted"][rows])
        x = ends[rows] + 0.015 * limit
        layers.append(Text(x, places[rows], texts, color=color, align="left", bold=is_clear))
    x = Scale("Share of the variance in expression", (0, limit), format="percent", n_ticks=7)
    if limit > 1:
        # The p-values need room beyond the whole.
        x = replace(x, ticks=np.linspace(0, 1, 6), line=(0, 1))
    return Panel(layers, x, y, title, note=untested_note(table["note"]))


def _components(components: pd.DataFrame, order: pd.Series, y: Scale) -> Panel:
    grid = components.pivot_table("adjusted_r_squared", "annotation", "component", observed=True)
    # An interaction has no row there.
    values = grid.reindex(list(order), fill_value=0).to_numpy().clip(0, 1)
    scale = Gradient((0, 1), cmap="Blues", has_legend=False)
    down, across = (np.arange(length) for length in values.shape)
    row, column = np.nonzero(values >= 0.1)
    clear = values[row, column]
    layers = [
        Cells(across, down, color=values, scale=scale, edge="white", linewidth=1),
        Text(column, row, [f"{value:.2f}" for value in clear], color=ink_on(scale, clear)),
    ]
    ratios = components.groupby("component")["variance_ratio"].first()
    labels = [f"PC{k}\n{ratio:.0%}" for k, ratio in ratios.items()]
    x = Scale("", (-0.5, len(across) - 0.5), across, labels, line=False, tick_marks=False)
    return Panel(layers, x, replace(y, line=False), "Adjusted R² with components")
