"""What the tests of several packages share."""

from importlib import import_module

import pandas as pd
from anndata import AnnData
from matplotlib.text import Text

import exprmap as em


def annotated(x, **columns):
    obs = pd.DataFrame(columns, index=[f"s{k}" for k in range(x.shape[0])])
    return AnnData(x, obs=obs, var=pd.DataFrame(index=[f"g{k}" for k in range(x.shape[1])]))


def public_study(reference_data, name):
    """Read a table of the reference data, with its sample sheet."""
    path = next(reference_data.glob(f"*/{name}.tsv.gz"))
    return em.read(path, samples=path.with_name(f"{name}_samples.tsv"))


def texts(figure):
    """List all that is written in a figure, each text on one line."""
    figure.canvas.draw()
    return [text.get_text().replace("\n", " ") for text in figure.findobj(Text)]


def modules_up_to(name):
    """A module of the report, after all those that it needs."""
    module = import_module(f"exprmap.report._modules.{name}").MODULE
    needed = [each for other in module.needs for each in modules_up_to(other)]
    return [*{id(each): each for each in needed}.values(), module]
