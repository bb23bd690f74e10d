from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Results, tool
from exprmap._lookup.stored_som import StoredSom
from exprmap._utils.checks import one_of, whole_number
from exprmap.core.som.nodes import LINKAGES, metaclusters

if TYPE_CHECKING:
    from anndata import AnnData


@tool(makes="groups")
def som_metaclusters(
    adata: AnnData,
    n_clusters: int,
    *,
    key: str | None = None,
    linkage: str = "ward",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Merge the nodes of a self-organizing map into a few larger clusters.

    A large grid has too many nodes to interpret one by one. The nodes are therefore clustered
    hierarchically, under the map's own distance. Data that were assigned to a map get the same
    clusters, under the same numbers, as the data that trained it.

    Parameters
    ----------
    {adata}
    n_clusters
        The number of metaclusters.
    key
        The name of the map, where there are several.
    linkage
        ``"ward"``, ``"average"`` or ``"complete"``.
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["gene_som_metacluster"]`` or ``obs["som_metacluster"]``, and each node's
        metacluster to the table ``nodes`` in ``uns`` under the same name.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.pl.som_profiles : Draw each node's mean profile.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[4, 4])
    >>> em.tl.som_metaclusters(adata, 3)
    >>> adata.var["gene_som_metacluster"].value_counts()
    gene_som_metacluster
    1    197
    2    187
    3    116
    Name: count, dtype: int64
    """
    som = StoredSom.find(adata, key)
    added = som.items.key("", f"{som.key}_metacluster" if key_added is None else key_added)
    if added == som.key:
        raise ValueError(f"`key_added` cannot be '{added}': that is the map itself.")
    n_clusters = whole_number("n_clusters", n_clusters)
    groups = metaclusters(
        som.entry["codes"],
        np.asarray(som.entry["nodes"]["size"], dtype=np.int64),
        n_clusters,
        metric=som.params["metric"],
        linkage=one_of("linkage", linkage, LINKAGES),
    )
    results = Results(
        som.items,
        added,
        "som_metaclusters",
        som=som.key,
        som_checksum=som.checksum,
        n_clusters=n_clusters,
        linkage=linkage,
    )
    results.groups(added, groups[som.nodes], n_clusters)
    table = {"node": som.entry["nodes"]["node"].to_numpy(), "metacluster": (groups + 1).astype(str)}
    results.summary(nodes=pd.DataFrame(table))
    return results.commit(copy)
