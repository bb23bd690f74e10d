"""The options of the standard analysis.

A field of `Options` is all that an option needs: `analyze` takes its signature and docstring from
here, and ``exprmap run`` its flags. The command line imports this file to start, so keep it light.
"""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from exprmap._utils.checks import number, one_of, whole_number

MIN_GENES = 3
_TRANSFORMS = ("auto", "none", "log2", "cpm")
_SELECTIONS = ("variable", "expressed", "changing", "differential", "all")
# The papers' settings, which replace the defaults and no option that is given.
_WORKFLOWS: dict[str, dict[str, Any]] = {
    "jia2018": {"select": "differential"},
    "taskesen2016": {"select": "expressed", "center": True, "n_restarts": 1000},
    "seltag": {"select": "changing", "grid": (6, 5)},
}


def _option(
    default: Any,
    text: str,
    check: Callable[[str, Any], Any] | None = None,
    *,
    choices: Sequence[str] = (),
    **command_line: Any,
) -> Any:
    """Declare an option. ``check(name, value)`` returns the value to use, unless that is ``None``.

    For the command line, ``flag``, ``metavar`` and ``type`` replace the obvious ones.
    """
    if choices:
        check, command_line["metavar"] = partial(one_of, choices=choices), "|".join(choices)
    return field(default=default, metadata={"help": text, "check": check, **command_line})


def _names(name: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    if not all(isinstance(each, str) for each in names):
        raise ValueError(f"`{name}` must be a name or a list of names, not {value!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _contrasts(name: str, value: Any) -> tuple[tuple[str, ...], ...]:
    value = value.values() if isinstance(value, dict) else value
    given = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    if given and isinstance(given[0], str) and "," not in given[0] and len(given) == 3:
        given = [given]
    rows = [next(csv.reader([each])) if isinstance(each, str) else each for each in given]
    if any(not hasattr(row, "__len__") or len(row) != 3 for row in rows):
        raise ValueError(
            f"`{name}` takes a column, a level and its reference, such as treatment,drug,control. "
            "Put double quotes around a name that has a comma."
        )
    return tuple(tuple(str(text).strip() for text in row) for row in rows)


def _organism(name: str, value: Any) -> str:
    from exprmap._lookup.gene_tables import ORGANISMS

    return one_of(name, value, ("auto", *ORGANISMS, "none"))


def _gene_sets(name: str, value: Any) -> str:
    from exprmap._lookup.gene_tables import COLLECTIONS

    if isinstance(value, str) and value in COLLECTIONS:
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"`{name}` must be the path of a file, not a {type(value).__name__}.")
    if not (path := Path(value).expanduser()).is_file():
        raise FileNotFoundError(
            f"There is no file '{value}' for `{name}`. Bundled are {', '.join(COLLECTIONS)}."
        )
    from exprmap.io.internal import read_gene_sets

    # A wrong file should be refused before the long work.
    read_gene_sets(path)
    return str(path.absolute())


def _metric(name: str, value: Any) -> str:
    from exprmap.core.neighbors.distances import METRICS

    return one_of(name, value, METRICS)


def _grid(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, str) or len(value) != 2:
        raise ValueError(f"`{name}` must be rows and columns, such as (3, 2), not {value!r}.")
    return tuple(whole_number(name, side) for side in value)


@dataclass(frozen=True)
class Options:
    """The options. Once checked, one that takes several names holds a sequence, maybe empty."""

    label: Sequence[str] = _option(
        (),
        "The sample annotation that the experiment is about, or several; the first leads.",
        _names,
        metavar="COLUMN",
    )
    _: KW_ONLY
    workflow: str | None = _option(
        None,
        "A published method to run with its paper's settings, and to lead the report with.",
        choices=tuple(_WORKFLOWS),
    )
    design: str | None = _option(
        None,
        "The model, such as '~ batch + genotype * treatment'. By default it is read from the "
        "sheet. Without a label, its last term is tested.",
        metavar="FORMULA",
    )
    unit: str | None = _option(
        None,
        "The annotation, such as the patient, whose samples count as one replicate.",
        metavar="COLUMN",
    )
    block: str | None = _option(
        None,
        "The annotation, such as the donor, within which samples are compared. "
        "By default it is read from the sheet, and none uses no blocks.",
        metavar="COLUMN",
    )
    contrast: Sequence[Any] = _option(
        (),
        "The annotation, level and reference to compare gene by gene, or several such. "
        "By default each level of a label is compared with its control.",
        _contrasts,
        metavar="COLUMN,LEVEL,REFERENCE",
        type=Sequence[str],
    )
    within: str | None = _option(
        None,
        "The annotation at each of whose levels the contrasts are taken, with their differences.",
        metavar="COLUMN",
    )
    batch: str | None = _option(
        None,
        "The annotation whose effect is removed from the values. Of several tables, their study.",
        metavar="COLUMN",
    )
    batch_method: str = _option(
        "auto",
        "How it is removed: linear shifts each gene, combat also evens out its spread, and auto "
        "takes combat where the batches differ in spread.",
        choices=("auto", "linear", "combat"),
    )
    time: str | None = _option(
        None, "The annotation with each sample's time, for a time course.", metavar="COLUMN"
    )
    survival: Sequence[str] = _option(
        (),
        "The annotations with each patient's time and event, in that order. By default they are "
        "recognised by their headings.",
        _names,
        metavar="TIME,EVENT",
        type=str | None,
    )
    exclude: Sequence[str] = _option((), "Samples to leave out.", _names, metavar="SAMPLE")
    keep_failed: bool = _option(
        False, "Keep the samples that fail quality control.", lambda _, value: bool(value)
    )
    organism: str = _option(
        "auto",
        "Whose genes these are: human, mouse, rat, zebrafish, fly, worm or yeast. "
        "auto tells it from their ids, and none is for any other organism.",
        _organism,
        metavar="NAME",
    )
    gene_sets: str | None = _option(
        None,
        "The sets for contrasts, markers and gene clusters: hallmark, reactome, go or a GMT file. "
        "By default hallmark, if the genes are of a known animal.",
        _gene_sets,
        metavar="NAME|FILE",
    )
    show: Sequence[str] = _option(
        (),
        "Annotations to put in the report although they look like identifiers or dates.",
        _names,
        metavar="COLUMN",
    )
    layer: str | None = _option(None, "The layer that holds the values.", metavar="NAME")
    kind: str = _option(
        "auto",
        "What the values are, in place of judging them: counts, linear (intensities, TPM or "
        "ratios), log, or cycles (of qPCR, where less is more).",
        choices=("auto", "counts", "linear", "log", "cycles"),
    )
    transform: str = _option(
        "auto",
        "How values reach a log scale: auto judges their kind and normalises them, cpm takes "
        "log2(CPM + 1), log2 takes log2(x + 1), and none leaves them.",
        choices=_TRANSFORMS,
    )
    size_factors: str | None = _option(
        None,
        "The annotation with size factors for counts, such as DESeq2's. "
        "By default they are estimated.",
        metavar="COLUMN",
    )
    select: str = _option(
        "variable",
        "How genes are chosen: variable, expressed (as Taskesen and Reinders do), changing "
        "(Tamayo), differential (Jia; the only choice that uses the label) or all.",
        choices=_SELECTIONS,
    )
    n_genes: int | None = _option(
        None,
        "The number of variable genes (2,000 by default) or of differential ones (200).",
        partial(whole_number, minimum=MIN_GENES),
    )
    max_p: float | None = _option(
        None, "The highest p-value of a differential gene.", partial(number, minimum=0, maximum=1)
    )
    center: bool = _option(False, "Subtract each gene's mean.", lambda _, value: bool(value))
    metric: str = _option("pearson", "The distance for mini-groups.", _metric, metavar="NAME")
    perplexity: float | None = _option(
        None, "The perplexity of the t-SNE map; min(30, (n - 1) / 3) by default.", number
    )
    n_restarts: int | None = _option(
        None,
        "The t-SNE runs of which the best is kept: 16 by default, fewer on large data.",
        whole_number,
        flag="--restarts",
    )
    n_gene_clusters: int | None = _option(
        None,
        "The number of gene clusters. By default it is found.",
        whole_number,
        flag="--gene-clusters",
    )
    grid: Sequence[int] | None = _option(
        None,
        "The rows and columns of the gene SOM; by default they follow the number of genes.",
        _grid,
        metavar="ROWSxCOLS",
        type=str,
    )
    rng: Any = _option(0, "The random seed.", flag="--seed", type=int)  # noqa: RUF009
    n_jobs: int | None = _option(None, "Number of threads; all cores by default.", flag="--jobs")

    def checked(self) -> Options:
        """Return the options in their usual form, or refuse those that are wrong or idle."""
        values = {}
        for option in fields(self):
            value, check = getattr(self, option.name), option.metadata["check"]
            value = () if value is None and option.default == () else value
            if check and (value is not None or option.default is not None):
                values[option.name] = check(option.name, value)
        # What a contrast names is a label, and so has its place in the design and its own verdict.
        compared = [*values["label"], *(row[0] for row in values["contrast"])]
        if self.within and not compared:
            raise ValueError("`within` needs something to compare. Name a `label` or a `contrast`.")
        values["label"] = _names("label", [*compared, *filter(None, [self.within])])
        papers = dict(_WORKFLOWS.get(self.workflow or "", {}))
        # Jia's choice of genes needs a label, and the others know no number of genes.
        if not (
            values["label"] or self.design if self.workflow == "jia2018" else self.n_genes is None
        ):
            papers.pop("select", None)
        values |= {k: v for k, v in papers.items() if getattr(self, k) == getattr(Options, k)}
        return replace(self, **values)._consistent()

    def _consistent(self) -> Options:
        if self.select == "differential" and not (self.label or self.design):
            raise ValueError(
                "Differential genes are chosen by a label. Name its column with `label`."
            )
        if self.kind != "auto" and self.transform != "auto":
            raise ValueError("`kind` chooses the transform. Give only one of it and `transform`.")
        if self.max_p is not None and self.select != "differential":
            raise ValueError("`max_p` applies only where `select` is 'differential'.")
        if self.n_genes is not None and self.select not in ("variable", "differential"):
            raise ValueError(
                "`n_genes` applies only where `select` is 'variable' or 'differential'."
            )
        return self


def flags() -> dict[str, str]:
    """Map each option to its name on the command line."""
    return {
        option.name: option.metadata.get("flag", f"--{option.name.replace('_', '-')}")
        for option in fields(Options)
    }


def call_text(function: str, /, *arguments: str, **options: Any) -> str:
    """Write a call from ``arguments``, which are code, and ``options`` other than ``None``."""
    given = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*arguments, *given])})"
