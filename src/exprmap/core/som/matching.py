"""Puts items on their nearest nodes, and scores them there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.groups import members
from exprmap.core.neighbors.distances import Metric, Profiles, between, parse_metric, prepare
from exprmap.core.preprocess.scaling import observed_mean
from exprmap.core.som.profiles import node_means, standardised
from exprmap.core.som.settings import Grid

_CELLS_PER_BLOCK = 2**16


@dataclass(frozen=True)
class Matches:
    """Each item's nearest node, its distance from it, and the next nearest node.

    ``signs`` is -1 for an item that an ``abs_`` distance matched by its mirror image.
    """

    nodes: np.ndarray
    distances: np.ndarray
    signs: np.ndarray
    runners_up: np.ndarray


@dataclass(frozen=True)
class Placement:
    """Items on a map, with each one's distance to ``means``, its node's mean profile."""

    matches: Matches
    scores: np.ndarray
    means: np.ndarray
    quantization_error: float
    topographic_error: float


@dataclass(frozen=True)
class Matcher:
    """Items made ready to be compared with nodes again and again.

    It ignores ``anti_``, since that map is the plain one with its nodes negated.
    """

    metric: Metric
    profiles: np.ndarray
    prepared: Profiles
    centre: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, metric: str) -> Matcher:
        """Standardise and prepare rows, which must all be ``comparable``."""
        parsed = parse_metric(metric)
        # Kendall's tau keeps three bits for each pair of a few hundred fields at most.
        order_bits = min(x.shape[1], 256) ** 2 / 5 if parsed.base == "kendall" else 0
        require_memory(
            len(x) * (32 * x.shape[1] + order_bits),
            f"A self-organizing map of {len(x):,} x {x.shape[1]:,} values",
            "Select fewer genes or samples with `mask_var` or `mask_obs`.",
        )
        profiles = standardised(x, metric)
        return cls(parsed, profiles, prepare(profiles, parsed.base), observed_mean(profiles, 0))

    def match(
        self, codes: np.ndarray, rows: np.ndarray | None = None, n_jobs: int | None = 1
    ) -> Matches:
        """Find the nearest of ``codes`` for all items, or for those in ``rows``."""
        items = self.prepared if rows is None else self.prepared[rows]
        targets = prepare(codes, self.metric.base, like=items)

        def nearest(_: None, block: slice) -> tuple[np.ndarray, ...]:
            signed = self._between(items[block], targets)
            distances = self._folded(signed)
            each, nodes = np.arange(len(distances)), distances.argmin(axis=1)
            minimum = distances[each, nodes]
            signs = np.where(signed[each, nodes] > minimum, -1.0, 1.0)
            distances[each, nodes] = np.inf
            return nodes, minimum, signs, distances.argmin(axis=1)

        size = min(_CELLS_PER_BLOCK // len(codes), 32 * _CELLS_PER_BLOCK // codes.shape[1])
        parts = run_tasks(nearest, None, blocks(len(items), max(size, 16)), n_jobs=n_jobs)
        return Matches(*map(np.concatenate, zip(*parts, strict=True)))

    def place(self, matches: Matches, grid: Grid, means: np.ndarray | None = None) -> Placement:
        """Score the items against ``means``; by default, against those of their own nodes."""
        alone = np.zeros(len(matches.nodes), bool)
        if means is None:
            means = node_means(self.profiles, matches.nodes, matches.signs, len(grid))
            alone = np.bincount(matches.nodes)[matches.nodes] == 1
        centres = prepare(means, self.metric.base, like=self.prepared)
        scores = np.empty(len(matches.nodes))
        for node, rows in members(matches.nodes).items():
            checkpoint()
            signed = self._between(self.prepared[rows], centres[node : node + 1])
            scores[rows] = self._folded(signed)[:, 0]
        scores[alone] = 0
        torn = ~grid.touch(matches.nodes, matches.runners_up)
        return Placement(matches, scores, means, matches.distances.mean(), torn.mean())

    def _between(self, items: Profiles, targets: Profiles) -> np.ndarray:
        distances = between(items, targets)
        if self.metric.is_correlation:
            # A node that is flat on an item's fields is as unlike it as an uncorrelated one.
            distances[np.isnan(distances)] = 1
        return distances

    def _folded(self, distances: np.ndarray) -> np.ndarray:
        return np.minimum(distances, 2 - distances) if self.metric.sign == "abs" else distances


def facing(codes: np.ndarray, metric: str) -> np.ndarray:
    """Negate the nodes of an ``anti_`` map, which turns them to or from their members' side."""
    return -codes if parse_metric(metric).sign == "anti" else codes


def place(
    x: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
    grid: Grid,
    *,
    metric: str,
    n_jobs: int | None = None,
) -> Placement:
    """Put new ``comparable`` rows on a trained map. A node's code fills any NaN in its mean."""
    matcher, codes = Matcher.of(x, metric), facing(codes, metric)
    matches = matcher.match(codes, n_jobs=n_jobs)
    return matcher.place(matches, grid, np.where(np.isnan(means), codes, means))
