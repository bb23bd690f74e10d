# The quickest usual test of counts in R. Arguments: the counts, the sample sheet, a label, a folder.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(edgeR))
counts <- as.matrix(read.delim(arguments[1], row.names = 1, check.names = FALSE))
samples <- read.delim(arguments[2], row.names = 1, stringsAsFactors = TRUE)
samples <- samples[colnames(counts), , drop = FALSE]
design <- model.matrix(reformulate(arguments[3]), samples)

values <- voom(calcNormFactors(DGEList(counts[filterByExpr(counts, design), ])), design)
pdf(file.path(arguments[4], "mds.pdf"))
plotMDS(values, col = as.integer(samples[[arguments[3]]]))
dev.off()
fit <- eBayes(lmFit(values, design))
for (contrast in colnames(design)[-1]) {
  write.csv(topTable(fit, contrast, Inf), file.path(arguments[4], paste0(contrast, ".csv")))
}
