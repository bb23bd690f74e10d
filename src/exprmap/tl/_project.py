from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Items, Results, select, stored_params, tool
from exprmap._lookup.annotations import classes_or_numbers, is_identifier, result_columns
from exprmap._utils.checks import number, one_of, whole_number
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, warn
from exprmap.core.embedding.projection import (
    Anchors,
    beats_guessing,
    nearest_of_class,
    transfer_labels,
    usual_distance,
)
from exprmap.core.neighbors.distances import comparable, parse_metric
from exprmap.core.neighbors.duplicates import LIKENESS_METRICS
from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.core.preprocess.scaling import observed_mean, scale_items
from exprmap.core.stats.replicates import n_levels
from exprmap.tl._common.inputs import MIN_ITEMS, on_map, positions_in

_MIN_TO_WARN = 5
# What rounding leaves of the distance from a sample to itself, as a share of the usual spacing.
_SAME_SAMPLE = 1e-4
_LANDMARKS = 200
# Finer groupings, such as the mini-groups of a large cohort, are neighbourhoods and go by vote.
_MAX_MODELLED_CLASSES = 200
# Logged and unlogged values differ in spread by far more, and two platforms by far less.
_MAX_SPREAD_RATIO = 8


@tool
def project(
    new: AnnData,
    reference: AnnData,
    *,
    basis: str = "tsne",
    labels: str | Sequence[str] | None = None,
    metric: str = "pearson",
    n_neighbors: int = 10,
    min_overlap: float = 0.5,
    quantile: float = 0.95,
    layer: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place new samples on an existing map, which does not move, and give them its labels.

    Use it to classify new samples against a reference cohort. Labels come from the model of
    :func:`exprmap.tl.outliers`, fitted to the map's genes, which are matched by name. Each sample
    goes among the nearest reference samples of its class, by the first label that the genes can
    predict. The map may come from any method. Prepare the new values as the reference's were, but
    leave :func:`exprmap.pp.center` to this tool, which uses the reference's means.

    Parameters
    ----------
    new
        The samples to place.
    reference
        The samples with the map. It is only read.
    {basis}
    labels
        The reference's columns to transfer; by default its groupings and categorical annotations.
    metric
        The distance between samples: any without ``abs_`` or ``anti_``.
    n_neighbors
        The number of reference samples that place a sample, the nearest weighing most.
    min_overlap
        The minimum share of the map's genes that the new data, and each sample, must have.
    quantile
        A sample is novel if it is farther from the reference than this share of the reference's
        samples are from their own nearest neighbour. At 0.95, about one ordinary sample in twenty
        is therefore flagged too.
    layer
        The layer of ``new``; by default the one named as the map's is, or else ``X``.
    {key_added}
    {n_jobs}
    copy
        Return a copy with the results, and leave ``new`` as it is.

    Returns
    -------
    AnnData or None
        Writes ``obsm["X_<basis>"]`` of ``new``, and in its ``obs``, each after ``project_``: the
        ``nearest`` reference sample, the ``distance`` to it, ``novelty`` (that distance over the
        bound), ``novel``, ``in_reference`` (the very sample is there too), and for each label
        ``<label>`` and ``<label>_confidence``, the chance that it is right unless novel.
        ``uns["project"]`` holds ``overlap``, ``n_shared``, ``missing_genes``, ``n_novel``,
        ``max_distance``, the table ``transferred`` with each label's cross-validated ``accuracy``
        in the reference, the label that samples were ``placed_by``, and ``landmarks`` that
        identify the map.

    See Also
    --------
    exprmap.get.projection : The results as a table.
    exprmap.pl.projection : Draw new samples on the reference's map.
    exprmap.tl.som_assign : Put new data on a trained map.

    Examples
    --------
    The first three samples play the part of new ones.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> new = adata[:3].copy()
    >>> reference = adata[3:].copy()
    >>> em.tl.pca_map(reference)
    >>> em.tl.project(new, reference, basis="pca_map", labels="tissue")
    >>> em.get.projection(new)[["name", "value"]]
               name       value
    0  cerebellum_1  cerebellum
    1  cerebellum_2  cerebellum
    2  cerebellum_3  cerebellum
    """
    known = select(reference, axis="obs", basis=basis)
    if known.use_rep:
        # New samples have no such representation, so the genes stand in for it.
        known = select(reference, axis="obs", basis=basis, layer="X")
    known = on_map(known, minimum=MIN_ITEMS)
    if layer is None and known.layer in select(new).adata.layers:
        layer = known.layer
    items = replace(select(new, layer=layer), gene_choice=known.gene_choice)
    key = items.key("project", key_added)
    reason = parse_metric(one_of("metric", metric, LIKENESS_METRICS)).requirement
    n_neighbors = whole_number("n_neighbors", n_neighbors)
    min_overlap = number("min_overlap", min_overlap, minimum=0, maximum=1)
    quantile = number("quantile", quantile, minimum=0, maximum=1)
    labels = _default_labels(known) if labels is None else pd.unique(np.atleast_1d(labels)).tolist()

    require_memory(
        # Scaling and standardising each hold working copies.
        8 * 6 * (len(items) + len(known)) * len(known.features),
        f"Comparing samples on the map's {counted(len(known.features), 'gene')}",
        "Keep fewer genes in the reference, such as those of pp.select_variable.",
    )
    x, old, missing = _shared_values(items, known, min_overlap)
    scale = stored_params(reference, known.source).get("scale", "none")
    x, old = scale_items(x, scale), scale_items(old, scale)
    usable = comparable(old, metric)
    if usable.sum() < MIN_ITEMS:
        raise ValueError(
            f"On the {counted(x.shape[1], 'gene')} in common, under {MIN_ITEMS} reference "
            f"samples can be compared ({reason})."
        )
    known, old = known.keep(usable), old if usable.all() else old[usable]
    near = nearest_k(x, n_neighbors, metric=metric, among=old, n_jobs=n_jobs)
    n_values = np.sum(~np.isnan(x), axis=1)
    usable = (near.indices[:, 0] >= 0) & (n_values >= min_overlap * len(known.features))
    items = items.keep_usable(usable, f"{reason}, or too few of the map's genes")
    x, nearest, distances = x[usable], near.indices[usable], near.distances[usable]
    bound = usual_distance(old, metric, quantile, n_jobs=n_jobs)
    novelty = distances[:, 0] / bound
    itself = novelty < _SAME_SAMPLE

    anchors = Anchors.of(nearest, distances)
    classes = {label: known.labels(label) for label in labels}
    codes = {label: classes[label].codes.astype(int) for label in labels}
    predicted = {label: anchors.vote(codes[label]) for label in labels}
    accuracies = dict.fromkeys(labels, np.nan)
    if modelled := [n for n in labels if 1 < n_levels(codes[n]) <= _MAX_MODELLED_CLASSES]:
        models = transfer_labels(x, old, [codes[label] for label in modelled])
        for label, answers, confidence, accuracy in zip(modelled, *models, strict=True):
            # A sample of the reference keeps its own label and place.
            keeps = itself & (codes[label][nearest[:, 0]] >= 0)
            winners, shares = predicted[label]
            winners[~keeps], shares[~keeps] = answers[~keeps], confidence[~keeps]
            accuracies[label] = accuracy
    coords = known.coords(known.source)
    places = anchors.place(coords)
    if placed_by := next((n for n in modelled if beats_guessing(codes[n], accuracies[n])), ""):
        wanted, given = predicted[placed_by][0], codes[placed_by]
        rows = np.flatnonzero(~itself & (given[nearest] != wanted[:, None]).any(axis=1))
        own, apart = nearest_of_class(
            x[rows], wanted[rows], old, given, n_neighbors, metric, n_jobs=n_jobs
        )
        found = np.isfinite(apart[:, 0])
        places[rows[found]] = Anchors.of(own[found], apart[found]).place(coords)
    n_novel = int(np.sum(novelty > 1))
    if n_novel >= _MIN_TO_WARN and 2 * n_novel > len(items):
        warn(
            f"{n_novel:,} of {counted(len(items), 'sample')} are unlike anything in the reference, "
            "so their places and labels mean little. Another platform or preparation does that too."
        )

    stored_as = known.source if key_added is None else key
    results = Results(
        items,
        key,
        "project",
        basis=known.source,
        stored_as=stored_as,
        metric=metric,
        n_neighbors=nearest.shape[1],
        min_overlap=min_overlap,
        quantile=quantile,
    )
    results.borrowed_map(stored_as, places)
    own_columns = {
        "nearest": known.names[nearest[:, 0]],
        "distance": distances[:, 0],
        "novelty": novelty,
        "novel": novelty > 1,
        "in_reference": itself,
    }
    for name, values in own_columns.items():
        results.column(f"{key}_{name}", values)
    columns = _columns_for(labels, key, own_columns)
    for label, column in columns.items():
        winners, confidence = predicted[label]
        results.column(column, pd.Categorical.from_codes(winners, classes[label].categories))
        results.column(f"{column}_confidence", confidence)
    some = slice(None, None, 1 + len(known) // _LANDMARKS)
    transferred = pd.DataFrame(list(columns.items()), columns=["label", "column"], dtype=object)
    transferred["accuracy"] = np.fromiter(accuracies.values(), float)
    results.summary(
        landmarks=pd.DataFrame({"name": known.names[some], "x": coords[some, 0]}),
        n_shared=x.shape[1],
        overlap=x.shape[1] / len(known.features),
        missing_genes=missing,
        max_distance=bound,
        n_novel=n_novel,
        transferred=transferred,
        placed_by=placed_by,
    )
    return results.commit(copy)


def _shared_values(
    items: Items, known: Items, min_overlap: float
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return the new and the reference values of the genes in common, and the others' names."""
    wanted = items.adata.var_names.isin(known.feature_names)
    items.record_values()
    if wanted.sum() >= max(min_overlap * len(known.features), 1):
        items = select(items.adata, layer=items.layer, mask_var=wanted)
    x = items.matrix()
    present = ~np.isnan(x).all(axis=0)
    positions = positions_in(items, known.feature_names, min_overlap=min_overlap, present=present)
    found = positions >= 0
    x, old = x[:, positions[found]], known.matrix()[:, found]
    own_centring = _centring(items)[positions[found]]
    shift = own_centring - _centring(known)[found]
    # Values that were centred elsewhere carry no record, and a shift would only spoil them.
    offset = observed_mean(x, axis=0) - observed_mean(old, axis=0)
    helps = np.nansum(np.square(offset + shift)) < np.nansum(np.square(offset))
    if shift.any() and (own_centring.any() or helps):
        inform("Gave the new samples the reference's centring.")
        x += shift
    spreads = [np.nanmedian(np.nanstd(v[~np.isnan(v).all(axis=1)], axis=1)) for v in (x, old)]
    if min(spreads) > 0 and max(spreads) > _MAX_SPREAD_RATIO * min(spreads):
        raise ValueError(
            f"A new sample's values have a standard deviation of about {spreads[0]:.3g}, and a "
            f"reference sample's {spreads[1]:.3g}. Prepare both alike: is only one of them logged?"
        )
    return x, old, known.feature_names[~found]


def _centring(items: Items) -> np.ndarray:
    """Return what ``pp.center`` took from each gene of the values in use."""
    steps = [step for step in items.history if step.tool == "center"]
    if not steps:
        return np.zeros(len(items.features))
    return np.nan_to_num(steps[-1].column(items.adata, "var", "center_mean"))[items.features]


def _default_labels(known: Items) -> list[str]:
    ours = result_columns(known)
    categorical = [
        name
        for name in known.frame
        if isinstance(name, str)
        and (
            name not in ours or (name in known.adata.uns and known.frame[name].dtype == "category")
        )
        and stored_params(known.adata, name).get("tool") != "duplicates"
        and not is_identifier(known, name)
        and len(getattr(classes_or_numbers(known, name), "categories", ())) > 1
    ]
    return sorted(categorical, key=lambda name: name in ours)


def _columns_for(labels: Sequence[str], key: str, others: Iterable[str]) -> dict[str, str]:
    """Name each label's column, clear of the other columns and of what h5ad cannot store."""
    taken, columns = {f"{key}_{name}" for name in others}, {}
    for label in labels:
        column = f"{key}_{label}".replace("/", "_")
        while taken & {column, f"{column}_confidence"}:
            column += "_"
        taken |= {column, f"{column}_confidence"}
        columns[label] = column
    return columns
