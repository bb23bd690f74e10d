from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask, Results, select, tool
from exprmap._design import Block, Sheet
from exprmap._design.design import KEY, block_names
from exprmap._design.formula import formula_text, stated_plan
from exprmap._design.inference import Plan, infer
from exprmap._design.outcomes import follow_up, survival_pairs
from exprmap._utils.messages import inform, listed

if TYPE_CHECKING:
    from anndata import AnnData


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
    """Settle the design of the experiment, which every later test then uses.

    Each column of ``obs`` gets a role from how it lies to the labels: equal, nested, crossed or a
    combination of others. Its heading only breaks ties. Two crossed labels get their interaction.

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
        The column whose samples are no independent replicates, such as the patient.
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
    """
    items = select(adata, mask_obs=mask_obs)
    sheet, blocks = Sheet(items), block_names(items, block)
    labels, batches = (_names(given) for given in (label, batch))
    for name in batches:
        sheet.declare(name, meaning="technical")
    if len(outcomes := _names(survival)) not in (0, 2):
        raise ValueError("`survival` must name two columns: the time, and then the event.")
    if outcomes:
        follow_up(sheet, *outcomes)
    for name in {*outcomes, *chain(*survival_pairs(sheet))}:
        sheet.declare(name, meaning="outcome")
    named = [*(blocks or ()), *batches]
    if unit is not None and not sheet[unit].repeated:
        inform(f"No two samples share a '{unit}', so each is a unit of its own.")
    if twice := [name for name in labels if name in (*batches, unit)]:
        raise ValueError(f"{listed(twice)} is both a `label` and the `batch` or `unit`. Drop one.")

    if formula is not None:
        plan = stated_plan(formula, sheet, labels)
        if absent := [name for name in named if name not in plan.roles]:
            raise ValueError(f"The formula is the whole model, so add {listed(absent)} to it.")
        if unit is not None:
            plan.unit, plan.roles[unit] = unit, ("unit", "It was named as the unit.")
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

    used = {"formula": formula_text(plan.terms), "unit": plan.unit}
    inform(f"The design is {used['formula']}" + (f", by '{plan.unit}'." if plan.unit else "."))
    results = Results(
        items,
        KEY,
        "design",
        label=plan.named("label"),
        stated=formula is not None,
        block=blocks,
        batch=batches,
        survival=outcomes,
        **used,
    )
    terms = [(number, name) for number, term in enumerate(plan.terms) for name in term]
    results.summary(
        table=_table(plan, sheet),
        terms=pd.DataFrame(terms, columns=["term", "column"]).astype({"term": int}),
        **used,
    )
    return results.commit(copy)


def _names(given: str | Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(np.atleast_1d([] if given is None else given).tolist()))


def _table(plan: Plan, sheet: Sheet) -> pd.DataFrame:
    """List the columns in the model first, and the others in the sheet's order."""
    leading = [*plan.named("label"), *plan.named("factor", "block", "covariate", "unit")]
    rows = [
        (name, *plan.roles[name], sheet[name].kind, sheet[name].meaning)
        for name in dict.fromkeys([*leading, *sheet.names])
    ]
    return pd.DataFrame(rows, columns=["column", "role", "reason", "kind", "meaning"], dtype=object)
