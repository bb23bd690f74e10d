"""Rebuilds the steps behind a stored grouping, and checks that they still give it."""

from __future__ import annotations

import numpy as np

from exprmap import tl
from exprmap._axis import Items, as_labels, select, stored_params
from exprmap._axis.circularity import label_columns
from exprmap._axis.items import UNKNOWN_LABEL, GeneChoice
from exprmap._provenance import mask_of, traits_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.memory import require_memory
from exprmap.core.cluster.regrouping import Recipe
from exprmap.core.groups import UNASSIGNED
from exprmap.core.preprocess.selection import moments_of
from exprmap.core.stats.crosstab import is_nested, same_groups
from exprmap.core.stats.label_tests import Analysis
from exprmap.core.stats.replicates import Replicates


class NotRepeatableError(UnsuitableDataError):
    """A step cannot be run again; the message says why, and what would help."""


def recipe_of(items: Items) -> Recipe:
    """Return the procedure with which ``core.cluster.regrouping`` makes the grouping again."""
    params = stored_params(items.adata, items.source)
    traits = traits_of(params.get("tool"))
    if traits.regroup is None:
        tools = ", ".join(f"tl.{tool}" for tool in dir(tl) if traits_of(tool).regroup)
        maker = f"tl.{params['tool']}" if params else "no exprmap tool under this name"
        raise NotRepeatableError(
            f"'{items.source}' was made by {maker}, and only these can be repeated: {tools}."
        )
    if params.get("use_rep"):
        raise NotRepeatableError(
            f"'{items.source}' was made on '{params['use_rep']}', which cannot be computed again. "
            "Make the groups on the expression values."
        )
    return Recipe(dict(params), traits.regroup, traits.relink)


def require_same_groups(items: Items, repeated: np.ndarray) -> None:
    """Refuse to go on if the recipe no longer gives the stored groups."""
    if not same_groups(items.labels(items.source).codes, repeated):
        raise NotRepeatableError(
            f"The data no longer gives the groups in '{items.source}': they, the samples, the "
            "genes or the values have changed. Make the groups again."
        )


def analysis_behind(
    tested: Items, choice: GeneChoice, label: str, design: Replicates, n_jobs: int | None
) -> Analysis:
    """Rebuild the gene choice and the grouping, if on the real labels they give those in use."""
    adata, key = tested.adata, choice.key or ""
    if choice.fitted_by or choice.label == UNKNOWN_LABEL:
        raise NotRepeatableError(choice.remedy)
    items = select(adata, axis="obs", groupby=tested.source)
    recipe = recipe_of(items)
    params = stored_params(adata, key)
    if not params or params.get("genes_chosen_on"):
        raise NotRepeatableError(
            "The choice was not one call of pp.select_differential, or its record is gone. "
            "Choose the genes in one such call, and make the groups again."
        )
    pool, took_part = (
        mask_of(adata, key, axis) if params.get(f"mask_{axis}") else np.ones(length, bool)
        for axis, length in (("var", adata.n_vars), ("obs", adata.n_obs))
    )
    if pool is None or pool.sum() != params["n_candidates"]:
        raise NotRepeatableError(
            f"Some of the {params['n_candidates']:,} genes that they were chosen from are gone. "
            f"Keep all genes, and pass '{key}' as `mask_var`."
        )
    changed = NotRepeatableError(
        f"Choosing again as for '{key}' does not give the genes in use: the samples, labels or "
        "values have changed, or the list was altered. Choose the genes and make the groups again."
    )
    if took_part is None or params.get("layer") not in (None, *adata.layers):
        raise changed

    require_memory(
        8 * 6 * adata.n_obs * pool.sum(),
        f"Repeating a choice among {pool.sum():,} genes",
        "Choose among fewer, such as those of pp.select_variable, or set `n_permutations` to 0.",
    )
    x = select(adata, layer=items.layer, mask_var=pool).matrix()
    same_layer = params.get("layer") == items.layer
    values = x if same_layer else select(adata, layer=params.get("layer"), mask_var=pool).matrix()
    moments = moments_of(values)
    # The column may have been renamed or copied since.
    for name in dict.fromkeys([label, *label_columns(adata, choice)]):
        chosen_on = np.where(took_part, as_labels(adata.obs[name]).codes, UNASSIGNED)
        limits = params.get("n_top"), params.get("max_p")
        analysis = Analysis(x, moments, chosen_on, *limits, items.rows, recipe)
        genes = analysis.genes(chosen_on)
        if np.array_equal(np.flatnonzero(pool)[genes], items.features):
            if design.unit and not is_nested(design.units, chosen_on[tested.rows] + 1):
                raise NotRepeatableError(
                    f"'{label}' is shuffled by '{design.unit}', within which '{name}' varies."
                )
            require_same_groups(items, analysis.groups(genes, n_jobs)[items.rows])
            return analysis
    raise changed
