"""Gradient descent with momentum and gains."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exprmap._utils.jit import kernel
from exprmap._utils.lanes import (
    WIDTH,
    aligned_zeros,
    filled,
    if_less,
    lane_numbers,
    load,
    sqrt,
    store,
    total,
)
from exprmap._utils.parallel import Team, blocks, checkpoint, team
from exprmap.core.tsne._affinities import Affinities
from exprmap.core.tsne._forces import (
    attract,
    divergence,
    neighbor_divergence,
    padded_coords,
    sweep,
)
from exprmap.core.tsne._settings import MAX_STEP, MOMENTUM, SPREAD, Phases, Start
from exprmap.core.tsne._tree import GROUP, empty_tree, refresh, repel

THETA = 0.6
# A rougher walk serves until the last steps of a phase, in which the map settles.
_ROUGH_THETA, _FINE_STEPS = 0.9, 50
_THETA_FOR_KL = 0.05
_STEPS_PER_SORT = 10
_MIN_ITEMS_PER_THREAD = 2000
_PAIRS_PER_CALL = 2**28
_Z_TOLERANCE = 0.01
_MIN_SPREAD = SPREAD / 10
# Exaggeration can merge a tight cluster into one float32 position, which no force would separate.
_SHAKE = 1e-4


def optimise(
    affinities: Affinities,
    start: Start,
    phases: Phases,
    advance: Callable[[int], object],
    *,
    use_tree: bool = False,
    n_jobs: int | None = 1,
) -> tuple[NDArray[np.float64], float]:
    """Return the n x 2 map that grows from ``start``, and its KL divergence.

    ``advance`` is told of the iterations as they are done.
    """
    n_items, pairs = len(affinities.order), affinities.pairs
    coords = padded_coords(start.coords[affinities.order])
    forces, velocity, gains = aligned_zeros(3, *coords.shape)
    gains += 1
    state = coords, n_items, forces, velocity, gains
    recent_z = np.full(2, n_items * (n_items - 1.0))
    sparse = _SparseForces(affinities, coords, forces, use_tree) if pairs is None else None
    steps_per_call = 1 if sparse else _PAIRS_PER_CALL // coords.shape[1] ** 2
    with team(n_jobs if sparse else 1, n_items // _MIN_ITEMS_PER_THREAD) as together:
        for exaggeration, length in phases:
            if exaggeration == 1:
                noise = start.noise[affinities.order].T
                coords[:, :n_items] += _SHAKE * np.abs(coords[:, :n_items]).max() * noise
            for steps in blocks(length, steps_per_call):
                checkpoint()
                if sparse:
                    sparse.theta = THETA if length - steps.start <= _FINE_STEPS else _ROUGH_THETA
                    z = sparse.update(exaggeration, steps.start % _STEPS_PER_SORT == 0, together)
                    _move(n_items / exaggeration / z, *state)
                else:
                    _descend(pairs, exaggeration, steps.stop - steps.start, recent_z, *state)
                advance(steps.stop - steps.start)
    points = np.empty((n_items, 2))
    points[affinities.order] = coords[:, :n_items].T
    return points, sparse.divergence() if sparse else divergence(pairs, coords, n_items)


class _SparseForces:
    """Attraction between neighbours, and repulsion from a tree or from all pairs.

    Each point's sums are taken by one thread, so the number of threads changes nothing.
    """

    def __init__(self, affinities: Affinities, coords: Any, forces: Any, use_tree: bool) -> None:
        self.neighbors, self.n_items = affinities.neighbors, len(affinities.order)
        self.coords, self.forces, self.pulls = coords, forces, aligned_zeros(*coords.shape)
        self.points = np.empty((self.n_items, 2), dtype=np.float32)
        self.tree = empty_tree(self.n_items) if use_tree else None
        self.theta = THETA
        self.zs = np.zeros(math.ceil(self.n_items / GROUP))

    def update(self, exaggeration: float, resort: bool, together: Team) -> float:
        """Set the forces to the sums of (p * exaggeration * Z - q) q (y_i - y_j), and return Z."""
        self._follow(resort)
        together(self._sum_groups, len(self.zs))
        if self.tree:
            z = float(self.zs.sum())
        else:
            z = sweep(None, 0.0, self.coords, self.n_items, self.forces)
        self.pulls *= exaggeration * z
        self.forces += self.pulls
        return z

    def divergence(self) -> float:
        self._follow(resort=True)
        cross = neighbor_divergence(self.neighbors, self.points)
        if not self.tree:
            return cross + divergence(None, self.coords, self.n_items)
        repel(self.tree, _THETA_FOR_KL, 0, len(self.zs), self.forces, self.zs)
        return cross + math.log(self.zs.sum())

    def _follow(self, resort: bool) -> None:
        self.points[:, 0], self.points[:, 1] = self.coords[:, : self.n_items]
        if self.tree:
            refresh(self.tree, self.points, resort)

    def _sum_groups(self, first: int, end: int) -> None:
        if self.tree:
            repel(self.tree, self.theta, first, end, self.forces, self.zs)
        rows = first * GROUP, min(end * GROUP, self.n_items)
        attract(self.neighbors, self.points, *rows, self.pulls)


@kernel()
def _descend(
    pairs: Any,
    exaggeration: float,
    n_steps: int,
    recent_z: Any,
    coords: Any,
    n_items: int,
    forces: Any,
    velocity: Any,
    gains: Any,
) -> None:
    """Take some steps, with attraction and repulsion summed in one sweep.

    That needs Z before the sweep that finds it. So Z is foretold from its last two values, and
    the sweep is repeated if the forecast was off.
    """
    for _ in range(n_steps):
        z = recent_z[1] * recent_z[1] / recent_z[0]
        for _ in range(2):
            forecast = z
            z = sweep(pairs, exaggeration * forecast, coords, n_items, forces)
            if abs(z - forecast) <= _Z_TOLERANCE * z:
                break
        recent_z[0], recent_z[1] = recent_z[1], z
        _move(n_items / exaggeration / forecast, coords, n_items, forces, velocity, gains)


@kernel()
def _move(rate: float, coords: Any, n_items: int, forces: Any, velocity: Any, gains: Any) -> None:
    """Take one step against ``forces``, and centre the map."""
    width = coords.shape[1]
    for axis in range(2):
        for at in range(axis * width, axis * width + n_items, WIDTH):
            force, speed, gain = load(forces, at), load(velocity, at), load(gains, at)
            gain = if_less(force * speed, 0, gain + 0.2, gain * 0.8 + 0.01)
            store(gains, at, gain)
            store(velocity, at, MOMENTUM * speed - rate * gain * force)

    for j in range(0, n_items, WIDTH):
        vx, vy = load(velocity, j), load(velocity, width + j)
        length = sqrt(vx * vx + vy * vy)
        brake = if_less(MAX_STEP, length, MAX_STEP / length, 1)
        brake = if_less(lane_numbers(), n_items - j, brake, 0)
        store(velocity, j, vx * brake)
        store(velocity, width + j, vy * brake)

    for axis in range(2):
        sums = squares = filled(0)
        for j in range(0, n_items, WIDTH):
            at = axis * width + j
            moved = if_less(lane_numbers(), n_items - j, load(coords, at) + load(velocity, at), 0)
            sums += moved
            squares += moved * moved
        centre = total(sums) / n_items
        # Under exaggeration a map without clusters shrinks without end. While it is tiny its
        # shape does not depend on its size, so it is held where float32 can still describe it.
        spread = math.sqrt(total(squares) / n_items)
        zoom = _MIN_SPREAD / spread if 0 < spread < _MIN_SPREAD else 1.0
        for j in range(0, n_items, WIDTH):
            at = axis * width + j
            before, speed = load(coords, at), load(velocity, at)
            after = (before + speed - centre) * zoom
            store(coords, at, if_less(lane_numbers(), n_items - j, after, before))
            store(velocity, at, speed * zoom)
