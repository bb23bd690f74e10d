"""The items that a tool analyses: samples or genes, as rows, after masks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.columns import as_labels
from exprmap._provenance import Transform, history_of, with_details
from exprmap._provenance.fingerprints import values_in
from exprmap._provenance.record import ids_of, looked_up
from exprmap._provenance.traits import running
from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.matrices import as_float, is_sparse
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, listed, suggestion, warn
from exprmap._utils.sharing import known_about

Axis: TypeAlias = Literal["obs", "var"]
Mask: TypeAlias = "str | np.ndarray | pd.Series | list[bool] | None"

NOUNS = {"obs": "sample", "var": "gene"}
OTHER: dict[Axis, Axis] = {"obs": "var", "var": "obs"}
# In place of a large X and its layers: the genes in use in obsm, and which they are in uns.
KEPT_VALUES = "values_in_use"
UNKNOWN_LABEL = "(unknown)"


@dataclass(frozen=True)
class Chosen:
    """A mask over one whole axis, and the column that the user named for it, if any."""

    values: np.ndarray
    name: str | None


@dataclass(frozen=True)
class GeneChoice:
    """The genes in use were chosen on ``label``, by the selection ``key`` if that is known.

    Values that the transform ``fitted_by`` has fitted to a label mislead in the same way.
    """

    label: str
    key: str | None = None
    fitted_by: str | None = None

    @classmethod
    def recorded_in(cls, params: Mapping[str, Any]) -> GeneChoice | None:
        """Return the choice on which a stored result rests."""
        label = params.get("genes_chosen_on")
        return (
            cls(label, params.get("genes_chosen_by"), params.get("values_fitted_by"))
            if label
            else None
        )

    @property
    def reason(self) -> str:
        """How the label got into the data, as a clause."""
        if self.fitted_by:
            return f"the values were fitted to the label '{self.label}' by pp.{self.fitted_by}"
        if self.label == UNKNOWN_LABEL:
            return "the genes were chosen by a label, as their own p-values show"
        return f"the genes were chosen by the label '{self.label}'"

    @property
    def basis(self) -> str:
        """The same as a phrase."""
        if self.label == UNKNOWN_LABEL:
            return "genes chosen by a label, as their own p-values show"
        how = "values fitted to" if self.fitted_by else "genes chosen by"
        return f"{how} the label '{self.label}'"

    @property
    def remedy(self) -> str:
        """What would allow a fair test, as a sentence."""
        if self.fitted_by:
            return f"Use the values before pp.{self.fitted_by}, or run it without the label."
        if self.label == UNKNOWN_LABEL:
            return "Start from the table of all genes."
        return "Use genes chosen without labels, as by pp.select_variable."

    def caveat(self, consequence: str) -> str:
        """Word a footnote."""
        return f"{self.reason[4].upper()}{self.reason[5:]}, {consequence}."


@dataclass
class Reads:
    """What a tool has read so far: the values or not, parts as ``slot/name``, and results."""

    values: bool = False
    parts: set[str] = field(default_factory=set)
    results: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Items:
    """The selected samples or genes of an AnnData. ``select`` makes it."""

    adata: AnnData
    axis: Axis
    layer: str | None
    use_rep: str | None
    masks: dict[Axis, Chosen | None]
    # Positions on the whole axis of the items in use.
    rows: np.ndarray
    # The grouping or map that was named to ``select``, under the name that it really has.
    source: str = ""
    gene_choice: GeneChoice | None = None
    # Shared with all that derive from these items, and fingerprinted by ``Results``.
    reads: Reads = field(default_factory=Reads)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def noun(self) -> str:
        """``sample`` or ``gene``."""
        return NOUNS[self.axis]

    @property
    def feature_noun(self) -> str:
        """What the matrix's columns are."""
        return "dimension" if self.use_rep else NOUNS[OTHER[self.axis]]

    @property
    def frame(self) -> pd.DataFrame:
        """All of ``obs`` or ``var``."""
        return getattr(self.adata, self.axis)

    @property
    def names(self) -> pd.Index:
        """The items' names."""
        return self.frame.index[self.rows]

    @property
    def features(self) -> np.ndarray:
        """Positions on the other axis of the features in use."""
        return np.flatnonzero(self.used(OTHER[self.axis]))

    def used(self, axis: Axis) -> np.ndarray:
        """Return the mask of an axis, which is all true if none was given."""
        mask = self.masks[axis]
        return np.ones(len(getattr(self.adata, axis)), bool) if mask is None else mask.values

    @property
    def feature_names(self) -> pd.Index:
        """The names of the matrix's columns."""
        if self.use_rep:
            width = self._multi(self.use_rep).shape[1]
            return pd.Index([f"{self.use_rep}_{k + 1}" for k in range(width)])
        return getattr(self.adata, OTHER[self.axis]).index[self.features]

    @property
    def history(self) -> list[Transform]:
        """The transforms that the values have been through, the oldest first."""
        return history_of(self.adata, self.layer)

    def record_values(self) -> None:
        """Make the result depend on the values, as reading them does."""
        if self.use_rep:
            self._multi(self.use_rep)
        else:
            self.reads.values = True

    def unrecorded(self) -> Items:
        """Return items whose reads do not become dependencies of the result."""
        return replace(self, reads=Reads())

    def key(self, default: str, key_added: str | None) -> str:
        """Name a result: ``key_added``, or ``default`` with ``gene_`` before it for genes."""
        if key_added is None:
            return default if self.axis == "obs" else f"gene_{default}"
        key = key_added.removeprefix("X_") if isinstance(key_added, str) else ""
        if not key.strip(".") or "/" in key or key == "_index":
            raise ValueError(
                f"`key_added` must be a name that h5ad can store, without '/', not {key_added!r}."
            )
        return key

    def blocks(self, *, keep_sparse: bool = False) -> Blocks:
        """Return the values in blocks of items, so that they need not fit in memory.

        ``for rows, values in items.blocks()`` gives a slice of the items and their rows of
        ``matrix()``. ``Blocks.map`` and ``Blocks.sum`` do such a pass in parallel.
        """
        if self.use_rep or self.axis == "var":
            whole = self.matrix(keep_sparse=keep_sparse, copy=False)
            return Blocks.of(whole, keep_sparse=keep_sparse)
        blocks = replace(self._stored(), keep_sparse=keep_sparse)
        if (call := running.get()) and call.check_scale and not self.layer:
            call.check_scale(self, blocks.head())
        return blocks

    def matrix(self, *, keep_sparse: bool = False, copy: bool = True, compact: bool = False) -> Any:
        """Return the values in float64, items x features, with NaN for missing values.

        Without ``copy`` they may be the user's own array, which must then not be changed.
        ``compact`` also spares the copy of dense samples in single precision, and so returns those.
        """
        stored = self._stored()
        is_dense = not is_sparse(stored.values)
        compact &= is_dense and self.axis == "obs" and stored.values.dtype == np.float32
        if is_dense or not keep_sparse:
            require_memory(
                # Most tools hold a scaled copy or two beside the matrix.
                (2 * 4 if compact else 3 * 8) * stored.shape[0] * stored.shape[1],
                f"Analysing {stored.shape[0]:,} x {stored.shape[1]:,} values",
                "Select fewer genes or samples with `mask_var` or `mask_obs`.",
            )
        values = stored.load_finite(None if compact else np.float64)
        # A selection is a copy already, unless it is kept for the next tool.
        copy &= stored.shape == stored.values.shape or "kept" in stored.known
        values = values.T if self.axis == "var" and not self.use_rep else values
        if compact:
            values = np.ascontiguousarray(values)
        else:
            values = as_float(values, keep_sparse=keep_sparse, copy=copy)
        if (call := running.get()) and call.check_scale:
            call.check_scale(self, values)
        return values

    def _stored(self) -> Blocks:
        """Return the values as they are stored: samples x genes, or items x dimensions."""
        self.record_values()
        if self.use_rep:
            values = self._multi(self.use_rep)
            values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
            rows, columns = self.rows, np.arange(values.shape[1])
        else:
            values = values_in(self.adata, self.layer)
            rows, columns = (self.rows, self.features)[:: 1 if self.axis == "obs" else -1]
        if values is None and KEPT_VALUES in self.adata.uns:
            values, columns = self._kept_values(columns)
        if values is None:
            layers = [name for name in self.adata.layers if name]
            raise ValueError(f"There is no X, so name a `layer`. {suggestion('', layers)}")
        if values.dtype.kind not in "biuf":
            raise ValueError(f"The values must be numbers, but they are of type {values.dtype}.")
        return Blocks(values, rows, columns, on_infinite=self._infinite, known=known_about(values))

    def _kept_values(self, genes: np.ndarray) -> tuple[Any, np.ndarray]:
        """Find genes among the few whose values the result of a large table holds."""
        about = self.adata.uns[KEPT_VALUES]
        columns = pd.Index(about["gene_ids"]).get_indexer(ids_of(self.adata, "var")[genes])
        if (self.layer or "X") != about["layer"] or (np.diff(columns, prepend=-1) <= 0).any():
            raise ValueError(
                "This result holds only the values of the genes that were analysed. The others are "
                f"in {about['source']}: read that with `lazy`, put its X here, and repeat the "
                "transforms that uns['report']['steps'] lists."
            )
        return self.adata.obsm[KEPT_VALUES], columns

    def _infinite(self, rows: np.ndarray, column: int) -> ValueError:
        if self.use_rep:
            items = f"{self.noun} {listed(self.frame.index[rows])}"
            place = f"dimension '{self.feature_names[column]}'"
        else:
            items = f"sample {listed(self.adata.obs_names[rows])}"
            place = f"gene '{self.adata.var_names[column]}'"
        return ValueError(
            f"Infinite values in {items}, first at {place}. They often come from "
            "the logarithm of 0: add a pseudocount, or set them to NaN."
        )

    def _multi(self, name: str) -> Any:
        arrays = getattr(self.adata, f"{self.axis}m")
        for candidate in (f"X_{name}", name):
            if candidate in arrays:
                self.reads.parts.add(f"{self.axis}m/{candidate}")
                return arrays[candidate]
        raise ValueError(f"There is no '{name}' in {self.axis}m. {suggestion(name, arrays)}")

    def coords(self, basis: str) -> np.ndarray:
        """Return the first two dimensions of a map, with NaN for items that are not on it."""
        values = self.array(basis)
        if values.ndim != 2 or values.shape[1] < 2:
            raise ValueError(f"'{basis}' is no map: it needs two columns.")
        return values[:, :2]

    def array(self, name: str) -> np.ndarray:
        """Return the items' rows of an array of ``obsm`` or ``varm``."""
        return np.asarray(self._multi(name), dtype=np.float64)[self.rows]

    def kept_array(self, key: str, name: str) -> np.ndarray:
        """Return the items' rows of what the result ``key`` stored by ``Results.keep_array``."""
        if name not in self.adata.uns[key]:
            # Release 0.1.0 kept a sweep's maps beside the others.
            return self.unrecorded().array(f"{key}_{name}")
        table = np.asarray(self.adata.uns[key][name], float)
        return looked_up(table, ids_of(self.adata, self.axis)[self.rows], np.nan)

    def pairs(self, name: str) -> sparse.csr_matrix:
        """Return an item x item matrix of ``obsp`` or ``varp``."""
        graphs = getattr(self.adata, f"{self.axis}p")
        if name not in graphs:
            raise ValueError(f"There is no '{name}' in {self.axis}p. {suggestion(name, graphs)}")
        return sparse.csr_matrix(graphs[name])[self.rows][:, self.rows]

    def column(self, name: str) -> pd.Series:
        """Return an annotation column for the items."""
        column = column_of(self.adata, self.axis, name)
        self.reads.parts.add(f"{self.axis}/{name}")
        return column.iloc[self.rows]

    def labels(self, name: str) -> pd.Categorical:
        """Return a column as text categories; ``codes`` is -1 for an item without a label."""
        return as_labels(self.column(name))

    def unmasked(self) -> Items:
        """Return every item of the axis."""
        return replace(self, rows=np.arange(len(self.frame)))

    def keep(self, wanted: np.ndarray) -> Items:
        """Return some of the items."""
        return replace(self, rows=self.rows[wanted])

    def keep_usable(self, usable: np.ndarray, reason: str, *, minimum: int = 1) -> Items:
        """Drop the items that cannot be analysed, and name them in a warning."""
        n_usable, unusable = int(usable.sum()), self.names[~usable]
        left_out = f"{counted(len(unusable), self.noun)} ({reason}): {listed(unusable)}"
        if n_usable < minimum:
            raise UnsuitableDataError(
                f"This needs at least {counted(minimum, self.noun)}, and has {n_usable}."
                + (
                    f" It cannot use {left_out}. Check the values and masks."
                    if len(unusable)
                    else ""
                )
            )
        if len(unusable):
            warn(f"No result for {left_out}.")
        return self.keep(usable)


def frame_with(adata: AnnData, axis: Axis, name: str) -> pd.DataFrame:
    """Return the frame in which to look for a column. Getters and plots also see the details."""
    frame = getattr(adata, axis)
    # A tool cannot build on those, as its record fingerprints only what is in the frame.
    return frame if name in frame or running.get() else with_details(adata, axis, name)


def column_of(adata: AnnData, axis: Axis, name: str) -> pd.Series:
    """Return a whole column of ``obs`` or ``var``, or an error that names the likely one."""
    if not isinstance(name, str):
        raise ValueError(
            f"Expected the name of a {NOUNS[axis]} annotation, not a {type(name).__name__}."
        )
    if name in (frame := frame_with(adata, axis, name)):
        return frame[name]
    if name in with_details(adata, axis, name):
        raise ValueError(
            f"The standard analysis keeps '{name}' for tables and plots only. To build on it, run "
            "its tool alone."
        )
    if name in getattr(adata, OTHER[axis]):
        raise ValueError(f"'{name}' annotates the {NOUNS[OTHER[axis]]}s, not the {NOUNS[axis]}s.")
    raise ValueError(f"The {NOUNS[axis]}s have no column '{name}'. {suggestion(name, frame)}")
