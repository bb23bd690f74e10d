# Values as trees of plain vectors, which rpy2 and reticulate both carry
# unchanged. _wire.py is the other end. What Python has no place for goes into
# a node's field `r`, as text; .decode() restores it when it is handed back.

# _wire.py reads this version, to keep out code that a file has brought.
.pack <- function(value) rawToChar(serialize(value, NULL, ascii = NA, version = 2))

.unpack <- function(text) unserialize(charToRaw(text))

.isPlain <- function(value) {
    is.factor(value) ||
        (typeof(value) %in% c("logical", "integer", "double", "character") &&
            !isS4(value) && all(oldClass(value) %in% c("AsIs", "table")))
}

.isFrame <- function(value) {
    is.data.frame(value) || methods::is(value, "DataFrame")
}

.isSparse <- function(value) isS4(value) && methods::is(value, "sparseMatrix")

# Anything can be encoded, but only these values mean something to Python.
.canEncode <- function(value) {
    if (.isFrame(value) || (is.list(value) && !is.object(value))) {
        return(all(vapply(as.list(value), .canEncode, NA)))
    }
    is.null(value) || .isPlain(value) || .isSparse(value)
}

.uniqueNames <- function(values) {
    given <- names(values)
    if (is.null(given)) given <- character(length(values))
    blank <- is.na(given) | !nzchar(given)
    given[blank] <- which(blank)
    make.unique(given)
}

.encode <- function(value) {
    if (is.null(value)) {
        list(type = "null")
    } else if (.isSparse(value)) {
        .encodeSparse(value)
    } else if (.isFrame(value)) {
        .encodeFrame(value)
    } else if (is.list(value) && !is.object(value)) {
        .encodeList(value)
    } else if (.isPlain(value)) {
        .encodePlain(value)
    } else {
        list(type = "object", values = .pack(value))
    }
}

.encodeList <- function(values, encode = .encode) {
    keys <- .uniqueNames(values)
    node <- list(
        type = "list", names = enc2utf8(keys),
        items = lapply(unname(values), encode)
    )
    if (length(keys) && !identical(keys, names(values))) {
        node$r <- .pack(list(keys = keys, names = names(values)))
    }
    node
}

.encodePlain <- function(value) {
    single <- length(value) == 1 && is.null(attributes(value))
    if (single && is.na(value) && !is.double(value)) {
        return(list(type = "null", r = .pack(list(value = value))))
    }
    named <- !is.null(names(value)) && identical(names(attributes(value)), "names")
    if (named && identical(.uniqueNames(value), names(value))) {
        hint <- list(keys = names(value), names = names(value), unlist = TRUE)
        return(c(.encodeList(as.list(value)), r = .pack(hint)))
    }
    node <- .encodeVector(value)
    if (single) node$shape <- NULL
    node
}

.encodeVector <- function(value) {
    shape <- if (is.null(dim(value))) length(value) else dim(value)
    fields <- if (is.factor(value)) .factorFields(value) else .atomicFields(value)
    node <- c(fields, list(shape = as.array(shape)))
    kept <- attributes(value)
    kept[c("dim", if (is.factor(value)) c("class", "levels"))] <- NULL
    if (length(value) == 1 && identical(kept$class, "AsIs")) kept$class <- NULL
    hint <- if (length(kept)) list(attributes = kept, shape = shape)
    # With missing values, Python holds text as categories and a matrix as doubles.
    changesType <- is.character(value) || length(shape) > 1
    if (changesType && !is.null(node[["missing"]])) hint$mode <- typeof(value)
    if (length(hint)) node$r <- .pack(hint)
    node
}

.factorFields <- function(value) {
    value <- factor(value, stats::na.omit(levels(value)), exclude = NA)
    codes <- as.integer(value) - 1L
    list(
        type = if (is.ordered(value)) "ordered" else "factor",
        levels = enc2utf8(levels(value)), values = as.array(replace(codes, is.na(codes), -1L))
    )
}

.atomicFields <- function(value) {
    fields <- list(type = typeof(value))
    # A bare matrix crosses without a copy.
    if (is.object(value) || !is.double(value)) attributes(value) <- NULL
    if (!is.double(value) && anyNA(value)) {
        fields$missing <- as.array(is.na(value))
        value[is.na(value)] <- vector(typeof(value), 1)
    }
    fields$values <- if (is.character(value)) enc2utf8(value) else as.array(value)
    fields
}

.encodeSparse <- function(value) {
    general <- methods::as(methods::as(value, "generalMatrix"), "CsparseMatrix")
    if (!methods::.hasSlot(general, "x")) {
        general <- methods::as(general, "lMatrix")
    }
    data <- if (anyNA(general@x)) as.double(general@x) else general@x
    node <- list(
        type = "sparse", shape = as.array(dim(general)),
        rows = as.array(general@i), starts = as.array(general@p),
        data = .encodeVector(data)
    )
    layouts <- c("TsparseMatrix", "RsparseMatrix")
    hint <- list()
    if (methods::is(value, layouts[1])) hint$layout <- layouts[1]
    if (methods::is(value, layouts[2])) hint$layout <- layouts[2]
    if (length(unlist(dimnames(value)))) hint$dimnames <- dimnames(value)
    if (length(hint)) node$r <- .pack(hint)
    node
}

.encodeFrame <- function(table) {
    node <- .encodeList(as.list(table), .encodeColumn)
    node$type <- "frame"
    node$shape <- as.array(nrow(table))
    numbered <- is.data.frame(table) && .row_names_info(table) <= 0
    if (!numbered && !is.null(rownames(table))) {
        node$index <- enc2utf8(rownames(table))
    }
    if (!identical(class(table), "data.frame")) {
        hint <- if (!is.null(node[["r"]])) .unpack(node[["r"]])
        node$r <- .pack(c(hint, list(class = class(table))))
    }
    node
}

# Dates, lists, ranges and the like become text. The originals are looked up by
# that text, so they stay with their rows when Python subsets or reorders.
.encodeColumn <- function(column) {
    if (.isPlain(column) && length(dim(column)) < 2 && !anyNA(levels(column))) {
        return(.encodeVector(unname(column)))
    }
    if (is.null(column)) {
        return(.encode(NULL))
    }
    text <- .asText(column)
    if (!identical(.takeRows(column, match(text, text)), column)) {
        text <- make.unique(paste(text))
    }
    node <- .encodeVector(text)
    node$r <- .pack(list(originals = column, text = text))
    node
}

.asText <- function(column) {
    if (inherits(column, "POSIXt")) {
        # format() cuts the microseconds off without rounding.
        text <- format(column + 5e-7, "%Y-%m-%d %H:%M:%OS6%z")
        return(unname(sub(".000000", "", text, fixed = TRUE)))
    }
    if (methods::is(column, "CompressedList")) {
        # Taking such a list apart element by element would take minutes.
        text <- as.character(column@unlistData)
        owner <- factor(rep(seq_along(column), S4Vectors::elementNROWS(column)), seq_along(column))
        return(vapply(split(text, owner), paste, "", collapse = "; ", USE.NAMES = FALSE))
    }
    if (length(dim(column)) > 1) column <- asplit(as.matrix(column), 1)
    nested <- is.list(column) ||
        (methods::is(column, "List") && !methods::is(column, "Ranges"))
    if (!nested) {
        return(unname(as.character(column)))
    }
    joined <- function(entry) {
        tryCatch(paste(entry, collapse = "; "), error = function(e) class(entry)[1])
    }
    vapply(as.list(column), joined, "", USE.NAMES = FALSE)
}

.takeRows <- function(value, rows) {
    if (length(dim(value)) > 1) value[rows, , drop = FALSE] else value[rows]
}

.decode <- function(node, column = FALSE) {
    hint <- if (!is.null(node[["r"]])) .unpack(node[["r"]])
    switch(node$type,
        null = hint[["value"]],
        object = .unpack(node$values),
        list = .decodeList(node, hint),
        frame = .decodeFrame(node, hint),
        sparse = .decodeSparse(node, hint),
        .decodeVector(node, hint, column)
    )
}

.strings <- function(field) as.character(unlist(field))

.decodeList <- function(node, hint, column = FALSE) {
    values <- lapply(node$items, .decode, column = column)
    if (length(values) && !is.null(node[["names"]])) {
        names(values) <- .strings(node$names)
    }
    # An h5ad file sorts the keys.
    if (!is.null(hint[["keys"]]) && setequal(hint$keys, names(values))) {
        values <- values[hint$keys]
        names(values) <- hint[["names"]]
    }
    if (isTRUE(hint[["unlist"]])) unlist(values) else values
}

.decodeFrame <- function(node, hint) {
    columns <- .decodeList(node, hint, column = TRUE)
    index <- if (!is.null(node[["index"]])) .strings(node$index)
    n <- as.integer(node$shape)
    if (anyDuplicated(index) || any(hint[["class"]] %in% c("DFrame", "DataFrame"))) {
        table <- S4Vectors::make_zero_col_DFrame(n)
        table@listData <- columns
        rownames(table) <- index
        return(table)
    }
    if (!is.null(node[["attrs"]])) {
        attributes(columns) <- c(attributes(columns), .decode(node$attrs))
    }
    structure(
        columns,
        names = as.character(names(columns)),
        row.names = if (is.null(index)) .set_row_names(n) else index,
        class = if (is.null(hint[["class"]])) "data.frame" else hint$class
    )
}

.decodeSparse <- function(node, hint) {
    data <- .decode(node$data, column = TRUE)
    name <- if (is.logical(data)) "lgCMatrix" else "dgCMatrix"
    value <- methods::new(
        methods::getClass(name, where = asNamespace("Matrix")),
        i = as.integer(node$rows), p = as.integer(node$starts), x = data,
        Dim = as.integer(node$shape)
    )
    if (!is.null(hint[["dimnames"]])) {
        sizes <- unname(lengths(hint$dimnames))
        if (all(sizes == 0 | sizes == dim(value))) dimnames(value) <- hint$dimnames
    }
    if (is.null(hint[["layout"]])) value else methods::as(value, hint$layout)
}

.decodeVector <- function(node, hint, column) {
    value <- switch(node$type,
        character = .strings(node$values),
        factor = ,
        ordered = structure(
            match(node$values, seq_along(node$levels) - 1L),
            levels = .strings(node$levels), class = unique(c(node$type, "factor"))
        ),
        time = .POSIXct(as.double(node$values), node$zone),
        as.vector(node$values, node$type)
    )
    if (!is.null(node[["missing"]])) value[as.logical(node$missing)] <- NA
    shape <- as.integer(node[["shape"]])
    if (length(shape) > 1) dim(value) <- shape
    if (length(hint)) {
        return(.restoreVector(value, hint, shape))
    }
    # A bare vector of one element would return to Python as a scalar.
    if (identical(shape, 1L) && !column && !is.object(value)) I(value) else value
}

# Python may have changed the values since the hint was made; they come first.
.restoreVector <- function(value, hint, shape) {
    if (!is.null(hint[["originals"]])) {
        rows <- match(as.character(value), hint$text)
        return(if (anyNA(rows)) value else .takeRows(hint$originals, rows))
    }
    if (!is.null(hint[["mode"]])) value <- .restoreMode(value, hint$mode)
    kept <- hint[["attributes"]]
    if (length(kept) && identical(shape[-1], hint$shape[-1])) {
        if (!identical(shape, hint$shape)) {
            kept$names <- NULL
            if (!is.null(kept[["dimnames"]])) kept$dimnames[1] <- list(NULL)
        }
        if (!is.null(kept[["dimnames"]])) dim(value) <- shape
        attributes(value) <- c(attributes(value), kept)
    }
    value
}

.restoreMode <- function(value, mode) {
    if (mode == "character") {
        sorted <- !is.unsorted(order(as.character(levels(value)), method = "radix"))
        return(if (identical(class(value), "factor") && sorted) as.character(value) else value)
    }
    if (!is.double(value)) {
        return(value)
    }
    restored <- suppressWarnings(`storage.mode<-`(value, mode))
    same <- identical(is.na(restored), is.na(value)) && all(restored == value, na.rm = TRUE)
    if (same) restored else value
}

# Parts are what containers.R takes from an object and stores in it.
.encodeParts <- function(parts) {
    node <- .encodeList(parts, identity)
    node$items <- unname(Map(function(part, slot) {
        if (slot %in% c("obs_names", "var_names")) {
            .encodeVector(part)
        } else if (slot %in% c("obs", "var")) {
            .encodeList(part, .encodeColumn)
        } else if (slot == "assays") {
            .encodeList(part, function(values) .encode(.bareAssay(values)))
        } else {
            .encodeList(part)
        }
    }, parts, names(parts)))
    node
}

.bareAssay <- function(values) {
    if (.isSparse(values)) {
        values@Dimnames <- list(NULL, NULL)
        return(values)
    }
    if (methods::is(values, "DelayedArray") && DelayedArray::is_sparse(values)) {
        return(.bareAssay(methods::as(values, "dgCMatrix")))
    }
    unname(if (is.array(values)) values else as.matrix(values))
}

.decodeParts <- function(node) {
    slots <- .strings(node$names)
    parts <- Map(function(part, slot) {
        if (part$type != "list") {
            return(.decode(part, column = TRUE))
        }
        # Columns are stored by name, so repeated names must stay made unique.
        columns <- slot %in% c("obs", "var")
        hint <- if (!columns && !is.null(part[["r"]])) .unpack(part[["r"]])
        .decodeList(part, hint, columns)
    }, node$items, slots)
    stats::setNames(parts, slots)
}
