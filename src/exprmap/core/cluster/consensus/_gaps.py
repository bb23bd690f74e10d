"""Gaps between groups, measured by the links between nearest neighbours that cross them.

The neck between two groups is the number of links across their border, divided by the number
across the middle of the thinner one. It is near 1 where a gradient was cut, and near 0 at a gap.
"""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from exprmap.core.cluster.tree_cuts import branches, top_cuts
from exprmap.core.groups import UNASSIGNED, largest_first, members
from exprmap.core.preprocess.scaling import unit_rows

MAX_NECK = 0.25
# The smallest group that is searched for. Fewer points are often each other's nearest by chance.
MIN_GROUP = 5
# The smallest cluster that has a middle, and so a neck.
_MIN_MEASURED = 3
_N_NEIGHBORS = 10
_N_COMPONENTS = 20


def links(
    points: np.ndarray, neighbors: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count the links from each group to each other, and across the middle of the thinner one.

    ``neighbors`` lists each point's, nearest first. A group's middle is its median along its first
    principal component.
    """
    sizes, halves = np.bincount(codes), 2 * codes
    for rows in members(codes).values():
        scores = np.linalg.svd(points[rows] - points[rows].mean(axis=0), full_matrices=False).U
        # The sign of a component is arbitrary, and would decide the half of a middle point.
        along = scores[:, 0] * np.sign(np.sum(scores[:, 0] ** 3))
        halves[rows] += along > np.median(along)
    # A point gets no more links than its own group could take.
    source, rank = np.nonzero(np.arange(neighbors.shape[1]) < sizes[codes, None] - 1)
    counts = np.zeros((2 * len(sizes),) * 2)
    np.add.at(counts, (halves[source], halves[neighbors[source, rank]]), 1)
    middle = np.maximum((counts + counts.T).diagonal(1)[::2], 1)
    return counts.reshape(len(sizes), 2, -1, 2).sum(axis=(1, 3)), np.minimum.outer(middle, middle)


def separate_sets(tables: list[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """Join the clusters that have no gap between them. Return each one's set; -1 if it is tiny.

    ``tables`` are the points' principal components in several sets of genes.
    """
    tables = [table[:, :_N_COMPONENTS] for table in tables]
    points = np.hstack([table / np.linalg.norm(table) for table in tables])
    across, middle = links(points, _neighbors(pdist(points)), codes)
    # Links may go mostly one way, from noisy points to others, and that way decides.
    touch = 2 * np.maximum(across, across.T) > MAX_NECK * middle
    measured = np.bincount(codes) >= _MIN_MEASURED
    sets = np.full(len(measured), UNASSIGNED)
    sets[measured] = connected_components(touch[np.ix_(measured, measured)])[1]
    return largest_first(sets[codes])[np.unique(codes, return_index=True)[1]]


def widest_gap(tables: list[np.ndarray], candidates: np.ndarray) -> np.ndarray | None:
    """Flag the points on one side of a gap, if there is one.

    The branches of Ward's tree are tried, and the ``candidates``, each a row of flags.
    """
    tables = [table[:, :_N_COMPONENTS] for table in tables]
    # As in the vote, both distances and angles count.
    distances = np.sum([_locally_scaled(x) for one in tables for x in (one, unit_rows(one))], 0)
    n, neighbors = len(tables[0]), _neighbors(distances)
    sides = np.vstack([branches(top_cuts(linkage(distances**0.5, "ward"), n // 2))[1], candidates])
    sides ^= sides.sum(axis=1, keepdims=True) > n / 2
    sides = sides[sides.sum(axis=1) >= MIN_GROUP]

    def leak(side: np.ndarray) -> float:
        stays = side[neighbors[side, : side.sum() - 1]]
        return (np.sum(~stays) + 0.5) / stays.size

    if (side := min(sides, key=leak, default=None)) is None:
        return None
    across, middle = links(tables[0], neighbors, side.astype(int))
    # Strays of the larger side link to any small group, so the smaller side's links count for both.
    return side if 2 * across[1, 0] <= MAX_NECK * middle[1, 0] else None


def _locally_scaled(points: np.ndarray) -> np.ndarray:
    """Give squared distances in units of both points' distances to their nearest neighbours.

    Otherwise the least noisy points are everyone's neighbours, and link all groups.
    """
    squares = squareform(pdist(points, "sqeuclidean"))
    near = np.sort(squares, axis=1)[:, 1:MIN_GROUP].mean(axis=1)
    scale = np.sqrt(np.maximum(near, 1e-9 * (squares.max() or 1)))
    return squareform(squares / scale / scale[:, None], checks=False)


def _neighbors(distances: np.ndarray) -> np.ndarray:
    square = squareform(distances)
    np.fill_diagonal(square, -1)
    return square.argsort(axis=1, kind="stable")[:, 1 : _N_NEIGHBORS + 1]
