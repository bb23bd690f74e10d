from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, Mask, Results, Rng, seed_from, select, tool
from exprmap._utils.messages import counted, inform
from exprmap.core import som as core
from exprmap.core.cluster.regrouping import Params
from exprmap.core.neighbors.distances import parse_metric
from exprmap.core.som.nodes import u_distances
from exprmap.tl._common.distance_input import distance_input

if TYPE_CHECKING:
    from anndata import AnnData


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
    add_placement(results, items, key, found.placement, found.codes, metric)
    sizes, scores = found.placement.by_node()
    table = {
        "node": [str(node + 1) for node in range(len(nodes))],
        "size": sizes,
        "score": scores,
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


def add_placement(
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
    results.drop_pairs(f"{key}_support")
    if not items.use_rep:
        results.coords(f"{key}_codes", codes.T, of_features=True)
    results.summary(
        quantization_error=placement.quantization_error,
        topographic_error=placement.topographic_error,
    )
