"""How the nodes of a trained map relate to one another."""

from __future__ import annotations

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted
from exprmap.core.groups import largest_first
from exprmap.core.neighbors.distances import distance_matrix, parse_metric
from exprmap.core.preprocess.scaling import observed_mean
from exprmap.core.som.settings import Grid

LINKAGES = ("ward", "average", "complete")


def node_distances(codes: np.ndarray, metric: str) -> np.ndarray:
    """Compare nodes by the map's distance. Alike nodes are near, under ``anti_`` too."""
    distances = distance_matrix(codes, metric=metric.removeprefix("anti_"), n_jobs=1)
    # Only a flat node has no correlation.
    distances[np.isnan(distances)] = 1
    np.fill_diagonal(distances, 0)
    return distances


def u_distances(codes: np.ndarray, grid: Grid, metric: str) -> np.ndarray:
    """Return the U-matrix: each node's mean distance to the nodes that share a side with it."""
    beside = np.where(grid.distances == 1, node_distances(codes, metric), np.nan)
    return observed_mean(beside, axis=1)


def metaclusters(
    codes: np.ndarray, sizes: np.ndarray, n_clusters: int, *, metric: str, linkage: str
) -> np.ndarray:
    """Group the nodes, numbering the groups from 0 by their falling number of items.

    Only nodes with members shape the groups. An empty one joins the nearest of those.
    """
    used = np.flatnonzero(sizes)
    if n_clusters > len(used):
        raise UnsuitableDataError(
            f"`n_clusters` is {n_clusters}, but the map has only {counted(len(used), 'node')} "
            "with members. Ask for fewer, or train a larger `grid`."
        )
    distances = node_distances(codes, metric)
    groups = np.zeros(len(codes), int)
    if len(used) > 1:
        pairs = squareform(distances[np.ix_(used, used)], checks=False)
        # Ward's method takes lengths, and these distances are their squares.
        if linkage == "ward" and (parse_metric(metric).is_correlation or metric == "sqeuclidean"):
            pairs = np.sqrt(pairs)
        groups[used] = hierarchy.cut_tree(hierarchy.linkage(pairs, linkage), n_clusters)[:, 0]
    groups[used] = largest_first(np.repeat(groups[used], sizes[used]))[np.cumsum(sizes[used]) - 1]
    return np.where(sizes > 0, groups, groups[used[distances[:, used].argmin(axis=1)]])
