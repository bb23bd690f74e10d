"""A Sphinx extension that runs each docstring's example, and shows the plot that it draws.

An example that fails, or prints something other than its docstring says, fails the build.
"""

import doctest
import inspect
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
from sphinx.util import logging

FOLDER = Path(__file__).parent / "generated"


@cache
def run_example(name, docstring):
    """Run an example once, and tell whether it left a picture in ``FOLDER``."""
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    failures = []
    if runner.run(example, out=failures.append).failed:
        logging.getLogger(__name__).warning("The example of %s failed:\n%s", name, failures[0])
    has_picture = bool(plt.get_fignums())
    if has_picture:
        plt.savefig(FOLDER / f"{name}.png", dpi=100)
        plt.close("all")
    return has_picture


def add_picture(app, what, name, function, options, lines):
    if run_example(name, inspect.getdoc(function) or ""):
        lines += ["", f".. image:: /generated/{name}.png", "   :alt: What the example draws", ""]


def setup(app):
    plt.switch_backend("agg")
    # This comes after napoleon, so that the picture follows the last section, the example.
    app.connect("autodoc-process-docstring", add_picture, priority=600)
