"""The genes on which the samples are compared."""

from __future__ import annotations

from exprmap import get, pp
from exprmap._utils.messages import counted, inform
from exprmap.report._parts import Finding, Method, Module, Parts
from exprmap.report._run import Run
from exprmap.report.options import MIN_GENES

# Among a few reads, chance alone makes large differences in log CPM.
_FEW_READS = 4
_MIN_WELL_COUNTED = 200
_LOG2_OF_THREE = 1.58


def _steps(run: Run) -> None:
    state, options = run.state, run.options
    if options.center:
        uncentred, state.layer = state.layer, run.free_name("centered", run.adata.layers)
        run.require(
            "center", pp.center, reference=state.samples, layer=uncentred, key_added=state.layer
        )
    how = "all" if options.select == "all" else _SELECTIONS[options.select](run)
    state.genes = None if options.select == "all" else options.select
    if run.n_genes < MIN_GENES:
        raise ValueError(
            f"The analysis needs {MIN_GENES} genes, and taking {how} leaves {run.n_genes}. "
            f"Change {'' if options.max_p is None else '`max_p` or '}`select`."
        )
    if run.n_genes == run.adata.n_vars:
        state.selection = f"All {counted(run.n_genes, 'gene')} were used."
    else:
        state.selection = f"Of {run.adata.n_vars:,} genes, {run.n_genes:,} were used: {how}."
    inform(state.selection)


def _variable(run: Run) -> str:
    among = _well_counted(run) if run.options.transform == "cpm" else None
    where = run.where | {"mask_var": among}
    run.require("variable", pp.select_variable, n_top=run.options.n_genes, **where)
    used = run["variable"]["params"]
    cut = used["n_selected"] == used["n_top"]
    how = "those with the highest variance" if cut else "all that vary"
    return f"{how} among the genes with over {_FEW_READS} reads in some samples" if among else how


def _well_counted(run: Run) -> str | None:
    done = run.attempt(
        "expressed",
        pp.select_expressed,
        what="the filter on read counts",
        cutoff=_FEW_READS,
        min_fraction=round(max(0.01, 1.5 / run.n_samples), 3),
        **_as_given(run),
    )
    return "expressed" if done and run.adata.var["expressed"].sum() >= _MIN_WELL_COUNTED else None


def _as_given(run: Run) -> dict[str, str | None]:
    return run.where | {"layer": run.state.source}


def _differential(run: Run) -> str:
    label, n_top, max_p = run.options.label[0], run.options.n_genes, run.options.max_p
    run.require(
        "differential", pp.select_differential, label, n_top=n_top, max_p=max_p, **run.where
    )
    limit = "" if max_p is None else f", with p up to {max_p:g}"
    return f"those that differ most by '{label}' in Welch's test{limit}"


def _expressed(run: Run) -> str:
    run.require("expressed", pp.select_expressed, **_as_given(run))
    used = run["expressed"]["params"]
    how = f"those above {used['cutoff']:g} in at least {used['min_fraction']:.0%} of the samples"
    return how if run.state.layer == run.state.source else f"{how}, before the transform"


def _changing(run: Run) -> str:
    """Apply Tamayo's filter, whose thresholds are for linear intensities."""
    if run.state.kind in ("log", "cycles"):
        logged = {"min_fold": 1, "min_delta": _LOG2_OF_THREE, "floor": -100}
        run.require("changing", pp.select_changing, **logged, **_as_given(run))
        return f"those whose values span at least {_LOG2_OF_THREE}, threefold on a log2 scale"
    run.require("changing", pp.select_changing, **_as_given(run))
    used = run["changing"]["params"]
    return (
        f"those that change at least {used['min_fold']:g}-fold and by {used['min_delta']:g}, "
        f"with the original values held between {used['floor']:g} and {used['ceiling']:,g}"
    )


_SELECTIONS = {
    "variable": _variable,
    "differential": _differential,
    "expressed": _expressed,
    "changing": _changing,
}


def _choice(run: Run) -> Parts:
    if run.options.center:
        yield Method("Each gene was centred.")
    yield Method(run.state.selection)
    caveat = get.map_caveat(run.adata)
    # The finding on the batch explains values that were fitted to the label.
    if caveat and not run.state.label_kept:
        advice = "To see whether the label shows by itself, analyse all genes, or variable ones."
        if run.options.select != "differential":
            advice = "Start from the table of all genes."
        yield Finding(
            "gene_choice",
            "warning",
            "These maps are no evidence for the label.",
            caveat,
            advice=advice,
            question="design",
        )


MODULE = Module(needs=["batch"], question="quality", steps=_steps, parts=[_choice])
