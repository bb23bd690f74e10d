followsGroup <- function(x) {
    abs(stats::cor(getMap(x, "pca_map")$x, as.integer(.getTable(x, "obs")$group)))
}

for (class in c("DESeqDataSet", "DGEList", "EList", "SingleCellExperiment")) {
    test_that(paste("a", class, "is normalised, analysed, subset and saved as itself"), {
        given <- experiment(class)
        x <- quietly(runPcaMap(runNormalize(given)))
        expect_gt(followsGroup(x), 0.95)
        x <- quietly(runAnalysis(x, "group", n_restarts = 1, seed = 1))
        expect_s4_class(x, class)
        expect_match(plotLandscape(x, "group")$labels$title, "^8 samples")
        expect_identical(.getAssays(x)[[1]], .getAssays(given)[[1]])
        expect_identical(.getTable(x, "obs")$group, .getTable(given, "obs")$group)

        part <- reloaded(x[300:1, 8:2])
        expect_identical(getMap(part, "pca_map")$x, getMap(x, "pca_map")$x[8:2])
        expect_identical(.assayOf(part, "logcounts"), .assayOf(x, "logcounts")[300:1, 8:2])
        expect_gt(followsGroup(quietly(runPcaMap(part))), 0.95)
        design <- stats::model.matrix(~group, .getTable(part, "obs"))
        if (class == "DESeqDataSet") {
            test <- function(x) DESeq2::results(DESeq2::DESeq(x, fitType = "mean", quiet = TRUE))
            expect_identical(test(part)$pvalue, test(given[300:1, 8:2])$pvalue)
        } else if (class == "DGEList") {
            fit <- edgeR::glmLRT(edgeR::glmFit(part, design, dispersion = 0.03))
            expect_true(all(rownames(edgeR::topTags(fit)) %in% paste0("g", 1:60)))
        } else if (class == "EList") {
            top <- limma::topTable(limma::eBayes(limma::lmFit(part, design)), 2)
            expect_true(all(rownames(top) %in% paste0("g", 1:60)))
            expect_lt(ncol(top), 25)
        }
    })
}

test_that("what the analysis normalised is what later tools use, and it can be renewed", {
    x <- quietly(runAnalysis(experiment(), "group", n_restarts = 1, seed = 1))
    expect_gt(followsGroup(quietly(runPcaMap(x))), 0.95)
    x$group[1] <- "b"
    again <- quietly(writeReport(x, withr::local_tempfile(fileext = ".html")))
    expect_identical(.assayNames(again), .assayNames(x))
    expect_false(identical(quietly(getFindings(again)), quietly(getFindings(experiment() |>
        runAnalysis("group", n_restarts = 1, seed = 1)))))
})

test_that("existing size factors, normalisation factors and offsets are heeded", {
    expectScaledBy <- function(x, factors) {
        scaled <- countsOf(x) / factors
        # Whatever the pseudocount, the result is a logarithm of these scaled counts.
        ratio <- (2^quietly(calculateNormalize(x)) - 1) / scaled
        expect_lt(stats::sd(ratio[scaled > 0]), 1e-9)
    }
    each <- function(factors) matrix(factors, 400, 8, byrow = TRUE)
    x <- experiment()
    expectScaledBy(x, each(DESeq2::estimateSizeFactorsForMatrix(countsOf(x))))
    own <- c(1, 2, 0.5, 1, 3, 1, 0.4, 1)
    DESeq2::sizeFactors(x) <- own
    expectScaledBy(x, each(own))
    factors <- exp(withr::with_seed(1, matrix(stats::rnorm(3200, sd = 0.2), 400)))
    factors <- factors / exp(rowMeans(log(factors)))
    DESeq2::normalizationFactors(x) <- factors
    expectScaledBy(x, factors)

    y <- edgeR::calcNormFactors(experiment("DGEList"))
    expectScaledBy(y, each(y$samples$lib.size * y$samples$norm.factors))
    y$offset <- log(factors) + 14
    expectScaledBy(y, factors)
    cells <- scater::logNormCounts(experiment("SingleCellExperiment"))
    expectScaledBy(cells, each(cells$sizeFactor))
})

test_that("an empty library of tximport changes no other", {
    x <- experiment()
    lengths <- withr::with_seed(1, matrix(stats::runif(3200, 500, 2000), 400))
    SummarizedExperiment::assay(x, "avgTxLength", withDimnames = FALSE) <- lengths
    without <- DESeq2::estimateSizeFactors(x[, -3], quiet = TRUE)
    DESeq2::counts(x)[, 3] <- 0L
    found <- SummarizedExperiment::assay(quietly(runNormalize(x)), "logcounts")
    expected <- log2(DESeq2::counts(without, normalized = TRUE) / 5 + 1)
    expect_equal(found[, -3], expected, tolerance = 1e-6)
    expect_true(all(found[, 3] == 0))
})

test_that("counts are never replaced, and nothing is logged twice or left unnormalised", {
    x <- experiment()
    expect_message(centred <- runCenter(x), "The counts stay")
    expect_identical(countsOf(centred), countsOf(x))
    expect_error(runCenter(x, name = "counts"), "never replaced")
    expect_identical(countsOf(quietly(runCenter(x, assay.type = "counts"))), countsOf(x))
    expect_error(runLog2(x), "runNormalize")
    expect_error(runPcaMap(x), "runNormalize")
    stabilised <- DESeq2::varianceStabilizingTransformation(x, fitType = "mean")
    expect_error(runLog2(stabilised), "logged")
    expect_equal(quietly(calculateNormalize(stabilised)), SummarizedExperiment::assay(stabilised))
})

test_that("a transform keeps another package's assay, and replaces its own", {
    cells <- scater::logNormCounts(experiment("SingleCellExperiment"))
    theirs <- .assayOf(cells, "logcounts")
    for (transform in list(runNormalize, function(x) runLog2(x, cpm = TRUE))) {
        expect_warning(x <- suppressMessages(transform(cells)), "kept as 'logcounts_original'")
        expect_no_warning(x <- suppressMessages(transform(x[, 8:2])))
        expect_setequal(.assayNames(x), c("counts", "logcounts", "logcounts_original"))
        expect_identical(.assayOf(x, "logcounts_original"), theirs[, 8:2])
    }
    cells <- scater::logNormCounts(quietly(runNormalize(experiment("SingleCellExperiment"))))
    expect_warning(quietly(runNormalize(cells)), "kept as 'logcounts_original'")
    path <- withr::local_tempfile(fileext = ".h5ad")
    quietly(writeExpression(runNormalize(experiment("SingleCellExperiment")), path))
    expect_no_warning(quietly(runNormalize(readExpression(path))))
    for (name in c("mine", "mine_original")) cells <- .setAssay(cells, name, theirs + nchar(name))
    expect_warning(x <- suppressMessages(runCenter(cells, name = "mine")), "'mine_original_'")
    expect_identical(.assayOf(x, "mine_original"), theirs + 13)
    expect_identical(.assayOf(x, "mine_original_"), theirs + 4)
})

test_that("logcounts that were changed after an analysis are what the next ones use", {
    analysed <- function(x) quietly(runAnalysis(x, "group", n_restarts = 1, seed = 1))
    x <- analysed(experiment())
    stabilised <- DESeq2::varianceStabilizingTransformation(countsOf(x), fitType = "mean")
    x <- .setAssay(x, "logcounts", stabilised)
    for (time in 1:2) {
        x <- analysed(x)
        expect_identical(.assayNames(x), c("counts", "logcounts"))
        expect_identical(.assayOf(x, "logcounts"), stabilised)
        expect_identical(.getMetadata(x)$pca_map$params$layer, "logcounts")
    }
})

test_that("halves of one library are found in the counts beside scater's logcounts", {
    counts <- experiment("matrix")
    half <- withr::with_seed(1, stats::rbinom(400, counts[, 2], 0.5))
    counts <- cbind(counts[, -2], one = half, other = counts[, 2] - half)
    cells <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
    found <- function(x) getDuplicates(quietly(runDuplicates(x)))
    expect_identical(nrow(found(cells)), 1L)
    expect_identical(found(scater::logNormCounts(cells)), found(cells))
})

test_that("a plot that is given values in place of a column's name says so", {
    x <- experiment()
    expect_error(plotPca(x, x$group), "name of a column", class = "exprmap_error")
    expect_error(plotPca(x, shape = x$sex), "name of a column", class = "exprmap_error")
})

test_that("a data frame or tibble may name its genes in a column", {
    counts <- experiment("matrix")
    expected <- quietly(calculateNormalize(counts))
    table <- data.frame(gene = rownames(counts), type = "coding", counts, row.names = NULL)
    for (x in list(table, tibble::as_tibble(table))) {
        expect_identical(quietly(calculateNormalize(x)), expected)
    }
    expect_error(runPcaMap(structure(list(), class = "Seurat")), "as.SingleCellExperiment")
})

test_that("collapsed probes keep their class and their ranges", {
    x <- experiment()
    ranges <- GenomicRanges::GRanges("chr1", IRanges::IRanges(1:400 * 10, width = 5))
    S4Vectors::mcols(ranges) <- SummarizedExperiment::rowData(x)
    SummarizedExperiment::rowRanges(x) <- stats::setNames(ranges, rownames(x))
    chosen <- quietly(runCollapseProbes(x))
    probes <- match(SummarizedExperiment::rowData(chosen)$probe, rownames(x))
    expect_identical(GenomicRanges::start(chosen), probes * 10L)
    summed <- quietly(runCollapseProbes(x, method = "sum"))
    expect_s4_class(summed, "DESeqDataSet")
    expect_identical(countsOf(summed)["G2", ], countsOf(x)[2, ] + countsOf(x)[202, ])
    expect_identical(GenomicRanges::start(summed)[["G2"]], c(20L, 2020L))
    expect_error(runCollapseProbes(x, method = "mean"), "must hold counts")
    edge <- quietly(runCollapseProbes(experiment("DGEList"), method = "sum"))
    expect_equal(edge$counts, countsOf(summed))
})

test_that("an h5ad file keeps the assays' names and the other experiments", {
    x <- scater::logNormCounts(experiment("SingleCellExperiment"))
    SingleCellExperiment::altExp(x, "spikes") <- x[1:3, ]
    S4Vectors::metadata(x) <- list(note = "kept", fit = stats::median)
    path <- withr::local_tempfile(fileext = ".h5ad")
    expect_warning(quietly(writeExpression(x, path)), "'fit'")
    back <- quietly(readExpression(path))
    expect_equal(SummarizedExperiment::assays(back), SummarizedExperiment::assays(x))
    expect_equal(SingleCellExperiment::altExps(back), SingleCellExperiment::altExps(x))
    expect_identical(S4Vectors::metadata(back)$note, "kept")
})

test_that("an ExpressionSet prints briefly, and its notes are read as lists", {
    x <- quietly(runKmeans(runTsneMap(cohort(class = "ExpressionSet"), n_restarts = 1), 3))
    expect_lt(length(utils::capture.output(Biobase::experimentData(x))), 20)
    expect_identical(Biobase::notes(x)$kmeans$params$n_clusters, 3L)
})

test_that("scater finds our t-SNE map, and keeps its own", {
    x <- quietly(runTsneMap(cohort(), n_restarts = 1, seed = 1))
    x <- quietly(runTsneMap(x, n_restarts = 1, seed = 2, perplexity = 4))
    expect_equal(ggplot2::layer_data(scater::plotTSNE(x))$x, getMap(x)$x)
    own <- matrix(1, 36, 2)
    SingleCellExperiment::reducedDims(x)$TSNE <- own
    x <- quietly(runTsneMap(x, n_restarts = 1))
    expect_equal(unname(SingleCellExperiment::reducedDim(x, "TSNE")), own)
})

test_that("a tree converts to the hclust that R would build", {
    x <- quietly(runHierarchical(cohort(), 3, linkage = "average"))[, 36:1]
    tree <- getHclust(x)
    expected <- stats::hclust(stats::as.dist(1 - stats::cor(.assayOf(x, "exprs"))), "average")
    expect_equal(c(stats::cophenetic(tree)), c(stats::cophenetic(expected)), tolerance = 1e-6)
    expect_identical(tree$labels, colnames(x))
    expect_identical(stats::order.dendrogram(stats::as.dendrogram(tree)), tree$order)
})

test_that("a document that writes a report can be knitted twice", {
    withr::local_dir(withr::local_tempdir())
    x <- quietly(runAnalysis(cohort(), "kind", n_restarts = 1, seed = 1))
    chunk <- function(code) c("```{r, error = FALSE}", code, "```")
    for (time in 1:2) {
        knitr::knit(text = chunk("writeReport(x, 'report.html')"), quiet = TRUE)
    }
    expect_true(file.exists("report.html"))
    writeLines("mine", "notes.html")
    mine <- chunk("writeReport(x, 'notes.html')")
    expect_error(suppressMessages(knitr::knit(text = mine, quiet = TRUE)), "`force`")
    expect_identical(readLines("notes.html"), "mine")
})

test_that("a formula states the design, and a DESeqDataSet brings its own", {
    skip_if_not_installed("DESeq2")
    sheet <- data.frame(arm = gl(2, 4), litter = gl(2, 1, 8), diet = gl(2, 2, 8))
    counts <- matrix(seq_len(80) %% 17L, 10, dimnames = list(letters[1:10], rownames(sheet)))
    x <- DESeq2::DESeqDataSetFromMatrix(counts, sheet, ~ litter + arm)
    formulaOf <- function(...) S4Vectors::metadata(quietly(runDesign(x, ...)))$design$formula
    expect_equal(formulaOf(), "~ litter + arm")
    expect_equal(formulaOf(formula = ~ diet * arm), "~ diet + arm + diet:arm")
    expect_match(formulaOf("diet"), "diet$")
})

test_that("studies of different classes are joined on their genes", {
    values <- matrix(8 + sin(1:240), 20, dimnames = list(paste0("g", 1:20), paste0("s", 1:12)))
    second <- SummarizedExperiment::SummarizedExperiment(list(logcounts = values[6:20, 7:12]))
    both <- quietly(combineStudies(list(a = values[1:15, 1:6], b = second)))
    expect_equal(as.character(both$study), rep(c("a", "b"), each = 6))
    expect_equal(SummarizedExperiment::assay(both), values[6:15, ])
    expect_error(combineStudies(values), "must be a list")
})
