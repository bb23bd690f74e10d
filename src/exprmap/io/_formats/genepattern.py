"""GenePattern's formats: GCT 1.2 and 1.3, RES with its Affymetrix calls, CLS, and GMT."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted, listed, warn
from exprmap.io._assemble import assemble
from exprmap.io._formats.detect import GCT_VERSION, binary_format, table_rows
from exprmap.io._table.layout import headings_of
from exprmap.io._text.body import check_widths, read_body, typed, typed_frame
from exprmap.io._text.cells import clean, is_number, parse_count, repeated, words
from exprmap.io._text.files import (
    Line,
    PathLike,
    Row,
    Source,
    check_shape,
    delimited_rows,
    existing_path,
    format_suffix,
    peek,
    split_rows,
    trimmed,
    warn_and_keep,
)
from exprmap.io._text.writing import annotation_cells, gene_rows, text_cell, write_rows

_ENSEMBL_GENE = re.compile(r"ENS[A-Z]*G\d")
_PAIR = ("source", "target")
_EXPECTED_SETS = (
    "expected a set's name, a description and genes, separated by tabs. "
    "A table with one gene in each row needs the headings 'source' (the set) and 'target'."
)


def read_gct(source: Source) -> AnnData:
    """Read a GCT file, and hold it to the shape that it declares."""
    rows = delimited_rows(source)
    version = next(rows, Row(1, [""]))
    if not GCT_VERSION.match(version.cells[0]):
        raise source.error(version.line, "a GCT file starts with '#1.2' or '#1.3'.")
    shape = next(rows, Row(version.line + 1, []))
    sizes = " ".join(shape.cells).split()
    if len(sizes) not in (2, 4) or None in map(parse_count, sizes):
        raise source.error(shape.line, "expected the numbers of genes and samples here.")
    n_genes, n_samples, *n_fields = map(int, sizes)
    # Version 1.2 has a description of each gene, and nothing else.
    n_gene_fields, n_sample_fields = n_fields or (int("1.2" in version.cells[0]), 0)
    check_shape(source, shape.line, n_genes + n_sample_fields, n_samples + n_gene_fields)
    if not n_genes or not n_samples:
        raise source.error(shape.line, "the file declares no values.")

    header = next(rows, Row(shape.line + 1, []))
    headings, first = header.headings, 1 + n_gene_fields
    source.check_count(header.line, n_samples, max(len(headings) - first, 0), "sample")
    fields = list(islice(rows, n_sample_fields))
    check_widths(source, fields, len(headings))
    facts = [(row.label, row.cells[first : len(headings)]) for row in fields]
    body = read_body(source, rows, headings, range(first, len(headings)))
    source.check_count(shape.line, n_genes, len(body.ids), "gene")

    var = typed_frame(body.ids, body.annotation)
    # GTEx gives the symbol as the description of an Ensembl id.
    if not n_fields and "Description" in var and _ENSEMBL_GENE.match(body.ids[0]):
        descriptions = var["Description"].dropna().astype(str)
        if descriptions.str.contains(" ").mean() < 0.5:
            var["symbol"] = var["Description"]
    return assemble(source, body.values.T, typed_frame(headings[first:], facts), var)


def write_gct(adata: AnnData, path: Path) -> None:
    """Write GCT 1.3, or the more widely read 1.2 if that can hold all the annotation."""
    var, obs = annotation_cells(adata.var), annotation_cells(adata.obs)
    samples = [text_cell(name) for name in adata.obs_names]
    shape = [str(adata.n_vars), str(adata.n_obs)]
    if not obs and set(var) <= {"Description"}:
        var = var or {"Description": ["na"] * adata.n_vars}
        top = [["#1.2"], shape, ["Name", *var, *samples]]
    else:
        top = [["#1.3"], [*shape, str(len(var)), str(len(obs))], ["id", *var, *samples]]
        top += [[heading, *["na"] * len(var), *cells] for heading, cells in obs.items()]
    write_rows(path, top, gene_rows(adata, var.values(), missing=""))


def read_res(source: Source) -> AnnData:
    """Read a RES file. The calls become the boolean layers ``present`` and ``marginal``."""
    rows = split_rows(source, source.filled_lines(), "\t")
    header = next(rows, Row(1, []))
    headings = [*header.headings, ""]
    names = headings[2::2]
    if not names or not all(names) or any(headings[3::2]):
        raise source.error(header.line, "a RES file has an empty heading after each sample's name.")
    count, facts = next(rows, Row(header.line + 1, [""])), []
    if count.cells[0].strip() == "" or len(trimmed(count.cells)) > 1:
        descriptions = trimmed(count.cells)
        # Writers differ on whether one tab or two come before the first description.
        start = 1 if any(descriptions[1::2]) else 2
        facts = [("description", (descriptions[start::2] + [""] * len(names))[: len(names)])]
        count = next(rows, Row(count.line + 1, [""]))
    n_genes = parse_count(count.cells[0])
    if not n_genes:
        raise source.error(count.line, "expected the number of genes here.")
    check_shape(source, count.line, n_genes, len(names))
    body = read_body(source, rows, headings, range(2, len(headings), 2), id_column=1)
    source.check_count(count.line, n_genes, len(body.ids), "gene")

    var = typed_frame(body.ids, [(headings[0] or "Description", body.text[0])])
    adata = assemble(source, body.values.T, typed_frame(names, facts), var)
    calls = np.array(
        [[cell.strip()[:1] for cell in body.text[i]] for i in range(3, len(headings), 2)]
    )
    adata.layers["present"], adata.layers["marginal"] = calls == "P", calls == "M"
    return adata


def read_cls(source: Source, n_samples: int) -> dict[str, Any]:
    """Return the column ``class``, or the named profiles of a numeric CLS file."""
    lines = list(source.filled_lines())
    if lines[0][1].strip().lower() == "#numeric":
        return _profiles(source, lines[1:], n_samples)
    counts = [parse_count(word) for word in lines[0][1].split()]
    if len(counts) != 3 or None in counts:
        raise source.error(lines[0][0], "a CLS file starts with three numbers, as in '38 2 1'.")
    if len(lines) < 3 or not lines[1][1].lstrip().startswith("#"):
        raise source.error(lines[0][0] + 1, "expected '#' and the class names, then the labels.")
    names = lines[1][1].strip().lstrip("#").split()
    if len(names) != counts[1] or repeated(names):
        problem = f"{counts[1]} classes declared, {len(set(names))} named."
        raise source.error(lines[1][0], problem)
    line, codes = lines[2][0], [word for _, rest in lines[2:] for word in rest.split()]
    source.check_count(line, counts[0], len(codes), "label")
    _check_label_count(source, line, len(codes), n_samples)
    name_of = _class_names(source, line, codes, names)
    return {"class": pd.Categorical([name_of[code] for code in codes], categories=names)}


def _class_names(source: Source, line: int, codes: list[str], names: list[str]) -> dict[str, str]:
    seen = list(dict.fromkeys(codes))
    if set(seen) <= set(names):
        return dict(zip(names, names, strict=True))
    by_number = {str(number): name for number, name in enumerate(names)}
    if set(seen) <= set(by_number):
        if seen != sorted(seen, key=int):
            warn_and_keep(
                f"{source.at(line)}: the labels do not start with 0. Here 0 means '{names[0]}', as "
                f"in GenePattern; GSEA would give that name to the first label, {seen[0]}."
            )
        return by_number
    if len(seen) != len(names):
        raise source.error(line, f"the labels {listed(seen)} do not fit {listed(names)}.")
    return dict(zip(seen, names, strict=True))


def _profiles(source: Source, lines: list[Line], n_samples: int) -> dict[str, Any]:
    if not lines or len(lines) % 2 or not all(name.startswith("#") for _, name in lines[::2]):
        raise source.error(2, "expected pairs of lines: '#' and a name, then the values.")
    profiles = {}
    for (_, name), (line, values) in zip(lines[::2], lines[1::2], strict=True):
        _check_label_count(source, line, len(values.split()), n_samples)
        profiles[name.strip("# \t")] = typed("", values.split())
    return profiles


def _check_label_count(source: Source, line: int, n_labels: int, n_samples: int) -> None:
    if n_labels != n_samples:
        raise source.error(
            line, f"it labels {counted(n_labels, 'sample')}, but the data has {n_samples:,}."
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
            raise source.error(1, _EXPECTED_SETS)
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
    for row in split_rows(source, source.filled_lines(), "\t"):
        line, name = row.line, row.label
        if name.startswith("#") and len(trimmed(row.cells)) == 1:
            continue
        if len(row.cells) < 2 or not name:
            raise source.error(line, _EXPECTED_SETS)
        genes = dict.fromkeys(filter(None, map(_gene, row.cells[2:])))
        if number := next((gene for gene in genes if "." in gene and is_number(gene)), None):
            raise source.error(line, f"'{number}' is no gene. This looks like a table of values.")
        if sets.setdefault(name, genes).keys() != genes.keys():
            raise source.error(line, f"the set '{name}' is defined twice, with different genes.")
    if not any(sets.values()):
        raise source.error(1, f"no set has any genes; {_EXPECTED_SETS}")
    if empty := [name for name, genes in sets.items() if not genes]:
        warn(f"{source.at(None)} has sets without genes: {listed(empty)}.")
    pairs = [(name, gene) for name, genes in sets.items() for gene in genes]
    return pd.DataFrame(pairs, columns=["source", "target"])


def _gene(cell: str) -> str:
    """Drop the weight that Enrichr writes after a comma."""
    gene, _, weight = clean(cell).partition(",")
    return gene if not weight or is_number(weight) else clean(cell)
