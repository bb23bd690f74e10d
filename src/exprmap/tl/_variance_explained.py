from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control

from exprmap._axis import Items, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._axis.column_roles import restates
from exprmap._axis.sheet import Block, Sheet, inseparable_levels, label_values, sheet_column
from exprmap._lookup.annotations import is_identifier, user_columns
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed, warn
from exprmap.core.embedding.pca import principal_components
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.design import Design, class_codes, n_levels
from exprmap.core.stats.sheet import Tie
from exprmap.core.stats.variance import JointModel, LabelTest, Spread, label_test
from exprmap.tl._common.copies import copied_from
from exprmap.tl._common.design import shuffle_note, tell_design
from exprmap.tl._common.map_input import DEFAULT_N_PCS, map_input

if TYPE_CHECKING:
    from anndata import AnnData

_N_COMPONENTS_SHOWN = 10
# Among more, a few copies cannot sway a test.
_MAX_SEARCHED_FOR_COPIES = 5000
# The columns of the joint model, in all and among the others that one annotation is set against.
_MAX_TERMS, _MAX_OTHER_TERMS = 1500, 300
_CONFOUNDING_COLUMNS = {
    "annotation": object,
    "column": object,
    "role": object,
    "relation": object,
    "strength": float,
    "separable": bool,
    "levels": object,
}


@dataclass(frozen=True)
class _Annotation:
    name: str
    values: np.ndarray
    design: Design
    ties: list[Tie]
    total: float
    share: float
    chance: float

    @classmethod
    def of(
        cls, spread: Spread, name: str, values: np.ndarray, design: Design, ties: list[Tie]
    ) -> _Annotation:
        explained, total = spread.split(values)
        total = total if total > 0 else np.inf
        # A shuffle gets its due of what lies between the units and within the strata.
        repeats = len(design.first_rows) < np.sum(design.units >= 0)
        in_play = spread.share(design.units) if repeats else 1
        in_play -= spread.share(design.strata) if design.blocks else 0
        freedom = _freedom(values)
        due = freedom / max(len(design.first_rows) - n_levels(design.strata), freedom)
        return cls(
            name, values, design, ties, total, np.clip(explained / total, 0, 1), due * in_play
        )

    @property
    def n(self) -> int:
        return int(np.sum(self.design.units >= 0))

    @property
    def freedom(self) -> int:
        return _freedom(self.values)


def _freedom(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else n_levels(values) - 1


@tool
def variance_explained(
    adata: AnnData,
    columns: str | Sequence[str] | None = None,
    *,
    block: Block = None,
    n_permutations: int = 999,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure and test how much of the variance in expression each annotation explains.

    Repeated samples, pairs and batches are read from the other columns of ``obs``. Where there are
    too few replicates to shuffle, as with three against three, a rotation test takes over.

    Parameters
    ----------
    {adata}
    columns
        The annotations; by default all that vary, but for identifiers and the results of tools.
    {block}
    n_permutations
        The number of shuffles, or rotations, behind each p-value.
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes the tables ``table``, ``components``, ``confounding`` and ``skipped`` to
        ``uns["variance_explained"]``. :func:`exprmap.get.variance_explained` describes them.
    """
    items = select(adata, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var)
    key, seed = items.key("variance_explained", key_added), seed_from(rng)
    n_permutations = whole_number("n_permutations", n_permutations)
    data = map_input(items, "none")
    items, sheet = data.items, Sheet.of(data.items, block)
    wanted, skipped = _wanted(items, columns)
    x = sparse.csr_array(data.x) if sparse.issparse(data.x) else data.x - data.x.mean(axis=0)
    scores = principal_components(data.x, DEFAULT_N_PCS, n_jobs=n_jobs)
    originals = copied_from(items, data.x if len(items) <= _MAX_SEARCHED_FOR_COPIES else None)

    annotations, spread = [], Spread(x)
    for name, values in wanted.items():
        design = sheet.design(name, values, originals)
        annotations.append(
            _Annotation.of(spread, name, values, design, sheet.ties(name, values, design))
        )
    annotations.sort(key=lambda one: one.chance - one.share)

    rows = []
    for one, added in zip(annotations, _given_others(items, x, annotations), strict=True):
        test, note = LabelTest(np.nan, ""), ""
        if choice := circular_choice(items, one.name):
            note = f"Inflated by {choice.basis}."
        else:
            test = label_test(
                x,
                scores,
                one.values,
                one.design,
                n_permutations=n_permutations,
                seed=seed,
                n_jobs=n_jobs,
            )
            note = "" if test.method else "The design leaves no replicates to compare."
        rows.append(_row(one, sheet_column(items, one.name).role, added, test, note))
    table = pd.DataFrame(rows)
    tested = table["p_value"].notna()
    table.loc[tested, "p_adjusted"] = false_discovery_control(table.loc[tested, "p_value"])
    _tell(annotations, table, named=columns is not None)

    given = None if sheet.given is None else [column.name for column in sheet.given]
    results = Results(
        items, key, "variance_explained", block=given, n_permutations=n_permutations, seed=seed
    )
    results.summary(
        table=table,
        components=_components(spread, scores[:, :_N_COMPONENTS_SHOWN], annotations),
        confounding=_confounding(items, annotations),
        skipped=pd.DataFrame(skipped.items(), columns=["annotation", "reason"], dtype=object),
    )
    return results.commit(copy)


def _wanted(
    items: Items, columns: str | Sequence[str] | None
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the values of the annotations that can be tested, and why the others cannot."""
    names = user_columns(items) if columns is None else np.atleast_1d(columns).tolist()
    wanted, skipped = {}, {}
    for name in names:
        if columns is None and is_identifier(items, name):
            skipped[name] = "identifier"
            continue
        if columns is None and items.column(name).astype(str).nunique() < 2:
            skipped[name] = "too few different values"
            continue
        values = label_values(items, name)
        codes = class_codes(values)
        if n_levels(codes) < 2 or np.sum(codes >= 0) < 3:
            skipped[name] = "too few different values"
        elif values.dtype.kind != "f" and n_levels(codes) == np.sum(codes >= 0):
            skipped[name] = "no replicates"
        else:
            wanted[name] = values
    reasons = "; ".join(f"'{name}': {reason}" for name, reason in list(skipped.items())[:8])
    if not wanted:
        raise UnsuitableDataError(
            f"There is no annotation to test ({reasons or 'the samples have none'}). "
            "This needs a quantity, or classes with replicates."
        )
    if skipped and columns is not None:
        warn(f"Not tested: {reasons}.")
    return wanted, skipped


def _given_others(items: Items, x: Any, annotations: list[_Annotation]) -> list[float]:
    """Return the share that each annotation adds to the others; NaN with too many classes."""
    small = [one for one in annotations if one.freedom <= _MAX_OTHER_TERMS]
    fits = np.cumsum([one.freedom + 2 for one in small]) <= _MAX_TERMS
    joined = small[: fits.sum()]
    model = JointModel(x, [one.values for one in joined]) if joined else None
    shares = {}
    for number, one in enumerate(joined):
        codes, tied = class_codes(one.values), {tie.column.name for tie in one.ties}
        rivals = {
            tie.column.name
            for tie in one.ties
            if tie.column.role == "technical"
            or (tie.overlap.relation == "same" and not _is_alias(items, one.name, tie))
        }
        # Dozens of columns would explain anything, so they get half of the degrees of freedom.
        room, others = min((one.n - 1 - one.freedom) // 2 + 1, _MAX_OTHER_TERMS), []
        for k in sorted(range(len(joined)), key=lambda k: joined[k].name not in tied):
            other = joined[k]
            needed = other.name in tied or other.name in one.design.blocks
            # Patients, subtypes and other names hold the annotation by definition.
            holds = k == number or (
                other.values.dtype.kind != "f" and is_nested(other.values, codes)
            )
            ignored = (holds or other.name == one.design.unit) and other.name not in rivals
            if not ignored and (needed or other.freedom <= room):
                others.append(k)
                room -= other.freedom
        shares[one.name] = model.added(number, others) / one.total if model else np.nan
    return [shares.get(one.name, np.nan) for one in annotations]


def _row(one: _Annotation, role: str, added: float, test: LabelTest, note: str) -> dict[str, Any]:
    numeric = one.values.dtype.kind == "f"
    return {
        "annotation": one.name,
        "kind": "numeric" if numeric else "categorical",
        "role": role,
        "n": one.n,
        "n_classes": 0 if numeric else one.freedom + 1,
        "share": one.share,
        "share_given_others": added,
        "share_by_chance": one.chance,
        "p_value": test.p_value,
        "p_adjusted": np.nan,
        "test": test.method or "none",
        "unit": one.design.unit or "sample",
        "n_units": len(one.design.first_rows),
        "blocks": ", ".join(one.design.blocks),
        "compared": shuffle_note(one.design),
        "confounded_with": ", ".join(tie.column.name for tie in one.ties),
        "note": note,
    }


def _tell(annotations: list[_Annotation], table: pd.DataFrame, *, named: bool) -> None:
    """Say how the annotations that the user named were tested, and which ones were not."""
    for note, names in table[table["note"] != ""].groupby("note")["annotation"]:
        (warn if named else inform)(f"No p-value for {listed(names)}. {note}")
    for one in annotations if named else ():
        tell_design(one.name, one.design)
        batches = [tie.column.name for tie in one.ties if tie.column.role == "technical"]
        if batches:
            warn(f"'{one.name}' is confounded with {listed(batches)}.")


def _components(spread: Spread, scores: np.ndarray, annotations: list[_Annotation]) -> pd.DataFrame:
    ratios = np.sum(np.square(scores), axis=0) / spread.split(np.zeros(len(scores), int))[1]
    components, ratios = (
        [Spread(scores[:, [k]]) for k in np.flatnonzero(ratios)],
        ratios[ratios > 0],
    )
    tables = []
    for one in annotations:
        share = np.array([component.share(one.values) for component in components])
        tables.append(
            pd.DataFrame(
                {
                    "annotation": one.name,
                    "component": np.arange(len(ratios)) + 1,
                    "variance_ratio": ratios,
                    "r_squared": share,
                    "adjusted_r_squared": 1 - (1 - share) * (one.n - 1) / (one.n - 1 - one.freedom),
                }
            )
        )
    return pd.concat(tables)


def _confounding(items: Items, annotations: list[_Annotation]) -> pd.DataFrame:
    rows = [
        (
            one.name,
            tie.column.name,
            "alias" if _is_alias(items, one.name, tie) else tie.column.role,
            tie.overlap.relation,
            tie.overlap.strength,
            tie.separable,
            inseparable_levels(items, one.name, tie.column),
        )
        for one in annotations
        for tie in one.ties
    ]
    return pd.DataFrame(rows, columns=list(_CONFOUNDING_COLUMNS)).astype(_CONFOUNDING_COLUMNS)


def _is_alias(items: Items, label: str, tie: Tie) -> bool:
    """Tell whether a column is only the label under another name."""
    role, name = tie.column.role, tie.column.name
    return tie.overlap.relation == "same" and (
        role == "biological"
        or (role == "unknown" and restates(items.column(label), items.column(name)))
    )
