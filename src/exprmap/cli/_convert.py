"""The ``convert`` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import exprmap as em
from exprmap._utils.messages import inform
from exprmap.cli._arguments import Data, check_outputs, inputs_of, with_shared_options


@with_shared_options
def convert(
    data: Data,
    output: Annotated[
        Path,
        Argument(
            metavar="OUT", help="The file to write: .h5ad, .tsv, .csv, .gct, .seltag or .rds."
        ),
    ],
    format: Annotated[
        str | None,
        Option(metavar="h5ad|table|gct|seltag|r", help="The format. [default: by OUT's suffix]"),
    ] = None,
    collapse: Annotated[
        str | None,
        Option(
            metavar="max_mean|max_variance|mean|median|sum",
            help="Collapse probes to gene symbols, in this way.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Convert expression data, with its annotation, to another format."""
    from exprmap.io.internal import output_format

    lazy = output_format(output, format) == "h5ad" and collapse is None
    check_outputs([output], inputs_of(data, reading), force)
    adata = em.datasets.load(data, **reading, lazy=lazy)
    if collapse is not None:
        adata = em.pp.collapse_probes(adata, method=collapse)  # type: ignore[arg-type]
    em.write(adata, output, format=format)  # type: ignore[arg-type]
    inform(f"Wrote '{output}'.")
