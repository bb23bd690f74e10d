"""Collects a table's rows of numbers: in memory, or in a temporary file once they are many."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exprmap._utils import matrices
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import inform
from exprmap._utils.parallel import blocks
from exprmap.io._text.source import Source

_VALUES_PER_BATCH = 2**24


class RowStore:
    """Rows of float64, all of one width."""

    def __init__(self, source: Source, width: int) -> None:
        self._source, self._width = source, width
        self._held, self._n_rows = array("d"), 0
        self._folder: Path | None = None
        self._batches: list[Path] = []

    def add(self, line: int, row: np.ndarray) -> None:
        """Add the row that is on ``line`` of the file."""
        self._held.frombytes(row.tobytes())
        self._n_rows += 1
        if self._source.lazy:
            if len(self._held) > (_VALUES_PER_BATCH if self._folder else matrices.LARGE):
                self._spill()
        elif len(self._held) % _VALUES_PER_BATCH < self._width:
            job = f"Reading on from {self._source.at(line)}"
            require_memory(8 * _VALUES_PER_BATCH, job, "Read it with `lazy`.")

    def matrix(self) -> Any:
        """Return all rows, as an array or as a Dask array in chunks of samples."""
        if not self._folder:
            return np.frombuffer(self._held).reshape(self._n_rows, self._width)
        self._spill()
        by_sample = self._source.genes_in == "columns"
        shape = (self._n_rows, self._width)[:: 1 if by_sample else -1]
        stored = matrices.as_dask(_Batches(tuple(self._batches), shape, int(not by_sample)))
        return stored if by_sample else stored.T

    def _spill(self) -> None:
        if not self._folder:
            self._folder = Path(tempfile.mkdtemp(prefix="exprmap-"))
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
            inform(f"The table is large, so its values are kept in '{self._folder}' for now.")
        rows = np.frombuffer(self._held).reshape(-1, self._width)
        for part in blocks(len(rows), _VALUES_PER_BATCH // self._width):
            self._batches.append(self._folder / f"{len(self._batches)}.npy")
            batch = rows[part] if self._source.genes_in == "columns" else rows[part].T
            np.save(self._batches[-1], np.ascontiguousarray(batch))
        self._held = array("d")


@dataclass(frozen=True)
class _Batches:
    """A samples x genes matrix, whose files follow one another along ``axis``."""

    paths: tuple[Path, ...]
    shape: tuple[int, ...]
    axis: int
    dtype = np.dtype(np.float64)
    ndim = 2

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        batches = [np.load(path, mmap_mode="r") for path in self.paths]
        if self.axis:
            return np.hstack([batch[rows] for batch in batches])[:, columns]
        wanted, starts = np.arange(self.shape[0])[rows], np.cumsum([0, *map(len, batches)])
        parts = [
            b[wanted[(wanted >= at) & (wanted < at + len(b))] - at]
            for b, at in zip(batches, starts, strict=False)
        ]
        return np.vstack(parts)[:, columns]
