"""The cohorts and gene sets that ship with the package."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._lookup.gene_tables import COLLECTIONS, ORGANISMS, bundled_sets
from exprmap._utils.checks import one_of

_FOLDER = Path(__file__).parent / "files"


def leukemia() -> AnnData:
    """Load 128 acute lymphoblastic leukaemias, on their 3,000 most variable probes.

    The values are log2 intensities (RMA) from Affymetrix HG-U95Av2 arrays, published by
    Chiaretti et al. 2004, *Blood* 103(7). They come from Bioconductor's ``ALL`` package, under
    the Artistic License 2.0.

    Returns
    -------
    AnnData
        Samples x probes. ``obs`` holds the study's ``lineage`` (B or T), ``stage``, ``subtype``
        (the molecular lesion), ``sex``, ``age`` and ``remission``.

    See Also
    --------
    exprmap.datasets.tissues : A bundled set of seven tissues.
    exprmap.datasets.geo : Download a study from GEO.
    """
    return _load("leukemia")


def tissues() -> AnnData:
    """Load 189 samples of seven human tissues, on 500 genes.

    The values are log2 microarray intensities. Four samples are exact copies of others, as in
    the source: ``tissue_gene_expression`` in the R package ``dslabs``, by Irizarry and Gill,
    under the Artistic License 2.0.

    Returns
    -------
    AnnData
        Samples x genes, with ``obs["tissue"]``. Genes are named by symbol.

    See Also
    --------
    exprmap.datasets.leukemia : A bundled cohort of leukaemias.
    exprmap.datasets.geo : Download a study from GEO.
    """
    return _load("tissues")


def gene_sets(name: str, organism: str = "human") -> pd.DataFrame:
    """Load a collection of gene sets from MSigDB 7.5.1, which is under CC BY 4.0.

    The sets are human. For other organisms they hold the orthologues on which at least three
    databases agree, from babelgene 22.9.

    Parameters
    ----------
    name
        ``"hallmark"`` (50 sets), ``"reactome"`` (1,615 pathways) or ``"go"`` (7,658 biological
        processes of the Gene Ontology).
    organism
        ``"human"``, ``"mouse"``, ``"rat"``, ``"zebrafish"``, ``"fly"``, ``"worm"`` or ``"yeast"``.

    Returns
    -------
    DataFrame
        A row for each member of a set: ``source`` is the set, and ``target`` the gene's symbol.

    See Also
    --------
    exprmap.tl.enrichment : Test groups for labels or gene sets.
    exprmap.io.read_gmt : Read gene sets from a file.
    """
    name, organism = one_of("name", name, COLLECTIONS), one_of("organism", organism, ORGANISMS)
    return bundled_sets(name, organism).copy()


def _load(name: str) -> AnnData:
    values = pd.read_table(_FOLDER / f"{name}.tsv.gz", index_col=0)
    obs = pd.read_table(_FOLDER / f"{name}_samples.tsv", dtype={"sample": str}, index_col=0)
    labels = obs.columns.difference(obs.select_dtypes("number").columns)
    return AnnData(
        np.array(values.to_numpy().T, order="C"),
        obs=obs.astype(dict.fromkeys(labels, "category")).rename_axis(None).loc[values.columns],
        var=pd.DataFrame(index=values.index.rename(None)),
    )
