"""Many maps at once: restarts and settings, shared out as tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from exprmap._utils.checks import one_of
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import progress
from exprmap._utils.parallel import blocks, in_task, run_tasks, worker_count
from exprmap.core.embedding.pca import principal_components
from exprmap.core.tsne._affinities import (
    affinity_bytes,
    gap_blocks,
    keeps_all_pairs,
    neighbor_affinities,
    neighbor_matrix,
    pair_affinities,
)
from exprmap.core.tsne._opentsne import optimise_on_grid, require_opentsne
from exprmap.core.tsne._optimiser import optimise
from exprmap.core.tsne._settings import ENGINES, Map, Phases, Setting, make_start, phases

Optimiser = Callable[..., tuple[NDArray[np.float64], float]]

# Pairs times iterations: some milliseconds of work, which outweigh the cost of a task.
_WORK_PER_TASK = 10**8
_RUNS_PER_AFFINITIES = 8
_MAX_TABULATED_ITEMS = 8000
# This far into the late phase, the runs are nearly in their final order.
_TRIAL_SHARE = 0.2
# With fewer runs, trials would save less than a fifth.
_MIN_RUNS_FOR_TRIALS = 12


@dataclass(frozen=True)
class _Search:
    """All that the tasks share. What every setting has in common is computed once."""

    scores: NDArray[np.float64]
    phases: Phases
    seed: int
    engine: str
    # The values themselves, if a setting maps them without reduction.
    unreduced: Any = None
    # For settings that differ only in perplexity.
    gaps: list[NDArray[np.float32]] | None = None
    optimiser: Optimiser | None = None


def fit_maps(
    x: Any,
    settings: Sequence[Setting],
    *,
    n_restarts: int,
    n_iter: int = 750,
    seed: int,
    engine: str = "auto",
    n_jobs: int | None = None,
) -> list[Map]:
    """Map the rows of ``x`` with each setting, and keep the best of ``n_restarts`` runs of each.

    ``x`` is finite, and dense or sparse, and the caller has checked the settings against its size.
    The first run starts from the principal components and the others at random. A run depends on
    its number and on ``seed``, and not on ``n_restarts`` or ``n_jobs``. Of many long runs of one
    setting, all go part of the way, and only the most promising are finished.
    """
    n_items = x.shape[0]
    if one_of("engine", engine, ENGINES) == "opentsne":
        require_opentsne()

    runs_per_task = math.ceil(_WORK_PER_TASK / (max(n_items, 64) ** 2 * n_iter))
    if len(settings) > 1:
        runs_per_task = max(runs_per_task, _RUNS_PER_AFFINITIES)
    parts = blocks(n_restarts, runs_per_task)
    tasks = [(setting, part) for setting in settings for part in parts]
    _require_memory(x, settings, engine, min(worker_count(n_jobs), len(tasks)))

    search = _prepare(x, settings, n_iter, seed, engine, n_jobs)
    run = partial(run_tasks, _best_run, n_jobs=n_jobs, description="t-SNE maps", distribute=True)
    if len(settings) == n_restarts == 1:
        # A lone run stays on this thread, to count its iterations and share them among cores.
        maps = [_best_run(search, tasks[0])]
    elif len(settings) == runs_per_task == 1 and n_restarts >= _MIN_RUNS_FOR_TRIALS:
        trial = replace(search, phases=phases(n_iter, _TRIAL_SHARE))
        kls = np.array([found.kl for found in run(trial, tasks, description="t-SNE trials")])
        leaders = np.argsort(kls, kind="stable")[: math.isqrt(n_restarts)]
        best = reduce(_better, run(search, [tasks[leader] for leader in leaders]))
        kls[leaders] = best.restarts
        maps = [replace(best, restarts=kls)]
    else:
        maps = []
        for (_, part), found in zip(tasks, run(search, tasks), strict=True):
            maps.append(_better(maps.pop(), found) if part.start else found)
    for setting, best in zip(settings, maps, strict=True):
        if math.isinf(best.kl):
            raise ValueError(f"No t-SNE run with `perplexity` {setting.perplexity:g} was finite.")
    return maps


def _engine_used(engine: str, n_items: int, setting: Setting) -> str:
    if engine != "auto":
        return engine
    return "exact" if keeps_all_pairs(n_items, setting.perplexity, engine) else "tree"


def _tabulates(engine: str, n_items: int, settings: Sequence[Setting]) -> bool:
    return (
        n_items <= _MAX_TABULATED_ITEMS
        and len({setting.n_pcs for setting in settings}) == 1
        and sum(keeps_all_pairs(n_items, setting.perplexity, engine) for setting in settings) > 1
    )


def _require_memory(x: Any, settings: Sequence[Setting], engine: str, workers: int) -> None:
    n_items, n_maps = x.shape[0], len(settings)
    n_bytes = max(affinity_bytes(n_items, setting.perplexity, engine) for setting in settings)
    if n_maps > 1 or engine == "opentsne":
        n_bytes *= workers
    if _tabulates(engine, n_items, settings):
        n_bytes += 4 * n_items**2
    if any(setting.n_pcs is None for setting in settings):
        n_bytes += (16 if sp.issparse(x) else 8) * math.prod(x.shape)
    require_memory(
        n_bytes + n_items * (1024 * workers + 16 * n_maps),
        f"Mapping {n_items:,} items",
        "Lower `n_pcs`, `perplexity` or `n_jobs`, or map fewer items.",
    )


def _prepare(
    x: Any, settings: Sequence[Setting], n_iter: int, seed: int, engine: str, n_jobs: int | None
) -> _Search:
    reductions = {setting.n_pcs for setting in settings}
    scores = principal_components(x, max(2, *(k or 2 for k in reductions)), n_jobs=n_jobs)
    if not scores[:, 0].any():
        raise ValueError(f"All {len(scores):,} items are identical, so there is nothing to map.")

    search = _Search(scores, phases(n_iter), seed, engine)
    if None in reductions:
        search = replace(search, unreduced=x.toarray() if sp.issparse(x) else x)
    if len(settings) == 1:
        return replace(search, unreduced=None, optimiser=_optimiser(search, settings[0], n_jobs))
    if _tabulates(engine, len(scores), settings):
        return replace(search, gaps=list(gap_blocks(_points(search, settings[0]), n_jobs)))
    return search


def _points(search: _Search, setting: Setting) -> Any:
    return search.unreduced if setting.n_pcs is None else search.scores[:, : setting.n_pcs]


def _optimiser(search: _Search, setting: Setting, n_jobs: int | None) -> Optimiser:
    """Make a setting's affinities, and bind them to its engine."""
    points, perplexity = _points(search, setting), setting.perplexity
    if keeps_all_pairs(len(points), perplexity, search.engine):
        gaps = search.gaps or gap_blocks(points, n_jobs)
        return partial(optimise, pair_affinities(gaps, len(points), perplexity))
    matrix = neighbor_matrix(points, perplexity, n_jobs)
    if search.engine == "opentsne":
        return partial(optimise_on_grid, matrix)
    use_tree = search.engine != "exact"
    return partial(optimise, neighbor_affinities(matrix), use_tree=use_tree, n_jobs=n_jobs)


def _best_run(search: _Search, task: tuple[Setting, slice]) -> Map:
    setting, restarts = task
    optimiser = search.optimiser or _optimiser(search, setting, n_jobs=1)

    def run(restart: int) -> Map:
        start = make_start(search.scores, search.seed, restart)
        n_iter = sum(length for _, length in search.phases)
        with progress(n_iter, None if in_task() else "t-SNE map") as advance:
            coords, kl = optimiser(start, search.phases, advance)
        # Rounding can take the KL of a perfect map just below 0.
        kl = max(kl, 0.0) if math.isfinite(kl) and np.isfinite(coords).all() else math.inf
        return Map(coords, kl, np.array([kl]), _engine_used(search.engine, len(coords), setting))

    return reduce(_better, map(run, range(restarts.start, restarts.stop)))


def _better(earlier: Map, later: Map) -> Map:
    restarts = np.concatenate([earlier.restarts, later.restarts])
    best = later if later.kl < earlier.kl else earlier
    return replace(best, restarts=restarts, n_finished=earlier.n_finished + later.n_finished)
