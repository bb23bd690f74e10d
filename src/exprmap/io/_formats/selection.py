"""SelTag's selection files: positions of genes or fields in a data file, as XML."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, Literal
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import defusedxml
import defusedxml.ElementTree
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from exprmap._utils.atomic import atomic_path
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, inform, listed, suggestion
from exprmap.io._text.names import POSITION, clean, storable
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import (
    MAX_SELECTION_BYTES,
    FileError,
    PathLike,
    Source,
    existing_path,
    plain_name,
)

_TYPES = {"var": "GENES", "obs": "FIELDS"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f]")


class OtherFileError(FileError):
    """A selection was made for another data file. Each caller has its own way to allow that."""

    def __init__(self, problem: str, remedy: str = "set `force`") -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy = problem, remedy

    def __str__(self) -> str:
        return f"{self.problem} If these are the same data, {self.remedy}."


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
    found_axis, positions = _elements(source, root)
    if axis is not None and one_of("axis", axis, _TYPES) != found_axis:
        raise source.error(None, f"it selects {_TYPES[found_axis]}, not {_TYPES[axis]}.")
    about, table = _origin(adata, found_axis)
    data = root.find("HEADER/DATA")
    made_for = "" if data is None else data.get("source", "")
    if not force and _file_key(made_for) != _file_key(about["file"]):
        raise OtherFileError(
            f"{source.at(None)}: it was made for '{made_for}', "
            f"but the data come from '{about['file']}'."
        )
    if found_axis == "var":
        _check_range(source, positions, int(about["n_genes"]), "gene", about["file"])
    else:
        positions = _sample_positions(source, positions, about, samples_only)

    header = root.find("HEADER")
    name = clean("" if header is None else header.get("name", "")) or source.path.stem
    key = key_added or storable(name)
    if key in table and not pd.api.types.is_bool_dtype(table[key]):
        raise source.error(None, f"it would replace the column '{key}'. Set `key_added`.")
    mask = np.isin(table[POSITION], positions)
    noun = "gene" if found_axis == "var" else "sample"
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
    axis = _axis_of(adata, mask) if axis is None else axis
    about, table = _origin(adata, one_of("axis", axis, _TYPES))
    key = mask if isinstance(mask, str) else None
    positions = np.unique(table[POSITION][_as_mask(table, mask, axis)])
    if comment is None:
        comment = adata.uns.get("selections", {}).get(key, {}).get("comment", "")

    def attribute(text: str) -> str:
        return quoteattr(_NOT_XML.sub(" ", text))

    comment = _NOT_XML.sub(" ", comment).replace("]]>", "]]]]><![CDATA[>")
    document = (
        "<SELECTION>\n"
        f"\t<HEADER name={attribute(name or key or Path(path).stem)}>\n"
        f"\t\t<DATA source={attribute(about['file'])}/>\n"
        f'\t\t<COMMENT><![CDATA["{comment}"]]></COMMENT>\n'
        "\t</HEADER>\n"
        f'\t<ELEMENTS type="{_TYPES[axis]}" count="{len(positions)}">\n'
        f"\t<![CDATA[{';'.join(map(str, positions))}]]>\n"
        "\t</ELEMENTS>\n"
        "</SELECTION>\n"
    )
    with atomic_path(path) as draft:
        draft.write_text(f'<?xml version="1.0" encoding="UTF-8"?>\n{document}', encoding="utf-8")


def _parse(source: Source) -> ElementTree.Element:
    if source.path.stat().st_size > MAX_SELECTION_BYTES:
        limit = MAX_SELECTION_BYTES // 10**6
        raise source.error(None, f"it is larger than the limit for a selection, {limit} MB.")
    try:
        root = defusedxml.ElementTree.fromstring(source.path.read_bytes().lstrip(b" \t\r\n"))
    except defusedxml.DefusedXmlException as error:
        raise source.error(None, "it declares XML entities, which are not allowed.") from error
    except ElementTree.ParseError as error:
        cause = str(error).partition(":")[0]
        raise source.error(error.position[0], f"this is not well-formed XML ({cause}).") from error
    except (LookupError, ValueError) as error:
        raise source.error(1, f"its encoding cannot be read ({error}).") from error
    if root.tag != "SELECTION" or len(root.findall("ELEMENTS")) != 1:
        raise source.error(1, "this is no selection, which has <ELEMENTS> inside <SELECTION>.")
    return root


def _elements(source: Source, root: ElementTree.Element) -> tuple[str, list[int]]:
    (elements,) = root.findall("ELEMENTS")
    kind = elements.get("type", "").strip().upper()
    axis = next((axis for axis in _TYPES if _TYPES[axis] == kind), None)
    if axis is None:
        raise source.error(None, f"its type is '{kind}', and must be GENES or FIELDS.")
    positions = []
    for word in re.findall(r"[^;\s]+", "".join(elements.itertext())):
        if (position := parse_count(word)) is None:
            raise source.error(None, f"'{word[:40]}' is no position. They count from 0.")
        positions.append(position)
    count = elements.get("count")
    if count is not None and parse_count(count) != len(positions):
        raise source.error(None, f"its count is {count[:40]}, but it lists {len(positions):,}.")
    return axis, positions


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


def _check_range(source: Source, positions: list[int], n_items: int, noun: str, file: str) -> None:
    if positions and max(positions) >= n_items:
        raise source.error(
            None,
            f"position {max(positions)} is past the end of '{file}', "
            f"which has {counted(n_items, noun)}, counted from 0.",
        )


def _sample_positions(
    source: Source, positions: list[int], about: Mapping[str, Any], samples_only: bool
) -> list[int]:
    samples = [int(position) for position in about["sample_fields"]]
    if samples_only:
        _check_range(source, positions, len(samples), "sample", about["file"])
        return [samples[position] for position in positions]
    _check_range(source, positions, len(about["fields"]), "field", about["file"])
    for position in sorted(set(positions) - set(samples)):
        inform(f"Field {position}, '{about['fields'][position]}', is no sample, and is left out.")
    return sorted(set(positions) & set(samples))


def _axis_of(adata: AnnData, mask: str | ArrayLike) -> Literal["obs", "var"]:
    if isinstance(mask, str):
        fits_obs, fits_var = mask in adata.obs, mask in adata.var
        if not fits_obs and not fits_var:
            hint = suggestion(mask, [*adata.var, *adata.obs])
            raise ValueError(f"`mask` names no column: '{mask}'. {hint}")
    else:
        fits_obs, fits_var = (np.size(mask) == n_items for n_items in adata.shape)
    if fits_obs and fits_var:
        raise ValueError(
            "`mask` fits both the genes and the samples. Set `axis` to 'var' or 'obs'."
        )
    return "obs" if fits_obs else "var"


def _as_mask(table: pd.DataFrame, mask: str | ArrayLike, axis: str) -> np.ndarray:
    if isinstance(mask, str) and mask not in table:
        raise ValueError(f"`mask` names no column of {axis}: '{mask}'. {suggestion(mask, table)}")
    flags = pd.Series(table[mask] if isinstance(mask, str) else mask)
    if not pd.api.types.is_bool_dtype(flags) or len(flags) != len(table):
        raise ValueError(f"`mask` must hold {len(table):,} values, each True or False.")
    if table.index.is_unique and set(flags.index) == set(table.index):
        flags = flags.reindex(table.index)
    return flags.fillna(False).to_numpy(dtype=bool)
