from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis import Axis, Items, Mask, Results, circular_choice, select, tool
from exprmap._design import Block, StudyDesign
from exprmap._design.design import copied_from
from exprmap._design.sheet import Sheet
from exprmap._utils.checks import number, one_of, whole_number
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, listed
from exprmap.core.groups import UNASSIGNED
from exprmap.core.neighbors.distances import comparable, parse_metric
from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.confounding import Overlap
from exprmap.core.stats.crosstab import same_groups
from exprmap.core.stats.label_tests import off_cluster
from exprmap.core.stats.linear import Model
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.ridge import MAX_EXACT
from exprmap.core.stats.significance import ALPHA
from exprmap.core.stats.wrong_labels import (
    ANOTHER_CLASS,
    BETWEEN,
    MIN_SCORE,
    UNLIKE,
    VERDICTS,
    LabelVerdicts,
    judge_labels,
    neighbor_evidence,
    neighbor_vote,
)
from exprmap.tl._common.inputs import distance_input
from exprmap.tl._common.label_tests import class_labels

_MIN_ITEMS = 6


@tool
def outliers(
    adata: AnnData,
    label: str,
    groupby: str | None = None,
    *,
    method: Literal["model", "vote"] = "model",
    block: Block = None,
    min_score: float = MIN_SCORE,
    n_neighbors: int = 5,
    min_votes: int | None = None,
    metric: str = "pearson",
    alpha: float = ALPHA,
    axis: Axis | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Flag samples whose label disagrees with their expression, and name those that were swapped.

    Each label is predicted from markers that were chosen without the sample or other suspects. A
    sample is flagged if it clearly belongs to another class, and not if it only lies between two
    that blend. Finding a swap takes at least three replicates in each group.
    :func:`exprmap.get.outliers` gives the evidence.

    Parameters
    ----------
    {adata}
    label
        The column with the labels to check.
    groupby
        Clusters, such as ``"dbscan"``, for the rule of Taskesen and Reinders 2016 as well: the
        sample's cluster is enriched for other labels, and not for its own.
    method
        ``"model"`` is cross-validated ridge regression. ``"vote"`` flags a sample if most of its
        nearest labelled samples share another label.
    block
        The columns within which the model compares labels, such as the donor or batch. By default
        they are read from the annotation, and ``"none"`` uses none.
    min_score
        The lowest score that the model flags. A sample halfway between two distinct classes
        scores about 0.3, and one in the middle of the other class 1.3.
    n_neighbors
        The number of nearest labelled samples that vote. For the model they are only evidence.
    min_votes
        The number that must share another label; by default four fifths, rounded up. Giving it
        chooses ``method="vote"``.
    metric
        The distance by which neighbours are found.
    alpha
        The false discovery rate up to which a cluster counts as enriched.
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
        Writes ``obs["outlier"]``, which is missing where a sample cannot be judged, and after
        ``outlier_``: the ``score``, the ``rank`` from 1 for the most suspect, the ``verdict``,
        ``off_cluster``, and for the flagged the ``suggested`` label and the sample that it was
        ``swapped_with``. The vote ranks only those that it flags, and gives no verdicts or swaps.
        ``uns["outlier"]`` holds the evidence in ``table``, each label's standing in ``labels``,
        and any caveat in ``note``.

    See Also
    --------
    exprmap.get.outliers : The results as a table.
    exprmap.pl.outliers : Draw how suspect each sample's label is.
    exprmap.tl.sample_qc : Check the quality of each sample.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    A cerebellum is given the wrong label, and is found.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata.obs.loc["cerebellum_1", "tissue"] = "liver"
    >>> em.tl.outliers(adata, "tissue")
    >>> em.get.outliers(adata)[["name", "label", "suggested"]].head(1)
               name  label   suggested
    0  cerebellum_1  liver  cerebellum
    """
    options = {"layer": layer, "use_rep": use_rep, "mask_obs": mask_obs, "mask_var": mask_var}
    items = select(adata, axis=axis, groupby=groupby or label, **options)  # type: ignore[arg-type]
    label, groupby = (label, items.source) if groupby else (items.source, None)
    key = items.key("outlier", key_added)
    by_vote = one_of("method", method, ("model", "vote")) == "vote" or min_votes is not None
    n_neighbors = whole_number("n_neighbors", n_neighbors)
    min_votes = -(-4 * n_neighbors // 5) if min_votes is None else min_votes
    if not n_neighbors / 2 < whole_number("min_votes", min_votes) <= n_neighbors:
        raise ValueError(f"`min_votes` must be a majority of the {n_neighbors} `n_neighbors`.")
    if by_vote and block is not None:
        raise ValueError("The vote cannot heed a `block`. Leave it out, or use the model.")
    alpha = number("alpha", alpha, minimum=0, maximum=1)
    min_score = number("min_score", min_score, minimum=0)
    items = items.keep(class_labels(items, label).codes >= 0)
    if by_vote:
        items, x = distance_input(items, metric, minimum=n_neighbors + 1)
    else:
        items, x = _model_input(items, metric)
        n_neighbors = min(n_neighbors, len(items) - 1)
    labels = class_labels(items, label)
    codes = labels.codes.astype(int)
    blocks: list[str] = []
    if by_vote:
        neighbors = nearest_k(x, n_neighbors, metric=metric, n_jobs=n_jobs).indices
        found = neighbor_vote(neighbors, codes, min_votes)
        choice = items.gene_choice
        notes = [choice.caveat("which can hide wrong labels")] if choice else []
    else:
        found, blocks, notes = _model(items, x, label, codes, block, min_score)
    flagged = found.judged & (found.verdict == ANOTHER_CLASS)
    has_verdict = (found.judged | (found.verdict == UNLIKE)) & (not by_vote)
    verdict = np.where(has_verdict, found.verdict, UNASSIGNED)
    groups = items.labels(groupby) if groupby else pd.Categorical([None] * len(items))
    is_off, undecided, cluster_label = off_cluster(groups.codes, codes, alpha)

    def named(numbers: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(numbers, labels.categories)

    suspect = flagged | is_off
    suggested = np.where(is_off & ~flagged, cluster_label, found.rival)
    wanted = np.column_stack([codes, suggested])
    votes, nearest = neighbor_evidence(x, wanted, suspect, n_neighbors, metric, exact=by_vote)
    table = pd.DataFrame(
        {
            "name": items.names,
            "label": labels,
            "suggested": named(np.where(suspect | (verdict == BETWEEN), suggested, UNASSIGNED)),
            "outlier": pd.arrays.BooleanArray(flagged, ~found.judged),
            "off_cluster": pd.arrays.BooleanArray(is_off, undecided | (not groupby)),
            "verdict": pd.Categorical.from_codes(verdict, VERDICTS),
            "score": found.score,
            "separation": found.apart,
            "p_value": found.p_value,
            "swapped_with": pd.Categorical(
                items.names.take(found.partner).where(found.partner >= 0)
            ),
            "votes": pd.array(votes[:, 1], dtype="Int64"),
            "own_votes": pd.array(votes[:, 0], dtype="Int64"),
            "distance_own": nearest[:, 0],
            "distance_suggested": nearest[:, 1],
            "cluster": groups,
            "cluster_label": named(cluster_label),
        }
    )
    if by_vote:
        order = np.lexsort((nearest[:, 1] - nearest[:, 0], -votes[:, 1], ~flagged))
        order = order[suspect[order]]
    else:
        order = np.lexsort((-found.score, ~flagged))
    rank = pd.array([None] * len(items), dtype="Int64")
    rank[order] = np.arange(len(order)) + 1

    standing = pd.DataFrame(
        {"label": labels.categories, "size": np.bincount(codes), **found.classes}
    )
    unjudged = [
        f"Labels that are {status} were not judged: {listed(rows['label'])}."
        for status, rows in standing.groupby("status")
        if status != "judged"
    ]
    if note := " ".join(unjudged + notes):
        inform(note)

    results = Results(
        items,
        key,
        "outliers",
        label=label,
        groupby=groupby,
        method="vote" if by_vote else "model",
        n_neighbors=n_neighbors,
        metric=metric,
        alpha=alpha,
        **({"min_votes": min_votes} if by_vote else {"block": block, "min_score": min_score}),
    )
    results.column(key, table["outlier"].array)
    results.column(f"{key}_suggested", named(np.where(flagged, found.rival, UNASSIGNED)))
    for name in ("off_cluster", "verdict", "score", "swapped_with"):
        results.column(f"{key}_{name}", table[name].array)
    results.column(f"{key}_rank", rank)
    results.summary(table=table.iloc[order], labels=standing, blocks=blocks, note=note)
    return results.commit(copy)


def _model_input(items: Items, metric: str) -> tuple[Items, Any]:
    """Return the items that can be judged, and their values. Many stay as they are stored."""
    if len(items) > MAX_EXACT:
        x = items.matrix(keep_sparse=True, compact=True)
        if not sparse.issparse(x) and comparable(x, metric).all():
            return items, x
        if sparse.issparse(x) and not np.isnan(x.data).any():
            x.eliminate_zeros()
            usable = np.diff(x.indptr) > 0
            items = items.keep_usable(usable, parse_metric(metric).requirement, minimum=_MIN_ITEMS)
            return items, x if usable.all() else x[usable]
        del x
    return distance_input(items, metric, minimum=_MIN_ITEMS)


def _model(
    items: Items, x: Any, label: str, codes: np.ndarray, block: Block, min_score: float
) -> tuple[LabelVerdicts, list[str], list[str]]:
    """Return the model's verdicts, the blocks that it allowed for, and any caveats."""
    n_classes = codes.max() + 1
    require_memory(
        8 * 10 * len(codes) * n_classes,
        f"Scoring {counted(len(codes), items.noun)} for {n_classes:,} labels",
        'Use `method="vote"`.',
    )
    study = StudyDesign(items, block)
    originals = copied_from(items, x) if len(codes) <= MAX_EXACT else None
    comparison = study.comparison(label, codes, originals)
    units, names = comparison.replicates.units, comparison.replicates.blocks
    columns = [study.sheet[name] for name in names]
    found = judge_labels(
        x if sparse.issparse(x) else fill_missing(x)[0],
        codes,
        others=Model(comparison.baseline, comparison.strata).part(units),
        units=units,
        blocks=[column.codes for column in columns if column.kind == "classes"],
        min_score=min_score,
    )

    flagged, notes = found.verdict == ANOTHER_CLASS, []
    for pair in {frozenset(pair) for pair in np.c_[codes, found.rival][flagged]}:
        rows = np.isin(codes, list(pair))
        if name := _explanation(study.sheet, codes, np.where(flagged, found.rival, codes), rows):
            notes.append(f"Some {items.noun}s follow '{name}', which was not taken for a swap.")
            rows &= flagged
            flagged[rows], found.verdict[rows], found.partner[rows] = False, BETWEEN, -1
    if choice := circular_choice(replace(items, source=""), label):
        # A flag that survives such values stands, but the lack of one means nothing.
        notes.append(choice.caveat(f"which can hide wrong labels, so no {items.noun} is cleared"))
        found = replace(found, judged=flagged)
    return found, list(names), notes


def _explanation(sheet: Sheet, given: np.ndarray, mended: np.ndarray, rows: np.ndarray) -> str:
    """Name a column that splits some rows as the mended labels do, for a reason of its own."""
    for column in (sheet[name] for name in sheet.names):
        if same_groups(column.codes[rows] + 1, mended[rows]):
            # What follows the label too closely for chance is the same fact, written correctly.
            overlap = Overlap.of(combine(given[rows]), combine(mended[rows]))
            if column.meaning == "technical" or (overlap and overlap.p_value > ALPHA):
                return column.name
    return ""
