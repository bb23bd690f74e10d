"""The Python side of the parity test. It uses the public API, and nothing of the bridge."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import exprmap as em


def public_functions() -> list[str]:
    """Name all that must have a counterpart in R."""
    families = ("pp", "tl", "get", "pl", "metrics", "io", "datasets", "report")
    names = [f"{family}.{name}" for family in families for name in getattr(em, family).__all__]
    return [name for name in names if inspect.isfunction(_function(name))]


def defaults(name: str) -> dict[str, Any]:
    """Return a function's parameters with their defaults."""
    parameters = inspect.signature(_function(name)).parameters.values()
    return {
        "..." if each.kind is each.VAR_KEYWORD else each.name: each.default
        if each.default is not each.empty
        else "required"
        for each in parameters
    }


def _function(name: str) -> Any:
    family, function = name.split(".")
    return getattr(getattr(em, family), function)


class Session:
    """One AnnData, and the calls made on it."""

    def __init__(self, values: np.ndarray, samples: dict, genes: dict) -> None:
        obs, var = (pd.DataFrame(each).set_index("name") for each in (samples, genes))
        self._adata = AnnData(values.T.copy(), obs.rename_axis(None), var.rename_axis(None))
        self._seen = self._contents()

    def call(self, name: str, arguments: dict) -> dict[str, Any]:
        """Give, by path, the vectors that a call returns, or else those that it stores."""
        if defaults(name).get("reference") == "required":
            arguments = arguments | {"reference": self._adata.copy()}
        logging.disable(logging.INFO)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = _function(name)(self._adata, **arguments)
        finally:
            logging.disable(logging.NOTSET)
        if isinstance(result, AnnData):
            self._adata = result
        elif result is not None:
            return dict(_vectors("value", result))
        before, self._seen = self._seen, self._contents()
        return {path: new for path, new in self._seen.items() if str(new) != str(before.get(path))}

    def _contents(self) -> dict[str, Any]:
        slots = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
        contents = {slot: getattr(self._adata, slot) for slot in slots}
        layers = {name: values.T for name, values in self._adata.layers.items() if name}
        return dict(_vectors("x", contents | {"assays": layers | {"exprs": self._adata.X.T}}))


def _vectors(path: str, value: Any) -> Iterator[tuple[str, list]]:
    if isinstance(value, Mapping | pd.DataFrame):
        for key, entry in value.items():
            # That quotes the call, which R words otherwise.
            if key != "provenance":
                yield from _vectors(f"{path}\t{key}", entry)
    elif value is not None:
        values = np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=object)
        yield path, [_plain(each) for each in values.ravel(order="F")]


def _plain(value: Any) -> Any:
    if pd.isna(value):
        return None
    return str(value) if isinstance(value, str) else float(value)
