"""The transforms that bring values to a comparable scale."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Items, Mask, make_writable, select, tool
from exprmap._axis.results import store_values, target_layer
from exprmap._axis.scale_check import judgement_of
from exprmap._provenance import log_steps
from exprmap._utils.blocks import Blocks
from exprmap._utils.checks import number, one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.core.preprocess import normalizing
from exprmap.core.preprocess.normalizing import logged
from exprmap.core.preprocess.sample_summary import sample_summary
from exprmap.core.preprocess.scaling import column_means
from exprmap.core.preprocess.value_kinds import (
    KINDS,
    ValueKind,
    lowest_value,
    value_kind,
    without_codes,
)


@tool
def normalize(
    adata: AnnData,
    *,
    kind: Literal["auto", "counts", "linear", "log", "cycles"] = "auto",
    size_factors: str | None = None,
    missing: Literal["auto", "none"] | float = "auto",
    equalize: bool | None = None,
    reference: Mask = None,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Recognise what kind of values the table holds, and bring them to a comparable log2 scale.

    Run this before any map or clustering. Counts are divided by size factors (DESeq2's median of
    ratios, or trimmed totals where the samples share few genes) and logged with a pseudocount that
    damps low counts. Intensities, ratios, TPM and FPKM are logged. Other values stay as they are.
    Sparse counts stay sparse.

    Parameters
    ----------
    {adata}
    kind
        ``"counts"``, ``"linear"`` or ``"log"``, in place of judging the values. ``"cycles"`` turns
        qPCR cycles into ``40 - x``, so that a higher value means more RNA.
    size_factors
        Your own factors: a column of ``obs``, such as DESeq2's size factors or edgeR's effective
        library sizes, or a layer with a factor for each value. They are not logged.
    missing
        The number that stands for a missing value, and becomes NaN. ``"auto"`` recognises codes
        such as -999, and zeros far below all measurements; ``"none"`` takes every number as it is.
    equalize
        Shift each sample's log values to a common median level. By default this is done to
        intensities and qPCR cycles if such shifts are the largest difference between the samples.
    reference
        The samples that set the scale, as a boolean array or a column of ``obs``; all by default.
        The others are brought to that scale, and change no other sample's values.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``. Counts also get
        ``obs["size_factor"]``. ``uns["normalize"]["params"]`` holds the ``kind``, the ``reason``
        for it, the constants used, and a ``description`` in words.

    See Also
    --------
    exprmap.pp.log2 : Take logarithms, and do nothing else.
    exprmap.pp.remove_batch : Remove a known batch effect.
    exprmap.tl.sample_qc : Check the quality of each sample.

    References
    ----------
    Anders S, Huber W (2010). Differential expression analysis for sequence count data. *Genome
    Biology* 11, R106.

    Love MI, Huber W, Anders S (2014). Moderated estimation of fold change and dispersion for
    RNA-seq data with DESeq2. *Genome Biology* 15, 550.

    Examples
    --------
    The bundled values are logarithms already, so the example first undoes that.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.X = 2**adata.X
    >>> em.pp.normalize(adata)
    >>> adata.uns["normalize"]["params"]["kind"]
    'linear'
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    one_of("kind", kind, ("auto", *KINDS))
    in_reference = np.isin(items.rows, select(adata, mask_obs=reference).rows)
    factors = None if size_factors is None else _given_factors(items, size_factors)

    x = items.blocks(keep_sparse=True)
    codes, part = _given_codes(missing), x.part(in_reference)
    judgement = judgement_of(items, without_codes(part, codes or ()), kind)
    judged = value_kind(part, judgement if codes is None else replace(judgement, codes=codes))
    was_logged = kind == "auto" and bool(log_steps(items.history)) and judged.kind == "log"
    if was_logged and target == items.layer and not (equalize or judged.codes):
        inform("The values are normalised already, and stay as they are.")
        return make_writable(adata, copy) if copy else None
    chosen = (
        "counts" if factors is not None and kind == "auto" and judged.is_linear else judged.kind
    )
    x = without_codes(x, judged.codes)
    if not in_reference.all():
        judged = replace(judged, lowest=lowest_value(x))
    if chosen == "counts" and (rows := sample_summary(x).lowest < 0)[in_reference].any():
        raise UnsuitableDataError(f"Counts cannot be negative, as in {listed(items.names[rows])}.")
    result = normalizing.normalize(x, judged, chosen, in_reference, factors)

    description = _description(judged, chosen, result)
    if equalize is None:
        equalize = (
            judged.is_uneven and kind in ("auto", "cycles") and not was_logged and factors is None
        )
    if equalize:
        result = replace(result, values=normalizing.equalized(result.values, in_reference))
        description = description.replace("not transformed", "not logged again")
        description += " Each sample was shifted to a common median level."
    inform(description)
    odd = items.names[in_reference][judged.other_scale]
    _warn_of_doubts(judged, odd, codes_were_found=missing == "auto")
    if result.size_factors is not None and (empty := np.isnan(result.size_factors)).any():
        warn(f"Samples with no counts at all stay at 0: {listed(items.names[empty])}.")

    has_factors = result.size_factors is not None and size_factors != "size_factor"
    return store_values(
        items,
        result.values,
        target,
        "normalize",
        copy,
        sample_columns={"size_factor": result.size_factors} if has_factors else None,
        summary={"other_scale": list(odd)},
        kind=chosen,
        looked_like=judged.name,
        reason=judged.reason,
        whole=judged.is_whole,
        description=description,
        size_factors=result.size_factor_method,
        pseudocount=result.pseudocount,
        floor=result.floor,
        equalize=bool(equalize),
        missing=list(judged.codes),
    )


def _given_codes(missing: str | float) -> tuple[float, ...] | None:
    if isinstance(missing, str):
        return None if one_of("missing", missing, ("auto", "none")) == "auto" else ()
    code = number("missing", missing)
    return tuple({code, float(np.float32(code))})


def _given_factors(items: Items, name: str) -> np.ndarray:
    """Read factors, and bring library sizes and offsets to a geometric mean of 1."""
    adata = items.adata
    if isinstance(name, str) and name in adata.obs:
        factors = pd.to_numeric(items.column(name), errors="coerce").to_numpy(float, copy=True)
    elif isinstance(name, str) and name in adata.layers:
        factors = select(adata, layer=name).matrix()
    else:
        raise ValueError(
            f"`size_factors` must name a column of obs or a layer, not {name!r}. "
            + suggestion(name, [*adata.obs, *filter(None, adata.layers)])
        )
    if not (valid := (np.isfinite(factors) & (factors > 0)).reshape(len(items), -1).all(1)).all():
        raise ValueError(
            f"`size_factors` must be above 0, unlike those of {listed(items.names[~valid])}."
        )
    # By the median, a failed library's factor does not change the scale of the others.
    return factors if 0.5 < np.median(factors) < 2 else factors / np.exp(np.log(factors).mean(0))


def _description(judged: ValueKind, kind: str, result: normalizing.Normalized) -> str:
    how = "but as asked" if judged.is_overruled or kind != judged.kind else "so"
    start = f"The values looked like {judged.name}, {how} they were"
    if kind == "log":
        return f"{start} not transformed."
    if kind == "cycles":
        return f"{start} turned into {normalizing.LAST_CYCLE} - x, so that more is more."
    steps = []
    if result.size_factor_method:
        steps.append(f"divided by size factors ({result.size_factor_method})")
    if result.floor is not None:
        steps.append(f"floored at {result.floor:g}")
    inner = {None: "x", 1.0: "x + 1"}.get(result.pseudocount) or f"x / {result.pseudocount:g} + 1"
    return f"{start} {' and '.join([*steps, f'transformed to log2({inner})'])}."


def _warn_of_doubts(judged: ValueKind, odd: pd.Index, *, codes_were_found: bool) -> None:
    if judged.rival:
        warn(f"{judged.doubt} If they are, set `kind` to {judged.rival}.")
    if judged.codes and codes_were_found:
        codes = " and ".join(f"{code:g}" for code in judged.codes)
        warn(
            f"{codes} stood apart from all measurements, and was taken to mean a missing value. "
            'If it does not, set `missing` to "none".'
        )
    if len(odd):
        state = "logged" if judged.is_linear else "unlogged, or no samples at all"
        warn(
            f"Unlike the rest, these look {state}: {listed(odd)}. "
            "They cannot be compared with the others: correct them, or leave them out."
        )


@tool
def log2(
    adata: AnnData,
    *,
    pseudocount: float = 1.0,
    floor: float | None = None,
    cpm: bool = False,
    kind: Literal["auto", "counts", "linear"] = "auto",
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Take the logarithm ``log2(x + pseudocount)`` of every value.

    Missing values stay missing. Sparse data stays sparse if zeros stay zeros, as they do by
    default. For RNA-seq counts, prefer :func:`exprmap.pp.normalize`, which also corrects for
    library size.

    Parameters
    ----------
    {adata}
    pseudocount
        Added to every value before the logarithm.
    floor
        Raise lower values to this first. Arrays with negative intensities need it.
    cpm
        Before all else, scale each sample to counts per million.
    kind
        ``"auto"`` refuses values that are plainly logged already; any other value turns that check
        off.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``.

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.

    Examples
    --------
    The bundled values are logarithms already, so the example first undoes that.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.X = 2**adata.X
    >>> em.pp.log2(adata, floor=20)
    >>> print(adata.X.max().round(1))
    14.1
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    pseudocount = number("pseudocount", pseudocount, minimum=0)
    floor = None if floor is None else number("floor", floor)
    x = items.blocks(keep_sparse=True)
    lowest, highest, totals, _ = sample_summary(x)
    one_of("kind", kind, ("auto", "counts", "linear"))
    if kind == "auto" and ((lowest < 0) | (highest > 0)).any():
        _refuse_logged(items, x)
    millions = None
    if cpm:
        if (lowest < 0).any():
            raise ValueError(
                f"`cpm` needs counts, but {listed(items.names[lowest < 0])} go below 0."
            )
        if not totals.all():
            warn(f"Samples with no counts at all stay at 0: {listed(items.names[totals == 0])}.")
        millions = np.where(totals > 0, totals, 1) / 1e6
    lowest = lowest if floor is None else np.maximum(lowest, floor)
    if (undefined := lowest <= -pseudocount).any():
        raise ValueError(
            f"Values go down to {np.nanmin(lowest):g} in {listed(items.names[undefined])}, "
            "which has no logarithm. Set `floor` or raise `pseudocount`; data that is logged "
            "needs neither."
        )
    x = logged(x, millions, floor, 1.0, pseudocount)
    return store_values(
        items, x, target, "log2", copy, pseudocount=pseudocount, floor=floor, cpm=cpm
    )


def _refuse_logged(items: Items, x: Blocks) -> None:
    judged, earlier = judgement_of(items, x), log_steps(items.history)
    if judged.is_plain and not judged.is_linear:
        why = f"have been through pp.{earlier[0].tool}" if earlier else "look logged already"
        raise ValueError(
            f"The values {why}, and a second logarithm would flatten them. "
            'If they are not logged, set `kind` to "linear" or "counts".'
        )


@tool
def center(
    adata: AnnData,
    *,
    reference: Mask = None,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Subtract from each gene its mean over the samples.

    Values then say how far a sample lies above or below the average, so that strongly expressed
    genes no longer make all samples look alike. Sparse data becomes dense.

    Parameters
    ----------
    {adata}
    reference
        The samples whose mean is taken, as a boolean array or a column of ``obs``; all by default.
    {layer}
    key_added
        Write to this layer, and leave the source as it is.
    {copy}

    Returns
    -------
    AnnData or None
        Replaces ``X`` (or ``layer``), or writes ``layers[key_added]``. The means that were
        subtracted go to ``var["center_mean"]``.

    See Also
    --------
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.
    exprmap.pp.remove_batch : Remove a known batch effect.

    Examples
    --------
    Express each gene relative to its mean in liver, and keep the original values.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> is_liver = adata.obs["tissue"] == "liver"
    >>> em.pp.center(adata, reference=is_liver, key_added="centered")
    >>> adata.var["center_mean"].head(3).round(1)
    MAML1     8.6
    LHPP      9.0
    SEPT10    8.1
    Name: center_mean, dtype: float64
    """
    items = select(adata, layer=layer)
    target = target_layer(items, key_added, copy)
    x = items.blocks()
    means = column_means(x.part(select(adata, mask_obs=reference).rows))
    x = x.derived(partial(_centered, means), keep_sparse=False)
    if earlier := [step for step in items.history if step.tool == "center"]:
        means = means + np.nan_to_num(earlier[-1].column(adata, "var", "center_mean"))
    return store_values(items, x, target, "center", copy, {"center_mean": means})


def _centered(means: np.ndarray, rows: np.ndarray, genes: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x - means[genes]
