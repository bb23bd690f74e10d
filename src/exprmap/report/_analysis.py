"""Checks the options against the data, and runs the steps of all modules."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Container, Iterable
from copy import deepcopy
from dataclasses import fields, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from anndata import AnnData

from exprmap._axis import make_writable, seed_from, select, stored_params, tool
from exprmap._provenance import result_behind
from exprmap._provenance.fingerprints import values_in
from exprmap._utils.matrices import is_sparse, stays_in_store
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, suggestion
from exprmap._utils.sharing import known_about, sharing
from exprmap.report import _record
from exprmap.report._parts import modules, unplanned_tests
from exprmap.report._run import Run, State
from exprmap.report.options import MIN_GENES, Options

Given = ParamSpec("Given")

MIN_SAMPLES = 4
_USUAL_GENES = 2000
_COLUMN_OPTIONS = [
    each.name for each in fields(Options) if each.metadata.get("metavar") == "COLUMN"
]


def _taking(
    options: Callable[Given, Options],
) -> Callable[
    [Callable[[AnnData, Options], AnnData]], Callable[Concatenate[AnnData, Given], AnnData]
]:
    """Spell out a function's ``options`` in its signature, and at ``{options}`` in its help."""

    def spell_out(function: Callable[[AnnData, Options], AnnData]) -> Any:
        @wraps(function)
        def spelled(adata: AnnData, *args: Given.args, **kwargs: Given.kwargs) -> AnnData:
            for name in kwargs.keys() - given.keys():
                raise TypeError(f"There is no option '{name}'. {suggestion(name, given)}")
            return function(adata, options(*args, **kwargs))

        own, given = inspect.signature(function), inspect.signature(options).parameters
        spelled.__signature__ = own.replace(parameters=[own.parameters["adata"], *given.values()])  # type: ignore[attr-defined]
        entries = "\n".join(
            f"{each.name}\n" + textwrap.indent(textwrap.fill(each.metadata["help"], 90), "    ")
            for each in fields(Options)
        )
        spelled.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", entries)
        return spelled

    return spell_out


@tool
@_taking(Options)
def analyze(adata: AnnData, options: Options) -> AnnData:
    """Run the standard analysis of ``exprmap run`` on a copy of the data.

    A step that the data does not allow is left out, and the report says why.

    Parameters
    ----------
    {adata}
    {options}

    Returns
    -------
    AnnData
        A copy with each tool's results under its usual names. ``X`` is unchanged, and transformed
        values are in a layer. ``uns["report"]["steps"]`` has the code of each step.

    See Also
    --------
    exprmap.report.findings : The report's findings as a table.
    exprmap.report.write : Write the report as one page.
    exprmap.report.save : Write the report, tables and figures to a folder.
    """
    options = replace(options.checked(), rng=seed_from(options.rng))
    source = select(adata, layer=options.layer).layer
    if adata.n_obs < MIN_SAMPLES or adata.n_vars < MIN_GENES:
        raise ValueError(
            f"The analysis needs at least {MIN_SAMPLES} samples and {MIN_GENES} genes. The "
            f"data has {counted(adata.n_obs, 'sample')} and {counted(adata.n_vars, 'gene')}."
        )
    options = _with_real_names(adata, options)
    _check_memory(adata, source, options)
    run = Run(
        _sharing_values(adata), options, State(source=source, layer=source), tests=unplanned_tests()
    )
    run.options = _with_batch(run)
    _record.clear(run.adata, source)
    _refuse_results_as_labels(run)
    given_layers = set(run.adata.layers)
    run.leave_out(options.exclude)
    run.make_names_unique()
    if run.n_samples < MIN_SAMPLES:
        raise ValueError(
            f"The analysis needs {MIN_SAMPLES} samples, and `exclude` leaves {run.n_samples}."
        )
    with sharing():
        for module in modules():
            module.steps(run)
            _refuse_results_as_labels(run)
    _record.store(run, [name for name in run.adata.layers if name not in given_layers])
    _copy_shared_values(run.adata, adata)
    return run.adata


def _check_memory(adata: AnnData, source: str | None, options: Options) -> None:
    """Refuse an analysis that cannot fit now, and not after its first long passes."""
    values = values_in(adata, source)
    if values is None or is_sparse(values):
        return
    n_chosen = adata.n_vars if options.select == "all" else options.n_genes or _USUAL_GENES
    n_held = min(n_chosen, adata.n_vars)
    remedy = "Lower `n_genes`, or analyse some of the samples."
    if not stays_in_store(values):
        # The result gets a copy of the values, and a layer of transformed ones.
        n_held, remedy = n_held + adata.n_vars, "Save the data as h5ad, and read it with `lazy`."
    require_memory(
        adata.n_obs * 2 * n_held * (4 if values.dtype == np.float32 else 8),
        f"The analysis of {adata.n_obs:,} samples x {adata.n_vars:,} genes",
        remedy,
    )


def _unjoined(names: Iterable[str], known: Container[str]) -> tuple[str, ...]:
    """Read 'a,b' as two names, unless it is one."""
    parts = ([name] if name in known else map(str.strip, name.split(",")) for name in names)
    return tuple(dict.fromkeys(part for some in parts for part in some))


def _sharing_values(adata: AnnData) -> AnnData:
    """Copy all but the values, whose copy can wait until the steps have freed their memory."""
    if adata.is_view or adata.isbacked or adata.raw is not None:
        return make_writable(adata, copy=True)
    return deepcopy(adata, {id(values): values for values in (adata.X, *adata.layers.values())})


def _copy_shared_values(result: AnnData, given: AnnData) -> None:
    shared = {id(values) for values in (given.X, *given.layers.values()) if values is not None}

    def copied(values: Any) -> Any:
        copy = values.copy()
        known_about(copy).update(known_about(values))
        return copy

    if id(result.X) in shared:
        result.X = copied(result.X)
    for name in [name for name, values in result.layers.items() if id(values) in shared]:
        result.layers[name] = copied(result.layers[name])


def _with_real_names(adata: AnnData, options: Options) -> Options:
    """Check the columns and samples that options name."""
    items = select(adata, layer=options.layer)

    def real(name: str) -> str:
        # Readers write '_' for '/', which h5ad cannot store.
        name = name.replace("/", "_") if isinstance(name, str) and name not in adata.obs else name
        if adata.obs.columns.empty:
            raise ValueError(
                f"There is no column '{name}', as the samples have no annotation. "
                "Read a sheet with `samples`."
            )
        items.labels(name)
        return name

    named: dict[str, Any] = {name: getattr(options, name) for name in _COLUMN_OPTIONS}
    for name, value in named.items():
        if value is not None and (name, value) not in [("block", "none"), ("unit", "auto")]:
            several = isinstance(value, tuple)
            named[name] = tuple(map(real, _unjoined(value, adata.obs))) if several else real(value)
    # The two names may hold commas themselves.
    parts = ",".join(options.survival).split(",")
    pairs = [(",".join(parts[:k]), ",".join(parts[k:]).strip()) for k in range(1, len(parts))]
    if options.survival and not pairs:
        raise ValueError("`survival` must name two columns: the time, and then the event.")
    pair = max(pairs, key=lambda names: sum(name in adata.obs for name in names), default=())
    exclude = _unjoined(options.exclude, adata.obs_names)
    for name in (name for name in exclude if name not in adata.obs_names):
        raise ValueError(
            f"There is no sample '{name}' to `exclude`. {suggestion(name, adata.obs_names)}"
        )
    return replace(options, **named, exclude=exclude, survival=tuple(map(real, pair)))


def _with_batch(run: Run) -> Options:
    """Take the studies as the batch, unless they are compared, or a formula leaves them out."""
    options, study = run.options, run.study
    if study and study not in options.label and study in (options.design or study):
        options = replace(options, batch=options.batch or study)
    is_transformed = (
        options.transform in ("log2", "cpm")
        or options.size_factors
        or options.kind not in ("auto", "log")
    )
    if study and is_transformed and not options.layer:
        raise ValueError(
            "Joined studies are normalised already, each by itself. Leave out `kind`, `transform` "
            "and `size_factors`, and normalise the tables as you wish before joining them."
        )
    if options.batch_method != "auto" and not options.batch:
        raise ValueError("`batch_method` applies only where `batch` names a column to remove.")
    return options


def _refuse_results_as_labels(run: Run) -> None:
    for label in run.options.label:
        if label not in run.adata.obs or result_behind(run.adata, "obs", label) in run:
            raise ValueError(
                f"The analysis writes a column '{label}' itself. Rename the label column."
            )


def current(adata: AnnData) -> Run:
    """Return the analysis that an object holds, run again if it no longer describes the object."""
    if not stored_params(adata, "report"):
        raise ValueError("This object holds no standard analysis. Run report.analyze first.")
    if reason := _record.why_outdated(adata):
        inform(f"The analysis is run again, with its recorded options. {reason}")
        title = adata.uns["report"].get("title")
        adata = analyze(adata, **_record.options_now(adata))
        adata.uns["report"].update({"title": title} if title else {})
    return _record.load(adata)
