# Turns arguments as R users give them into what the Python functions take.

.nouns <- c(obs = "samples", var = "genes")
.takeValues <- c("label", "groupby", "basis", "dimred", "batch", "size_factors")

# `reference` is a data set to the tools that place new samples, and elsewhere a choice of samples.
.dataArguments <- function(arguments) {
    c("x", if (length(dim(arguments[["reference"]])) == 2) "reference")
}

# The arguments of the function whose frame this is.
.argumentsIn <- function(frame) {
    named <- mget(ls(frame), frame)
    absent <- names(named)[vapply(named, rlang::is_missing, NA)]
    if (length(absent)) .fail("`", absent[1], "` is missing, and has no default.")
    if (!exists("...", frame, inherits = FALSE)) {
        return(named)
    }
    further <- eval(quote(list(...)), frame)
    if (!all(nzchar(rlang::names2(further)))) .fail("Further arguments must have names.")
    c(named, further)
}

.pythonAxis <- function(axis) {
    if (is.null(axis)) {
        return(NULL)
    }
    found <- names(.nouns)[.nouns %in% axis | names(.nouns) %in% axis]
    if (length(found) != 1) .fail("`axis` must be \"samples\" or \"genes\".")
    found
}

.prepare <- function(arguments) {
    for (data in intersect(.dataArguments(arguments), names(arguments))) {
        arguments[[data]] <- .asContainer(arguments[[data]], data)
    }
    x <- arguments[["x"]]
    arguments[["axis"]] <- .pythonAxis(arguments[["axis"]])
    arguments[["assay.type"]] <- .assayName(x, arguments[["assay.type"]])
    arguments[["subset_row"]] <- .asMask(x, "var", arguments[["subset_row"]], "subset_row")
    arguments[["subset_col"]] <- .asMask(x, "obs", arguments[["subset_col"]], "subset_col")
    if (!"reference" %in% .dataArguments(arguments)) {
        arguments[["reference"]] <- .asMask(x, "obs", arguments[["reference"]], "reference")
    }
    if ("seed" %in% names(arguments)) {
        arguments[["seed"]] <- arguments[["seed"]] %||% sample.int(.Machine$integer.max, 1)
    }
    arguments
}

# A DESeqDataSet's design is the default, if it holds the columns that the call names.
.withOwnDesign <- function(name, arguments) {
    x <- arguments[["x"]]
    argument <- if (name == "tl.design") "formula" else if (.analysesAnew(name, arguments)) "design"
    if (!is.null(argument) && is.null(arguments[[argument]]) && is(x, "DESeqDataSet")) {
        columns <- if (is(own <- DESeq2::design(x), "formula")) all.vars(own)
        if (length(columns) && all(unlist(arguments[c("label", "block", "batch")]) %in% columns)) {
            # Such a formula cannot say which samples are one patient's.
            arguments[c(argument, "unit")] <- list(own, arguments[["unit"]] %||% "auto")
        }
    }
    arguments
}

.encodeArguments <- function(name, arguments) {
    Map(function(value, argument) {
        if (argument == "x" && name == "io.write") {
            return(list(whole = .fromR(value)))
        }
        if (argument == "tables") {
            if (!is.list(value) || .isFrame(value)) .fail("`tables` must be a list of data sets.")
            tables <- lapply(value, function(x) {
                .encodeArguments(name, list(x = .asContainer(x, "tables")))$x
            })
            areNamed <- length(value) > 1 && rlang::is_dictionaryish(value)
            return(list(tables = unname(tables), names = .encode(if (areNamed) names(value))))
        }
        if (argument %in% .dataArguments(arguments)) {
            main <- if (argument == "x") .mainAssayFor(name, arguments) else .mainAssay(value)
            named <- unlist(arguments[c("assay.type", "size_factors")])
            named <- c(named, .assaysAtStake(name, arguments))
            # One library under two names shows only in its counts.
            if (name == "tl.duplicates") named <- c(named, "counts")
            parts <- .partsToSend(value, main, named, name %in% .takesEverything)
            dates <- if (name %in% .ranksDates) .datesToSend(parts) else list()
            return(list(parts = .encodeParts(parts), dates = .encode(dates)))
        }
        .encodeArgument(value, argument)
    }, arguments, names(arguments))
}

.encodeArgument <- function(value, argument) {
    if (is(value, "formula")) value <- deparse1(value)
    if (is(value, "Rle") || (is.factor(value) && length(value) == 1)) value <- as.vector(value)
    if (is(value, "List") && !.isFrame(value)) value <- as.list(value)
    if (!.isFrame(value) && !.canEncode(value)) {
        .fail("`", argument, "` cannot be of class ", class(value)[1], ".")
    }
    if (is.atomic(value) && length(value) && is.null(dim(value))) {
        value <- unname(value)
        # R users type 3 where Python wants an integer.
        if (is.double(value) && isTRUE(all(value == round(value) & abs(value) < 2^31))) {
            value <- as.integer(value)
        }
    }
    .encode(value)
}

# Takes what `[` takes, or the name of a logical column.
.asMask <- function(x, axis, subset, argument) {
    if (is.null(subset) || (rlang::is_string(subset) && subset %in% names(.getTable(x, axis)))) {
        return(subset)
    }
    items <- .itemNames(x, axis)
    if (is.logical(subset)) {
        return(.inOrderOf(items, subset))
    }
    if (is.numeric(subset)) {
        mixed <- any(subset < 0) && any(subset > 0)
        if (anyNA(subset) || mixed || any(abs(subset) > length(items))) {
            .fail("`", argument, "` must hold positions from 1 to ", length(items), ".")
        }
        return(seq_along(items) %in% seq_along(items)[subset])
    }
    if (length(unknown <- setdiff(as.character(subset), items))) {
        .fail(
            "`", argument, "` holds '", unknown[1], "', which is neither one of the ",
            .nouns[[axis]], " nor a column of their annotation."
        )
    }
    items %in% subset
}

.inOrderOf <- function(items, values) {
    byName <- length(values) == length(items) && !anyDuplicated(items) &&
        setequal(names(values), items)
    if (byName) values[items] else values
}

# Labels, groups and maps may be given as values. Python wants them stored, and their name.
.storeGivenValues <- function(arguments, axis) {
    for (argument in intersect(.takeValues, names(arguments))) {
        x <- arguments[["x"]]
        values <- arguments[[argument]]
        if (length(values) < 2) next
        items <- .itemNames(x, axis)
        taken <- unlist(lapply(.getParts(x)[c("obs", "var", "obsm", "varm", "uns")], names))
        areNames <- length(values) != length(items) && argument == "groupby"
        if (is.character(values) && (areNames || all(values %in% taken))) next
        if (NROW(values) != length(items)) {
            .fail(
                "`", argument, "` must be a name, or have a value for each of the ",
                length(items), " ", .nouns[[axis]], ". See also `axis`."
            )
        }
        key <- utils::tail(make.unique(c(sub("^X_", "", taken), paste0("given_", argument))), 1)
        given <- list()
        if (argument %in% c("basis", "dimred")) {
            map <- as.matrix(values)
            map <- map[.inOrderOf(items, stats::setNames(seq_along(items), rownames(map))), ]
            given[[paste0(axis, "m")]] <- stats::setNames(list(as.matrix(map)), paste0("X_", key))
        } else {
            given[[axis]] <- stats::setNames(list(unname(.inOrderOf(items, values))), key)
        }
        arguments[["x"]] <- .setParts(x, given)
        arguments[[argument]] <- key
    }
    arguments
}

# A table or plot returns no object, in which values could have been stored.
.refuseGivenValues <- function(arguments) {
    x <- arguments[["x"]]
    columns <- c(names(.getTable(x, "obs")), names(.getTable(x, "var")))
    for (values in arguments[c("color", "label", "groupby", "annotations", "shape")]) {
        if (length(values) > 1 && length(values) %in% dim(x) && !all(values %in% columns)) {
            .fail(
                "Plots and tables take the name of a column, not its values. ",
                "Store them first, as in `x$group <- values`."
            )
        }
    }
}
