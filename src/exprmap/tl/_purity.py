from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._design import Block, StudyDesign, shuffle_note, tell_design
from exprmap._design.design import copied_from, first_alike
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import warn
from exprmap.core.groups import UNASSIGNED
from exprmap.core.stats import purity as core
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.replicates import Replicates, Shuffles
from exprmap.tl._common.label_tests import refuse_quantity
from exprmap.tl._common.repeating import NotRepeatableError, analysis_behind

_SHUFFLES_OF_LABELS = 999
_SHUFFLES_OF_ANALYSIS = 199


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
        p_value, null = core.chance_of_analysis(analysis, classes, shuffles)
        cv_error = core.cross_validated_error(
            analysis, classes, originals, units, n_folds=n_folds, seed=seed, n_jobs=n_jobs
        )
    elif not note:
        once = np.unique(originals)
        cv_error = core.leave_one_out_error(codes[once], classes[once], design.units[once])
        if n_permutations:
            shuffles = Shuffles(design, n_permutations, seed, n_jobs)
            p_value, null = core.chance_of_groups(codes, classes, shuffles)

    wrong, n_units = core.misjudged(groups.codes, labels.codes), len(design.first_rows)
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
        **_tables(groups, labels),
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
) -> tuple[core.Analysis | None, str]:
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


def _tables(groups: pd.Categorical, labels: pd.Categorical) -> dict[str, pd.DataFrame]:
    table = crosstab(groups.codes, labels.codes)
    winners, n_tied = core.majority(groups.codes, labels.codes)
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
