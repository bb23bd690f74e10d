# Rebuilds the example data from four R packages. README.md has sources and licences.
# Run from the project's root: Rscript data/export.R

bundled <- file.path("src", "exprmap", "datasets", "files")

write_tsv <- function(table, id, path) {
    table <- data.frame(rownames(table), table, check.names = FALSE)
    names(table)[1] <- id
    connection <- if (endsWith(path, ".gz")) gzfile(path, "wb", compression = 9) else file(path, "wb")
    on.exit(close(connection))
    utils::write.table(table, connection, sep = "\t", quote = FALSE, row.names = FALSE, na = "")
}

load_data <- function(name, package) {
    found <- new.env()
    utils::data(list = name, package = package, envir = found)
    found[[name]]
}

export_leukemia <- function(n_probes = 3000) {
    cohort <- load_data("ALL", "ALL")
    values <- Biobase::exprs(cohort)
    values <- values[!startsWith(rownames(values), "AFFX"), ]
    most_variable <- order(apply(values, 1, stats::var), decreasing = TRUE)[seq_len(n_probes)]
    patients <- Biobase::pData(cohort)
    samples <- data.frame(
        lineage = substr(patients$BT, 1, 1),
        stage = patients$BT,
        subtype = patients$mol.biol,
        sex = patients$sex,
        age = patients$age,
        remission = patients$remission,
        row.names = colnames(values)
    )
    write_tsv(round(values[sort(most_variable), ], 3), "probe", file.path(bundled, "leukemia.tsv.gz"))
    write_tsv(samples, "sample", file.path(bundled, "leukemia_samples.tsv"))
    day <- function(column) as.Date(patients[[column]], "%m/%d/%Y")
    follow_up <- data.frame(
        months = round(as.numeric(day("date last seen") - day("date.cr")) / 30.44, 1),
        relapse = as.integer(patients$relapse),
        row.names = colnames(values)
    )
    write_tsv(follow_up, "sample", file.path("data", "leukemia_follow_up.tsv"))
}

export_tissues <- function() {
    cohort <- load_data("tissue_gene_expression", "dslabs")
    samples <- data.frame(tissue = cohort$y, row.names = rownames(cohort$x))
    write_tsv(round(t(cohort$x), 4), "gene", file.path(bundled, "tissues.tsv.gz"))
    write_tsv(samples, "sample", file.path(bundled, "tissues_samples.tsv"))
}

export_yeast <- function() {
    yeast <- load_data("yeast", "kohonen")
    courses <- yeast[names(yeast) != "class"]
    values <- do.call(cbind, courses)
    samples <- data.frame(
        experiment = rep(names(courses), vapply(courses, ncol, integer(1))),
        row.names = colnames(values)
    )
    genes <- data.frame(phase = yeast$class, row.names = rownames(values))
    write_tsv(values, "gene", file.path("data", "yeast.tsv.gz"))
    write_tsv(samples, "sample", file.path("data", "yeast_samples.tsv"))
    write_tsv(genes, "gene", file.path("data", "yeast_genes.tsv"))
}

export_geuvadis <- function(n_of_each = 8) {
    cohort <- load_data("humanGender", "DEGreport")
    sex <- tolower(SummarizedExperiment::colData(cohort)$group)
    kept <- stats::ave(seq_along(sex), sex, FUN = seq_along) <= n_of_each
    counts <- SummarizedExperiment::assay(cohort)[, kept]
    samples <- data.frame(sex = sex[kept], row.names = colnames(counts))
    write_tsv(counts, "gene", file.path("data", "geuvadis.tsv.gz"))
    write_tsv(samples, "sample", file.path("data", "geuvadis_samples.tsv"))
}

export_leukemia()
export_tissues()
export_yeast()
export_geuvadis()
