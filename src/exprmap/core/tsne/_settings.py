"""The settings, starting positions and result of a t-SNE run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ENGINES = ("auto", "exact", "tree", "opentsne")
# Each phase's exaggeration and number of iterations.
Phases = list[tuple[float, int]]

MOMENTUM = 0.8
MAX_STEP = 5.0

_EXAGGERATION = 12.0
_MAX_EXAGGERATED_ITERATIONS = 250

SPREAD = 1e-4
# Separates duplicates, and gives data that lie on a line a second dimension to spread into.
_JITTER = 0.01


@dataclass(frozen=True)
class Setting:
    """One point of a search. With ``n_pcs=None`` the data are not reduced."""

    perplexity: float
    n_pcs: int | None


@dataclass(frozen=True)
class Map:
    """The run with the lowest KL divergence, and in ``restarts`` the last KL of every run."""

    coords: NDArray[np.float64]
    kl: float
    restarts: NDArray[np.float64]
    engine: str
    n_finished: int = 1


def default_perplexity(n_items: int) -> float:
    """Return the perplexity to use when the user gives none."""
    return max(1.0, min(30.0, (n_items - 1) / 3))


def max_perplexity(n_items: int) -> float:
    """Return the largest perplexity allowed. At one more, all pairs would be equally close."""
    return float(n_items - 2)


def phases(n_iter: int, late_share: float = 1) -> Phases:
    """Split the iterations into phases, and keep only a share of the late one."""
    early = min(_MAX_EXAGGERATED_ITERATIONS, n_iter // 3)
    return [(_EXAGGERATION, early), (1.0, round(late_share * (n_iter - early)))]


@dataclass(frozen=True)
class Start:
    """The first positions of a run, and all its randomness: n x 2 standard normal values."""

    coords: NDArray[np.float64]
    noise: NDArray[np.float64]


def make_start(scores: NDArray[np.float64], seed: int, restart: int) -> Start:
    """Start run 0 from the first two principal component ``scores``, and the others at random."""
    noise = np.random.default_rng([seed, restart]).standard_normal((len(scores), 2))
    if restart > 0:
        return Start(SPREAD * noise, noise)
    coords = _JITTER * noise
    coords[:, : scores.shape[1]] += scores[:, :2] / scores[:, 0].std()
    return Start(SPREAD * coords, noise)
