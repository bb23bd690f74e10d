"""What was read: doubts about the files, what the genes are, and the kind of the values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from exprmap import pp
from exprmap._axis import select, stored_params
from exprmap._axis.scale_check import SETTLED, settle
from exprmap._lookup.symbols import gene_symbols
from exprmap._utils.messages import counted
from exprmap.report._parts import Finding, Method, Module, Parts
from exprmap.report._run import Run, Step

_MAX_SHOWN = 6
_SUMS = {
    "lengthScaledTPM": "Transcripts were summed to genes as counts corrected for length, as by "
    "tximport's lengthScaledTPM.",
    "counts": "Transcripts' counts were summed to genes, without a correction for length.",
}
_ID_TYPES = {
    "ensembl": "Ensembl ids",
    "entrez": "Entrez ids",
    "uniprot": "UniProt ids",
    "symbol": "symbols",
}


def _steps(run: Run) -> None:
    adata, kind = run.adata, run.options.kind
    organism = None if run.options.organism == "auto" else run.options.organism
    # The user's own call stands, with any symbols that were corrected since.
    earlier = stored_params(adata, "annotate_genes")
    if not earlier or organism not in (None, earlier.get("organism")):
        run.require("annotate_genes", pp.annotate_genes, organism=organism)

    # The values are judged once: after the genes are known, and before any tool reads them.
    adata.uns.pop(SETTLED, None)
    items = select(adata, layer=run.state.source, mask_obs=run.state.samples)
    settle(items, kind)
    if kind != "auto":
        word = {items.layer or "X": kind}
        run.steps.append(Step("kind", f"adata.uns[{SETTLED!r}] = {word!r}"))
    # The checks of libraries turn to the counts that are kept beside normalised values.
    if "counts" in adata.layers and items.layer in (None, "logcounts"):
        settle(replace(items, layer="counts"))


def _reading(run: Run) -> Parts:
    source = run["source"] if isinstance(run.adata.uns.get("source"), Mapping) else {}
    warnings, notes = (str(source.get(key, "")).splitlines() for key in ("warnings", "notes"))
    messages = [*warnings, *notes]
    detail = " ".join(messages[:_MAX_SHOWN])
    if "loading" in run["report"]:
        # A command has read the data, and each option of `read` is one of its flags.
        detail = re.sub(r"`(\w+)`", lambda name: "--" + name[1].replace("_", "-"), detail)
    if len(messages) > _MAX_SHOWN:
        detail += f" The data's 'source' entry lists {len(messages) - _MAX_SHOWN} more."
    if warnings:
        yield Finding(
            "reading",
            "warning",
            "Some data was lost or in doubt when the files were read.",
            detail,
            advice="Check the files, and read them again if anything is amiss.",
        )
    elif notes:
        yield Finding("reading", "info", "The files were read whole, with remarks.", detail)
    if source.get("summed_as") in _SUMS:
        yield Method(_SUMS[source["summed_as"]])


def _genes(run: Run) -> Parts:
    used, n_named = stored_params(run.adata, "annotate_genes"), gene_symbols(run.adata).count()
    if used.get("id_type"):
        how = f"as {used['organism']}, by their {_ID_TYPES[used['id_type']]}"
        detail = f"{n_named:,} of {counted(run.adata.n_vars, 'gene')} have a symbol."
        advice = ""
        if used.get("rival"):
            advice = f"They fit {used['rival']} about as well. Set `organism` to decide."
        elif used["id_type"] == "symbol" and run.options.organism == "auto":
            advice = "Related species share their symbols. If this is another, set `organism`."
        yield Finding("genes", "info", f"The genes were read {how}.", detail, advice=advice)
        if used.get("source"):
            yield Method(f"Genes were annotated {how}, from {used['source']}.")
    elif used and not n_named:
        advice = (
            "To see gene names, read a GTF file, or a sheet with a column 'symbol', with `genes`."
        )
        if not run.options.gene_sets:
            advice += " To name processes, pass a GMT file as `gene_sets`."
        headline = "The genes' names were not recognised."
        yield Finding("genes", "info", headline, advice=advice, question="genes")


MODULE = Module(question="quality", steps=_steps, parts=[_genes, _reading])
