#' Return a tree as an hclust object
#'
#' The tree of [runHierarchical()], for [stats::cutree()], [stats::as.dendrogram()] and the
#' packages that draw heat maps.
#'
#' @inheritParams getTanglegram
#' @param space `"expression"`, or `"map"` for the tree on the map.
#' @return An object of class [stats::hclust], labelled with the items' names.
#' @seealso [plotDendrogram()], [getDendrogram()]
#' @examples
#' tree <- getHclust(runHierarchical(datasetTissues(), n_clusters = 7))
#' table(stats::cutree(tree, 7))
#' @export
getHclust <- function(x, space = "expression", key = NULL) {
    if (!isTRUE(space %in% c("expression", "map"))) {
        .fail("`space` must be one of 'expression', 'map'.")
    }
    suffix <- if (space == "map") "_map" else ""
    leaves <- getTanglegram(x, key = key)
    # The getter has refused any key that names no tree, and any doubt about which is meant.
    isTree <- function(entry) .isResult(entry) && entry$params$tool == "hierarchical"
    keys <- names(Filter(isTree, .getMetadata(x)))
    key <- key %||% c(intersect("hierarchical", keys), keys)[1]
    entry <- .getMetadata(x)[[key]]
    linkage <- entry[[paste0("linkage", suffix)]]
    if (is.null(linkage)) {
        .fail("There is no tree on a map. Call runHierarchical() with a map as `basis`.")
    }
    axis <- entry$params$axis
    rows <- match(leaves$name, make.unique(.itemNames(x, axis)))
    # scipy numbers leaves and then joins from 0. R has the leaves negative, in the object's order.
    numbers <- .getTable(x, axis)[[paste0(key, "_leaf")]][rows]
    nodes <- c(-as.integer(rank(rows))[order(numbers)], seq_len(nrow(linkage)))
    structure(list(
        merge = matrix(nodes[linkage[, c(1, 2)] + 1], ncol = 2), height = linkage[, 3],
        order = as.integer(rank(rows))[order(leaves[[paste0("position", suffix)]])],
        labels = as.character(leaves$name)[order(rows)], method = entry$params$linkage,
        dist.method = if (nzchar(suffix)) "euclidean" else entry$params$metric
    ), class = "hclust")
}
