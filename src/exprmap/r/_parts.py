"""An AnnData taken apart, as ``containers.R`` takes the Bioconductor classes apart.

Parts are a dict of ``obs_names``, ``var_names`` and one dict for each other slot. Assays have
genes in rows, and the first is ``X``. ``_wire.encode`` and ``_wire.decode`` carry them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.results import loaded
from exprmap.r._wire import as_frame

Parts = dict[str, Any]

_ARRAYS = ("obsm", "varm", "obsp", "varp")


def take_apart(adata: AnnData, assay: str = "X") -> Parts:
    """Return the parts of an AnnData, with ``X`` as the assay of the given name."""
    adata = loaded(adata, "Passing the values to R", "Analyse the file with `exprmap run`.")
    # anndata 0.13 lists X among the layers, under None.
    layers = {name: adata.layers[name] for name in adata.layers if name is not None}
    if adata.X is not None:
        if assay in layers:
            raise ValueError(
                f"'{assay}' is the name of a layer. Choose another for X with `assay`."
            )
        layers = {assay: adata.X, **layers}
    return {
        "obs_names": np.asarray(adata.obs_names, object),
        "var_names": np.asarray(adata.var_names, object),
        "assays": {name: values.T for name, values in layers.items()},
        "obs": dict(adata.obs.items()),
        "var": dict(adata.var.items()),
        **_graphs_as("csc", {slot: dict(getattr(adata, slot)) for slot in _ARRAYS}),
        "uns": dict(adata.uns),
    }


def put_together(parts: Mapping[str, Any]) -> AnnData:
    """Build an AnnData from decoded parts. Slots may be left out, but not the names."""
    names = {
        axis: pd.Index(np.atleast_1d(parts[f"{axis}_names"]), dtype=object)
        for axis in ("obs", "var")
    }
    assays = {name: values.T for name, values in parts.get("assays", {}).items()}
    arrays = {slot: dict(parts.get(slot, {})) for slot in _ARRAYS}
    for axis, index in names.items():
        for name, values in arrays[f"{axis}m"].items():
            if isinstance(values, pd.DataFrame):
                arrays[f"{axis}m"][name] = values.set_axis(index)
    return AnnData(
        assays.pop(next(iter(assays))) if assays else None,
        layers=assays,
        uns=parts.get("uns", {}),
        **{axis: as_frame(parts.get(axis, {}), index) for axis, index in names.items()},
        **_graphs_as("csr", arrays),
    )


def _graphs_as(layout: str, arrays: Parts) -> Parts:
    """R keeps graphs by column and scanpy by row."""
    return arrays | {
        slot: {
            name: graph.asformat(layout) if sparse.issparse(graph) else graph
            for name, graph in arrays[slot].items()
        }
        for slot in ("obsp", "varp")
    }


def default_assay(names: Iterable[str]) -> str | None:
    """Name the assay that R analyses unless told otherwise; results record it as no layer."""
    names = list(names)
    return next((name for name in ("logcounts", "exprs", *names) if name in names), None)
