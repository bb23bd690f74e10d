"""How far each sample is from its replicates, and from the samples most like it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._utils.arrays import medians
from exprmap._utils.parallel import blocks
from exprmap.core.neighbors.distances import distance_matrix
from exprmap.core.neighbors.k_nearest import nearest_k

_MAX_REFERENCES = 1000
_N_NEIGHBORS = 5
# In a larger group, one sample hardly moves the median.
_MAX_LEFT_OUT_IN_TURN = 10
_ROWS_PER_BLOCK = 2000


@dataclass(frozen=True)
class Groups:
    """The median profile of each label's sound samples."""

    profiles: np.ndarray
    members: dict[int, np.ndarray]
    centers: dict[int, np.ndarray]

    @classmethod
    def of(cls, profiles: np.ndarray, codes: np.ndarray, sound: np.ndarray) -> Groups:
        """Group the rows of ``profiles`` by ``codes``, where -1 is no label."""
        present = np.unique(codes[sound & (codes >= 0)]).tolist()
        members = {code: np.flatnonzero(sound & (codes == code)) for code in present}
        centers = {
            code: medians(profiles[rows[:: 1 + len(rows) // _MAX_REFERENCES]], axis=0)
            for code, rows in members.items()
        }
        return cls(profiles, members, centers)

    def center_without(self, code: int, row: int) -> np.ndarray | None:
        """Return the median profile of a sample's replicates, if it has any."""
        rows = self.members.get(code, np.empty(0, int))
        if len(rows) > _MAX_LEFT_OUT_IN_TURN or (len(rows) and row not in rows):
            return self.centers[code]
        rows = rows[rows != row]
        return medians(self.profiles[rows], axis=0) if len(rows) else None

    def agreement(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's distance from, and correlation with, its replicates' median."""
        distances, correlations = np.full((2, len(codes)), np.nan)
        for code, members in self.members.items():
            rows = np.flatnonzero(codes == code)
            is_small = len(members) <= _MAX_LEFT_OUT_IN_TURN
            for part in blocks(len(rows), 1 if is_small else _ROWS_PER_BLOCK):
                center = self.center_without(code, rows[part][0])
                if center is not None:
                    own = self.profiles[rows[part]]
                    distances[rows[part]] = np.std(own - center, axis=1)
                    correlations[rows[part]] = correlation(own, center[None])
        return distances, correlations


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r of each row of ``first`` with that of ``second``; NaN if one is flat."""
    first, second = (x - x.mean(axis=1, keepdims=True) for x in (first, second))
    with np.errstate(invalid="ignore", divide="ignore"):
        norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        return np.sum(first * second, axis=1) / norms


@dataclass(frozen=True)
class NearestSamples:
    """Each sample's nearest sound samples, by the standard deviation of their log ratios."""

    rows: np.ndarray
    distances: np.ndarray
    # The distance that nine in ten pairs of samples stay within.
    diameter: float


def nearest_samples(profiles: np.ndarray, sound: np.ndarray) -> NearestSamples:
    """Search all sound samples or, in a large table, a thousand of them and then the loneliest."""
    everyone, candidates = np.arange(len(profiles)), np.flatnonzero(sound)
    references = candidates
    if len(candidates) > _MAX_REFERENCES:
        references = np.random.default_rng(0).choice(candidates, _MAX_REFERENCES, replace=False)
    # Between centred rows, the root mean square difference is the standard deviation.
    centered = profiles - profiles.mean(axis=1, keepdims=True)
    rows, distances = _search(centered, everyone, references)
    if len(references) < len(candidates):
        # The others of a rare kind may all have been missed.
        lonely = np.argsort(distances[:, 0])[-_MAX_REFERENCES // 2 :]
        rows[lonely], distances[lonely] = _search(centered, lonely, candidates)
    # Without the loneliest, who would be in a third of the pairs of six samples.
    usual = references[np.argsort(distances[references, 0])[: max(2, len(references) * 9 // 10)]]
    pairs = distance_matrix(centered[usual], metric="sqeuclidean")[np.triu_indices(len(usual), 1)]
    return NearestSamples(rows, distances, float(np.sqrt(np.quantile(pairs, 0.9))))


def _search(x: np.ndarray, queries: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    k = min(_N_NEIGHBORS, len(among) - 1)
    found = nearest_k(x[queries], k + 1, metric="euclidean", among=x[among])
    rows = among[found.indices]
    # A sample that finds itself drops that match, and any other drops its farthest.
    kept = np.argsort(rows == queries[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(rows, kept, 1), np.take_along_axis(found.distances, kept, 1)
