# Which assay a call reads and writes, and which size factors it heeds.

# The assay that each transform writes where it cannot work in place.
.transformed <- c(
    pp.normalize = "logcounts", pp.log2 = "logcounts", pp.center = "centered",
    pp.remove_batch = "corrected"
)

.withAssays <- function(name, arguments) {
    x <- arguments[["x"]]
    source <- arguments[["assay.type"]]
    if (name %in% c("pp.normalize", "pp.log2", "tl.sample_qc")) source <- source %||% .rawAssay(x)
    if (name == "tl.sample_qc" && source != .mainAssay(x)) arguments[["assay.type"]] <- source
    if (!name %in% names(.transformed)) {
        return(arguments)
    }
    source <- source %||% .mainAssay(x)
    target <- arguments[["name"]]
    if (identical(target, "counts")) .fail("The counts are never replaced. Choose another `name`.")
    if (is.null(target) && name == "pp.log2" && .isExpressionSet(x) && source != "counts") {
        return(arguments)
    }
    # Bioconductor takes `logcounts` to be normalised.
    if (is.null(target) && name == "pp.log2" && source == "counts" && !isTRUE(arguments[["cpm"]])) {
        .fail(
            "Logarithms of counts still differ by sequencing depth. ",
            "Call runNormalize(), or choose a `name` for plain logarithms."
        )
    }
    if (is.null(target) && (.transformed[[name]] == "logcounts" || source == "counts")) {
        target <- .transformed[[name]]
        if (target != "logcounts") {
            .inform("The counts stay. The result is the assay '", target, "'.")
        }
    }
    if (!is.null(target)) arguments[c("assay.type", "name")] <- list(source, target)
    arguments
}

.rawAssay <- function(x) {
    names <- .assayNames(x)
    c(intersect(c("counts", "exprs"), names), setdiff(names, "logcounts"), names)[1]
}

# The assay that Python takes as its X. The standard analysis goes back to its first one.
.mainAssayFor <- function(name, arguments) {
    x <- arguments[["x"]]
    if (!startsWith(name, "report.")) {
        return(.mainAssay(x))
    }
    earlier <- .getMetadata(x)[["report"]]$params[["main_assay"]]
    c(intersect(earlier, .assayNames(x)), .mainAssay(x))[1]
}

# Python keeps a user's assay that a transform would replace, if it sees that and the names near it.
.assaysAtStake <- function(name, arguments) {
    if (name %in% names(.transformed) && rlang::is_string(arguments[["name"]])) {
        names <- .assayNames(arguments[["x"]])
        names[startsWith(names, arguments[["name"]])]
    }
}

.analysesAnew <- function(name, arguments) {
    name == "report.analyze" || (name == "report.write" && "seed" %in% names(arguments))
}

# A second analysis starts from `logcounts` too, unless those are just as the first one made them.
.withEditedAssay <- function(name, arguments) {
    x <- arguments[["x"]]
    if (!.analysesAnew(name, arguments) || .mainAssayFor(name, arguments) == .mainAssay(x)) {
        return(arguments)
    }
    asked <- "report._record.edited_layer"
    arguments[["assay.type"]] <- arguments[["assay.type"]] %||% {
        edited <- .decode(.callPython(asked, .encodeArguments(asked, list(x = x)))[["value"]])
        if (.mainAssay(x) %in% c(edited, .getMetadata(x)$report$params[["layer"]])) .mainAssay(x)
    }
    arguments
}

# Hands on what DESeq2, edgeR or scuttle has estimated.
.withSizeFactors <- function(name, arguments) {
    x <- arguments[["x"]]
    analyses <- .analysesAnew(name, arguments)
    source <- arguments[["assay.type"]] %||% .mainAssayFor(name, arguments)
    given <- !is.null(arguments[["size_factors"]]) || !is.null(arguments[["transform"]]) &&
        arguments[["transform"]] != "auto"
    if (!(analyses || name == "pp.normalize") || source != "counts" || given) {
        return(arguments)
    }
    x <- .withStoredFactors(x)
    found <- c(
        intersect("normalizationFactors", .assayNames(x)),
        intersect(c("effective.lib.size", "sizeFactor"), names(.getTable(x, "obs")))
    )
    if (length(found)) arguments[c("x", "size_factors")] <- list(x, found[1])
    arguments
}

# Python reads factors from a column or an assay, and neither package keeps all of them so.
.withStoredFactors <- function(x) {
    if (.isDGEList(x)) {
        offset <- edgeR::getOffset(x)
        factors <- if (length(dim(offset))) exp(as.matrix(offset))
        x <- .setAssay(x, "normalizationFactors", factors)
        isScaled <- !is.null(x[["offset"]]) || any(x$samples$norm.factors != 1)
        x$samples$effective.lib.size <- if (isScaled && is.null(factors)) exp(offset)
    } else if (is(x, "DESeqDataSet") && "avgTxLength" %in% .assayNames(x)) {
        if (is.null(DESeq2::normalizationFactors(x))) {
            DESeq2::normalizationFactors(x) <- .lengthFactors(x)
        }
    }
    x
}

# A failed library would leave DESeq2 no gene to compare, so it is placed by its total.
.lengthFactors <- function(x) {
    totals <- colSums(DESeq2::counts(x))
    deep <- totals > 0.1 * stats::median(totals)
    ofDeep <- DESeq2::normalizationFactors(DESeq2::estimateSizeFactors(x[, deep], quiet = TRUE))
    factors <- outer(rep(1, nrow(x)), pmax(totals, 1) / exp(mean(log(totals[deep]))))
    factors[, deep] <- ofDeep
    dimnames(factors) <- dimnames(x)
    factors
}
