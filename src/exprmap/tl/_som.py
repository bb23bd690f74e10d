"""Self-organizing maps: training one, putting new data on it, and merging its nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import (
    Axis,
    Items,
    Mask,
    Results,
    Rng,
    seed_from,
    select,
    stored,
    stored_params,
    tool,
)
from exprmap._lookup.stored_som import StoredSom
from exprmap._utils.checks import number, one_of, whole_number
from exprmap._utils.messages import counted, inform
from exprmap.core import som as core
from exprmap.core.cluster.regrouping import Params
from exprmap.core.neighbors.distances import parse_metric
from exprmap.core.som.nodes import LINKAGES, metaclusters, u_distances
from exprmap.core.som.profiles import node_means
from exprmap.tl._common.inputs import distance_input, positions_in

_KEPT_PARAMS = ("grid", "topology", "toroidal", "metric", "scale")
_KEPT_ENTRIES = ("codes", "means", "features", "nodes")


def _regroup(x: np.ndarray, params: Params, n_jobs: int | None) -> np.ndarray:
    settings = core.Settings.from_params(params, x.shape)
    return core.fit(x, settings, seed=int(params["seed"]), n_jobs=1).placement.matches.nodes


@tool(makes="groups", regroup=_regroup)
def som(
    adata: AnnData,
    grid: Sequence[int] | None = None,
    *,
    metric: str = "pearson",
    scale: str = "none",
    n_epochs: int | None = None,
    method: str = "online",
    topology: str = "rectangular",
    toroidal: bool = False,
    neighborhood: str = "bubble",
    radius: float | Sequence[float] | None = None,
    learning_rate: float | Sequence[float] = 0.05,
    init: str = "random",
    n_restarts: int | None = None,
    axis: Axis = "var",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster genes or samples on a self-organizing map.

    The map is a grid of nodes. Each node is a cluster, and nodes that lie side by side have similar
    profiles. It suits time courses, where each node collects the genes that rise and fall together.

    A gene or sample with missing values is compared on the values that it has. Nodes are numbered
    from 1, row by row from the top left.

    Parameters
    ----------
    {adata}
    grid
        The number of rows and of columns. By default there are about as many nodes as the square
        root of the number of items, and at most 20 x 20.
    {metric}
    {scale}
    n_epochs
        The number of passes over all items. By default 10 to 100 online, more for fewer items,
        and 50 in batch training.
    method
        ``"online"`` moves the nodes after each item, and ``"batch"`` after each pass.
    topology
        ``"rectangular"`` or ``"hexagonal"``.
    toroidal
        Join the grid's opposite edges. A hexagonal torus needs an even number of rows.
    neighborhood
        ``"bubble"`` moves all nodes within ``radius`` of the winner alike. Under ``"gaussian"``
        the pull fades with distance, and ``radius`` is its standard deviation.
    radius
        The neighbourhood's first radius, from which it falls to 0, or its first and last. By
        default it starts by reaching two thirds of all pairs of nodes (half as far if Gaussian).
        A last radius of 1 or more gives a smoother map and looser clusters.
    learning_rate
        The first rate of online training, which falls to a tenth, or the first and last.
    init
        ``"random"`` starts the nodes at random items. ``"pca"`` lays the first start on the
        leading principal components.
    n_restarts
        The number of starts, of which the one with the lowest quantization error is kept. By
        default up to 5 where a start is quick, and otherwise 1.
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes each gene's node to ``var["gene_som"]`` (each sample's to ``obs["som"]``), its
        distance to the mean profile of that node's members to ``<key>_score``, and its distance
        to the node itself to ``<key>_distance``. Under an ``abs_`` distance, ``<key>_mirrored``
        marks the items that match upside down.

        ``uns[key]`` holds ``codes`` and ``means`` (nodes x features), the names of those
        ``features``, the tables ``nodes`` and ``training``, the ``quantization_error``, the
        ``topographic_error``, and each start's error in ``restarts``. The codes are also in
        ``obsm["gene_som_codes"]`` (``varm["som_codes"]``), where they follow any subsetting.

    See Also
    --------
    exprmap.pl.som_profiles : Draw each node's mean profile.
    exprmap.pl.som_portraits : Draw each sample's expression over the nodes.
    exprmap.get.som_cells : The nodes as a table.
    exprmap.tl.som_metaclusters : Merge a map's nodes into larger clusters.
    exprmap.tl.som_assign : Put new data on a trained map.

    References
    ----------
    Tamayo P, et al. (1999). Interpreting patterns of gene expression with self-organizing maps.
    *PNAS* 96, 2907-2912.

    Kohonen T (1997). *Self-Organizing Maps*. Springer.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[3, 2])
    >>> em.get.som_cells(adata)[["node", "row", "col", "size"]].head(3)
      node  row  col  size
    0    1    1    1   108
    1    2    1    2    79
    2    3    2    1    64
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("som", key_added)
    seed = seed_from(rng)
    items, x = distance_input(items, metric, minimum=1, scale=scale)
    nodes = core.Grid.choose(grid, len(items), topology, toroidal)
    settings = core.Settings.choose(
        nodes,
        x.shape,
        metric=metric,
        method=method,
        neighborhood=neighborhood,
        init=init,
        n_epochs=n_epochs,
        n_restarts=n_restarts,
        radius=radius,
        learning_rate=learning_rate,
    )
    if len(nodes) > len(items):
        inform(
            f"The grid has {len(nodes):,} nodes for {counted(len(items), items.noun)}, "
            "so some stay empty."
        )

    found = core.fit(x, settings, seed=seed, n_jobs=n_jobs)
    results = Results(items, key, "som", **settings.as_params(), scale=scale, seed=seed)
    _add_placement(results, items, key, found.placement, found.codes, metric)
    own, scores = found.placement.matches.nodes, found.placement.scores
    table = {
        "node": [str(node + 1) for node in range(len(nodes))],
        "size": np.bincount(own, minlength=len(nodes)),
        "score": node_means(scores[:, None], own, np.ones(len(own)), len(nodes))[:, 0],
        "u_distance": u_distances(found.codes, nodes, metric),
    }
    results.summary(
        codes=found.codes,
        means=found.placement.means,
        features=items.feature_names,
        nodes=pd.DataFrame(table),
        training=pd.DataFrame(found.training),
        restarts=found.restarts,
    )
    results.names_in("features", of_features=True)
    return results.commit(copy)


def _add_placement(
    results: Results,
    items: Items,
    key: str,
    placement: core.Placement,
    codes: np.ndarray,
    metric: str,
) -> None:
    """Add what trained and assigned items both get."""
    results.groups(key, placement.matches.nodes, len(codes))
    results.column(f"{key}_score", placement.scores)
    results.column(f"{key}_distance", placement.matches.distances)
    if parse_metric(metric).sign == "abs":
        results.column(f"{key}_mirrored", placement.matches.signs < 0)
    if not items.use_rep:
        results.coords(f"{key}_codes", codes.T, of_features=True)
    results.summary(
        quantization_error=placement.quantization_error,
        topographic_error=placement.topographic_error,
    )


@tool
def som_assign(
    adata: AnnData,
    reference: AnnData,
    *,
    key: str | None = None,
    min_overlap: float = 0.5,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Put new samples or genes on a trained self-organizing map, which does not change.

    New samples go on a map of samples, and their genes are matched by name; new genes go on a
    map of genes, and their samples are. The values must be prepared as the reference's were.

    Parameters
    ----------
    {adata}
    reference
        The data on which :func:`exprmap.tl.som` was run.
    key
        The name of the map in ``reference``, where there are several.
    min_overlap
        The share of the map's features that the new data must have.
    layer
        The layer that holds the values; by default the one on which the map was trained.
        ``"X"`` names the main matrix.
    {mask_obs}
    {mask_var}
    key_added
        The name under which the results are stored; by default the map's own.
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes the columns that :func:`exprmap.tl.som` does, with scores against the reference's
        mean profiles. ``uns[key]`` holds the map, for the plots, and the new items'
        ``quantization_error`` and ``topographic_error``.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.tl.project : Place new samples on an existing map.

    References
    ----------
    Tamayo P, et al. (1999). Interpreting patterns of gene expression with self-organizing maps.
    *PNAS* 96, 2907-2912.

    Examples
    --------
    Train a map on most samples, and find the nodes of the first three.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> new = adata[:3].copy()
    >>> reference = adata[3:].copy()
    >>> em.tl.som(reference, grid=[2, 3], axis="obs")
    >>> em.tl.som_assign(new, reference)
    >>> new.obs["som"].tolist()
    ['1', '1', '1']
    """
    key, entry = stored(select(reference).adata, key, "som", allow_subset=True)
    params = entry["params"]
    if params.get("use_rep"):
        raise ValueError(
            f"'{key}' was trained on '{params['use_rep']}', whose dimensions mean something else "
            "in other data. Train it on expression values."
        )
    options: dict[str, Any] = {
        "axis": params["axis"],
        "layer": params.get("layer") if layer is None else layer,
        "mask_obs": mask_obs,
        "mask_var": mask_var,
    }
    items = select(adata, **options)
    key = items.key(key, key if key_added is None else key_added)
    if stored_params(adata, key).get("tool") == "som":
        raise ValueError(f"These data have a trained map '{key}' of their own. Set `key_added`.")
    trained = np.flatnonzero(~np.isnan(entry["codes"][0]))
    names = np.asarray(entry["features"], dtype=object)[trained]
    min_overlap = number("min_overlap", min_overlap, minimum=0, maximum=1)
    positions = positions_in(items, names, min_overlap=min_overlap)
    found = np.flatnonzero(positions >= 0)
    columns = trained[found[np.argsort(positions[found])]]
    if len(columns) < len(items.features):
        side = "var" if items.axis == "obs" else "obs"
        everyone = np.arange(len(getattr(adata, side)))
        options[f"mask_{side}"] = np.isin(everyone, items.features[positions[found]])
        items = select(adata, **options)

    items, x = distance_input(items, params["metric"], minimum=1, scale=params["scale"])
    codes, means = (np.asarray(entry[name])[:, columns] for name in ("codes", "means"))
    grid = core.Grid.from_params(params)
    placement = core.place(x, codes, means, grid, metric=params["metric"], n_jobs=n_jobs)
    kept = {name: params[name] for name in _KEPT_PARAMS}
    results = Results(items, key, "som_assign", **kept, min_overlap=min_overlap)
    _add_placement(results, items, key, placement, codes, params["metric"])
    results.summary(**{name: entry[name].copy() for name in _KEPT_ENTRIES})
    return results.commit(copy)


@tool(makes="groups")
def som_metaclusters(
    adata: AnnData,
    n_clusters: int,
    *,
    key: str | None = None,
    linkage: str = "ward",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Merge the nodes of a self-organizing map into a few larger clusters.

    A large grid has too many nodes to interpret one by one. The nodes are therefore clustered
    hierarchically, under the map's own distance. Data that were assigned to a map get the same
    clusters, under the same numbers, as the data that trained it.

    Parameters
    ----------
    {adata}
    n_clusters
        The number of metaclusters.
    key
        The name of the map, where there are several.
    linkage
        ``"ward"``, ``"average"`` or ``"complete"``.
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["gene_som_metacluster"]`` or ``obs["som_metacluster"]``, and each node's
        metacluster to the table ``nodes`` in ``uns`` under the same name.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.pl.som_profiles : Draw each node's mean profile.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[4, 4])
    >>> em.tl.som_metaclusters(adata, 3)
    >>> adata.var["gene_som_metacluster"].value_counts()
    gene_som_metacluster
    1    197
    2    187
    3    116
    Name: count, dtype: int64
    """
    som = StoredSom.find(adata, key)
    added = som.items.key("", f"{som.key}_metacluster" if key_added is None else key_added)
    if added == som.key:
        raise ValueError(f"`key_added` cannot be '{added}': that is the map itself.")
    n_clusters = whole_number("n_clusters", n_clusters)
    groups = metaclusters(
        som.entry["codes"],
        np.asarray(som.entry["nodes"]["size"], dtype=np.int64),
        n_clusters,
        metric=som.params["metric"],
        linkage=one_of("linkage", linkage, LINKAGES),
    )
    results = Results(
        som.items,
        added,
        "som_metaclusters",
        som=som.key,
        som_checksum=som.checksum,
        n_clusters=n_clusters,
        linkage=linkage,
    )
    results.groups(added, groups[som.nodes], n_clusters)
    table = {"node": som.entry["nodes"]["node"].to_numpy(), "metacluster": (groups + 1).astype(str)}
    results.summary(nodes=pd.DataFrame(table))
    return results.commit(copy)
