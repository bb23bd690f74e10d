"""SelTag's data files: typed fields and groups, then ``DATA`` and one gene on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import inform, listed
from exprmap.io._assemble import assemble
from exprmap.io._text.body import Body, frame, labels, read_body, typed
from exprmap.io._text.lines import Line, Row, TextFile, find_separator, split_rows, trimmed
from exprmap.io._text.names import POSITION, clean, made_unique, repeated
from exprmap.io._text.numbers import is_missing, is_number
from exprmap.io._text.source import Source, warn_and_keep
from exprmap.io._text.writing import annotation_cells, gene_rows, text_cell, write_rows

DECLARATION = re.compile(
    r'(?P<name>.*?\S)[\s;,|]+"?(?P<type>IVALUE|FVALUE|WORD|STRING)"?(\s*;.*|[\s;,|]*)',
    re.IGNORECASE,
)
_GROUP = re.compile(r'"?#GROUP\b"?[\s;,|]*(.*)', re.IGNORECASE)
_COMMENT = re.compile(r"\s+;.*")
_PADDING = " \t;,|\xa0"


@dataclass
class _Declarations:
    types: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[Line]] = field(default_factory=dict)
    data_line: int = 0


def is_comment(line: str) -> bool:
    """Tell whether a line of a SelTag file is a comment."""
    return line.lstrip(' "').startswith(";")


def read_seltag(text: TextFile) -> AnnData:
    """Read a data file. FVALUE fields are the samples, unless the user says otherwise."""
    source = text.source
    lines = (line for line in text.filled_lines() if not is_comment(line[1]))
    declared = _read_declarations(source, lines)
    names, types = list(declared.types), list(declared.types.values())
    columns = _sample_columns(source, declared)
    others = sorted(set(range(len(names))) - set(columns))
    id_column = min(others, key=lambda column: types[column] != "WORD", default=None)

    data = list(lines)
    if data and re.fullmatch(r'"?END"?(\s*;\D*|[\s;,|]*)', data[-1][1]):
        data.pop()
    separator = source.sep or find_separator([_COMMENT.sub("", line) for _, line in data[:100]])
    rows = split_rows(source, data, separator)
    if separator != ";":
        rows = (_without_comment(row, types) for row in rows)
    if id_column is None:
        numbered = (Row(row.line, [str(n), *row.cells]) for n, row in enumerate(rows, 1))
        body = read_body(source, numbered, ["", *names], range(1, len(names) + 1))
    else:
        body = read_body(source, rows, names, columns, id_column=id_column)
    if not body.ids:
        raise source.error(declared.data_line, "no genes follow 'DATA'.")

    var = frame(
        body.ids, ((names[i], _field(source, names[i], types[i], body, i)) for i in body.text)
    )
    samples = [names[column] for column in columns]
    obs = frame(samples, _group_masks(source, declared, samples))
    var[POSITION], obs[POSITION] = np.arange(len(var)), columns
    return assemble(
        source,
        body.values.T,
        obs,
        var,
        n_genes=len(var),
        fields=np.array(names, dtype=object),
        field_types=np.array(types, dtype=object),
        sample_fields=np.array(columns),
        name_field="" if id_column is None else names[id_column],
    )


def _without_comment(row: Row, types: list[str]) -> Row:
    """Cut off a comment, which follows the last field. A STRING may hold ';' itself."""
    cells, rest = row.cells[: len(types)], "".join(row.cells[len(types) :]).lstrip()
    if len(cells) == len(types) and types[-1] != "STRING" and ";" in cells[-1]:
        last = _COMMENT.sub("", cells[-1]) if types[-1] == "WORD" else cells[-1].partition(";")[0]
        return Row(row.line, [*cells[:-1], last])
    return Row(row.line, cells) if rest.startswith(";") else row


def _unquoted(text: str) -> str:
    text = text.strip(_PADDING)
    return clean(text[1:-1].replace('""', '"') if re.fullmatch('".*"', text) else text)


def _read_declarations(source: Source, lines: Iterator[Line]) -> _Declarations:
    declared, number = _Declarations(), 1
    members: list[Line] | None = None
    for number, line in lines:
        line = line if DECLARATION.fullmatch(line) else _COMMENT.sub("", line)
        word, keyword = _unquoted(line), _unquoted(line.partition(";")[0]).upper()
        if not word:
            continue
        if members is not None:
            if keyword == "#ENDGROUP":
                members = None
            elif word == "DATA" or _GROUP.match(word):
                raise source.error(number, "the group above lacks its '#ENDGROUP'.")
            else:
                members.append((number, word))
        elif group := _GROUP.match(line.strip()):
            name = _unquoted(group[1])
            if not name or name in declared.groups:
                raise source.error(number, "each group needs a name of its own.")
            members = declared.groups[name] = []
        elif found := DECLARATION.fullmatch(line):
            if (name := _unquoted(found["name"])) in declared.types:
                raise source.error(number, f"the field '{name}' is declared twice.")
            declared.types[name] = found["type"].upper()
        elif keyword == "DATA":
            declared.data_line = number
            return declared
        elif keyword != "END":
            raise source.error(
                number,
                f"'{' '.join(trimmed(line.split()))[:40]}' is no field's name and type (IVALUE, "
                "FVALUE, WORD or STRING). A comment starts with ';', and the genes follow 'DATA'.",
            )
    raise source.error(number, "the file ends before its 'DATA' line.")


def _sample_columns(source: Source, declared: _Declarations) -> list[int]:
    source = source.among(declared.data_line, declared.types, "field")
    chosen = set(source.value_columns) or {
        n for n, kind in declared.types.items() if kind == "FVALUE"
    }
    chosen -= set(source.annotation)
    if not chosen:
        raise source.error(
            declared.data_line, "no field is an FVALUE. Name the samples in `value_columns`."
        )
    return [column for column, name in enumerate(declared.types) if name in chosen]


def _field(source: Source, name: str, kind: str, body: Body, column: int) -> Any:
    cells = body.text[column]
    if kind in ("WORD", "STRING"):
        return labels(cells)
    for line, cell in zip(body.lines, cells, strict=True):
        if not is_missing(cell) and not is_number(cell):
            raise source.error(line, f"the {kind} field '{name}' has '{cell[:60]}', no number.")
    values = typed("", cells, body.decimal)
    if kind == "IVALUE" and values.dtype == float and (np.nan_to_num(values) % 1 == 0).all():
        return pd.array(values, dtype="Int64") if np.nanmax(np.abs(values)) < 2**53 else values
    return values


def _group_masks(
    source: Source, declared: _Declarations, samples: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    position = {name: i for i, name in enumerate(samples)}
    for group, members in declared.groups.items():
        mask = np.zeros(len(samples), dtype=bool)
        for line, text in members:
            member = text if text in declared.types else text.partition(";")[0]
            if member in position:
                mask[position[member]] = True
            elif member in declared.types:
                inform(f"{source.at(line)}: '{member}', in the group '{group}', is no sample.")
            else:
                warn_and_keep(
                    f"{source.at(line)}: the group '{group}' lists the undeclared '{member}'."
                )
        yield group, mask


def write_seltag(adata: AnnData, path: Path) -> None:
    """Write a data file. Boolean ``obs`` columns, and the levels of labels, become groups."""
    about = adata.uns.get("source", {})
    about = about if isinstance(about, dict) and "field_types" in about else {}
    old_types = dict(zip(about.get("fields", ()), about.get("field_types", ()), strict=True))
    samples = [text_cell(name) for name in adata.obs_names]
    if clashes := repeated(samples):
        raise ValueError(f"SelTag's fields need different names, and {listed(clashes)} repeat.")
    var = annotation_cells(adata.var)
    kinds = [
        _field_type(adata.var[key], cells, old_types.get(key))
        for key, cells in zip(
            adata.var.columns.drop(POSITION, errors="ignore"), var.values(), strict=True
        )
    ]
    name_field = about.get("name_field") or "NAME"
    names = made_unique([*samples, name_field, *var])
    names = [*names[len(samples) :], *samples]
    types = ["WORD", *kinds, *["FVALUE"] * len(samples)]
    if any(" " in name for name in adata.var_names):
        # The first WORD names the genes, so none may come before or in place of this field.
        types = ["STRING" if kind == "WORD" else kind for kind in types]
    if any(is_comment(str(name)) for name in (*names, *adata.var_names)):
        raise ValueError("SelTag takes a name that starts with ';' for a comment. Rename it.")
    order = _field_order(names, list(old_types), samples)
    top = [[names[i], types[i]] for i in order]
    for group, members in _groups(adata.obs):
        top += [["#GROUP", group], *([samples[i]] for i in members), ["#ENDGROUP"]]
    top += [["END"], ["DATA"]]
    genes = gene_rows(adata, var.values(), missing="")
    if order == sorted(order):
        write_rows(path, top, genes)
    else:
        rows = ([*cells, *values.split("\t")] for cells, values in genes)
        write_rows(path, chain(top, ([row[i] for i in order] for row in rows)))


def _field_type(column: pd.Series, cells: list[str], old_type: str | None) -> str:
    if pd.api.types.is_integer_dtype(column):
        return "IVALUE"
    # Fractions are written as words, since an FVALUE would be read as a sample.
    return "STRING" if old_type == "STRING" or re.search("[ ;]", "".join(cells)) else "WORD"


def _field_order(names: list[str], old_names: list[str], samples: list[str]) -> list[int]:
    """Keep the fields where they were, if they all are there, so that selections still apply."""
    position = {name: i for i, name in enumerate(names)}
    is_sample = set(samples).__contains__
    if set(old_names) <= set(names) and list(filter(is_sample, old_names)) == samples:
        return [position[name] for name in dict.fromkeys([*old_names, *names])]
    return list(range(len(names)))


def _groups(obs: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    left_out = []
    for key, column in obs.items():
        if pd.api.types.is_bool_dtype(column):
            yield text_cell(key), np.flatnonzero(column.fillna(False).to_numpy(dtype=bool))
        elif not pd.api.types.is_numeric_dtype(column) and column.nunique() < column.count():
            codes, levels = pd.factorize(column)
            members = column.groupby(codes).indices
            for code, level in enumerate(levels):
                yield text_cell(f"{key}: {level}"), members[code]
        elif key != POSITION:
            left_out.append(key)
    if left_out:
        inform(f"A SelTag file has no place for {listed(left_out)}, which form no groups.")
