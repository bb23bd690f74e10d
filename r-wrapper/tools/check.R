# Runs testthat on the installed package, lintr on its folder and BiocCheck on its tarball.
# Usage: Rscript check.R FOLDER TARBALL
arguments <- commandArgs(TRUE)
library(testthat)
Sys.setenv(NOT_CRAN = "true")

stopifnot(file.copy(file.path(arguments[1], "tests", "testthat"), tempdir(), recursive = TRUE))
tests <- as.data.frame(test_dir(
    file.path(tempdir(), "testthat"),
    package = "exprmap", load_package = "installed", reporter = "check", stop_on_failure = FALSE
))
skipped <- if (Sys.getenv("CI") == "true") tests$skipped
badTests <- sum(tests$failed, tests$error, tests$warning, skipped)

lints <- lintr::lint_package(arguments[1])
print(lints)
message("lintr: ", length(lints), " lints")

# These need the network.
online <- c("deprecated", "CRAN", "bioc-help", "version-num", "bioc-views")
options <- stats::setNames(as.list(rep(TRUE, length(online))), paste0("no-check-", online))
# Bioconductor's limit is 10 MB. Debian 12's BiocCheck still has the former one, 5 MB.
options[["no-check-pkg-size"]] <- TRUE
stopifnot("The tarball is over 10 MB" = file.size(arguments[2]) <= 10e6)
found <- suppressMessages(do.call(BiocCheck::BiocCheck, c(arguments[2], options)))
# The option `new-package` adds this check, and asks bioconductor.org whether the name is free.
utils::getFromNamespace("checkNewPackageVersionNumber", "BiocCheck")(found$metadata$sourceDir)
writeLines(as.character(unlist(list(found$error, found$warning))))
message("BiocCheck: ", length(found$error), " errors, ", length(found$warning), " warnings")

quit(status = as.integer(badTests + length(lints) + length(found$error) > 0))
