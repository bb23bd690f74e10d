"""Keeps an analysis in ``uns["report"]``, and tells what of it still describes the object."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap import __version__
from exprmap._axis import Results, select, stored_params
from exprmap._axis.items import OTHER
from exprmap._axis.results import forget, free_name, remove
from exprmap._lookup.gene_tables import COLLECTIONS
from exprmap._provenance import why_stale
from exprmap._provenance.fingerprints import of_values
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
from exprmap._utils.matrices import is_dask
from exprmap._utils.messages import inform, listed, warn
from exprmap.report._parts import unplanned_tests
from exprmap.report._run import FinishedRun, Run, State, Step
from exprmap.report.options import Options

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


def store(run: Run, made_layers: Iterable[str]) -> None:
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


def why_outdated(adata: AnnData) -> str | None:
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


def clear(adata: AnnData, source: str | None) -> None:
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


def edited_layer(adata: AnnData) -> str | None:
    """Name the last layer that the analysis made and the user has changed. R asks by this name."""
    return next((name for name, is_edited in reversed(_edits(adata).items()) if is_edited), None)


def options_now(adata: AnnData) -> dict[str, Any]:
    """Return the recorded options, as far as they still apply."""
    options = _recorded_options(adata)
    excluded = np.atleast_1d(with_present_names(adata, "report").get("excluded", []))
    options["exclude"] = [name for name in excluded if name in adata.obs_names]
    if (sets := options.get("gene_sets")) not in (None, *COLLECTIONS) and not Path(sets).is_file():
        warn(f"There is no file '{options.pop('gene_sets')}' here, so gene sets are left out.")
    if edited := edited_layer(adata):
        inform(f"The layer '{edited}' was changed, so it is analysed as it is.")
        options |= {"layer": edited, "kind": "auto", "transform": "none", "size_factors": None}
    return options
