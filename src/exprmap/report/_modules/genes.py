"""What the genes are: their organism, their symbols, and where those come from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from exprmap import pp
from exprmap._axis import stored_params
from exprmap._lookup.symbols import gene_symbols
from exprmap._utils.messages import counted
from exprmap.report._parts import Finding, Module
from exprmap.report._run import Run

_ID_TYPES = {
    "ensembl": "Ensembl ids",
    "entrez": "Entrez ids",
    "uniprot": "UniProt ids",
    "symbol": "symbols",
}


def _params(run: Run) -> Mapping[str, Any]:
    return stored_params(run.adata, "annotate_genes")


def _steps(run: Run) -> None:
    # The user's own call stands, with any symbols that were corrected since.
    asked = run.options.organism
    if not _params(run) or asked not in ("auto", _params(run).get("organism")):
        run.require(
            "annotate_genes", pp.annotate_genes, organism=None if asked == "auto" else asked
        )


def _findings(run: Run) -> Iterator[Finding]:
    used, n_named = _params(run), int(gene_symbols(run.adata).notna().sum())
    if used.get("id_type"):
        headline = (
            f"The genes were read as {used['organism']}, by their {_ID_TYPES[used['id_type']]}."
        )
        detail = f"{n_named:,} of {counted(run.adata.n_vars, 'gene')} have a symbol."
        advice = ""
        if used.get("rival"):
            advice = f"They fit {used['rival']} about as well. Set `organism` to decide."
        elif used["id_type"] == "symbol" and run.options.organism == "auto":
            advice = "Related species share their symbols. If this is another, set `organism`."
        yield Finding("genes", "info", headline, detail, advice=advice, question="quality")
    elif used and not n_named:
        advice = (
            "To see gene names, read a GTF file, or a sheet with a column 'symbol', with `genes`."
        )
        if not run.options.gene_sets:
            advice += " To name processes, pass a GMT file as `gene_sets`."
        yield Finding("genes", "info", "The genes' names were not recognised.", advice=advice)


def _methods(run: Run) -> Iterator[str]:
    if (used := _params(run)).get("source"):
        yield (
            f"Genes were annotated as {used['organism']} by their {_ID_TYPES[used['id_type']]}, "
            f"from {used['source']}."
        )


MODULE = Module(question="genes", steps=_steps, findings=_findings, methods=_methods)
