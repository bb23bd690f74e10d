"""Maps and groupings, with what is drawn of them: colours, outlines, edges and trees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, as_labels, select, stored, stored_params
from exprmap._axis.circularity import GeneChoice
from exprmap._axis.selecting import mapped_items, warn_if_stale
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import item_labels, match_genes, symbol_column
from exprmap._utils.messages import suggestion
from exprmap.core.cluster.tree_cuts import top_cuts
from exprmap.core.cluster.tree_lines import leaf_order, tree_lines
from exprmap.core.groups import members
from exprmap.get._help import with_help

if TYPE_CHECKING:
    from anndata import AnnData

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
_SUFFIXES = {"expression": "", "map": "_map"}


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
    from exprmap.core.embedding.hulls import hull_corners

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
    choice = GeneChoice.recorded_in(params) if params else items.gene_choice
    return choice.caveat("so it would separate even in noise") if choice else ""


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
    from exprmap.core.embedding.sweep import score_sweep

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
    groupby = stored(
        adata,
        select(adata, axis=items.axis, groupby=groupby).source,
        "minigroups",
        allow_subset=True,
    )[0]

    source, target = items.pairs(f"{groupby}_neighbors").nonzero()
    support = np.full(len(source), np.nan)
    if len(source) and f"{groupby}_support" in getattr(adata, f"{items.axis}p"):
        support = np.asarray(items.pairs(f"{groupby}_support")[source, target]).ravel()
    labels, named = items.labels(groupby), _named(items, wanted)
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


def _named(items: Items, wanted: list[str]) -> np.ndarray:
    """Return each item the name by which it was asked for. A symbol may name several probes."""
    found = match_genes(items.adata, wanted) if items.axis == "var" else None
    named = np.full(len(items), None)
    for place, name in enumerate(wanted):
        matches = items.names == name if found is None else np.isin(items.rows, found[place])
        if not matches.any():
            raise ValueError(
                f"No {items.noun} on the map '{items.source}' is named '{name}'. "
                + suggestion(name, [*items.names, *item_labels(items)])
            )
        named[matches] = name
    return named


@dataclass(frozen=True)
class StoredConsensus:
    """The clustered items, and the leaf of the tree, or row of the matrix, of each."""

    key: str
    entry: Mapping[str, Any]
    items: Items
    leaves: np.ndarray

    @classmethod
    def of(cls, adata: AnnData, key: str | None, *, allow_subset: bool = False) -> StoredConsensus:
        """Find the result, unless it is stale."""
        key, entry = stored(adata, key, "consensus", allow_subset=allow_subset)
        items = select(adata, axis=entry["params"]["axis"])
        leaves = items.kept_array(key, "leaf")[:, 0]
        clustered = ~np.isnan(leaves)
        return cls(key, entry, items.keep(clustered), leaves[clustered].astype(int))

    @property
    def shown_rows(self) -> np.ndarray:
        """The first item of each leaf."""
        return np.unique(self.leaves, return_index=True)[1]

    def levels(self) -> dict[int, pd.Categorical]:
        """Return the items' clusters at each level that holds or was chosen."""
        tree = self.entry["tree"]
        cuts = top_cuts(self.entry["linkage"], tree["n_clusters"].max())
        return {
            k: pd.Categorical.from_codes(
                pd.Index(level["node"]).get_indexer(cuts[k - 1, self.leaves]),
                pd.Index(level["cluster"].tolist(), dtype=object),
            )
            for k, level in tree.groupby("n_clusters")
        }


@with_help
def consensus(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return each item's cluster from :func:`exprmap.tl.consensus`, at every level that holds.

    Returns
    -------
    pandas.DataFrame
        A row for each clustered item: ``name``, ``cluster`` and ``confidence``; then its cluster at
        each level, coarsest first, in columns such as ``level_2`` and ``level_7``.
    """
    found = StoredConsensus.of(adata, key, allow_subset=True)
    items = found.items
    columns = {
        "name": items.names,
        "cluster": items.labels(found.key),
        "confidence": items.column(f"{found.key}_confidence").to_numpy(),
    }
    return pd.DataFrame(columns | {f"level_{k}": groups for k, groups in found.levels().items()})


@with_help
def consensus_matrix(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the share of votes that put each pair of items in one cluster.

    Where items were pooled into landmarks, one item stands for each landmark.

    Returns
    -------
    pandas.DataFrame
        A row for each ordered pair: ``first``, ``second`` and ``consensus``, in the tree's order.
    """
    found = StoredConsensus.of(adata, key)
    order = leaf_order(found.entry["linkage"])
    names = np.asarray(found.items.names[found.shown_rows[order]])
    pairs = {"first": np.repeat(names, len(names)), "second": np.tile(names, len(names))}
    shares = found.entry["matrix"][np.ix_(order, order)]
    return pd.DataFrame(pairs | {"consensus": shares.ravel().astype(float)})


def _leaves(adata: AnnData, key: str | None) -> tuple[str, Items, dict[str, np.ndarray]]:
    """Return the items in the order of their leaf numbers, and each space's tree."""
    key, entry = stored(adata, key, "hierarchical")
    trees = {
        space: np.asarray(entry[f"linkage{suffix}"], float)
        for space, suffix in _SUFFIXES.items()
        if f"linkage{suffix}" in entry
    }
    items = select(adata, axis=entry["params"]["axis"])
    leaves = items.column(f"{key}_leaf").to_numpy(dtype=float, na_value=np.nan)
    order = np.argsort(leaves)[: np.isfinite(leaves).sum()]
    # Only a result without fingerprints can get here with other items than it was made on.
    n_leaves = len(trees["expression"]) + 1
    if not np.array_equal(leaves[order], np.arange(n_leaves)):
        raise ValueError(
            f"The trees of '{key}' join {n_leaves:,} {items.noun}s, and some of those have since "
            "been removed or repeated. Run tl.hierarchical again."
        )
    return key, items.keep(order), trees


@with_help
def dendrogram(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the lines that draw the trees of :func:`exprmap.tl.hierarchical`.

    Returns
    -------
    pandas.DataFrame
        A row for each straight line: its ``space`` (``"expression"`` or ``"map"``), from
        ``position`` and ``height`` to ``position_end`` and ``height_end``. Leaves are at 1, 2, ...
    """
    return lines_table(_leaves(adata, key)[2], "space")


@with_help
def tanglegram(adata: AnnData, color: str | None = None, *, key: str | None = None) -> pd.DataFrame:
    """Return each item's place in the trees of :func:`exprmap.tl.hierarchical`.

    Parameters
    ----------
    color
        An annotation column to add.

    Returns
    -------
    pandas.DataFrame
        A row for each item: ``name``; its ``position`` (from 1) and ``cluster`` in expression
        space; ``position_map`` and ``cluster_map`` if there is a tree on a map; and ``value`` if
        ``color`` is given.
    """
    from exprmap.core.cluster.hierarchy import leaf_positions

    key, items, trees = _leaves(adata, key)
    table = pd.DataFrame({"name": items.names})
    for space, tree in trees.items():
        suffix = _SUFFIXES[space]
        table[f"position{suffix}"] = leaf_positions(tree) + 1
        table[f"cluster{suffix}"] = items.labels(key + suffix)
    if color is not None:
        table["value"] = items.labels(select(adata, axis=items.axis, groupby=color).source)
    return table.sort_values("position", ignore_index=True)


def lines_table(trees: Mapping[str, np.ndarray | None], heading: str) -> pd.DataFrame:
    """List the lines that draw each tree, with its name in the column ``heading``."""
    lines = {name: tree_lines(tree) for name, tree in trees.items() if tree is not None}
    ends = np.concatenate([np.empty((0, 2, 2)), *lines.values()]).reshape(-1, 4)
    table = pd.DataFrame(ends, columns=["position", "height", "position_end", "height_end"])
    table.insert(0, heading, [name for name, part in lines.items() for _ in part])
    return table
