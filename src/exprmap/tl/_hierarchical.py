from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exprmap._axis import Axis, Mask, Results, select, tool
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import listed
from exprmap.core.cluster.clusterings import best_of
from exprmap.core.cluster.hierarchy import (
    NoDistanceError,
    build_tree,
    check_linkage,
    cophenetic_correlation,
    cut,
    untangle,
)
from exprmap.core.neighbors.distances import parse_metric, ranks
from exprmap.core.preprocess.scaling import fill_missing, scale_items
from exprmap.tl._common.distance_input import distance_input
from exprmap.tl._common.map_input import cluster_counts, on_map

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_CLUSTERS = 40
_MIN_ITEMS = 3


@tool(makes="groups", needs_features=True)
def hierarchical(
    adata: AnnData,
    n_clusters: int | Sequence[int] | None = None,
    *,
    basis: str | bool = True,
    metric: str = "pearson",
    linkage: str = "average",
    axis: Axis | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster hierarchically in expression space and on a map, and compare the two trees.

    The first tree is built from the expression values. If there is a map, a second tree is built
    from the places on it. Where the two agree, the map has kept the structure of the data.

    Parameters
    ----------
    {adata}
    n_clusters
        The number of clusters to cut both trees into. Of several, the one with the lowest
        Davies-Bouldin index is taken, on the map if there is one. By default 2 to 40 are tried,
        and at most a fifth of the items.
    basis
        The map for the second tree, whose distance is Euclidean. ``True`` takes ``"tsne"`` if it
        exists; ``False`` builds the tree in expression space only.
    {metric}
    linkage
        ``"average"``, ``"complete"``, ``"single"`` or ``"ward"``.
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes the clusters to ``obs["hierarchical"]`` and ``["hierarchical_map"]`` (for genes,
        ``var["gene_hierarchical"]`` and so on). ``uns[key]`` holds scipy's ``linkage`` and
        ``linkage_map``, and the ``cophenetic_correlation`` of the two. ``obs["hierarchical_leaf"]``
        is each item's leaf number in both.

    See Also
    --------
    exprmap.pl.dendrogram : Draw the tree.
    exprmap.pl.tanglegram : Draw two trees face to face.
    exprmap.get.dendrogram : The lines of the tree as a table.
    exprmap.tl.consensus : Find clusters, and how many there are.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> import pandas as pd
    >>> adata = em.datasets.tissues()
    >>> em.tl.hierarchical(adata, 5)
    >>> pd.crosstab(adata.obs["tissue"], adata.obs["hierarchical"])
    hierarchical   1   2   3  4  5
    tissue
    cerebellum     0  36   0  2  0
    colon         34   0   0  0  0
    endometrium   15   0   0  0  0
    hippocampus    0  31   0  0  0
    kidney        37   0   0  2  0
    liver          0   0  24  2  0
    placenta       0   0   0  0  6
    """
    if basis is True:
        plain = select(adata, axis=axis)
        usual = plain.key("tsne", None)
        basis = f"X_{usual}" in getattr(adata, f"{plain.axis}m") and usual
    items = select(
        adata,
        axis=axis,
        layer=layer,
        use_rep=use_rep,
        mask_obs=mask_obs,
        mask_var=mask_var,
        basis=basis or None,  # type: ignore[arg-type]
    )
    key = items.key("hierarchical", key_added)
    items = on_map(items, minimum=_MIN_ITEMS) if basis else items
    check_linkage(linkage, metric, len(items))
    items, x = distance_input(items, metric, minimum=_MIN_ITEMS)
    ks = cluster_counts(n_clusters, items, _MAX_CLUSTERS)

    try:
        tree = build_tree(x, metric, linkage, n_jobs)
    except NoDistanceError as error:
        raise UnsuitableDataError(
            f"The {items.noun}s {listed(items.names[error.rows])} share too few values to have a "
            "distance. Mask those with the most missing values."
        ) from None
    results = Results(
        items,
        key,
        "hierarchical",
        basis=items.source or None,
        metric=metric,
        linkage=linkage,
    )
    correlation = np.nan
    if basis:
        coords = items.coords(items.source)
        tree, map_tree = untangle(tree, build_tree(coords, "euclidean", linkage, n_jobs))
        # The distance is a root mean square, and heights should be in the map's own units.
        map_tree[:, 2] *= np.sqrt(2)
        correlation, k = cophenetic_correlation(tree, map_tree), _best_count(map_tree, coords, ks)
        results.groups(f"{key}_map", cut(map_tree, k))
        results.summary(linkage_map=map_tree)
    else:
        k = _best_count(tree, _as_points(x, metric), ks)
    results.groups(key, cut(tree, k))
    results.column(f"{key}_leaf", np.arange(len(items)))
    results.note(n_clusters=k)
    results.summary(linkage=tree, cophenetic_correlation=correlation)
    return results.commit(copy)


def _best_count(tree: np.ndarray, points: np.ndarray, ks: list[int]) -> int:
    return best_of(points, (cut(tree, k) for k in ks)).n_clusters or ks[0]


def _as_points(x: np.ndarray, metric: str) -> np.ndarray:
    """Return complete rows whose Euclidean distances follow ``metric`` as nearly as any do."""
    parsed = parse_metric(metric)
    if not parsed.is_correlation:
        return fill_missing(x)[0]
    x = x if parsed.base == "pearson" else ranks(x)
    return np.nan_to_num(scale_items(x, "zscore"))
