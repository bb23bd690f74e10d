from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._design import Block, StudyDesign, shuffle_note, tell_design
from exprmap._design.design import copied_from, first_alike
from exprmap._design.sheet import censored_times
from exprmap._lookup.annotations import is_identifier, user_columns
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.stats.purity import association
from exprmap.core.stats.replicates import Shuffles, class_codes, combine
from exprmap.core.stats.significance import adjusted_p

_COLUMNS = {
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

    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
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
