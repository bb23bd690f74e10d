"""Data by path or by accession, as the commands take it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from anndata import AnnData

from exprmap.datasets._geo import ACCESSION, geo
from exprmap.io import read


def load(source: str | os.PathLike[str] | list[str], **options: Any) -> AnnData:
    """Read a file or, if there is none of that name, fetch a GEO accession.

    Parameters
    ----------
    source
        A path, a list of paths, or an accession such as ``"GDS3257"``.
    **options
        Options of :func:`exprmap.read`, such as ``samples``, ``genes`` and ``genes_in``.

    Returns
    -------
    AnnData
        Samples x genes.

    See Also
    --------
    exprmap.read : Read an expression table.
    exprmap.datasets.geo : Download a study from GEO.
    """
    if not is_accession(source):
        return read(source, **options)
    options.pop("lazy", None)
    return geo(str(source), **options)


def is_accession(source: object) -> bool:
    """Tell whether ``source`` names a GEO record, and no data on disk."""
    if not isinstance(source, str | os.PathLike) or not ACCESSION.fullmatch(str(source).strip()):
        return False
    path = Path(source)
    # A folder named after the accession is more often last time's results than its files.
    return not (path.is_file() or any(path.glob("*matrix.mtx*")) or any(path.glob("GSM[0-9]*")))
