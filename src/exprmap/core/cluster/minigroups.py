"""Mini-groups: the components of the graph that joins each item to its nearest other item."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._utils.parallel import blocks, run_tasks
from exprmap.core.neighbors.distances import Profiles, prepare
from exprmap.core.neighbors.duplicates import joined
from exprmap.core.neighbors.k_nearest import distances_to_others
from exprmap.core.neighbors.nearest import clear_nearest

# Distances this close are equal but for float64 rounding.
_RELATIVE_TIE = 1e-11
_CORRELATION_TIE = 1e-13
# Thousands of identical rows (unexpressed genes) would otherwise store every pair.
_MAX_EDGES_TO_COPIES = 32
_MIN_ITEMS_FOR_FLOAT32 = 512


@dataclass(frozen=True)
class Minigroups:
    """Group codes, and an edge from each item to each of its nearest neighbours."""

    codes: np.ndarray
    source: np.ndarray
    target: np.ndarray
    distance: np.ndarray


def find_minigroups(x: np.ndarray, metric: str, *, n_jobs: int | None = None) -> Minigroups:
    """Group the rows of ``x``. A row with no defined distance to any other is unassigned."""
    profiles = prepare(x, metric)
    n = len(profiles)
    edges: list[tuple[np.ndarray, ...]] = []
    unsettled = np.arange(n)
    if n >= _MIN_ITEMS_FOR_FLOAT32 and profiles.vectors is not None and profiles.complete.all():
        nearest = clear_nearest(profiles.vectors, profiles.metric, n_jobs=n_jobs)
        unsettled = np.flatnonzero(nearest < 0)
        for part in blocks(n, 2**16 // x.shape[1]):
            source = part.start + np.flatnonzero(nearest[part] >= 0)
            edges.append((source, nearest[source], _paired(profiles, source, nearest[source])))
    parts = [unsettled[part] for part in blocks(len(unsettled), profiles.row_blocks(n)[0].stop)]
    edges += run_tasks(_tied_nearest, profiles, parts, n_jobs=n_jobs, description="Mini-groups")

    source, target, distance = map(np.concatenate, zip(*edges, strict=True))
    return Minigroups(joined(n, np.column_stack([source, target])), source, target, distance)


def _tied_nearest(profiles: Profiles, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    block = distances_to_others(profiles, rows)
    slack = _CORRELATION_TIE if profiles.metric.is_correlation else 0.0
    minimum = block.min(axis=1)
    tied = block <= np.where(minimum < np.inf, minimum * (1 + _RELATIVE_TIE) + slack, -1)[:, None]
    if profiles.complete.all() and profiles.metric.sign != "anti":
        # Identical rows all become connected through the first few of them.
        copies = minimum <= slack
        tied[copies] &= tied[copies].cumsum(axis=1) <= _MAX_EDGES_TO_COPIES
    local, target = np.nonzero(tied)
    return rows[local], target, block[local, target]


def _paired(profiles: Profiles, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the float64 distance of each pair of complete rows."""
    assert profiles.vectors is not None
    a, b = profiles.vectors[source], profiles.vectors[target]
    if profiles.metric.is_correlation:
        return profiles.metric.from_correlation(np.einsum("ij,ij->i", a, b))
    squared = np.mean(np.square(a - b), axis=1)
    return np.sqrt(squared) if profiles.metric.base == "euclidean" else squared
