"""Checks of the samples themselves: their quality, and whether any is there twice."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, Mask, Results, select, tool
from exprmap._design.design import StudyDesign
from exprmap._design.plan import model_matrix
from exprmap._lookup.annotations import user_columns
from exprmap._lookup.counts import counts_beside, values_as_read
from exprmap._lookup.gene_ids import gene_classes, gene_facts
from exprmap._utils.checks import number, one_of
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, listed
from exprmap.core.groups import largest_first, members
from exprmap.core.neighbors.distances import between, prepare
from exprmap.core.neighbors.duplicates import LIKENESS_METRICS, first_equal_rows, joined, near_pairs
from exprmap.core.neighbors.libraries import best_counted, dispersion, poisson_pairs
from exprmap.core.quality.assessment import Assessment, Flag, assess
from exprmap.core.quality.residuals import MILD_MISFIT
from exprmap.core.stats.linear import Model
from exprmap.core.stats.replicates import combine
from exprmap.tl._common.inputs import distance_input

_MAX_DESCRIBED, _N_ODD_GENES = 12, 20
_SEX_COLUMN = re.compile(r"(?<![a-z])(sex|gender)(?![a-z])", re.I)
_SEX_WORDS = {"female": "female", "woman": "female", "male": "male", "man": "male"}
_SEX_CODES = _SEX_WORDS | {"f": "female", "w": "female", "xx": "female", "m": "male", "xy": "male"}

# Two draws from one library have a dispersion of 1. A copy, however it was scaled, has far less.
_POISSON_RANGE = (0.5, 2.0)


@tool(as_read=True, any_values=True)
def sample_qc(
    adata: AnnData,
    label: str | None = None,
    *,
    sex: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Flag the samples that failed, are outliers, are mixtures or have the wrong sex.

    It takes the values as they were read, or normalised, and works best on all genes. If ``X`` or
    ``logcounts`` has a layer ``counts`` beside it, that is read, unless ``layer`` is ``"X"``. Each
    sample is predicted from the others by the design's model (see :func:`exprmap.tl.design`). A
    sample that looks like another group is not flagged here, because its quality is good. Such
    samples are found by :func:`exprmap.tl.outliers`.

    Parameters
    ----------
    {adata}
    label
        The column of ``obs`` that says which samples are replicates. Mixtures of two groups are
        found only with it.
    sex
        The column of ``obs`` with the recorded sex. By default, one that is called sex or gender,
        or holds "female" and "male".
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["qc_flag"]``, ``["qc_reason"]``, ``["qc_failed"]`` (too bad to analyse),
        ``["qc_sex"]``, ``["qc_score"]`` (the highest agrees least with its replicates), and the
        other measures of :func:`exprmap.get.sample_qc` as ``qc_*``. ``uns["qc"]["table"]`` has a
        row for each flag, and ``["genes"]`` the genes that are furthest off.

    See Also
    --------
    exprmap.get.sample_qc : The results as a table.
    exprmap.pl.sample_qc : Draw each sample's quality measures.
    exprmap.tl.duplicates : Find samples that are copies of each other.
    exprmap.tl.outliers : Find mislabelled and swapped samples.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.sample_qc(adata, "tissue")
    >>> em.get.sample_qc(adata)["flag"].value_counts()
    flag
    False    189
    Name: count, dtype: int64
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    items = items if layer == "X" else counts_beside(items)
    key = items.key("qc", key_added)
    labels = pd.Categorical([None] * len(items)) if label is None else items.labels(label)
    sex, recorded = _recorded_sexes(items, sex)
    if sex is not None:
        # Of the columns that were searched, the result depends on this one alone.
        items.column(sex)
    x, judged = values_as_read(items)
    genes = gene_facts(adata)[1].iloc[items.features].reset_index(drop=True)
    classes = gene_classes(genes)
    model, groupings = _replicates(items, label, labels.codes.astype(int))
    found = assess(x, judged, model, groupings, classes, genes["length"].to_numpy(float))

    flags, sexes = list(found.flags), found.sexes
    for row, mixture in found.mixtures.items():
        partner = labels.categories[mixture.partner]
        reason = f"a mixture of '{labels[row]}' with about {mixture.share:.0%} of '{partner}'"
        flags.append(Flag(row, "mixture", reason, mixture.share))
    table = pd.DataFrame([*flags, *_sex_flags(sexes, recorded)], columns=Flag._fields)
    rows = table["row"].to_numpy(int)
    table = table.assign(name=items.names[rows]).astype({"failed": bool, "value": float})
    everyone = np.arange(len(items))
    reasons = table["reason"].groupby(rows).agg("; ".join).reindex(everyone, fill_value="")

    results = Results(items, key, "sample_qc", label=label, sex=sex, kind=judged.kind)
    results.column(f"{key}_flag", np.isin(everyone, rows))
    results.column(f"{key}_failed", np.isin(everyone, rows[table["failed"]]))
    results.column(f"{key}_reason", reasons.to_numpy(object))
    results.column(f"{key}_sex", sexes["sex"].where(sexes["sex"] != "").to_numpy(object))
    results.column(f"{key}_y_low", sexes["y_low"].to_numpy())
    for name, values in found.measures.join(sexes[["xist", "y"]]).items():
        results.column(f"{key}_{name}", values.to_numpy(float))
    results.summary(
        table=table[["name", "check", "failed", "value", "reason"]],
        genes=_odd_genes(items, found, genes["approved_symbol"], classes),
        n_sex_agreed=np.sum((sexes["sex"] == recorded) & (recorded != "")),
    )
    results.names_in("table/name", "genes/name")
    results.names_in("genes/gene", of_features=True)
    flagged = items.names[np.unique(rows)]
    inform(
        f"Flagged {len(flagged):,} of {counted(len(items), 'sample')}"
        + (f": {listed(flagged)}." if len(flagged) else ".")
    )
    return results.commit(copy)


def _replicates(items: Items, label: str | None, codes: np.ndarray) -> tuple[Model, np.ndarray]:
    """Build the model of the stored design, or of the one that the sheet suggests for the label."""
    design = StudyDesign(items.unrecorded())
    sheet, name = design.sheet, label or next(iter(design.labels), None)
    terms = [] if name is None else design.plan(name).terms
    if label and (label,) not in terms:
        terms = [(label,)]
    columns = {name: sheet[name] for term in terms for name in term}
    for name in columns:
        # The result depends on these columns, and does not go stale with the others.
        items.column(name)
    classes = {name: each.codes for name, each in columns.items() if each.kind != "quantity"}
    # The column with the most classes costs nothing as the strata.
    finest = max(classes, key=lambda name: classes[name].max(), default=None)
    strata = np.zeros(len(items), int) if finest is None else combine(classes[finest] + 1)
    matrix = model_matrix([term for term in terms if term != (finest,)], sheet)
    return Model(matrix, strata), np.array([codes, *classes.values()])


def _odd_genes(
    items: Items, found: Assessment, symbols: pd.Series, classes: pd.DataFrame
) -> pd.DataFrame:
    """List the genes that are furthest off in the worst misfits, and the markers of mixtures."""
    misfit = found.measures["misfit"]
    is_odd = (misfit > MILD_MISFIT) | misfit.index.isin([*found.mixtures])
    is_flagged = misfit.index.isin([*found.mixtures, *(flag.row for flag in found.flags)])
    worst = misfit.index[np.lexsort([-misfit, ~is_flagged])]
    classes = classes.iloc[found.genes].drop(columns="xist")
    genes = pd.DataFrame(
        {
            "gene": items.feature_names[found.genes],
            "symbol": symbols.to_numpy(str)[found.genes],
            "class": np.where(classes.any(axis=1), classes.idxmax(axis=1), ""),
        }
    )
    tables = [genes[:0].assign(name="", log2_fold=0.0, of_class=0.0, of_partner=0.0)]
    for row in worst[is_odd[worst]][:_MAX_DESCRIBED]:
        errors = found.errors.loc[row] - found.errors.loc[row].median()
        of_class = errors.groupby(genes["class"]).transform("median")
        table = genes.assign(name=items.names[row], log2_fold=errors, of_class=of_class)
        if mixture := found.mixtures.get(row):
            tables.append(table.iloc[mixture.markers].assign(of_partner=mixture.folds))
            continue
        # Each class is there with its most extreme gene, for the sake of the class's median.
        table = table.dropna().sort_values("log2_fold", key=abs, ascending=False)
        tables.append(table[(np.arange(len(table)) < _N_ODD_GENES) | ~table["class"].duplicated()])
    table = pd.concat(tables, ignore_index=True)
    return table[["name", *table.columns.drop("name")]]


def _recorded_sexes(items: Items, name: str | None) -> tuple[str | None, np.ndarray]:
    """Find the column, and read it as "female", "male" or an empty text."""

    def read(column: str, words: dict[str, str]) -> np.ndarray:
        labels = items.unrecorded().labels(column)
        known = [words.get(text.strip().lower(), "") for text in labels.categories]
        return np.array([*known, ""])[labels.codes]

    if name is not None:
        if not (sexes := read(name, _SEX_CODES)).astype(bool).any():
            raise ValueError(f"'{name}' must give the sex as female and male, or as F and M.")
        return name, sexes
    texts = [
        column
        for column in user_columns(items)
        if pd.api.types.infer_dtype(items.frame[column]) in ("string", "categorical")
    ]
    for column in sorted(texts, key=lambda column: not _SEX_COLUMN.search(column)):
        is_named = bool(_SEX_COLUMN.search(column))
        sexes = read(column, _SEX_CODES if is_named else _SEX_WORDS)
        if np.mean(sexes != "") > (0 if is_named else 0.5):
            return column, sexes
    return None, np.full(len(items), "")


def _sex_flags(sexes: pd.DataFrame, recorded: np.ndarray) -> Iterator[Flag]:
    calls = sexes["sex"].to_numpy(str)
    is_mixed = calls == "mixed"
    for row in np.flatnonzero((calls != "") & (recorded != "") & (calls != recorded) & ~is_mixed):
        reason = f"wrong sex: recorded as {recorded[row]}, but its genes say {calls[row]}"
        yield Flag(row, "sex", reason)
    # Where most samples are mixed, they are pools.
    for row, share in sexes["male_share"][is_mixed & (is_mixed.mean() <= 0.5)].items():
        about = "" if np.isnan(share) else f", about {share:.0%} male"
        reason = f"a mixture of the sexes: XIST and Y genes are both on{about}"
        yield Flag(row, "mixed_sex", reason, share)
    for row in np.flatnonzero(sexes["y_low"] & (recorded == "male")):
        reason = "Y low: recorded as male, but its Y genes are off, and no XIST tells its sex"
        yield Flag(row, "y_low", reason)


@tool(any_values=True)
def duplicates(
    adata: AnnData,
    label: str | None = None,
    *,
    metric: str = "spearman",
    tolerance: float = 0.02,
    max_distance: float | None = None,
    axis: Axis = "obs",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find repeated or near-identical samples, which make any grouping look better than it is.

    It finds columns that were copied, even if they were rescaled afterwards. With counts, raw or
    normalised, it also finds one library that was sequenced twice and given two names. Such samples
    differ by counting noise alone.

    Parameters
    ----------
    {adata}
    label
        The column that says which samples belong together. Lanes of one library that share it
        are technical replicates.
    metric
        A distance without ``abs_`` or ``anti_``. The default also finds a copy that was rescaled
        or logged, and is not swayed by a few very high values. ``"identical"`` finds equal values
        only, but takes linear time and keeps sparse data sparse.
    tolerance
        Two items are copies if their distance is at most this share of the usual spacing: the
        median distance to the second-nearest neighbour.
    max_distance
        A fixed bound on the distance, in place of ``tolerance``.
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
        Writes each set of copies to ``obs["duplicates"]`` (missing for all other samples), and
        marks all but each set's first in ``obs["duplicates_redundant"]``. Technical replicates
        that make up a whole label are in no set.
        ``uns["duplicates"]["table"]`` is that of :func:`exprmap.get.duplicates`.

    See Also
    --------
    exprmap.get.duplicates : The results as a table.
    exprmap.tl.sample_qc : Check the quality of each sample.

    Examples
    --------
    Four of these samples are exact copies of others.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.duplicates(adata)
    >>> em.get.duplicates(adata)[["name", "duplicate_of"]]
           name duplicate_of
    0  liver_19     liver_15
    1  liver_22     liver_16
    2  liver_20     liver_17
    3  liver_21     liver_18
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("duplicates", key_added)
    one_of("metric", metric, [*LIKENESS_METRICS, "identical"])
    tolerance = number("tolerance", tolerance, minimum=0, maximum=1)
    if max_distance is not None:
        max_distance = number("max_distance", max_distance, minimum=0)
    if metric == "identical":
        x = items.matrix(keep_sparse=True, compact=True)
        near, bound = np.empty((0, 2), int), 0.0
        first_equal = first_equal_rows(x)
    else:
        require_memory(
            # Ranking holds several working copies.
            8 * 8 * len(items) * len(items.feature_names),
            f"Comparing {len(items):,} x {len(items.feature_names):,} values",
            "Select fewer genes with `mask_var`, or pass principal components as `use_rep`.",
        )
        items, x = distance_input(items, metric, minimum=2)
        first_equal = first_equal_rows(x)
        near, bound = near_pairs(
            x, first_equal, metric, tolerance=tolerance, max_distance=max_distance, n_jobs=n_jobs
        )
    labels = np.full(len(items), -1) if label is None else items.labels(label).codes.astype(int)
    everyone = np.arange(len(items))
    counts = None if metric == "identical" else _counts(items)
    lanes = np.empty((0, 2), int) if counts is None else poisson_pairs(counts)
    codes = joined(len(items), np.vstack([np.column_stack([everyone, first_equal]), near, lanes]))

    later = [(row, rows[:k]) for rows in members(codes).values() for k, row in enumerate(rows) if k]
    copies = np.array([row for row, _ in later], int)
    originals = np.array([earlier[0] for _, earlier in later], int)
    identical = first_equal[copies] == first_equal[originals]
    distances = [
        0.0 if same else between(prepare(x[[first]], metric), prepare(x[[row]], metric)).item()
        for row, first, same in zip(copies, originals, identical, strict=True)
    ]
    spreads = np.array([_min_dispersion(counts, *pair) for pair in later], float)
    is_drawn_again = (spreads > _POISSON_RANGE[0]) & (spreads < _POISSON_RANGE[1])
    is_lane = is_drawn_again & (labels[copies] == labels[originals]) & (labels[copies] >= 0)
    # Were a label's only replicates counted once, nothing could be tested.
    n_lanes = np.bincount(originals[is_lane], minlength=len(items))
    is_whole_label = n_lanes + 1 == np.bincount(labels + 1)[labels + 1]
    is_whole_label &= n_lanes == np.bincount(originals, minlength=len(items))
    codes = largest_first(np.where(np.isin(codes, codes[is_whole_label]), -1, codes))
    redundant = np.isin(everyone, copies) & (codes >= 0)
    table = pd.DataFrame(
        {
            "set": np.where(codes[copies] >= 0, (codes[copies] + 1).astype(str), ""),
            "name": items.names[copies],
            "duplicate_of": items.names[originals],
            "distance": np.array(distances, float),
            "identical": identical,
            "relation": np.select(
                [is_lane, is_drawn_again], ["technical replicate", "same library"], "copy"
            ),
            "dispersion": spreads,
        }
    )

    results = Results(
        items,
        key,
        "duplicates",
        label=label,
        metric=metric,
        tolerance=tolerance if max_distance is None else None,
        max_distance=bound,
        on_counts=counts is not None,
    )
    results.groups(key, codes)
    results.column(f"{key}_redundant", redundant)
    results.summary(table=table, n_redundant=int(redundant.sum()))
    results.names_in("table/name", "table/duplicate_of")
    return results.commit(copy)


def _counts(items: Items) -> np.ndarray | None:
    """Return the counts of the best-counted genes, if the samples' values are or were counts."""
    if items.axis != "obs" or items.use_rep:
        return None
    x, judged = values_as_read(counts_beside(items).unrecorded())
    return best_counted(x) if judged.kind == "counts" else None


def _min_dispersion(counts: np.ndarray | None, row: int, earlier: np.ndarray) -> float:
    """Compare with several of a set, since a copy of one lane is a copy all the same."""
    if counts is None:
        return np.nan
    return float(np.fmin.reduce([dispersion(counts[row], counts[k])[0] for k in earlier[:10]]))
