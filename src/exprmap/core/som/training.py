"""Trains a map online (after each item) or in batches (after each epoch), from several starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from exprmap._utils.lanes import aligned_zeros, padded
from exprmap._utils.messages import progress
from exprmap._utils.parallel import blocks, checkpoint, in_task, run_tasks, serial_blas
from exprmap.core.embedding.pca import principal_components
from exprmap.core.som import kernels
from exprmap.core.som.matching import Matcher, Matches, Placement, facing
from exprmap.core.som.profiles import NodeTotals
from exprmap.core.som.settings import Grid, Settings

_DESCRIPTION = "Self-organizing map"
_NUDGE = 0.01

_KINDS = {
    "euclidean": kernels.EUCLIDEAN,
    "sqeuclidean": kernels.SQEUCLIDEAN,
    "manhattan": kernels.MANHATTAN,
    "chebyshev": kernels.CHEBYSHEV,
    "pearson": kernels.PEARSON,
}
_FIELD_VISITS_PER_CALL = 2**28
_VALUES_PER_CALL = 2**16
# Ranking nodes costs far more than moving them, so it is done about this often in a training.
_RANKINGS = 400

# In a flat bubble, nodes that reach the same items would become one, and never separate again.
_BUBBLE_SLOPE = 0.01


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
        runs = _runs(matcher, settings, seed, n_jobs)
        restarts = np.array([run.matches.distances.mean() for run in runs])
        best = runs[restarts.argmin()]
        placement = matcher.place(best.matches, settings.grid)

    codes, means = np.full((2, len(settings.grid), x.shape[1]), np.nan)
    codes[:, measured], means[:, measured] = facing(best.codes, settings.metric), placement.means
    epochs = np.arange(1, settings.n_epochs + 1)
    radii, rates = settings.schedule((epochs - 0.5) / settings.n_epochs)
    if settings.method == "batch":
        radii, rates = batch_radii(settings), np.full(len(epochs), np.nan)
    training = {"epoch": epochs, "error": best.errors, "radius": radii, "learning_rate": rates}
    return Som(codes, replace(placement, means=means), training, restarts)


def _runs(matcher: Matcher, settings: Settings, seed: int, n_jobs: int | None) -> list[_Run]:
    job, starts = (matcher, settings, seed), range(settings.n_restarts)
    if len(starts) > 1:
        return list(
            run_tasks(_run, job, starts, n_jobs=n_jobs, description=_DESCRIPTION, distribute=True)
        )
    # A lone run stays on this thread, to count its epochs and share its work among cores.
    with progress(settings.n_epochs, None if in_task() else _DESCRIPTION) as advance:
        return [_run(job, 0, advance, n_jobs)]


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


def random_start(matcher: Matcher, n_nodes: int, rng: np.random.Generator) -> np.ndarray:
    """Put each node beside an item, nudged toward another so that no two start as one."""
    n = len(matcher.profiles)
    chosen = matcher.profiles[[np.resize(rng.permutation(n), n_nodes), rng.choice(n, n_nodes)], :]
    items, others = np.where(np.isnan(chosen), matcher.centre, chosen)
    share = _NUDGE * rng.random((n_nodes, 1))
    return items + share * ((others + matcher.centre) / 2 - items)


def pca_start(matcher: Matcher, grid: Grid) -> np.ndarray:
    """Lay the grid on the first two principal components, its longer side along the first."""
    centred = np.nan_to_num(matcher.profiles - matcher.centre, copy=False)
    scores = principal_components(centred, 2, n_jobs=1)
    lengths = np.linalg.norm(scores, axis=0)
    # Each row is one standard deviation along a component.
    steps = (scores / np.where(lengths > 0, lengths, 1)).T @ centred / np.sqrt(len(centred))
    sides = grid.positions - grid.positions.mean(axis=0)
    spreads = sides.std(axis=0)
    sides = (sides / np.where(spreads > 0, spreads, 1))[:, np.argsort(-spreads, kind="stable")]
    return matcher.centre + sides[:, : len(steps)] @ steps


def train_online(
    matcher: Matcher, codes: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Iterator[float]:
    """Train ``codes`` in place, yielding each epoch's mean distance from item to winner."""
    metric, n = matcher.metric, len(matcher.profiles)
    points, origin, unit = _in_float32(matcher)
    lines, scratch = (aligned_zeros(k, padded(codes.shape[1])) for k in (len(codes), 3))
    nodes = lines[:, : codes.shape[1]]
    nodes[:] = (codes - origin) / unit
    n_steps = n * settings.n_epochs
    kind = _KINDS.get(metric.base)
    maximum = n_steps // _RANKINGS if kind is None else _VALUES_PER_CALL // codes.shape[1]
    size = min(maximum, _FIELD_VISITS_PER_CALL // codes.size)
    if kind is not None and metric.sign == "abs":
        kind = kernels.ABS_PEARSON

    gaussian = settings.neighborhood == "gaussian"
    for epoch in range(settings.n_epochs):
        order, total = rng.permutation(n), 0.0
        radii, rates = settings.schedule((epoch * n + np.arange(n)) / n_steps)
        for block in blocks(n, size):
            checkpoint()
            rows = order[block]
            arrays = (lines, points.take(rows, axis=0), scratch)
            pull = (settings.grid.distances, radii[block], rates[block], gaussian)
            if kind is None:
                found = matcher.match(nodes, rows)
                kernels.move_to_winners(*arrays, found.nodes, found.signs, *pull)
                total += found.distances.sum()
            else:
                total += kernels.search_and_move(*arrays, kind, *pull)
        codes[:] = nodes.astype(np.float64) * unit + origin
        yield total / n * unit ** (2 if metric.base == "sqeuclidean" else 1)


def _in_float32(matcher: Matcher) -> tuple[np.ndarray, np.ndarray | float, float]:
    """Return the profiles centred and in a unit of their own size, to keep their digits."""
    profiles = matcher.profiles
    if matcher.metric.is_correlation:
        return profiles.astype(np.float32, order="C"), 0.0, 1.0
    origin = matcher.centre
    unit = float(np.fmax.reduce(profiles, None) - np.fmin.reduce(profiles, None)) or 1.0
    points = np.empty(profiles.shape, np.float32)
    for rows in blocks(len(points), 2**14 // profiles.shape[1]):
        np.multiply(profiles[rows] - origin, 1 / unit, out=points[rows])
    return points, origin, unit


def batch_radii(settings: Settings) -> np.ndarray:
    """Return each epoch's radius. The last epoch, even a lone one, has the last radius."""
    return settings.schedule(np.linspace(1, 0, settings.n_epochs)[::-1])[0]


def train_batch(
    matcher: Matcher, codes: np.ndarray, settings: Settings, n_jobs: int | None
) -> Iterator[float]:
    """Train ``codes`` in place, yielding each epoch's mean distance from item to winner."""
    totals = NodeTotals(matcher.profiles)
    for radius in batch_radii(settings):
        found = matcher.match(codes, n_jobs=n_jobs)
        sums, counts = totals(found.nodes, found.signs, len(codes))
        weights = _weights(settings.grid.distances, radius, settings.neighborhood)
        mass = weights @ counts.astype(np.float64)
        np.divide(weights @ sums, mass, out=codes, where=mass > 0)
        _move_empty_nodes(
            np.flatnonzero(~mass.any(axis=1)), codes, matcher, found, settings.grid.distances
        )
        yield found.distances.mean()


def _move_empty_nodes(
    stranded: np.ndarray, codes: np.ndarray, matcher: Matcher, found: Matches, apart: np.ndarray
) -> None:
    """Move each node that no item reaches halfway to the worst-fitting item of the nodes beside it.

    It would otherwise stay between two clusters, while a neighbour holds both.
    """
    shares_a_node = np.bincount(found.nodes)[found.nodes] > 1
    misfit = np.where(shares_a_node, found.distances, 0)
    for node in stranded:
        nearby = np.where((apart[node] == 1)[found.nodes], misfit, 0)
        if nearby[row := nearby.argmax()] > 0:
            target = found.signs[row] * matcher.profiles[row]
            codes[node] += np.nan_to_num(target - codes[node]) / 2
            misfit[row] = 0


def _weights(distances: np.ndarray, radius: float, neighborhood: str) -> np.ndarray:
    if radius == 0:
        return np.eye(len(distances))
    relative = distances / radius
    if neighborhood == "bubble":
        return np.where(relative <= 1, 1 - _BUBBLE_SLOPE * relative, 0)
    return np.where(relative <= kernels.GAUSSIAN_REACH, np.exp(-0.5 * relative**2), 0)
