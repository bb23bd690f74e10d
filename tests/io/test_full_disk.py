"""A limit on the size of files stands in for a full disk."""

import subprocess
import sys

import pytest

pytest.importorskip("resource")

SCRIPT = """
import os, resource, tracemalloc
import anndata, numpy as np
from scipy import sparse
import exprmap as em
from exprmap.cli import main

def limit(n_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(n_bytes), resource.RLIM_INFINITY))

def peak_of_failed_write(adata, n_bytes):
    limit(n_bytes)
    tracemalloc.start()
    try:
        em.write(adata, "out.h5ad")
    except OSError as error:
        assert error.filename == "out.h5ad"
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    raise AssertionError(n_bytes)

small = anndata.AnnData(np.ones((40, 100)))
small.obs["text"] = [str(k) * 50_000 for k in range(40)]
em.write(small, "in.h5ad")
for n_bytes in np.linspace(0, 1, 12) ** 3 * (os.path.getsize("in.h5ad") - 1):
    peak_of_failed_write(small, n_bytes)
values = np.ones((2000, 4000))
for x in (values, sparse.csr_matrix(values)):
    assert peak_of_failed_write(anndata.AnnData(x), 20_000) < values.nbytes / 4
main(["convert", "in.h5ad", "out.h5ad"])
"""


def test_a_full_disk_ends_in_one_line_and_leaves_nothing(tmp_path):
    # Without -B, the limit would leave truncated bytecode in the package.
    command = [sys.executable, "-B", "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    errors = [line for line in done.stderr.splitlines() if not line.startswith("Read ")]
    assert (done.returncode, errors) == (1, ["Error: out.h5ad: File too large"])
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5ad"]
