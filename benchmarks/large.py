"""`exprmap run` on large tables of counts, as a whole process from the file to the folder.

Usage: python benchmarks/large.py [10k] [60k] [gct] [zarr] [cells] [scanpy]
The inputs are written to a temporary folder, one at a time. The largest needs 12 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
from _common import duration, gigabytes, in_fresh_process, machine, print_table
from _simulated import _annotated, cells

N_CLASSES = 12
SCANPY = """
import sys, scanpy as sc
adata = sc.read_h5ad(sys.argv[1])
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000)
sc.pp.pca(adata)
sc.pp.neighbors(adata)
sc.tl.umap(adata)
sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
sc.tl.rank_genes_groups(adata, "leiden")
"""


def counts(n_samples, n_genes):
    """Bulk counts in float32, which are drawn when they are written."""
    rng = np.random.default_rng(0)
    classes = rng.integers(N_CLASSES, size=n_samples)
    means = rng.normal(3, 2, n_genes) + rng.normal(0, 0.4, (N_CLASSES, n_genes))
    means = means.astype(np.float32)

    def draw(some, block_id=None):
        rng = np.random.default_rng(block_id)
        noise = 0.3 * rng.standard_normal((len(some), n_genes), np.float32)
        depths = rng.normal(0, 0.3, (len(some), 1))
        return rng.poisson(np.exp(means[some[:, 0]] + noise + depths)).astype(np.float32)

    some = da.from_array(classes[:, None], (500, 1))
    x = some.map_blocks(draw, chunks=(some.chunks[0], n_genes), meta=np.empty((0, 0), np.float32))
    return _annotated(x, classes)


def write_gct(adata, path):
    x = np.empty(adata.shape, np.uint32)
    da.store(adata.X, x)
    with path.open("w") as file:
        print("#1.3", f"{adata.n_vars}\t{adata.n_obs}\t0\t1", sep="\n", file=file)
        print("id", *adata.obs_names, sep="\t", file=file)
        print("tissue", *adata.obs["tissue"], sep="\t", file=file)
        for name, values in zip(adata.var_names, x.T, strict=True):
            print(
                name, json.dumps(values.tolist(), separators=("\t", ""))[1:-1], sep="\t", file=file
            )


def write_input(shape, path):
    adata = cells(*shape) if path.stem == "cells" else counts(*shape)
    writers = {".h5ad": anndata.AnnData.write_h5ad, ".zarr": anndata.AnnData.write_zarr}
    writers.get(path.suffix, write_gct)(adata, path)


def measured(*arguments):
    """Run Python, and return its time by the clock, its CPU time and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} ended with status {status}.")
    seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return *map(duration, seconds), gigabytes(
        usage.ru_maxrss * (1024 if sys.platform == "linux" else 1)
    )


INPUTS = {
    "10k": ((10_000, 20_000), "counts.h5ad"),
    "60k": ((60_000, 20_000), "counts.h5ad"),
    "gct": ((17_000, 56_000), "counts.gct"),
    "zarr": ((250_000, 10_000), "counts.zarr"),
    "cells": ((40_000, 20_000), "cells.h5ad"),
}


def rows(names):
    for name in filter(INPUTS.get, names):
        shape, file = INPUTS[name]
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, file), Path(folder, "out")
            in_fresh_process(write_input, shape, path)
            title = f"{shape[0]:,} x {shape[1]:,}, `{file}`"
            figures = measured(
                "-m", "exprmap", "run", path, "--label", "tissue", "-o", out, "--jobs", "1"
            )
            yield title, *figures, f"{(out / 'report.html').stat().st_size / 1e6:.0f} MB"
            if "scanpy" in names and name in ("10k", "cells"):
                yield "the same, by scanpy", *measured("-c", SCANPY, path), ""


if __name__ == "__main__":
    print(machine(), end="\n\n")
    header = ["Samples x genes", "Time", "CPU time", "Peak memory", "Page"]
    print_table(header, rows(sys.argv[1:] or [*INPUTS, "scanpy"]))
