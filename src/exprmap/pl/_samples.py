"""A first look at the samples: their PCA, quality, missing values and fit to their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Mask, select, stored
from exprmap._axis.items import NOUNS
from exprmap._utils.checks import whole_number
from exprmap._utils.messages import counted
from exprmap.core.quality.residuals import blend
from exprmap.get.internal import pca_tables, stored_outliers
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    MUTED,
    ORANGE,
    PLAIN,
    SMALL,
    Bars,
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
    color_scale,
    dots,
    group_colors,
    item_names,
    plot,
    point_size,
    rings,
    row_axis,
    shape_keys,
    value_range,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_NAMED_IN_PCA = 24
_MAX_NAMED_ROWS, _MAX_FLAGS_NAMED = 40, 12
_QC_TITLES = {
    "total": "Reads",
    "detected": "Genes\ndetected",
    "top_share": "Share of\ntop genes",
    "missing": "Missing\nvalues",
    "median": "Median of\nlog values",
    "iqr": "IQR of\nlog values",
    "xist": "XIST\n(log2)",
    "y": "Y genes\n(log2)",
    "isolation": "Isolation\n(1 is usual)",
    "distance": "Distance from\nreplicates",
}
# The measures whose axis begins at 0, and how their ticks are written.
_QC_FORMATS: dict[str, Any] = {
    "total": "short",
    "detected": "short",
    "top_share": "percent",
    "missing": "percent",
    "distance": "plain",
    "isolation": "plain",
}
_MAX_SAMPLES_NAMED = 30
_VERDICT_COLORS = {
    "not judged": MISSING,
    "fits": PLAIN,
    "between classes": ORANGE,
    "unlike any class": INK,
    "another class": ACCENT,
}
_MAX_LABELS = 40
_MAX_NAMED_IN_A_ROW = 3
_GOLDEN_RATIO = 0.618


@plot
def pca(
    adata: AnnData,
    color: str | None = None,
    *,
    shape: str | None = None,
    components: Sequence[int] = (1, 2),
    names: bool | Sequence[str] | None = None,
    scree: bool = False,
    loadings: int = 0,
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw the samples on two principal components.

    It uses the layer and masks of :func:`exprmap.tl.pca_map` if that has run, and otherwise the
    2,000 most variable genes. Counts and unlogged values are normalised for the plot, unless
    ``layer`` names them.

    Parameters
    ----------
    color
        An annotation column, or the name of a gene.
    shape
        A column with up to ten classes, each of which gets its own marker.
    components
        The two components to draw, counted from 1.
    names
        Write these samples' names, or all if ``True``. By default all, for up to 24 samples.
    scree
        Add a panel with each component's share of the variance.
    loadings
        Add, for each of the two components, a panel with this many genes: those with the largest
        loadings.
    n_top
        Use this many of the most variable genes.
    title
        A heading.

    See Also
    --------
    exprmap.get.pca : The numbers behind this plot.
    exprmap.tl.pca_map : Map by principal components.
    exprmap.tl.variance_explained : Measure how much each annotation explains.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> ax = em.pl.pca(adata, "lineage", shape="sex")
    """
    loadings = whole_number("loadings", 10 if loadings is True else loadings or 0, minimum=0)
    if ax is not None and (scree or loadings):
        raise ValueError("`scree` and `loadings` need a figure of their own, so leave out `ax`.")
    tables = pca_tables(adata, color, shape, components, n_top, layer, mask_obs, mask_var)
    points = tables["samples"]
    scale = None if color is None else color_scale(adata, color, "obs", points["value"])
    named = item_names(
        adata, "obs", points, len(points) <= _MAX_NAMED_IN_PCA if names is None else names
    )
    x, y = (
        Scale(
            f"PC{k} ({points[share].iloc[0]:.0%} of the variance)",
            margin=0.12 if len(named.text) else 0.06,
        )
        for k, share in zip(components, ("x_share", "y_share"), strict=True)
    )
    below = [_scree(tables["scree"], components)] if scree else []
    if loadings:
        weights = tables["loadings"].groupby("component", sort=False)
        below += [_loadings(genes[:loadings], component) for component, genes in weights]
    return Panel(
        [
            *shape_keys(adata, points, shape),
            dots(points, scale, 1.5 * point_size(len(points))),
            named,
        ],
        x,
        y,
        short(title or "", 90),
        size=(7.4, 4.4) if below else (6.2, 4.6),
        note=points.attrs["caveat"],
        equal=True,
        below=[replace(panel, size=(2.5, max(1.7, 0.7 + 0.14 * loadings))) for panel in below],
    )


def _scree(table: pd.DataFrame, drawn: Sequence[int]) -> Panel:
    fills = np.where(table["component"].isin(drawn), PLAIN, MISSING)
    return Panel(
        [Bars(table["component"], table["share"], color=fills)],
        Scale("Component", (0.4, len(table) + 0.6), format="whole", n_ticks=10),
        Scale("Variance", (0, 1.05 * table["share"].max()), format="percent", n_ticks=4),
    )


def _loadings(genes: pd.DataFrame, component: object) -> Panel:
    genes = genes.sort_values("loading", ascending=False)
    bars = Bars(np.arange(len(genes)), genes["loading"], width=0.7, horizontal=True)
    return Panel(
        [bars, Rule(x=0, color=INK, linewidth=0.6)],
        Scale(f"Loading on PC{component}", n_ticks=3),
        row_axis(genes["symbol"], 20, size=SMALL, italic=True, line=False),
    )


@plot
def sample_qc(adata: AnnData, key: str | None = None, *, mixtures: bool = False) -> Grid:
    """Draw each sample's measures from :func:`exprmap.tl.sample_qc`, and ring the flagged.

    Parameters
    ----------
    mixtures
        Draw the evidence for each mixture instead: how far the markers of both groups are off in
        the sample, beside the curve that its share of the other group predicts.

    See Also
    --------
    exprmap.tl.sample_qc : Check the quality of each sample.
    exprmap.get.sample_qc : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()[:30].copy()
    >>> em.tl.sample_qc(adata, "tissue")
    >>> fig = em.pl.sample_qc(adata)
    """
    key, entry = stored(adata, key, "sample_qc", allow_subset=True)
    if mixtures:
        return _mixtures(adata, key)
    label, table = entry["params"].get("label"), get.sample_qc(adata, key)
    worst = table["name"][table["flag"]][:_MAX_FLAGS_NAMED]
    place = pd.Series(range(adata.n_obs), adata.obs_names).groupby(level=0).first()
    table = table.assign(place=table["name"].map(place))
    table = table.sort_values(["label", "place"], ignore_index=True)
    # Size factors have made the distributions of counts alike.
    idle = ("median", "iqr") if entry["params"]["kind"] == "counts" else ()
    shown = [
        name for name in table.filter(_QC_TITLES) if name not in idle and table[name].nunique() > 1
    ]
    shown = shown or ["distance"]
    n, is_named, flagged = len(table), len(table) <= _MAX_NAMED_ROWS, table["flag"].to_numpy()
    margin, size = max(0.6, 0.02 * n), 24 if is_named else point_size(n) / 2
    y = Scale(counted(n, "sample"), (n - 1 + margin, -margin), ())
    if is_named:
        y = row_axis(table["name"], 28, limits=y.limits, stressed=np.flatnonzero(flagged).tolist())
    points = pd.DataFrame({"name": table["name"], "y": table.index, "value": table["label"]})
    scale = color_scale(adata, label, "obs", table["label"]) if label else None
    panels: list[Panel] = []
    for name in shown:
        values, is_last = table[name].astype(float), name == shown[-1]
        layers: list[Layer] = (
            [Rule(y=table.index, color="#eeeeee", linewidth=0.6)] if is_named else []
        )
        if name not in ("xist", "y"):
            layers.append(Rule(x=values[~table["failed"]].median(), linewidth=0.6, dash="dotted"))
        points = points.assign(x=values)
        layers.append(dots(points, scale, size, edge="none"))
        if flagged.any():
            layers.append(rings(points[flagged], size / 2, "Flagged"))
        if is_last and not is_named:
            named = points[points["name"].isin(worst) & np.isfinite(values)]
            layers.append(Names(named["x"], named["y"], named["name"], names=named["name"]))
        top = value_range(values)[1] or 1
        limits = (-0.06 * top, 1.1 * top) if name in _QC_FORMATS else None
        x = Scale(limits=limits, format=_QC_FORMATS.get(name, "plain"), n_ticks=3, margin=0.12)
        title = _QC_TITLES[name] if label else _QC_TITLES[name].replace("replicates", "the others")
        panel = Panel(
            layers,
            x,
            replace(y, title="", stressed=()) if panels else y,
            title,
            title_size=8.5,
            title_style="center",
        )
        panels.append(panel if is_last else replace(panel, legend_at=None))
    height = 1.0 + 0.19 * n if is_named else 4.8
    return Grid(panels, len(shown), (1.15 + 2.3 / len(shown), height), share_y=True)


def _mixtures(adata: AnnData, key: str) -> Grid:
    markers = get.sample_qc(adata, key, part="genes").dropna(subset="of_partner")
    if markers.empty:
        raise ValueError("No sample was found to be a mixture.")
    shares, panels = get.sample_qc(adata, key).set_index("name")["mixture_share"], []
    for name, genes in markers.groupby("name", sort=False):
        x, y, top = genes["of_partner"], genes["log2_fold"], genes.nlargest(4, "of_partner")
        folds = np.linspace(min(x.min(), 0), x.max())
        layers = [
            Rule(y=0, linewidth=0.6, dash="dotted"),
            Lines([np.c_[folds, blend(folds, shares[name])]], color=ACCENT),
            Points(x, y, size=14),
            Names(top["of_partner"], top["log2_fold"], top["symbol"], if_room=True),
        ]
        scales = Scale("In the other group (log2 fold)"), Scale("In the sample (log2 fold)")
        panels.append(Panel(layers, *scales, f"{name}: {shares[name]:.0%} of the other group"))
    return Grid(panels, min(len(panels), 3), (3.6, 3.0), wraps=True)


@plot
def missing(adata: AnnData, color: str | None = None, *, layer: str | None = None) -> Grid:
    """Draw the share of missing values in each sample, and in weak and strong genes.

    If weak genes are missing more often, as is usual in proteomics, a missing value probably means
    a low one. Run ``pp.normalize`` first, which turns codes such as 0 into missing values.

    Parameters
    ----------
    color
        The column by whose classes the samples are ordered and coloured.
    layer
        The layer with the log values.

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.
    exprmap.tl.contrasts : Test genes for differential expression.

    Examples
    --------
    The bundled data is complete, so the example first removes its lowest values.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata = adata[::8].copy()
    >>> adata.X[adata.X < 6] = float("nan")
    >>> fig = em.pl.missing(adata, "tissue")
    """
    items = select(adata, layer=layer)
    shares, sums, counts = np.empty(len(items)), np.zeros(adata.n_vars), np.zeros(adata.n_vars)
    for rows, values in items.blocks():
        shares[rows] = np.isnan(values).mean(axis=1)
        sums, counts = sums + np.nansum(values, axis=0), counts + np.sum(~np.isnan(values), axis=0)

    classes = items.labels(color) if color else pd.Categorical(np.zeros(len(items)))
    order, places = np.argsort(classes.codes, kind="stable"), np.arange(len(items))
    scale = Groups(group_colors(adata, color, "obs"), short(color)) if color else None
    bars = Bars(places, shares[order], color=classes[order] if color else MUTED, scale=scale)
    names = [short(name, 18) for name in items.names[order]]
    x = Scale(ticks=places, labels=names, angle=90, size=7)
    x = x if len(items) <= _MAX_SAMPLES_NAMED else Scale("Samples", ticks=())
    y = Scale("Missing", None if shares.any() else (0, 1), format="percent")

    genes = pd.DataFrame({"level": sums, "share": 1 - counts / len(items)})[counts > 0]
    genes["level"] /= counts[counts > 0]
    bins = genes.groupby(np.ceil(20 * genes["level"].rank(pct=True))).mean()
    by_level = Points(bins["level"], bins["share"])
    panels = [
        Panel([bars], x, y, "In each sample" if shares.any() else "No value is missing"),
        Panel([by_level], Scale("Mean of the values present"), y, "In genes of each level"),
    ]
    return Grid(panels, 2, (3.8, 3.4))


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
    key, entry = stored_outliers(adata, key)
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
    colors = {name: color for name, color in _VERDICT_COLORS.items() if (verdicts == name).any()}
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
