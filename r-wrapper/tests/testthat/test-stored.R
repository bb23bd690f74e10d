# Each file was written by its release, with tools/store.R. Never write one again.

test_that("this release has its file", {
    version <- .pythonModule("exprmap")[["__version__"]]
    expect_true(file.exists(test_path("stored", paste0(version, ".rds"))))
})

for (path in list.files(test_path("stored"), full.names = TRUE)) {
    test_that(paste("the objects of", basename(path), "give the tables that they gave then"), {
        for (stored in readRDS(path)) {
            expect_gt(length(stored$tables), 10)
            for (getter in names(stored$tables)) {
                then <- stored$tables[[getter]]
                now <- quietly(match.fun(getter)(stored$object))
                if (getter == "getFindings") {
                    # Their wording may change, and there may be more of them.
                    then <- then[c("id", "status", "samples")]
                    now <- `rownames<-`(now[match(then$id, now$id), ], NULL)
                }
                expect_equal(now[names(then)], then[names(then)], label = getter, tolerance = 1e-6)
            }
        }
    })

    test_that(paste("an object of", basename(path), "is drawn and reported"), {
        x <- readRDS(path)$ExpressionSet$object
        expect_equal(nrow(drawn(plotMap(x, "tsne", "kind"), "GeomPoint")[[1]]), 36)
        page <- withr::local_tempfile(fileext = ".html")
        quietly(writeReport(x, page))
        expect_match(readLines(page, warn = FALSE), "The samples form 3 clusters", all = FALSE)
    })
}
