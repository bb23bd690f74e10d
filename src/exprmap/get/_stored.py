"""The tables that tools store, which one getter finds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from exprmap._axis import select, stored
from exprmap._provenance.record import RECORD
from exprmap._utils.checks import one_of
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData

Entry = Mapping[str, Any]
#: The name of a stored table, or a function that makes one from the data, the key and the entry.
Part = str | Callable[["AnnData", str, Entry], pd.DataFrame]


def stored_table(
    adata: AnnData,
    key: str | None,
    tool: str,
    part: str = "table",
    *,
    allow_subset: bool = False,
    **parts: Part,
) -> pd.DataFrame:
    """Return a table of a tool's result, unless that is stale.

    ``part`` is the name under which it is stored or, if there are ``parts``, the user's choice of
    them. Each item's own results, the part ``"items"``, stay true of a subset.
    """
    key, entry = stored(adata, key, tool, allow_subset=allow_subset or part == "items")
    source = parts[one_of("part", part, list(parts))] if parts else part
    table = entry[source] if isinstance(source, str) else source(adata, key, entry)
    return table.reset_index(drop=True)


def _summary(*params: str) -> Part:
    """Put a result's single numbers and texts in one row, after some of its parameters."""

    def row(adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
        values = {name: entry["params"].get(name) or "" for name in params}
        names = sorted(set(entry) - {RECORD})
        values |= {name: entry[name] for name in names if pd.api.types.is_scalar(entry[name])}
        return pd.DataFrame([values])

    return row


def _items(*columns: str, basis: str = "") -> Callable[..., pd.DataFrame]:
    """List the items that have the first of the result's ``columns``.

    ``basis`` is the parameter that names a map, on which their places are wanted.
    """

    def rows(adata: AnnData, key: str, entry: Entry, **further: str) -> pd.DataFrame:
        items = select(adata, axis=entry["params"]["axis"])
        table = pd.DataFrame({"name": items.names})
        if basis:
            table[["x", "y"]] = items.coords(entry["params"][basis])
        for name, column in ({name: f"{key}_{name}" for name in columns} | further).items():
            table[name] = items.column(column).array
        return table.dropna(subset=columns[0], ignore_index=True)

    return rows


@with_help
def design(adata: AnnData) -> pd.DataFrame:
    """Return the role that :func:`exprmap.tl.design` gave each column of ``obs``.

    Returns
    -------
    pandas.DataFrame
        A row for each ``column``, with its ``role`` (``label``, ``factor``, ``block``, ``unit``,
        ``covariate``, ``alias``, ``outcome`` or ``unused``) and the ``reason``. ``kind`` says
        whether it holds classes or a quantity, and ``meaning`` what its words suggest.
    """
    return stored_table(adata, None, "design", allow_subset=True)


@with_help
def variance_explained(
    adata: AnnData, key: str | None = None, *, part: str = "table"
) -> pd.DataFrame:
    """Return a table of :func:`exprmap.tl.variance_explained`.

    Parameters
    ----------
    part
        ``"table"``, ``"components"``, ``"confounding"`` or ``"skipped"``.

    Returns
    -------
    pandas.DataFrame
        ``"table"`` has a row for each ``annotation``, strongest first: its ``kind``, the
        ``role`` that its name suggests, ``n`` and ``n_classes``; its ``share`` of the variance
        beyond the design's other terms, ``share_by_chance`` on that same baseline,
        ``share_alone``, and ``share_given_others``, which allows for its confounders too;
        ``p_value``, ``p_adjusted`` and the ``test`` (``permutation``,
        ``rotation`` or ``none``); the ``unit`` of replication, ``n_units``, the ``blocks``, and
        all that in words as ``compared``; ``confounded_with``; and a ``note`` if there is no test.

        ``"components"`` has a row for each ``annotation`` and principal ``component``, with the
        component's ``variance_ratio``, and the ``r_squared`` and ``adjusted_r_squared`` of the two.

        ``"confounding"`` has a row for each ``annotation`` and ``column`` tied to it: the column's
        ``role`` and ``relation`` (``same``, ``finer``, ``coarser`` or ``crossed``), the share of
        the annotation that it predicts as ``strength``, whether a model could tell them apart as
        ``separable``, and the annotation's ``levels`` that never meet in a level of the column.

        ``"skipped"`` gives the ``reason`` for each ``annotation`` that was left out.
    """
    parts: dict[str, Any] = {
        name: name for name in ("table", "components", "confounding", "skipped")
    }
    return stored_table(adata, key, "variance_explained", part, **parts)


@with_help
def survival(adata: AnnData, key: str | None = None, *, part: str = "groups") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.survival`.

    Parameters
    ----------
    part
        ``"groups"``, ``"curves"`` or ``"summary"``.

    Returns
    -------
    pandas.DataFrame
        For ``"groups"``: ``group``, ``n`` (patients), ``n_events``, the ``median`` time, and the
        ``hazard_ratio`` to the reference, with its 95% interval from ``low`` to ``high`` and its
        ``p_value``. For ``"curves"``: ``group``, ``time``, ``n_at_risk``, ``n_events``,
        ``n_censored``, ``survival``, ``low`` and ``high``. For ``"summary"``: one row with the
        columns that were used, the ``reference``, ``n_divided`` and the log-rank ``p_value``.
    """
    summary = _summary("groupby", "time", "event", "unit", "reference")
    return stored_table(
        adata, key, "survival", part, groups="table", curves="curves", summary=summary
    )


@with_help
def duplicates(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the copies that :func:`exprmap.tl.duplicates` found.

    Returns
    -------
    pandas.DataFrame
        A row for each copy: ``set``, ``name``, ``duplicate_of``, ``distance``, ``identical``,
        ``relation`` (``"copy"``, ``"same library"`` or ``"technical replicate"``) and, for counts,
        ``dispersion``: 0 for a copied column, and 1 for counting noise alone.
    """
    table = stored_table(adata, key, "duplicates")
    # Release 0.1.0 found copies only.
    return table if "relation" in table else table.assign(relation="copy", dispersion=float("nan"))


@with_help
def consensus_levels(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the scores of each number of clusters that :func:`exprmap.tl.consensus` tried.

    Returns
    -------
    pandas.DataFrame
        A row for each level: ``n_clusters``; its ``agreement`` with the votes, from 0 to 1; the
        ``stability`` of its weakest cluster, of those that the best level lacks; whether it
        ``holds``, is the ``best`` and was ``chosen``; and the ``p_value`` of the data as a whole.
    """
    return stored_table(
        adata,
        key,
        "consensus",
        table=lambda _, __, entry: entry["levels"].assign(p_value=entry["p_value"]),
    )


@with_help
def consensus_tree(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return how the clusters of the levels that hold lie within each other.

    Returns
    -------
    pandas.DataFrame
        A row for each cluster of each level: ``n_clusters``, ``cluster``, its ``parent`` in the
        level before (empty in the first), ``size``, and ``stability``, which is the mean Jaccard
        index with the most similar cluster of each round.
    """
    return stored_table(adata, key, "consensus", "tree").drop(columns="node")


@with_help
def associations(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`exprmap.tl.associations`.

    Returns
    -------
    pandas.DataFrame
        A row for each annotation, strongest first: ``annotation``, ``kind``, ``n``,
        ``n_classes``, ``strength``, ``p_value``, ``p_adjusted``, ``compared``, ``note``.
    """
    return stored_table(adata, key, "associations")


@with_help
def purity(adata: AnnData, key: str | None = None, *, part: str = "groups") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.purity`.

    Parameters
    ----------
    part
        ``"groups"``, ``"counts"``, ``"null"`` or ``"summary"``.

    Returns
    -------
    pandas.DataFrame
        For ``"groups"``: ``group``, ``size``, ``n_labelled``, ``label`` (missing if tied),
        ``misjudged``, ``purity``. For ``"counts"``: ``group``, ``label``, ``count``. For
        ``"null"``: each shuffle's ``misjudged``. For ``"summary"``: one row with ``groupby``,
        ``label`` and the stored numbers, ``p_value`` and ``p_value_note`` among them.
    """
    return stored_table(
        adata,
        key,
        "purity",
        part,
        groups="groups",
        counts="counts",
        null=lambda _, __, entry: pd.DataFrame({"misjudged": entry["null_misjudged"]}),
        summary=_summary("groupby", "label"),
    )


@with_help
def stability(adata: AnnData, key: str | None = None, *, part: str = "groups") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.stability`.

    Parameters
    ----------
    part
        ``"groups"``, ``"items"``, ``"edges"`` or ``"summary"``.

    Returns
    -------
    pandas.DataFrame
        For ``"groups"``: ``group``, ``size``, ``support``, ``recovered``. For ``"items"``:
        ``name``, ``support``, ``group``. For ``"edges"``: ``source``, ``target``, ``support``.
        For ``"summary"``: one row with ``groupby``, ``genes_chosen_on`` and ``ari``.
    """
    return stored_table(
        adata,
        key,
        "stability",
        part,
        groups="groups",
        items=_items("support", "group"),
        edges="edges",
        summary=_summary("groupby", "genes_chosen_on"),
    )


@with_help
def map_quality(adata: AnnData, key: str | None = None, *, part: str = "items") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.map_quality`.

    Parameters
    ----------
    part
        ``"items"`` or ``"summary"``.

    Returns
    -------
    pandas.DataFrame
        For ``"items"``: ``name``, ``x``, ``y``, ``trustworthiness``, ``continuity``,
        ``neighbor_recall``, ``p_value``, ``unreliable``. For ``"summary"``: one row with
        ``basis`` and the whole map's scores.
    """
    scores = ("trustworthiness", "continuity", "neighbor_recall", "p_value", "unreliable")
    items = _items(*scores, basis="basis")
    return stored_table(adata, key, "map_quality", part, items=items, summary=_summary("basis"))


@with_help
def projection(adata: AnnData, key: str | None = None, *, label: str | None = None) -> pd.DataFrame:
    """Return the samples that :func:`exprmap.tl.project` has placed.

    Parameters
    ----------
    adata
        The new samples.
    label
        One of the columns that were transferred; by default the first.

    Returns
    -------
    pandas.DataFrame
        A row for each placed sample: ``name``, ``x``, ``y``, ``nearest``, ``distance``,
        ``novelty``, ``novel``, and if anything was transferred, ``value`` and ``confidence``.
    """
    return stored_table(adata, key, "project", "items", items=partial(_placed, label))


def _placed(label: str | None, adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    rows = _items("nearest", "distance", "novelty", "novel", basis="stored_as")
    transferred = entry["transferred"].set_index("label")["column"]
    if label is None and transferred.empty:
        return rows(adata, key, entry)
    label = transferred.index[0] if label is None else label
    column = transferred[one_of("label", label, list(transferred.index))]
    return rows(adata, key, entry, value=column, confidence=f"{column}_confidence")


@with_help
def scalings(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`exprmap.tl.compare_scalings`.

    Returns
    -------
    pandas.DataFrame
        A row for each scaling.
    """
    return stored_table(adata, key, "compare_scalings")


@with_help
def dbscan_search(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return what each radius tried by :func:`exprmap.tl.dbscan` gave.

    Returns
    -------
    pandas.DataFrame
        A row for each radius: ``eps``, ``n_clusters``, the share ``unassigned``, ``silhouette``,
        ``valid`` and ``chosen``.
    """
    return stored_table(adata, key, "dbscan", "search")


@with_help
def som_training(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the training curve of a self-organizing map.

    Returns
    -------
    pandas.DataFrame
        A row for each ``epoch``: the mean distance from item to winning node (``error``), the
        ``radius``, and the ``learning_rate``, which batch training lacks.
    """
    return stored_table(adata, key, "som", "training", allow_subset=True)


@with_help
def clusterings(adata: AnnData, key: str | None = None, *, part: str = "summary") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.compare_clusterings`.

    Parameters
    ----------
    part
        ``"summary"``, ``"curves"`` or ``"enrichment"``.

    Returns
    -------
    pandas.DataFrame
        Each has ``space`` and ``method``. The summary adds the ``column`` with the clusters,
        ``n_clusters`` (0 if the method found none), ``davies_bouldin``, ``unassigned`` and, with
        a label, ``ari`` and ``n_enriched`` (labels with an enriched cluster). The curves add
        ``n_clusters``, ``davies_bouldin`` and ``chosen``. The enrichment adds the columns of
        :func:`exprmap.tl.enrichment`, for each cluster and label that overlap.
    """
    return stored_table(
        adata,
        key,
        "compare_clusterings",
        part,
        summary="table",
        curves=_curves,
        enrichment=_by_method,
    )


def _curves(adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    place = ["space", "method", "n_clusters"]
    tried, chosen = (pd.MultiIndex.from_frame(entry[name][place]) for name in ("curves", "table"))
    return entry["curves"].assign(chosen=tried.isin(chosen))


def _by_method(adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    if "enrichment" not in entry:
        raise ValueError("There is no enrichment. Run tl.compare_clusterings with a `label`.")
    return entry["enrichment"].set_index(["space", "method"]).reset_index()


@with_help
def robustness(adata: AnnData, key: str | None = None, *, part: str = "summary") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.filter_robustness`.

    Parameters
    ----------
    part
        ``"summary"``, ``"labels"`` or ``"enrichment"``.

    Returns
    -------
    pandas.DataFrame
        Each has ``cutoff``. The summary adds ``n_genes``, ``n_clusters``, ``unassigned``,
        ``silhouette``, ``ari`` and ``n_enriched`` (labels with an enriched cluster). The
        enrichment adds the columns of :func:`exprmap.tl.enrichment`, for each cluster and label
        that overlap. ``"labels"`` keeps, for every label, only its most enriched cluster.
    """
    labels = partial(_by_cutoff, best_only=True)
    return stored_table(
        adata, key, "filter_robustness", part, summary="table", labels=labels, enrichment=_by_cutoff
    )


def _by_cutoff(adata: AnnData, key: str, entry: Entry, *, best_only: bool = False) -> pd.DataFrame:
    tests = entry["enrichment"].set_index("cutoff").reset_index().astype({"label": object})
    if best_only:
        place = ["cutoff", "label"]
        best = tests.sort_values(["p_value", "overlap"], ascending=[True, False])
        grid = pd.MultiIndex.from_product([entry["table"]["cutoff"], entry["labels"]], names=place)
        tests = best.drop_duplicates(place).set_index(place).reindex(grid).reset_index()
        tests["significant"] = tests["significant"].eq(True)
    return tests.assign(label=pd.Categorical(tests["label"], list(entry["labels"])))
