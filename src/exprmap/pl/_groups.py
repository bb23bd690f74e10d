"""How far groups can be believed: their purity, support, enrichment and what they follow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import stored
from exprmap._axis.items import NOUNS, OTHER
from exprmap._utils.checks import one_of
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    ACCENT,
    BLUE,
    INK,
    MISSING,
    MUTED,
    SMALL,
    Bars,
    Cells,
    Gradient,
    Groups,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._parts import (
    choice_note,
    column_title,
    distinct_colors,
    group_colors,
    groups_phrase,
    ink_on,
    legend_key,
    minus_log10,
    p_labels,
    part_shown,
    plot,
    row_axis,
    text_width,
    trimmed,
    untested_note,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_BARS = 150
_MAX_TICKS = 30
_MAX_ANNOTATIONS = 40
_MAX_LABELS = 150
_MAX_SETS = 30
_MAX_GROUPS = 150
_FEW_CELLS = 9
_MAX_NAMED_CLUSTERS = 100
_CELL_INCHES, _MAX_INCHES = 0.23, 13


def _group_axis(groups: pd.DataFrame, title: str) -> tuple[pd.Index, Scale, float]:
    """Give each of the largest groups a place. Return their names, the axis and its inches."""
    shown = pd.Index(groups.nlargest(_MAX_BARS, "size").sort_index()["group"].astype(str))
    ticks = np.arange(0, len(shown), math.ceil(len(shown) / _MAX_TICKS))
    x = Scale(
        short(title, 48) + part_shown(len(shown), len(groups), "largest"),
        (-0.7, len(shown) - 0.3),
        ticks,
        [short(name, 20) for name in shown[ticks]],
        angle=45 if shown.str.len().max() > 3 else 0,
    )
    return shown, x, float(np.clip(4.6 + 0.09 * len(shown), 5.6, 11))


@plot
def purity(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw the labels within each group, with the test against chance.

    See Also
    --------
    exprmap.tl.purity : Test whether groups agree with a label.
    exprmap.get.purity : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 7)
    >>> em.tl.purity(adata, "kmeans", "tissue", n_permutations=99)
    >>> ax = em.pl.purity(adata)
    """
    key, entry = stored(adata, key, "purity")
    params, counts = entry["params"], get.purity(adata, key, part="counts")
    label, axis = params["label"], params["axis"]
    chosen = group_colors(adata, label, axis) if label in getattr(adata, axis) else {}
    usual = distinct_colors(counts["label"].cat.categories)
    colors = {name: chosen.get(name, color) for name, color in usual.items()}
    shown, x, width = _group_axis(get.purity(adata, key), column_title(adata, params["groupby"]))
    counts = counts.assign(place=shown.get_indexer(counts["group"].astype(str)))
    counts = counts[counts["place"] >= 0].sort_values("count", ascending=False, kind="stable")
    tops = counts.groupby("place")["count"].cumsum()
    bars = Bars(
        counts["place"],
        counts["count"],
        tops - counts["count"],
        color=counts["label"],
        scale=Groups(colors, label),
        edge="white",
        linewidth=0.3,
    )
    title = f"{entry['misjudged']:,} of {entry['n_judged']:,} misjudged"
    if not np.isnan(entry["p_value"]):
        title += f"; {entry['expected_misjudged']:,.1f} by chance, p = {entry['p_value']:.2g}"
    note = f"No p-value. {entry['p_value_note']}" if entry["p_value_note"] else ""
    if not note and params["choice_repeated"]:
        note = "Genes were chosen by label, and chosen again for every shuffle."
    return Panel(
        [bars],
        x,
        Scale(f"{NOUNS[axis].capitalize()}s", (0, 1.05 * np.max([1, *tops])), format="whole"),
        title,
        size=(width, float(np.clip(1.3 + 0.15 * len(colors), 3.8, 5.8))),
        note=note,
        note_color=ACCENT if entry["p_value_note"] else MUTED,
    )


@plot
def stability(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw each group's support under resampling, with that of its members.

    A support near 1 means that the same samples stay together whichever genes are drawn.

    See Also
    --------
    exprmap.tl.stability : Check whether groups survive resampling.
    exprmap.get.stability : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 7)
    >>> em.tl.stability(adata, "kmeans", n_resamples=10)
    >>> ax = em.pl.stability(adata)
    """
    key, entry = stored(adata, key, "stability")
    params, groups = entry["params"], get.stability(adata, key)
    members = get.stability(adata, key, part="items")
    shown, x, width = _group_axis(groups, column_title(adata, params["groupby"]))
    support = groups.set_index(groups["group"].astype(str))["support"][shown]
    members = members.assign(place=shown.get_indexer(members["group"].astype(str)))
    members = members[members["place"] >= 0]
    within = members.groupby("place")["support"]
    spread = (within.cumcount() + 0.5) / within.transform("size") - 0.5
    size = float(np.clip(60 / np.sqrt(max(len(members), 1)), 0.3, 6))
    noun, resampled = NOUNS[params["axis"]], NOUNS[OTHER[params["axis"]]]
    layers = [
        Bars(
            np.arange(len(shown)), support, color=np.where(support > 0.5, BLUE, MISSING), alpha=0.6
        ),
        legend_key("group", BLUE, "s", alpha=0.6),
        legend_key("weak group", MISSING, "s", alpha=0.6),
        Points(members["place"] + 0.6 * spread, members["support"], size, color=INK),
        legend_key(noun, INK, "."),
        Rule(y=0.5, linewidth=0.7, dash="dashed"),
    ]
    return Panel(
        layers,
        x,
        Scale("Support (mean Jaccard index)", (0, 1.03)),
        f"{params['n_resamples']:,} resamples of the {resampled}s: ARI {entry['ari']:.2f}",
        size=(width, 3.8),
        note=choice_note(params, "which inflates the support"),
    )


@plot
def associations(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw how strongly the groups follow each annotation, strongest first.

    Bars are coloured where the adjusted p-value is at most 0.05.

    See Also
    --------
    exprmap.tl.associations : Measure which annotations the groups follow.
    exprmap.get.associations : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.kmeans(adata, 3)
    >>> em.tl.associations(adata, "kmeans", n_permutations=99)
    >>> ax = em.pl.associations(adata)
    """
    key, entry = stored(adata, key, "associations")
    everything = get.associations(adata, key)
    if everything.empty:
        raise ValueError("There is no annotation to draw. Add a sample sheet first.")
    table = everything[:_MAX_ANNOTATIONS]
    places, lengths = np.arange(len(table)), table["strength"].clip(lower=0)
    colors = np.where(table["p_adjusted"] <= ALPHA, BLUE, MISSING)
    bars = Bars(places, lengths, width=0.7, horizontal=True, color=colors)
    p_values = Text(
        lengths.fillna(0) + 0.012, places, p_labels(table["p_adjusted"]), color=MUTED, align="left"
    )
    groups = short(groups_phrase(adata, entry["params"]["groupby"]), 48)
    return Panel(
        [bars, p_values],
        Scale("Variance explained beyond chance", (0, 1.28), np.linspace(0, 1, 5), line=(0, 1)),
        row_axis(table["annotation"]),
        f"Annotations that go with {groups}{part_shown(len(table), len(everything), 'strongest')}",
        size=(5.6, 1.3 + 0.24 * len(table)),
        note=untested_note(table["note"]),
    )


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
    shade = 100 * table["share"] if label else minus_log10(table["p_adjusted"])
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
    tests = tests[tests["significant"]].assign(strength=lambda rows: minus_log10(rows["p_value"]))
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
