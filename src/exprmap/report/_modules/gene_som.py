"""The self-organizing map of genes, as Tamayo et al. and SelTag make it."""

from __future__ import annotations

from collections.abc import Iterator

from exprmap import pl, tl
from exprmap._utils.messages import distance_name
from exprmap.report._modules._gene_caps import genes_of, most_variable
from exprmap.report._parts import Column, ExplorerPart, Figure, Module, Section
from exprmap.report._run import Run

_MAX_GENES = 5000
_MAX_PORTRAITS = 30
# Beyond these, the profiles are panels of tiny text.
_MAX_PANELS = 20
_MAX_ON_AXIS = 12


def _steps(run: Run) -> None:
    if run.follows("seltag") or run.options.grid or run.options.time:
        where = most_variable(run, _MAX_GENES, "on_som")
        run.attempt("gene_som", tl.som, what="the gene SOM", grid=run.options.grid, **where)


def _sections(run: Run) -> Iterator[Section]:
    if "gene_som" not in run:
        return
    adata, (rows, columns) = run.adata, run["gene_som"]["params"]["grid"]
    groupings = filter(None, [run.options.time, run.label, run.state.clusters])
    groupby = next((name for name in groupings if run.obs[name].nunique() <= _MAX_PORTRAITS), None)
    n_shown = run.obs[groupby].nunique() if groupby else run.n_samples
    figures = []
    if n_shown <= _MAX_PORTRAITS:
        caption = (
            f"The grid, once for each {'group' if groupby else 'sample'}. A cell is red where its "
            "genes are above their usual level, and blue where below."
        )
        title = "Portraits on the gene SOM"
        figures.append(
            Figure(
                "som_portraits",
                title,
                lambda: pl.som_portraits(adata, groupby, key="gene_som"),
                caption,
            )
        )
    is_legible = rows * columns <= _MAX_PANELS and n_shown <= _MAX_ON_AXIS
    if (run.options.grid or is_legible) and not run.options.time:
        title = "Mean profiles of the gene SOM"
        figures.append(
            Figure(
                "som_profiles",
                title,
                lambda: pl.som_profiles(adata, "gene_som", groupby=groupby),
                "Each panel is a cell of the grid, with its n genes. The line is their mean, and "
                "the band one standard deviation to each side.",
            )
        )
    text = (
        f"A self-organizing map sorts the {genes_of(run, 'gene_som')} into a {rows} x {columns} "
        "grid, with similar profiles side by side. Any genes can be sorted like this, so the "
        "pattern is a summary and not a test."
    )
    yield Section("som", "Gene grid (SOM)", text, figures, folded=True)


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if "gene_som" in run:
        yield Column("gene_som", "SOM cell", "var")


def _methods(run: Run) -> Iterator[str]:
    if "gene_som" in run:
        used = run["gene_som"]["params"]
        yield (
            f"The {genes_of(run, 'gene_som')} were clustered on a {used['grid'][0]} x "
            f"{used['grid'][1]} self-organizing map (Tamayo et al. 1999) by "
            f"{distance_name(used['metric'])}, in {used['n_epochs']} passes."
        )


MODULE = Module(
    needs=["gene_choice"],
    question="genes",
    steps=_steps,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
    citations={
        "Tamayo et al. 1999": "Tamayo P et al. (1999). Interpreting patterns of gene expression "
        "with self-organizing maps: methods and application to hematopoietic differentiation. "
        "PNAS 96, 2907-2912."
    },
)
