"""Makes the copy of an analysis from which the page and ``result.h5ad`` are written.

Figures, tables and findings are all drawn from this copy, so no module can show what it lacks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import as_labels, column_kind
from exprmap._axis.results import mappings_of
from exprmap._provenance.staleness import accept_parts
from exprmap._utils.messages import counted, inform, listed
from exprmap.report import _record
from exprmap.report._privacy import private_columns
from exprmap.report._run import Run

_ABSOLUTE_PATH = re.compile(r"(/|~/|[A-Za-z]:[\\/]|\\\\)[^\n]*[\\/][^\n]+|~/[^\n]+")
_QUOTED = re.compile(r"""(?<!\w)'([^\n]+?)'(?!\w)|"((?:[^"\\\n]|\\.)+)["]""")
# A single letter or a short number could be anything where it stands alone.
_AMBIGUOUS = re.compile(r".|\d\d")


def shareable(run: Run) -> tuple[Run, list[str]]:
    """Take names, identifiers, dates and folders out of an analysis, sharing its arrays.

    The author is told what was done, and the notes that are returned tell the reader.
    """
    adata, options = run.adata, run.options
    obs = adata.obs.copy()
    asked = {*options.show, *options.label, *options.survival, options.time, options.size_factors}
    annotations = run.annotations("obs")
    private = private_columns(obs[annotations], asked)
    needed = {options.block, options.batch, options.unit}
    needed |= set(run["design"]["terms"]["column"]) if "design" in run else set()
    coded = [name for name in private if name in needed or _has_replicates(obs[name])]
    dropped = [name for name in private if name not in coded]

    texts = [name for name in annotations if obs[name].dtype.kind == "O" and name not in private]
    public = {*obs.index, *adata.var_names, *obs.columns, *obs[texts].astype(str).to_numpy().flat}
    swaps: dict[str, str] = {}
    for name in coded:
        labels = as_labels(obs[name])
        # Dates keep their order. That of names would tell something about them.
        order = labels.categories if obs[name].dtype.kind != "O" else labels.dropna().unique()
        codes = {level: f"#{k + 1}" for k, level in enumerate(order)}
        obs[name] = labels.reorder_categories(list(codes)).rename_categories(codes)
        swaps |= {k: v for k, v in codes.items() if not (_AMBIGUOUS.fullmatch(k) or k in public)}
    swaps |= _without_folders(obs.index)
    scrub = _scrubber(swaps)
    obs = obs.drop(columns=dropped).rename(index=swaps)
    for name in obs.columns.difference(annotations):
        obs[name] = _scrubbed(obs[name], scrub)

    slots = mappings_of(adata)
    slots["obsm"] = {
        name: each.set_axis(obs.index) if isinstance(each, pd.DataFrame) else each
        for name, each in slots["obsm"].items()
    }
    uns = {k: v for k, v in adata.uns.items() if k.removesuffix("_colors") not in private}
    slots["uns"] = _scrubbed(uns, scrub)
    copy = AnnData(adata.X, obs, adata.var.copy(), raw=adata.raw, **slots)
    accept_parts(copy, [f"obs/{name}" for name in [*obs.columns, *dropped, "_index"]])
    return _record.load(copy), _told(dropped, coded)


def _told(dropped: list[str], coded: list[str]) -> list[str]:
    why = "as they could be names, identifiers or dates: {}. To show one, name it with `show`."
    notes = []
    if dropped:
        inform(f"Left out of the page and result.h5ad, {why.format(listed(dropped, 30))}")
        notes.append(f"Left out as identifiers or dates: {counted(len(dropped), 'annotation')}.")
    if coded:
        inform(f"Analysed, but shown there as #1, #2, ..., {why.format(listed(coded, 30))}")
        notes.append(f"Numbers such as #1 stand for the values of {listed(coded)}.")
    return notes


def _has_replicates(column: pd.Series) -> bool:
    """Tell a patient or a day of processing, which groups samples, from what only names them."""
    labels = as_labels(column)
    return len(labels.categories) > 1 and column_kind(pd.Series(labels)) == "classes"


def _without_folders(names: pd.Index) -> dict[str, str]:
    """Shorten sample names that are paths to the fewest last parts that tell them apart."""
    parts = {
        name: PureWindowsPath(name).parts[1:] for name in names if _ABSOLUTE_PATH.fullmatch(name)
    }
    for n_parts in range(1, max(map(len, parts.values()), default=0) + 1):
        short = {name: "/".join(each[-n_parts:]) for name, each in parts.items()}
        if len({short.get(name, name) for name in names}) == names.nunique():
            return short
    return {name: f"sample {k + 1}" for k, name in enumerate(parts)}


def _scrubber(swaps: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that replaces a private value or a path, be it alone or in quotes."""

    def whole(text: str) -> str:
        if text in swaps:
            return swaps[text]
        return PureWindowsPath(text).name if _ABSOLUTE_PATH.fullmatch(text) else text

    def quoted(found: re.Match[str]) -> str:
        inner = found[1] or found[2]
        # Code and JSON double their backslashes.
        plain = inner.replace("\\\\", "\\")
        swapped = whole(plain)
        return found[0][0] + (swapped if swapped != plain else scrub(inner)) + found[0][0]

    def scrub(text: str) -> str:
        return _QUOTED.sub(quoted, whole(text)) if "'" in text or '"' in text else whole(text)

    return scrub


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    """Apply ``scrub`` to all the text in an entry of ``uns``."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, Mapping):
        return {key: _scrubbed(entry, scrub) for key, entry in value.items()}
    if isinstance(value, list):
        return [_scrubbed(entry, scrub) for entry in value]
    if isinstance(value, pd.DataFrame):
        table = value.copy()
        for k in range(table.shape[1]):
            table.isetitem(k, _scrubbed(table.iloc[:, k], scrub))
        return table
    if not (isinstance(value, pd.Series | np.ndarray) and value.dtype.kind in "OU"):
        return value
    # A category is saved even if no cell has it.
    held = np.asarray(getattr(value.dtype, "categories", value), object)
    texts = {cell for cell in held.flat if isinstance(cell, str)}
    changed = {text: new for text in texts if (new := scrub(text)) != text}
    if not changed:
        return value
    swap = np.frompyfunc(lambda c: changed.get(c, c) if isinstance(c, str) else c, 1, 1)
    cells = swap(np.asarray(value, object))
    if isinstance(value, np.ndarray):
        return cells
    return pd.Series(cells, value.index, "category" if value.dtype == "category" else object)
