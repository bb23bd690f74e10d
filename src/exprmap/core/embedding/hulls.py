"""Convex hulls of groups on a map, the scores made from them, and the best of some maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.groups import members

_STRAY_SHARE = 0.25

# The sign that makes each score better when lower. Ties fall to the later ones in turn.
CRITERIA = {"a_value": 1, "intruders": 1, "neighbor_recall": -1, "trustworthiness": -1}
NEED_GROUPS = ("a_value", "intruders")


def hull_corners(points: np.ndarray) -> np.ndarray:
    """Return the row numbers of the hull's corners, anticlockwise; two for points on a line."""
    if len(points) > 2:
        with suppress(QhullError):
            return ConvexHull(points).vertices
    return np.lexsort(points.T[::-1])[[0, -1][: len(points)]]


def hull_area(points: np.ndarray) -> float:
    """Return the area of the convex hull; 0 for fewer than three points, or points on a line."""
    if len(points) > 2:
        with suppress(QhullError):
            area = float(ConvexHull(points).volume)
            return area if area > 1e-12 * np.ptp(points, axis=0).max() ** 2 else 0.0
    return 0.0


def a_value(coords: np.ndarray, codes: np.ndarray) -> float:
    """Divide the groups' summed hull areas by the hull area of all items; NaN if that is 0."""
    whole = hull_area(coords)
    parts = sum(hull_area(coords[rows]) for rows in members(codes).values())
    return parts / whole if whole else np.nan


def count_intruders(coords: np.ndarray, codes: np.ndarray) -> int:
    """Count the grouped items that lie strictly inside another group's hull."""
    intruding = np.zeros(len(coords), bool)
    by_x = np.argsort(coords[:, 0])
    sorted_x = coords[by_x, 0]
    for group, rows in members(codes).items():
        if len(rows) < 3:
            continue
        corners = coords[rows][hull_corners(coords[rows])]
        low, high = np.searchsorted(sorted_x, [corners[:, 0].min(), corners[:, 0].max()])
        near = by_x[low:high]
        near = near[(codes[near] != group) & (codes[near] >= 0)]
        sides = np.roll(corners, -1, axis=0) - corners
        offsets = coords[near, None] - corners
        inside = (sides[:, 0] * offsets[..., 1] > sides[:, 1] * offsets[..., 0]).all(axis=1)
        intruding[near[inside]] = True
    return int(intruding.sum())


def largest_point_share(coords: np.ndarray) -> float:
    """Return the largest share of the hull's area that is lost with a single point."""
    whole = hull_area(coords)
    if not whole:
        return np.nan
    smallest = min(hull_area(np.delete(coords, corner, axis=0)) for corner in hull_corners(coords))
    return 1 - smallest / whole


def valid_maps(maps: Sequence[np.ndarray]) -> np.ndarray:
    """Reject collapsed and non-finite maps, and those with a stray point unless all have one."""
    shares = np.array([largest_point_share(m) if np.isfinite(m).all() else np.nan for m in maps])
    tidy = shares <= _STRAY_SHARE
    return tidy if tidy.any() else ~np.isnan(shares)


def score_sweep(
    maps: Sequence[np.ndarray],
    quality: Mapping[str, Any],
    codes: np.ndarray | None,
    select_by: str,
) -> dict[str, np.ndarray]:
    """Return each map's ``a_value``, ``intruders``, ``valid`` and ``chosen`` for one grouping.

    ``quality`` holds the scores that need no groups.
    """
    valid = valid_maps(maps)
    if not valid.any():
        raise UnsuitableDataError(
            "Every map of the sweep collapsed to a line or a point: "
            "the data has too few distinct profiles to be mapped."
        )
    scores = {name: np.full(len(maps), np.nan) for name in NEED_GROUPS}
    for row, coords in enumerate(maps):
        if codes is not None and np.isfinite(coords).all():
            scores["a_value"][row] = a_value(coords, codes)
            scores["intruders"][row] = count_intruders(coords, codes)
    keys = [
        np.nan_to_num(CRITERIA[name] * np.asarray(scores.get(name, quality.get(name))), nan=np.inf)
        for name in (select_by, *CRITERIA)
    ]
    best = np.lexsort([*reversed(keys), ~valid])[0]
    return {**scores, "valid": valid, "chosen": np.arange(len(maps)) == best}
