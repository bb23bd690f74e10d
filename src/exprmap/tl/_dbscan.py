from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, Mask, Results, Rng, seed_from, select, stored_params, tool
from exprmap._provenance import traits_of
from exprmap._utils.checks import number, whole_number
from exprmap._utils.messages import inform
from exprmap.core.cluster.dbscan import MAX_UNASSIGNED, MIN_SAMPLES, Search, search_eps
from exprmap.core.cluster.noise import rows_used
from exprmap.core.preprocess.scaling import fill_missing, is_flat, scalable
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.map_input import MIN_ITEMS, on_map
from exprmap.tl._common.noise_test import (
    MAX_TESTED,
    against_noise,
    unproven_source,
    untested,
    why_no_test,
)

if TYPE_CHECKING:
    from anndata import AnnData

# A clustering this near the best silhouette is worth pointing out.
_NEARLY_AS_GOOD = 0.05


@tool(makes="groups", needs_features=True)
def dbscan(
    adata: AnnData,
    basis: str = "tsne",
    *,
    eps: float | None = None,
    min_samples: int = MIN_SAMPLES,
    max_unassigned: float = MAX_UNASSIGNED,
    min_clusters: int = 2,
    n_null: int = 99,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the clusters on a map by DBSCAN, and test them against noise.

    DBSCAN joins points that lie within a radius of each other, and leaves isolated points
    unassigned. Many radii are tried, and the one that separates the clusters best, by their mean
    silhouette, is chosen. With a mask, a subset is clustered again on the same coordinates. The
    p-value is that of :func:`exprmap.tl.consensus`: it tells whether the values behind the map hold
    clusters at all, and does not depend on the map or the radius.

    Parameters
    ----------
    {adata}
    {basis}
    eps
        A radius, in the map's units, to use in place of the best one.
    min_samples
        The number of items within the radius, itself included, that makes an item a core point.
    max_unassigned
        The largest share of items that the chosen radius may leave out of all clusters.
    min_clusters
        The chosen radius must yield at least this many clusters. Raise it where one distant group
        makes a coarse split score best.
    n_null
        The number of noise data sets. The smallest p-value is ``1 / (n_null + 1)``; 0 skips the
        test.
    {axis}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["dbscan"]`` or ``var["gene_dbscan"]``, all missing if no radius qualifies.
        ``uns[key]`` holds the ``search`` table, ``eps``, ``n_clusters``, ``silhouette`` and
        ``p_value``. Where no fair test exists, that is NaN and ``p_value_note`` says why.
        ``n_tested`` counts the items that were tested.

    See Also
    --------
    exprmap.pl.landscape : Draw a map with its clusters and labels.
    exprmap.pl.dbscan_search : Draw how DBSCAN's radius was chosen.
    exprmap.get.dbscan_search : What each radius gave.
    exprmap.tl.consensus : Find clusters, and how many there are.

    References
    ----------
    Ester M, Kriegel HP, Sander J, Xu X (1996). A density-based algorithm for discovering clusters
    in large spatial databases with noise. *Proceedings of KDD*, 226-231.

    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.tsne(adata, n_restarts=1)
    >>> em.tl.dbscan(adata, n_null=19)
    >>> print(adata.uns["dbscan"]["p_value"])
    0.05
    """
    items = select(adata, axis=axis, mask_obs=mask_obs, mask_var=mask_var, basis=basis)
    key = items.key("dbscan", key_added)
    rules: dict[str, Any] = {
        "min_samples": whole_number("min_samples", min_samples, minimum=2),
        "max_unassigned": number("max_unassigned", max_unassigned, minimum=0, maximum=1),
        "min_clusters": whole_number("min_clusters", min_clusters, minimum=2),
    }
    if eps is not None and number("eps", eps) <= 0:
        raise ValueError(f"`eps` must be above 0, not {eps}.")
    n_null, seed = whole_number("n_null", n_null, minimum=0), seed_from(rng)
    if not np.array_equal(items.features, select(adata, axis=axis, basis=basis).features):
        raise ValueError(
            f"The map '{items.source}' fixes the {items.feature_noun}s, so only {items.noun}s can "
            "be masked here. Make another map to use others."
        )
    items = on_map(items, minimum=max(min_samples, MIN_ITEMS))

    found = search_eps(items.coords(items.source), eps=eps, n_jobs=n_jobs, **rules)
    cut_from = unproven_source(items)
    test: dict[str, Any]
    if found.chosen is None:
        note = (
            f"No clusters: no `eps` gives {min_clusters} or more with at most {max_unassigned:.0%} "
            f"of the {items.noun}s unassigned."
        )
        test = {"p_value": 1.0, "p_value_note": note, "n_tested": 0}
    elif reason := why_no_test(items, n_null, cut_from):
        test = untested(reason)
    else:
        test = _test_values(items, n_null, seed, n_jobs)
    if test["p_value_note"] and (n_null or found.chosen is None):
        inform(test["p_value_note"])
    if found.chosen is not None and eps is None and not test["p_value"] > ALPHA:
        _point_out_finer(found)

    used = np.nan if found.chosen is None else found.eps[found.chosen]
    results = Results(
        items, key, "dbscan", basis=items.source, eps=used, n_null=n_null, seed=seed, **rules
    )
    results.note(cut_from=cut_from)
    results.groups(key, found.codes)
    search = {
        "eps": found.eps,
        "n_clusters": found.n_clusters,
        "unassigned": found.unassigned,
        "silhouette": found.silhouettes,
        "valid": found.valid,
        "chosen": found.eps == used,
    }
    results.summary(
        search=pd.DataFrame(search),
        eps=used,
        n_clusters=found.codes.max() + 1,
        silhouette=found.silhouette,
        **test,
    )
    return results.commit(copy)


def _test_values(items: Items, n_null: int, seed: int, n_jobs: int | None) -> dict[str, Any]:
    """Test the values behind the map against noise."""
    params = stored_params(items.adata, items.source)
    if traits_of(params.get("tool")).makes != "map":
        return untested(
            f"'{items.source}' was not made by tl.tsne or another of exprmap's maps, so the "
            "values behind it are unknown. tl.consensus tests the values that you name."
        )
    if items.adata.X is None and not (items.layer or items.use_rep):
        return untested("the values that were mapped are gone.")
    x = items.keep(rows_used(len(items), MAX_TESTED[items.axis])).matrix()
    scale = params.get("scale", "none")
    x = fill_missing(x[scalable(x, scale)])[0]
    if len(x) < MIN_ITEMS or is_flat(x.T).all():
        return untested(f"too few different {items.noun}s can be tested.")
    return against_noise(items, x, n_null, zscore=scale != "none", seed=seed, n_jobs=n_jobs)


def _point_out_finer(found: Search) -> None:
    n_clusters = found.codes.max() + 1
    finer = np.where(found.valid & (found.n_clusters >= 2 * n_clusters), found.silhouettes, -np.inf)
    if finer.max() >= found.silhouette - _NEARLY_AS_GOOD:
        n_finer = found.n_clusters[finer.argmax()]
        inform(
            f"Found {n_clusters} clusters. {n_finer} fit nearly as well (silhouette "
            f"{finer.max():.2f} against {found.silhouette:.2f}): set `min_clusters` to {n_finer} "
            "to get those."
        )
