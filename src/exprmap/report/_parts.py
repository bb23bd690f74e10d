"""What a module of the report is, and the parts that it hands to the renderer.

All text is plain, and users' names in it stand in single quotes.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, Literal, TypeAlias

import pandas as pd

from exprmap._axis import Axis
from exprmap.report._run import Run

Question: TypeAlias = Literal["quality", "design", "labels", "groups", "genes"]
Status: TypeAlias = Literal["problem", "warning", "ok", "info"]

QUESTIONS: dict[Question, str] = {
    "quality": "Are the values and the samples sound?",
    "design": "Is there an effect, apart from batch?",
    "labels": "Is any sample mislabelled, swapped or there twice?",
    "groups": "Which groups are there?",
    "genes": "Which genes make the difference?",
}


@dataclass(frozen=True)
class Finding:
    """A verdict, the same on the first screen, on the console and in ``findings.json``.

    ``status`` is what it means for the reader: ``problem`` (act before going on), ``warning``
    (take a look), ``ok`` (good news) or ``info``. ``headline`` is one short sentence without
    statistics, which go in ``detail``. ``advice`` says what to do next. ``samples`` names all that
    are concerned. ``section`` holds the evidence; by default the one that it follows does.
    A finding that ``leads`` is its question's main answer, and only urgent ones go before it.
    """

    id: str
    status: Status
    headline: str
    detail: str = ""
    _: KW_ONLY
    advice: str = ""
    samples: Sequence[str] = ()
    section: str | None = None
    question: Question | None = None
    leads: bool = False

    @property
    def urgency(self) -> int:
        """2 for a problem, 1 for a warning, and 0 for the rest."""
        return {"problem": 2, "warning": 1}.get(self.status, 0)


@dataclass(frozen=True)
class Figure:
    """A plot, saved as ``figures/<name>``. ``draw`` returns matplotlib's Axes or Figure."""

    name: str
    title: str
    draw: Callable[[], Any]
    caption: str


@dataclass(frozen=True)
class Table:
    """A table, saved as ``tables/<name>.tsv``, and on the page unless it is empty.

    The page writes a column's name as words, or as ``headings`` has it, and leaves out a column
    whose heading is ``None``. Names of samples and genes lead to the explorer by themselves.
    """

    name: str
    title: str
    frame: pd.DataFrame
    caption: str = ""
    headings: Mapping[str, str | None] = field(default_factory=dict)
    on_page: bool = True


@dataclass(frozen=True)
class Section:
    """Evidence under a question: a few sentences on how to read it, then figures and tables.

    Its ``parts`` are those that the module yields after it, and its ``question`` is the module's.
    """

    name: str
    title: str
    text: str
    _: KW_ONLY
    parts: list[Figure | Table] = field(default_factory=list)
    folded: bool = False
    # A map of the explorer to which the section leads, and a column to colour it by.
    map: str | None = None
    color: str | None = None
    question: Question | None = None
    # A section that leads the page names its parts, in order, and takes them from the others.
    gathers: Sequence[str] = ()


@dataclass(frozen=True)
class Map:
    """A map for the explorer, with a column to ``color`` by and one whose groups to ``outline``.

    ``edges`` has the columns ``source``, ``target`` and ``support``.
    """

    basis: str
    title: str
    caption: str = ""
    _: KW_ONLY
    axis: Axis = "obs"
    axes: Sequence[str] = ()
    color: str | None = None
    outline: str | None = None
    edges: pd.DataFrame | None = None


@dataclass(frozen=True)
class Column:
    """A result in ``obs`` or ``var`` that the explorer's menus and the page's tables offer."""

    name: str
    title: str
    axis: Axis = "obs"


@dataclass(frozen=True)
class Mark:
    """A sample to ring and name on every map, with a ``note`` such as "Looks like 'liver'"."""

    sample: str
    note: str


@dataclass(frozen=True)
class Markers:
    """The genes to show when a group of ``groupby`` is chosen: ``group`` and ``gene``, best first.

    Their values are embedded in the page.
    """

    groupby: str
    frame: pd.DataFrame


@dataclass(frozen=True)
class Genes:
    """Further genes whose values are embedded in the page."""

    names: Sequence[str]


@dataclass(frozen=True)
class Method:
    """A sentence for the methods, with the values that a step really used."""

    text: str


ExplorerPart: TypeAlias = Map | Column | Mark | Markers | Genes
Part: TypeAlias = Finding | Section | Figure | Table | Method | ExplorerPart
Parts: TypeAlias = Iterator[Part]
Reporter: TypeAlias = Callable[[Run], Iterable[Part]]


def if_done(step: str) -> Callable[[Reporter], Reporter]:
    """Mark a function that reports on one step, and so has no parts where that was left out."""

    def guard(reporter: Reporter) -> Reporter:
        return lambda run: reporter(run) if step in run else ()

    return guard


@dataclass(frozen=True, kw_only=True)
class Module:
    """One analysis in the report: the ``MODULE`` of a file in ``_modules``.

    ``steps`` runs once, after those of the modules that it ``needs``, which are named by file.
    The functions in ``parts`` read what it stored, maybe from a saved file, and must allow for
    steps that were left out. ``tests`` names each unplanned search that can announce a pattern; all
    share one level. ``citations`` maps the words by which a ``Method`` cites a work to its
    reference.
    """

    needs: Sequence[str] = ()
    question: Question
    steps: Callable[[Run], object] = lambda run: None
    parts: Sequence[Reporter]
    citations: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[str] = ()


@cache
def modules() -> tuple[Module, ...]:
    """Return the module of each file in ``_modules`` whose name has no leading underscore.

    They come by question and by name, but each after those that it needs.
    """
    package = import_module("exprmap.report._modules")
    names = (file.name for file in pkgutil.iter_modules(package.__path__) if file.name[0] != "_")
    found = {name: import_module(f"{package.__name__}.{name}").MODULE for name in names}
    ordered: dict[str, Module] = {}

    def add(name: str) -> None:
        for needed in found[name].needs:
            add(needed)
        ordered.setdefault(name, found[name])

    for name in sorted(found, key=lambda name: list(QUESTIONS).index(found[name].question)):
        add(name)
    return tuple(ordered.values())


def unplanned_tests() -> list[str]:
    """Name the searches of all modules, which share one significance level."""
    return [test for module in modules() for test in module.tests]
