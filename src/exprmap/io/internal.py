"""What other layers use of this package beyond its public names. Not for users."""

from exprmap.io._formats.genepattern import read_gene_sets
from exprmap.io._read import annotate, holds_several_samples
from exprmap.io._text.files import (
    FileError,
    PathLike,
    Source,
    kept_warnings,
    store_warnings,
    warn_and_keep,
)
from exprmap.io._write import output_format

__all__ = [
    "FileError",
    "PathLike",
    "Source",
    "annotate",
    "holds_several_samples",
    "kept_warnings",
    "output_format",
    "read_gene_sets",
    "store_warnings",
    "warn_and_keep",
]
