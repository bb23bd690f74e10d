"""The documentation of arguments that many functions share, written once."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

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


def documented(function: Function) -> Function:
    """Replace each docstring line such as ``{layer}`` with that argument's entry."""

    def entry(line: re.Match[str]) -> str:
        indent, name = line.groups()
        return f"{indent}{name}\n{textwrap.indent(_ARGUMENTS[name], indent + '    ')}"

    function.__doc__ = re.sub(r"(?m)^( *)\{(\w+)\}$", entry, function.__doc__ or "")
    return function
