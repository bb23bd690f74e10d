"""Runs the steps of all modules, keeps the analysis in ``uns["report"]``, and renews it."""

from __future__ import annotations

import ast
import inspect
import json
import textwrap
from collections.abc import Callable, Container, Iterable
from copy import deepcopy
from dataclasses import asdict, fields, replace
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap import __version__
from exprmap._axis import Results, make_writable, seed_from, select, stored_params, tool
from exprmap._axis.items import OTHER
from exprmap._axis.results import forget, free_name, remove
from exprmap._lookup.gene_tables import COLLECTIONS
from exprmap._provenance import result_behind, why_stale
from exprmap._provenance.fingerprints import of_values, values_in
from exprmap._provenance.history import fingerprint_of, history_of
from exprmap._provenance.record import (
    DETAILS,
    NAMES,
    columns_of,
    ids_of,
    packed,
    record_of,
    unpacked,
    write_record,
)
from exprmap._provenance.staleness import with_present_names
from exprmap._utils.matrices import is_dask, is_sparse, stays_in_store
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform, listed, suggestion, warn
from exprmap._utils.sharing import known_about, sharing
from exprmap.report._parts import modules, unplanned_tests
from exprmap.report._run import FinishedRun, Run, State, Step
from exprmap.report.options import MIN_GENES, Options

Given = ParamSpec("Given")

MIN_SAMPLES = 4
_USUAL_GENES = 2000
_COLUMN_OPTIONS = [
    each.name for each in fields(Options) if each.metadata.get("metavar") == "COLUMN"
]
_LIBRARIES = ("anndata", "numpy", "scipy", "numba", "scikit-learn")
# What follows a result's key in the names of the columns that users read. The others leave ``obs``.
_MAIN_ENDINGS = ("", "_flag", "_failed", "_reason", "_sex", "_suggested", "_redundant", "_label")
# Release 0.1.0 kept some options as parameters, and the others only in its steps' lines of code.
_OLD_PARAMS = ("label", "n_genes", "max_p", "transform", "select", "center")
_OLD_ARGUMENTS = {
    "tsne": ["perplexity", "n_restarts"],
    "minigroup": ["metric"],
    "gene_som": ["grid"],
}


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
    _clear(run.adata, source)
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
    _store(run, [name for name in run.adata.layers if name not in given_layers])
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


def _store(run: Run, made_layers: Iterable[str]) -> None:
    """Record the options, the state and the steps, and all that the analysis depends on."""
    adata, options = run.adata, asdict(run.options)
    del options["n_jobs"]
    done = [step.name for step in run.steps if not step.skipped]
    for key in done:
        _put_away(adata, key)
    items = select(adata, layer=run.state.source)
    items.record_values()
    items.reads.parts |= {f"obs/{name}" for name in [NAMES, *run.annotations("obs")]}
    items.reads.parts.add(f"var/{NAMES}")
    label = next(iter(run.options.label), None)
    results = Results(items, "report", "analyze", label=label, seed=run.options.rng)
    results.depends_on(*done)
    source = run.state.source or "X"
    layers: dict[str, Any] = {source: _layer_state(adata, source)}
    for name in made_layers:
        # Values on disk are not edited, so another pass over them is not worth its time.
        ids = {} if is_dask(adata.layers[name]) else {axis: ids_of(adata, axis) for axis in OTHER}
        by_item = [(len(ids[a]), packed(_item_prints(adata, name, a), ids[a])) for a in ids]
        layers[name] = [*_layer_state(adata, name), *by_item]
    results.summary(
        # As text, since neither h5ad nor R keeps a list of one name apart from the name.
        options=json.dumps(options),
        state=json.dumps(asdict(run.state), default=lambda value: value.tolist()),
        layers=json.dumps(layers),
        steps=pd.DataFrame(map(vars, run.steps)),
        warnings=pd.DataFrame({"message": run.warnings}, dtype=object),
        versions={"exprmap": __version__} | {name: version(name) for name in _LIBRARIES},
    )
    if run.options.exclude:
        results.summary(excluded=list(run.options.exclude))
        results.names_in("excluded")
    results.commit(copy=False)


def _put_away(adata: AnnData, key: str) -> None:
    """Move a result's lesser columns from ``obs`` to its entry, where getters still find them."""
    own = [name for name in columns_of(adata, key, "obs") if name.startswith(key)]
    if names := [name for name in own if name.removeprefix(key) not in _MAIN_ENDINGS]:
        ids, record = ids_of(adata, "obs"), record_of(adata, key)
        moved = [f"obs/{name}" for name in names]
        write_record(adata, key, record, wrote=[part for part in record.wrote if part not in moved])
        adata.uns[key][DETAILS] = adata.obs[names].set_axis(ids).reindex(range(ids.max() + 1))
        remove(adata, moved)


def _layer_state(adata: AnnData, name: str) -> tuple[str | None, int]:
    layer = None if name == "X" else name
    return fingerprint_of(adata, layer), len(history_of(adata, layer))


def _item_prints(adata: AnnData, layer: str, axis: str) -> np.ndarray:
    """Fingerprint each sample or gene of a layer, which lets a subset of them be checked."""
    ids: dict[str, np.ndarray] = {each: ids_of(adata, each) for each in OTHER}
    everything = {each: np.ones(len(ids[each]), bool) for each in ids}
    return of_values(adata.layers[layer], axis, ids, everything)


def _edits(adata: AnnData) -> dict[str, bool | None]:
    """Tell whether the user has changed each layer that the analysis made; ``None`` is unknown."""
    (source, given), *made = json.loads(adata.uns["report"].get("layers", '{"X": [0]}')).items()

    def is_edited(name: str, fingerprint: str, n_steps: int, *by_item: Any) -> bool | None:
        now, n_now = _layer_state(adata, name)
        if n_now > n_steps or now == fingerprint or _layer_state(adata, source)[0] == given[0]:
            return n_now > n_steps or now != fingerprint
        # The object has been cut, or its source changed. Release 0.2.0 recorded no more.
        then = dict(zip(OTHER, by_item, strict=False))
        for axis, (_, prints) in then.items():
            if then[OTHER[axis]][0] == len(ids_of(adata, OTHER[axis])):
                expected = unpacked(prints, ids_of(adata, axis))
                return bool((expected != _item_prints(adata, name, axis)).any())
        return None

    return {name: is_edited(name, *state) for name, state in made if name in adata.layers}


def edited_layer(adata: AnnData) -> str | None:
    """Name the last layer that the analysis made and the user has changed since, if any."""
    return next((name for name, is_edited in reversed(_edits(adata).items()) if is_edited), None)


def load(adata: AnnData) -> Run:
    """Return the analysis that ``store`` recorded."""
    record = adata.uns["report"]
    state = json.loads(record["state"])
    # Release 0.2.0 kept in its notes what are fields now.
    state |= state.get("notes", {})
    return FinishedRun(
        adata,
        Options(**_recorded_options(adata)),
        State(**{each.name: state[each.name] for each in fields(State) if each.name in state}),
        [Step(**step) for step in record["steps"].to_dict("records")],
        list(record["warnings"]["message"]),
        unplanned_tests(),
    )


def _why_outdated(adata: AnnData) -> str | None:
    """Say why the recorded analysis no longer describes the object, if it does not."""
    if "state" not in adata.uns["report"]:
        return "It was made by an earlier release."
    if reason := why_stale(adata, "report"):
        return f"{reason[:1].upper()}{reason[1:]}."
    read = record_of(adata, "report").read
    added = [name for name in load(adata).annotations("obs") if f"obs/{name}" not in read]
    return f"The samples have new annotation: {listed(added)}." if added else None


def _recorded_options(adata: AnnData) -> dict[str, Any]:
    """Return the options with which the object was analysed."""
    record = adata.uns["report"]
    if "options" in record:
        return json.loads(record["options"])
    params = record["params"]
    options = {name: params.get(name) for name in _OLD_PARAMS} | {"rng": int(params["seed"])}
    for step in (step for step in record["steps"].itertuples() if step.code):
        call: Any = ast.parse(step.code, mode="eval").body
        given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        options.setdefault("layer", given.get("layer"))
        options |= {name: given.get(name) for name in _OLD_ARGUMENTS.get(step.name, ())}
        if step.name == "gene_kmeans":
            options["n_gene_clusters"] = ast.literal_eval(call.args[1])
    return {name: value for name, value in options.items() if value is not None}


def _clear(adata: AnnData, source: str | None) -> None:
    """Remove an earlier analysis, whose results would pass for those of steps now left out."""
    if not stored_params(adata, "report"):
        return
    edits = _edits(adata)
    kept = {source or "X", "X", *(name for name, is_edited in edits.items() if is_edited)}
    for name in (name for name in edits if edits[name] is None and name not in kept):
        adata.layers[spare := free_name(f"{name}_original", adata.layers)] = adata.layers[name]
        inform(f"The layer '{name}' is made anew. In case you changed it, it is kept as '{spare}'.")
    record = adata.uns.pop("report")
    if mask := json.loads(record.get("state", "{}")).get("samples"):
        adata.obs = adata.obs.drop(columns=mask, errors="ignore")
    steps = record["steps"]
    for key in steps["name"][steps["skipped"] == ""]:
        params = stored_params(adata, key)
        # The data may have been cut to label-chosen genes, which that record still reveals.
        if params.get("tool") != "select_differential" and params.get("target") not in kept:
            forget(adata, key)


def current(adata: AnnData) -> Run:
    """Return the analysis that an object holds, run again if it no longer describes the object."""
    if not stored_params(adata, "report"):
        raise ValueError("This object holds no standard analysis. Run report.analyze first.")
    if reason := _why_outdated(adata):
        inform(f"The analysis is run again, with its recorded options. {reason}")
        title = adata.uns["report"].get("title")
        adata = analyze(adata, **_options_now(adata))
        adata.uns["report"].update({"title": title} if title else {})
    return load(adata)


def _options_now(adata: AnnData) -> dict[str, Any]:
    """Return the recorded options, as far as they still apply."""
    options = _recorded_options(adata)
    excluded = np.atleast_1d(with_present_names(adata, "report").get("excluded", []))
    options["exclude"] = [name for name in excluded if name in adata.obs_names]
    if (sets := options.get("gene_sets")) not in (None, *COLLECTIONS) and not Path(sets).is_file():
        warn(f"There is no file '{options.pop('gene_sets')}' here, so gene sets are left out.")
    if layer := edited_layer(adata):
        inform(f"The layer '{layer}' was changed, so it is analysed as it is.")
        options |= {"layer": layer, "kind": "auto", "transform": "none", "size_factors": None}
    return options
