test_that("a table and its sheet are read into each class", {
    path <- withr::local_tempfile(lines = c("gene,a,b,c", "TP53,1.5,2,3", "EGFR,4,NA,6"))
    sheet <- data.frame(sample = c("c", "a", "b"), dose = c(3, 1, 2))
    expected <- matrix(c(1.5, 4, 2, NA, 3, 6), 2, dimnames = list(c("TP53", "EGFR"), letters[1:3]))
    for (class in containerClasses) {
        x <- quietly(readExpression(path, samples = sheet, as = class))
        expect_s4_class(x, class)
        expect_identical(.assayOf(x, "exprs"), expected)
        expect_equal(x$dose, 1:3)
    }
    expect_message(datasetLoad(path, genes_in = "columns"), "Read 2 samples x 3 genes")
    expect_error(readExpression(file.path(path, "none.csv")), class = "exprmap_error")
})

test_that("an analysis goes on after a round trip through h5ad", {
    x <- quietly(runPcaMap(runMinigroups(runLog2(cohort(), kind = "linear"))))
    path <- withr::local_tempfile(fileext = ".h5ad")
    expect_invisible(quietly(writeExpression(x, path)))
    back <- quietly(readExpression(path))
    expect_identical(getEdges(back, "pca_map"), getEdges(x, "pca_map"))
    expect_identical(quietly(calculatePcaMap(back)), calculatePcaMap(x))
    for (name in c("exprs", "logcounts")) expect_identical(.assayOf(back, name), .assayOf(x, name))
})

test_that("a selection finds its genes after reordering", {
    path <- withr::local_tempfile(fileext = ".tsv")
    quietly(writeExpression(cohort(class = "matrix"), path))
    x <- quietly(readExpression(path, positions = TRUE))
    selection <- withr::local_tempfile(fileext = ".xml")
    writeSelection(x, selection, rownames(x) %in% c("g2", "g7"), name = "pair")
    x <- quietly(readSelection(x[42:1, ], selection))
    expect_identical(rownames(x)[SummarizedExperiment::rowData(x)$pair], c("g7", "g2"))
})

test_that("R's own files are left to R", {
    path <- withr::local_tempfile(fileext = ".rds")
    saveRDS(cohort(), path)
    expect_error(readExpression(path), "readRDS")
})

test_that("the report of the standard analysis is written at once, or after reloading", {
    x <- cohort(class = "ExpressionSet")
    x$scanned <- as.Date("2020-01-01") + c(NA, 35:1)
    analysed <- reloaded(quietly(runAnalysis(x, "kind", n_restarts = 1, seed = 3)))
    expect_identical(Biobase::exprs(analysed), Biobase::exprs(x))
    expect_identical(getPurity(analysed, part = "summary")$misjudged, 0L)
    path <- withr::local_tempfile(fileext = ".html")
    expect_identical(quietly(writeReport(analysed, path)), analysed)
    expect_match(readLines(path, warn = FALSE), "36 samples", all = FALSE)
    expect_no_message(expect_error(writeReport(x, path), "`force`"))
    direct <- quietly(writeReport(x, path, force = TRUE, label = "kind", n_restarts = 1, seed = 3))
    expect_identical(Biobase::pData(direct), Biobase::pData(analysed))
    expect_identical(direct$scanned, x$scanned)
})

test_that("a reader's warning stays with the object, and reaches the findings", {
    path <- withr::local_tempfile(fileext = ".tsv")
    quietly(writeExpression(cohort(class = "matrix"), path))
    sheet <- data.frame(sample = colnames(cohort())[-1], dose = 1)
    expect_warning(x <- suppressMessages(readExpression(path, samples = sheet)), "no row")
    expect_match(S4Vectors::metadata(x)$source$warnings, "no row for 1 sample")
    findings <- getFindings(quietly(runAnalysis(x, n_restarts = 1)))
    expect_identical(findings$status[findings$id == "reading"], "warning")
})
