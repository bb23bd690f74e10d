"""The samples, genes, maps and expression values that the page's explorer draws."""

from __future__ import annotations

import base64
import re
from typing import Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, Items, as_labels, column_kind, select
from exprmap._lookup.symbols import gene_symbols, gene_values
from exprmap.core.embedding.hulls import hull_corners
from exprmap.core.groups import members
from exprmap.core.preprocess.selection import feature_variances
from exprmap.report._content import Content
from exprmap.report._parts import Column, Genes, Map, Mark, Markers
from exprmap.report._run import Run

# At a byte each, these values take 4 MB of the page.
_MAX_VALUES = 3_000_000
_MAX_GENES = 40_000
# Of a larger study, the page has the values of a draw of samples, which leaves room for more genes.
_MAX_WITH_VALUES = 3000
_MAX_SAMPLES = 100_000
_MAX_GENE_NAMES = 100_000
_MAX_MARKERS = 25
_MIN_MARKERS = 5
_MISSING = 255
_STRAY = 2.5
# Longer text, such as a list of exons, is no annotation to read in a table.
_MAX_TEXT = 120
_MAX_GENE_ANNOTATIONS = 3
# Higher powers of ten are no exact floats, and would leave stray digits.
_MAX_EXACT_POWER = 22


def explorer_data(content: Content) -> dict[str, Any]:
    """Collect all that the explorer draws."""
    run = content.run
    adata, obs = run.adata, run.obs
    markers = _top_markers(content)
    genes, n_embedded, n_varying = _gene_rows(content, markers)
    gene_at = pd.Series(np.arange(len(genes)), adata.var_names[genes])
    symbols = gene_symbols(adata).iloc[genes]
    symbols = symbols.mask(symbols == adata.var_names[genes])
    notes: dict[str, list[str]] = {}
    for mark in content.every(Mark):
        notes.setdefault(mark.sample, []).append(mark.note)
    is_marked = adata.obs_names.isin(list(notes))
    samples = _draw(is_marked, _MAX_SAMPLES)
    in_use = adata.obs_names[samples].isin(obs.index)
    with_values = np.flatnonzero(in_use)[_draw(is_marked[samples][in_use], _MAX_WITH_VALUES)]
    rows: dict[Axis, np.ndarray] = {"obs": samples, "var": genes}
    names, first = adata.obs_names[samples], run.highlighted()
    own = [Column(name, str(name)) for name in dict.fromkeys([*first, *run.annotations("obs")])]
    results = content.every(Column)
    items = {axis: select(adata, axis=axis, layer=run.state.source) for axis in rows}
    return {
        "obs": {
            "names": names.tolist(),
            "leftOut": np.flatnonzero(~in_use).tolist(),
            "excluded": list(run.options.exclude),
            "notes": {k: ". ".join(notes[n]) for k, n in enumerate(names) if n in notes},
            "columns": [
                _column(items["obs"], each, samples, is_result=each in results)
                for each in [*own, *results]
                if each.axis == "obs" and obs[each.name].notna().any()
            ],
            "color": next(iter(first), run.state.clusters),
            "shape": next(iter(first[1:]), None) if run.is_experiment else None,
        },
        "var": {
            "names": adata.var_names[genes].tolist(),
            "symbols": cells(symbols) if symbols.notna().any() else None,
            "columns": [
                _column(items["var"], each, genes, is_result=True)
                for each in results
                if each.axis == "var"
            ],
            "annotations": _gene_annotations(run, genes[:n_embedded]),
            "nVarying": n_varying,
            "total": adata.n_vars,
        },
        "maps": [_map(items[each.axis], each, rows[each.axis]) for each in content.every(Map)],
        "markers": {
            groupby: {
                str(group): gene_at[best["gene"]].tolist()
                for group, best in frame.groupby("group", observed=True)
            }
            for groupby, frame in markers.items()
        },
        "expression": _expression(run, samples[with_values], genes[:n_embedded])
        | {"samples": with_values.tolist()},
        "isCommand": "loading" in run["report"],
    }


def _draw(is_marked: np.ndarray, most: int) -> np.ndarray:
    """Return all positions or, of too many, the marked ones and a random draw."""
    drawn = np.random.default_rng(0).permutation(len(is_marked))
    marked = drawn[is_marked[drawn]][: most // 10]
    return np.sort(pd.unique(np.r_[marked, drawn])[:most])


def _top_markers(content: Content) -> dict[str, pd.DataFrame]:
    """Keep as many of each group's markers as leave room for other genes."""
    parts = content.every(Markers)
    n_groups = max(1, sum(part.frame["group"].nunique() for part in parts))
    room = _MAX_VALUES // min(content.run.n_samples, _MAX_WITH_VALUES) // n_groups
    n_top = int(np.clip(room, _MIN_MARKERS, _MAX_MARKERS))
    return {part.groupby: part.frame.groupby("group", observed=True).head(n_top) for part in parts}


def _gene_rows(content: Content, markers: dict[str, pd.DataFrame]) -> tuple[np.ndarray, int, int]:
    """Order the page's genes, and count the leading ones that are embedded, and that vary."""
    run = content.run
    adata, names = run.adata, run.adata.var_names
    variance = np.nan_to_num(feature_variances(_samples(run).blocks(keep_sparse=True))[0]).round(12)
    used = adata.var[run.state.genes].to_numpy(bool) if run.state.genes else variance > 0
    asked = [frame["gene"] for frame in markers.values()] + [g.names for g in content.every(Genes)]
    needed = names.isin([name for some in asked for name in some])
    varies = needed | (variance > 0)
    order = np.lexsort((-variance, ~used, ~varies, ~needed))
    room = min(_MAX_GENES, _MAX_VALUES // min(run.n_samples, _MAX_WITH_VALUES), varies.sum())
    n_listed = max(_MAX_GENE_NAMES, (needed | used).sum() if run.state.genes else len(order))
    return order[:n_listed], int(max(room, needed.sum())), int(varies.sum())


def _samples(run: Run) -> Items:
    return select(run.adata, layer=run.state.layer, mask_obs=run.state.samples)


def _expression(run: Run, samples: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
    """Put each value in a byte, between its gene's lowest and highest."""
    values = gene_values(_samples(run).unmasked().keep(samples), genes).T
    low, high = (np.nan_to_num(extreme.reduce(values, axis=1)) for extreme in (np.fmin, np.fmax))
    steps = (values - low[:, None]) / np.where(high > low, high - low, 1)[:, None] * (_MISSING - 1)
    codes = np.nan_to_num(steps.round(), nan=_MISSING).astype(np.uint8, order="C")
    reads = None
    if run.state.kind == "counts":
        counts = select(run.adata, layer=run.state.source).keep(samples)
        reads = _numbers(np.nansum(gene_values(counts, genes), axis=0).round())
    return {
        "isLog": run.state.is_log,
        "reads": reads,
        "low": _numbers(low, 4),
        "high": _numbers(high, 4),
        "codes": base64.b64encode(codes.tobytes()).decode(),
    }


def _column(items: Items, column: Column, rows: np.ndarray, *, is_result: bool) -> dict[str, Any]:
    values = items.column(column.name)
    about = {"name": str(column.name), "title": column.title, "isResult": is_result}
    if values.dtype.kind in "fiu" and (
        (is_result and values.dtype.kind == "f") or column_kind(values) != "classes"
    ):
        return about | {"values": cells(values.iloc[rows])}
    labels = as_labels(values)
    colors = get.colors(items.adata, column.name, axis=column.axis).set_index("group")["color"]
    words = {"True": "yes", "False": "no"} if values.dtype.kind == "b" else {}
    return about | {
        "values": [None if code < 0 else code for code in labels.codes[rows].tolist()],
        "levels": [words.get(level, level) for level in labels.categories],
        "colors": colors[labels.categories].tolist(),
    }


def _gene_annotations(run: Run, genes: np.ndarray) -> list[dict[str, Any]]:
    """Keep the few columns that read as words, such as a description, and no coordinates."""
    kept = []
    for name in run.annotations("var"):
        column = run.adata.var[name].iloc[genes]
        if column.dtype.kind != "O" or re.search("(?i)symbol|^(gene|feature)_name$", name):
            continue
        text = column.dropna().head(1000).astype(str)
        is_words = text.str.contains(r"[^\W\d_]{4}") & (text.str.len() <= _MAX_TEXT)
        if len(text) and is_words.mean() > 0.8:
            kept.append({"title": str(name), "values": cells(column)})
    return kept[:_MAX_GENE_ANNOTATIONS]


def _outline(coords: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return the corners of a group, without the strays that would stretch it across the map."""
    away = np.linalg.norm(coords[group] - np.median(coords[group], axis=0), axis=1)
    core = group[away <= _STRAY * np.quantile(away, 0.75)]
    return core[hull_corners(coords[core])]


def _map(items: Items, view: Map, rows: np.ndarray) -> dict[str, Any]:
    adata = items.adata
    dimensions = items.array(view.basis)[rows, : len(view.axes) or 2]
    coords, names = dimensions[:, :2], items.names[rows]
    outlines, edges = [], []
    if view.outline:
        codes = np.where(np.isfinite(coords[:, 0]), items.labels(view.outline).codes[rows], -1)
        outlines = [_outline(coords, group).tolist() for group in members(codes).values()]
    if view.edges is not None:
        ends = (names.get_indexer(view.edges[end]).tolist() for end in ("source", "target"))
        edges = list(zip(*ends, view.edges["support"].fillna(1).round(2).tolist(), strict=True))
    on_map = np.flatnonzero(np.isfinite(coords[:, 0]))
    caption = view.caption
    if view.axis == "obs" and len(rows) < adata.n_obs:
        caption += (
            f" Of {adata.n_obs:,} samples, the explorer holds {len(rows):,}: flagged ones, and a "
            "random draw of the rest. The figures and samples.tsv have them all."
        )
    return {
        "basis": view.basis,
        "title": view.title,
        "caption": caption,
        "caveat": get.map_caveat(adata, view.basis),
        "axis": view.axis,
        "axes": list(view.axes),
        "color": view.color,
        "rows": on_map.tolist(),
        "dimensions": base64.b64encode(dimensions[on_map].T.astype("<f4").tobytes()).decode(),
        "outline": view.outline,
        "outlines": outlines,
        "edges": edges,
    }


def _numbers(values: Any, digits: int = 6) -> list[float | None]:
    """Round fractions to significant digits, with ``None`` for what JSON cannot hold."""
    values = np.asarray(values, dtype=float)
    sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    places = np.maximum(digits - 1 - np.floor(np.log10(np.where(sizes > 0, sizes, 1))), 0)
    scales = 10 ** np.minimum(places, _MAX_EXACT_POWER)
    rounded = np.round(values * scales) / scales
    tiny = places > _MAX_EXACT_POWER
    rounded[tiny] = [float(f"{value:.{digits}g}") for value in values[tiny]]
    return np.where(np.isfinite(values), rounded.astype(object), np.array(None)).tolist()


def cells(column: pd.Series) -> list[Any]:
    """Return a column as numbers, flags or text, with ``None`` for missing values."""
    if column.dtype.kind == "f":
        return _numbers(column.to_numpy(float, na_value=np.nan))
    as_cell = {"b": bool, "i": int, "u": int}.get(column.dtype.kind, str)
    return [
        None if is_missing else as_cell(value)
        for value, is_missing in zip(column, column.isna(), strict=True)
    ]
