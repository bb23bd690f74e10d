from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis import Axis, Mask, Results, Rng, seed_from, select, stored_params, tool
from exprmap._utils.checks import number, one_of
from exprmap.core.cluster.clusterings import METHODS, curves
from exprmap.core.cluster.dbscan import MIN_SAMPLES
from exprmap.core.cluster.hierarchy import check_linkage
from exprmap.core.embedding.pca import principal_components
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.label_tests import circularity_note, class_labels, label_scores
from exprmap.tl._common.map_input import DEFAULT_N_PCS, cluster_counts, map_input, on_map

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_CLUSTERS = 15
_MAX_CLUSTERS_FOR_LABELS = 60


@tool(makes="groups", needs_features=True)
def compare_clusterings(
    adata: AnnData,
    label: str | None = None,
    *,
    basis: str = "tsne",
    methods: Sequence[str] = METHODS,
    n_clusters: int | Sequence[int] | None = None,
    n_pcs: int | None = DEFAULT_N_PCS,
    linkage: str = "average",
    alpha: float = ALPHA,
    axis: Axis | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compare four clustering methods in expression space and on a map.

    This shows whether the groups are easier to find on the map than in the expression values
    themselves. Each method gets the number of clusters with the lowest Davies-Bouldin index, which
    is low when clusters are compact and far apart. Distances are Euclidean, and the items are
    scaled as they were for the map.

    Parameters
    ----------
    {adata}
    label
        Known classes, for which each clustering is tested.
    {basis}
    methods
        Any of ``"dbscan"``, ``"hierarchical"``, ``"kmeans"`` and ``"mixture"`` (of Gaussians).
    n_clusters
        The numbers to try. By default 2 to 15 or, with many labels, from half to 1.5 times their
        number, up to 60 and a fifth of the items. Taskesen and Reinders tried 5 to 15.
    n_pcs
        The number of principal components that stand for expression space; ``None`` keeps all.
    linkage
        As in :func:`exprmap.tl.hierarchical`.
    alpha
        The false discovery rate up to which a cluster counts as enriched.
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
        Writes ``obs["clusterings_<method>_<space>"]``, where the space is ``expression`` or
        ``map``. ``uns["clusterings"]`` holds the ``table`` of chosen clusterings, their ``curves``
        and, with a ``label``, their ``enrichment``: see :func:`exprmap.get.clusterings`.

    See Also
    --------
    exprmap.get.clusterings : The results as a table.
    exprmap.pl.clusterings : Draw each clustering on the map.
    exprmap.pl.davies_bouldin : Draw the score of each number of clusters.
    exprmap.tl.consensus : Find clusters, and how many there are.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.compare_clusterings(adata, "tissue", basis="pca_map", methods="hierarchical")
    >>> em.get.clusterings(adata)[["space", "n_clusters", "ari"]].round(2)
            space  n_clusters   ari
    0  expression          15  0.80
    1         map           3  0.46
    """
    items = select(
        adata,
        axis=axis,
        layer=layer,
        use_rep=use_rep,
        mask_obs=mask_obs,
        mask_var=mask_var,
        basis=basis,
    )
    key = items.key("clusterings", key_added)
    methods = [
        one_of("methods", name, METHODS) for name in pd.unique(np.atleast_1d(methods)).tolist()
    ]
    if not methods:
        raise ValueError("`methods` is empty. Name at least one.")
    alpha, seed = number("alpha", alpha, minimum=0, maximum=1), seed_from(rng)
    items = on_map(items, minimum=MIN_SAMPLES)
    check_linkage(linkage, "euclidean", len(items) * ("hierarchical" in methods))
    data = map_input(items, stored_params(adata, items.source).get("scale", "none"))
    items, n_pcs = data.items, data.components(n_pcs, DEFAULT_N_PCS)
    labels = None if label is None else class_labels(items, label)
    half = 0 if labels is None else len(labels.categories) // 2
    maximum = int(np.clip(3 * half, _MAX_CLUSTERS, _MAX_CLUSTERS_FOR_LABELS))
    ks = cluster_counts(n_clusters, items, maximum, minimum=half)
    note = "" if label is None else circularity_note(items, label)

    x = data.x
    if n_pcs or sparse.issparse(x) or x.shape[1] > len(x):
        x = principal_components(x, n_pcs or data.max_components, n_jobs=n_jobs)
    settings = {"methods": methods, "n_clusters": ks, "n_pcs": n_pcs, "linkage": linkage}
    results = Results(
        items, key, "compare_clusterings", basis=items.source, label=label, seed=seed, **settings
    )
    rows, points, tests = [], [], []
    for space, values in {"expression": x, "map": items.coords(items.source)}.items():
        found = curves(values, methods, ks, linkage=linkage, seed=seed, n_jobs=n_jobs)
        for method, curve in found.items():
            column = f"{key}_{method}_{space}"
            results.groups(column, curve.codes)
            row = {
                "space": space,
                "method": method,
                "column": column,
                "n_clusters": curve.n_clusters,
                "davies_bouldin": curve.scores.get(curve.n_clusters, np.nan),
                "unassigned": np.mean(curve.codes < 0),
            }
            points += [(space, method, *point) for point in curve.scores.items()]
            if labels is not None:
                scores, table = label_scores(curve.codes, labels, alpha, fair=not note)
                row |= scores
                tests.append(table.assign(space=space, method=method))
            rows.append(row)
    results.note(alpha=alpha)
    results.summary(
        table=pd.DataFrame(rows),
        curves=pd.DataFrame(points, columns=["space", "method", "n_clusters", "davies_bouldin"]),
        p_value_note=note,
    )
    if tests:
        results.summary(enrichment=pd.concat(tests))
    return results.commit(copy)
