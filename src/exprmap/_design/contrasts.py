"""Turns the contrasts that a user names into weights, and fits their models as limma would."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from exprmap._axis import Items, as_labels
from exprmap._design.design import StudyDesign
from exprmap._design.plan import formula_text
from exprmap._design.sheet import Annotation
from exprmap._lookup.counts import bulk_counts
from exprmap._lookup.times import parse_times
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import suggestion
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.gene_tests import voom, well_counted
from exprmap.core.stats.linear import (
    Comparison,
    Fit,
    SampleBlocks,
    membership,
    regressors,
    unit_means,
)

_CONTROL = re.compile(
    r"\b(control|ctr?l?|con|un[a-z]+ed|non?|none|not|mock|veh(icle)?|dmso|pbs|saline|placebo|sham|"
    r"naive|wt|wild ?type|parental|normal|healthy|base(line)?|pre|before|scr(ambled?)?|empty|igg|"
    r"input|neg(ative)?|false|ref(erence)?|un(tr?t?|treat|stim|inf)|ntc?|nc)s?\b"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True)
class Contrast:
    """A ``level`` of a ``column`` against its ``reference``, or without those, its slope.

    It may be taken ``at`` one level of the column ``within``, and ``minus`` the same at another.
    """

    column: str
    level: str = ""
    reference: str = ""
    within: str = ""
    at: str = ""
    minus: str = ""

    @property
    def name(self) -> str:
        """Such as ``dex: treated vs control``, followed by ``in KO`` or by ``, KO vs WT``."""
        effect = f"{self.level} vs {self.reference}" if self.level else "slope"
        where = f", {self.at} vs {self.minus}" if self.minus else f" in {self.at}"
        return f"{self.column}: {effect}{where if self.within else ''}"


@dataclass(frozen=True)
class Question:
    """One model of the ``study``'s samples, and each contrast's weights on its tested columns."""

    study: StudyDesign
    comparison: Comparison
    weights: dict[Contrast, np.ndarray]

    def formula(self, contrast: Contrast) -> str:
        """Write a contrast's model for other programs; empty if they would refuse it as aliased."""
        own = [*filter(None, [contrast.within]), contrast.column]
        blocks = [name for name in self.comparison.replicates.blocks if name not in own]
        sheet = self.study.sheet
        if any(
            is_nested(sheet[name].codes, sheet[own[0]].codes)
            for name in blocks
            if sheet[name].kind == "classes"
        ):
            return ""
        return formula_text(dict.fromkeys([*((name,) for name in blocks + own), tuple(own)]))


def reference_of(column: Annotation, is_ordered: bool) -> str:
    """Choose the first of ordered levels, else the control, the first time, or the first level."""
    words = {name: " ".join(_WORD.findall(name)).lower() for name in column.levels}
    if is_ordered:
        return str(column.levels[0])
    # Of 'WT' and 'WT_treated', the plainer is the control.
    rest = {name: _CONTROL.sub("", text).split() for name, text in words.items()}
    controls = {name: len(rest[name]) for name in words if _CONTROL.search(words[name])}
    names = [name for name in controls if controls[name] == min(controls.values())] or [*words]
    times = parse_times(names)
    return str(names[times[0].argmin() if times else 0])


def contrasts_of(study: StudyDesign, name: str, *levels: object) -> list[Contrast]:
    """Return one level against another, or without those, each against the column's reference."""
    column = study.sheet[name]
    if levels:
        pair = [as_labels([level])[0] for level in levels]
        for level in (level for level in pair if level not in column.levels):
            raise ValueError(
                f"No sample in use has the '{name}' '{level}'. {suggestion(level, column.levels)}"
            )
        if pair[0] == pair[1]:
            raise ValueError(f"A contrast needs two different levels, not '{pair[0]}' twice.")
        study.sheet.declare(name, kind="classes")
        return [Contrast(name, *pair)]
    if len(column.levels) < 2 or not (column.repeated or column.values.dtype.kind == "f"):
        raise UnsuitableDataError(f"'{name}' has no two classes with replicates to compare.")
    if column.values.dtype.kind == "f":
        return [Contrast(name)]
    reference = reference_of(column, getattr(study.items.frame[name].dtype, "ordered", False))
    return [Contrast(name, level, reference) for level in column.levels if level != reference]


def overall(study: StudyDesign, contrasts: list[Contrast], originals: np.ndarray) -> Question:
    """Take some contrasts of one column, over all levels of the other terms."""
    column = study.sheet[contrasts[0].column]
    comparison = study.comparison(column.name, originals=originals)
    if not contrasts[0].level:
        # The model's column is standardised.
        return Question(study, comparison, {contrasts[0]: 1 / np.nanstd([comparison.values], 1)})
    levels = column.levels[: comparison.tested.shape[1]]
    weights = {c: 1.0 * (levels == c.level) - (levels == c.reference) for c in contrasts}
    return Question(study, comparison, weights)


def split(whole: Question, within: str, originals: np.ndarray) -> Iterator[Question]:
    """Take the same contrasts at each level of another column, and then their differences."""
    study, comparison = whole.study, whole.comparison
    by, replicates = study.sheet.recorded(within), comparison.replicates
    reference = contrasts_of(study, within)[0].reference
    if not reference:
        raise ValueError(f"`within` needs classes, and '{within}' is a quantity.")
    if not is_nested(replicates.units, by.codes + 1):
        # Each mouse has both tissues, so genotypes are compared in one tissue at a time.
        for code, at in enumerate(by.levels):
            inside = by.codes == code
            part = StudyDesign(study.items.keep(inside), study.block)
            levels = {"", *part.sheet[next(iter(whole.weights)).column].levels}
            wanted = [c for c in whole.weights if {c.level, c.reference} <= levels]
            if wanted := [replace(c, within=within, at=at) for c in wanted]:
                yield overall(part, wanted, pd.factorize(originals[inside])[0])
        return
    # Samples without a level of `within` still help to estimate the variance.
    codes = np.where(by.codes < 0, len(by.levels), by.codes)[replicates.first_rows]
    parts = (comparison.values, comparison.strata, np.c_[comparison.baseline, regressors(codes)])
    cells = Comparison(replicates, *parts, comparison.interactions, codes)
    places = dict(zip(by.levels, np.eye(codes.max() + 1), strict=False))
    pairs = [(at, "") for at in places] + [(at, reference) for at in places if at != reference]
    weights = {
        replace(contrast, within=within, at=at, minus=minus): np.kron(
            places[at] - places.get(minus, 0), own
        )
        for contrast, own in whole.weights.items()
        for at, minus in pairs
        if not minus or minus in places
    }
    yield Question(study, cells, weights)


@dataclass(frozen=True)
class GeneFit:
    """The tested columns' fit to some ``genes``, given the rest. It is ``weighted`` by voom."""

    fit: Fit
    genes: np.ndarray
    weighted: bool


def fit_counts(items: Items, comparison: Comparison) -> GeneFit | None:
    """Fit the well-counted genes with voom's weights, if the values were bulk counts."""
    if (found := bulk_counts(items)) is None:
        return None
    counts, factors = found
    totals = np.concatenate([part.sum(axis=1) for _, part in counts])
    if np.isnan(totals).any():
        return None
    units, unit_sizes = comparison.replicates.units, comparison.unit_sizes[:, None]
    sizes = membership(units) @ factors * np.exp(np.mean(np.log(np.maximum(totals, 1) / factors)))

    def summed(genes: Any = slice(None)) -> SampleBlocks:
        # The reads of a unit add up, as those of one library's lanes do.
        parts = unit_means(counts.part(columns=genes), units)
        return ((rows, means * unit_sizes[rows]) for rows, means in parts)

    # Given a design, edgeR takes one over the largest leverage as the size of the smallest group.
    leverages = comparison.model.leverages(np.ones_like(unit_sizes))
    genes = np.flatnonzero(well_counted(summed(), sizes, 1 / leverages.max()))
    if len(genes) < 2:
        return None
    fit = voom(partial(summed, genes), sizes, comparison.model)
    return GeneFit(fit.given(comparison.nuisance.shape[1]), genes, weighted=True)


def fit_values(items: Items, comparison: Comparison) -> GeneFit:
    """Fit all genes to the values as they are."""
    fit = comparison.fit(items.blocks(keep_sparse=True))
    return GeneFit(fit, np.arange(len(fit.squares)), weighted=False)
