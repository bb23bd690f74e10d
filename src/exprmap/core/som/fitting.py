"""Trains a map from one start or several, and keeps the best."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from exprmap._utils.messages import progress
from exprmap._utils.parallel import in_task, run_tasks, serial_blas
from exprmap.core.som.matching import Matcher, Matches, Placement, facing
from exprmap.core.som.settings import Settings
from exprmap.core.som.training import (
    batch_radii,
    pca_start,
    random_start,
    train_batch,
    train_online,
)

_DESCRIPTION = "Self-organizing map"


@dataclass(frozen=True)
class Som:
    """A trained map. ``codes`` is nodes x features, NaN for a feature that no item has."""

    codes: np.ndarray
    placement: Placement
    # Columns with a value for each epoch.
    training: dict[str, np.ndarray]
    # Each start's quantization error.
    restarts: np.ndarray


@dataclass(frozen=True)
class _Run:
    codes: np.ndarray
    errors: np.ndarray
    matches: Matches


def fit(x: np.ndarray, settings: Settings, *, seed: int, n_jobs: int | None = None) -> Som:
    """Train on rows that are all ``comparable``, and keep the lowest quantization error."""
    measured = ~np.isnan(x).all(axis=0)
    with serial_blas:
        matcher = Matcher.of(x if measured.all() else x[:, measured], settings.metric)
        best, restarts = _best_run(matcher, settings, seed, n_jobs)
        placement = matcher.place(best.matches, settings.grid)

    codes, means = np.full((2, len(settings.grid), x.shape[1]), np.nan)
    codes[:, measured], means[:, measured] = facing(best.codes, settings.metric), placement.means
    epochs = np.arange(1, settings.n_epochs + 1)
    radii, rates = settings.schedule((epochs - 0.5) / settings.n_epochs)
    if settings.method == "batch":
        radii, rates = batch_radii(settings), np.full(len(epochs), np.nan)
    training = {"epoch": epochs, "error": best.errors, "radius": radii, "learning_rate": rates}
    return Som(codes, replace(placement, means=means), training, restarts)


def _best_run(
    matcher: Matcher, settings: Settings, seed: int, n_jobs: int | None
) -> tuple[_Run, np.ndarray]:
    job = (matcher, settings, seed)
    if settings.n_restarts == 1:
        with progress(settings.n_epochs, None if in_task() else _DESCRIPTION) as advance:
            runs = iter([_run(job, 0, advance, n_jobs)])
    else:
        starts = range(settings.n_restarts)
        runs = run_tasks(
            _run, job, starts, n_jobs=n_jobs, description=_DESCRIPTION, distribute=True
        )
    best = next(runs)
    errors = [best.matches.distances.mean()]
    for run in runs:
        error = run.matches.distances.mean()
        best = run if error < min(errors) else best
        errors.append(error)
    return best, np.array(errors)


def _run(
    job: tuple[Matcher, Settings, int],
    start: int,
    advance: Callable[[int], object] = lambda epochs: None,
    n_jobs: int | None = 1,
) -> _Run:
    matcher, settings, seed = job
    rng = np.random.default_rng([seed, start])
    if settings.init == "pca" and start == 0 and len(matcher.profiles) > 1:
        codes = pca_start(matcher, settings.grid)
    else:
        codes = random_start(matcher, len(settings.grid), rng)
    if settings.method == "online":
        epochs = train_online(matcher, codes, settings, rng)
    else:
        epochs = train_batch(matcher, codes, settings, n_jobs)
    errors = []
    for error in epochs:
        errors.append(error)
        advance(1)
    return _Run(codes, np.array(errors), matcher.match(codes, n_jobs=n_jobs))
