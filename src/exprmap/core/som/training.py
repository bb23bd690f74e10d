"""Starts the nodes, and trains them online (after each item) or in batches (after each epoch)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from exprmap._utils.lanes import aligned_zeros, padded
from exprmap._utils.parallel import blocks, checkpoint
from exprmap.core.embedding.pca import principal_components
from exprmap.core.som import kernels
from exprmap.core.som.grid import Grid
from exprmap.core.som.kernels import GAUSSIAN_REACH
from exprmap.core.som.matching import Matcher, Matches
from exprmap.core.som.profiles import NodeTotals
from exprmap.core.som.settings import Settings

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
    return np.where(relative <= GAUSSIAN_REACH, np.exp(-0.5 * relative**2), 0)
