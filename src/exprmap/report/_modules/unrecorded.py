"""What the sheet does not record: measures such as sex or depth, and hidden factors."""

from __future__ import annotations

import shlex

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from exprmap import get, pl, tl
from exprmap._axis import select
from exprmap._design import Annotation, Sheet, StudyDesign
from exprmap._design.design import first_alike
from exprmap._design.sheet import heading_words
from exprmap.core.stats.linear import Comparison, Fit, fit_alone
from exprmap.core.stats.replicates import class_codes
from exprmap.core.stats.significance import ALPHA
from exprmap.core.stats.variance import best_split
from exprmap.report._modules._common import (
    VARIANCE,
    joined,
    named,
    paragraph,
    percent,
    variances,
    with_role,
)
from exprmap.report._parts import Figure, Finding, Method, Module, Parts, Section, Table, if_done
from exprmap.report._run import Run

# Each measure's name, and the smallest difference worth reporting: in log2 for counts and shares.
_MEASURES = {
    "qc_total": ("sequencing depth", 1),
    "qc_detected": ("the number of genes detected", 0.25),
    "qc_ribosomal_rna_share": ("the share of ribosomal RNA", 1),
    "qc_mitochondrial_share": ("the mitochondrial share", 1),
    "qc_ribosomal_protein_share": ("the share of ribosomal protein genes", 1),
    "qc_haemoglobin_share": ("the share of haemoglobin", 1),
    "qc_non_coding_share": ("the non-coding share", 1),
    "qc_length_bias": ("the bias with gene length", 0.5),
}
_SEX = "sex"
_FEMALE, _MALE = {"f", "female", "woman", "women", "xx"}, {"m", "male", "man", "men", "xy"}
# The laboratory sets these, whatever the tissue.
_TECHNICAL = [_MEASURES[name][0] for name in ("qc_total", "qc_ribosomal_rna_share")]
_ALARMS = {_SEX: ALPHA} | dict.fromkeys(_TECHNICAL, ALPHA / 10)
_GROSS = np.log2(5)
# Added to each share, so that a trace counts for nothing.
_TRACE = 0.02
# The share of a measure's variance that makes it go with something.
_MOST = 0.5

_HIDDEN = "hidden_factors"
# In a larger cohort, the clusters say what the label leaves.
_MAX_SAMPLES = 3000
# An even spread of scores gives a cut that explains three quarters.
_CLEAR_SPLIT = 0.8
# The factor is fitted to the same values, so a change of verdict must be clear.
_CLEAR = ALPHA / 10
_HEADINGS = {
    "share_by_chance": "By chance",
    "cause": "Its genes suggest",
    "label_overlap": "Share of the label's effect like it",
    "label_p_value": "Label's p, allowing for it",
}


def _steps(run: Run) -> None:
    if run.options.label and VARIANCE in run and run.n_samples <= _MAX_SAMPLES:
        where = run.where_unfitted | {"mask_var": None}
        run.attempt(_HIDDEN, tl.hidden_factors, what="the search for hidden factors", **where)


def measures(run: Run) -> pd.DataFrame:
    """Return what quality control measured, in units of the smallest difference that matters."""
    obs, found = run.obs, {}
    if "qc" not in run:
        return pd.DataFrame(index=obs.index)
    is_male = obs["qc_sex"].astype(object).map({"male": 1.0, "female": 0.0})
    found[_SEX] = 2 * is_male.mask(obs.get("qc_y_low", is_male < 0).astype(bool), 0)
    for column in obs.columns.intersection(list(_MEASURES)):
        values, (name, smallest) = obs[column].astype(float), _MEASURES[column]
        if column != "qc_length_bias":
            values = np.log2(values + (_TRACE if column.endswith("share") else 1))
        found[name] = values / smallest
    table = pd.DataFrame(found, dtype=float)
    return table.loc[:, table.nunique() > 1]


def _tested(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of each column's variance that a fit explains, and its F-test's p-value."""
    share, left = fit.explained / np.where(fit.squares > 0, fit.squares, np.nan), fit.df - fit.rank
    ratio = share * left / np.maximum((1 - share) * fit.rank, 1e-12)
    return share, fdtrc(fit.rank, left, ratio)


def _against_label(comparison: Comparison, found: pd.DataFrame) -> pd.DataFrame:
    fit = comparison.fit([(slice(None), found.to_numpy())])
    share, p_value = _tested(fit)
    size = np.ptp(comparison.tested @ fit.coefficients.T, axis=0)
    table = pd.DataFrame({"r_squared": share, "p_value": p_value, "size": size}, found.columns)
    if _SEX in found:
        # Three men against three women fit perfectly, and are yet one draw in ten.
        called = found[_SEX].notna().to_numpy()
        sexes = class_codes(found[_SEX].to_numpy()[called])
        lowest = 2 * np.exp(-comparison.replicates.subset(called).log_arrangements(sexes))
        table.loc[_SEX, "p_value"] = np.clip(table.loc[_SEX, "p_value"], lowest, 1)
    return table


def _records_sex(label: Annotation) -> bool:
    """Tell whether a label's heading says so, or each level names a sex, as 'F_treated' does."""
    levels = [set(heading_words(level).split()) for level in label.levels]
    female, male = ([bool(words & level) for level in levels] for words in (_FEMALE, _MALE))
    in_heading = {"sex", "gender"} & set(heading_words(label.name).split())
    return bool(in_heading or (any(female) and any(male) and np.logical_or(female, male).all()))


def _tests(run: Run, found: pd.DataFrame) -> pd.DataFrame:
    """Test each measure against each label, between units, and against the first components."""
    items, parts = select(run.adata, **run.where), {}
    design, originals = StudyDesign(items), None
    if "duplicates" in run:
        sets = items.labels("duplicates").codes.astype(int)
        originals = first_alike(np.where(sets >= 0, -1 - sets, np.arange(len(sets))))
    for label in run.options.label:
        if (label,) in design.plan(label).terms:
            part = _against_label(design.comparison(label, originals=originals), found)
            is_sex = _records_sex(design.sheet[label])
            parts[f"'{label}'"] = part.drop([_SEX] if is_sex else [], errors="ignore")
    for k, scores in enumerate(items.coords("pca_map").T if "pca_map" in run else ()):
        share, p_value = _tested(fit_alone(scores, found.to_numpy()))
        columns = {"r_squared": share, "p_value": p_value, "size": found.max() - found.min()}
        parts[f"PC{k + 1}"] = pd.DataFrame(columns)
    if not parts:
        return pd.DataFrame()
    table = pd.concat(parts, names=["against", "measure"]).reset_index().dropna()
    level = np.where(table["measure"] == _SEX, ALPHA, ALPHA / found.shape[1])
    is_clear = (table["p_value"] <= level) | (table["r_squared"] > 0.99)
    size, is_label = table.pop("size"), table["against"].str[0] == "'"
    # A large gap in depth matters even in two replicates, or in one small group among many.
    table["gross"] = is_label & table["measure"].isin(_TECHNICAL) & (size >= _GROSS)
    table["gross"] &= table["p_value"] <= ALPHA
    table["tied"] = table["gross"] | (is_clear & (size >= 1) & (table["r_squared"] >= _MOST))
    return table.sort_values("p_value", kind="stable")


def _alarm_level(run: Run, measure: str, against: str) -> float:
    """Return the p-value below which a measure's tie to a label is an alarm."""
    if against.startswith("PC"):
        return 0
    # Groups that differ in most of their expression, as tissues do, differ in its shares too.
    shares = variances(run)["share"] if VARIANCE in run else {}
    return _ALARMS.get(measure, ALPHA / 50 if shares.get(against[1:-1], 1) < _MOST else 0)


def _covariate_finding(run: Run, table: pd.DataFrame, found: pd.DataFrame) -> Finding:
    tied = table[table["tied"]].copy()
    if tied.empty:
        what = named(run.options.label) or "the main components"
        detail = f"Tested were {', '.join(dict.fromkeys(table.sort_index()['measure']))}."
        return Finding("covariates", "info", f"No measured covariate goes with {what}.", detail)
    tied["alarm"] = [
        row.gross or row.p_value < _alarm_level(run, row.measure, row.against)
        for row in tied.itertuples()
    ]
    tied["of_label"], tied["sex"] = tied["against"].str[0] == "'", tied["measure"] == _SEX
    tied = tied.sort_values(["alarm", "of_label", "sex"], ascending=False, kind="stable")
    # What goes with a label also goes with the label's component, which is no news.
    tied = tied[tied["of_label"] | ~tied["measure"].duplicated()]
    if run.obs.get("qc_y_low", pd.Series()).any():
        tied = tied.replace({"measure": {_SEX: "sex (or loss of the Y)"}})
    first, label = tied.iloc[0], tied["against"].iloc[0][1:-1]
    headline, *more = (
        f"{against} goes with {joined(names.tolist()[:3])}."
        for against, names in tied.groupby("against", sort=False, observed=True)["measure"]
    )
    evidence = (
        f"{first['against']} explains {percent(first['r_squared'])} of the differences in "
        f"{first['measure']}, as read from the values (p = {first['p_value']:.2g})."
    )
    if first["of_label"] and label in run.state.labels and not first["sex"]:
        usual = found[first["measure"]].groupby(run.obs[label], observed=True).mean()
        evidence += f" It is lowest in '{usual.idxmin()}', and highest in '{usual.idxmax()}'."
    advice = "That may be biology. If the groups were prepared apart, it may be a batch effect."
    if first["measure"] in _TECHNICAL:
        advice = "The samples stay in. Weak genes may seem to differ only for want of reads."
    if first["sex"]:
        advice = (
            "Genes that differ by sex will seem to differ by the label. If some group has both "
            "sexes, add sex to the sheet and the `design`."
        )
    return Finding(
        "covariates",
        "warning" if first["alarm"] else "info",
        headline,
        paragraph(evidence, *more),
        advice=advice if first["of_label"] else "",
    )


def _followed(run: Run, scores: pd.Series) -> str:
    """Name the measure, or the column outside the design, that explains most of a factor."""
    sheet = Sheet(select(run.adata, **run.where))
    known = {name: values.to_numpy() for name, values in measures(run).items()}
    for column in (sheet[name] for name in with_role(run, "unused") if name in sheet.names):
        if len(column.levels) > 1 and (
            column.kind == "quantity" or len(column.levels) < len(scores) / 2
        ):
            known[f"'{column.name}'"] = column.values
    outcome = scores.to_numpy()[:, None]
    tests = {name: _tested(fit_alone(values, outcome)) for name, values in known.items()}
    clear = {
        name: p_value[0]
        for name, (share, p_value) in tests.items()
        if share[0] >= _MOST and p_value[0] <= ALPHA / len(tests)
    }
    return f"It goes with {min(clear, key=clear.__getitem__)}." if clear else ""


def _factor_finding(run: Run, first: pd.Series, scores: pd.Series, formula: str) -> Finding:
    """Describe the strongest hidden factor, and warn if it hides or mimics the label."""
    if first["share"] <= first["share_by_chance"]:
        return Finding("hidden_factor", "info", "No unrecorded factor stands out from the noise.")
    known, label = scores.dropna(), run.options.label[0]
    side, clarity = best_split(known.to_numpy())
    apart = known.index[side].tolist() if clarity >= _CLEAR_SPLIT else []
    which = f"It runs from '{known.idxmin()}' to '{known.idxmax()}', without a clear gap."
    detail = paragraph(
        f"It sets {named(apart)} apart from the rest." if apart else which,
        f"Its leading genes are {first['genes']}.",
        f"Whole classes of genes suggest {first['cause']}." if first["cause"] else "",
        _followed(run, scores[run.obs.index]),
    )
    shown = variances(run)["p_value"].get(label, np.nan)
    before, after = run[_HIDDEN]["p_value"], first["label_p_value"]
    effect = ""
    # What one sample does to a verdict is a matter of its quality.
    if side.sum() > 1 and min(shown, before) > ALPHA and after <= _CLEAR:
        effect = f", and hides the effect of '{label}'"
    elif max(shown, before) <= ALPHA < after and first["label_overlap"] >= _MOST:
        effect = f", and could be the cause of the effect of '{label}'"
    if effect:
        detail += f" Allowing for it takes the label from p = {before:.2g} to p = {after:.2g}."
    unit = f" and `unit` {shlex.quote(name)}" if (name := run["design"]["unit"]) else ""
    return Finding(
        "hidden_factor",
        "warning" if effect else "info",
        f"A factor outside the design holds {percent(first['share'])} of the variance{effect}.",
        detail,
        advice="Nothing here was adjusted for it. If it is no part of the biology, read "
        f"tables/hidden_factors_sheet.tsv as `samples`, with `design` {shlex.quote(formula)}"
        f"{unit}. DESeq2 takes the same sheet and formula.",
        samples=apart,
    )


@if_done(_HIDDEN)
def _hidden_factors(run: Run) -> Parts:
    factors, sheet = get.hidden_factors(run.adata, _HIDDEN), run.adata.obs[run.annotations("obs")]
    scores = get.hidden_factors(run.adata, _HIDDEN, part="items").set_index("name")
    scores = scores.rename(columns=lambda name: run.free_name(name, sheet))
    sheet = sheet.join(scores).reset_index(names=run.free_name("sample", sheet))
    formula = run["design"]["formula"].replace("~", f"~ {scores.columns[0]} +", 1)
    yield Section(
        _HIDDEN,
        "Factors that nobody recorded",
        "What the design leaves unexplained often has a common cause, such as the day of "
        "extraction or the mix of cells. Nearly every study has such a factor. Shares are those "
        "of the variance in the strongest genes.",
        folded=True,
    )
    yield _factor_finding(run, factors.iloc[0], scores.iloc[:, 0], formula)
    yield Figure(
        _HIDDEN,
        "The strongest hidden factor",
        lambda: pl.hidden_factors(run.adata, _HIDDEN),
        "The samples in the factor's order. A gap between them suggests a batch.",
    )
    yield Table(_HIDDEN, "Hidden factors", factors, headings=_HEADINGS)
    yield Table(f"{_HIDDEN}_sheet", "The sheet with the hidden factors", sheet, on_page=False)
    yield Method("Unrecorded factors were sought in the design's residuals, and not adjusted for.")


def _covariates(run: Run) -> Parts:
    found = measures(run)
    table = found if found.empty else _tests(run, found)
    if not table.empty:
        yield Section(
            "covariates",
            "Measured covariates",
            "Sex, depth and the shares of some classes of genes are measured from the values. Each "
            "is tested against the labels, within the design, and against the first two principal "
            "components (PC). It goes with one that explains at least half of it, beyond chance, "
            "if the difference is large enough to matter.",
            folded=True,
        )
        yield _covariate_finding(run, table, found)
        yield Table(
            "covariates",
            "Measures of the samples",
            table.drop(columns="gross"),
            headings={"r_squared": "R²", "tied": "Goes with it"},
        )


MODULE = Module(
    needs=["effects"], question="design", steps=_steps, parts=[_covariates, _hidden_factors]
)
