"""Heat maps of enrichment: groups against labels or gene sets, and labels against cut-offs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exprmap import get
from exprmap._axis import stored
from exprmap._utils.checks import one_of
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MUTED,
    SMALL,
    Cells,
    Gradient,
    Panel,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    ink_on,
    row_axis,
    text_width,
    trimmed,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    column_title,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_LABELS = 150
_MAX_SETS = 30
_MAX_GROUPS = 150
_FEW_CELLS = 9
_MAX_NAMED_CLUSTERS = 100
_CELL_INCHES, _MAX_INCHES = 0.23, 13


def _cell_grid(
    values: np.ndarray,
    rows: Sequence[Any],
    columns: Sequence[Any],
    scale: Gradient,
    titles: tuple[str, str],
    widen: float = 1,
) -> tuple[Panel, float]:
    """Describe a heat map with named rows and columns, and return the font size for its cells."""
    down, across = (
        min(float(np.clip(2.4 / count, usual, 0.5)), _MAX_INCHES / count)
        for count, usual in ((len(rows), _CELL_INCHES), (len(columns), _CELL_INCHES * widen))
    )
    y, x = (
        row_axis(names, 40, title=short(title, 48), size=min(SMALL, 55 * inches), line=False)
        for names, title, inches in ((rows, titles[1], down), (columns, titles[0], across))
    )
    left, below = (text_width(each.labels or [], 7.2) for each in (y, x))
    is_upright = below > across
    size = (
        max(across * len(columns), 2.6) + left + 1.4,
        max(down * len(rows), 1.3) + (below if is_upright else 0) + 1.2,
    )
    cells = Cells(
        x.ticks,
        y.ticks,
        color=values,
        scale=scale,
        edge="white",
        linewidth=0.6 if across > 0.07 else 0,
    )
    x = replace(x, limits=(-0.5, len(columns) - 0.5), angle=90 if is_upright else 0)
    y = replace(y, limits=(len(rows) - 0.5, -0.5))
    return Panel([cells], x, y, size=size), min(y.size, 36 * across / widen)


def _blues(top: float, title: str) -> Gradient:
    return Gradient((0, top), title, trimmed("Blues"), missing="#fafafa")


def _minus_log10(p_values: Any) -> Any:
    """Turn p-values into strengths; those that underflow to 0 get the largest possible."""
    return -np.log10(np.maximum(p_values, np.finfo(float).tiny))


@plot
def enrichment(
    adata: AnnData, key: str | None = None, *, n_top: int | None = None, ax: Axes | None = None
) -> Panel:
    """Draw the counts of each label in each group, with stars on the enriched pairs.

    Red counts are items in a group that is enriched for other labels only. If there are more than
    150 groups, the largest are drawn.

    Parameters
    ----------
    n_top
        The number of labels or gene sets to draw; by default up to 150 labels or 30 sets.

    See Also
    --------
    exprmap.tl.enrichment : Test groups for labels or gene sets.
    exprmap.get.enrichment : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 7)
    >>> em.tl.enrichment(adata, "kmeans", "tissue")
    >>> ax = em.pl.enrichment(adata)
    """
    key, entry = stored(adata, key, "enrichment")
    params, label = entry["params"], entry["params"].get("label")
    n_top = (_MAX_LABELS if label else _MAX_SETS) if n_top is None else n_top
    table = get.enrichment(adata, key, n_top=n_top)
    largest = table.groupby("group", observed=True)["group_size"].first().nlargest(_MAX_GROUPS)
    table = table[table["group"].isin(largest.index)]
    groups, labels = (table[name].cat.remove_unused_categories().cat for name in ("group", "label"))
    shade = 100 * table["share"] if label else _minus_log10(table["p_adjusted"])
    scale = (
        _blues(100, "% of the label") if label else _blues(max(shade.max(), 3), "-log₁₀ adjusted p")
    )
    is_drawn = (table["overlap"] > 0) | ("direction" in table)
    if "direction" in table:
        shade, top = shade.where(table["direction"] == "up", -shade), scale.limits[1]
        scale = Gradient((-top, top), f"{scale.title}\n(below 0: down)", "RdBu_r")
    values = np.full((len(labels.categories), len(groups.categories)), np.nan)
    values[labels.codes, groups.codes] = shade.where(is_drawn)
    titles = column_title(adata, params["groupby"]), label or "Gene set"
    widen = max(1, (len(str(table["overlap"].max())) + 1) / 3)
    panel, font = _cell_grid(values, labels.categories, groups.categories, scale, titles, widen)
    cells = table.assign(x=groups.codes, y=labels.codes, shade=shade)[is_drawn]
    counts = Text(
        cells["x"],
        cells["y"],
        cells["overlap"].astype(str) + np.where(cells["significant"], "*", ""),
        font * (1.25 if values.size <= _FEW_CELLS else 0.87),
        color=ink_on(scale, cells["shade"], np.where(cells["misplaced"], ACCENT, INK)),
    )
    remark = f"* adjusted p ≤ {params['alpha']:g}."
    if table["misplaced"].any():
        remark += " Red: in a group enriched for other labels only."
    nouns = {"group": "groups", "label": "labels" if label else "sets"}
    for name, shown in (("group", groups), ("label", labels)):
        if len(shown.categories) < (total := entry["table"][name].nunique()):
            remark += f" {len(shown.categories):,} of {total:,} {nouns[name]} are drawn."
    note, color = (entry["p_value_note"], ACCENT) if entry["p_value_note"] else (remark, MUTED)
    return replace(
        panel, layers=[*panel.layers, counts], title="Enrichment", note=note, note_color=color
    )


@plot
def robustness(
    adata: AnnData, key: str | None = None, *, by: str = "cutoff", ax: Axes | None = None
) -> Panel:
    """Draw how strongly each label is enriched in a cluster, at each filter cut-off.

    Parameters
    ----------
    by
        ``"cutoff"`` shows each label's best cluster at each cut-off. ``"cluster"`` shows every
        enriched cluster of every cut-off, ordered by label.

    See Also
    --------
    exprmap.tl.filter_robustness : Repeat the analysis at several gene filters.
    exprmap.get.robustness : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.filter_robustness(adata, "tissue", cutoffs=[6, 7], n_restarts=1)
    >>> ax = em.pl.robustness(adata)
    """
    key, entry = stored(adata, key, "filter_robustness")
    by_cutoff = one_of("by", by, ("cutoff", "cluster")) == "cutoff"
    if entry["p_value_note"]:
        raise ValueError(f"There is nothing to draw. {entry['p_value_note']}")
    tests = get.robustness(adata, key, part="labels" if by_cutoff else "enrichment")
    tests = tests[tests["significant"]].assign(strength=lambda rows: _minus_log10(rows["p_value"]))
    labels = tests["label"].cat.categories
    if by_cutoff or tests.empty:
        summary = get.robustness(adata, key)
        place, columns = ["cutoff"], summary
        names = [f"{row.cutoff:g} ({row.n_genes:,})" for row in summary.itertuples()]
        caption = "Cut-off (genes kept)"
    else:
        place = ["cutoff", "group"]
        columns = tests.sort_values("p_value").drop_duplicates(place).sort_values(["label", *place])
        names = [f"{row.cutoff:g}: {row.group}" for row in columns.itertuples()]
        caption = "Cut-off: cluster"
    values = np.full((len(labels), len(columns)), np.nan)
    column = columns.set_index(place).index.get_indexer(tests.set_index(place).index)
    values[tests["label"].cat.codes, column] = tests["strength"]
    scale, params = (
        _blues(np.max([3, *tests["strength"]]), "-log₁₀ p"),
        entry["params"],
    )
    panel, _ = _cell_grid(values, labels, names, scale, (caption, params["label"]))
    if len(names) > _MAX_NAMED_CLUSTERS:
        caption = f"The {len(names):,} enriched clusters of all cut-offs"
        panel = replace(panel, x=replace(panel.x, title=caption, ticks=(), labels=None))
    return replace(
        panel,
        title="Enrichment by filter cut-off",
        note=f"Blank: adjusted p above {params['alpha']:g}.",
        note_color=ACCENT if tests.empty else MUTED,
    )
