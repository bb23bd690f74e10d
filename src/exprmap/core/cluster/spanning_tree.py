"""The minimum spanning tree under DBSCAN's mutual reachability distance.

That is the largest of two points' distance and their two core radii.
Boruvka's algorithm on a k-d tree takes about n log n on a map, where scikit-learn's HDBSCAN
compares all pairs. Each round links every component to the nearest point outside it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from exprmap._utils.jit import kernel
from exprmap._utils.parallel import blocks, checkpoint

VISITS_PER_CALL = 2**26
_MAX_LEAF = 32


class _Boxes(NamedTuple):
    """The points in a k-d tree's order. Node i halves into 2i and 2i + 1, and radii are squared."""

    points: np.ndarray
    core: np.ndarray
    leaf_edges: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    least_core: np.ndarray


def linkage_order(tree: KDTree, core_radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as a single-linkage dendrogram lists them, and the heights before each."""
    n, edges = tree.n, np.array([0, tree.n])
    while np.diff(edges).max() > _MAX_LEAF:
        edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
    points, core = tree.data[tree.indices], np.square(core_radii[tree.indices])
    lower, upper = (_by_node(pick, points, edges) for pick in (np.minimum, np.maximum))
    boxes = _Boxes(points, core, edges, lower, upper, _by_node(np.minimum, core, edges))

    components, floors = np.arange(n), core.copy()
    ends, lengths = np.empty((0, 2), int), np.empty(0)
    while np.ptp(components):
        least, most = (_by_node(pick, components, edges) for pick in (np.minimum, np.maximum))
        owners = np.where(least == most, least, -1)
        shortest, exits = np.full(n, np.inf), np.full((n, 2), -1)
        for rows in blocks(n, VISITS_PER_CALL // points.size):
            checkpoint()
            _find_exits(boxes, components, owners, floors, shortest, exits, rows.start, rows.stop)
        found = exits[:, 0] >= 0
        if not found.any():
            raise ValueError("The coordinates are too large to cluster. Scale them down.")
        ends, lengths = np.vstack([ends, exits[found]]), np.append(lengths, shortest[found])
        graph = sparse.coo_matrix((np.ones(found.sum()), tuple(components[exits[found]].T)), (n, n))
        components = connected_components(graph, directed=False)[1][components].astype(int)
    by_length = np.argsort(lengths, kind="stable")
    order, heights = _chain(n, ends[by_length], lengths[by_length])
    return tree.indices[order], np.sqrt(heights[order])


def _by_node(pick: np.ufunc, values: np.ndarray, leaf_edges: np.ndarray) -> np.ndarray:
    """Reduce the values of each node's points. There is no node 0, so its place repeats node 1."""
    levels = [pick.reduceat(values, leaf_edges[:-1])]
    while len(levels[-1]) > 1:
        levels.append(pick(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *levels[::-1]])


@kernel()
def _find_exits(
    boxes: _Boxes,
    components: np.ndarray,
    owners: np.ndarray,
    floors: np.ndarray,
    shortest: np.ndarray,
    exits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Update each component's shortest outgoing edge. ``floors`` are the points' lower bounds."""
    points, core, leaf_edges, lower, upper, least_core = boxes
    n_leaves, stack = len(leaf_edges) - 1, np.empty(64, np.int64)
    for i in range(start, stop):
        own, floor = components[i], floors[i]
        stack[0], depth = 1, 1
        while depth and floor < shortest[own]:
            depth -= 1
            node = stack[depth]
            if owners[node] == own:
                continue
            gap = 0.0
            for axis in range(points.shape[1]):
                at = points[i, axis]
                gap += max(lower[node, axis] - at, at - upper[node, axis], 0.0) ** 2
            if max(gap, least_core[node]) >= shortest[own]:
                continue
            if node < n_leaves:
                # The half that lies nearer in the order usually lies nearer in space.
                leaf = 2 * node + 1
                while leaf < n_leaves:
                    leaf *= 2
                nearer = 2 * node + (i >= leaf_edges[leaf - n_leaves])
                stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                depth += 2
                continue
            for j in range(leaf_edges[node - n_leaves], leaf_edges[node - n_leaves + 1]):
                if components[j] != own:
                    square = 0.0
                    for axis in range(points.shape[1]):
                        square += (points[i, axis] - points[j, axis]) ** 2
                    reach = max(square, core[i], core[j])
                    if reach < shortest[own]:
                        shortest[own], exits[own, 0], exits[own, 1] = reach, i, j
        floors[i] = max(floor, shortest[own])


@kernel()
def _chain(n: int, ends: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join chains of points end to end, shortest link first. A chain's root is its first point."""
    parents, last, following = np.arange(n), np.arange(n), np.arange(n)
    heights, order = np.full(n, np.inf), np.arange(n)
    for link in range(len(ends)):
        first, second = _root(parents, ends[link, 0]), _root(parents, ends[link, 1])
        # Two components can both have found one link, or links of equal length a cycle.
        if first != second:
            parents[second], heights[second] = first, lengths[link]
            following[last[first]], last[first] = second, last[second]
    order[0] = _root(parents, 0)
    for place in range(1, n):
        order[place] = following[order[place - 1]]
    return order, heights


@kernel()
def _root(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
