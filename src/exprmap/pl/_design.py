"""How the labels lie across the blocks of the design."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import as_labels
from exprmap.pl._chart import Cells, Gradient, Grid, Panel, Scale, Text, short
from exprmap.pl._common.parts import ink_on, row_axis, text_width
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_PANELS = 4
_MAX_LEVELS_NAMED = 24
_CELL_SIZE = 0.3


@plot
def design(adata: AnnData) -> Grid:
    """Draw how many samples of each label lie in each level of the design's other columns.

    Use it to spot confounding. The effect of a treatment can be separated from that of a batch only
    if some batches contain more than one treatment.

    See Also
    --------
    exprmap.tl.design : Set the design of the experiment.
    exprmap.get.design : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.design(adata, "lineage", block="sex")
    >>> fig = em.pl.design(adata)
    """
    table = get.design(adata)
    table = table[(table["kind"] == "classes") & table["column"].isin(adata.obs.columns)].set_index(
        "column"
    )
    labels = table.index[table["role"] == "label"]
    if labels.empty:
        raise ValueError("The design has no label with classes. Name one in tl.design.")
    is_confounder = table["reason"].str.startswith("It is confounded")
    shown = table[table["role"].isin(["label", "factor", "block", "unit"]) | is_confounder]
    roles = shown["role"].where(~is_confounder, "confounder").drop(labels[0])[:_MAX_PANELS]
    classes = as_labels(adata.obs[labels[0]])
    tables = {
        f"{short(name, 24)}\n({role})": pd.crosstab(classes, as_labels(adata.obs[name]))
        for name, role in roles.items()
    } or {"": classes.value_counts().to_frame("samples")}
    y = row_axis(classes.categories, limits=(len(classes.categories) - 0.5, -0.5), line=False)
    scale = Gradient(
        (0, 1.5 * max(t.to_numpy().max() for t in tables.values())), cmap="Blues", has_legend=False
    )
    panels = [
        _counts(counts.reindex(classes.categories, fill_value=0), title, y, scale)
        for title, counts in tables.items()
    ]
    widths = [_CELL_SIZE * np.clip(t.shape[1], 4, _MAX_LEVELS_NAMED) for t in tables.values()]
    width = sum(widths) + text_width(y.labels or [], 8.4) + 0.7
    below = max(text_width(panel.x.labels or [], 8) if panel.x.angle else 0.2 for panel in panels)
    size = (max(width, 3.2) / len(panels), 1 + below + _CELL_SIZE * len(classes.categories))
    title, y_title = "Samples in the design", short(labels[0])
    return Grid(
        panels, len(panels), size, title=title, y_title=y_title, share_y=True, widths=widths
    )


def _counts(counts: pd.DataFrame, title: str, y: Scale, scale: Gradient) -> Panel:
    values = counts.to_numpy()
    down, across = (np.arange(length) for length in values.shape)
    layers: list[Cells | Text] = [Cells(across, down, color=values, scale=scale, edge="white")]
    x = Scale("", (-0.5, len(across) - 0.5), (), line=False, tick_marks=False)
    if len(across) <= _MAX_LEVELS_NAMED:
        row, column = np.nonzero(values)
        filled, names = values[row, column], [short(name, 18) for name in counts.columns]
        layers.append(Text(column, row, filled.astype(str), color=ink_on(scale, filled)))
        is_long = len(names) > 1 and max(map(len, names)) > 3
        x = replace(x, ticks=across, labels=names, angle=90 if is_long else 0)
    return Panel(layers, x, y, title, title_size=8.5, title_style="center")
