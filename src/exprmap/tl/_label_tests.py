"""Tests of groups against annotations or gene sets, shuffled as the design allows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._design import Block, StudyDesign, shuffle_note, tell_design
from exprmap._design.design import copied_from, first_alike
from exprmap._design.sheet import censored_times
from exprmap._lookup.annotations import is_gene_column, is_identifier, user_columns
from exprmap._utils.checks import number, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import warn
from exprmap.core.groups import UNASSIGNED
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.label_tests import (
    Analysis,
    association,
    chance_of_analysis,
    chance_of_groups,
    cross_validated_error,
    label_enrichment,
    leave_one_out_error,
    majority,
    misjudged,
)
from exprmap.core.stats.replicates import Replicates, Shuffles, class_codes, combine
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.tl._common.gene_sets import set_enrichment
from exprmap.tl._common.label_tests import (
    circularity_note,
    class_labels,
    enrichment_table,
    refuse_quantity,
)
from exprmap.tl._common.repeating import NotRepeatableError, analysis_behind

_SHUFFLES_OF_LABELS = 999
_SHUFFLES_OF_ANALYSIS = 199

_ASSOCIATION_COLUMNS = {
    "annotation": object,
    "kind": object,
    "n": int,
    "n_classes": int,
    "strength": float,
    "p_value": float,
    "p_adjusted": float,
    "compared": object,
    "note": object,
}

_MAX_ITEMS_SHUFFLED = 2e7


@tool
def purity(
    adata: AnnData,
    groupby: str,
    label: str,
    *,
    block: Block = None,
    n_permutations: int | None = None,
    n_folds: int = 10,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test whether groups agree with a known label better than they would by chance.

    A sample is misjudged if most of its group has another label. The number of misjudged samples is
    compared with the numbers that shuffled labels give.

    Genes chosen by :func:`exprmap.pp.select_differential` separate their labels even in noise, so
    the choice and the grouping are then repeated for every shuffle and every fold. Where that
    cannot be done there is no p-value, and a warning says why. Labels are shuffled within blocks,
    and the samples of a unit, such as a patient, are shuffled and held out together.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups.
    label
        The column with the known classes. Items without one do not count.
    {block}
    n_permutations
        The number of shuffles: 999 by default, or 199 where each repeats the analysis. 0 skips
        the test.
    n_folds
        The number of folds where genes are chosen by label. Otherwise each unit is its own fold.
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
        Writes ``obs["purity_misjudged"]``, and in ``uns["purity"]``: the table ``groups``; the
        table ``counts`` of each label in each group; ``n_groups``; ``misjudged`` out of
        ``n_judged``; ``p_value``, which is NaN if ``p_value_note`` gives a reason; each shuffle's
        count in ``null_misjudged`` and their mean in ``expected_misjudged``; ``cv_error``;
        ``baseline_error``, the error of always guessing the most common label; and what was
        ``compared``.

    See Also
    --------
    exprmap.get.purity : The results as a table.
    exprmap.pl.purity : Draw the labels within each group.
    exprmap.tl.associations : Measure which annotations the groups follow.
    exprmap.tl.enrichment : Test groups for labels or gene sets.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.minigroups(adata)
    >>> em.tl.purity(adata, "minigroup", "lineage", n_permutations=99)
    >>> em.get.purity(adata, part="summary")[["misjudged", "n_judged", "p_value"]]
       misjudged  n_judged  p_value
    0          0       128     0.01
    """
    items = select(adata, axis=axis, groupby=groupby, mask_obs=mask_obs, mask_var=mask_var)
    key, seed = items.key("purity", key_added), seed_from(rng)
    n_folds = whole_number("n_folds", n_folds, minimum=2)
    if n_permutations is not None:
        n_permutations = whole_number("n_permutations", n_permutations, minimum=0)
    groups, labels = items.labels(items.source), items.labels(label)
    judged = (groups.codes >= 0) & (labels.codes >= 0)
    sizes = np.bincount(labels.codes[judged], minlength=1)
    if np.count_nonzero(sizes) < 2 or sizes.max() < 2:
        raise UnsuitableDataError(
            f"'{label}' must sort the grouped {items.noun}s into two or more classes, but it has "
            f"{np.count_nonzero(sizes)} among {judged.sum():,}. Choose another column; "
            "tl.associations takes numeric ones too."
        )
    refuse_quantity(items, label)
    items = items.keep(judged)
    codes, classes = groups.codes[judged], labels.codes[judged]
    originals = first_alike(copied_from(items), classes)
    design = StudyDesign(items, block).comparison(label, classes, originals).replicates
    analysis, note = _analysis_to_repeat(items, label, design, n_permutations, n_jobs)
    if n_permutations is None:
        n_permutations = _SHUFFLES_OF_LABELS if analysis is None else _SHUFFLES_OF_ANALYSIS

    p_value, null, cv_error = np.nan, np.empty(0, int), np.nan
    if not note:
        tell_design(label, design, items.noun)
    if analysis is not None:
        # The analysis has a row for every sample, judged or not.
        spread = np.full((4, adata.n_obs), UNASSIGNED)
        spread[0] = np.arange(adata.n_obs)
        spread[:, items.rows] = items.rows[originals], classes, design.units, design.strata
        originals, classes, units, strata = spread
        shuffles = Shuffles(Replicates(units, strata), n_permutations, seed, n_jobs)
        p_value, null = chance_of_analysis(analysis, classes, shuffles)
        cv_error = cross_validated_error(
            analysis, classes, originals, units, n_folds=n_folds, seed=seed, n_jobs=n_jobs
        )
    elif not note:
        once = np.unique(originals)
        cv_error = leave_one_out_error(codes[once], classes[once], design.units[once])
        if n_permutations:
            shuffles = Shuffles(design, n_permutations, seed, n_jobs)
            p_value, null = chance_of_groups(codes, classes, shuffles)

    wrong, n_units = misjudged(groups.codes, labels.codes), len(design.first_rows)
    results = Results(
        items,
        key,
        "purity",
        groupby=items.source,
        block=block,
        seed=seed,
        label=label,
        n_permutations=len(null),
        n_folds=n_units if analysis is None else min(n_folds, n_units),
        choice_repeated=analysis is not None,
    )
    results.column(f"{key}_misjudged", wrong[judged])
    results.summary(
        **_purity_tables(groups, labels),
        n_groups=len(groups.categories),
        misjudged=wrong.sum(),
        n_judged=judged.sum(),
        p_value=p_value,
        p_value_note=note or ("" if n_permutations else "No shuffles were asked for."),
        null_misjudged=null,
        expected_misjudged=null.mean() if len(null) else np.nan,
        compared=shuffle_note(design, items.noun),
        cv_error=cv_error,
        baseline_error=1 - sizes.max() / judged.sum(),
    )
    return results.commit(copy)


def _analysis_to_repeat(
    items: Items, label: str, design: Replicates, n_permutations: int | None, n_jobs: int | None
) -> tuple[Analysis | None, str]:
    """Return what each shuffle must repeat, if anything, or the reason why there can be no test."""
    choice = circular_choice(items, label)
    if choice is None:
        return None, ""
    verb = "rests" if items.gene_choice else "may rest"
    cause = f"'{items.source}' {verb} on {choice.basis}."
    if n_permutations == 0:
        return None, f"{cause} No shuffles were asked for."
    try:
        return analysis_behind(items, choice, label, design, n_jobs), ""
    except NotRepeatableError as reason:
        note = f"{cause} A fair test must repeat that choice, and cannot. {reason}"
    warn(f"No p-value. {note}")
    return None, note


def _purity_tables(groups: pd.Categorical, labels: pd.Categorical) -> dict[str, pd.DataFrame]:
    table = crosstab(groups.codes, labels.codes)
    winners, n_tied = majority(groups.codes, labels.codes)
    n_labelled = np.bincount(table.rows, table.counts, table.n_rows).astype(int)
    n_wrong = n_labelled - table.row_maxima()
    by_group = {
        "group": pd.Categorical(groups.categories, groups.categories),
        "size": groups.value_counts().to_numpy(),
        "n_labelled": n_labelled,
        "label": pd.Categorical.from_codes(np.where(n_tied == 1, winners, -1), labels.categories),
        "misjudged": n_wrong,
        "purity": 1 - n_wrong / np.where(n_labelled > 0, n_labelled, np.nan),
    }
    by_cell = {
        "group": pd.Categorical.from_codes(table.rows, groups.categories),
        "label": pd.Categorical.from_codes(table.columns, labels.categories),
        "count": table.counts,
    }
    return {"groups": pd.DataFrame(by_group), "counts": pd.DataFrame(by_cell)}


@tool
def associations(
    adata: AnnData,
    groupby: str = "minigroup",
    columns: str | Sequence[str] | None = None,
    *,
    block: Block = None,
    n_permutations: int = 999,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure how strongly the groups follow each annotation, so that a batch effect shows.

    Use it after clustering, to learn whether the clusters reflect the biology or something else,
    such as the day of processing. The strength is a share of variance explained, corrected for
    chance: about 0 for an unrelated column, however many classes it has, and 1 where each group
    lies within one class, or each class within one group. Numbers and dates are ranked first. The
    p-value comes from shuffling the annotation, in a way that respects the design: the samples of
    one patient move together, for example.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups.
    columns
        The annotations; by default all that vary, except identifiers and the results of tools.
    {block}
    n_permutations
        The number of shuffles behind each p-value.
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
        Writes ``uns["associations"]["table"]``, strongest first: ``annotation``, ``kind``
        (``categorical`` or ``numeric``), ``n``, ``n_classes`` (0 if numeric), ``strength``,
        ``p_value``, ``p_adjusted``, what was ``compared``, and ``note``. A column that helped to
        choose the genes has a note and no p-value. ``skipped`` lists each ``annotation`` left out,
        with the ``reason``.

    See Also
    --------
    exprmap.get.associations : The results as a table.
    exprmap.pl.associations : Draw the strength of each annotation.
    exprmap.tl.variance_explained : Measure how much each annotation explains.
    exprmap.tl.purity : Test whether groups agree with a label.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.kmeans(adata, 3)
    >>> em.tl.associations(adata, "kmeans", n_permutations=99)
    >>> em.get.associations(adata)[["annotation", "strength"]].head(3).round(1)
      annotation  strength
    0    lineage       0.9
    1      stage       0.5
    2    subtype       0.1
    """
    items = select(adata, axis=axis, groupby=groupby, mask_obs=mask_obs, mask_var=mask_var)
    key, seed = items.key("associations", key_added), seed_from(rng)
    n_permutations = whole_number("n_permutations", n_permutations)
    groups = items.labels(items.source)
    if not 2 <= len(groups.categories) < groups.notna().sum():
        raise UnsuitableDataError(
            f"'{items.source}' must sort the {items.noun}s into two or more groups, but it has "
            f"{len(groups.categories):,} among {groups.notna().sum():,}."
        )
    if columns is None:
        names = [name for name in user_columns(items) if name != items.source]
        names = [name for name in names if items.frame[name].dropna().astype(str).nunique() > 1]
    else:
        names = list(dict.fromkeys(np.atleast_1d(columns).tolist()))

    originals, study = copied_from(items), StudyDesign(items, block)
    rows, skipped, censored = [], {}, censored_times(study.sheet)
    for name in names:
        if name in censored or (columns is None and is_identifier(items, name)):
            skipped[name] = "censored time" if name in censored else "identifier"
            continue
        values = study.sheet[name].values
        codes, numeric = class_codes(values), values.dtype.kind == "f"
        # Copies share a group whatever the annotation, so those that agree in it count once.
        once = np.unique(first_alike(originals, codes))
        used = once[(groups.codes[once] >= 0) & (codes[once] >= 0)]
        design = study.comparison(name, values).replicates.subset(used)
        in_group, codes = combine(groups.codes[used]), combine(codes[used])
        if not (0 < in_group.max(initial=0) < len(used) - 1 and codes.any()):
            skipped[name] = "too few different values"
            continue
        strength = partial(
            association, in_group, pd.Series(codes).rank().to_numpy() if numeric else codes
        )
        choice, p_value = circular_choice(items, name), np.nan
        if choice is None:
            shuffles = Shuffles(design, n_permutations, seed, n_jobs)
            p_value = shuffles.p_value(strength, stop_early=columns is None)
            if columns is not None:
                tell_design(name, design, items.noun)
        rows.append(
            {
                "annotation": name,
                "kind": "numeric" if numeric else "categorical",
                "n": len(used),
                "n_classes": 0 if numeric else codes.max() + 1,
                "strength": strength(),
                "p_value": p_value,
                "compared": shuffle_note(design, items.noun),
                "note": f"Inflated by {choice.basis}." if choice else "",
            }
        )

    table = pd.DataFrame(rows, columns=list(_ASSOCIATION_COLUMNS)).astype(_ASSOCIATION_COLUMNS)
    table["p_adjusted"] = adjusted_p(table["p_value"].to_numpy())
    # A finer annotation predicts the groups as well as one that equals them, and says less.
    surplus = (table["n_classes"] - len(groups.categories)).abs()
    results = Results(
        items,
        key,
        "associations",
        groupby=items.source,
        block=block,
        seed=seed,
        n_permutations=n_permutations,
    )
    results.summary(
        table=table.iloc[np.lexsort((surplus, -table["strength"].round(9)))],
        skipped=pd.DataFrame(skipped.items(), columns=["annotation", "reason"], dtype=object),
    )
    return results.commit(copy)


@tool
def enrichment(
    adata: AnnData,
    groupby: str,
    label: str | None = None,
    *,
    gene_sets: pd.DataFrame | Mapping[str, Iterable[str]] | str | PathLike[str] | None = None,
    gene_symbols: str | None = None,
    block: Block = None,
    n_permutations: int | None = None,
    alpha: float = ALPHA,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which labels are over-represented in each group, or which gene sets in a result.

    With ``label``, it tells what each cluster of samples holds. With ``gene_sets``, it tells which
    pathways stand out in a contrast, in a group's markers or in a cluster of genes.

    The test is hypergeometric, which is Fisher's one-sided test. Its background is all labelled
    items, or all genes, that were grouped, the unassigned among them. Where samples are repeated or
    lie in blocks, the p-value comes instead from shuffles of the labels that respect this.
    Contrasts need no cut-off: they are tested on the t-statistics of all genes, allowing for
    correlation within a set, as limma's ``cameraPR`` does.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups, such as ``"dbscan"``. With ``gene_sets``, also the key of
        :func:`exprmap.tl.contrasts` or :func:`exprmap.tl.markers`.
    label
        The column with the labels, or with another grouping.
    gene_sets
        In place of ``label``: ``"hallmark"``, ``"reactome"`` or ``"go"``, the path of a GMT file,
        lists of genes by name, or a table with the columns ``source`` (the set) and ``target`` (the
        gene). Genes are matched by name or symbol.
    gene_symbols
        The column of ``var`` with the symbols; ``"symbol"`` if there is one. Of several probes
        of one gene, only the most variable counts.
    {block}
    n_permutations
        The number of shuffles where there is a unit or a block: 999 to 9,999 by default, more
        for more pairs.
    alpha
        The false discovery rate up to which a pair is marked ``significant``.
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
        Writes ``uns["enrichment"]`` or ``uns["gene_enrichment"]``. Its ``table`` has ``group``,
        ``label``, ``overlap``, ``group_size``, ``label_size``, ``fold``, ``p_value``,
        ``p_adjusted`` (Benjamini-Hochberg) and ``significant``; for gene sets also the ``genes`` of
        each significant pair. ``n_background`` counts the background. If the genes were chosen by
        label, the p-values are NaN and ``p_value_note`` says why. If there are more than a million
        pairs, only those that overlap have a row. For contrasts, ``direction`` is ``"up"`` or
        ``"down"``, the ``overlap`` counts the genes that change that way, and ``folded_into`` names
        a stronger set with mostly the same genes.

    See Also
    --------
    exprmap.get.enrichment : The results as a table.
    exprmap.pl.enrichment : Draw the enriched labels or gene sets.
    exprmap.datasets.gene_sets : The bundled gene sets.
    exprmap.tl.contrasts : Test genes for differential expression.

    References
    ----------
    Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene
    correlation. *Nucleic Acids Research* 40, e133.

    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    Which tissue does each cluster hold?

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.hierarchical(adata, 7)
    >>> em.tl.enrichment(adata, "hierarchical", "tissue")
    >>> em.get.enrichment(adata)[["group", "label", "overlap"]].head(3)
      group   label  overlap
    0     3  kidney       37
    1     4   liver       24
    2     2   colon       34

    Which processes differ between liver and kidney?

    >>> em.tl.contrasts(adata, ["tissue", "liver", "kidney"])
    >>> em.tl.enrichment(adata, "contrasts", gene_sets="hallmark")
    >>> em.get.enrichment(adata, "gene_enrichment")[["label", "direction"]].head(1)
                                label direction
    0  HALLMARK_XENOBIOTIC_METABOLISM        up
    """
    if (label is None) == (gene_sets is None):
        raise ValueError("Pass either a `label` or `gene_sets`.")
    if gene_sets is not None and axis == "obs":
        raise ValueError("`gene_sets` test groups of genes, so `axis` must be 'var'.")
    alpha = number("alpha", alpha, minimum=0, maximum=1)
    if label is None:
        genes, table, total = set_enrichment(
            adata, groupby, gene_sets, gene_symbols, alpha, mask_obs, mask_var
        )
        key = genes.key("enrichment", key_added)
        results = Results(genes, key, "enrichment", groupby=genes.source, label=None, alpha=alpha)
        results.depends_on(genes.source)
        results.summary(table=table, n_background=total, p_value_note="")
        return results.commit(copy)
    if axis is None and isinstance(label, str) and label not in adata.obs and label in adata.var:
        axis = "var" if is_gene_column(adata, groupby) else None
    items = select(adata, axis=axis, mask_obs=mask_obs, mask_var=mask_var, groupby=groupby)
    key, seed = items.key("enrichment", key_added), seed_from(rng)
    if label == items.source:
        raise ValueError(f"`groupby` and `label` are both '{label}'. Name two columns.")
    groups, labels = items.labels(items.source), class_labels(items, label)
    if not (groups.notna() & labels.notna()).any():
        raise UnsuitableDataError(
            f"There is nothing to test: no labelled {items.noun} is in a '{items.source}' group."
        )
    note = circularity_note(items, label, grouped=True)
    # Either column may be the one that was made from the genes.
    if not note and label in adata.uns:
        made = select(adata, axis=items.axis, groupby=label)
        note = circularity_note(made, items.source, grouped=True)
    if n_permutations is not None:
        n_permutations = whole_number("n_permutations", n_permutations)
    design, shuffles = StudyDesign(items, block).comparison(label, labels.codes).replicates, None
    if not (note or design.is_free):
        tell_design(label, design, items.noun)
        # Enough for one pair alone to survive the adjustment, unless that takes too long.
        n_pairs = len(groups.categories) * len(labels.categories)
        enough = int(np.clip(min(2 * n_pairs / ALPHA, _MAX_ITEMS_SHUFFLED / len(items)), 999, 9999))
        shuffles = Shuffles(design, n_permutations or enough, seed, n_jobs)
    tests = label_enrichment(groups.codes, labels.codes, shuffles)
    table = enrichment_table(tests, groups.categories, labels.categories, alpha, fair=not note)
    results = Results(
        items,
        key,
        "enrichment",
        groupby=items.source,
        block=block,
        seed=seed,
        label=label,
        alpha=alpha,
        n_permutations=shuffles and shuffles.count,
    )
    results.summary(
        table=table,
        n_background=tests.total,
        p_value_note=note,
        compared=shuffle_note(design, items.noun),
    )
    return results.commit(copy)
