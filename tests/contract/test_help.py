"""The manual's build runs the examples (docs/examples.py). These tests only read them."""

import doctest
import inspect
import pkgutil
import re

from exprmap.r._names import functions, python_function

TOOLS_AND_PLOTS = [name for name in functions() if name.startswith(("pp.", "tl.", "pl."))]


def test_every_tool_and_plot_has_an_example_that_calls_it():
    def code(name):
        examples = doctest.DocTestParser().get_examples(inspect.getdoc(python_function(name)))
        return "".join(each.source for each in examples)

    assert [name for name in TOOLS_AND_PLOTS if f"em.{name}(" not in code(name)] == []


def test_every_tool_and_plot_points_to_functions_that_exist():
    for name in TOOLS_AND_PLOTS:
        section = inspect.getdoc(python_function(name)).partition("\nSee Also\n")[2]
        targets = re.findall(r"(?m)^(exprmap\.[\w.]+) :", section)
        assert targets, f"{name} has no See Also section."
        assert all(callable(pkgutil.resolve_name(each)) for each in targets)
