# The R half of functions.py, run in the folder of its data. Arguments: the package, and the calls.
arguments <- commandArgs(TRUE)
pkgload::load_all(arguments[1], quiet = TRUE, helpers = FALSE)
pdf(NULL)

objects <- c("logs", "plain", "new", "linear", "genes", "read", "named", "gappy")
d <- sapply(objects, function(name) readExpression(paste0(name, ".h5ad")))
d$x <- SummarizedExperiment::assay(d$logs)
d$codes <- as.integer(d$logs$tissue)
d$coords <- t(d$x[1:2, ])
d$frame <- as.data.frame(d$x)
d$halves <- list(d$linear[, c(TRUE, FALSE)], d$linear[, c(FALSE, TRUE)])
d$sets <- "sets.gmt"
d$table <- "table.tsv"
# Loads the kernels that every tool needs.
invisible(runPcaMap(d$new))

seconds <- vapply(arguments[-1], function(call) {
    run <- function() suppressWarnings(suppressMessages(eval(str2lang(call), globalenv())))
    took <- system.time(run(), gcFirst = FALSE)
    took[["user.self"]] + took[["sys.self"]]
}, 0)
writeLines(format(seconds), "seconds.txt")
