"""Stores transformed expression values, for the ``pp`` functions that make them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from exprmap._axis.items import Items
from exprmap._axis.results import Results, make_writable, set_aside
from exprmap._provenance.fingerprints import values_in
from exprmap._provenance.history import Transform, fingerprint_of, histories, write_history
from exprmap._provenance.record import ids_of, packed
from exprmap._utils.blocks import Blocks
from exprmap._utils.matrices import stays_in_store


def target_layer(items: Items, key_added: str | None, copy: bool) -> str | None:
    """Name the layer that a transform writes, or ``None`` for ``X``."""
    target = items.layer if key_added is None else items.key("", key_added)
    if target is None and items.adata.isbacked and not copy:
        raise ValueError(
            "The values are in a file on disk, which is never changed. "
            "Pass `key_added` or `copy`, or load them with to_memory()."
        )
    return target


def _is_users(items: Items, layer: str) -> bool:
    """Tell whether no transform wrote a layer, or other values have been put there since."""
    adata = items.adata
    if not (steps := histories(adata).get(layer)):
        return True
    # A subset changes every fingerprint, that of the source too.
    is_whole = fingerprint_of(adata, items.layer) in {step.before for step in steps}
    return is_whole and fingerprint_of(adata, layer) != steps[-1].after


def store_values(
    items: Items,
    values: Any,
    target: str | None,
    tool: str,
    copy: bool,
    gene_columns: Mapping[str, np.ndarray] | None = None,
    *,
    sample_columns: Mapping[str, Any] | None = None,
    summary: Mapping[str, Any] | None = None,
    saw: Sequence[str] = (),
    **params: Any,
) -> AnnData | None:
    """Write a whole matrix to ``X`` or a layer, and add the step to that matrix's history.

    ``values`` may be ``Blocks``. From a large file or a Dask array they become a Dask array, which
    computes them when they are read. ``uns[tool]`` describes the latest call. ``saw`` names the
    labels that the values were fitted to, which results made from them then cannot be tested for.
    """
    source = values_in(items.adata, items.layer)
    dtype = np.float32 if source.dtype == np.float32 else np.float64
    if isinstance(values, Blocks):
        values = values.as_matrix(dtype, lazy=stays_in_store(source))
    else:
        values = values.astype(dtype, copy=False)
    steps, adata = items.history, make_writable(items.adata, copy)
    if target != items.layer and target in adata.layers and _is_users(items, str(target)):
        set_aside(adata, "layers", str(target))
    # What is replaced in place is no longer there to be compared with.
    reads = replace(items.reads, values=target != items.layer)
    results = Results(
        replace(items, adata=adata, reads=reads), tool, tool, target=target or "X", **params
    )
    for name, column in (sample_columns or {}).items():
        results.column(name, column)
    for name, column in (gene_columns or {}).items():
        results.column(name, column, of_features=True)
    results.keep_earlier_parts()
    results.summary(**summary or {})
    write_history(adata, items.layer, steps)
    results.commit(copy=False)

    before = fingerprint_of(adata, items.layer) or ""
    if target is None:
        adata.X = values
    else:
        adata.layers[target] = values
    kept = (
        {name: packed(column, ids_of(adata, axis), np.nan) for name, column in given.items()}
        for axis, given in (("var", gene_columns or {}), ("obs", sample_columns or {}))
    )
    step = Transform(tool, params, list(saw), before, fingerprint_of(adata, target) or "", *kept)
    write_history(adata, target, [*steps, step])
    return adata if copy else None
