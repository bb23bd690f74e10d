"""Groupings as integer codes: 0, 1, ... for the groups and -1 for an unassigned item."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense

UNASSIGNED = -1


def largest_first(codes: np.ndarray) -> np.ndarray:
    """Renumber groups from 0 by falling size; equal sizes keep the order of first members."""
    assigned = codes >= 0
    _, first, inverse, sizes = np.unique(
        codes[assigned], return_index=True, return_inverse=True, return_counts=True
    )
    renumbered = np.full(len(codes), UNASSIGNED)
    renumbered[assigned] = np.argsort(np.lexsort((first, -sizes)))[inverse]
    return renumbered


def members(codes: np.ndarray) -> dict[int, np.ndarray]:
    """Map each group's code to its row numbers."""
    order = np.argsort(codes, kind="stable")
    groups, starts = np.unique(codes[order], return_index=True)
    rows = np.split(order, starts[1:])
    return {int(group): part for group, part in zip(groups, rows, strict=False) if group >= 0}


def group_means(x: Any, codes: np.ndarray) -> np.ndarray:
    """Average the dense or sparse rows of each group. No item is unassigned, and no group empty."""
    shares = (1 / np.bincount(codes)[codes]).astype(x.dtype)
    return dense(sparse.csr_array((shares, (codes, np.arange(len(codes))))) @ x)


def contingency(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """Count items by two groupings, leaving out those that either has unassigned."""
    if shape is None:
        shape = (int(rows.max(initial=-1)) + 1, int(columns.max(initial=-1)) + 1)
    both = (rows >= 0) & (columns >= 0)
    cells = rows[both].astype(np.int64) * shape[1] + columns[both]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
