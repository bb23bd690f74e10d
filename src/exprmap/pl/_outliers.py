"""How well each sample fits its label."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import stored, stored_params
from exprmap._axis.items import NOUNS
from exprmap._utils.messages import counted
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    PLAIN,
    Groups,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    row_axis,
    value_range,
)
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_COLORS = {
    "not judged": MISSING,
    "fits": PLAIN,
    "between classes": "#e69f00",
    "unlike any class": INK,
    "another class": ACCENT,
}
_MAX_LABELS = 40
_MAX_NAMED_IN_A_ROW = 3
_GOLDEN_RATIO = 0.618


@plot
def outliers(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw how strongly each sample's expression contradicts its label.

    The scores are those of :func:`exprmap.tl.outliers`, and flagged samples are named. If there are
    more than 40 labels, those with the most suspect samples are drawn.

    See Also
    --------
    exprmap.tl.outliers : Find mislabelled and swapped samples.
    exprmap.get.outliers : The numbers behind this plot.

    Examples
    --------
    A cerebellum is given the wrong label.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata.obs.loc["cerebellum_1", "tissue"] = "liver"
    >>> em.tl.outliers(adata, "tissue")
    >>> ax = em.pl.outliers(adata)
    """
    key = "outlier" if key is None and stored_params(adata, "outlier") else key
    key, entry = stored(adata, key, "outliers", allow_subset=True)
    params = entry["params"]
    if params.get("method") != "model":
        raise ValueError(
            'The vote ranks only those that it flags. Run tl.outliers(method="model").'
        )
    table = get.outliers(adata, key, part="all")
    n_flagged = int(table["outlier"].sum())
    table = table[table["label"].isin(table["label"].unique()[:_MAX_LABELS])]
    labels = pd.Categorical(table["label"]).remove_unused_categories()
    turn = table.groupby(labels.codes).cumcount().to_numpy()
    verdicts = table["verdict"].astype(object).fillna("not judged")
    flagged = (verdicts == "another class").to_numpy()
    # Named points take lines of their own, and the rest are spread evenly.
    named = flagged & (turn < _MAX_NAMED_IN_A_ROW)
    n_named = np.bincount(labels.codes, named)[labels.codes]
    offsets = np.where(
        named, (turn + 0.5) / np.maximum(n_named, 1), (turn * _GOLDEN_RATIO + 0.5) % 1
    )
    table = table.assign(y=labels.codes + np.where(named, 0.9, 0.6) * (offsets - 0.5))

    n_rows = len(labels.categories)
    height = max(0.16 * n_named.max(initial=0), 0.45 if n_rows < 8 else 0.22)
    size = float(np.clip(4000 / max(len(table), 1), 3, 26))
    colors = {name: color for name, color in _COLORS.items() if (verdicts == name).any()}
    sizes = np.where(verdicts.isin(["fits", "not judged"]), size, max(size, 12))
    low, high = value_range([*table["score"], params["min_score"]])
    span, shown = high - low or 1, table[named]
    texts = [f"{short(row.name, 20)} → {short(row.suggested, 20)}" for row in shown.itertuples()]
    # The most suspect samples come first in the table, and are drawn last.
    x, y, names = (table[column][::-1] for column in ("score", "y", "name"))
    layers = [
        Rule(x=params["min_score"], dash="dotted"),
        Points(x, y, sizes[::-1], names=names, color=verdicts[::-1], scale=Groups(colors)),
        Text(shown["score"] + 0.025 * span, shown["y"], texts, align="left", names=shown["name"]),
    ]
    limits = (low - 0.05 * span, high + (0.7 if named.any() else 0.05) * span)
    return Panel(
        layers,
        Scale("Score (higher is more like another class)", limits),
        row_axis(labels.categories, limits=(n_rows - 0.5, -0.5), tick_marks=True),
        f"{counted(n_flagged, NOUNS[params['axis']])} flagged for '{short(params['label'], 48)}'",
        size=(7.2, 1.2 + height * n_rows),
        items=params["axis"],
    )
