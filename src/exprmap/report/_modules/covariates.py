"""Whether sex, depth or the measures of quality go with a label or a principal component."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from exprmap._axis import select
from exprmap._design import Annotation, StudyDesign
from exprmap._design.copies import first_alike
from exprmap._design.sheet import heading_words
from exprmap.core.stats.comparison import Comparison
from exprmap.core.stats.linear import Fit, Model, regressors
from exprmap.core.stats.replicates import class_codes
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._wording import named, percent
from exprmap.report._parts import Finding, Module, Section, Status, Table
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
_GROSS = np.log2(5)
# Added to each share, so that a trace counts for nothing.
_TRACE = 0.02
# The share of a measure's variance that makes it go with something.
_MOST = 0.5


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


def tested(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of each column's variance that a fit explains, and its F-test's p-value."""
    share, left = fit.explained / np.where(fit.squares > 0, fit.squares, np.nan), fit.df - fit.rank
    ratio = share * left / np.maximum((1 - share) * fit.rank, 1e-12)
    return share, fdtrc(fit.rank, left, ratio)


def alone(values: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test some ``outcomes`` against class codes or floats, with nothing else in the model."""
    known = class_codes(values) >= 0
    model = Model(regressors(values[known]), np.zeros(known.sum(), int))
    return tested(model.fit(outcomes[known]))


def _against_label(comparison: Comparison, found: pd.DataFrame) -> pd.DataFrame:
    fit = comparison.fit([(slice(None), found.to_numpy())])
    share, p_value = tested(fit)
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


def _table(run: Run) -> pd.DataFrame:
    """Test each measure against each label, between units, and against the first components."""
    if (found := measures(run)).empty:
        return found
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
        share, p_value = alone(scores, found.to_numpy())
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
    if measure == _SEX:
        return ALPHA
    if measure in _TECHNICAL:
        return ALPHA / 10
    # Groups that differ in most of their expression, as tissues do, differ in its shares too.
    table = run["variance_explained"]["table"] if "variance_explained" in run else None
    shares = {} if table is None else dict(zip(table["annotation"], table["share"], strict=True))
    return ALPHA / 50 if shares.get(against[1:-1], 1) < _MOST else 0


def _sentence(names: list[str], against: str) -> str:
    *others, last = names[:3]
    return f"{against} goes with " + (f"{', '.join(others)} and {last}." if others else f"{last}.")


def _findings(run: Run) -> Iterator[Finding]:
    if (table := _table(run)).empty:
        return
    if not table["tied"].any():
        what = named(run.options.label) or "the main components"
        detail = f"Tested were {', '.join(dict.fromkeys(table.sort_index()['measure']))}."
        yield Finding("covariates", "info", f"No measured covariate goes with {what}.", detail)
        return
    tied = table[table["tied"]].copy()
    tied["alarm"] = [
        row.gross or row.p_value < _alarm_level(run, row.measure, row.against)
        for row in tied.itertuples()
    ]
    tied["of_label"], tied["sex"] = tied["against"].str[0] == "'", tied["measure"] == _SEX
    tied = tied.sort_values(["alarm", "of_label", "sex"], ascending=False, kind="stable")
    if run.obs.get("qc_y_low", pd.Series()).any():
        tied["measure"] = tied["measure"].replace(_SEX, "sex (or loss of the Y)")
    first = tied.iloc[0]
    headline, *more = (
        _sentence([*names], against)
        for against, names in tied.groupby("against", sort=False)["measure"]
    )
    evidence = (
        f"{first['against']} explains {percent(first['r_squared'])} of the differences in "
        f"{first['measure']}, as read from the values (p = {first['p_value']:.2g})."
    )
    if first["against"][1:-1] in run.state.labels and not first["sex"]:
        usual = (
            measures(run)[first["measure"]]
            .groupby(run.obs[first["against"][1:-1]], observed=True)
            .mean()
        )
        evidence += f" It is lowest in '{usual.idxmin()}', and highest in '{usual.idxmax()}'."
    advice = "That may be biology. If the groups were prepared apart, it may be a batch effect."
    if first["measure"] in _TECHNICAL:
        advice = "The samples stay in. Weak genes may seem to differ only for want of reads."
    if first["sex"]:
        advice = (
            "Genes that differ by sex will seem to differ by the label. If some group has both "
            "sexes, add sex to the sheet and the `design`."
        )
    status: Status = "warning" if first["alarm"] else "info"
    detail = " ".join([evidence, *more])
    yield Finding(
        "covariates", status, headline, detail, advice=advice if first["of_label"] else ""
    )


def _sections(run: Run) -> Iterator[Section]:
    if not (table := _table(run)).empty:
        text = (
            "Sex, depth and the shares of some classes of genes are measured from the values. Each "
            "is tested against the labels, within the design, and against the first two principal "
            "components (PC). It goes with one that explains at least half of it, beyond chance, "
            "if the difference is large enough to matter."
        )
        headings = {"r_squared": "R²", "tied": "Goes with it"}
        table = table.drop(columns="gross")
        parts = [Table("covariates", "Measures of the samples", table, headings=headings)]
        yield Section("covariates", "Measured covariates", text, parts, folded=True)


MODULE = Module(needs=["effects"], question="design", findings=_findings, sections=_sections)
