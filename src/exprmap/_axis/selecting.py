"""Turns a tool's ``axis``, ``layer``, ``use_rep`` and mask arguments into ``Items``."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis.circularity import find_gene_choice
from exprmap._axis.columns import as_flags
from exprmap._axis.items import (
    KEPT_VALUES,
    NOUNS,
    OTHER,
    Axis,
    Chosen,
    Items,
    Mask,
    column_of,
    frame_with,
)
from exprmap._provenance import (
    StaleResultError,
    mask_of,
    require_current,
    result_behind,
    stored_params,
    traits_of,
)
from exprmap._provenance.record import IDS
from exprmap._provenance.traits import running
from exprmap._utils.checks import one_of
from exprmap._utils.messages import suggestion, warn

_AXES: tuple[Axis, Axis] = ("obs", "var")


def select(
    adata: AnnData,
    *,
    axis: Axis | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    groupby: str | None = None,
    basis: str | None = None,
) -> Items:
    """Choose the items to analyse.

    With a ``groupby`` column or a ``basis`` map, whatever is ``None`` comes from the tool that
    made it, and ``Items.source`` is its real name. ``layer="X"`` overrides an inherited layer.
    Inside a tool, a grouping or map that is stale is refused.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, not a {type(adata).__name__}. "
            "Use exprmap.read(path), or anndata.AnnData(table) for a samples x genes table."
        )
    if axis is not None:
        one_of("axis", axis, _AXES)
    source = ""
    if basis is not None:
        axis, source = locate(adata, axis, basis, "map")
    elif groupby is not None:
        axis, source = locate(adata, axis, groupby, "column")
    axis = axis or "obs"
    owner = result_behind(adata, axis, source) if basis is None else source
    parent = stored_params(adata, owner)
    parent = parent if parent.get("axis") == axis else {}

    given = {"obs": mask_obs, "var": mask_var}
    if use_rep is not None and (layer is not None or given[OTHER[axis]] is not None):
        raise ValueError(
            f"`use_rep` replaces the expression values, so `layer` and `mask_{OTHER[axis]}` "
            "cannot go with it."
        )
    masks: dict[Axis, Chosen | None] = {}
    for side in _AXES:
        masks[side] = _mask(adata, side, given[side])
        name = parent.get(f"mask_{side}")
        if masks[side] is None and name and (use_rep is None or side == axis):
            masks[side] = _inherited_mask(adata, side, owner, name)
    if use_rep is None and layer is None:
        layer = parent.get("layer")
        use_rep = parent.get("use_rep") if given[OTHER[axis]] is None else None

    own = masks[axis]
    rows = np.arange(len(getattr(adata, axis))) if own is None else np.flatnonzero(own.values)
    items = Items(adata, axis, _layer(adata, layer), use_rep, masks, rows, source)
    if not len(items) or not (use_rep or len(items.features)):
        raise ValueError(f"The data has {adata.n_obs} samples and {adata.n_vars} genes.")
    for key in (owner if parent else "", (use_rep or "").removeprefix("X_")):
        if params := stored_params(adata, key):
            items.reads.results[key] = None
            if call := running.get():
                # The values were accepted when that result was made.
                if not traits_of(params["tool"]).any_values:
                    call.check_scale = None
                strict = call.traits.needs_features
                require_current(adata, key, allow_subset=True, needs_features=strict)
    return replace(items, gene_choice=find_gene_choice(items))


def mapped_items(adata: AnnData, basis: str, axis: Axis | None) -> tuple[Items, np.ndarray]:
    """Return the items that are on a map, and their coordinates."""
    items = select(adata, axis=axis, basis=basis)
    warn_if_stale(items)
    coords = items.coords(items.source)
    on_map = np.isfinite(coords).all(axis=1)
    if not on_map.any():
        raise ValueError(f"None of these {items.noun}s is on the map '{items.source}'.")
    return items.keep(on_map), coords[on_map]


def warn_if_stale(items: Items) -> None:
    """Warn before an old map or grouping is shown, as it may be for a comparison."""
    try:
        for key in items.reads.results:
            require_current(items.adata, key, allow_subset=True)
    except StaleResultError as error:
        warn(str(error))


def locate(
    adata: AnnData, axis: Axis | None, name: str, kind: Literal["map", "column"]
) -> tuple[Axis, str]:
    """Find the axis that holds a map or column. ``tsne`` on the gene axis is ``gene_tsne``."""
    if not isinstance(name, str):
        what = "map" if kind == "map" else f"{NOUNS[axis or 'obs']} annotation"
        raise ValueError(f"Expected the name of a {what}, not a {type(name).__name__}.")
    sides = _AXES if axis is None else (axis,)
    name = name.removeprefix("X_") if kind == "map" else name
    made_on = stored_params(adata, name).get("axis")
    places = [(side, name) for side in sorted(sides, key=lambda side: side != made_on)]
    for side, candidate in [*places, ("var", f"gene_{name}")] if "var" in sides else places:
        if kind == "column" and candidate in frame_with(adata, side, candidate):
            return side, candidate
        if kind == "map" and {candidate, f"X_{candidate}"} & set(getattr(adata, f"{side}m")):
            return side, candidate
    # A grouping or map is named after its tool by default.
    for tool in (name.removeprefix("gene_"), f"{name.removeprefix('gene_')}s"):
        if traits_of(tool).makes in ("groups", "map"):
            where = " on the gene axis" if axis == "var" or name.startswith("gene_") else ""
            raise ValueError(
                f"There is no {kind} '{name}' yet. Run tl.{tool}{where} first, or name another."
            )
    if kind == "column":
        if axis:
            column_of(adata, axis, name)
        choices = [*adata.obs, *adata.var]
        raise ValueError(f"There is no column '{name}'. {suggestion(name, choices)}")
    maps = [key for side in sides for key in getattr(adata, f"{side}m")]
    maps = [key.removeprefix("X_") for key in maps if key not in (IDS, KEPT_VALUES)]
    remedy = suggestion(name, maps) if maps else "Make one first, with tl.tsne for example."
    raise ValueError(f"There is no map '{name}'. {remedy}")


def _layer(adata: AnnData, layer: str | None) -> str | None:
    layers = [name for name in adata.layers if name]
    # The result of a large table is saved without its layers.
    if layer in (None, *layers, *adata.uns.get(KEPT_VALUES, {}).get("left_out", ())):
        return layer
    if layer == "X":
        return None
    raise ValueError(f"There is no layer '{layer}'. {suggestion(layer, layers)}")


def _mask(adata: AnnData, axis: Axis, mask: Mask) -> Chosen | None:
    if mask is None:
        return None
    name = mask if isinstance(mask, str) else None
    index, noun = getattr(adata, axis).index, NOUNS[axis]
    what = f"`mask_{axis}`" + (f" ('{name}')" if name else "")
    if name is not None:
        mask = column_of(adata, axis, name)
    elif isinstance(mask, pd.Series) and not isinstance(mask.index, pd.RangeIndex):
        aligned = mask.index.equals(index)
        if not (aligned or (mask.index.is_unique and index.isin(mask.index).all())):
            raise ValueError(f"The index of {what} does not match the {noun} names.")
        mask = mask if aligned else mask.reindex(index)
    if np.ndim(mask) != 1 or len(mask) != len(index):
        raise ValueError(f"{what} must have one value for each of the {len(index):,} {noun}s.")
    if (chosen := as_flags(pd.Series(mask))) is None:
        raise ValueError(f"{what} must hold True or False for each {noun}.")
    if not chosen.any():
        raise ValueError(f"{what} is empty: it selects no {noun}s.")
    return Chosen(chosen, name)


def _inherited_mask(adata: AnnData, axis: Axis, key: str, name: str) -> Chosen:
    mask = mask_of(adata, key, axis)
    if mask is None:
        raise ValueError(
            f"'{key}' was made on some of the {NOUNS[axis]}s, and the record of which is gone. "
            f"Pass `mask_{axis}`, or make '{key}' again."
        )
    if not mask.any():
        raise ValueError(f"None of the {NOUNS[axis]}s on which '{key}' was made is left.")
    return Chosen(mask, name)
