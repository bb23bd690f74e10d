"""How far groups can be believed: their purity, their support and what they follow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import stored
from exprmap._axis.items import NOUNS, OTHER
from exprmap.core.stats.significance import ALPHA
from exprmap.get.internal import (
    palette,
)
from exprmap.pl._chart import (
    ACCENT,
    BLUE,
    INK,
    MISSING,
    MUTED,
    Bars,
    Groups,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    group_colors,
    legend_key,
    row_axis,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    choice_note,
    column_title,
    groups_phrase,
    p_labels,
    part_shown,
    untested_note,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_BARS = 150
_MAX_TICKS = 30
_MAX_ANNOTATIONS = 40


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
    names = counts["label"].cat.categories
    colors = dict(zip(names, palette(len(names)), strict=True))
    if label in getattr(adata, axis):
        chosen = group_colors(adata, label, axis)
        colors = {name: chosen.get(name, color) for name, color in colors.items()}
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
