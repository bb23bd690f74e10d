"""The mini-groups of Jia et al., with their SSP map, trees and agreement with the label."""

from __future__ import annotations

import numpy as np
import pandas as pd

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, distance_name
from exprmap.report._modules._common import JIA, SWEEP, among, map_caption, p_text
from exprmap.report._parts import (
    Column,
    Figure,
    Map,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import Run

_MIN_FOR_MAPS = 10
_MAX_FOR_FULL_SEARCH = 1000
_MAX_FOR_TREES = 3000
_MAX_FOR_GROUPS = 10_000
# More outlines than this are a tangle.
_MAX_OUTLINED = 25
_SUPPORT = (
    "Support and recovered run from 0 to 1, and tell how well a group holds together when the "
    "genes are resampled."
)
_TREES = (
    "A line joins each sample to its nearest neighbour, so each mini-group is a tree. A faint "
    "line often changes when the genes are resampled."
)
_HEADINGS = {
    "n_labelled": None,
    "label": "Most common label",
    "misjudged": "With another label",
    "purity": None,
}


def _steps(run: Run) -> None:
    metric = run.options.metric
    if not run.follows("jia2018"):
        return
    if run.n_samples > _MAX_FOR_GROUPS:
        reason = f"They compare all pairs, so above {_MAX_FOR_GROUPS:,} samples run tl.minigroups."
        run.skip("minigroup", reason, what="mini-groups")
        return
    if not run.attempt("minigroup", tl.minigroups, what="mini-groups", metric=metric, **run.where):
        return
    # The finding on the batch says why corrected values cannot test the label.
    if run.label and not run.state.label_kept:
        what = "the mini-groups' match with the label"
        run.attempt("purity", tl.purity, "minigroup", run.label, what=what)
    if not _MIN_FOR_MAPS <= run.n_samples <= _MAX_FOR_TREES:
        reason = f"They are drawn for {_MIN_FOR_MAPS} to {_MAX_FOR_TREES:,} samples."
        run.skip("ssp", reason, what="the SSP map and neighbour trees")
        return
    large = run.n_samples > _MAX_FOR_FULL_SEARCH
    restarts = 2 if large else None
    grid = [3, 5, 8, 12, 16, 20, 25, 30] if large else None
    what, n_resamples = "the mini-groups' stability", 25 if large else None
    run.attempt("stability", tl.stability, "minigroup", what=what, n_resamples=n_resamples)
    run.attempt(
        "ssp", tl.ssp, "minigroup", what="the SSP map", perplexities=grid, n_restarts=restarts
    )
    run.attempt(
        "neighbor_map", tl.neighbor_map, "minigroup", what="neighbour trees", n_restarts=restarts
    )


def _table(run: Run) -> pd.DataFrame:
    table = get.groups(run.adata, "minigroup").groupby("group", observed=True).size()
    table = table.reset_index(name="size").astype({"group": str})
    for key, getter in [("purity", get.purity), ("stability", get.stability)]:
        if key in run:
            extra = getter(run.adata, key).drop(columns="size").astype({"group": str})
            table = table.merge(extra, on="group", how="left")
    return table


def _summary(run: Run, n_groups: int) -> str:
    text = (
        f"Joining each sample to its nearest neighbour gives {counted(n_groups, 'mini-group')}. "
        "Any data has such groups, so they prove nothing alone."
    )
    if "purity" in run:
        result = run["purity"]
        text += (
            f" Samples that differ from their group's most common '{run.label}': "
            f"{result['misjudged']:,} of {result['n_judged']:,}"
        )
        if np.isnan(result["p_value"]):
            return f"{text}. {result['p_value_note']}"
        p_value = p_text(result["p_value"], len(result["null_misjudged"]))
        text += f", against {result['expected_misjudged']:,.1f} with shuffled labels ({p_value})."
    return text


def _ssp(run: Run, *, are_few: bool, is_drawn: bool) -> Parts:
    sweep, used = run["ssp"]["sweep"], run["ssp"]["params"]
    if is_drawn:
        yield Figure(
            "ssp",
            "The SSP map",
            lambda: pl.map(run.adata, "ssp"),
            "Each point is a sample, and each colour a mini-group. Of t-SNE maps at many "
            "perplexities (roughly, how many neighbours each point heeds), this one has the "
            "tightest outlines.",
        )
        yield Figure("ssp_sweep", "The SSP sweep", lambda: pl.sweep(run.adata, "ssp"), SWEEP)
    yield Table("ssp_sweep", "The SSP sweep", sweep, on_page=False)
    groups = "minigroup" if are_few else None
    caption = f"The map that draws the mini-groups most compactly. {map_caption(run, 'ssp')}"
    yield Map("ssp", "Mini-groups (SSP)", caption, color=groups, outline=groups)
    yield Method(
        f"They were mapped by t-SNE of z-scored samples ({used['n_pcs']} components) at "
        f"perplexity {used['perplexity']:.3g}{among(sweep['perplexity'], 'perplexities')}."
    )


@if_done("minigroup")
def _minigroups(run: Run) -> Parts:
    adata, n_groups = run.adata, run.adata.obs["minigroup"].nunique()
    are_few = n_groups <= _MAX_OUTLINED
    is_drawn = (are_few and not run.is_experiment) or run.options.workflow == "jia2018"
    shown = "ssp" if "ssp" in run else None
    yield Section("minigroups", "Mini-groups", _summary(run, n_groups), folded=True, map=shown)
    yield Column("minigroup", "Mini-group")
    yield Method(
        "Mini-groups (Jia et al. 2018) joined each sample to its nearest neighbour by "
        f"{distance_name(run['minigroup']['params']['metric'])}."
    )
    if "stability" in run:
        n_resamples = run["stability"]["params"]["n_resamples"]
        yield Method(f"Their support was measured in {n_resamples} bootstrap samples of the genes.")
    if "ssp" in run:
        yield from _ssp(run, are_few=are_few, is_drawn=is_drawn)
    if "neighbor_map" in run:
        title, caption = "Neighbour trees", f"{_TREES} {map_caption(run, 'neighbor_map')}"
        yield Map("neighbor_map", title, caption, edges=get.edges(adata))
        if is_drawn:
            yield Figure(
                "neighbor_trees", title, lambda: pl.neighbor_trees(adata, color=run.label), _TREES
            )
    caption = _SUPPORT if "stability" in run else ""
    yield Table("minigroups", "Mini-groups", _table(run), caption, _HEADINGS)
    if "purity" in run and (n_shuffles := len(run["purity"]["null_misjudged"])):
        repeated = run["purity"]["params"]["choice_repeated"]
        yield Method(
            f"Their agreement with '{run.label}' was tested in {n_shuffles} permutations"
            + (", repeating the choice of genes in each." if repeated else ".")
        )


MODULE = Module(
    needs=["labels"], question="groups", steps=_steps, parts=[_minigroups], citations=JIA
)
