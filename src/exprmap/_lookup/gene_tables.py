"""Reads the bundled genes and gene sets, a column at a time. data/build_genes.py makes them."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd

ORGANISMS = ("human", "mouse", "rat", "zebrafish", "fly", "worm", "yeast")
COLLECTIONS = ("hallmark", "reactome", "go")
GENE_RELEASES = dict.fromkeys(ORGANISMS, "Ensembl 114") | {
    "human": "GENCODE 48, HGNC (June 2026) and NCBI Gene (September 2022)",
    "mouse": "GENCODE M37, MGI (June 2026) and Ensembl 100",
    "yeast": "babelgene 22.9",
}
SET_RELEASE, ORTHOLOGUE_RELEASE = "MSigDB 7.5.1", "babelgene 22.9"
_FOLDER = Path(__file__).parents[1] / "datasets/files"


def _text(archive: str, member: str) -> str:
    with ZipFile(_FOLDER / archive) as members:
        return members.read(member).decode() if member in members.namelist() else ""


def gene_column(organism: str, field: str) -> list[str]:
    """Return a field's text for each gene, or no list at all if the organism lacks the field."""
    text = _text("genes.zip", f"{organism}/{field}")
    return text.split("\n") if text else []


def known_names(organism: str, field: str, names: set[str]) -> set[str]:
    """Return those of the names that some gene has in this field."""
    return names.intersection(_text("genes.zip", f"{organism}/{field}").split())


def rows_by_name(organism: str, field: str) -> dict[str, int]:
    """Map each name in a field to the first gene that has it."""
    cells = gene_column(organism, field)
    if field in ("ensembl", "symbol"):
        # These have one name for each gene, which is three times as fast.
        return dict(zip(cells[::-1], range(len(cells))[::-1], strict=True)) | {"": -1}
    return {name: row for row, cell in enumerate(cells) if cell for name in cell.split()}


@cache
def y_symbols() -> frozenset[str]:
    """Return the symbols of the coding genes on the human and mouse Y, in upper case."""
    fields = ("chromosome", "biotype", "symbol")
    return frozenset(
        symbol.upper()
        for organism in ("human", "mouse")
        for place, kind, symbol in zip(*(gene_column(organism, f) for f in fields), strict=True)
        if place == "Y" and kind == "protein_coding"
    )


@cache
def biology_words() -> frozenset[str]:
    """Return the words of three letters or more in the names of the gene sets, in lower case."""
    lines = [line for name in COLLECTIONS for line in _text("gene_sets.zip", name).split("\n")]
    names = " ".join(line.partition(" ")[0] for line in lines)
    return frozenset(re.findall("[a-z]{3,}", names.lower()))


# An analysis asks for one collection several times. Callers must not change the table.
@lru_cache(1)
def bundled_sets(name: str, organism: str) -> pd.DataFrame:
    """Return a collection as ``source`` and ``target``, in the organism's approved symbols."""
    lines = [line.partition(" ") for line in _text("gene_sets.zip", name).split("\n")]
    rows = [np.array(steps.split(), int).cumsum() for _, _, steps in lines]
    sets = np.repeat(np.arange(len(lines)), [len(each) for each in rows])
    pairs = pd.DataFrame({"set": sets, "row": np.concatenate(rows)})
    if organism != "human":
        cells = enumerate(gene_column(organism, "human"))
        links = [(int(human), own) for own, cell in cells if cell for human in cell.split()]
        pairs = pairs.merge(pd.DataFrame(links, columns=["row", "own"]))
        pairs["row"] = pairs.pop("own")
    codes, symbols = pd.factorize(np.array(gene_column(organism, "symbol"), object))
    pairs = pairs.assign(row=codes[pairs["row"]]).drop_duplicates()
    pairs = pairs[(symbols != "")[pairs["row"]]]
    names = np.array([line[0] for line in lines], object)
    return pd.DataFrame({"source": names[pairs["set"]], "target": symbols[pairs["row"]]})
