"""Recognises a table's genes in the bundled annotation, and sorts them into classes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import bdtrc

from exprmap._axis import as_labels, stored_params
from exprmap._lookup.gene_tables import ORGANISMS, gene_column, known_names, rows_by_name, y_symbols
from exprmap._lookup.symbols import found_once, gene_labels, gene_symbols, genes_in

_ID_COLUMN = re.compile(r"ensembl|entrez|uniprot|gene.?id|^(gene|id|orf)$", re.I)
_ENSEMBL = re.compile(r"ENS[A-Z]*G\d{11}|FBgn\d{7}|WBGene\d{8}|^Y[A-P][LR]\d{3}[WC](?:-[A-H])?$")
_ENTREZ = re.compile(r"(?:^|[|(]|/// ?)(\d{1,9})(?=$|[|)]| ?///)")
_UNIPROT = re.compile(r"\b(?:[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2})\b")
# For each kind of id, the surest first: how to find it in a name, and the fields that hold it.
_KINDS: dict[str, tuple[Callable[[str], list[str]], tuple[str, ...]]] = {
    # Yeast's names are often written as YDL179w.
    "ensembl": (
        lambda name: _ENSEMBL.findall(name.upper() if name.startswith("Y") else name),
        ("ensembl", "retired"),
    ),
    "entrez": (_ENTREZ.findall, ("entrez",)),
    "uniprot": (_UNIPROT.findall, ("uniprot",)),
    "symbol": (genes_in, ("symbol", "earlier")),
}
_ACCESSION = r"\d{5}|^$"
_FACTS = ["approved_symbol", "biotype", "chromosome", "length"]
_N_EXAMINED = 1000
_MIN_KNOWN = 5
# The chance that numbers which are no Entrez ids pass for them, or that a tie passes for a win.
_ERROR_RATE = 1e-4

_SYMBOLS_OF_CLASS = {
    "mitochondrial": r"mt[-:].+",
    "ribosomal_rna": r"RNA?(5|5[-.]?8|18|28|45)S.*",
    "ribosomal_protein": r"RP([LS]-?\d+[AXY]?\d?|LP[012]|SA)",
    "haemoglobin": r"HB([ABDEGMQZ]\d?|[AB]-[A-Z\d]+|[AB][AE]\d)",
    "xist": r"XIST",
}


@dataclass(frozen=True)
class Recognized:
    """The organism, the main kind of id, and a row of facts for each gene.

    ``rival`` is another organism that the ids fit about as well.
    """

    organism: str | None
    id_type: str | None
    rival: str | None
    facts: pd.DataFrame


def recognize(adata: AnnData, organism: str = "auto") -> Recognized:
    """Look the genes up by their names, their symbols and any columns of ids."""
    organisms = {"auto": ORGANISMS, "none": ()}.get(organism, (organism,))
    rows, symbols = np.full(adata.n_vars, -1), gene_symbols(adata)
    id_type = rival = None
    for kind, heading, names in _candidates(adata, symbols) if organisms else ():
        some = _examined(names)
        keys = {key for name in some for key in _KINDS[kind][0](name)[:1]}
        if not keys:
            continue
        known = {each: known_names(each, kind, keys) for each in organisms}
        best, *others = sorted(known, key=lambda each: -len(known[each]))
        if others and not known[best] and kind == "ensembl" and min(keys).startswith("ENS"):
            # These are the ids of another animal, whose symbols would pass for human ones.
            break
        is_vouched = "entrez" in heading.lower() if kind == "entrez" else organism != "auto"
        if not (is_vouched or _is_convincing(kind, best, keys, known[best], len(some))):
            continue
        rows[rows < 0] = _look_up(best, kind, compress(names, (rows < 0).tolist()))
        if (rows >= 0).any() and not id_type:
            id_type, organisms = kind, (best,)
            rival = next((each for each in others if _is_tie(known[best], known[each])), None)
        if np.mean(rows >= 0) > 0.9:
            break
    name = organisms[0] if len(organisms) == 1 else None
    facts = _facts(name, rows) if name and id_type else pd.DataFrame(index=symbols.index)
    if "approved_symbol" in facts and symbols.isna().all():
        symbols = _names_as_symbols(_row_names(adata), facts["approved_symbol"])
    facts.insert(0, "symbol", symbols.where(symbols.notna(), facts.get("approved_symbol")))
    return Recognized(name, id_type, rival, facts.dropna(axis=1, how="all"))


def _row_names(adata: AnnData) -> list[str]:
    """Return the genes' names as they were before a reader numbered the repeats."""
    names = adata.var_names.astype(str).tolist()
    originals = _texts(adata.var["original_id"]) if "original_id" in adata.var else names
    return [old or new for old, new in zip(originals, names, strict=True)]


def _texts(column: pd.Series) -> list[str]:
    labels = as_labels(column)
    return np.append(labels.categories, "")[labels.codes].tolist()


def _names_as_symbols(names: list[str], approved: pd.Series) -> pd.Series:
    """Keep the user's spelling where the rows are named by symbol, also of unknown genes."""
    own = pd.Series(names, dtype=object)
    step = 1 + len(own) // _N_EXAMINED
    if (own[::step].str.upper() == approved[::step].astype(str).str.upper()).mean() < 1 / 3:
        return approved
    return own.mask(
        own[approved.isna()].str.contains(_ACCESSION).reindex(own.index, fill_value=False)
    )


def _candidates(adata: AnnData, symbols: pd.Series) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each kind of id with each column that may hold it, and that column's heading."""
    var = adata.var
    columns = {str(var.index.name): _row_names(adata)}
    columns |= {str(name): _texts(var[name]) for name in var if _ID_COLUMN.search(str(name))}
    for kind in _KINDS:
        if kind == "symbol" and symbols.notna().any():
            yield kind, "", symbols.where(symbols.notna(), "").tolist()
        yield from ((kind, heading, names) for heading, names in columns.items())


def _examined(names: Sequence[str]) -> set[str]:
    given = [*filter(None, names)]
    return set(given[:: 1 + len(given) // _N_EXAMINED])


def _is_convincing(kind: str, organism: str, keys: set[str], known: set[str], n_names: int) -> bool:
    """Tell whether the names are ids of this kind and organism, and not alike by chance."""
    if kind == "ensembl":
        return bool(known)
    if len(known) < max(_MIN_KNOWN, n_names / 2):
        return False
    if kind != "entrez":
        return True
    # Most small numbers are some gene's id. Real ids are known more often than their neighbours.
    near = [str(abs(int(key) + step)) for key in keys for step in range(-10, 11) if step]
    also_known = known_names(organism, kind, set(near))
    chance = np.mean([number in also_known for number in near])
    return bool(bdtrc(len(known) - 1, len(keys), chance) < _ERROR_RATE)


def _is_tie(best: set[str], other: set[str]) -> bool:
    """Test the names that only one of two organisms has, as mouse and rat share most symbols."""
    ours, theirs = len(best - other), len(other - best)
    is_close = 2 * len(best & other) > len(best)
    return is_close and bdtrc(ours - 1, ours + theirs, 0.5) > _ERROR_RATE


def _look_up(organism: str, kind: str, names: Iterable[str]) -> list[int]:
    """Return each name's row in the bundled table, or -1."""
    keys_in, fields = _KINDS[kind]
    main, *more = (rows_by_name(organism, field) for field in fields)
    table = more[0] | main if more else main
    any_case = (
        dict(zip(map(str.upper, main), main.values(), strict=True)) if kind == "symbol" else {}
    )

    def by_its_parts(name: str) -> int:
        for key in keys_in(name):
            if (row := table.get(key, any_case.get(key.upper(), -1))) >= 0:
                return row
        return -1

    return [table[name] if name in table else by_its_parts(name) for name in names]


def _facts(organism: str, rows: np.ndarray) -> pd.DataFrame:
    facts = pd.DataFrame(index=range(len(rows)))
    for fact in _FACTS:
        if cells := gene_column(organism, fact.removeprefix("approved_")):
            values = np.array([*cells, ""], object)[rows]
            values[values == ""] = np.nan
            facts[fact] = values.astype(float) if fact == "length" else values
    return facts


@found_once
def gene_facts(adata: AnnData) -> tuple[str | None, pd.DataFrame]:
    """Return the organism, and the facts that ``pp.annotate_genes`` stores, even if it has not."""
    var = adata.var.reset_index(drop=True)
    if params := stored_params(adata, "annotate_genes"):
        organism, facts = params.get("organism"), var
    else:
        found = recognize(adata)
        organism, facts = found.organism, found.facts.assign(**var.filter(_FACTS))
    facts = facts.reindex(columns=_FACTS)
    symbols = facts["approved_symbol"].astype(object)
    return organism, facts.assign(
        approved_symbol=symbols.where(symbols.notna(), gene_labels(adata)),
        length=pd.to_numeric(facts["length"].astype(object), errors="coerce"),
    )


def gene_classes(facts: pd.DataFrame) -> pd.DataFrame:
    """Mark, for the table of ``gene_facts``, the genes whose share tells of a sample's quality.

    The boolean columns are ``mitochondrial``, ``ribosomal_rna``, ``ribosomal_protein``,
    ``haemoglobin``, ``non_coding`` (in none of those), ``xist`` and ``y`` (coding genes of the Y).
    """

    def matches(field: str, pattern: str) -> np.ndarray:
        codes, values = pd.factorize(facts[field])
        test = re.compile(pattern, re.IGNORECASE).fullmatch
        return np.array([*(bool(test(str(value))) for value in values.tolist()), False])[codes]

    # One pass over the symbols, with a group for each class.
    test = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _SYMBOLS_OF_CLASS.items()), re.I)
    named = np.array(
        [hit and hit.lastgroup for hit in map(test.fullmatch, map(str, facts["approved_symbol"]))]
    )
    classes = pd.DataFrame({name: named == name for name in _SYMBOLS_OF_CLASS})
    classes["mitochondrial"] |= matches("chromosome", r"(chr)?MT?|mito.*")
    classes["ribosomal_rna"] |= matches("biotype", r"rRNA.*")
    is_coding = matches("biotype", r"protein.coding.*|(IG|TR)_._gene") | facts["biotype"].isna()
    in_none = ~classes.drop(columns="xist").any(axis=1)
    classes.insert(4, "non_coding", ~is_coding & in_none)
    on_y = matches("chromosome", r"(chr)?Y") & is_coding
    if facts["chromosome"].isna().all():
        # Other mammals, and a few symbols among other names, go by the human and mouse Y genes.
        on_y = facts["approved_symbol"].astype(str).str.upper().isin(y_symbols())
    return classes.assign(y=on_y)
