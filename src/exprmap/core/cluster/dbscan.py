"""DBSCAN at every radius from one spanning tree, and the choice of radius by silhouette."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from exprmap._utils.jit import kernel
from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.groups import UNASSIGNED, largest_first

MIN_SAMPLES = 5
MAX_UNASSIGNED = 0.1

_GRID_RADII = 100
_N_TOP_LINKS = 60
# A radius keeps this far from the distances that it derives from, so rounding decides nothing.
_CLEARANCE = 1e-4
_PAIRS_PER_BLOCK = 2**18
# Among more points, the mean is that of a sample, each still compared with all.
_MAX_POINTS_ALL_SCORED, _N_SAMPLED = 5000, 1000
_VISITS_PER_CALL = 2**26
_MAX_LEAF = 32


@dataclass(frozen=True)
class Reachability:
    """The points in the order of their single-linkage dendrogram, by mutual reachability.

    At any radius, the core points of a cluster are consecutive in that order. All other
    fields follow it too.
    """

    order: np.ndarray
    points: np.ndarray
    # The radius at which a point joins the one before it; infinite for the first.
    links: np.ndarray
    # The `min_samples` nearest points, itself included. The last makes it a core point.
    neighbors: np.ndarray
    distances: np.ndarray
    # The radius from which a point is in a cluster, as a core point or beside one.
    assigned_at: np.ndarray

    def clusters(self, eps: float) -> np.ndarray:
        """Return codes in that order. A border point goes with its nearest core point."""
        core = self.distances[:, -1] <= eps
        codes = np.where(core, np.cumsum(core & (self.links > eps)) - 1, UNASSIGNED)
        border = np.flatnonzero(~core & (self.assigned_at <= eps))
        codes[border] = codes[self.neighbors[border, core[self.neighbors[border]].argmax(axis=1)]]
        return codes

    def in_given_order(self, codes: np.ndarray) -> np.ndarray:
        """Put codes back in the order of the input, largest cluster first."""
        return largest_first(codes[np.argsort(self.order)])

    def radii(self, max_unassigned: float) -> np.ndarray:
        """Return the radii worth trying. They scale with the points."""
        links = np.sort(self.links[1:][self.links[1:] > 0])
        if not len(links):
            return np.empty(0)
        assigned_at, n = np.sort(self.assigned_at), len(self.points)
        minimum = assigned_at[max(0, n - 1 - int(max_unassigned * n + 1e-9))]
        lowest = min(minimum, assigned_at[n // 2]) or links[0] / 2
        grid = np.geomspace(lowest, links[-1], _GRID_RADII)
        # Just short of each of the last merges, a clustering is as complete as it gets.
        before_merges = links[-_N_TOP_LINKS:] * (1 - _CLEARANCE)
        radii = np.append(np.append(grid, minimum or lowest) * (1 + _CLEARANCE), before_merges)
        return np.unique(radii[radii >= lowest])


@dataclass(frozen=True)
class Search:
    """The chosen radius with its clusters and their silhouette; NaN and none if there is none."""

    eps: float
    codes: np.ndarray
    silhouette: float
    # What each radius gave.
    table: dict[str, np.ndarray]


def reachability(points: np.ndarray, min_samples: int) -> Reachability:
    """Do the neighbour work for all radii, in memory that grows linearly with the points."""
    n = len(points)
    require_memory(
        48 * n * min_samples + 8 * n * (_GRID_RADII + _N_TOP_LINKS),
        f"DBSCAN of {n:,} items",
        "Lower `min_samples`, or cluster a subset.",
    )
    tree = KDTree(points)
    distances, neighbors = np.empty((n, min_samples)), np.empty((n, min_samples), int)
    for rows in blocks(n, _VISITS_PER_CALL // points.size):
        checkpoint()
        distances[rows], neighbors[rows] = tree.query(points[rows], np.arange(min_samples) + 1)
    order, links = _linkage_order(tree, distances[:, -1])
    neighbors, distances = np.argsort(order)[neighbors[order]], distances[order]
    assigned_at = np.maximum(distances, distances[neighbors, -1]).min(axis=1)
    return Reachability(order, tree.data[order], links, neighbors, distances, assigned_at)


def search_eps(
    points: np.ndarray,
    *,
    min_samples: int = MIN_SAMPLES,
    max_unassigned: float = MAX_UNASSIGNED,
    min_clusters: int = 2,
    eps: float | None = None,
    n_jobs: int | None = None,
) -> Search:
    """Choose the radius with the best mean silhouette, or set the given one among the others."""
    tree = reachability(points, min_samples)
    radii = tree.radii(max_unassigned)
    if eps is not None:
        radii = np.union1d(radii, [eps])
    distinct: list[np.ndarray] = []
    which = np.empty(len(radii), int)
    for step, radius in enumerate(radii):
        codes = tree.clusters(radius)
        if not distinct or codes.tobytes() != distinct[-1].tobytes():
            distinct.append(codes)
        which[step] = len(distinct) - 1

    silhouettes = mean_silhouettes(tree.points, distinct, n_jobs=n_jobs)[which]
    n_clusters = np.array([codes.max() + 1 for codes in distinct], int)[which]
    unassigned = np.array([np.mean(codes < 0) for codes in distinct])[which]
    valid = (n_clusters >= min_clusters) & (unassigned <= max_unassigned)
    if eps is None and valid.any():
        # Of the radii that give the best clusters, the middle one is the least fragile.
        best = radii[which == which[np.where(valid, silhouettes, -np.inf).argmax()]]
        eps = best[len(best) // 2]
    table = {
        "eps": radii,
        "n_clusters": n_clusters,
        "unassigned": unassigned,
        "silhouette": silhouettes,
        "valid": valid,
        "chosen": radii == eps,
    }
    if eps is None:
        return Search(np.nan, np.full(len(points), UNASSIGNED), np.nan, table)
    codes = tree.in_given_order(tree.clusters(eps))
    return Search(float(eps), codes, silhouettes[radii == eps].item(), table)


def mean_silhouettes(
    points: np.ndarray, clusterings: Sequence[np.ndarray], *, n_jobs: int | None = None
) -> np.ndarray:
    """Score each clustering. Unassigned points score 0; under two clusters there is no score.

    A sum of distances to a run of consecutive points is a difference of two running totals, so
    this is fastest when each cluster's members are mostly consecutive.
    """
    runs = [_runs(codes) for codes in clusterings]
    scored = np.arange(len(points))
    if len(points) > _MAX_POINTS_ALL_SCORED:
        # Even steps through points that come cluster by cluster give each cluster its share.
        scored = np.linspace(0, len(points) - 1, _N_SAMPLED).round().astype(int)

    def score(_: None, part: slice) -> np.ndarray:
        rows = scored[part]
        # A column for each row, so that all rows are scored side by side.
        totals = np.zeros((len(points) + 1, len(rows)))
        np.cumsum(cdist(points, points[rows]), axis=0, out=totals[1:])
        return np.array(
            [
                _summed_silhouette(totals, codes[rows], *run) if len(run[-1]) > 1 else np.nan
                for codes, run in zip(clusterings, runs, strict=True)
            ]
        )

    parts = blocks(len(scored), max(_PAIRS_PER_BLOCK // len(points), 32))
    sums = run_tasks(score, None, parts, n_jobs=n_jobs, description="Silhouettes")
    return np.sum(list(sums), axis=0) / len(scored)


def _runs(codes: np.ndarray) -> tuple[np.ndarray, ...]:
    bounds = np.concatenate([[0], (codes[1:] != codes[:-1]).nonzero()[0] + 1, [len(codes)]])
    assigned = codes[bounds[:-1]] >= 0
    starts, stops = bounds[:-1][assigned], bounds[1:][assigned]
    return starts, stops, codes[starts], np.bincount(codes[codes >= 0])


@kernel()
def _summed_silhouette(
    totals: np.ndarray,
    own: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    owners: np.ndarray,
    sizes: np.ndarray,
) -> float:
    sums = np.zeros((len(sizes), len(own)))
    for run in range(len(starts)):
        total, first, last = sums[owners[run]], totals[starts[run]], totals[stops[run]]
        for i in range(len(own)):
            total[i] += last[i] - first[i]
    nearest = np.full(len(own), np.inf)
    for cluster, total in enumerate(sums):
        for i in range(len(own)):
            mean = np.inf if own[i] == cluster else total[i] / sizes[cluster]
            nearest[i] = mean if mean < nearest[i] else nearest[i]
    result = 0.0
    for i in range(len(own)):
        if own[i] >= 0 and sizes[own[i]] > 1:
            within = sums[own[i], i] / (sizes[own[i]] - 1)
            if max(within, nearest[i]) > 0:
                result += (nearest[i] - within) / max(within, nearest[i])
    return result


def _linkage_order(tree: KDTree, core_radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as a single-linkage dendrogram lists them, and the heights before each.

    The mutual reachability of two points is the largest of their distance and their core radii.
    Boruvka's algorithm on a k-d tree takes about n log n on a map, where scikit-learn's HDBSCAN
    compares all pairs. Each round links every component to the nearest point outside it.
    """
    n, edges = tree.n, np.array([0, tree.n])
    while np.diff(edges).max() > _MAX_LEAF:
        edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
    points, core = tree.data[tree.indices], np.square(core_radii[tree.indices])
    lower, upper = (_by_node(pick, points, edges) for pick in (np.minimum, np.maximum))
    # The points are in the k-d tree's order. Node i halves into 2i and 2i + 1. Radii are squared.
    boxes = points, core, edges, lower, upper, _by_node(np.minimum, core, edges)

    components, floors = np.arange(n), core.copy()
    ends, lengths = np.empty((0, 2), int), np.empty(0)
    while np.ptp(components):
        least, most = (_by_node(pick, components, edges) for pick in (np.minimum, np.maximum))
        owners = np.where(least == most, least, -1)
        shortest, exits = np.full(n, np.inf), np.full((n, 2), -1)
        for rows in blocks(n, _VISITS_PER_CALL // points.size):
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
    boxes: tuple[np.ndarray, ...],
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
