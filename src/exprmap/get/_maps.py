"""Maps and groupings, with what is drawn of them: colours, outlines and edges."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, as_labels, select, stored, stored_params
from exprmap._axis.items import GeneChoice
from exprmap._axis.selecting import mapped_items, warn_if_stale
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import gene_labels, item_labels, match_genes, symbol_column
from exprmap._utils.messages import listed, suggestion
from exprmap.core.embedding.hulls import hull_corners
from exprmap.core.groups import members
from exprmap.get._help import with_help

# Okabe and Ito's colours first, as they suit colour-blind readers. Grey is kept for "missing".
_FIRST_COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#5e3c99",
    "#8c6d31",
)
_MAX_COLORS = 240

# Ottosson's Oklab, in which distance follows perceived difference.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_OKLAB = np.array(
    [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
)


@with_help
def map(
    adata: AnnData, basis: str = "tsne", color: str | None = None, *, axis: Axis | None = None
) -> pd.DataFrame:
    """Return the points of a map.

    Parameters
    ----------
    color
        An annotation column, or a gene's id or symbol (a sample's name, on a gene map).

    Returns
    -------
    pandas.DataFrame
        A row for each mapped item: ``name``, ``x``, ``y``, and ``value`` if ``color`` is given.
        Genes that have symbols also get ``symbol``.
    """
    items, coords = mapped_items(adata, basis, axis)
    table = pd.DataFrame({"name": items.names, "x": coords[:, 0], "y": coords[:, 1]})
    if items.axis == "var" and symbol_column(adata):
        table["symbol"] = item_labels(items)
    return table if color is None else table.assign(value=annotation(items, color))


@with_help
def hulls(adata: AnnData, basis: str, groupby: str, *, axis: Axis | None = None) -> pd.DataFrame:
    """Return the corners of each group's convex hull on a map.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each corner, in drawing order: ``group``, ``name``, ``x``, ``y``.
    """
    items, coords = mapped_items(adata, basis, axis)
    labels = items.labels(select(adata, axis=items.axis, groupby=groupby).source)
    corners = [rows[hull_corners(coords[rows])] for rows in members(labels.codes).values()]
    rows = np.concatenate([np.empty(0, int), *corners])
    x, y = coords[rows].T
    return pd.DataFrame({"group": labels[rows], "name": items.names[rows], "x": x, "y": y})


@with_help
def colors(adata: AnnData, groupby: str, *, axis: Axis | None = None) -> pd.DataFrame:
    """Return each group's colour: from ``uns["<groupby>_colors"]``, or else the default.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each group: ``group`` and ``color``, as ``#rrggbb``.
    """
    items = select(adata, axis=axis, groupby=groupby)
    # Stored colours go by all of a column's categories, used or not.
    groups = as_labels(
        pd.Categorical(items.unmasked().column(items.source)).categories.to_numpy(object)
    )
    chosen = list(adata.uns.get(f"{items.source}_colors", ()))
    if len(chosen) >= len(groups):
        from matplotlib.colors import to_hex

        chosen = [to_hex(color) for color in chosen[: len(groups)]]
    else:
        chosen = palette(len(groups))
    table = pd.DataFrame({"group": np.asarray(groups, object), "color": chosen})
    return table.dropna().drop_duplicates("group", ignore_index=True)


@with_help
def map_caveat(adata: AnnData, basis: str = "tsne", *, axis: Axis | None = None) -> str:
    """Say if a map was made on genes that were chosen by label.

    Returns
    -------
    str
        The sentence that plots print under such a map; empty for any other map.
    """
    items = select(adata, axis=axis, basis=basis)
    # Our own maps know what they were made on, whatever genes have been dropped since.
    params = stored_params(adata, items.source)
    return caveat_on(GeneChoice.recorded_in(params) if params else items.gene_choice)


def caveat_on(
    choice: GeneChoice | None, consequence: str = "so it would separate even in noise"
) -> str:
    """Return the footnote for a view of values that have seen a label; otherwise nothing."""
    return choice.caveat(consequence) if choice else ""


@with_help
def sweep(
    adata: AnnData, key: str | None = None, *, groupby: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the scores of each setting of :func:`exprmap.tl.ssp` or :func:`exprmap.tl.sgi`.

    Parameters
    ----------
    groupby
        The groupings to score, on the stored maps; by default those given to the tool.

    Returns
    -------
    pandas.DataFrame
        A row for each grouping and setting, with ``chosen`` marking each grouping's best map.
    """
    key, entry = stored(adata, key, "ssp", "sgi", allow_subset=groupby is not None)
    if groupby is None:
        return entry.get("by_grouping", entry["sweep"]).reset_index(drop=True)
    from exprmap.core.embedding.hulls import score_sweep

    items, _ = mapped_items(adata, key, None)
    maps = np.hsplit(items.kept_array(key, "maps"), len(entry["sweep"]))
    tables = []
    for name in np.atleast_1d(groupby).tolist():
        codes = items.labels(select(adata, axis=items.axis, groupby=name).source).codes
        scores = score_sweep(maps, entry["sweep"], codes, entry["params"]["select_by"])
        tables.append(entry["sweep"].assign(**scores, groupby=name))
    return pd.concat(tables, ignore_index=True)


@with_help
def density(
    adata: AnnData, groupby: str = "dbscan", basis: str | None = None, *, axis: Axis | None = None
) -> pd.DataFrame:
    """Return smooth density contours around each group on a map.

    Parameters
    ----------
    groupby
        The column with the groups.
    basis
        The map; by default the one on which the groups were found, or ``"tsne"``.

    Returns
    -------
    pandas.DataFrame
        A row for each corner, in drawing order: ``group``, ``level`` (1, which encloses all
        members, to 4), ``piece`` (a number for each closed line), ``x`` and ``y``.
    """
    from exprmap.core.embedding.density import density_outlines, shading_bandwidth

    grouped = select(adata, axis=axis, groupby=groupby)
    basis = basis or stored_params(adata, grouped.source).get("basis") or "tsne"
    items, coords = mapped_items(adata, basis, grouped.axis)
    groups = items.labels(grouped.source)
    bandwidth = shading_bandwidth(coords[groups.codes >= 0])
    lines = [
        (code, level, line)
        for code, rows in members(groups.codes).items()
        for level, line in density_outlines(coords[rows], bandwidth)
    ]
    piece = np.repeat(np.arange(len(lines)), [len(line) for *_, line in lines])
    codes, levels = np.array([line[:2] for line in lines], int).reshape(-1, 2)[piece].T
    x, y = np.vstack([np.empty((0, 2)), *(line for *_, line in lines)]).T
    group = pd.Categorical.from_codes(codes, groups.categories)
    return pd.DataFrame({"group": group, "level": levels, "piece": piece + 1, "x": x, "y": y})


def palette(n: int) -> list[str]:
    """Return ``n`` colours; a shorter palette is the start of a longer one."""
    colors = _FIRST_COLORS if n <= len(_FIRST_COLORS) else _spread_colors()
    return [colors[k % len(colors)] for k in range(n)]


def _oklab(rgb: np.ndarray) -> np.ndarray:
    return np.cbrt((rgb / 255) ** 2.2 @ _TO_CONES.T) @ _TO_OKLAB.T


@cache
def _spread_colors() -> tuple[str, ...]:
    """Keep adding the printable colour that is farthest from all those chosen."""
    rgb = np.stack(np.meshgrid(*[np.arange(0, 256, 15)] * 3), axis=-1).reshape(-1, 3)
    lab = _oklab(rgb)
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    printable = (lab[:, 0] > 0.38) & (lab[:, 0] < 0.83) & (chroma > 0.06) & (chroma < 0.2)
    rgb, lab = rgb[printable], lab[printable]
    colors = list(_FIRST_COLORS)
    first = _oklab(np.array([list(bytes.fromhex(color[1:])) for color in colors]))
    distances = np.linalg.norm(lab[:, None] - first, axis=2).min(axis=1)
    while len(colors) < _MAX_COLORS:
        farthest = distances.argmax()
        colors.append("#" + bytes(rgb[farthest].tolist()).hex())
        distances = np.minimum(distances, np.linalg.norm(lab - lab[farthest], axis=1))
    return tuple(colors)


@with_help
def groups(adata: AnnData, groupby: str = "minigroup", *, axis: Axis | None = None) -> pd.DataFrame:
    """List the members of each group.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each item, sorted by group with the unassigned last: ``group``, ``name``.
    """
    items = select(adata, axis=axis, groupby=groupby)
    warn_if_stale(items)
    table = pd.DataFrame({"group": items.labels(items.source), "name": items.names})
    return table.sort_values("group", kind="stable", ignore_index=True)


@with_help
def edges(
    adata: AnnData,
    basis: str = "neighbor_map",
    *,
    groupby: str | None = None,
    names: str | Sequence[str] | None = None,
    axis: Axis | None = None,
) -> pd.DataFrame:
    """Return the line from each item to its nearest neighbour, on a map.

    Parameters
    ----------
    groupby
        The mini-groups; by default those for which the map was made.
    names
        Keep only the trees that hold these items. Genes may be named by ``var["symbol"]``.

    Returns
    -------
    pandas.DataFrame
        A row for each edge: ``source``, ``target``, ``group``, ``x``, ``y``, ``x_end``, ``y_end``,
        ``support`` (missing until :func:`exprmap.tl.stability` has run), and ``named``, the name
        by which the source was asked for.
    """
    wanted = [] if names is None else np.atleast_1d(names).astype(str).tolist()
    if axis is None and wanted and not adata.obs_names.isin(wanted).any():
        axis = "var" if {f"X_{basis}", f"X_gene_{basis}"} & set(adata.varm) else None
    items, coords = mapped_items(adata, basis, axis)
    if groupby is None:
        made_for = stored_params(adata, items.source).get("groupby")
        is_minigroups = stored_params(adata, made_for or "").get("tool") == "minigroups"
        groupby = made_for if made_for and is_minigroups else "minigroup"
    column = select(adata, axis=items.axis, groupby=groupby).source
    groupby, _ = stored(adata, column, "minigroups", allow_subset=True)

    source, target = items.pairs(f"{groupby}_neighbors").nonzero()
    support = np.full(len(source), np.nan)
    if len(source) and f"{groupby}_support" in getattr(adata, f"{items.axis}p"):
        support = np.asarray(items.pairs(f"{groupby}_support")[source, target]).ravel()
    labels, named = items.labels(groupby), asked_for(adata, items.axis, items.names, wanted)
    table = pd.DataFrame(
        {"source": items.names[source], "target": items.names[target], "group": labels[source]}
    )
    table[["x", "y", "x_end", "y_end"]] = np.hstack([coords[source], coords[target]])
    table = table.assign(support=support, named=pd.Categorical(named[source]))
    if wanted:
        table = table[table["group"].isin(labels[pd.notna(named)].dropna())]
    table = table.reset_index(drop=True)
    table.attrs.update(axis=items.axis, groupby=groupby)
    return table


def asked_for(
    adata: AnnData, axis: Axis, drawn: pd.Index | pd.Series, names: Sequence[str]
) -> np.ndarray:
    """Give each drawn item the name by which it was asked for. A symbol may name several probes."""
    asked = np.atleast_1d(names).tolist()
    meant = [[name] for name in asked]
    if axis == "var":
        meant = [adata.var_names[rows].tolist() for rows in match_genes(adata, asked)]
    on_map = set(drawn)
    if absent := [name for name, ids in zip(asked, meant, strict=True) if on_map.isdisjoint(ids)]:
        hint = suggestion(absent[0], [*drawn, *(gene_labels(adata) if axis == "var" else ())])
        raise ValueError(f"These `names` are not on the map: {listed(absent)}. {hint}")
    name_of = {item: name for name, ids in zip(asked, meant, strict=True) for item in ids}
    return np.array([name_of.get(item) for item in drawn], object)
