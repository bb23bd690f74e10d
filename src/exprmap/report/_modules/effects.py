"""Whether each label shows in the values, whether that hangs on a sample, and what else does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd

from exprmap import pl, tl
from exprmap._axis import column_kind
from exprmap._utils.messages import counted
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules import batch
from exprmap.report._modules._common import (
    VARIANCE,
    n_differential,
    named,
    p_text,
    percent,
    shows,
    variances,
    with_role,
)
from exprmap.report._modules.confounding import rivals_of
from exprmap.report._modules.quality import doubtful
from exprmap.report._parts import Figure, Finding, Method, Module, Parts, Section, Table, if_done
from exprmap.report._run import Run

_WITHOUT = "variance_without_doubtful"
_HEADINGS = dict.fromkeys(("kind", "role", "n_classes", "n_units", "compared", "note")) | {
    "n": "Samples",
    "share": "Share in the design",
    "share_by_chance": "By chance",
    "share_alone": "Alone",
    "share_given_others": "Given its confounders",
}
_OTHER_LABEL = "Name a `label` that is a quantity, or has two or more classes with replicates."
_REASONS = {
    "censored time": "It is a censored time, by which groups are compared as survival.",
    "identifier": "Nearly every sample has a value of its own.",
    "no replicates": "No two samples have the same value.",
    "too few different values": "It has too few different values among these samples.",
    "too many classes": "It has too many classes.",
}
# A batch or block that explains this much beyond chance is named, however few the samples.
_LARGE_SHARE = 0.1


def _steps(run: Run) -> None:
    kinds = {column_kind(run.obs[name]) for name in run.annotations("obs")}
    if not run.options.label and kinds <= {"identifier"}:
        return
    what = "the variance that annotations explain"
    if run.attempt(VARIANCE, tl.variance_explained, what=what, **run.where_unfitted):
        table = variances(run)
        run.state.effects = table.index[_is_significant(run, table)].tolist()
    batch.compare(run, run.where_unfitted)

    labels = [label for label in run.options.label if shows(run, label) is not None]
    if labels and "qc" in run and run.is_experiment and (samples := doubtful(run)):
        where = run.where_unfitted | {"mask_obs": run.without(samples)}
        what = f"the test without {named(samples)}"
        run.attempt(_WITHOUT, tl.variance_explained, labels, key_added=_WITHOUT, what=what, **where)


def _is_significant(run: Run, table: pd.DataFrame) -> pd.Series:
    return (table["p_adjusted"] <= run.alpha) & (table["kind"] != "interaction")


def _evidence(run: Run, row: Any, subject: str = "") -> str:
    p_value = p_text(row.p_value, run[VARIANCE]["params"]["n_permutations"])
    within = f" within '{run.options.batch}'" if run.options.batch in row.blocks.split(", ") else ""
    text = (
        f"{subject or named([row.annotation])} explains {percent(row.share)} of the "
        f"variance{within}, where chance gives {percent(row.share_by_chance)}. It was "
        f"compared {row.compared} ({p_value})."
    )
    if row.p_value <= ALPHA and row.share < 1.5 * row.share_by_chance:
        text += " The test counts steady genes for more than the share does, and finds it in those."
    return text


def _untested(run: Run, label: str) -> Finding:
    """Say why a label has no p-value."""
    reason, advice = run.skipped.get(VARIANCE, ""), _OTHER_LABEL
    if VARIANCE in run and label in variances(run).index:
        note = variances(run).loc[label, "note"]
        reason = note.replace("Inflated by", "Its effect is inflated by")
        advice = advice if "replicates" in reason else "Analyse the full, uncorrected table."
    elif VARIANCE in run:
        reasons = dict(run[VARIANCE]["skipped"].to_numpy())
        reason = _REASONS.get(reasons.get(label, ""), "It was itself computed from the values.")
    headline = f"'{label}' could not be tested."
    return Finding(f"label:{label}", "warning", headline, reason, advice=advice)


def _label_finding(run: Run, label: str) -> Finding:
    if shows(run, label) is None:
        return _untested(run, label)
    name, table = f"label:{label}", variances(run)
    row = table.loc[label]
    detail, rivals, n_genes = _evidence(run, row), rivals_of(run, label), n_differential(run, label)
    # The labels are the planned tests, and give up nothing to the report's searches.
    level = ALPHA / len(run.options.label)
    if not shows(run, label):
        among = "" if row.unit == "sample" else f", counting each '{row.unit}' once"
        headline = f"'{label}' shows no more effect than chance{among}."
        if rivals:
            headline = f"'{label}' does not show apart from {named(rivals)}."
        elif row.p_value <= ALPHA or n_genes:
            headline = f"The evidence that '{label}' matters is weak{among}."
        if n_genes:
            detail += (
                f" Tested one by one, {counted(n_genes, 'gene')} would pass, but the samples as a "
                "whole do not differ beyond chance."
            )
        elif row.p_value <= ALPHA:
            detail += f" To allow for the other labels, it must reach p = {level:.2g}."
        guessed = row.unit in table.index and table.loc[row.unit, "role"] == "unknown"
        advice = f"If '{row.unit}' is a subtype and no replicate, state the `design`."
        return Finding(name, "info", headline, detail, advice=advice if guessed else "")

    if n_genes == 0:
        detail += " The difference is spread over many genes, and no single one stands out."
    if row.test == "rotation":
        detail += " With so few replicates, any other difference between the groups could be why."
    headline = f"Expression {'changes with' if row.kind == 'numeric' else 'differs by'} '{label}'"
    if rivals:
        headline += f", but {named(rivals)} could be the cause."
        return Finding(name, "warning", headline, detail, advice="See the finding on confounding.")
    if not (table["role"] == "technical").any():
        detail += " The sheet names no batch: if there were several, add them as a column."
    within = f", allowing for {named(row.blocks.split(', '))}" if row.blocks else ""
    return Finding(name, "ok", f"{headline}{within}.", detail)


@if_done(VARIANCE)
def _interactions(run: Run) -> Parts:
    tested = variances(run).query("kind == 'interaction'").dropna(subset="p_value")
    if tested.empty:
        return
    terms = run["design"]["terms"].groupby("term", observed=True)["column"].agg(list)
    for first, *others in (term for term in terms if ":".join(term) in tested.index):
        row = tested.loc[":".join([first, *others])]
        name, detail = f"interaction:{row.annotation}", _evidence(run, row, "Their interaction")
        if shows(run, first, *others):
            headline = f"The effect of {named(others)} depends on '{first}'."
            advice = "Compare the levels of each within those of the other, with `within`."
            yield Finding(name, "ok", headline, detail, advice=advice)
        else:
            headline = f"There is no sign that the effect of {named(others)} depends on '{first}'."
            yield Finding(name, "info", headline, detail)


@if_done(VARIANCE)
def _other_annotations(run: Run) -> Parts:
    """Name the batches that leave a mark, and the other annotations that matter."""
    table, labels = variances(run), list(run.options.label)
    table = table.assign(excess=table["share"] - table["share_by_chance"])
    own, in_model = table[table.index.isin(labels)], with_role(run, "block", "factor")
    is_planned = table.index.isin(in_model) | (table["role"] == "technical")
    is_large = (table["p_value"] <= ALPHA) | (table["excess"] >= _LARGE_SHARE)
    others = table[_is_significant(run, table) | (is_planned & is_large)]
    # What only repeats a label shows whenever the label does, and has a finding of its own.
    confounders = run[VARIANCE]["confounding"]
    fixed = confounders.query("annotation in @labels and relation != 'crossed'")["column"]
    others = others.drop(
        [*labels, *fixed, *with_role(run, "alias"), *batch.removed(run)], errors="ignore"
    )
    batches, others = others[others["role"] == "technical"], others[others["role"] != "technical"]
    if len(batches):
        yield _batch_finding(run, batches, own["excess"].max() if len(own) else 0)
    if len(others):
        first = others.iloc[0]
        also = "also " if set(labels) & set(run.state.effects) else ""
        headline, advice = f"Expression {also}differs by {named(others.index, 3)}", ""
        if first.excess > max(2 * own["excess"].max(), _LARGE_SHARE) and first.p_value <= ALPHA:
            which = "which" if len(others) == 1 else f"and '{first.annotation}'"
            headline += f", {which} matters far more than {named(own.index)}"
            if first.annotation in with_role(run, "unused"):
                advice = (
                    f"Unless '{first.annotation}' follows from the label, add it to the `design`."
                )
        yield Finding("annotations", "info", f"{headline}.", _evidence(run, first), advice=advice)


def _batch_finding(run: Run, batches: pd.DataFrame, of_labels: float) -> Finding:
    """Warn of a batch that outweighs the labels or that the tests leave out, and note any other."""
    first = batches.iloc[0]
    is_modelled = first.annotation in with_role(run, "block", "unit")
    is_sure = first.p_adjusted <= run.alpha
    # Alone, it would also hold all that a removed batch explains.
    share = first.share if batch.removed(run) else getattr(first, "share_alone", first.share)
    size = f"{percent(share)} of the variance"
    headline = f"'{first.annotation}' holds {size}, and may be a batch effect"
    if first.p_value <= ALPHA:
        headline = f"There is a batch effect: '{first.annotation}' holds {size}"
    if len(batches) > 1:
        headline += f"; see also {named(batches.index[1:], 3)}"
    detail = _evidence(run, first, "Beyond the rest of the design, it")
    return Finding(
        "batch_effect",
        "warning" if is_sure and (first.excess > of_labels or not is_modelled) else "info",
        f"{headline}.",
        f"{detail} The tests here allow for it." if is_modelled else detail,
        advice="Name it as `batch` to remove it from the maps, and model it in any later test.",
    )


@if_done(_WITHOUT)
def _influence(run: Run) -> Parts:
    """Name the labels whose verdict changes without the samples of doubtful quality."""
    samples, without = doubtful(run), variances(run, _WITHOUT).dropna(subset="p_value")
    for label in without.index.intersection(list(run.options.label)):
        before, after = variances(run).loc[label], without.loc[label]
        shows_without = after.p_value <= ALPHA / len(run.options.label)
        if shows_without != shows(run, label):
            verdict = "does show an effect" if shows_without else "no longer shows an effect"
            yield Finding(
                f"influence:{label}",
                "warning" if run.obs.loc[samples, "qc_flag"].all() else "info",
                f"Without {named(samples)}, '{label}' {verdict}.",
                f"It then explains {percent(after.share)} of the variance "
                f"(p = {after.p_value:.2g}), against {percent(before.share)} with all samples "
                f"(p = {before.p_value:.2g}).",
                advice="Leave a sample out, with `exclude`, only for a reason other than this "
                "result, and report that you did.",
                samples=samples,
                section="quality",
            )


@if_done(VARIANCE)
def _variance(run: Run) -> Parts:
    result, title = run[VARIANCE], "What the annotations explain"
    text = (
        "Each annotation's share of the differences between the samples, beyond what the rest of "
        "the design explains. A share that vanishes given its confounders could as well be theirs. "
        "The principal components (PC) are the directions in which the samples differ most."
    )
    if "remove_batch" in run:
        text += " These are the values before batch correction."
    yield Section("variance", title, text)
    yield Figure(
        VARIANCE,
        title,
        lambda: pl.variance_explained(run.adata, VARIANCE),
        "The black line is the share that chance would give. On the right, a dark cell means "
        "that the component follows the annotation: R² runs from 0 to 1.",
    )
    caption = "The unit is what counts as one replicate, and the blocks are what was allowed for."
    yield Table(VARIANCE, "Variance explained", result["table"], caption, _HEADINGS)
    yield Table(
        "components", "Annotations and principal components", result["components"], on_page=False
    )
    genes = "" if result["params"]["mask_var"] else " in all genes"
    values = ", before batch correction," if "remove_batch" in run else ""
    is_rotated = "rotation" in set(result["table"]["test"])
    rotations = ", or rotations (Langsrud 2005) where replicates were few" if is_rotated else ""
    yield Method(
        f"Each annotation's share of the variance{genes}{values} was tested in up to "
        f"{result['params']['n_permutations']} permutations{rotations}."
    )
    if run.options.label:
        shared = ", divided among the labels" if len(run.options.label) > 1 else ""
        yield Method(f"The significance level was {ALPHA}{shared}.")


def _labels(run: Run) -> Parts:
    for label in run.options.label:
        yield replace(_label_finding(run, label), leads=True)


MODULE = Module(
    needs=["labels"],
    question="design",
    steps=_steps,
    parts=[_variance, _labels, _interactions, _other_annotations, _influence],
    citations={
        "Langsrud 2005": "Langsrud Ø (2005). Rotation tests. Statistics and Computing 15, 53-60."
    },
    tests=["the other annotations"],
)
