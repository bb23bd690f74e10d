"""SelTag's files.

A data file has typed fields and groups, then ``DATA`` and one gene on each line. A selection lists
positions of genes or fields in a data file, as XML.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from exprmap._utils.atomic import atomic_path
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, inform, listed, suggestion
from exprmap.io._assemble import assemble
from exprmap.io._text.body import Body, frame, labels, read_body, typed
from exprmap.io._text.cells import (
    POSITION,
    clean,
    is_missing,
    is_number,
    made_unique,
    parse_count,
    repeated,
    storable,
)
from exprmap.io._text.files import (
    MAX_SELECTION_BYTES,
    Line,
    PathLike,
    Row,
    Source,
    existing_path,
    find_separator,
    plain_name,
    split_rows,
    warn_and_keep,
)
from exprmap.io._text.writing import annotation_cells, gene_rows, text_cell, write_rows

DECLARATION = re.compile(
    r'(?P<name>.*?\S)[\s;,|]+"?(?P<type>IVALUE|FVALUE|WORD|STRING)"?(\s*;.*|[\s;,|]*)',
    re.IGNORECASE,
)
_GROUP = re.compile(r'"?#GROUP\b"?[\s;,|]*(.*)', re.IGNORECASE)
_COMMENT = re.compile(r"\s+;.*")
_PADDING = " \t;,|\xa0"
_TYPES = {"var": "GENES", "obs": "FIELDS"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f]")


def is_comment(line: str) -> bool:
    """Tell whether a line of a SelTag file is a comment."""
    return line.lstrip(' "').startswith(";")


def read_seltag(source: Source) -> AnnData:
    """Read a data file. FVALUE fields are the samples, unless the user says otherwise."""
    lines = (line for line in source.filled_lines() if not is_comment(line[1]))
    declared, groups, data_line = _read_declarations(source, lines)
    names, types = list(declared), list(declared.values())
    given = source.among(data_line, names, "field")
    wanted = set(given.value_columns) or {name for name in names if declared[name] == "FVALUE"}
    columns = [i for i, name in enumerate(names) if name in wanted and name not in given.annotation]
    if not columns:
        raise source.error(data_line, "no field is an FVALUE. Name the samples in `value_columns`.")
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
        raise source.error(data_line, "no genes follow 'DATA'.")

    var = frame(
        body.ids, ((names[i], _field(source, names[i], types[i], body, i)) for i in body.text)
    )
    samples = pd.Index([names[column] for column in columns])
    obs = frame(samples, _group_masks(source, groups, declared, samples))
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


def _read_declarations(
    source: Source, lines: Iterator[Line]
) -> tuple[dict[str, str], dict[str, list[Line]], int]:
    """Return each field's type, each group's members, and the line of ``DATA``."""
    types: dict[str, str] = {}
    groups: dict[str, list[Line]] = {}
    number = 1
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
            if not name or name in groups:
                raise source.error(number, "each group needs a name of its own.")
            members = groups[name] = []
        elif found := DECLARATION.fullmatch(line):
            if (name := _unquoted(found["name"])) in types:
                raise source.error(number, f"the field '{name}' is declared twice.")
            types[name] = found["type"].upper()
        elif keyword == "DATA":
            return types, groups, number
        elif keyword != "END":
            raise source.error(
                number,
                f"'{' '.join(line.split())[:40]}' is no field's name and type (IVALUE, "
                "FVALUE, WORD or STRING). A comment starts with ';', and the genes follow 'DATA'.",
            )
    raise source.error(number, "the file ends before its 'DATA' line.")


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
    source: Source, groups: dict[str, list[Line]], fields: dict[str, str], samples: pd.Index
) -> Iterator[tuple[str, np.ndarray]]:
    for group, lines in groups.items():
        members = {text if text in fields else text.partition(";")[0]: n for n, text in lines}
        for name, line in members.items():
            if name not in fields:
                warn_and_keep(
                    f"{source.at(line)}: the group '{group}' lists the undeclared '{name}'."
                )
            elif name not in samples:
                inform(f"{source.at(line)}: '{name}', in the group '{group}', is no sample.")
        yield group, samples.isin(members)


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
    # The samples have the first claim to their names.
    names = made_unique([*samples, name_field, *var])[len(samples) :] + samples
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
    rows = gene_rows(adata, var.values(), missing="")
    if order != sorted(order):
        split = ([*cells, *values.split("\t")] for *cells, values in rows)
        rows = ([row[i] for i in order] for row in split)
    write_rows(path, top, rows)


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


def record_positions(adata: AnnData, file_name: str) -> None:
    """Tie freshly read data to its file, unless it is tied to a SelTag file already."""
    about = adata.uns.get("source")
    if not isinstance(about, dict):
        about = adata.uns["source"] = {}
    if "fields" in about and POSITION in adata.var and POSITION in adata.obs:
        return
    adata.var[POSITION], adata.obs[POSITION] = np.arange(adata.n_vars), np.arange(adata.n_obs)
    about.update(
        file=file_name,
        n_genes=adata.n_vars,
        fields=adata.obs_names.to_numpy(dtype=object),
        sample_fields=np.arange(adata.n_obs),
    )


def read_selection(
    adata: AnnData,
    path: PathLike,
    key_added: str | None = None,
    *,
    axis: Literal["obs", "var"] | None = None,
    samples_only: bool = False,
    force: bool = False,
) -> str:
    """Apply a SelTag selection of genes or samples.

    A selection lists positions in a data file, counted from 0. They are looked up in the column
    ``file_index``, so the result is right after subsetting or reordering.

    Parameters
    ----------
    adata
        Data from a SelTag file, or from any file read with ``positions=True``.
    path
        The XML file.
    key_added
        The name of the new column. By default, the selection's own name.
    axis
        ``"var"`` or ``"obs"``, to refuse a selection of the other kind.
    samples_only
        Whether a selection of fields counts only the samples. By default it counts every declared
        field, annotation included.
    force
        Whether to apply a selection that was made for a file of another name.

    Returns
    -------
    str
        The key of the new boolean column: in ``var`` for genes, and in ``obs`` for fields.
        ``uns["selections"][key]`` holds the selection's ``comment``, ``source`` and ``axis``.

    See Also
    --------
    exprmap.io.write_selection : Write a SelTag selection.
    exprmap.read : Read an expression table.
    """
    source = Source(existing_path(path))
    root = _parse(source)
    found_axis, positions = _elements(source, root.find("ELEMENTS"))
    if axis is not None and one_of("axis", axis, _TYPES) != found_axis:
        raise source.error(None, f"it selects {_TYPES[found_axis]}, not {_TYPES[axis]}.")
    about, table = _origin(adata, found_axis)
    data = root.find("HEADER/DATA")
    made_for = "" if data is None else data.get("source", "")
    if not force and _file_key(made_for) != _file_key(about["file"]):
        raise source.error(
            None,
            f"it was made for '{made_for}', but the data come from '{about['file']}'. "
            "If these are the same data, set `force`.",
        )
    noun = "gene" if found_axis == "var" else "sample"
    unit = "field" if noun == "sample" and not samples_only else noun
    positions = _in_file(source, positions, about, unit)

    header = root.find("HEADER")
    name = clean("" if header is None else header.get("name", "")) or source.path.stem
    key = key_added or storable(name)
    if key in table and not pd.api.types.is_bool_dtype(table[key]):
        raise source.error(None, f"it would replace the column '{key}'. Set `key_added`.")
    mask = np.isin(table[POSITION], positions)
    gone = len(set(positions)) - table[POSITION][mask].nunique()
    inform(
        f"The selection '{name}' chooses {counted(mask.sum(), noun)}"
        + (f": {listed(table.index[mask])}." if mask.any() else ".")
        + (f" Another {gone:,} are no longer in the data." if gone else "")
    )
    table[key] = mask
    comment = (root.findtext("HEADER/COMMENT") or "").strip()
    adata.uns.setdefault("selections", {})[storable(key)] = {
        "comment": comment[1:-1] if re.fullmatch('".*"', comment, re.DOTALL) else comment,
        "source": made_for,
        "axis": found_axis,
    }
    return key


def write_selection(
    adata: AnnData,
    path: PathLike,
    mask: str | ArrayLike,
    *,
    axis: Literal["obs", "var"] | None = None,
    name: str | None = None,
    comment: str | None = None,
) -> None:
    """Save chosen genes or samples as a SelTag selection.

    Parameters
    ----------
    adata
        Data from a SelTag file, or from any file read with ``positions=True``. The selection
        refers to that file, whatever has been subset or reordered since.
    path
        The XML file to write.
    mask
        A boolean array, or the name of a boolean column.
    axis
        ``"var"`` for genes or ``"obs"`` for samples. By default, the one that ``mask`` fits.
    name
        The selection's name. By default, that of the column, or else of the file.
    comment
        Any text. By default, the comment that the selection was read with.

    See Also
    --------
    exprmap.io.read_selection : Read a SelTag selection.
    exprmap.write : Write the data to a file.
    """
    from xml.sax.saxutils import quoteattr  # It loads urllib, which reading does not need.

    axis = _axis_of(adata, mask) if axis is None else axis
    about, table = _origin(adata, one_of("axis", axis, _TYPES))
    key = mask if isinstance(mask, str) else None
    if key is not None and key not in table:
        hint = suggestion(key, [*adata.var, *adata.obs])
        raise ValueError(f"`mask` names no column of {axis}: '{key}'. {hint}")
    flags = pd.Series(mask if key is None else table[key])
    if not pd.api.types.is_bool_dtype(flags) or len(flags) != len(table):
        raise ValueError(f"`mask` must hold {len(table):,} values, each True or False.")
    if table.index.is_unique and set(flags.index) == set(table.index):
        flags = flags.reindex(table.index)
    positions = np.unique(table[POSITION][flags.fillna(False).to_numpy(dtype=bool)])
    if comment is None:
        comment = adata.uns.get("selections", {}).get(key, {}).get("comment", "")
    comment = comment.replace("]]>", "]]]]><![CDATA[>")
    document = (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        "<SELECTION>\n"
        f"\t<HEADER name={quoteattr(name or key or Path(path).stem)}>\n"
        f"\t\t<DATA source={quoteattr(about['file'])}/>\n"
        f'\t\t<COMMENT><![CDATA["{comment}"]]></COMMENT>\n'
        "\t</HEADER>\n"
        f'\t<ELEMENTS type="{_TYPES[axis]}" count="{len(positions)}">\n'
        f"\t<![CDATA[{';'.join(map(str, positions))}]]>\n"
        "\t</ELEMENTS>\n"
        "</SELECTION>\n"
    )
    with atomic_path(path) as draft:
        draft.write_text(_NOT_XML.sub(" ", document), encoding="utf-8")


def _parse(source: Source) -> Any:
    from defusedxml import DefusedXmlException, ElementTree

    if source.path.stat().st_size > MAX_SELECTION_BYTES:
        limit = MAX_SELECTION_BYTES // 10**6
        raise source.error(None, f"it is larger than the limit for a selection, {limit} MB.")
    try:
        root = ElementTree.fromstring(source.path.read_bytes().lstrip(b" \t\r\n"))
    except DefusedXmlException as error:
        raise source.error(None, "it declares XML entities, which are not allowed.") from error
    except ElementTree.ParseError as error:
        cause = str(error).partition(":")[0]
        raise source.error(error.position[0], f"this is not well-formed XML ({cause}).") from error
    except (LookupError, ValueError) as error:
        raise source.error(1, f"its encoding cannot be read ({error}).") from error
    if root.tag != "SELECTION" or len(root.findall("ELEMENTS")) != 1:
        raise source.error(1, "this is no selection, which has <ELEMENTS> inside <SELECTION>.")
    return root


def _elements(source: Source, elements: Any) -> tuple[str, list[int]]:
    kind = elements.get("type", "").strip().upper()
    if kind not in _TYPES.values():
        raise source.error(None, f"its type is '{kind}', and must be GENES or FIELDS.")
    words = re.findall(r"[^;\s]+", "".join(elements.itertext()))
    if wrong := [word for word in words if parse_count(word) is None]:
        raise source.error(None, f"'{wrong[0][:40]}' is no position. They count from 0.")
    count = elements.get("count")
    if count is not None and parse_count(count) != len(words):
        raise source.error(None, f"its count is {count[:40]}, but it lists {len(words):,}.")
    return "var" if kind == "GENES" else "obs", list(map(int, words))


def _origin(adata: AnnData, axis: str) -> tuple[Mapping[str, Any], pd.DataFrame]:
    about, table = adata.uns.get("source"), getattr(adata, axis)
    if not isinstance(about, Mapping) or "fields" not in about or POSITION not in table:
        raise ValueError(
            "A selection counts positions in a data file, and these data have none recorded. "
            "Read the file with `positions` set to True."
        )
    return about, table


def _file_key(path: str) -> str:
    return plain_name(Path(clean(PureWindowsPath(path).name).casefold()))


def _in_file(
    source: Source, positions: list[int], about: Mapping[str, Any], unit: str
) -> list[int]:
    """Turn positions among the genes, samples or fields into values of ``file_index``."""
    samples = [int(position) for position in about["sample_fields"]]
    size = {"gene": about["n_genes"], "sample": len(samples), "field": len(about["fields"])}[unit]
    if positions and max(positions) >= size:
        raise source.error(
            None,
            f"position {max(positions)} is past the end of '{about['file']}', "
            f"which has {counted(size, unit)}, counted from 0.",
        )
    if unit != "field":
        return positions if unit == "gene" else [samples[position] for position in positions]
    for position in sorted(set(positions) - set(samples)):
        inform(f"Field {position}, '{about['fields'][position]}', is no sample, and is left out.")
    return sorted(set(positions) & set(samples))


def _axis_of(adata: AnnData, mask: str | ArrayLike) -> Literal["obs", "var"]:
    fits_obs, fits_var = (
        mask in table if isinstance(mask, str) else np.size(mask) == len(table)
        for table in (adata.obs, adata.var)
    )
    if fits_obs and fits_var:
        raise ValueError(
            "`mask` fits both the genes and the samples. Set `axis` to 'var' or 'obs'."
        )
    return "obs" if fits_obs else "var"
