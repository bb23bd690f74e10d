# Which parts of an object Python gets to see, and how its changes are stored.

.takesEverything <- c(
    "pp.collapse_probes", "report.analyze", "report.write", "report.save",
    "report._record.edited_layer"
)
.ranksDates <- c(
    "tl.associations", "tl.design", "tl.variance_explained", "report.analyze", "report.write"
)

# Where Python keeps each assay's transforms, and its name for the main assay there.
.historyEntry <- "exprmap_history"
.mainHistory <- "_X"

.asContainer <- function(x, argument = "x") {
    if (identical(class(x)[1], "Seurat")) {
        .fail("`", argument, "` is a Seurat object. Pass Seurat::as.SingleCellExperiment() of it.")
    }
    if (.isContainer(x)) {
        if (!length(.getAssays(x))) .fail("`", argument, "` has no assay.")
        return(x)
    }
    if (.isFrame(x)) {
        parts <- tryCatch(.tableParts(x), error = function(e) .fail(conditionMessage(e)))
        names(parts$assays) <- "exprs"
        return(.fromParts(parts, "SingleCellExperiment"))
    }
    if (length(dim(x)) != 2 || (is.matrix(x) && !is.numeric(x))) {
        .fail(
            "`", argument, "` must be a numeric matrix with the genes in rows, a data frame, a ",
            "SummarizedExperiment, a SingleCellExperiment, an ExpressionSet, a DGEList or an EList."
        )
    }
    # A matrix may have missing names, as gene symbols often do; a container may not.
    if (anyNA(rownames(x))) rownames(x) <- paste(rownames(x))
    if (anyNA(colnames(x))) colnames(x) <- paste(colnames(x))
    SingleCellExperiment::SingleCellExperiment(list(exprs = x))
}

.assayNames <- function(x) .uniqueNames(.getAssays(x))

.mainAssay <- function(x) c(intersect(c("logcounts", "exprs"), .assayNames(x)), .assayNames(x))[1]

.assayName <- function(x, chosen) {
    if (is.null(chosen)) {
        return(NULL)
    }
    names <- .assayNames(x)
    name <- if (is.numeric(chosen)) names[chosen] else chosen
    if (length(name) != 1 || !name %in% names) {
        .fail("`assay.type` must be one of '", paste(names, collapse = "', '"), "'.")
    }
    name
}

.assayOf <- function(x, name) {
    values <- .getAssays(x)[[match(name, .assayNames(x))]]
    dimnames(values) <- dimnames(x) %||% if (isS4(values)) list(NULL, NULL)
    values
}

# By names, since DESeq2's version number is a list that answers to any subscript.
.isResult <- function(entry) {
    is.list(entry) && "params" %in% names(entry) && "tool" %in% names(entry[["params"]])
}

.partsToSend <- function(x, main, named, everything) {
    parts <- .getParts(x)
    parts$obs_names <- make.unique(parts$obs_names)
    parts$var_names <- make.unique(parts$var_names)
    parts$uns <- Filter(.canEncode, parts$uns[!duplicated(names(parts$uns))])
    parts$uns[["exprmap_python"]] <- NULL
    # The guard on label-chosen genes reads which genes a PCA used from scanpy's slot.
    inPca <- parts$var_names %in% rownames(attr(parts$obsm[["X_PCA"]], "rotation"))
    if (any(inPca)) parts$varm[["PCs"]] <- cbind(as.double(inPca))
    names(parts$assays) <- .assayNames(x)
    others <- setdiff(names(parts$assays), main)
    needed <- c(named, if (everything) others)
    for (key in names(Filter(.isResult, parts$uns))) {
        params <- parts$uns[[key]]$params
        if (isTRUE(params[["main_assay"]] %in% others) && is.null(params[["layer"]])) {
            parts$uns[[key]]$params[["layer"]] <- params[["main_assay"]]
        }
        needed <- c(needed, parts$uns[[key]]$params[["layer"]])
    }
    history <- parts$uns[[.historyEntry]]
    if (!is.null(steps <- history[[main]] %||% history[[.mainHistory]])) {
        parts$uns[[.historyEntry]][c(main, .mainHistory)] <- list(steps)
    }
    needed <- intersect(needed, names(parts$assays))
    parts$assays <- c(list(.main = parts$assays[[main]]), parts$assays[needed])
    parts
}

# Dates otherwise cross as text, which has no order.
.datesToSend <- function(parts) {
    lapply(parts[names(.nouns)], function(columns) {
        dates <- Filter(function(column) inherits(column, c("Date", "POSIXt")), columns)
        lapply(dates, function(column) as.double(as.POSIXct(column)))
    })
}

# Python's X comes back as the assay `.main`.
.storeChanges <- function(x, changes, main) {
    if (length(changes$assays) && is(x, "SummarizedExperiment")) {
        SummarizedExperiment::assayNames(x) <- .assayNames(x)
    }
    rewritten <- names(changes$assays) == ".main"
    names(changes$assays)[rewritten] <- main
    # scater looks for a t-SNE map under this name. One that is not ours stays.
    if (.isSingleCell(x) && "X_tsne" %in% names(changes$obsm)) {
        maps <- SingleCellExperiment::reducedDims(x)
        if (is.null(maps[["TSNE"]]) || identical(maps[["TSNE"]], maps[["tsne"]])) {
            changes$obsm["X_TSNE"] <- changes$obsm["X_tsne"]
        }
    }
    .setParts(x, .withMainAssay(changes, main, .assayNames(x), any(rewritten)))
}

# Python records its X as no layer, which says too little once assays are added.
.withMainAssay <- function(parts, main, assays, rewritten = FALSE) {
    if (!is.null(history <- parts$uns[[.historyEntry]])) {
        if (rewritten || is.null(history[[main]])) history[[main]] <- history[[.mainHistory]]
        parts$uns[[.historyEntry]] <- history[names(history) != .mainHistory]
    }
    for (key in names(Filter(.isResult, parts$uns))) {
        recorded <- parts$uns[[key]]$params[["main_assay"]]
        if (!isTRUE(recorded %in% assays)) parts$uns[[key]]$params[["main_assay"]] <- main
    }
    parts
}
