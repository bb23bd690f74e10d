"""A map's grid and how it is trained, checked once, with defaults that suit the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from exprmap._utils.checks import number, one_of, whole_number
from exprmap._utils.memory import require_memory
from exprmap.core.neighbors.distances import parse_metric

TOPOLOGIES = ("rectangular", "hexagonal")

# With no limit, the default grid would make the time grow faster than the number of items.
_MAX_DEFAULT_NODES = 400

_BATCH_EPOCHS = 50
_ONLINE_EPOCHS = (10, 100)
# Below this, the neighbours on a tiny grid would hardly ever move together.
_MIN_REACH = 1.5
_STEPS = 50_000
_STEPS_PER_NODE = 500
_MAX_DEFAULT_RESTARTS = 5
# Comparisons of one value with one node: what several starts may cost, and a step's overhead.
_RESTART_BUDGET = 10**9
_STEP_COST = 2000
_RANK_COST = 20


@dataclass(frozen=True)
class Grid:
    """Nodes numbered row by row from the top left, each 1 away from those beside it."""

    rows: int
    cols: int
    topology: str = "rectangular"
    toroidal: bool = False

    @classmethod
    def choose(cls, shape: Any, n_items: int, topology: str, toroidal: bool) -> Grid:
        """Check the user's grid; without one, take about the square root of ``n_items`` nodes."""
        needs_even_rows = one_of("topology", topology, TOPOLOGIES) == "hexagonal" and toroidal
        if shape is None:
            n_nodes = min(math.sqrt(n_items), _MAX_DEFAULT_NODES)
            rows = math.ceil(math.sqrt(n_nodes))
            rows += rows % 2 if needs_even_rows else 0
            shape = (rows, max(1, round(n_nodes / rows)))
        if np.shape(shape) != (2,):
            raise ValueError(
                f"`grid` must be two numbers, rows and columns, such as 3 and 2, not {shape!r}."
            )
        rows, cols = (whole_number("grid", side) for side in shape)
        if needs_even_rows and rows % 2:
            raise ValueError(
                f"A hexagonal grid closes into a torus only with an even number of rows, and "
                f"`grid` has {rows}."
            )
        require_memory(
            40 * (rows * cols) ** 2, f"A grid of {rows:,} x {cols:,} nodes", "Use a smaller `grid`."
        )
        return cls(rows, cols, topology, bool(toroidal))

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Grid:
        """Rebuild the grid of a stored map."""
        rows, cols = params["grid"]
        return cls(int(rows), int(cols), str(params["topology"]), bool(params["toroidal"]))

    def __len__(self) -> int:
        return self.rows * self.cols

    @property
    def row_height(self) -> float:
        """The distance between two rows."""
        return math.sqrt(3) / 2 if self.topology == "hexagonal" else 1.0

    @cached_property
    def positions(self) -> np.ndarray:
        """Each node's x and y. The first row is on top, so y falls from 0."""
        row, col = np.divmod(np.arange(len(self)), self.cols)
        shift = 0.5 * (row % 2) if self.topology == "hexagonal" else 0.0
        return np.column_stack([col + shift, -row * self.row_height])

    @cached_property
    def distances(self) -> np.ndarray:
        """The distance on the grid between any two nodes, the short way round on a torus."""
        squares = np.zeros((len(self), len(self)))
        periods = (self.cols, self.rows * self.row_height)
        for along, period in zip(self.positions.T, periods, strict=True):
            offsets = np.abs(along[:, None] - along)
            squares += np.square(
                np.minimum(offsets, period - offsets) if self.toroidal else offsets
            )
        # Rounded, so that all six neighbours of a hexagon are exactly 1 away.
        return np.sqrt(squares).round(9)

    def touch(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Tell which pairs of nodes are the same, or share a side or a corner."""
        return self.distances[first, second] < 1.5


@dataclass(frozen=True)
class Settings:
    """``radius`` and ``learning_rate`` fall in a straight line from the first value to the last."""

    grid: Grid
    metric: str
    method: str
    neighborhood: str
    init: str
    n_epochs: int
    n_restarts: int
    radius: tuple[float, float]
    learning_rate: tuple[float, float]

    @classmethod
    def choose(
        cls,
        grid: Grid,
        shape: tuple[int, ...],
        *,
        metric: str,
        method: str,
        neighborhood: str,
        init: str,
        n_epochs: int | None,
        n_restarts: int | None,
        radius: Any,
        learning_rate: Any,
    ) -> Settings:
        """Check the options for a matrix of this ``shape``, and fill in those that are ``None``."""
        n_items, n_features = shape
        by_rank = parse_metric(metric).base in ("spearman", "kendall")
        one_of("method", method, ("online", "batch"))
        one_of("neighborhood", neighborhood, ("bubble", "gaussian"))
        if n_epochs is None:
            steps = max(_STEPS, _STEPS_PER_NODE * len(grid))
            online = int(np.clip(math.ceil(steps / n_items), *_ONLINE_EPOCHS))
            n_epochs = online if method == "online" else _BATCH_EPOCHS
        n_epochs = whole_number("n_epochs", n_epochs)
        if n_restarts is None:
            step = len(grid) * n_features * (_RANK_COST if by_rank else 1) + _STEP_COST
            affordable = max(1, _RESTART_BUDGET // (n_epochs * n_items * step))
            n_restarts = min(affordable, _MAX_DEFAULT_RESTARTS)
        if radius is None:
            reach = max(float(np.quantile(grid.distances, 2 / 3)), _MIN_REACH)
            radius = reach if neighborhood == "bubble" else reach / 2
        rates = _falling("learning_rate", learning_rate, last_share=0.1, maximum=1)
        if rates[0] == 0:
            raise ValueError("`learning_rate` must start above 0, or no node would move.")
        return cls(
            grid,
            metric,
            method,
            neighborhood,
            one_of("init", init, ("random", "pca")),
            n_epochs,
            whole_number("n_restarts", n_restarts),
            _falling("radius", radius, last_share=0),
            rates,
        )

    @classmethod
    def from_params(cls, params: Mapping[str, Any], shape: tuple[int, ...]) -> Settings:
        """Rebuild the settings of a stored map."""
        options = {field.name: params[field.name] for field in fields(cls)[1:]}
        return cls.choose(Grid.from_params(params), shape, **options)

    def as_params(self) -> dict[str, Any]:
        """Return plain values, from which ``from_params`` makes the same settings."""
        grid = self.grid
        shape = {"grid": (grid.rows, grid.cols), "topology": grid.topology}
        options = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return shape | {"toroidal": grid.toroidal} | options

    def schedule(self, elapsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the radius and the learning rate after these shares of the training."""
        radii = np.interp(elapsed, (0, 1), self.radius)
        return radii, np.interp(elapsed, (0, 1), self.learning_rate)


def _falling(
    name: str, value: Any, *, last_share: float, maximum: float = math.inf
) -> tuple[float, float]:
    if np.shape(value) not in ((), (1,), (2,)):
        raise ValueError(f"`{name}` must be its first value, or its first and last, not {value!r}.")
    given = [number(name, one, minimum=0, maximum=maximum) for one in np.atleast_1d(value).tolist()]
    first, last = given if len(given) == 2 else (given[0], given[0] * last_share)
    if last > first:
        raise ValueError(f"`{name}` must not grow, but it goes from {first:g} to {last:g}.")
    return first, last
