import ast
import subprocess
import sys
from pathlib import Path

import pytest

import exprmap

HEAVY = {"scanpy", "matplotlib", "openTSNE", "rpy2", "plotly", "distributed"}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import exprmap.cli", HEAVY | {"anndata", "numpy", "numba"}),
        ("import exprmap as em; em.read", {"numba", "scipy.io", "python_calamine", "defusedxml"}),
        (
            "import exprmap as em; em.read, em.tl.ssp, em.tl.minigroups, em.pp.log2, em.get.map",
            HEAVY,
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "exprmap" in loaded
    assert not unwanted & set(loaded)


def imported_paths(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_no_package_imports_the_private_modules_of_another():
    root = Path(exprmap.__file__).parent
    found = [
        f"{file.relative_to(root)}: {'.'.join(path)}"
        for file in root.rglob("*.py")
        for path in imported_paths(file)
        for depth in range(2, len(path))
        if path[0] == "exprmap"
        and path[depth].startswith("_")
        and not file.is_relative_to(root.joinpath(*path[1:depth]))
    ]
    assert not found
