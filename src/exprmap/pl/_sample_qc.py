"""The measures of quality control, side by side."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import stored
from exprmap._utils.messages import counted
from exprmap.core.quality.mixtures import blend
from exprmap.pl._chart import (
    ACCENT,
    Grid,
    Layer,
    Lines,
    Names,
    Panel,
    Points,
    Rule,
    Scale,
)
from exprmap.pl._common.maps import (
    dots,
    point_size,
)
from exprmap.pl._common.parts import (
    color_scale,
    rings,
    row_axis,
    value_range,
)
from exprmap.pl._common.plot import plot

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_NAMED, _MAX_FLAGS_NAMED = 40, 12
_TITLES = {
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
_FORMATS: dict[str, Any] = {
    "total": "short",
    "detected": "short",
    "top_share": "percent",
    "missing": "percent",
    "distance": "plain",
    "isolation": "plain",
}


@plot
def sample_qc(adata: AnnData, key: str | None = None, *, mixtures: bool = False) -> Grid:
    """Draw each sample's measures from :func:`exprmap.tl.sample_qc`, and ring the flagged.

    Parameters
    ----------
    {adata}
    {key}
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
        name for name in table.filter(_TITLES) if name not in idle and table[name].nunique() > 1
    ]
    shown = shown or ["distance"]
    n, is_named, flagged = len(table), len(table) <= _MAX_NAMED, table["flag"].to_numpy()
    margin, size = max(0.6, 0.02 * n), 24 if is_named else point_size(n) / 2
    y = Scale(counted(n, "sample"), (n - 1 + margin, -margin), ())
    if is_named:
        y = row_axis(table["name"], 28, limits=y.limits, stressed=flagged)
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
        limits = (-0.06 * top, 1.1 * top) if name in _FORMATS else None
        x = Scale(limits=limits, format=_FORMATS.get(name, "plain"), n_ticks=3, margin=0.12)
        title = _TITLES[name] if label else _TITLES[name].replace("replicates", "the others")
        panel = Panel(
            layers,
            x,
            replace(y, title="") if panels else y,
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
