"""Gene sets: GMT, with one on each line, or a table with a row for each gene of each set."""

from __future__ import annotations

import pandas as pd

from exprmap._utils.messages import listed, warn
from exprmap.io._formats.detect import binary_format, table_rows
from exprmap.io._table.header import headings_of
from exprmap.io._text.lines import TextFile, peek, split_rows, trimmed
from exprmap.io._text.names import clean, words
from exprmap.io._text.numbers import is_number
from exprmap.io._text.source import PathLike, Source, existing_path, format_suffix

_PAIR = ("source", "target")
_EXPECTED = (
    "expected a set's name, a description and genes, separated by tabs. "
    "A table with one gene in each row needs the headings 'source' (the set) and 'target'."
)


def read_gene_sets(path: PathLike) -> pd.DataFrame:
    """Read a table or workbook with the columns ``source`` and ``target``, or else a GMT file."""
    source = Source(existing_path(path))
    if format_suffix(source.path) != ".gmt":
        head, rest = peek(table_rows(source))
        for position, header in enumerate(head):
            if set(_PAIR) <= set(map(words, header.cells)):
                body = [*head[position + 1 :], *rest]
                headings = [words(cell) for cell in headings_of(source, header, body[:200])]
                cells = [row.padded(len(headings)).cells for row in body]
                places = {name: headings.index(name) for name in _PAIR}
                return pd.DataFrame({k: [clean(c[i]) for c in cells] for k, i in places.items()})
        if binary_format(source):
            raise source.error(1, _EXPECTED)
    return read_gmt(path)


def read_gmt(path: PathLike, *, encoding: str | None = None) -> pd.DataFrame:
    """Read gene sets from a GMT file, as MSigDB and Enrichr supply them.

    Parameters
    ----------
    path
        The file, plain or compressed. Each line holds a set's name, a description and its genes,
        separated by tabs.
    encoding
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        One row for each gene of each set: ``source`` is the set and ``target`` the gene.

    See Also
    --------
    exprmap.tl.enrichment : Test groups for labels or gene sets.
    exprmap.datasets.gene_sets : The bundled gene sets.
    """
    source = Source(existing_path(path), encoding=encoding)
    sets: dict[str, dict[str, None]] = {}
    for row in split_rows(source, TextFile(source).filled_lines(), "\t"):
        line, cells = row.line, row.cells
        name = clean(cells[0])
        if name.startswith("#") and len(trimmed(cells)) == 1:
            continue
        if len(cells) < 2 or not name:
            raise source.error(line, _EXPECTED)
        genes = dict.fromkeys(filter(None, map(_gene, cells[2:])))
        if number := next((gene for gene in genes if "." in gene and is_number(gene)), None):
            raise source.error(line, f"'{number}' is no gene. This looks like a table of values.")
        if sets.setdefault(name, genes).keys() != genes.keys():
            raise source.error(line, f"the set '{name}' is defined twice, with different genes.")
    if not any(sets.values()):
        raise source.error(1, f"no set has any genes; {_EXPECTED}")
    if empty := [name for name, genes in sets.items() if not genes]:
        warn(f"{source.at(None)} has sets without genes: {listed(empty)}.")
    pairs = [(name, gene) for name, genes in sets.items() for gene in genes]
    return pd.DataFrame(pairs, columns=["source", "target"])


def _gene(cell: str) -> str:
    """Drop the weight that Enrichr writes after a comma."""
    gene, _, weight = clean(cell).partition(",")
    return gene if not weight or is_number(weight) else clean(cell)
