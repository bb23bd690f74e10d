"""Clusters on which several methods agree, over several views of the data, with no k to give.

The votes are counted into a matrix, whose tree is scored at each level. Clusters are then cut at
their gaps. The neck between two groups is the number of links between nearest neighbours across
their border, divided by the number across the middle of the thinner one. It is near 1 where a
gradient was cut, and near 0 at a gap.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.cluster.noise import noise_test
from exprmap.core.cluster.trees import branches, top_cuts
from exprmap.core.cluster.voting import (
    N_COMPONENTS,
    Landmarks,
    Votes,
    find_landmarks,
    gene_set_scores,
    max_levels,
    pool_replicates,
    vote,
)
from exprmap.core.groups import UNASSIGNED, largest_first
from exprmap.core.preprocess.scaling import unit_rows
from exprmap.core.stats.significance import ALPHA

MIN_POINTS = 4
# The mean Jaccard index from which a cluster counts as stable.
STABLE = 0.75
N_FOLDS = 10

# The rounds over all views; fewer where each is costly.
_N_ROUNDS, _N_COSTLY_ROUNDS, _MAX_CHEAP_POINTS = 54, 36, 400
_MIN_REACH = 0.7
# Levels that agree with the votes to within this are tied.
_TIE = 0.01
# Among items that the votes never separate, distance decides the order of joining.
_DISTANCE_WEIGHT = 1e-4
_COPIES = 1e-7
# The test of one split: its noise data sets, its points, and the fewest items that can pass.
_SPLIT_NULL, _SPLIT_POINTS, _MIN_SPLIT = 39, 100, 6
_MAX_NECK = 0.25
# The smallest group that is searched for. Fewer points are often each other's nearest by chance.
_MIN_GROUP = 5
# The smallest cluster that has a middle, and so a neck.
_MIN_MEASURED = 3
_N_NEIGHBORS = 10
_GAP_COMPONENTS = 20


@dataclass(frozen=True)
class Consensus:
    """The matrix and tree of the landmarks. Row ``k - 1`` of ``cuts`` is the level of ``k``."""

    landmarks: Landmarks
    # Their principal components in each set of genes.
    scores: list[np.ndarray]
    # Votes x landmarks, with -1 for those left out of a round.
    votes: np.ndarray
    weights: np.ndarray
    matrix: np.ndarray
    tree: np.ndarray
    # The node of the tree that holds each landmark.
    cuts: np.ndarray
    # For each level, the root mean square of its adjusted Rand index with the votes.
    agreement: np.ndarray
    # For each node in `cuts`, the mean over rounds of its best Jaccard index with a cluster.
    stability: np.ndarray
    best: int
    n_rounds: int

    def codes(self, n_clusters: int) -> np.ndarray:
        """Return the items' clusters at a level, largest first."""
        return largest_first(self.cuts[n_clusters - 1, self.landmarks.own])

    def separate_sets(self, n_clusters: int) -> np.ndarray:
        """Return a code for each cluster, the same for those without a gap; -1 for tiny ones."""
        codes = self.codes(n_clusters)[np.unique(self.landmarks.own, return_index=True)[1]]
        tables = [table[:, :_GAP_COMPONENTS] for table in self.scores]
        points = np.hstack([table / np.linalg.norm(table) for table in tables])
        across, middle = _links(points, _neighbors(pdist(points)), codes)
        # Links may go mostly one way, from noisy points to others, and that way decides.
        touch = 2 * np.maximum(across, across.T) > _MAX_NECK * middle
        measured = np.bincount(codes) >= _MIN_MEASURED
        sets = np.full(len(measured), UNASSIGNED)
        sets[measured] = connected_components(touch[np.ix_(measured, measured)])[1]
        return largest_first(sets[codes])[np.unique(codes, return_index=True)[1]]

    def weakest(self, n_clusters: int) -> float:
        """Return the least stability among a level's clusters that the best level lacks."""
        nodes = self.cuts[n_clusters - 1]
        if n_clusters != self.best:
            nodes = np.setdiff1d(nodes, self.cuts[self.best - 1])
        return float(self.stability[nodes].min())

    def confidence(self, n_clusters: int) -> np.ndarray:
        """Return the share of votes for an item's cluster, of those that tell it from its rival.

        Votes that join both clusters say nothing of the item, so they do not count.
        """
        codes = np.unique(self.cuts[n_clusters - 1], return_inverse=True)[1]
        members = np.eye(n_clusters, dtype=np.float32)[codes]
        flags, voter = _flags(self.votes)
        voted = flags.astype(np.float32)
        # The share of each cluster that each voted cluster holds.
        held = voted @ members / np.maximum((self.votes >= 0) @ members, 1)[voter]
        voted *= self.weights[voter, None]
        shares = np.empty((len(codes), n_clusters))
        for code in range(n_clusters):
            own, others = held[:, [code]], np.delete(held, code, axis=1)
            support, against = voted.T @ (own * (1 - others)), voted.T @ (others * (1 - own))
            shares[:, code] = ((support + 1e-6) / (support + against + 2e-6)).min(1, initial=1)
        return shares[self.landmarks.nearest, codes[self.landmarks.own, None]].mean(axis=1)


def find_consensus(
    x: Any,
    *,
    are_genes: bool,
    max_points: int,
    n_rounds: int | None,
    units: np.ndarray | None = None,
    min_levels: int = 2,
    fine: bool = False,
    refine: bool = True,
    n_jobs: int | None = None,
) -> Consensus:
    """Cluster the rows of ``x``, which is finite, and dense or sparse.

    ``are_genes`` tells whether the columns are, ``n_rounds`` is for each view, and ``fine`` is as
    for ``vote``. Close rows with one code in ``units`` count once. ``refine`` cuts the voted
    clusters at their gaps. No step takes a seed, so the data alone decides.
    """
    landmarks = find_landmarks(x, max_points, n_jobs)
    # A landmark stands for several neighbours. Still smaller neighbourhoods would cut up clusters.
    reach = max(np.sqrt(len(landmarks.values) / x.shape[0]), _MIN_REACH)
    needed = max(MIN_POINTS, min_levels)
    if units is not None and len(landmarks.values) > needed:
        pooled = pool_replicates(landmarks, units)
        landmarks = pooled if len(pooled.values) >= needed else landmarks
    n = len(landmarks.values)
    scores = gene_set_scores(landmarks.values, are_genes, n_jobs) if n >= needed else []
    if not scores:
        raise UnsuitableDataError(
            f"Finding {min_levels:,} clusters takes at least {needed:,} different profiles, and "
            "these are nearly all copies of each other."
        )
    views = [table[:, :n_pcs] for n_pcs in N_COMPONENTS for table in scores]
    in_all = _N_ROUNDS if n <= _MAX_CHEAP_POINTS else _N_COSTLY_ROUNDS
    n_rounds = n_rounds or (min(in_all // len(views), N_FOLDS) if n >= N_FOLDS else 1)
    # Steps of 3 take a view through all ten folds.
    tasks = [(k, (k + 3 * step) % N_FOLDS) for step in range(n_rounds) for k in range(len(views))]
    rounds = list(
        run_tasks(
            _round, (views, reach, fine), tasks, n_jobs=n_jobs, description="Votes", distribute=True
        )
    )
    votes = np.vstack([each.codes for each in rounds])
    weights = np.concatenate([each.weights for each in rounds])
    matrix = _consensus_matrix(votes, weights)
    tree = _tree(1 - matrix, scores[0])
    cuts = top_cuts(tree, max_levels(n))
    best = _best_level(cuts, _agreement(cuts, votes, weights), _jaccards(cuts, rounds)[0])
    if refine:
        voted = cuts[best - 1]
        refined = _refined(landmarks.values, voted, branches(cuts)[1], are_genes, n_jobs)
        # Pairs that a clustering parts are joined last, which makes it a level of the tree.
        parted = sum(codes != codes[:, None] for codes in (voted, refined))
        tree, best = _tree(1 - matrix + parted, scores[0]), len(np.unique(refined))
    cuts = top_cuts(tree, max(max_levels(n), min_levels, best))
    agreement, jaccards = _agreement(cuts, votes, weights), _jaccards(cuts, rounds)
    # A tree splits anything, so its branches support only clusters down to the best level.
    stability = np.where(np.isin(np.arange(2 * n - 1), cuts[:best]), jaccards.max(0), jaccards[0])
    return Consensus(
        landmarks, scores, votes, weights, matrix, tree, cuts, agreement, stability, best, n_rounds
    )


def _refined(
    x: np.ndarray, voted: np.ndarray, candidates: np.ndarray, are_genes: bool, n_jobs: int | None
) -> np.ndarray:
    """Cut each cluster at its gaps, as seen in its own genes and components.

    Rare types and groups under a dominant split hardly move the votes on all the rows.
    """

    def pieces(rows: np.ndarray) -> list[np.ndarray]:
        checkpoint()
        scores = gene_set_scores(x[rows], are_genes, n_jobs) if len(rows) >= 2 * _MIN_GROUP else []
        side = _widest_gap(scores, candidates[:, rows]) if scores else None
        return [rows] if side is None else pieces(rows[side]) + pieces(rows[~side])

    codes = np.empty(len(x), int)
    for cluster in np.unique(voted):
        *others, rest = sorted(pieces(np.flatnonzero(voted == cluster)), key=len)
        for rows in (*others, rest):
            codes[rows] = rows[0]
        # Where most of a cluster was cut away, the vote was blind to it, and is held on the rest.
        if sum(map(len, others)) > len(rest) >= 2 * _MIN_GROUP and _beats_noise(x[rest], seed=0):
            again = find_consensus(
                x[rest],
                are_genes=are_genes,
                max_points=len(rest),
                n_rounds=1,
                refine=False,
                n_jobs=n_jobs,
            )
            codes[rest] = rest[again.codes(again.best)]
    return codes


def _tree(disagreement: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = pdist(points)
    distances /= distances.max()
    apart = squareform(disagreement, checks=False) + _DISTANCE_WEIGHT * distances
    # Tied ranks separate identical profiles at random, so the votes on them do not count.
    return linkage(np.where(distances < _COPIES, 0, apart), "average")


def _jaccards(cuts: np.ndarray, rounds: list[Votes]) -> np.ndarray:
    """Match each node of the cuts with the most similar voted cluster, and branch, of each round.

    Return the two mean Jaccard indices, in a row each.
    """
    nodes, members = branches(cuts)
    jaccards = np.zeros((2, 2 * cuts.shape[1] - 1))
    for found in rounds:
        ours = (members & (found.codes[0] >= 0)).astype(np.float32)
        for total, theirs in zip(jaccards, (_flags(found.codes)[0], found.branches), strict=True):
            shared = ours @ theirs.T.astype(np.float32)
            either = ours.sum(axis=1)[:, None] + theirs.sum(axis=1) - shared
            total[nodes] += (shared / either).max(axis=1)
    return jaccards / len(rounds)


def _best_level(cuts: np.ndarray, agreement: np.ndarray, stability: np.ndarray) -> int:
    """Take the most agreed level. Small clusters hardly move that score, so stability ends ties."""
    scores = agreement[1:]
    tied = 1 + np.flatnonzero(scores >= scores.max() - _TIE)
    weakest = np.where(np.isin(cuts[tied], cuts[tied[0]]), 1, stability[cuts[tied]]).min(axis=1)
    return 1 + int(tied[weakest >= STABLE][-1])


def _round(shared: tuple[list[np.ndarray], float, bool], task: tuple[int, int]) -> Votes:
    (views, reach, fine), (view, fold) = shared, task
    n = len(views[view])
    # Every tenth item along the first component is a systematic sample, which needs no seed.
    left_out = np.argsort(views[0][:, 0], kind="stable")[fold::N_FOLDS][: n // N_FOLDS]
    rows = np.delete(np.arange(n), left_out)
    found = vote(views[view][rows], reach, fine)
    codes = np.full((len(found.codes), n), UNASSIGNED, np.int16)
    members = np.zeros((len(found.branches), n), bool)
    codes[:, rows], members[:, rows] = found.codes, found.branches
    return Votes(codes, found.weights, members)


def _flags(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row that marks the items of each voted cluster, and the vote that it is from."""
    voter, code = np.nonzero(np.arange(votes.max() + 1) <= votes.max(axis=1, keepdims=True))
    return votes[voter] == code[:, None], voter


def _consensus_matrix(votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of votes that put each pair together, of those that saw both."""
    flags, voter = _flags(votes)
    voted = flags * np.sqrt(weights)[voter, None]
    present = (votes >= 0) * np.sqrt(weights)[:, None]
    return np.minimum(voted.T @ voted / np.maximum(present.T @ present, 1e-9), 1)


def _pairs(counts: np.ndarray) -> np.ndarray:
    return counts * (counts - 1.0) / 2


def _agreement(cuts: np.ndarray, votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Score each level by the votes. Squares favour a level that many votes match."""
    nodes, members = branches(cuts)
    levels = np.array([np.isin(nodes, cut) for cut in cuts])
    flags, voter = _flags(votes)
    starts = np.searchsorted(voter, np.arange(len(weights)))
    shared = (members.astype(np.float32) @ flags.astype(np.float32).T).astype(float)
    # The root holds every item, so its row has the sizes of the votes' own clusters.
    in_both = levels @ np.add.reduceat(_pairs(shared), starts, axis=1)
    in_level = levels @ _pairs(np.add.reduceat(shared, starts, axis=1))
    in_vote, by_chance = in_both[0], in_level * in_both[0] / in_level[0]
    room = (in_level + in_vote) / 2 - by_chance
    ari = (in_both - by_chance) / np.where(room > 0, room, np.inf)
    return np.sqrt(np.average(np.square(np.maximum(ari, 0)), axis=1, weights=weights))


def finest_real_level(
    x: np.ndarray,
    leaves: np.ndarray,
    found: Consensus,
    *,
    zscore: bool,
    seed: int,
    n_jobs: int | None = None,
) -> int:
    """Go down from the best level for as long as the cluster that is split beats its own noise.

    ``leaves`` gives each row's landmark. Stability alone would not do: a long cloud is cut at the
    same place every time.
    """
    finer = range(found.best + 1, len(found.cuts) + 1)
    last = max((level for level in finer if found.weakest(level) >= STABLE), default=found.best)
    for level in range(found.best, last):
        is_split = found.cuts[level - 1] != found.cuts[level]
        rows = np.flatnonzero(is_split[leaves])
        if len(rows) < _MIN_SPLIT or not _beats_noise(x[rows], seed, zscore, n_jobs):
            return level
    return last


def _beats_noise(x: np.ndarray, seed: int, zscore: bool = False, n_jobs: int | None = None) -> bool:
    options = {"max_points": _SPLIT_POINTS, "n_null": _SPLIT_NULL, "seed": seed}
    return noise_test(x, zscore=zscore, n_jobs=n_jobs, **options) <= ALPHA


def _links(
    points: np.ndarray, neighbors: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count the links from each group to each other, and across the middle of the thinner one.

    ``neighbors`` lists each point's, nearest first. A group's middle is its median along its first
    principal component.
    """
    sizes, halves = np.bincount(codes), 2 * codes
    for code in range(len(sizes)):
        rows = codes == code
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


def _widest_gap(tables: list[np.ndarray], candidates: np.ndarray) -> np.ndarray | None:
    """Flag the points on one side of a gap, if there is one.

    The branches of Ward's tree are tried, and the ``candidates``, each a row of flags.
    """
    tables = [table[:, :_GAP_COMPONENTS] for table in tables]
    # As in the vote, both distances and angles count.
    distances = np.sum([_locally_scaled(x) for one in tables for x in (one, unit_rows(one))], 0)
    n, neighbors = len(tables[0]), _neighbors(distances)
    sides = np.vstack([branches(top_cuts(linkage(distances**0.5, "ward"), n // 2))[1], candidates])
    sides ^= sides.sum(axis=1, keepdims=True) > n / 2
    sides = sides[sides.sum(axis=1) >= _MIN_GROUP]

    def leak(side: np.ndarray) -> float:
        stays = side[neighbors[side, : side.sum() - 1]]
        return (np.sum(~stays) + 0.5) / stays.size

    if (side := min(sides, key=leak, default=None)) is None:
        return None
    across, middle = _links(tables[0], neighbors, side.astype(int))
    # Strays of the larger side link to any small group, so the smaller side's links count for both.
    return side if 2 * across[1, 0] <= _MAX_NECK * middle[1, 0] else None


def _locally_scaled(points: np.ndarray) -> np.ndarray:
    """Give squared distances in units of both points' distances to their nearest neighbours.

    Otherwise the least noisy points are everyone's neighbours, and link all groups.
    """
    squares = squareform(pdist(points, "sqeuclidean"))
    near = np.sort(squares, axis=1)[:, 1:_MIN_GROUP].mean(axis=1)
    scale = np.sqrt(np.maximum(near, 1e-9 * (squares.max() or 1)))
    return squareform(squares / scale / scale[:, None], checks=False)


def _neighbors(distances: np.ndarray) -> np.ndarray:
    square = squareform(distances)
    np.fill_diagonal(square, -1)
    return square.argsort(axis=1, kind="stable")[:, 1 : _N_NEIGHBORS + 1]
