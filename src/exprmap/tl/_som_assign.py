from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exprmap._axis import Mask, Results, select, stored, stored_params, tool
from exprmap._utils.checks import number
from exprmap.core import som as core
from exprmap.tl._common.distance_input import distance_input
from exprmap.tl._common.matching import positions_in
from exprmap.tl._som import add_placement

if TYPE_CHECKING:
    from anndata import AnnData

_KEPT_PARAMS = ("grid", "topology", "toroidal", "metric", "scale")
_KEPT_ENTRIES = ("codes", "means", "features", "nodes")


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
    add_placement(results, items, key, placement, codes, params["metric"])
    results.summary(**{name: entry[name].copy() for name in _KEPT_ENTRIES})
    return results.commit(copy)
