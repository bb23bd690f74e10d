"""The design and its effects: on the variance, on single genes, and on survival."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import as_labels, select, stored
from exprmap._lookup.annotations import annotation
from exprmap._utils.checks import whole_number
from exprmap.core.stats.significance import ALPHA
from exprmap.pl._chart import (
    ACCENT,
    BLUE,
    INK,
    MISSING,
    MUTED,
    PLAIN,
    SMALL,
    Areas,
    Bars,
    Cells,
    Gradient,
    Grid,
    Groups,
    Layer,
    Lines,
    Names,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._parts import (
    band,
    color_scale,
    color_title,
    column_title,
    group_colors,
    ink_on,
    legend_key,
    minus_log10,
    p_labels,
    part_shown,
    plot,
    row_axis,
    segments,
    steps,
    text_width,
    untested_note,
    value_range,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_DESIGN_PANELS = 4
_MAX_LEVELS_NAMED = 24
_CELL_SIZE = 0.3
_IN_DESIGN, _GIVEN = "#a9cbe6", "#1f6aa5"
_MAX_NAMED = 40
_MAX_MARKER_PANELS = 30
# More intervals would hide the curves.
_MAX_WITH_INTERVALS = 3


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
    roles = shown["role"].where(~is_confounder, "confounder").drop(labels[0])[:_MAX_DESIGN_PANELS]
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
    is_named = counts.shape[1] <= _MAX_LEVELS_NAMED
    names = [short(name, 18) for name in counts.columns] if is_named else []
    layers, x = _number_table(counts.to_numpy(), names, scale, least=1 if is_named else np.inf)
    x = replace(x, angle=90 if len(names) > 1 and max(map(len, names)) > 3 else 0)
    return Panel(layers, x, y, title, title_size=8.5, title_style="center")


def _number_table(
    values: np.ndarray,
    names: list[str],
    scale: Gradient,
    *,
    least: float,
    digits: int = 0,
    gap: float = 0.5,
) -> tuple[list[Layer], Scale]:
    """Shade a matrix, and write the values from ``least`` upwards. Also return the x axis."""
    down, across = (np.arange(length) for length in values.shape)
    row, column = np.nonzero(values >= least)
    shown = values[row, column]
    layers = [
        Cells(across, down, color=values, scale=scale, edge="white", linewidth=gap),
        Text(column, row, [f"{value:.{digits}f}" for value in shown], color=ink_on(scale, shown)),
    ]
    limits = (-0.5, len(across) - 0.5)
    return layers, Scale("", limits, across[: len(names)], names, line=False, tick_marks=False)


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
    ratios = components.groupby("component")["variance_ratio"].first()
    names = [f"PC{k}\n{ratio:.0%}" for k, ratio in ratios.items()]
    layers, x = _number_table(values, names, scale, least=0.1, digits=2, gap=1)
    return Panel(layers, x, replace(y, line=False), "Adjusted R² with components")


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


@plot
def volcano(
    adata: AnnData,
    key: str | None = None,
    *,
    contrast: str | None = None,
    n_top: int = 12,
    ax: Axes | None = None,
) -> Panel:
    """Draw each gene's fold change against its p-value, as a volcano plot.

    Genes are coloured if they pass a false discovery rate of 5%.

    Parameters
    ----------
    contrast
        The name of the contrast; by default the first.
    n_top
        The number of leading genes to name.

    See Also
    --------
    exprmap.tl.contrasts : Test genes for differential expression.
    exprmap.get.contrasts : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.contrasts(adata, ["tissue", "liver", "kidney"])
    >>> ax = em.pl.volcano(adata)
    """
    summary = get.contrasts(adata, key, contrast=contrast, part="summary").iloc[0]
    table = get.contrasts(adata, key, contrast=summary["contrast"])
    x = table["log2_fold_change"]
    y = minus_log10(table["p_value"])
    up, down = f"Up ({summary['n_up']:,})", f"Down ({summary['n_down']:,})"
    passes = table["p_adjusted"] <= ALPHA
    scale = Groups({up: ACCENT, down: BLUE}, f"Adjusted p ≤ {ALPHA:g}")
    leading = get.contrasts(adata, key, contrast=summary["contrast"], n_top=n_top)["gene"]
    best = table["gene"].isin(leading)
    layers = [
        Rule(x=0, dash="dotted"),
        Points(x[~passes], y[~passes], 4, color=MISSING),
        Points(x[passes], y[passes], 6, color=np.where(x[passes] > 0, up, down), scale=scale),
        Names(x[best], y[best], [short(name, 16) for name in table["symbol"][best]], if_room=True),
    ]
    title = "Difference in log₂ fold change" if summary["minus"] else "log₂ fold change"
    title += "" if summary["level"] else f" for each unit of {short(summary['column'])}"
    y_scale = Scale("-log₁₀ p")
    return Panel(layers, Scale(title), y_scale, short(summary["contrast"], 60), items="var")


@plot
def markers(
    adata: AnnData,
    key: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    n_top: int | None = None,
) -> Grid:
    """Draw each group's best markers as bars of fold change, with their AUC.

    Where there are p-values, a gene that misses a false discovery rate of 5% has a hollow bar.

    Parameters
    ----------
    groups
        The groups to draw; by default the 30 largest.
    n_top
        The number of genes for each group; by default from 5 to 15, as room allows.

    See Also
    --------
    exprmap.tl.markers : Find the genes that mark each group.
    exprmap.get.markers : The numbers behind this plot.
    exprmap.pl.heatmap : Draw a heat map of genes.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.markers(adata, "tissue")
    >>> fig = em.pl.markers(adata, n_top=5)
    """
    key, entry = stored(adata, key, "markers")
    groupby, sizes = entry["params"]["groupby"], entry["groups"].set_index("group")["size"]
    shown = sizes.nlargest(_MAX_MARKER_PANELS).index if groups is None else np.atleast_1d(groups)
    usual = 15 if len(shown) <= 4 else 10 if len(shown) <= 12 else 5
    n_top = min(usual, entry["params"]["n_top"]) if n_top is None else whole_number("n_top", n_top)
    table = get.markers(adata, key, groups=list(shown), n_top=n_top)
    parts = list(table.groupby("group", observed=True))
    colors = group_colors(adata, groupby, "obs") if groupby in adata.obs else {}

    n_columns = len(parts) if len(parts) <= 3 else min(4, int(np.ceil(np.sqrt(len(parts)))))
    n_rows = -(-len(parts) // n_columns)
    width = 1.5 + 0.06 * min(table["symbol"].str.len().max(), 24)
    height = 0.14 * n_top + 0.4 + 0.7 / n_rows
    low, high = value_range([0, *table["log2_fold_change"]])
    span = high - low or 1
    # The AUCs stand in a column to the right of the bars.
    x = Scale(limits=(low, high + 0.32 * span), n_ticks=4, line=(low, high + 0.05 * span))
    weak, panels = table["p_adjusted"] > ALPHA, []
    for group, genes in parts:
        places, color = np.arange(len(genes)), colors.get(group, MUTED)
        fills = np.where(weak[genes.index], "white", color)
        bars = Bars(
            places,
            genes["log2_fold_change"],
            width=0.68,
            horizontal=True,
            color=fills,
            edge=color,
            linewidth=0.7,
        )
        texts = ["" if np.isnan(auc) else f"{auc:.2f}" for auc in genes["auc"]]
        aucs = Text(high + 0.3 * span, places, texts, 6.5, color=MUTED, align="right")
        y = row_axis(genes["symbol"], 24, limits=(n_top - 0.4, -0.6), size=SMALL, italic=True)
        title = f"{short(group, 22)} (n = {sizes[group]:,})"
        panels.append(Panel([bars, aucs], x, y, title, title_size=8.5))
    cut = part_shown(len(parts), len(sizes), "largest") if groups is None else ""
    hollow = f". Hollow: adjusted p > {ALPHA:g}" if weak.any() else ""
    return Grid(
        panels,
        n_columns,
        (max(width, 3.6 / n_columns), height),
        title=short(column_title(adata, key), 60) + cut,
        x_title=f"log₂ fold change against all other samples\nGrey: AUC{hollow}",
        share_x=True,
        wraps=True,
    )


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
