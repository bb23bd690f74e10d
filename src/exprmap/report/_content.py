"""Gathers what all modules have to say about a finished analysis."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted
from exprmap.report._analysis import current
from exprmap.report._parts import (
    QUESTIONS,
    ExplorerPart,
    Figure,
    Finding,
    Method,
    Module,
    Question,
    Section,
    Table,
    modules,
)
from exprmap.report._run import Run

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Content:
    """The parts of a report. Findings come by urgency, and then by question."""

    run: Run
    findings: list[Finding] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    explorer: list[ExplorerPart] = field(default_factory=list)
    # The sentences of the methods, by question.
    sentences: dict[Question, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run) -> Content:
        """Ask each module."""
        content = cls(run)
        for module in modules():
            content._add(module)
        order = list(QUESTIONS)
        content.findings.sort(
            key=lambda f: (-f.urgency, order.index(f.question), not f.leads, f.status != "ok")  # type: ignore[arg-type]
        )
        return replace(content, sections=_gathered(content.sections))

    def _add(self, module: Module) -> None:
        """Sort a module's parts by kind. Findings, figures and tables join its latest section."""
        section = None
        for part in chain.from_iterable(reporter(self.run) for reporter in module.parts):
            if isinstance(part, Section):
                section = part.name
                self.sections.append(replace(part, question=module.question))
            elif isinstance(part, Figure | Table):
                self.sections[-1].parts.append(part)
            elif isinstance(part, Finding):
                finding = replace(
                    part,
                    detail=self.run.worded(part.detail),
                    advice=self.run.worded(part.advice),
                    samples=[str(name) for name in part.samples],
                    section=part.section or section,
                    question=part.question or module.question,
                )
                self.findings.append(finding)
            elif isinstance(part, Method):
                self.sentences.setdefault(module.question, []).append(part.text)
            else:
                self.explorer.append(part)

    def every(self, kind: type[Kind]) -> list[Kind]:
        """List the figures, the tables, or the explorer's parts of one kind."""
        parts = [*self.explorer, *(part for section in self.sections for part in section.parts)]
        return [part for part in parts if isinstance(part, kind)]

    def without_figures(self) -> Content:
        """Keep only the tables of each section."""
        sections = [
            replace(section, parts=[part for part in section.parts if isinstance(part, Table)])
            for section in self.sections
        ]
        return replace(self, sections=sections)

    def overall(self) -> str:
        """Sum up the findings in a few words."""
        counts: Counter[str] = Counter(finding.status for finding in self.findings)
        words = {"problem": ("problem", "to settle"), "warning": ("thing", "to check")}
        parts = [
            f"{counted(counts[k], noun)} {task}" for k, (noun, task) in words.items() if counts[k]
        ]
        return f"{' and '.join(parts) or 'No problems were found'}."

    def verdicts(self) -> dict[str, list[Finding]]:
        """Map each question to its findings, with the questions that have problems first."""
        grouped: dict[Any, list[Finding]] = {}
        for finding in self.findings:
            grouped.setdefault(finding.question, []).append(finding)
        return {QUESTIONS[question]: found for question, found in grouped.items()}

    def finding_records(self) -> list[dict[str, Any]]:
        """List the findings as ``findings.json`` has them."""
        names = ("id", "status", "headline", "detail", "samples", "advice", "question")
        return [{name: getattr(finding, name) for name in names} for finding in self.findings]

    def methods(self) -> str:
        """Describe the steps that were done, with the values that they really used."""
        run = self.run
        versions = dict(run["report"]["versions"])
        ours = versions.pop("exprmap")
        libraries = ", ".join(f"{name} {number}" for name, number in sorted(versions.items()))
        paragraphs = {question: [*self.sentences.get(question, ())] for question in QUESTIONS}
        paragraphs["quality"].insert(
            0,
            f"Expression profiles of {counted(run.adata.n_obs, 'sample')} were analysed with "
            f"exprmap {ours} ({libraries}), with random seed {run.options.rng}.",
        )
        paragraphs["groups"].append(
            f"The unplanned tests of {' and of '.join(run.tests)} each had to reach "
            f"p = {run.alpha:.3g}."
        )
        return "\n\n".join(" ".join(sentences) for sentences in paragraphs.values() if sentences)

    def references(self) -> list[str]:
        """List the works that the methods cite."""
        text = self.methods()
        cited = {words: work for m in modules() for words, work in m.citations.items()}
        return sorted({work for words, work in cited.items() if words in text}, key=str.lower)

    def code(self) -> str:
        """Return the script that repeats each step."""
        loading = self.run["report"].get("loading", "...  # the data as it was given")
        lines = [step.code for step in self.run.steps if step.code]
        return "\n".join(["import exprmap as em", "", f"adata = {loading}", *lines])


def _gathered(sections: list[Section]) -> list[Section]:
    """Move the parts that a leading section names into it."""
    parts = [part for section in sections for part in section.parts]
    names = [name for section in sections for name in section.gathers]
    return [
        replace(section, parts=[part for name in names for part in parts if part.name == name])
        if section.gathers
        else replace(section, parts=[part for part in section.parts if part.name not in names])
        for section in sections
    ]


def findings(adata: AnnData) -> pd.DataFrame:
    """Return the verdicts of a standard analysis, problems first.

    Parameters
    ----------
    adata
        What :func:`exprmap.report.analyze` returned. If it has changed since, it is analysed again.

    Returns
    -------
    pandas.DataFrame
        A row for each finding: ``id``, ``status`` (``problem``, ``warning``, ``ok`` or ``info``),
        ``headline``, ``detail``, ``samples`` (their names, joined by commas), ``advice`` and
        ``question``.

    See Also
    --------
    exprmap.report.analyze : Run the standard analysis.
    exprmap.report.write : Write the report as one page.
    """
    table = pd.DataFrame(Content.of(current(adata)).finding_records())
    return table.assign(samples=table["samples"].map(", ".join))
