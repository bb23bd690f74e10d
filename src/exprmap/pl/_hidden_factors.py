"""The samples' scores on a factor that nobody recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import select, stored
from exprmap._lookup.annotations import annotation
from exprmap._utils.checks import whole_number
from exprmap.pl._chart import PLAIN, Panel, Points, Rule, Scale
from exprmap.pl._common.parts import color_scale, row_axis
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_NAMED = 40


@plot
def hidden_factors(
    adata: AnnData,
    key: str | None = None,
    *,
    factor: int = 1,
    color: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw the samples in the order of a hidden factor. A gap between them suggests a batch.

    Parameters
    ----------
    factor
        The factor's number, from 1.
    color
        An annotation or a gene to colour by; by default the label.

    See Also
    --------
    exprmap.tl.hidden_factors : Find batches that nobody recorded.
    exprmap.get.hidden_factors : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.hidden_factors(adata, "lineage")
    >>> ax = em.pl.hidden_factors(adata)
    """
    shares = get.hidden_factors(adata, key).set_index("factor")["share"]
    if (factor := whole_number("factor", factor)) > len(shares):
        raise ValueError(f"There is no factor {factor}. Ask tl.hidden_factors for `n_factors`.")
    scores = get.hidden_factors(adata, key, part="items")[f"hidden_{factor}"]
    scores = scores.dropna().sort_values(ascending=False)
    labels = np.atleast_1d(stored(adata, key, "hidden_factors")[1]["params"]["label"])
    colors, scale, names = PLAIN, None, adata.obs_names[scores.index]
    if color := color or next(iter(labels), None):
        colors = pd.Series(annotation(select(adata), color))[scores.index]
        scale = color_scale(adata, color, "obs", colors)
    y, height = row_axis(names), max(2.6, 1.1 + 0.15 * len(names))
    if len(names) > _MAX_NAMED:
        y, height = Scale("Samples, in order", (1.03 * len(names), -0.03 * len(names)), ()), 3.7
    layers = [
        Rule(x=0, dash="dotted"),
        Points(scores, np.arange(len(names)), 30, color=colors, scale=scale, names=names),
    ]
    title = f"Hidden factor {factor}: {shares[factor]:.0%} of the variance"
    return Panel(layers, Scale("Score (standard deviations)"), y, title, size=(5.6, height))
