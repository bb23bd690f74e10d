# The usual first look at counts in R. Arguments: the counts, the sample sheet, a label, a folder.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(DESeq2))
counts <- as.matrix(read.delim(arguments[1], row.names = 1, check.names = FALSE))
samples <- read.delim(arguments[2], row.names = 1, stringsAsFactors = TRUE)
samples <- samples[colnames(counts), , drop = FALSE]
label <- arguments[3]

study <- DESeq(DESeqDataSetFromMatrix(counts, samples, reformulate(label)), quiet = TRUE)
values <- vst(study)
ggplot2::ggsave(file.path(arguments[4], "pca.pdf"), plotPCA(values, label), width = 6, height = 5)
distances <- dist(t(assay(values)))
pheatmap::pheatmap(
  as.matrix(distances),
  clustering_distance_rows = distances, clustering_distance_cols = distances,
  annotation_col = samples[label], filename = file.path(arguments[4], "distances.pdf")
)
for (contrast in resultsNames(study)[-1]) {
  write.csv(results(study, name = contrast), file.path(arguments[4], paste0(contrast, ".csv")))
}
