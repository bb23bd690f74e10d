"""The input of the vote: many items are pooled into landmarks, which are seen in several views.

A view is a set of genes and a number of principal components. Each suits some kind of grouping.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.embedding.pca import principal_components
from exprmap.core.groups import group_means

_POOLING_COMPONENTS = 50
_SPLITTING_STEPS = 4
_SETTLING_STEPS = 3
_N_NEAREST = 5
_ROWS_PER_BLOCK = 2048

# Few components find broad groups through the noise, and many keep small groups apart.
N_COMPONENTS = (10, 20, 50)
# Some groups differ a little in most genes, and others a lot in a few.
_GENE_SHARES = (1, 4, 16)
_MIN_GENES = 50
_DOMINANT = 2


@dataclass(frozen=True)
class Landmarks:
    """The landmarks' mean values, and each item's own landmark and few nearest ones."""

    values: np.ndarray
    own: np.ndarray
    nearest: np.ndarray
    # The items themselves, as principal components if they were pooled.
    points: np.ndarray


def find_landmarks(x: Any, count: int, n_jobs: int | None) -> Landmarks:
    """Cut the rows into at most ``count`` compact cells. Fewer rows stay as they are."""
    if x.shape[0] <= count:
        x, rows = np.asarray(dense(x), float), np.arange(x.shape[0])
        return Landmarks(x, rows, rows[:, None], x)
    scores = principal_components(x, _POOLING_COMPONENTS, n_jobs=n_jobs)
    points = scores.astype(np.float32)
    own = _bisect(points, count)
    for _ in range(_SETTLING_STEPS):
        closest = _nearest(points, group_means(points, own), 1, n_jobs)
        own = np.unique(closest[:, 0], return_inverse=True)[1]
    nearest = _nearest(points, group_means(points, own), min(_N_NEAREST, own.max() + 1), n_jobs)
    return Landmarks(group_means(x, own).astype(float), own, nearest, scores)


def pool_replicates(landmarks: Landmarks, units: np.ndarray) -> Landmarks:
    """Join the landmarks of one unit that are closer to each other than to those of any other.

    Samples of a patient that differ, such as of two tissues, or cells of two types, stay apart.
    """
    n, own = len(landmarks.values), landmarks.own
    # The unit of each node of the tree, or -1 where it holds several.
    unit_of = np.full(2 * n - 1, -1)
    unit_of[own] = units
    unit_of[own[unit_of[own] != units]] = -1
    tree = linkage(group_means(landmarks.points, own), "ward")
    holder = np.arange(n)
    for node, (one, other) in enumerate(tree[:, :2].astype(int), n):
        if unit_of[one] == unit_of[other] >= 0:
            unit_of[node], holder[np.isin(holder, (one, other))] = unit_of[one], node
    codes = np.unique(holder, return_inverse=True)[1]
    values = group_means(landmarks.values, codes)
    return Landmarks(values, codes[own], codes[landmarks.nearest], landmarks.points)


def _bisect(points: np.ndarray, count: int) -> np.ndarray:
    """Keep halving the largest cell, so that the density of landmarks follows that of the items."""
    codes, n_cells = np.zeros(len(points), int), 1
    cells = [(-len(points), 0, np.arange(len(points)))]
    while cells and n_cells < count:
        checkpoint()
        _, code, rows = heapq.heappop(cells)
        far = _far_half(points[rows])
        if far.any() and not far.all():
            codes[rows[far]] = n_cells
            for name, part in ((code, rows[~far]), (n_cells, rows[far])):
                heapq.heappush(cells, (-len(part), name, part))
            n_cells += 1
    return codes


def _far_half(points: np.ndarray) -> np.ndarray:
    """Split by a few steps of 2-means, from a cut across the first principal axis."""
    points = points - points.mean(axis=0, dtype=float)
    axis = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(_SPLITTING_STEPS):
        axis = points.T @ (points @ axis)
        axis /= np.linalg.norm(axis) or 1
    far = points @ axis > 0
    for _ in range(_SPLITTING_STEPS if 0 < far.sum() < len(far) else 0):
        one, other = far @ points / far.sum(), ~far @ points / (~far).sum()
        far = points @ (one - other) > (one @ one - other @ other) / 2
    return far


def _nearest(points: np.ndarray, centers: np.ndarray, k: int, n_jobs: int | None) -> np.ndarray:
    half_squares = np.einsum("ij,ij->i", centers, centers) / 2

    def search(_: None, rows: slice) -> np.ndarray:
        farness = half_squares - points[rows] @ centers.T
        return farness.argmin(axis=1)[:, None] if k == 1 else farness.argpartition(k - 1)[:, :k]

    parts = run_tasks(search, None, blocks(len(points), _ROWS_PER_BLOCK), n_jobs=n_jobs)
    return np.vstack([part.copy() for part in parts])


def gene_set_scores(x: np.ndarray, are_genes: bool, n_jobs: int | None) -> list[np.ndarray]:
    """Return the principal component scores in each set of genes, if the columns are genes."""
    tables = _gene_views(x) if are_genes and x.shape[1] > _MIN_GENES else [x]
    scores = [principal_components(table, max(N_COMPONENTS), n_jobs=n_jobs) for table in tables]
    return [each for each in scores if each.any()]


def _gene_views(x: np.ndarray) -> list[np.ndarray]:
    x = x - x.mean(axis=0)
    # A sample's overall level is most often technical, so only one view keeps it, unless it is
    # far the strongest pattern that there is.
    level = x.mean(axis=1, keepdims=True)
    next_strongest = np.square(principal_components(x - level, 1)).sum()
    is_dominant = x.shape[1] * np.square(level).sum() > _DOMINANT * next_strongest
    leveled = x if is_dominant else x - level
    by_variance = np.argsort(-leveled.var(axis=0), kind="stable")
    tables = []
    for share in _GENE_SHARES:
        genes = leveled[:, by_variance[: max(len(by_variance) // share, _MIN_GENES)]]
        # A type is marked by the genes that it turns on, and low values are the noisiest.
        tables += [genes, np.maximum(genes, 0)]
    return [x, *tables[1:]]
