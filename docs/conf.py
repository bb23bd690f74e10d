import os
import sys
from importlib.metadata import version as installed_version
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "exprmap"
author = "The exprmap developers"
copyright = f"2026, {author}"
release = installed_version("exprmap")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "examples",
]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = "exprmap"

autodoc_typehints = "none"
napoleon_google_docstring = False
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 600
# Progress bars and notices would clutter the pages.
nb_output_stderr = "remove"
nb_merge_streams = True
if not (find_spec("rpy2") or os.environ.get("CI")):
    print("rpy2 is not installed, so the tutorial on R is built without its output.")
    nb_execution_excludepatterns = ["r_and_python.md"]
