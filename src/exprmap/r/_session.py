"""The R session inside Python: starts it, and calls our R functions."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from exprmap._utils.messages import warn

_SOURCES = ("shared/*.R", "session.R")
_LIBRARY_PATH = "LD_LIBRARY_PATH"


@functools.cache
def _rinterface() -> Any:
    # reticulate's own module: Python runs inside R, which must not be started twice.
    if "rpytools" in sys.modules:
        raise ValueError("In R, use readRDS(), load() or saveRDS() for R's own files.")
    try:
        from rpy2 import situation
    except ImportError as error:
        raise ImportError(
            "R's files and objects need R (https://www.r-project.org) and the Python package "
            "rpy2. Install R, then run: pip install rpy2"
        ) from error
    home = situation.get_r_home()
    if not home or not Path(home).is_dir():
        raise ImportError(
            "R's files and objects need R, which was not found. Install it "
            "(https://www.r-project.org), and put it on the PATH or set R_HOME."
        )
    library_path = os.environ.get(_LIBRARY_PATH)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Environment variable .* redefined by R")
            from rpy2 import rinterface

            rinterface.initr()
    except Exception as error:  # cffi, the loader and rpy2 each have their own.
        raise ImportError(
            f"rpy2 cannot start the R in '{home}': {error}. With R older than 4.5, "
            "run: pip install rpy2==3.6.6 rpy2-rinterface==3.6.5"
        ) from error
    finally:
        # With rpy2's value, child Pythons, such as Dask's, would load the wrong libpython.
        os.environ.pop(_LIBRARY_PATH, None)
        if library_path is not None:
            os.environ[_LIBRARY_PATH] = library_path
    return rinterface


@functools.cache
def _functions() -> Any:
    base = _rinterface().baseenv
    # Above base alone, so that nothing in the user's workspace stands in for a function.
    functions = base["new.env"](parent=base)
    for path in (path for pattern in _SOURCES for path in Path(__file__).parent.glob(pattern)):
        base["sys.source"](str(path), envir=functions)
    return functions


def call(function: str, *arguments: Any) -> Any:
    """Call one of our R functions on nodes, strings or R objects, and return its R result."""
    answer = _functions()[".attempt"](function, *map(_to_sexp, arguments))
    value, problem, package, cautions = answer
    for caution in cautions:
        warn(caution)
    if len(package):
        raise ImportError(
            f"The R package {package[0]} is needed. In R, run: "
            f'install.packages("BiocManager"); BiocManager::install("{package[0]}")'
        )
    if len(problem):
        raise ValueError(problem[0])
    return value


def is_r_object(value: object) -> bool:
    """Tell whether ``value`` is one of rpy2's wrappers."""
    return isinstance(value, _rinterface().Sexp)


def _to_sexp(value: Any) -> Any:
    r = _rinterface()
    if is_r_object(value):
        return value
    if isinstance(value, str):
        return r.StrSexpVector([value])
    if isinstance(value, Mapping):
        fields = r.ListSexpVector([_to_sexp(field) for field in value.values()])
        fields.names = r.StrSexpVector(list(value))
        return fields
    if isinstance(value, list):
        if value and isinstance(value[0], str):
            return r.StrSexpVector(value)
        return r.ListSexpVector([_to_sexp(item) for item in value])
    vector = {"b": r.BoolSexpVector, "i": r.IntSexpVector, "f": r.FloatSexpVector}[value.dtype.kind]
    if not value.size:
        return vector([])
    values = np.ascontiguousarray(value, np.float64 if value.dtype.kind == "f" else np.int32)
    return vector.from_memoryview(values.data)


def to_node(value: Any) -> Any:
    """Copy a node out of R's memory."""
    r = _rinterface()
    if value.typeof == r.RTYPES.VECSXP:
        items = [to_node(item) for item in value]
        if value.names is r.NULL:
            return items
        node = dict(zip(value.names, items, strict=True))
        return node | {field: node[field][0] for field in ("type", "r") if field in node}
    if value.typeof == r.RTYPES.STRSXP:
        return list(value)
    if not len(value):
        return np.empty(0, np.float64 if value.typeof == r.RTYPES.REALSXP else np.int32)
    return np.array(value.memoryview(), order="F")
