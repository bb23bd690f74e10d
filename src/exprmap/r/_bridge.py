"""The one entry point of the R package: run a public function for R, and report back.

The work runs on a thread of its own, and R asks it for news. Python thus never calls R, whose
condition handlers may leave by a long jump that the interpreter does not survive.
"""

from __future__ import annotations

import ctypes
import inspect
import logging
import pickle
import queue
import re
import threading
import time
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._provenance import keys_made_by
from exprmap._utils.messages import logger, progress_to
from exprmap.r._names import in_r_terms, python_arguments, python_function
from exprmap.r._wire import decode, encode
from exprmap.r.convert import R_RECORD, from_nodes, put_together, take_apart, to_nodes, without_code

# R chooses which of its assays is X, and where a new X goes.
MAIN_ASSAY = ".main"
_SLOTS = ("assays", "obs", "var", "obsm", "varm", "obsp", "varp", "uns")
_SPARSE_PARTS = ("indptr", "indices", "data")
_SECONDS_BEFORE_PROGRESS = 1.5
_SECONDS_BETWEEN_NEWS = 0.2
# These are the user's to mend. Any other error is ours, and comes with a traceback.
_USER_ERRORS = (ValueError, OSError, MemoryError, ImportError)
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)


class Job:
    """One call of the function ``name``, with encoded arguments under their R names.

    With ``update``, the reply tells what the call changed in ``x``, not what it returned.
    """

    def __init__(self, name: str, arguments: Mapping[str, Any], update: bool = False) -> None:
        self._events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._next_progress = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._thread = threading.Thread(
            target=self._work, args=(name, _copied(arguments), update), name="exprmap", daemon=True
        )
        self._thread.start()

    def news(self) -> dict[str, Any]:
        """Wait briefly for an event: its ``kind`` is ``error`` or ``done`` at the end."""
        try:
            event = self._events.get(timeout=_SECONDS_BETWEEN_NEWS)
        except queue.Empty:
            return {"kind": "waiting"}
        if event["kind"] in ("done", "error"):
            self._wait()
        return event

    def cancel(self) -> None:
        """Stop the work as Ctrl-C would, unless it has ended."""
        if self._thread.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
            self._wait()

    def _wait(self) -> None:
        # In steps, as reticulate may need the main thread meanwhile.
        while self._thread.is_alive():
            self._thread.join(_SECONDS_BETWEEN_NEWS)

    def _work(self, name: str, arguments: Mapping[str, Any], update: bool) -> None:
        notices = logging.Handler()
        notices.emit = lambda record: self._tell("notice", record.getMessage())  # type: ignore[method-assign]
        handlers, logger.handlers = logger.handlers, [notices]
        try:
            with warnings.catch_warnings(action="default"), progress_to(self._progress):
                for category in _FOR_DEVELOPERS:
                    warnings.simplefilter("ignore", category)
                warnings.showwarning = lambda message, *_: self._tell("warning", str(message))  # type: ignore[assignment]
                reply = _call(name, arguments, update)
            self._events.put({"kind": "done", **reply})
        except _USER_ERRORS as error:
            self._tell("error", str(error))
        except BaseException as error:
            self._tell("error", f"{type(error).__name__}: {error}", trace=traceback.format_exc())
        finally:
            logger.handlers = handlers

    def _tell(self, kind: str, text: str, **details: Any) -> None:
        # The calls that renew a stale result are Python's; the sentence before names the tools.
        text = re.sub(r"(?<= again):(\n  em\..*)+", ".", text)
        self._events.put({"kind": kind, "text": in_r_terms(text), **details})

    def _progress(self, description: str, done: int, total: int) -> None:
        if done < total and time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + _SECONDS_BETWEEN_NEWS
            self._tell("progress", description, share=done / total)


def _copied(node: Any) -> Any:
    """Copy the arrays out of R's memory, which only R's own thread may release."""
    if isinstance(node, Mapping):
        return {field: _copied(value) for field, value in node.items()}
    if isinstance(node, list):
        return [_copied(item) for item in node]
    return node.copy(order="K") if isinstance(node, np.ndarray) else node


def _call(name: str, nodes: Mapping[str, Any], update: bool) -> dict[str, Any]:
    given = {r_name: _argument(node) for r_name, node in nodes.items()}
    kind = given.pop("as", None)
    if name.startswith("pl."):
        from exprmap.pl.internal import for_ggplot

        describe = inspect.unwrap(python_function(name))
        return {"value": encode(for_ggplot(describe(**python_arguments(name, given))))}
    before = Snapshot(given["x"]) if update else None
    result = python_function(name)(**python_arguments(name, given))
    if before is not None:
        after = result if isinstance(result, AnnData) else given["x"]
        if before.has_same_items(after):
            key = before.new_key(after, tool=name.rpartition(".")[2])
            return {"changes": encode(before.changes(after)), "key": key}
        result = after
    if isinstance(result, AnnData) and kind and R_RECORD in result.uns:
        whole, _, extras = to_nodes(result, kind)
        return {"whole": whole, "extras": extras}
    if isinstance(result, AnnData):
        return {"parts": encode(take_apart(result, MAIN_ASSAY))}
    if isinstance(result, Path):
        result = str(result)
    return {"value": encode(dict(vars(result)) if is_dataclass(result) else result)}


def _argument(node: Mapping[str, Any]) -> Any:
    if "whole" in node:
        return without_code(from_nodes(*node["whole"]))
    if "tables" in node:
        tables, names = [*map(_argument, node["tables"])], decode(node["names"])
        return tables if names is None else dict(zip(names, tables, strict=True))
    if "parts" in node:
        adata = put_together(decode(node["parts"]))
        for axis, columns in decode(node["dates"]).items():
            for name, seconds in columns.items():
                getattr(adata, axis)[name] = pd.to_datetime(seconds, unit="s")
        return adata
    value = decode(node)
    # A vector becomes the list that a Python user would type.
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    return value.tolist() if is_vector and value.dtype.kind != "b" else value


class Snapshot:
    """The state of an AnnData before a call, so that R leaves alone what has not changed."""

    def __init__(self, adata: AnnData) -> None:
        self._names = adata.obs_names, adata.var_names
        self._parts = take_apart(adata, MAIN_ASSAY)
        # Unlike arrays and columns, these are sometimes altered in place.
        self._pickled = {key: pickle.dumps(entry) for key, entry in adata.uns.items()}

    def has_same_items(self, adata: AnnData) -> bool:
        """Tell whether the samples and genes are still the same, in the same order."""
        return self._names[0].equals(adata.obs_names) and self._names[1].equals(adata.var_names)

    def new_key(self, adata: AnnData, tool: str) -> str | None:
        """Return the key under which ``tool`` has just stored a result."""
        old = self._parts["uns"]
        keys = (key for key in keys_made_by(adata, tool) if adata.uns[key] is not old.get(key))
        return next(keys, None)

    def changes(self, adata: AnnData) -> dict[str, Any]:
        """Return each slot's new and altered entries, with ``None`` for those that are gone."""
        parts, changes = take_apart(adata, MAIN_ASSAY), {}
        for slot in _SLOTS:
            old, new = self._parts[slot], parts[slot]
            changes[slot] = dict.fromkeys(key for key in old if key not in new) | {
                key: value for key, value in new.items() if not self._kept(slot, key, value)
            }
        return changes

    def _kept(self, slot: str, key: str, value: Any) -> bool:
        if slot == "uns":
            return self._pickled.get(key) == pickle.dumps(value)
        return key in self._parts[slot] and _same(self._parts[slot][key], value)


def _same(old: Any, new: Any) -> bool:
    if type(old) is not type(new) or old.shape != new.shape:
        return False
    if isinstance(old, pd.Series | pd.DataFrame):
        return bool(old.equals(new))
    if sparse.issparse(old):
        return all(_same(getattr(old, part), getattr(new, part)) for part in _SPARSE_PARTS)
    same_memory = old.__array_interface__ == new.__array_interface__
    return same_memory or np.array_equal(old, new, equal_nan=old.dtype.kind == "f")
