"""The ``som`` command, which stands in for SelTag's SOM program."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from exprmap.cli._reading import with_reading_options

if TYPE_CHECKING:
    from anndata import AnnData

    from exprmap._axis import Axis


@with_reading_options
def som(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="An expression file, or a GEO accession such as GDS3257."),
    ],
    grid: Annotated[
        str | None, Option(metavar="ROWSxCOLS", help="The grid, such as 3x2. [default: by size]")
    ] = None,
    metric: Annotated[
        str,
        Option(
            metavar="NAME",
            help="euclidean, sqeuclidean, manhattan, chebyshev, pearson, spearman or kendall. "
            "The last three may have abs_ or anti_ before them.",
        ),
    ] = "pearson",
    iterations: Annotated[
        int | None,
        Option(min=1, help="Training steps of one item each, rounded up to whole passes."),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over all items. [default: by size]")
    ] = None,
    genes: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the genes to use.")
    ] = None,
    fields: Annotated[
        Path | None, Option(metavar="SEL.xml", help="A selection of the samples to use.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="A group of the data file: the samples to use.")
    ] = None,
    samples_only: Annotated[
        bool, Option("--samples-only", help="--fields counts samples, not all declared fields.")
    ] = False,
    any_source: Annotated[
        bool, Option("--any-source", help="Apply selections made for a file of another name.")
    ] = False,
    axis: Annotated[str, Option(metavar="genes|samples", help="What to cluster.")] = "genes",
    layer: Annotated[
        str | None,
        Option(metavar="NAME", help="The layer to use; X takes values as they are."),
    ] = None,
    scale: Annotated[
        str, Option(metavar="none|zscore|minmax", help="How each item is scaled first.")
    ] = "none",
    method: Annotated[str, Option(metavar="online|batch", help="The training.")] = "online",
    topology: Annotated[
        str, Option(metavar="rectangular|hexagonal", help="The shape of the cells.")
    ] = "rectangular",
    toroidal: Annotated[bool, Option("--toroidal", help="Join the grid's opposite edges.")] = False,
    neighborhood: Annotated[
        str, Option(metavar="bubble|gaussian", help="How the winner's neighbours move.")
    ] = "bubble",
    restarts: Annotated[
        int | None, Option(min=1, help="Starts, of which the best is kept. [default: by size]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    jobs: Annotated[int | None, Option(help="Threads to use. [default: all cores]")] = None,
    save_cluster: Annotated[
        list[str] | None,
        Option(
            metavar="N=SEL.xml", help="Save cluster N of the report as a selection. Repeatable."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.h5ad", help="Save the data and the map."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace output files that exist.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Cluster genes or samples on a self-organizing map, and print SelTag's report."""
    import math
    import time

    from exprmap import datasets, io, tl
    from exprmap._axis import select
    from exprmap.cli import _som_options as options
    from exprmap.cli._outputs import check_outputs, inputs_of
    from exprmap.cli._seltag import check_group, report, report_clusters, save_clusters, selected

    shape, side = options.grid_shape(grid), options.axis_named(axis)
    options.at_most_one(fields=fields, group=group)
    options.at_most_one(iterations=iterations, epochs=epochs)
    selections = options.clusters_to_save(save_cluster or [])
    inputs = [*inputs_of(data, reading), genes, fields]
    if output is not None and output.suffix.lower() != ".h5ad":
        raise ValueError(f"--output must name an .h5ad file, not '{output}'.")
    check_outputs([*(path for _, path in selections), output], inputs, force)

    adata = datasets.load(data, positions=True, **reading)
    chosen: dict[str, Any] = {"axis": side, "layer": layer, "mask_obs": group}
    if genes is not None:
        chosen["mask_var"] = selected(adata, genes, "var", False, any_source)
    if fields is not None:
        chosen["mask_obs"] = selected(adata, fields, "obs", samples_only, any_source)
    if group is not None:
        check_group(adata, group)
    if layer is None:
        chosen["layer"] = _layer_to_map(adata, side)
    items = select(adata, **chosen)
    started = time.perf_counter()
    tl.som(
        adata,
        shape,
        metric=metric,
        scale=scale,
        n_epochs=epochs if iterations is None else math.ceil(iterations / len(items)),
        method=method,
        topology=topology,
        toroidal=toroidal,
        neighborhood=neighborhood,
        n_restarts=restarts,
        rng=seed,
        n_jobs=jobs,
        **chosen,
    )
    key = items.key("som", None)
    # The files come first, as a reader such as `head` may close the output early.
    try:
        if output is not None:
            io.write(adata, output)
        save_clusters(items, report_clusters(items.unmasked(), key), selections)
    finally:
        print(report(items, key, time.perf_counter() - started), end="")


def _layer_to_map(adata: AnnData, axis: Axis) -> str:
    """Normalise, into a layer, the values that ``tl.som`` would refuse."""
    from exprmap import pp
    from exprmap._axis import select
    from exprmap._axis.scale_check import why_unfit

    items = select(adata, axis=axis)
    if not why_unfit(items, items.matrix(keep_sparse=True)):
        return "X"
    layer = "logcounts"
    while layer in adata.layers:
        layer += "_"
    pp.normalize(adata, key_added=layer)
    return layer
