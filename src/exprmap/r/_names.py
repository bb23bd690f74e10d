"""What the R package calls Python's functions and arguments, in code, help and messages."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import exprmap

_FAMILIES = {
    "pp": "run",
    "tl": "run",
    "get": "get",
    "pl": "plot",
    "metrics": "calculate",
    "datasets": "dataset",
}
# scater has runTSNE, which a runTsne would be mistaken for.
_STEMS = {
    "tsne": "TsneMap",
    "ssp": "SSP",
    "sgi": "SGI",
    "som": "SOM",
    "dbscan": "DBSCAN",
    "qc": "QC",
}
_OTHERS = {
    "io.read": "readExpression",
    "io.write": "writeExpression",
    "pp.combine": "combineStudies",
    "io.read_gmt": "readGMT",
    "io.read_selection": "readSelection",
    "io.write_selection": "writeSelection",
    "io.write_table": "writeResultTable",
    # scater has a getVarianceExplained and a plotHeatmap.
    "pl.heatmap": "plotGeneHeatmap",
    "get.variance_explained": "getVarianceShares",
    "report.findings": "getFindings",
    "report.analyze": "runAnalysis",
    "report.write": "writeReport",
    "report.save": "saveAnalysis",
}
_ARGUMENTS = {
    "adata": "x",
    "new": "x",
    "layer": "assay.type",
    "use_rep": "dimred",
    "mask_var": "subset_row",
    "mask_obs": "subset_col",
    "key_added": "name",
    "n_jobs": "num.threads",
    "rng": "seed",
}
_WORDS = {
    "None": "NULL",
    "True": "TRUE",
    "False": "FALSE",
    "NaN": "NA",
    "DataFrame": "data.frame",
    "AnnData": "SummarizedExperiment",
    "boolean": "logical",
    "layer": "assay",
    "layers": "assays",
    "obs": "colData",
    "var": "rowData",
    "obsm": "reducedDims",
    "varm": "rowData",
    "obsp": "colPairs",
    "varp": "rowPairs",
    "uns": "metadata",
}
_SLOTS = {
    "obs": "colData(x)${}",
    "var": "rowData(x)${}",
    "obsm": 'reducedDim(x, "{}")',
    "varm": "rowData(x)${}",
    "obsp": 'colPair(x, "{}")',
    "varp": 'rowPair(x, "{}")',
    "uns": "metadata(x)${}",
    "layers": 'assay(x, "{}")',
}
# Users' own text, code in backticks, or any other word.
_TOKEN = re.compile(r"""(?<!\w)'.*?'(?!\w)|(`+)(.+?)\1|\w+(?:\.\w+)*(?:\["\w+"\])*""")


@cache
def functions() -> dict[str, str]:
    """Map each public function, such as ``tl.kmeans``, to its name in R."""
    names = {}
    for family, verb in _FAMILIES.items():
        for name in getattr(exprmap, family).__all__:
            if name.islower():
                names[f"{family}.{name}"] = verb + _camel_case(name)
    return names | _OTHERS


def _camel_case(name: str) -> str:
    return "".join(_STEMS.get(word, word.capitalize()) for word in name.split("_"))


def python_function(name: str) -> Callable[..., Any]:
    """Return the function that a key of ``functions()`` stands for."""
    return pkgutil.resolve_name(f"exprmap.{name}")


def parameters(name: str) -> dict[str, inspect.Parameter]:
    """Return a function's parameters by their R names. R needs neither ``copy`` nor ``ax``."""
    found = inspect.signature(python_function(name)).parameters.values()
    return {
        "..." if each.kind is each.VAR_KEYWORD else _ARGUMENTS.get(each.name, each.name): each
        for each in found
        if each.name not in ("copy", "ax")
    }


def python_arguments(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a call from R under their Python names."""
    names = {r_name: python_name for python_name, r_name in _ARGUMENTS.items()}
    names |= {r_name: parameter.name for r_name, parameter in parameters(name).items()}
    return {names.get(r_name, r_name): value for r_name, value in given.items()}


def in_r_terms(text: str) -> str:
    """Reword a message or docstring for an R user. Text in single quotes stays as it is."""

    def reword(token: re.Match[str]) -> str:
        ticks, code = token.groups()
        return f"`{_code(code)}`" if ticks else _term(token[0])

    return _TOKEN.sub(reword, text)


def _code(code: str) -> str:
    # R's main assay has a name of its own.
    code = code.replace('layer="X"', "layer")
    code = re.sub(r"^(\w+)(?==|$)", lambda name: _ARGUMENTS.get(name[0], name[0]), code)
    code = code.replace('"obs"', '"samples"').replace('"var"', '"genes"')
    code = re.sub(r"=(None|True|False)$", lambda value: f"={_WORDS[value[1]]}", code)
    return {"X": "assay(x)", "NaN": "NaN"}.get(code) or _term(code)


def _term(term: str) -> str:
    name = re.sub(r"^(exprmap|em)\.", "", term)
    # "read" and "write" are functions only with the package's name before them.
    may_be_io = name != term or "_" in name
    if function := functions().get(name) or (may_be_io and _OTHERS.get(f"io.{name}")):
        return f"{function}()"
    slot, *keys = re.split(r"\]?\[|\]$", term.removesuffix("]"))
    if not keys or slot not in ("", *_SLOTS):
        return _WORDS.get(term, term)
    first, *rest = (key.strip('"') if '"' in key else "<name>" for key in keys)
    if slot == "obsm":
        # Only maps are reduced dimensions; other arrays are matrix columns.
        slot, first = ("obsm", first[2:]) if first.startswith("X_") else ("obs", first)
    return "$".join([_SLOTS.get(slot, "{}").format(first), *rest])
