"""Data sets and series from NCBI's Gene Expression Omnibus."""

from __future__ import annotations

import os
import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs
from anndata import AnnData

from exprmap._utils.atomic import atomic_path
from exprmap._utils.messages import inform, listed, progress, warn
from exprmap.io import read
from exprmap.io.internal import (
    FileError,
    PathLike,
    Source,
    annotate,
    kept_warnings,
    store_warnings,
    warn_and_keep,
)

_ACCESSION = re.compile(r"(GDS|GSE)[1-9][0-9]*", re.IGNORECASE)

_FILES = "https://ftp.ncbi.nlm.nih.gov/geo"
_VIEWER = "https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi"
_DOWNLOADS = "https://www.ncbi.nlm.nih.gov/geo/download/"
_FOLDERS = {"GDS": "datasets", "GSE": "series", "GPL": "platforms"}
_PLATFORM = re.compile(r"GPL[0-9]+")
# By taxon: the genome on which NCBI counts RNA-seq reads, and the table of its genes.
_GENOMES = {
    "9606": ("GRCh38.p13", "Human.GRCh38.p13.annot.tsv.gz"),
    "10090": ("GRCm39", "Mouse.GRCm39.annot.tsv.gz"),
}

_TIMEOUT_SECONDS = 60
_SECONDS_BEFORE_RETRY = (1.0, 4.0)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_MEGABYTE = 10**6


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
    if not isinstance(source, str | os.PathLike) or not _ACCESSION.fullmatch(str(source).strip()):
        return False
    path = Path(source)
    # A folder named after the accession is more often last time's results than its files.
    return not (path.is_file() or any(path.glob("*matrix.mtx*")) or any(path.glob("GSM[0-9]*")))


def geo(
    accession: str,
    *,
    platform: str | None = None,
    samples: PathLike | pd.DataFrame | None = None,
    genes: PathLike | pd.DataFrame | None = None,
    symbols: bool = True,
    cache_dir: PathLike | None = None,
    **options: Any,
) -> AnnData:
    """Download a data set or series from GEO, or take it from the cache.

    Parameters
    ----------
    accession
        A curated data set, such as ``"GDS3257"``, or a series, such as ``"GSE19804"``.
    platform
        The platform, such as ``"GPL570"``, if the series has several. The error lists them.
    samples
        A further sheet of sample annotation, as for :func:`exprmap.read`.
    genes
        A further sheet of gene annotation.
    symbols
        Whether to download the platform's table too, for its gene symbols.
    cache_dir
        Where downloads are kept. By default, the folder in the environment variable
        ``EXPRMAP_CACHE``, or else ``exprmap`` in the user's cache folder.
    **options
        Further options of :func:`exprmap.read`.

    Returns
    -------
    AnnData
        Samples x probes, with the values as submitted, which may or may not be logarithms.
        A human or mouse RNA-seq series has the counts that NCBI made from its reads.
        ``obs`` holds the subsets or characteristics, and ``var["symbol"]`` the gene symbols.

    See Also
    --------
    exprmap.read : Read an expression table.
    exprmap.report.analyze : Run the standard analysis.
    """
    accession = str(accession).strip().upper()
    if not _ACCESSION.fullmatch(accession):
        raise ValueError(
            f"`accession` must be a GEO data set or series, such as 'GDS3257' or 'GSE19804', "
            f"not '{accession}'."
        )
    if platform is not None and not _PLATFORM.fullmatch(platform := platform.strip().upper()):
        raise ValueError(f"`platform` must look like 'GPL570', not '{platform}'.")
    cache_dir = cache_dir or os.environ.get("EXPRMAP_CACHE")
    cache = Path(cache_dir or platformdirs.user_cache_dir("exprmap")).expanduser()
    if accession.startswith("GDS"):
        path = _fetch(cache, f"{_folder(accession)}/soft/{accession}.soft.gz")
    else:
        path = _fetch_series(cache, accession, platform)
    if path is None:
        raise ValueError(
            f"GEO has no data for '{accession}'. It may be misspelt, or still private."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*its table is empty")
        adata = read(path, platform=platform, **options)
    with kept_warnings() as kept:
        if not adata.n_vars:
            adata = _with_counts(adata, cache, accession, symbols)
        elif symbols:
            _add_platform(adata, cache)
        sheet_options = {key: options.get(key) for key in ("encoding", "decimal")}
        annotate(adata, samples=samples, genes=genes, **sheet_options)
    store_warnings(adata, kept)
    return adata


def _group(accession: str) -> str:
    """GEO files each record under its accession with the last three digits as ``nnn``."""
    return re.sub(r"\d{1,3}$", "nnn", accession)


def _folder(accession: str) -> str:
    return f"{_FILES}/{_FOLDERS[accession[:3]]}/{_group(accession)}/{accession}"


def _fetch_series(cache: Path, accession: str, platform: str | None) -> Path | None:
    folder = f"{_folder(accession)}/matrix/"
    names = [f"{accession}_series_matrix.txt.gz"]
    if platform:
        names.insert(0, f"{accession}-{platform}_series_matrix.txt.gz")
    if path := _fetch(cache, *(folder + name for name in names)):
        return path
    listing = _request(folder, lambda response: response.text) or ""
    if found := re.findall(rf"{accession}-(GPL\d+)_series_matrix", listing):
        problem = f"has no platform '{platform}'" if platform else "is on several platforms"
        choices = listed(dict.fromkeys(found), 50)
        raise ValueError(f"'{accession}' {problem}. Set `platform` to one of: {choices}.")
    return None


def _with_counts(series: AnnData, cache: Path, accession: str, symbols: bool) -> AnnData:
    """Add to an RNA-seq series the counts that NCBI has made from its reads, if there are any."""
    species = series.uns["source"].get("sample_taxid", "").split()
    for build, annotation in (_GENOMES[taxid] for taxid in species if taxid in _GENOMES):
        name = f"{accession}_raw_counts_{build}_NCBI.tsv.gz"
        # NCBI has freed this form of its download address from its captcha, and no other.
        on_web = f"{_DOWNLOADS}?acc={accession}&format=file&file={name}"
        path = _fetch(cache, on_web, f"{_FILES}/rnaseq_counts/{_group(accession)}/{name}")
        counts = read(path, value_columns="GSM*") if path else AnnData()
        has_counts = series.obs_names.isin(counts.obs_names)
        if not has_counts.any():
            continue
        if not has_counts.all():
            warn_and_keep(
                f"NCBI has no counts for {listed(series.obs_names[~has_counts])}, now left out."
            )
        obs = series.obs[has_counts].copy()
        adata = AnnData(counts[obs.index].X.copy(), obs=obs, var=counts.var, uns=series.uns)
        adata.uns["source"].update(
            file=counts.uns["source"]["file"], value_type="count", program="NCBI", kind="counts"
        )
        inform(f"The values are NCBI's counts of the reads, on {build}, and not the submitter's.")
        if symbols:
            on_web = f"{_DOWNLOADS}?format=file&type=rnaseq_counts&file={annotation}"
            _add_genes(adata, cache, build, f"{_FILES}/rnaseq_counts/annot/{annotation}", on_web)
        return adata
    warn(
        f"'{accession}' has no table of values, and NCBI has made no counts from its reads. "
        "Download the counts from its supplementary files, and read them with "
        f"'{cache / series.uns['source']['file']}' as `samples`."
    )
    return series


def _add_platform(adata: AnnData, cache: Path) -> None:
    platform = str(
        next(iter(adata.obs.get("platform_id", ())), adata.uns["source"].get("platform"))
    )
    if _PLATFORM.fullmatch(platform):
        # GEO keeps current annotation for common platforms. The others have the submitter's table.
        curated = f"{_folder(platform)}/annot/{platform}.annot.gz"
        # NCBI has freed this order of the arguments from its captcha.
        submitted = f"{_VIEWER}?targ=self&acc={platform}&form=text&view=data"
        _add_genes(adata, cache, platform, curated, submitted)


def _add_genes(adata: AnnData, cache: Path, title: str, *urls: str) -> None:
    """Join the first of these tables that can be had, and read."""
    try:
        _fetch(cache, *urls, use=lambda path: annotate(adata, genes=path))
    except ConnectionError as error:
        # The causes name the cache's folder, which the report must not.
        warn(f"The genes lack the annotation of '{title}'. {error}")
        store_warnings(adata, [("warnings", f"The genes lack the annotation of '{title}'.")])
        return
    # What a data set's own identifiers suggested is of no further use.
    adata.var = adata.var.drop(columns="symbol_original", errors="ignore")
    if "symbol" not in adata.var:
        inform(f"GEO gives no gene symbols for '{title}'. Supply them as `genes`.")


def _fetch(cache: Path, *urls: str, use: Callable[[Path], object] | None = None) -> Path | None:
    """Return the first of these files that can be had, and that ``use`` accepts.

    Those in the cache come first. If GEO has none of them, there is no error.
    """
    cache.mkdir(parents=True, exist_ok=True)
    paths = {url: cache / _file_name(url) for url in urls}
    problems = []
    for url, path in sorted(paths.items(), key=lambda item: not item[1].exists()):
        try:
            if path.exists() or _request(url, partial(_download, url, path)):
                if use:
                    use(path)
                return path
        except (ConnectionError, ValueError) as error:
            problems.append(str(error))
    if problems:
        raise ConnectionError(" ".join(problems))
    return None


def _file_name(url: str) -> str:
    platform = re.search(r"acc=(GPL\d+)", url)
    return platform[1] if platform else re.split("[/=]", url)[-1]


def _request(url: str, take: Callable[[Any], Any]) -> Any:
    """Return what ``take`` makes of GEO's answer, or None if there is no such file."""
    import requests  # Slow to load, and most data come from a file.

    for seconds in (0, *_SECONDS_BEFORE_RETRY):
        time.sleep(seconds)
        problem, cause = f"Cannot reach {url}. Check the network connection.", None
        try:
            with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                if response.ok:
                    problem = (
                        f"The download of {url} broke off or is damaged, and was not kept. "
                        "Try again."
                    )
                    return take(response)
            if response.status_code == requests.codes.not_found:
                return None
            problem = f"GEO answered {response.status_code} for {url}. Try again later."
            if response.status_code not in _PASSING_STATUSES:
                break
        except (requests.RequestException, FileError) as error:
            cause = error
    raise ConnectionError(problem) from cause


def _download(url: str, path: Path, response: Any) -> Path:
    """Save a file in the cache, whole or not at all."""
    inform(f"Downloading {url}")
    n_megabytes = -(-int(response.headers.get("Content-Length", 0)) // _MEGABYTE)
    with atomic_path(path) as draft:
        with draft.open("wb") as file, progress(n_megabytes, "Megabytes") as advance:
            for chunk in response.iter_content(_MEGABYTE):
                file.write(chunk)
                advance(1)
        # GEO publishes no checksums, but a gzip file carries its own.
        _check_content(url, path, Source(draft, encoding="latin-1"))
    return path


def _check_content(url: str, path: Path, source: Source) -> None:
    start = source.head(1)[0].lstrip()
    if start.startswith("<"):
        is_captcha = any("captcha" in block.lower() for _, block in source.blocks())
        page = "a captcha, which only a person can answer" if is_captcha else "a web page"
        raise ConnectionError(
            f"In place of {url}, NCBI or a proxy sent {page}. Try again later, or open that "
            f"address in a browser and save the file as '{path}'."
        )
    # A platform's table may come as plain text, and then only its end mark shows that it is whole.
    n_marks = sum(block.lower().count("!platform_table_") for _, block in source.blocks())
    if n_marks % 2 or not start.startswith(("^", "!", "GeneID")):
        raise FileError("This is no whole GEO file.")
