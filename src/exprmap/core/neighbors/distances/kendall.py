"""Kendall's tau-b from levels: whole ranks from 0, with -1 for a missing value."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import intrinsic

from exprmap._utils.jit import kernel
from exprmap.core.neighbors.distances.metric import FIELDS_FOR_CORRELATION

# Bit masks cost fields squared over 64 a pair, and sorting fields times their logarithm.
MAX_FIELDS_FOR_BITS = 256

_PRESENT, _UNTIED, _RISING = range(3)


@intrinsic
def count_bits(context: Any, word: Any) -> Any:
    """Count the set bits of an integer, inside a kernel."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel()
def order_bits(levels: np.ndarray) -> np.ndarray:
    """Return each row one bit per pair of fields in three masks: present, untied and rising."""
    n, d = levels.shape
    bits = np.zeros((n, 3, (d * (d - 1) // 2 + 63) // 64), np.int64)
    for i in range(n):
        pair = 0
        for k in range(d):
            for m in range(k):
                if levels[i, k] >= 0 and levels[i, m] >= 0:
                    word, place = pair >> 6, pair & 63
                    bits[i, _PRESENT, word] |= 1 << place
                    bits[i, _UNTIED, word] |= np.int64(levels[i, k] != levels[i, m]) << place
                    bits[i, _RISING, word] |= np.int64(levels[i, k] > levels[i, m]) << place
                pair += 1
    return bits


@kernel()
def tau_from_bits(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with tau-b for every pair of rows of two ``order_bits`` arrays."""
    min_pairs = FIELDS_FOR_CORRELATION * (FIELDS_FOR_CORRELATION - 1) // 2
    for j in range(b.shape[0]):
        for i in range(a.shape[0]):
            pairs, untied, discordant, untied_a, untied_b = 0, 0, 0, 0, 0
            for word in range(a.shape[2]):
                present = a[i, _PRESENT, word] & b[j, _PRESENT, word]
                both = a[i, _UNTIED, word] & b[j, _UNTIED, word]
                pairs += count_bits(present)
                untied += count_bits(both)
                discordant += count_bits(both & (a[i, _RISING, word] ^ b[j, _RISING, word]))
                untied_a += count_bits(present & a[i, _UNTIED, word])
                untied_b += count_bits(present & b[j, _UNTIED, word])
            tau = (untied - 2 * discordant) / np.sqrt(float(untied_a) * untied_b)
            out[i, j] = tau if pairs >= min_pairs else np.nan


@kernel()
def _tau_in_order(u: np.ndarray, v: np.ndarray, order: np.ndarray, counts: np.ndarray) -> float:
    """Walk the fields by rising ``u``, with the ``v`` of those passed in a Fenwick tree."""
    counts[:] = 0
    tree, at_level = counts[0], counts[1]
    d = len(u)
    passed, balance, untied_u, tied_v, start = 0, 0, 0, 0, 0
    while start < d:
        level, stop = u[order[start]], start
        while stop < d and u[order[stop]] == level:
            other = v[order[stop]]
            if level >= 0 and other >= 0:
                lower, node = 0, np.int64(other)
                while node > 0:
                    lower += tree[node]
                    node -= node & -node
                balance += 2 * lower + at_level[other] - passed
                untied_u += passed
            stop += 1
        for position in range(start, stop):
            other = v[order[position]]
            if level >= 0 and other >= 0:
                tied_v += at_level[other]
                at_level[other] += 1
                passed += 1
                node = np.int64(other) + 1
                while node <= d:
                    tree[node] += 1
                    node += node & -node
        start = stop
    if passed < FIELDS_FOR_CORRELATION:
        return np.nan
    return balance / np.sqrt(float(untied_u) * (passed * (passed - 1) // 2 - tied_v))


@kernel()
def tau_from_levels(a: np.ndarray, order_a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with tau-b for every pair of rows; ``order_a`` sorts each row of ``a``."""
    counts = np.empty((2, a.shape[1] + 1), np.int32)
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            out[i, j] = _tau_in_order(a[i], b[j], order_a[i], counts)
