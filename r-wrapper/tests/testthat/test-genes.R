test_that("ids get their symbols, and gene sets come as a table", {
    ids <- c("ENSG00000096060.15", "ENSG00000141510", "ERCC-00002")
    counts <- matrix(1:12, 3, dimnames = list(ids, letters[1:4]))
    genes <- calculateAnnotateGenes(counts)
    expect_identical(rownames(genes), ids)
    expect_identical(as.character(genes$symbol), c("FKBP5", "TP53", NA))
    expect_true("Trp53" %in% datasetGeneSets("hallmark", "mouse")$target)
})
