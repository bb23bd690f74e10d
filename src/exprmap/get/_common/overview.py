"""The values behind the first look at a table: its PCA and its distances between samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis.items import Items, Mask
from exprmap._axis.scale_check import judgement_of, why_unfit
from exprmap._axis.selecting import select
from exprmap._provenance import stored_params, why_stale
from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform
from exprmap.core.cluster.tree_lines import ordered_tree
from exprmap.core.preprocess.normalizing import normalize
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.preprocess.value_kinds import value_kind, without_codes
from exprmap.core.preprocess.variance import feature_variances, most_variable
from exprmap.get._common.gene_heatmap import annotation_bars, drawn_samples

if TYPE_CHECKING:
    from anndata import AnnData

_USUAL_GENES = 2000
_MAX_VALUES_COPIED = 2**26


def overview_samples(adata: AnnData, layer: str | None, mask_obs: Mask, mask_var: Mask) -> Items:
    """Choose the samples and genes: unless told, those of a current ``tl.pca_map``."""
    params = stored_params(adata, "pca_map")
    inherits = params and not (params.get("use_rep") or why_stale(adata, "pca_map"))
    basis = "pca_map" if inherits else None
    return select(adata, axis="obs", layer=layer, mask_obs=mask_obs, mask_var=mask_var, basis=basis)


def overview_values(
    items: Items, n_top: int | None, *, as_they_are: bool
) -> tuple[Any, np.ndarray]:
    """Return log values without missing ones, dense or CSR, and the positions of their genes."""
    if n_top is None and items.masks["var"] is None and not items.source:
        n_top = _USUAL_GENES
    x = items.blocks(keep_sparse=True)
    if not (as_they_are or items.layer or items.source) and why_unfit(items, x.head()):
        x = Blocks.of(items.matrix(keep_sparse=True), keep_sparse=True)
        inform("The values were normalised for this view, as pp.normalize would.")
        judged = value_kind(x, judgement_of(items, x))
        x = normalize(without_codes(x, judged.codes), judged, judged.kind).values
    n_top = None if n_top is None else whole_number("n_top", n_top, minimum=2)
    chosen = np.sort(most_variable(*feature_variances(x), n_top))
    if len(items) < 3 or len(chosen) < 2:
        raise UnsuitableDataError("This needs at least 3 samples, and 2 genes that vary.")
    x = x.part(columns=chosen)
    # Many values stay in their own precision, which spares a copy.
    x = x.load() if len(items) * len(chosen) > _MAX_VALUES_COPIED else x[:]
    if sparse.issparse(x) and np.isnan(x.data).any():
        x = x.toarray()
    return (x if sparse.issparse(x) else fill_missing(x)[0]), items.features[chosen]


@dataclass(frozen=True)
class DistanceHeatmap:
    """The samples that are drawn, of ``n_samples`` in all, yet to be ordered by their tree."""

    samples: Items
    n_samples: int
    distances: np.ndarray
    tree: np.ndarray
    annotations: pd.DataFrame


def distance_heatmap(
    adata: AnnData,
    annotations: str | Sequence[str] | None,
    metric: str,
    n_top: int | None,
    layer: str | None,
    mask_obs: Mask,
    mask_var: Mask,
) -> DistanceHeatmap:
    """Do what :func:`exprmap.get.sample_distances` describes."""
    from scipy.spatial.distance import squareform

    from exprmap.core.cluster.hierarchy import pair_distances
    from exprmap.core.neighbors.distances import comparable, parse_metric

    reason = parse_metric(metric).requirement
    everyone = overview_samples(adata, layer, mask_obs, mask_var)
    items = everyone.keep(drawn_samples(everyone, None))
    x = overview_values(items, n_top, as_they_are=layer is not None)[0]
    x = np.ascontiguousarray(dense(x))
    usable = comparable(x, metric)
    items = items.keep_usable(usable, reason, minimum=2)
    pairs = np.maximum(pair_distances(x[usable], metric), 0)
    tree = ordered_tree(pairs, "average")
    bars = annotation_bars(items, None, annotations)
    return DistanceHeatmap(items, len(everyone), squareform(pairs), tree, bars)


def caveat_on(items: Items) -> str:
    """Return the footnote for a view of values that have seen a label; otherwise nothing."""
    choice = items.gene_choice
    return choice.caveat("so it would separate even in noise") if choice else ""
