"""The tables that tools store, which one getter finds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import as_labels, select, stored, stored_params
from exprmap._lookup.symbols import gene_symbols
from exprmap._provenance import columns_of
from exprmap._provenance.record import RECORD
from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.messages import inform
from exprmap.core.stats.significance import ALPHA
from exprmap.get._help import with_help

Entry = Mapping[str, Any]
#: The name of a stored table, or a function that makes one from the data, the key and the entry.
Part = str | Callable[[AnnData, str, Entry], pd.DataFrame]
_MODEL_COLUMNS = ("verdict", "score", "separation", "p_value", "swapped_with")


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


def _summary(params: Sequence[str], adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    """Put a result's single numbers and texts in one row, after some of its parameters."""
    values = {name: entry["params"].get(name) or "" for name in params}
    names = sorted(set(entry) - {RECORD})
    values |= {name: entry[name] for name in names if pd.api.types.is_scalar(entry[name])}
    return pd.DataFrame([values])


def _items(
    columns: Sequence[str], adata: AnnData, key: str, entry: Entry, basis: str = "", **further: str
) -> pd.DataFrame:
    """List the items that have the first of the result's ``columns``.

    ``basis`` is the parameter that names a map, on which their places are wanted.
    """
    items = select(adata, axis=entry["params"]["axis"])
    table = pd.DataFrame({"name": items.names})
    if basis:
        table[["x", "y"]] = items.coords(entry["params"][basis])
    for name, column in ({name: f"{key}_{name}" for name in columns} | further).items():
        table[name] = items.column(column).array
    return table.dropna(subset=columns[0], ignore_index=True)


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
    part = one_of("part", part, ("table", "components", "confounding", "skipped"))
    return stored_table(adata, key, "variance_explained", part)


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
    summary = partial(_summary, ["groupby", "time", "event", "unit", "reference"])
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
        summary=partial(_summary, ["groupby", "label"]),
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
        items=partial(_items, ["support", "group"]),
        edges="edges",
        summary=partial(_summary, ["groupby", "genes_chosen_on"]),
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
    items = partial(_items, scores, basis="basis")
    return stored_table(
        adata, key, "map_quality", part, items=items, summary=partial(_summary, ["basis"])
    )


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
    key, entry = stored(adata, key, "project", allow_subset=True)
    transferred, further = entry["transferred"].set_index("label")["column"], {}
    label = next(iter(transferred.index), None) if label is None else label
    if label is not None:
        column = transferred[one_of("label", label, list(transferred.index))]
        further = {"value": column, "confidence": f"{column}_confidence"}
    return _items(
        ["nearest", "distance", "novelty", "novel"], adata, key, entry, "stored_as", **further
    )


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


@with_help
def hidden_factors(
    adata: AnnData, key: str | None = None, *, part: str = "factors"
) -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.hidden_factors`.

    Parameters
    ----------
    part
        ``"factors"``, or ``"items"`` for the samples' scores.

    Returns
    -------
    pandas.DataFrame
        ``"factors"`` has a row for each ``factor``: its ``share`` of the variance, the
        ``share_by_chance`` that noise would reach, its leading ``genes``, and the ``cause`` that
        their classes suggest, if any. ``label_overlap`` is the part of the label's effect that
        looks like the factor, and ``label_p_value`` tests the label allowing for this factor and
        those before it.

        ``"items"`` has a row for each sample: ``name``, ``hidden_1``, ``hidden_2``, ...
    """
    return stored_table(adata, key, "hidden_factors", part, factors="table", items=_scores)


def _scores(adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    scores = {f"hidden_{k + 1}": column for k, column in enumerate(select(adata).array(key).T)}
    return pd.DataFrame({"name": adata.obs_names, **scores})


@with_help
def sample_qc(adata: AnnData, key: str | None = None, *, part: str = "samples") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.sample_qc`.

    Parameters
    ----------
    part
        ``"samples"``, or ``"flags"`` for a row for each flag: ``name``, ``check``, ``failed``,
        ``value`` and ``reason``. ``"genes"`` lists, for up to 12 misfits, the genes that are
        furthest from what the other samples predict: ``name``, ``gene``, ``symbol``, ``class``,
        ``log2_fold``, and ``of_class`` (the median of the class). For a mixture it lists both
        groups' markers, with their fold change in the other group as ``of_partner``.

    Returns
    -------
    pandas.DataFrame
        A row for each sample, the worst first: ``name``, ``label``, ``flag``, ``failed``,
        ``reason``, ``sex`` and ``y_low``. Then the measures: ``total`` (reads), ``detected``
        (genes), ``top_share`` (of the 50 top genes, or the top 5% if fewer), ``missing`` (a
        share), ``median`` and ``iqr`` (of the log values), ``correlation`` (with the median of all
        samples), ``replicate_correlation``, ``distance`` (from what the other samples predict, in
        log2 units), ``nearest_distance``, ``misfit`` (the variance of those errors, where 1 is
        usual), ``isolation`` (the distance from the most similar samples, where 1 is usual),
        ``score`` (``misfit`` as a robust z-score),
        ``mitochondrial_share``, ``ribosomal_rna_share``, ``ribosomal_protein_share``,
        ``haemoglobin_share``, ``non_coding_share``, ``length_bias`` (the log2 fold change from a
        typical sample for each tenfold of gene length), ``mixture_share``, and the log levels
        ``xist`` and ``y``. A measure that does not apply is missing.
    """
    one_of("part", part, ("samples", "flags", "genes"))
    key, entry = stored(adata, key, "sample_qc", allow_subset=True)
    if part == "genes" and part not in entry:
        raise ValueError("This result is of an earlier release. Run tl.sample_qc again.")
    if part != "samples":
        rows = entry["table" if part == "flags" else part]
        return rows[rows["name"].isin(adata.obs_names)].reset_index(drop=True)
    items, label = select(adata), entry["params"].get("label")
    table = pd.DataFrame({"name": items.names})
    table["label"] = items.labels(label) if label else pd.Categorical([None] * len(table))
    for column in columns_of(adata, key):
        table[column.removeprefix(f"{key}_")] = items.column(column).array
    table = table.dropna(subset="flag").astype({"flag": bool, "failed": bool, "reason": object})
    return table.sort_values(["failed", "flag", "score"], ascending=False, ignore_index=True)


@with_help
def outliers(
    adata: AnnData, key: str | None = None, *, part: Literal["flagged", "all", "labels"] = "flagged"
) -> pd.DataFrame:
    """Return the samples that :func:`exprmap.tl.outliers` flagged, most suspect first.

    Parameters
    ----------
    part
        ``"flagged"`` for those samples, ``"all"`` for every sample that has a rank, or ``"labels"``
        for each ``label``'s ``size``, ``separation`` and ``status``. After the vote, the samples
        that are flagged only for their cluster follow the others in both.

    Returns
    -------
    pandas.DataFrame
        A row for each sample: ``name``, its given ``label``, the ``suggested`` one, the
        ``evidence`` in words, the flags ``outlier`` and ``off_cluster``, the ``verdict``, the
        ``score``, the ``separation`` of its class from the likeliest other in standard deviations,
        a ``p_value`` that allows for all samples having been tried, the sample that it was
        ``swapped_with``, its ``cluster`` and the ``cluster_label``.
        Flagged samples also have their neighbours' ``votes`` for the suggestion
        and their ``own_votes``, and the distance to the nearest sample of either label
        (``distance_own``, ``distance_suggested``).
    """
    key, entry = stored_outliers(adata, key)
    if one_of("part", part, ("flagged", "all", "labels")) == "labels":
        return entry["labels"].reset_index(drop=True)
    params = entry["params"]
    # The rank ties a sample to its row, whatever it has since been renamed to.
    ranks = select(adata, axis=params["axis"]).column(f"{key}_rank").dropna().sort_values()
    table = entry["table"].iloc[ranks.to_numpy(int) - 1].reset_index(drop=True)
    renamed = dict(zip(table["name"], ranks.index, strict=True))
    table["name"] = pd.Series(ranks.index, dtype=object)
    # Release 0.1.0 stored none of these, and 0.2.0 no p-value.
    table = table.assign(**{name: None for name in _MODEL_COLUMNS if name not in table})
    table["swapped_with"] = (
        table["swapped_with"].astype(object).map(lambda old: renamed.get(old, old))
    )
    if part == "flagged" and params.get("method") == "model":
        table = table[table["outlier"].fillna(False).astype(bool)]
    evidence = [_evidence(row, params) for row in table.itertuples()]
    table.insert(3, "evidence", pd.Series(evidence, table.index, dtype=object))
    return table


def stored_outliers(adata: AnnData, key: str | None) -> tuple[str, Entry]:
    """Find a result of ``tl.outliers``, whose default key is not its name."""
    key = "outlier" if key is None and stored_params(adata, "outlier") else key
    return stored(adata, key, "outliers", allow_subset=True)


def _evidence(row: Any, params: Mapping[str, Any]) -> str:
    verdicts = {
        "another class": f"a model of the other samples takes it for '{row.suggested}'",
        "between classes": f"it lies between '{row.label}' and '{row.suggested}'",
        "unlike any class": "it is far from its own class, and fits no other",
    }
    swap = f"it and '{row.swapped_with}' each fit the other's label"
    clauses = [swap if pd.notna(row.swapped_with) else verdicts.get(row.verdict)]
    if pd.notna(row.votes):
        neighbours = f"{params['n_neighbors']} nearest neighbours"
        clauses.append(f"{row.votes} of its {neighbours} are '{row.suggested}'")
    if pd.notna(row.off_cluster) and row.off_cluster:
        clauses.append(f"its cluster, {row.cluster}, is enriched for '{row.cluster_label}'")
    return "; ".join(filter(None, clauses))


@with_help
def enrichment(
    adata: AnnData, key: str | None = None, *, significant: bool = False, n_top: int | None = None
) -> pd.DataFrame:
    """Return the tests of :func:`exprmap.tl.enrichment`, strongest first.

    Parameters
    ----------
    significant
        Return only the significant pairs.
    n_top
        Keep only this many labels or gene sets: each group's strongest, then its second, and so on.

    Returns
    -------
    pandas.DataFrame
        The stored table, with ``share`` (of the label's items that are in the group) and
        ``misplaced`` (the group has such items, but is enriched for other labels only). The
        categories of ``label`` are ordered so that a heat map has a diagonal.
    """
    entry = stored(adata, key, "enrichment")[1]
    table = entry["table"].assign(share=lambda rows: rows["overlap"] / rows["label_size"])
    named = table.groupby("group", observed=True)["significant"].transform("any")
    strays = (table["overlap"] > 0) & (table["share"] <= 0.5) & ~table["significant"]
    table["misplaced"] = named & strays & bool(entry["params"].get("label"))
    table = table.sort_values(["p_value", "share"], ascending=[True, False], kind="stable")
    if n_top is not None:
        turn = table.groupby("group", observed=True).cumcount() + len(table) * ~table["significant"]
        in_turn = table["label"].iloc[np.argsort(turn.to_numpy(), kind="stable")]
        table = table[table["label"].isin(in_turn.unique()[: whole_number("n_top", n_top)])]
    homes = table.drop_duplicates("label").sort_values("group", kind="stable")
    table = table.assign(label=table["label"].cat.set_categories(homes["label"].tolist()))
    return (table[table["significant"]] if significant else table).reset_index(drop=True)


@with_help
def markers(
    adata: AnnData,
    key: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    n_top: int | None = None,
) -> pd.DataFrame:
    """Return the genes of :func:`exprmap.tl.markers`, each group's best first.

    Parameters
    ----------
    groups
        The groups to list; all by default.
    n_top
        The number of genes for each group; by default all that were stored.

    Returns
    -------
    pandas.DataFrame
        A row for each group and gene: ``group``, ``gene``, ``symbol`` (the gene's name where it
        has none), ``log2_fold_change`` and ``auc`` against all other samples, and ``score``, the
        moderated t. ``p_value`` and ``p_adjusted`` (Benjamini-Hochberg, within the group) are
        missing where they would be circular. ``is_marker`` marks up to 200 of the group's clearly
        raised genes.
    """
    entry = stored(adata, key, "markers")[1]
    table, n_stored, n_genes = entry["table"], entry["params"]["n_top"], entry["n_genes"]
    if groups is not None:
        wanted = [str(name) for name in as_labels(np.atleast_1d(groups))]
        known = table["group"].cat.categories
        table = table[table["group"].isin([one_of("groups", name, known) for name in wanted])]
    n_top = n_genes if n_top is None else whole_number("n_top", n_top)
    if n_stored < min(n_top, n_genes):
        inform(
            f"The table holds each group's best {n_stored:,} of {n_genes:,} genes. "
            "For more, run tl.markers with a larger `n_top`."
        )
    table = table.groupby("group", observed=True).head(n_top).reset_index(drop=True)
    table = table.astype({"gene": object, "symbol": object})
    table["group"] = table["group"].cat.remove_unused_categories()
    return _with_symbols(adata, table)


def _with_symbols(adata: AnnData, table: pd.DataFrame) -> pd.DataFrame:
    """Give genes the symbols that they have now, which may have been added since the tool ran."""
    symbols = gene_symbols(adata).set_axis(adata.var_names)[~adata.var_names.duplicated(keep=False)]
    present = table["gene"].map(symbols)
    return table.assign(symbol=table["symbol"].where(present.isna(), present))


@with_help
def contrasts(
    adata: AnnData,
    key: str | None = None,
    *,
    contrast: str | None = None,
    n_top: int | None = None,
    part: str = "genes",
) -> pd.DataFrame:
    """Return the tests of :func:`exprmap.tl.contrasts`, each contrast's lowest p-value first.

    Parameters
    ----------
    contrast
        The name of one contrast; all by default.
    n_top
        Keep only each contrast's leading genes: of those at a false discovery rate of 5%, the ones
        whose change is largest at the near end of its confidence interval.
    part
        ``"genes"``, ``"summary"`` or ``"detection"``.

    Returns
    -------
    pandas.DataFrame
        For ``"genes"``, a row for each contrast and tested gene: ``contrast``, ``gene``,
        ``symbol``, ``mean`` (log2 counts per million, for counts), ``log2_fold_change``, the
        moderated ``t``, ``p_value`` and ``p_adjusted`` (Benjamini-Hochberg, within the contrast).
        ``"summary"`` says what each contrast compares, and counts its genes: ``n_tested``, and
        ``n_up`` and ``n_down`` at a false discovery rate of 5%. ``"detection"`` is empty unless low
        values go missing. It counts the replicates in which a gene was ``detected`` and
        ``detected_reference``, with Fisher's test, and marks the genes that are ``all_or_none``.
    """
    entry = stored(adata, key, "contrasts")[1]
    part = one_of("part", part, ("genes", "summary", "detection"))
    table = entry["table" if part == "genes" else part]
    if contrast is not None:
        one_of("contrast", contrast, entry["summary"]["contrast"].tolist())
        table = table[table["contrast"] == contrast]
    if n_top is not None and part == "genes":
        table = table[table["p_adjusted"] <= ALPHA]
        # These intervals just touch 0 for the last gene that passes.
        t = table["t"].abs()
        critical = t.groupby(table["contrast"], observed=True).transform("min")
        least = table["log2_fold_change"].abs() * (1 - critical / t)
        table = table.iloc[np.lexsort((-least, table["contrast"].cat.codes))]
        table = table.groupby("contrast", observed=True).head(whole_number("n_top", n_top))
    texts = dict.fromkeys(table.select_dtypes("category"), object)
    table = table.astype(texts).reset_index(drop=True)
    return _with_symbols(adata, table) if "symbol" in table else table
