"""Groups and clusters: how they came about, how far they can be believed, and what they follow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, stored
from exprmap._axis.items import NOUNS, OTHER
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, distance_name
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    ACCENT,
    BLUE,
    HIDDEN,
    INK,
    MISSING,
    MUTED,
    ORANGE,
    SMALL,
    Areas,
    Bars,
    Cells,
    Gradient,
    Grid,
    Groups,
    Layer,
    Lines,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._parts import (
    boxes,
    choice_note,
    column_title,
    curve,
    distinct_colors,
    dots,
    group_colors,
    groups_phrase,
    ink_on,
    legend_key,
    map_panel,
    map_title,
    minus_log10,
    p_labels,
    part_shown,
    plot,
    point_size,
    rings,
    row_axis,
    steps,
    text_width,
    trimmed,
    untested_note,
    value_range,
    verdict,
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
_MAX_NAMED_LEAVES = 60
# Across a tanglegram: where each tree's root and leaves are, and where its strip of colours ends.
_ROOT, _LEAVES, _STRIP = 1.0, 0.36, 0.32
_TREE_CAVEAT = "so its branches prove nothing"
_METHODS = {
    "dbscan": "DBSCAN",
    "hierarchical": "Hierarchical",
    "kmeans": "K-means",
    "mixture": "Gaussian mixture",
}
_SPACES = {"expression": "In expression space", "map": "On the map"}
# As a share of the plot's width.
_MIN_TICK_GAP = 0.07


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
    cells: pd.DataFrame,
    rows: Sequence[Any],
    columns: Sequence[Any],
    scale: Gradient,
    titles: tuple[str, str],
    widen: float = 1,
) -> tuple[Panel, float]:
    """Describe a heat map of each ``shade`` at ``x`` and ``y``. Also give a font size."""
    values = np.full((len(rows), len(columns)), np.nan)
    values[cells["y"], cells["x"]] = cells["shade"]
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
    shades = Cells(
        x.ticks,
        y.ticks,
        color=values,
        scale=scale,
        edge="white",
        linewidth=0.6 if across > 0.07 else 0,
    )
    x = replace(x, limits=(-0.5, len(columns) - 0.5), angle=90 if is_upright else 0)
    y = replace(y, limits=(len(rows) - 0.5, -0.5))
    return Panel([shades], x, y, size=size), min(y.size, 36 * across / widen)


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
    cells = table.assign(x=groups.codes, y=labels.codes, shade=shade)[is_drawn]
    titles = column_title(adata, params["groupby"]), label or "Gene set"
    widen = max(1, (len(str(table["overlap"].max())) + 1) / 3)
    panel, font = _cell_grid(cells, labels.categories, groups.categories, scale, titles, widen)
    counts = Text(
        cells["x"],
        cells["y"],
        cells["overlap"].astype(str) + np.where(cells["significant"], "*", ""),
        font * (1.25 if panel.layers[0].color.size <= _FEW_CELLS else 0.87),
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
    tests = tests[tests["significant"]]
    if by_cutoff or tests.empty:
        place, columns = ["cutoff"], get.robustness(adata, key)
        names = [f"{row.cutoff:g} ({row.n_genes:,})" for row in columns.itertuples()]
        caption = "Cut-off (genes kept)"
    else:
        place = ["cutoff", "group"]
        columns = tests.sort_values("p_value").drop_duplicates(place).sort_values(["label", *place])
        names = [f"{row.cutoff:g}: {row.group}" for row in columns.itertuples()]
        caption = "Cut-off: cluster"
    cells = tests.assign(
        x=columns.set_index(place).index.get_indexer(tests.set_index(place).index),
        y=tests["label"].cat.codes,
        shade=minus_log10(tests["p_value"]),
    )
    scale, params = _blues(np.max([3, *cells["shade"]]), "-log₁₀ p"), entry["params"]
    panel, _ = _cell_grid(
        cells, tests["label"].cat.categories, names, scale, (caption, params["label"])
    )
    if len(names) > _MAX_NAMED_CLUSTERS:
        caption = f"The {len(names):,} enriched clusters of all cut-offs"
        panel = replace(panel, x=replace(panel.x, title=caption, ticks=(), labels=None))
    return replace(
        panel,
        title="Enrichment by filter cut-off",
        note=f"Blank: adjusted p above {params['alpha']:g}.",
        note_color=ACCENT if tests.empty else MUTED,
    )


@plot
def dendrogram(
    adata: AnnData,
    color: str | None = None,
    *,
    space: str = "expression",
    key: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw one tree of :func:`exprmap.tl.hierarchical`, over a strip of colours.

    Parameters
    ----------
    color
        The annotation in the strip; by default, the tree's own clusters.
    space
        ``"expression"`` or ``"map"``.

    See Also
    --------
    exprmap.tl.hierarchical : Cluster hierarchically.
    exprmap.get.dendrogram : The numbers behind this plot.
    exprmap.pl.tanglegram : Draw two trees face to face.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.hierarchical(adata, 7)
    >>> ax = em.pl.dendrogram(adata, "tissue")
    """
    key, entry = stored(adata, key, "hierarchical")
    params = entry["params"]
    suffix = "_map" if one_of("space", space, ("expression", "map")) == "map" else ""
    lines = _lines(get.dendrogram(adata, key), space)
    color = color or key + suffix
    leaves = get.tanglegram(adata, color, key=key).sort_values(f"position{suffix}")
    top, places = lines[..., 1].max() or 1, leaves[f"position{suffix}"].to_numpy()
    strip = boxes(places - 0.5, -0.06 * top, places + 0.5, -0.01 * top)
    x = Scale("", (0, len(leaves) + 1), (), line=False, tick_marks=False)
    if len(leaves) <= _MAX_NAMED_LEAVES:
        names = leaves["name"]
        if params["axis"] == "var":
            names = names.map(dict(zip(adata.var_names, gene_labels(adata), strict=True)))
        x = replace(x, ticks=places, labels=[short(name, 24) for name in names], angle=90, size=7)
    where = "on the map" if suffix else "in expression space"
    unit = "map units" if suffix else distance_name(params["metric"])
    return Panel(
        [_tree(lines), _strip(strip, leaves, _leaf_scale(adata, color, params["axis"], leaves))],
        x,
        Scale(f"Height ({unit})", (-0.06 * top, 1.02 * top), line=(0, top)),
        f"{params['linkage'].capitalize()} linkage {where}",
        size=(8.4, 4.4),
        note=choice_note(params, _TREE_CAVEAT),
    )


@plot
def tanglegram(
    adata: AnnData, color: str | None = None, *, key: str | None = None, ax: Axes | None = None
) -> Panel:
    """Draw the tree of the expression values and the tree of the map face to face.

    A line links each sample's places in the two trees. Few crossings mean that the trees agree.

    Parameters
    ----------
    color
        The annotation that colours the links; by default, the clusters in expression space.

    See Also
    --------
    exprmap.tl.hierarchical : Cluster hierarchically.
    exprmap.get.tanglegram : The numbers behind this plot.
    exprmap.pl.dendrogram : Draw the tree.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.hierarchical(adata, 7, basis="pca_map")
    >>> ax = em.pl.tanglegram(adata, "tissue")
    """
    key, entry = stored(adata, key, "hierarchical")
    params, color = entry["params"], color or key
    leaves, lines = get.tanglegram(adata, color, key=key), get.dendrogram(adata, key)
    scale, n = _leaf_scale(adata, color, params["axis"], leaves), len(leaves)
    layers: list[Layer] = []
    for side, space, position in ((-1, "expression", "position"), (1, "map", "position_map")):
        tree, places = _lines(lines, space)[..., ::-1], leaves[position]
        tree[..., 0] = side * np.interp(tree[..., 0], [0, tree[..., 0].max()], [_LEAVES, _ROOT])
        strip = boxes(side * _STRIP, places - 0.5, side * _LEAVES, places + 0.5)
        layers += [_tree(tree), _strip(strip, leaves, scale)]
    headings = ["Expression space", f"Map ({short(map_title(adata, params['basis']), 24)})"]
    along = np.linspace(0, 1, 24)
    left, right = leaves[["position"]].to_numpy(), leaves[["position_map"]].to_numpy()
    heights = left + (right - left) * along**2 * (3 - 2 * along)
    links = np.stack(np.broadcast_arrays(_STRIP * (2 * along - 1), heights), axis=-1)
    width = float(np.clip(300 / n, 0.2, 1.4))
    layers += [
        Text([-0.68, 0.68], -0.028 * n, headings, 9),
        Lines(links, color=leaves["value"], scale=scale, alpha=0.7, linewidth=width),
    ]
    return Panel(
        layers,
        replace(HIDDEN, limits=(-1.01, 1.01)),
        replace(HIDDEN, limits=(n + 1, -0.05 * n)),
        f"Cophenetic correlation {entry['cophenetic_correlation']:.2f}",
        size=(8, float(np.clip(2 + n / 25, 4, 7.5))),
        note=choice_note(params, _TREE_CAVEAT),
        title_style="center",
    )


def _lines(table: pd.DataFrame, space: str) -> np.ndarray:
    ends = table.loc[table["space"] == space, ["position", "height", "position_end", "height_end"]]
    if ends.empty:
        raise ValueError(
            "There is no tree on a map. Make a map, then run tl.hierarchical with that `basis`."
        )
    return ends.to_numpy(copy=True).reshape(-1, 2, 2)


def _tree(lines: np.ndarray) -> Lines:
    many = len(lines) > 3 * _MAX_NAMED_LEAVES
    return Lines(lines, color=MUTED if many else INK, linewidth=0.45 if many else 0.8)


def _strip(cells: np.ndarray, leaves: pd.DataFrame, scale: Groups) -> Areas:
    return Areas(cells, color=leaves["value"], scale=scale, edge="face", linewidth=0.2)


def _leaf_scale(adata: AnnData, color: str, axis: Axis, leaves: pd.DataFrame) -> Groups:
    """List the groups in the order in which the tree has them."""
    places = pd.Series(np.arange(len(leaves))).groupby(leaves["value"].array, observed=True)
    known = group_colors(adata, color, axis)
    colors = {group: known[group] for group in places.median().sort_values().index}
    return Groups(colors, column_title(adata, color))


@plot
def dbscan_search(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw the silhouette and the unassigned share against DBSCAN's radius.

    The silhouette is high when the clusters are well separated. The numbers along the top count the
    clusters.

    See Also
    --------
    exprmap.tl.dbscan : Find the clusters on a map.
    exprmap.get.dbscan_search : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.dbscan(adata, "pca_map", n_null=0)
    >>> ax = em.pl.dbscan_search(adata)
    """
    key, entry = stored(adata, key, "dbscan")
    search = get.dbscan_search(adata, key)
    limit = entry["params"]["max_unassigned"]
    eps, low = search["eps"].to_numpy(), np.nanmin([0, *search["silhouette"]]) - 0.02
    # Each run of radii that are not eligible is shaded up to the next radius.
    changes = np.flatnonzero(np.diff(np.concatenate([[True], search["valid"], [True]])))
    starts, stops = eps[np.minimum(changes, len(eps) - 1)].reshape(-1, 2).T
    layers = [
        *curve(*steps(eps, search["silhouette"]), BLUE, label="Mean silhouette"),
        *curve(*steps(eps, search["unassigned"]), ORANGE, label="Unassigned"),
        Rule(y=limit, color=ORANGE, linewidth=1, dash="dotted", label=f"Limit, {limit:.0%}"),
        Areas(boxes(starts, low, stops, 1.02), color=MUTED, alpha=0.09, label="Not eligible"),
    ]
    if search["chosen"].any():
        layers += [
            Rule(x=entry["eps"], color=ACCENT, linewidth=1, label=f"eps = {entry['eps']:.3g}"),
            Points([entry["eps"]], [entry["silhouette"]], 25, color=ACCENT),
        ]
    return Panel(
        layers,
        Scale("eps (map units)", format="log" if len(eps) else "plain", margin=0),
        Scale("Silhouette, or share unassigned", (low, 1.02)),
        f"DBSCAN: {verdict(entry)}",
        note=entry["p_value_note"].replace("`", ""),
        top=_cluster_counts(search) if len(eps) else None,
    )


def _cluster_counts(search: pd.DataFrame) -> Scale:
    """Mark each number of clusters at its best radius, as far as there is room."""
    eligible = search[search["valid"] | search["chosen"]]
    best = eligible.sort_values(["chosen", "silhouette"], ascending=False).drop_duplicates(
        "n_clusters"
    )
    gap = _MIN_TICK_GAP * np.ptp(np.log(search["eps"].to_numpy()))
    ticks: dict[float, str] = {}
    for eps, count in zip(best["eps"], best["n_clusters"], strict=True):
        if all(abs(np.log(eps / other)) > gap for other in ticks):
            ticks[eps] = str(count)
    return Scale("Clusters", ticks=list(ticks), labels=list(ticks.values()))


@plot
def davies_bouldin(adata: AnnData, key: str | None = None) -> Grid:
    """Draw each method's Davies-Bouldin index against the number of clusters.

    The index is low when clusters are compact and far apart. It is shown both for the expression
    values and for the map.

    See Also
    --------
    exprmap.tl.compare_clusterings : Compare four clustering methods.
    exprmap.get.clusterings : The numbers behind this plot.
    exprmap.pl.clusterings : Draw each clustering on the map.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.compare_clusterings(adata, "tissue", basis="pca_map", methods="hierarchical")
    >>> fig = em.pl.davies_bouldin(adata)
    """
    summary, curves = (get.clusterings(adata, key, part=part) for part in ("summary", "curves"))
    colors = distinct_colors(_METHODS)
    top = 1.05 * value_range(curves["davies_bouldin"])[1] or 1
    panels: list[Panel] = []
    for space, title in _SPACES.items():
        layers: list[Layer] = []
        for row in summary[summary["space"] == space].itertuples():
            line = curves[(curves["space"] == space) & (curves["method"] == row.method)]
            color, name = colors[row.method], f"{_METHODS[row.method]}: {row.n_clusters or 'none'}"
            layers += curve(line["n_clusters"], line["davies_bouldin"], color, dots=9, label=name)
            if row.n_clusters:
                chosen = pd.DataFrame({"x": [row.n_clusters], "y": row.davies_bouldin})
                layers.append(rings(chosen, 9, color=color))
        x = Scale("Number of clusters", format="whole")
        y = Scale("" if panels else "Davies-Bouldin index (lower is better)", (0, top))
        panels.append(Panel(layers, x, y, title, legend_at="inside"))
    return Grid(panels, 2, (3.7, 3.6), share_x=True, share_y=True)


@plot
def clusterings(adata: AnnData, key: str | None = None) -> Grid:
    """Draw the map once for each clustering of :func:`exprmap.tl.compare_clusterings`.

    See Also
    --------
    exprmap.tl.compare_clusterings : Compare four clustering methods.
    exprmap.get.clusterings : The numbers behind this plot.
    exprmap.pl.davies_bouldin : Draw the score of each number of clusters.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.compare_clusterings(adata, "tissue", basis="pca_map", methods="hierarchical")
    >>> fig = em.pl.clusterings(adata)
    """
    key, entry = stored(adata, key, "compare_clusterings")
    basis, axis = entry["params"]["basis"], entry["params"]["axis"]
    summary = get.clusterings(adata, key)
    tables = [get.map(adata, basis, column, axis=axis) for column in summary["column"]]
    # Items that a mask left out are in no clustering.
    clustered = np.any([table["value"].notna() for table in tables], axis=0)
    panels: list[Panel] = []
    for row, table in zip(summary.itertuples(), tables, strict=True):
        points = table[clustered] if clustered.any() else table
        scale = Groups(group_colors(adata, row.column, axis), legend=False)
        found = counted(row.n_clusters, "cluster") if row.n_clusters else "no clusters"
        score = f", ARI {row.ari:.2f}" if row.n_clusters and "ari" in summary else ""
        layers = [dots(points, scale, 0.7 * point_size(len(points)))]
        title = f"{_METHODS[row.method]}\n{found}{score}"
        panel = map_panel(adata, basis, axis, layers, title, title_size=8.5)
        space = "" if len(panels) % (len(summary) // 2) else _SPACES[row.space]
        panels.append(replace(panel, x=replace(panel.x, title=""), y=replace(panel.y, title=space)))
    return Grid(panels, len(summary) // 2, (2.5, 2.7))
