from __future__ import annotations

import pandas as pd
from anndata import AnnData

from exprmap._axis import Results, make_writable, select, tool
from exprmap._axis.results import forget
from exprmap._lookup.gene_ids import recognize
from exprmap._lookup.gene_tables import GENE_RELEASES, ORGANISMS
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, inform, listed, warn


@tool
def annotate_genes(adata: AnnData, organism: str = "auto", *, copy: bool = False) -> AnnData | None:
    """Look up each gene's symbol, biotype, chromosome and length, offline.

    Genes may be named by Ensembl, FlyBase, WormBase, Entrez or UniProt ids, by present or earlier
    symbols, or by an id joined to a symbol. Columns of ``var`` with such ids serve as well.
    No gene is renamed, and columns that ``var`` has already are kept as they are.

    Parameters
    ----------
    {adata}
    organism
        ``"human"``, ``"mouse"``, ``"rat"``, ``"zebrafish"``, ``"fly"``, ``"worm"`` or ``"yeast"``.
        ``"auto"`` recognises the organism from the ids, and ``"none"`` is for any other organism.
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["symbol"]``, ``["approved_symbol"]`` (which differs where the table has an
        earlier name), ``["biotype"]``, ``["chromosome"]`` and ``["length"]`` (the median of the
        transcripts), as far as known. ``uns["annotate_genes"]["params"]`` has the ``organism`` and
        the ``id_type``, unless no gene was recognised.

    See Also
    --------
    exprmap.pp.collapse_probes : Keep one row for each gene.
    exprmap.tl.enrichment : Test groups for labels or gene sets.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.pp.annotate_genes(adata)
    >>> adata.var[["approved_symbol", "biotype", "chromosome"]].head(3)
           approved_symbol         biotype chromosome
    MAML1            MAML1  protein_coding          5
    LHPP              LHPP  protein_coding         10
    SEPT10        SEPTIN10  protein_coding          2
    """
    one_of("organism", organism, ("auto", *ORGANISMS, "none"))
    layer = next(iter(adata.layers), None) if getattr(adata, "X", 0) is None else None
    adata = make_writable(select(adata, layer=layer).adata, copy)
    forget(adata, "annotate_genes")
    found = recognize(adata, organism)
    n_known = int(found.facts.drop(columns="symbol", errors="ignore").notna().any(axis=1).sum())
    results = Results(
        select(adata, layer=layer),
        "annotate_genes",
        "annotate_genes",
        organism=found.organism,
        id_type=found.id_type,
        rival=found.rival,
        source=GENE_RELEASES[found.organism] if found.organism and n_known else None,
    )
    for name, values in found.facts.items():
        if name not in adata.var:
            # Categories in order of appearance spare sorting all the symbols.
            column = values if name == "length" else pd.Categorical.from_codes(*values.factorize())
            results.column(str(name), column, of_features=True)
    results.summary(n_known=n_known)
    results.commit(copy=False)

    examples = listed(adata.var_names, 3)
    if found.rival:
        inform(
            f"The genes were taken for {found.organism}, but may be {found.rival}. Set `organism`."
        )
    elif n_known:
        inform(f"Recognised {n_known:,} of {counted(adata.n_vars, 'gene')} as {found.organism}.")
    elif found.organism:
        warn(f"No {found.organism} gene has a name such as {examples}. Check `organism`.")
    elif organism == "auto":
        inform(f"No bundled gene has a name such as {examples}. Read a sheet or GTF with `genes`.")
    return adata if copy else None
