# What the generated functions do. Each gives its Python name and its own frame.

.run <- function(name, frame) .update(name, .argumentsIn(frame))$x

.update <- function(name, arguments) {
    arguments <- .withOwnDesign(name, .withEditedAssay(name, .prepare(arguments)))
    axis <- arguments[["axis"]] %||% if (name == "tl.sgi") "var" else "obs"
    arguments <- .withSizeFactors(name, .storeGivenValues(.withAssays(name, arguments), axis))
    x <- arguments[["x"]]
    if (name == "pp.collapse_probes") .checkCollapse(x, arguments[["method"]])
    main <- .mainAssayFor(name, arguments)
    reply <- .callPython(name, .encodeArguments(name, arguments), update = TRUE)
    x <- if (is.null(reply[["changes"]])) {
        .rebuild(x, .decodeParts(reply[["parts"]]), main, arguments[["by"]])
    } else {
        .storeChanges(x, .decodeParts(reply[["changes"]]), main)
    }
    list(x = .withShortNotes(x), key = reply[["key"]])
}

.calculate <- function(name, frame) {
    arguments <- .argumentsIn(frame)
    # The values are returned alone, so no assay of the user's is at stake.
    if (name %in% names(.transformed)) arguments[["name"]] <- "calculated"
    updated <- .update(name, arguments)
    x <- updated$x
    key <- updated[["key"]]
    entry <- if (!is.null(key)) .getMetadata(x)[[key]]
    if (is.null(key) || !is.null(entry$params[["target"]])) {
        assay <- c(intersect(entry$params[["target"]], .assayNames(x)), .mainAssay(x))
        return(.assayOf(x, assay[1]))
    }
    parts <- .getParts(x)
    if (name == "pp.annotate_genes") {
        facts <- c("symbol", "approved_symbol", "biotype", "chromosome", "length")
        facts <- as.list(parts$var)[intersect(facts, names(parts$var))]
        ids <- .ownNames(x, "var")
        return(data.frame(facts, row.names = if (length(ids)) make.unique(ids)))
    }
    for (axis in unique(c(entry$params$axis, names(.nouns)))) {
        if (!is.null(map <- parts[[paste0(axis, "m")]][[paste0("X_", key)]])) {
            return(`rownames<-`(map, .ownNames(x, axis)))
        }
        if (!is.null(column <- parts[[axis]][[key]])) {
            return(stats::setNames(column, .ownNames(x, axis)))
        }
    }
    columns <- parts[[entry$params$axis]]
    columns <- columns[startsWith(as.character(names(columns)), paste0(key, "_"))]
    if (name == "tl.project") {
        entry$coords <- `rownames<-`(parts$obsm[[paste0("X_", entry$params$basis)]], colnames(x))
    }
    entry[["provenance"]] <- NULL
    c(entry, lapply(columns, stats::setNames, .ownNames(x, entry$params$axis)))
}

.value <- function(name, frame) {
    arguments <- .rewritable(.prepare(.argumentsIn(frame)))
    if (startsWith(name, "get.")) .refuseGivenValues(arguments)
    reply <- .callPython(name, .encodeArguments(name, arguments))
    value <- .decode(reply[["value"]])
    if (is.null(value)) invisible() else value
}

.report <- function(name, frame) {
    arguments <- .rewritable(.argumentsIn(frame))
    # Any option, a seed included, makes Python analyse anew.
    hasOptions <- length(setdiff(names(arguments), c("x", "path", "force"))) > 0
    if (hasOptions || is.null(.getMetadata(.asContainer(arguments[["x"]]))[["report"]])) {
        arguments["seed"] <- list(arguments[["seed"]])
    }
    invisible(.update(name, arguments)$x)
}

# A document may be knitted again, and then replaces the report that it wrote before.
.rewritable <- function(arguments) {
    if (isTRUE(getOption("knitr.in.progress")) && "force" %in% names(arguments)) {
        page <- arguments[["path"]]
        start <- if (isTRUE(file.exists(page %||% ""))) readLines(page, 20, warn = FALSE)
        isOurs <- any(grepl('name="generator" content="exprmap', start, useBytes = TRUE))
        # In a folder, Python itself replaces only what it wrote.
        if (is.null(page) || isOurs) arguments[["force"]] <- TRUE
    }
    arguments
}

.read <- function(name, frame) {
    arguments <- .argumentsIn(frame)
    if (!isTRUE(arguments[["as"]] %in% .classes)) {
        .fail("`as` must be one of ", toString(.classes), ".")
    }
    nodes <- .encodeArguments(name, arguments[names(arguments) != "as"])
    nodes$as <- .encode(arguments[["as"]])
    reply <- .callPython(name, nodes)
    if (!is.null(reply[["whole"]])) {
        return(.withShortNotes(.toR(reply[["whole"]], arguments[["as"]], reply[["extras"]])))
    }
    parts <- .decodeParts(reply[["parts"]])
    # The file's main matrix should be the main assay, also beside a layer called "exprs".
    layers <- names(parts$assays)[-1]
    main <- setdiff(c("exprs", "logcounts", "X"), layers)[1]
    # The result of a large table has none.
    if (length(parts$assays)) names(parts$assays)[1] <- main
    .withShortNotes(.fromParts(.withMainAssay(parts, main, layers), arguments[["as"]]))
}

.distances <- function(name, frame) {
    arguments <- .argumentsIn(frame)
    axis <- .pythonAxis(arguments[["axis"]]) %||% "obs"
    rows <- lapply(Filter(Negate(is.null), arguments[c("x", "y")]), function(data) {
        data <- .asContainer(data)
        values <- .assayOf(data, .assayName(data, arguments[["assay.type"]]) %||% .mainAssay(data))
        if (axis == "var") as.matrix(values) else t(as.matrix(values))
    })
    fields <- lapply(rows, colnames)
    if (!is.null(fields$x) && !is.null(fields$y) && !identical(fields$x, fields$y)) {
        if (anyDuplicated(fields$x) || anyDuplicated(fields$y) || !setequal(fields$x, fields$y)) {
            .fail("`x` and `y` must have the same ", .nouns[names(.nouns) != axis], ".")
        }
        rows$y <- rows$y[, fields$x, drop = FALSE]
    }
    given <- c(lapply(rows, unname), arguments[c("metric", "num.threads")])
    distances <- .decode(.callPython(name, Map(.encodeArgument, given, names(given)))[["value"]])
    `dimnames<-`(distances, list(rownames(rows$x), rownames(rows$y %||% rows$x)))
}
