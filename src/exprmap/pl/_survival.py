"""Kaplan-Meier curves."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exprmap import get
from exprmap.pl._chart import Areas, Groups, Layer, Lines, Panel, Points, Scale, short
from exprmap.pl._common.parts import band, group_colors, steps
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import color_title

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

# More intervals would hide the curves.
_MAX_WITH_INTERVALS = 3


@plot
def survival(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw each group's Kaplan-Meier curve, with a dot at each censored time.

    Up to three groups get their 95% intervals.

    See Also
    --------
    exprmap.tl.survival : Compare the survival of groups.
    exprmap.get.survival : The numbers behind this plot.

    Examples
    --------
    The bundled data has no follow-up, so these times are invented.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.obs["months"] = list(range(1, 33)) * 4
    >>> adata.obs["died"] = adata.obs["months"] < 25
    >>> em.tl.survival(adata, "lineage", "months", "died")
    >>> ax = em.pl.survival(adata)
    """
    about = get.survival(adata, key, part="summary").iloc[0]
    groups, curves = get.survival(adata, key), get.survival(adata, key, part="curves")
    known = group_colors(adata, about["groupby"], "obs")
    names = {row.group: f"{row.group} (n = {row.n:,})" for row in groups.itertuples()}
    colors = {name: known[group] for group, name in names.items()}
    scale = Groups(colors, color_title(adata, about["groupby"], "obs"))
    censored = curves[curves["n_censored"] > 0]
    layers: list[Layer] = [
        Points(
            censored["time"],
            censored["survival"],
            9,
            color=censored["group"].map(names),
            scale=scale,
        )
    ]
    for group, curve in curves.groupby("group", observed=True):
        times, color = np.r_[0, curve["time"]], known[group]
        (x, y), (_, low), (_, high) = (
            steps(times, np.r_[1, curve[column].fillna(0)])
            for column in ("survival", "low", "high")
        )
        if len(groups) <= _MAX_WITH_INTERVALS:
            layers.insert(0, Areas([band(x, low, high)], color=color, alpha=0.12))
        layers.append(Lines([np.c_[x, y]], color=color))
    test = "" if np.isnan(about["p_value"]) else f": log-rank p = {about['p_value']:.2g}"
    y_axis = Scale("Without the event", (0, 1.02), format="percent")
    return Panel(layers, Scale(short(about["time"], 60)), y_axis, f"Survival{test}")
