"""Whether sex, depth or the measures of quality go with a label or a principal component."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from exprmap._axis import select
from exprmap._design import StudyDesign
from exprmap._design.copies import first_alike
from exprmap.core.stats.design import class_codes
from exprmap.core.stats.linear import Fit, Model, regressors
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._wording import named, percent
from exprmap.report._parts import Finding, Module, Section, Table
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
# The laboratory sets these. The others also differ between tissues and states, so raise no alarm.
_TECHNICAL = [_MEASURES[name][0] for name in ("qc_total", "qc_ribosomal_rna_share")]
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


def _table(run: Run) -> pd.DataFrame:
    """Test each measure against each label, between units, and against the first components."""
    found, parts = measures(run), []
    if found.empty:
        return pd.DataFrame()
    items = select(run.adata, **run.where)
    design, originals = StudyDesign(items), None
    if "duplicates" in run:
        sets = items.labels("duplicates").codes.astype(int)
        originals = first_alike(np.where(sets >= 0, -1 - sets, np.arange(len(sets))))
    for label in run.options.label:
        if not any(label in term for term in design.plan(label).terms):
            continue
        comparison = design.comparison(label, originals=originals)
        fit = comparison.fit([(slice(None), found.to_numpy())])
        share, p_value = tested(fit)
        if _SEX in found:
            # Three men against three women fit perfectly, and are yet one draw in ten.
            sexes = class_codes(found[_SEX].to_numpy())
            called = comparison.replicates.subset(sexes >= 0)
            p_value[0] = np.maximum(
                p_value[0], 2 * np.exp(-called.log_arrangements(sexes[sexes >= 0]))
            )
        size = np.ptp(comparison.tested @ fit.coefficients.T, axis=0)
        columns = {"r_squared": share, "p_value": p_value.clip(max=1), "matters": size >= 1}
        parts.append(pd.DataFrame({"measure": found.columns, "against": label, **columns}))
    if "pca_map" in run:
        matters = (found.max() - found.min()).to_numpy() >= 1
        for k, scores in enumerate(items.coords("pca_map").T):
            share, p_value = alone(scores, found.to_numpy())
            columns = {"r_squared": share, "p_value": p_value, "matters": matters}
            parts.append(
                pd.DataFrame({"measure": found.columns, "against": f"PC{k + 1}", **columns})
            )
    if not parts:
        return pd.DataFrame()
    table = pd.concat(parts).dropna().sort_values("p_value", kind="stable")
    # A label that records the sex must go with it.
    table = table[(table["measure"] != _SEX) | (table["against"] != run["qc"]["params"].get("sex"))]
    is_clear = (table["p_value"] <= ALPHA / found.shape[1]) | (table["r_squared"] > 0.99)
    is_clear |= (table["measure"] == _SEX) & (table["p_value"] <= ALPHA)
    return table.assign(tied=table.pop("matters") & is_clear & (table["r_squared"] >= _MOST))


def _sentence(rows: pd.DataFrame, what: str) -> str:
    *others, last = rows["measure"][:3]
    text = f"{', '.join(others)} and {last} go" if others else f"{last} goes"
    return f"{text[0].upper()}{text[1:]} with {what}."


def _findings(run: Run) -> Iterator[Finding]:
    if (table := _table(run)).empty:
        return
    tied, labels = table[table["tied"]], list(run.options.label)
    is_sex = tied["measure"] == _SEX
    level = np.where(is_sex, ALPHA, ALPHA / 10 * tied["measure"].isin(_TECHNICAL))
    of_label = tied["against"].isin(labels)
    tied = tied.assign(alarm=of_label & (tied["p_value"] < level), of_label=of_label, sex=is_sex)
    tied = tied.sort_values(["alarm", "of_label", "sex"], ascending=False, kind="stable")
    if tied.empty:
        what = named(labels) if labels else "the main components"
        headline = f"No measure of the samples, such as depth or sex, clearly goes with {what}."
        yield Finding("covariates", "info", headline)
        return
    sentences = [
        _sentence(rows, f"'{name}'" if name in labels else name)
        for name, rows in tied.groupby("against", sort=False)
    ]
    first = tied.iloc[0]
    advice = "Such measures also differ between tissues and states. Ask whether these should."
    if first["sex"]:
        advice = (
            "Genes that differ by sex will seem to differ by the label. If some group has both "
            "sexes, add sex to the sheet and the `design`."
        )
    elif first["alarm"]:
        advice = (
            "Ask whether the groups were prepared or sequenced apart, and add that to the sheet."
        )
    yield Finding(
        "covariates",
        "warning" if first["alarm"] else "info",
        sentences[0],
        f"That accounts for {percent(first['r_squared'])} of the differences in {first['measure']}"
        f"{', as read from the genes' if first['sex'] else ''} (p = {first['p_value']:.2g}). "
        f"{' '.join(sentences[1:])}".strip(),
        advice=advice if first["of_label"] else "",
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
        parts = [Table("covariates", "Measures of the samples", table, headings=headings)]
        yield Section("covariates", "Measured covariates", text, parts, folded=True)


MODULE = Module(needs=["effects"], question="design", findings=_findings, sections=_sections)
