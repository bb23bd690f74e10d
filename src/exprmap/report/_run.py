"""A standard analysis as its modules see it: the data, the options, and the steps taken."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, select
from exprmap._axis.results import free_name
from exprmap._lookup.annotations import result_columns
from exprmap._provenance import with_details
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import ExprmapWarning, inform, listed, logger, stopwatch, warn
from exprmap.core.stats.significance import ALPHA
from exprmap.report.options import Options, call_text, flags

FEW_SAMPLES = 16
_MIN_FOR_PAPERS, _MIN_IN_COHORT = 30, 50
_SHEET_FLAGS = {"samples": "--samples", "genes": "--genes"}


@dataclass
class State:
    """What modules settle for those after them. It is stored with the analysis."""

    # The layers with the values as given and with those to analyse; ``None`` is ``X``.
    source: str | None = None
    layer: str | None = None
    # The kind of the values as given: "counts", "linear", "log" or "cycles".
    kind: str = "log"
    # Whether the values to analyse are logarithms, and the sentence that says how they were made.
    is_log: bool = True
    transform: str = ""
    # Whether they are analysed untransformed, although a tool might refuse them.
    as_they_are: bool = False
    # The boolean columns with the samples and genes in use; ``None`` is all.
    samples: str | None = None
    genes: str | None = None
    # The labels that sort the samples into classes. ``options.label`` has quantities too.
    labels: list[str] = field(default_factory=list)
    # The column within whose classes samples are compared, whether given or found.
    block: str | None = None
    # The annotations by which expression differs, strongest first.
    effects: list[str] = field(default_factory=list)
    # The columns with the main clusters of samples, if they beat chance, and those of genes.
    clusters: str | None = None
    gene_clusters: str | None = None
    # The layer from before a batch was removed, and whether that removal has seen the labels.
    uncorrected: str | None = None
    label_kept: bool = False
    # After it, the share of nearest neighbours that are of a sample's batch, and that by chance.
    batch_neighbors: list[float] = field(default_factory=list)
    # The sentence that says how the genes were chosen.
    selection: str = ""


@dataclass
class Step:
    """A step's key in ``uns``, and its line of code or the reason why it was ``skipped``."""

    name: str
    code: str = ""
    skipped: str = ""
    what: str = ""

    @property
    def left_out(self) -> str:
        """Say that the step was not done, and why."""
        return f"Left out: {self.what or self.name.replace('_', ' ')}. {self.skipped}"


class _Computed(np.ndarray):
    """An array that is written down as the code that gives it."""

    code = ""

    def __repr__(self) -> str:
        return self.code


def _computed(values: Any, code: str) -> _Computed:
    array = np.asarray(values).view(_Computed)
    array.code = code
    return array


@dataclass
class Run:
    """An analysis. ``"tsne" in run`` if that step was done, and ``run["tsne"]`` is its result."""

    adata: AnnData
    options: Options
    state: State = field(default_factory=State)
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The unplanned searches by which the report can announce a pattern.
    tests: list[str] = field(default_factory=list)

    free_name = staticmethod(free_name)

    def __contains__(self, name: object) -> bool:
        return any(step.name == name and not step.skipped for step in self.steps)

    def __getitem__(self, key: str) -> Mapping[str, Any]:
        return self.adata.uns[key]

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each step that was left out."""
        return {step.name: step.skipped for step in self.steps if step.skipped}

    @property
    def where(self) -> dict[str, Any]:
        """The arguments that point a tool at the values, samples and genes in use."""
        state = self.state
        return {"layer": state.layer, "mask_obs": state.samples, "mask_var": state.genes}

    @property
    def where_unfitted(self) -> dict[str, Any]:
        """The same for testing a label: neither values nor genes that have seen it will do."""
        where = self.where | {"layer": self.state.uncorrected or self.state.layer}
        if self.state.label_kept or self.options.select == "differential":
            where["mask_var"] = None
        return where

    @property
    def obs(self) -> pd.DataFrame:
        """The rows of ``obs`` for the samples in use, with all the results' columns."""
        obs, mask = with_details(self.adata, "obs"), self.state.samples
        return obs if mask is None else obs[obs[mask].to_numpy(bool)]

    @property
    def n_samples(self) -> int:
        """The number of samples in use."""
        mask = self.state.samples
        return int(self.adata.n_obs if mask is None else self.adata.obs[mask].sum())

    @property
    def n_genes(self) -> int:
        """The number of genes in use."""
        mask = self.state.genes
        return int(self.adata.n_vars if mask is None else self.adata.var[mask].sum())

    @property
    def label(self) -> str | None:
        """The first label that sorts the samples into classes."""
        return next(iter(self.state.labels), None)

    @property
    def study(self) -> str:
        """The column of the studies that ``pp.combine`` has joined; empty for a single one."""
        key = self.adata.uns.get("combine", {}).get("key", "")
        return key if key in self.adata.obs and self.adata.obs[key].nunique() > 1 else ""

    @property
    def is_small(self) -> bool:
        """Whether the samples are so few that all can be named."""
        return self.n_samples < FEW_SAMPLES

    @property
    def is_experiment(self) -> bool:
        """Whether the report leads with quality and PCA, and not with a cohort's landscape."""
        return self.n_samples < _MIN_IN_COHORT

    def follows(self, workflow: str) -> bool:
        """Tell whether to run a paper's method. Few samples give it little to say, unless asked."""
        return self.options.workflow == workflow or self.n_samples >= _MIN_FOR_PAPERS

    def draws(self, workflow: str) -> bool:
        """Tell whether a paper's maps get figures of their own, beside the explorer."""
        return self.options.workflow == workflow or not self.is_experiment

    @property
    def alpha(self) -> float:
        """The level for each of ``tests``. Unplanned, they share half of what a label gets."""
        return ALPHA / 2 / len(self.tests)

    def worded(self, text: str) -> str:
        """Name the options in a text as flags, if a command has read the data."""
        known = flags() | _SHEET_FLAGS if "loading" in self["report"] else {}
        return re.sub(r"`(\w+)`", lambda name: known.get(name[1], name[0]), text)

    def annotations(self, axis: Axis) -> list[str]:
        """List the user's own columns of ``obs`` or ``var``."""
        items = select(self.adata, axis=axis, layer=self.state.source)
        ours = (result_columns(items) | {self.state.samples}) - {*self.options.label}
        return [name for name in items.frame if isinstance(name, str) and name not in ours]

    def highlighted(self) -> list[str]:
        """List the annotations that plots should show, the most telling first."""
        options, state = self.options, self.state
        names = [options.time, *options.label, options.batch, *state.effects, state.block]
        present = self.annotations("obs")
        return [name for name in dict.fromkeys(names) if name in present]

    def require(self, name: str, tool: Callable[..., Any], /, *args: Any, **options: Any) -> None:
        """Call ``tool(adata, ...)``, which stores ``uns[name]``, and write down the call.

        The seed and threads are added. An option that is ``None`` keeps its default, and the
        others must be plain values, whose ``repr`` is their code.
        """
        accepted = signature(tool).parameters
        if options.get("layer", "") is None and self.state.as_they_are:
            options["layer"] = "X"
        options = {option: value for option, value in options.items() if value is not None}
        options |= {"rng": self.options.rng} if "rng" in accepted else {}
        threads = {"n_jobs": self.options.n_jobs} if "n_jobs" in accepted else {}
        function = f"em.{tool.__module__.split('.')[1]}.{tool.__name__}"
        with stopwatch(function), self._quietly():
            tool(self.adata, *args, **options, **threads)
        self.steps.append(Step(name, call_text(function, "adata", *map(repr, args), **options)))

    def attempt(
        self, name: str, tool: Callable[..., Any], /, *args: Any, what: str = "", **options: Any
    ) -> bool:
        """Do as ``require``, but leave the step out if the data does not suit it.

        ``what`` names the step for the reader. Return whether it was done.
        """
        try:
            self.require(name, tool, *args, **options)
        except UnsuitableDataError as refusal:
            self.skip(name, str(refusal), what=what)
        return name in self

    def skip(self, name: str, reason: str, *, what: str = "") -> None:
        """Say and record why a step is left out."""
        self.steps.append(Step(name, skipped=reason, what=what))
        inform(self.steps[-1].left_out)

    def leave_out(self, samples: Iterable[str]) -> None:
        """Take samples out of use for the later steps."""
        mask = self.without(samples)
        if not mask.all():
            name = self.state.samples = self.state.samples or free_name("analysed", self.adata.obs)
            self.adata.obs[name] = np.asarray(mask)
            self.steps.append(Step("leave_out", f"adata.obs[{name!r}] = {mask!r}"))

    def without(self, samples: Iterable[str]) -> np.ndarray:
        """Return a ``mask_obs`` for the samples in use, less some."""
        names = self.adata.obs_names
        unused = names.isin(list(samples)) | ~names.isin(self.obs.index)
        return _computed(~unused, f"~adata.obs_names.isin({names[unused].tolist()!r})")

    def drawn(self, count: int) -> np.ndarray:
        """Return a ``mask_obs`` for a random ``count`` of the samples in use."""
        mask, seed = self.state.samples, self.options.rng % 2**32
        rows = "adata.obs" if mask is None else f"adata.obs[adata.obs[{mask!r}]]"
        return _computed(
            self.adata.obs_names.isin(self.obs.sample(count, random_state=seed).index),
            f"adata.obs_names.isin({rows}.sample({count}, random_state={seed}).index)",
        )

    def having(self, column: str, value: str) -> np.ndarray:
        """Return a ``mask_obs`` for the samples in use that have this value."""
        obs, mask = self.adata.obs, self.state.samples
        return _computed(
            (obs[column] == value) & (obs[mask] if mask else True),
            f"(adata.obs[{column!r}] == {value!r})" + (f" & adata.obs[{mask!r}]" if mask else ""),
        )

    def make_names_unique(self) -> None:
        """Add -1, -2, ... to repeated names, as findings and tables go by name."""
        for axis, noun in [("obs", "samples"), ("var", "genes")]:
            names = getattr(self.adata, axis).index
            if not names.is_unique:
                inform(
                    f"Numbering {noun} of one name: {listed(names[names.duplicated()].unique())}."
                )
                getattr(self.adata, f"{axis}_names_make_unique")()
                self.steps.append(Step(f"{axis}_names", f"adata.{axis}_names_make_unique()"))

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Give each warning once, and no notices: the findings say those in the reader's words."""

        def is_wanted(record: logging.LogRecord) -> bool:
            return record.levelno != logging.INFO or logger.isEnabledFor(logging.DEBUG)

        logger.addFilter(is_wanted)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ExprmapWarning)
                yield
        finally:
            logger.removeFilter(is_wanted)
        for message in (str(warning.message) for warning in caught):
            if message not in self.warnings:
                self.warnings.append(message)
                warn(message)


class FinishedRun(Run):
    """An analysis that is only read from, so that its table of samples is put together once."""

    @cached_property
    def obs(self) -> pd.DataFrame:  # type: ignore[override]
        """The rows of ``obs`` for the samples in use, with all the results' columns."""
        return super().obs
