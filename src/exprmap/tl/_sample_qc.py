from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Items, Mask, Results, select, tool
from exprmap._design.design import StudyDesign
from exprmap._design.plan import model_matrix
from exprmap._lookup.annotations import user_columns
from exprmap._lookup.counts import counts_beside, values_as_read
from exprmap._lookup.gene_ids import gene_classes, gene_facts
from exprmap._utils.messages import counted, inform, listed
from exprmap.core.quality.assessment import Assessment, Flag, Replicates, assess
from exprmap.core.quality.residuals import MILD_MISFIT
from exprmap.core.quality.sex import Sexes
from exprmap.core.stats.linear import Model
from exprmap.core.stats.replicates import combine

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_DESCRIBED, _N_ODD_GENES = 12, 20
_SEX_COLUMN = re.compile(r"(?<![a-z])(sex|gender)(?![a-z])", re.I)
_SEX_WORDS = {"female": "female", "woman": "female", "male": "male", "man": "male"}
_SEX_CODES = _SEX_WORDS | {"f": "female", "w": "female", "xx": "female", "m": "male", "xy": "male"}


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
    classes, design = gene_classes(genes), _replicates(items, label, labels.codes.astype(int))
    found = assess(x, judged, design, classes, genes["length"].to_numpy(float))

    flags = [*found.flags, *_sex_flags(found.sexes, recorded)]
    rows = np.array([flag.row for flag in flags], int)
    table = pd.DataFrame(
        {
            "name": items.names[rows],
            "check": [flag.check for flag in flags],
            "failed": np.array([flag.failed for flag in flags], bool),
            "value": np.array([flag.value for flag in flags], float),
            "reason": [_reason(flag, found, labels, judged.is_linear) for flag in flags],
        }
    ).astype({"check": object, "reason": object})
    everyone = np.arange(len(items))
    reasons = table["reason"].groupby(rows).agg("; ".join).reindex(everyone, fill_value="")

    results = Results(items, key, "sample_qc", label=label, sex=sex, kind=judged.kind)
    results.column(f"{key}_flag", np.isin(everyone, rows))
    results.column(f"{key}_failed", np.isin(everyone, rows[table["failed"]]))
    results.column(f"{key}_reason", reasons.to_numpy(object))
    results.column(
        f"{key}_sex", np.array([call or None for call in found.sexes.calls.tolist()], object)
    )
    results.column(f"{key}_y_low", found.sexes.y_low)
    measures = found.measures.assign(xist=found.sexes.xist, y=found.sexes.y)
    for name, values in measures.items():
        results.column(f"{key}_{name}", values.to_numpy(float))
    results.summary(
        table=table,
        genes=_odd_genes(items, found, genes["approved_symbol"], classes),
        n_sex_agreed=np.sum((found.sexes.calls == recorded) & (recorded != "")),
    )
    results.names_in("table/name", "genes/name")
    results.names_in("genes/gene", of_features=True)
    flagged = items.names[np.unique(rows)]
    inform(
        f"Flagged {len(flagged):,} of {counted(len(items), 'sample')}"
        + (f": {listed(flagged)}." if len(flagged) else ".")
    )
    return results.commit(copy)


def _replicates(items: Items, label: str | None, codes: np.ndarray) -> Replicates:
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
    return Replicates(Model(matrix, strata), codes, [codes, *classes.values()])


def _odd_genes(
    items: Items, found: Assessment, symbols: pd.Series, classes: pd.DataFrame
) -> pd.DataFrame:
    """List the genes that are furthest off in the worst misfits, and the markers of mixtures."""
    misfit = found.measures["misfit"]
    is_odd = (misfit > MILD_MISFIT) | misfit.index.isin([*found.mixtures])
    is_flagged = misfit.index.isin([flag.row for flag in found.flags])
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


def _sex_flags(sexes: Sexes, recorded: np.ndarray) -> list[Flag]:
    is_mixed = sexes.calls == "mixed"
    wrong = (sexes.calls != "") & (recorded != "") & (sexes.calls != recorded) & ~is_mixed
    # Where most samples are mixed, they are pools.
    is_mixed &= is_mixed.mean() <= 0.5
    return [
        *(Flag(row, "sex") for row in np.flatnonzero(wrong)),
        *(Flag(row, "mixed_sex", sexes.male_share[row]) for row in np.flatnonzero(is_mixed)),
        *(Flag(row, "y_low") for row in np.flatnonzero(sexes.y_low & (recorded == "male"))),
    ]


def _reason(flag: Flag, found: Assessment, labels: pd.Categorical, is_linear: bool) -> str:
    value, row, measures, sexes = flag.value, int(flag.row), found.measures, found.sexes
    match flag.check:
        case "empty":
            return "failed: it has no values, or the same value for every gene"
        case "scale" if is_linear:
            return "on another scale: it looks logged, and the others do not"
        case "scale":
            return "on another scale: the others are logged, and it is not, or is no sample"
        case "missing":
            usual = measures["missing"].median()
            return f"{value:.0%} of its values are missing, against the usual {usual:.0%}"
        case "shallow":
            reads = counted(round(measures["total"].iloc[row]), "read")
            state = "failed" if flag.failed else "shallow"
            return f"{state} library: {reads}, {float(f'{100 * value:.2g}'):g}% of the usual depth"
        case "unlike" if np.isnan(value):
            return "unlike all other samples: it correlates with none of them"
        case "unlike":
            return f"unlike all other samples: {value**0.5:.1f} times as far off as is usual"
        case "shift":
            side = "above" if value > 0 else "below"
            return f"shifted: its log values lie {abs(value):.1f} {side} those of the others"
        case "mixture":
            partner = labels.categories[found.mixtures[row].partner]
            return f"a mixture of '{labels[row]}' with about {value:.0%} of '{partner}'"
        case "y_low":
            return "Y low: recorded as male, but its Y genes are off, and no XIST tells its sex"
        case "mixed_sex":
            share = "" if np.isnan(value) else f", about {value:.0%} male"
            return f"a mixture of the sexes: XIST and Y genes are both on{share}"
    recorded = "male" if sexes.calls[row] == "female" else "female"
    return f"wrong sex: recorded as {recorded}, but its genes say {sexes.calls[row]}"
