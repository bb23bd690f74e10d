"""What every tool does before its own work, and the help on the arguments that tools share."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np

from exprmap._axis.scale_check import refuse_unnormalized
from exprmap._provenance.traits import Call, Traits, running
from exprmap._utils.checks import whole_number
from exprmap._utils.context import setting
from exprmap._utils.parallel import default_jobs, serial_blas
from exprmap._utils.sharing import values_unchanged

Function = TypeVar("Function", bound=Callable[..., Any])
Rng: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"

# A seed below this fits h5ad, scikit-learn and an R integer.
_SEED_LIMIT = 2**31
_MAX_VALUES_IN_CALL = 20

_ARGUMENTS = {
    "adata": "Samples x genes.",
    "axis": (
        '``"obs"`` analyses the samples and ``"var"`` the genes. This page calls whichever are\n'
        'analysed the "items".'
    ),
    "layer": 'The layer that holds the values. ``"X"`` names the main matrix.',
    "use_rep": "An array of ``obsm`` (``varm`` for genes) to use in place of expression values.",
    "mask_obs": "The samples to use: a boolean array, or the name of a column of ``obs``.",
    "mask_var": "The genes to use: a boolean array, or the name of a column of ``var``.",
    "key_added": "The name under which the results are stored, in place of the default.",
    "rng": "A seed or a random generator. The result does not depend on ``n_jobs``.",
    "n_jobs": "The number of threads; all cores by default.",
    "copy": "Return a copy with the results, and leave ``adata`` as it is.",
    "metric": "One of the 13 distances of :func:`exprmap.metrics.distances`.",
    "scale": 'How each sample or gene is scaled first: ``"none"``, ``"zscore"`` or ``"minmax"``.',
    "basis": 'The name of a map, such as ``"tsne"`` for ``obsm["X_tsne"]``.',
    "n_iter": "The number of iterations of each t-SNE run, including the early exaggeration.",
    "select_by": (
        'The score that chooses the map: ``"a_value"`` (the default), ``"intruders"``,\n'
        '``"neighbor_recall"`` or ``"trustworthiness"`` (the default without groups).'
    ),
    "block": (
        "The columns within which labels are compared, such as the donor or batch. A column\n"
        "whose levels each have one label, such as the patient, counts as the unit of\n"
        'replication. By default they come from the design, and ``"none"`` uses none.'
    ),
    "reuse": "The name of an earlier result, whose maps are scored again without rerunning t-SNE.",
    "key": "The name of the stored result, where there are several.",
    "ax": "The axes to draw on; a new figure by default.",
}


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(**traits: Any) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **traits: Any) -> Any:
    """Declare a tool, with any of the fields of ``Traits``.

    Its numbers become independent of BLAS threads, its call is recorded with its result, and its
    shared documentation is filled in.
    """
    if function is None:
        return partial(tool, **traits)  # type: ignore[call-overload]
    declared = Traits(**traits)
    judges = (
        function.__module__.startswith("exprmap.tl.")
        and "layer" in inspect.signature(function).parameters
        and not declared.any_values
    )

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        check = refuse_unnormalized if judges and kwargs.get("layer") is None else None
        with (
            setting(running, Call(declared, _call_text(function, args, kwargs), check)),
            default_jobs(kwargs.get("n_jobs")),
            serial_blas,
            values_unchanged(),
        ):
            return function(*args, **kwargs)

    run.traits = declared  # type: ignore[attr-defined]
    return documented(run)


def documented(function: Function) -> Function:
    """Replace each docstring line such as ``{layer}`` with that argument's entry."""

    def entry(line: re.Match[str]) -> str:
        indent, name = line.groups()
        return f"{indent}{name}\n{textwrap.indent(_ARGUMENTS[name], indent + '    ')}"

    function.__doc__ = re.sub(r"(?m)^( *)\{(\w+)\}$", entry, function.__doc__ or "")
    return function


def _call_text(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Write a call as code, with ``...`` for arrays, objects and the user's own folders."""
    parameters = inspect.signature(function).parameters
    given = dict(zip(parameters, args, strict=False)) | kwargs
    words = ["adata"]
    for name, parameter in list(parameters.items())[1:]:
        if name in given and name not in ("copy", "n_jobs"):
            value = given[name].item() if isinstance(given[name], np.generic) else given[name]
            text = repr(value) if _is_plain(value) else "..."
            if text != repr(parameter.default):
                words.append(f"{name}={text}")
    family = function.__module__.removeprefix("exprmap.").partition(".")[0]
    return f"em.{family}.{function.__name__}({', '.join(words)})"


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= _MAX_VALUES_IN_CALL and all(map(_is_plain, value))
    if isinstance(value, str):
        return not Path(value).is_absolute()
    return value is None or type(value) in (bool, int, float)


def seed_from(rng: Rng) -> int:
    """Turn ``rng`` into the seed that is stored; passing that seed repeats the result."""
    if rng is not None and not isinstance(rng, np.random.Generator | np.random.SeedSequence):
        rng = whole_number("rng", rng, minimum=0)
    if isinstance(rng, Integral) and int(rng) < _SEED_LIMIT:
        return int(rng)
    return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
