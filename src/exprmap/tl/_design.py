from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import pandas as pd
from anndata import AnnData

from exprmap._axis import Mask, Results, select, tool
from exprmap._design import Annotation, Block, Sheet
from exprmap._design.design import KEY, block_names, column_names
from exprmap._design.plan import Plan, formula_text, infer, stated_plan
from exprmap._design.sheet import follow_up, survival_pairs
from exprmap._utils.messages import inform, listed, warn
from exprmap.core.stats.replicates import combine, mostly_repeats


@tool
def design(
    adata: AnnData,
    label: str | Sequence[str] | None = None,
    *,
    formula: str | None = None,
    unit: str | None = None,
    block: Block = None,
    batch: str | Sequence[str] | None = None,
    survival: Sequence[str] | None = None,
    mask_obs: Mask = None,
    copy: bool = False,
) -> AnnData | None:
    """Set the design of the experiment, which every later test then uses.

    Give a formula, as you would to DESeq2, or name only the label, which is the column that the
    experiment is about. Every other column of ``obs`` then gets a role from how its values are
    spread over the label's groups. For example, donors who each gave a treated and a control sample
    become a block. A column's name is used only where the values leave a doubt. Two labels that
    occur in all combinations get an interaction term.

    Parameters
    ----------
    {adata}
    label
        The column that the experiment is about, or several. By default, those in the last term
        of the ``formula``.
    formula
        The model, such as ``"~ batch + genotype * treatment"``. Nothing is then inferred. Put
        backticks around a name with spaces, and ``factor()`` around numbers that are classes.
    unit
        The column whose samples are not independent replicates, such as the patient. With a
        ``formula``, ``"auto"`` takes it from the sheet.
    block
        The columns to allow for, in place of those that would be found; ``"none"`` for none.
    batch
        Columns that record processing, to allow for beside the blocks.
    survival
        The columns with a time and its event, if their headings do not tell. Such a time is
        tested only by :func:`exprmap.tl.survival`.
    {mask_obs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["design"]``, with the ``formula``, the ``unit`` and the ``table`` of
        :func:`exprmap.get.design`.

    See Also
    --------
    exprmap.get.design : The results as a table.
    exprmap.pl.design : Draw the design.
    exprmap.tl.variance_explained : Measure how much each annotation explains.
    exprmap.tl.contrasts : Test genes for differential expression.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.design(adata, formula="~ sex + lineage")
    >>> em.get.design(adata)[["column", "role"]]
          column    role
    0    lineage   label
    1        sex  factor
    2      stage  unused
    3    subtype  unused
    4        age  unused
    5  remission  unused
    """
    items = select(adata, mask_obs=mask_obs)
    sheet, blocks = Sheet(items), block_names(items, block)
    labels, batches = (column_names(given) for given in (label, batch))
    for name in batches:
        sheet.declare(name, meaning="technical")
    if len(outcomes := column_names(survival)) not in (0, 2):
        raise ValueError("`survival` must name two columns: the time, and then the event.")
    if outcomes:
        follow_up(sheet, *outcomes)
    for name in {*outcomes, *chain(*survival_pairs(sheet))}:
        sheet.declare(name, meaning="outcome")
    named = [*(blocks or ()), *batches]
    finds_unit = formula is None or (unit == "auto" and unit not in items.frame)
    unit = None if unit == "auto" and unit not in items.frame else unit
    if unit is not None and not sheet[unit].repeated:
        inform(f"No two samples share a '{unit}', so each is a unit of its own.")
    if twice := [name for name in labels if name in (*batches, unit)]:
        raise ValueError(f"{listed(twice)} is both a `label` and the `batch` or `unit`. Drop one.")

    repeats = ""
    if formula is not None:
        plan = stated_plan(formula, sheet, labels)
        if absent := [name for name in named if name not in plan.roles]:
            raise ValueError(f"The formula is the whole model, so add {listed(absent)} to it.")
        if unit is not None:
            plan.unit, plan.roles[unit] = unit, ("unit", "It was named as the unit.")
        else:
            conditions = [sheet[name] for name in plan.named("label", "factor")]
            others = [sheet[name] for name in sheet.names if name not in plan.named("label")]
            repeats = _repeats(conditions, others)
        if repeats and finds_unit:
            plan.unit, repeats = repeats, ""
            plan.roles.setdefault(plan.unit, ("unit", "It has several samples in one condition."))
        elif repeats:
            warn(f"The samples of one '{repeats}' count as replicates. Name it as `unit` if not.")
    else:
        plan = infer(
            [sheet[name] for name in labels],
            [sheet[name] for name in sheet.names if name not in labels and blocks != []],
            blocks=[sheet[name] for name in dict.fromkeys(named) if name not in labels],
            unit=None if unit is None else sheet[unit],
            find_blocks=blocks is None,
        )
    unnamed = "It is not in the formula." if formula else "It was not named."
    plan.roles |= {name: ("unused", unnamed) for name in sheet.names if name not in plan.roles}
    for name in plan.named("label", "factor", "block", "covariate", "unit"):
        items.column(name)

    used = {"formula": formula_text(plan.terms, _numbered(plan, sheet)), "unit": plan.unit}
    inform(f"The design is {used['formula']}" + (f", by '{plan.unit}'." if plan.unit else "."))
    results = Results(
        items,
        KEY,
        "design",
        label=plan.named("label"),
        stated=formula is not None,
        finds_unit=finds_unit,
        block=blocks,
        batch=batches,
        survival=outcomes,
        **used,
    )
    terms = [(number, name) for number, term in enumerate(plan.terms) for name in term]
    results.summary(
        repeats=repeats,
        table=_table(plan, sheet),
        terms=pd.DataFrame(terms, columns=["term", "column"]).astype({"term": int}),
        **used,
    )
    return results.commit(copy)


def _repeats(labels: list[Annotation], others: list[Annotation]) -> str:
    """Name the subjects or sources that have several samples with the same labels, if any."""
    cells = combine(*(label.codes for label in labels))
    individuals = [column for column in others if column.is_individual and len(column.levels) > 2]
    plan = infer(labels, individuals)
    repeating = (
        column.name
        for column in individuals
        if column.name in plan.named("block") and mostly_repeats(combine(column.codes, cells))
    )
    return plan.unit or next(repeating, "")


def _numbered(plan: Plan, sheet: Sheet) -> list[str]:
    """Name the classes that R would take for quantities."""
    columns = (sheet[name] for term in plan.terms for name in term)
    return [
        c.name
        for c in columns
        if c.kind == "classes" and c.numbers is not None and c.levels.size > 2
    ]


def _table(plan: Plan, sheet: Sheet) -> pd.DataFrame:
    """List the columns in the model first, and the others in the sheet's order."""
    leading = [*plan.named("label"), *plan.named("factor", "block", "covariate", "unit")]
    rows = [
        (name, *plan.roles[name], sheet[name].kind, sheet[name].meaning)
        for name in dict.fromkeys([*leading, *sheet.names])
    ]
    return pd.DataFrame(rows, columns=["column", "role", "reason", "kind", "meaning"], dtype=object)
