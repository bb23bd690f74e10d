rNames <- quietly(.pythonModule("exprmap.r._names")$functions())
reference <- reticulate::import_from_path("reference", test_path())

test_that("each Python function has an R counterpart, with the same arguments and defaults", {
    for (name in reference$public_functions()) {
        expect_true(isTRUE(rNames[[name]] %in% getNamespaceExports("exprmap")), label = name)
        python <- reference$defaults(name)
        python[c("copy", "ax")] <- NULL
        names(python) <- inR(names(python))
        for (rName in unique(c(rNames[[name]], if (name != "report.analyze") {
            sub("^run", "calculate", rNames[[name]])
        }))) {
            r <- lapply(formals(rName), function(default) {
                if (rlang::is_missing(default)) "required" else eval(default)
            })
            expect_equal(names(r)[seq_along(python)], names(python), label = rName)
            shared <- setdiff(names(python), c("seed", "axis"))
            expect_equal(unlist(r[shared]), unlist(python[shared]), label = rName)
            expect_equal(.pythonAxis(r[["axis"]]), python[["axis"]] %||% switch(name,
                metrics.distances = "obs"
            ))
        }
    }
})

# One analysis that uses every tool and table, so each step also reads what R has stored.
steps <- function(axis) {
    key <- function(name) paste0(if (axis == "var") "gene_", name)
    quick <- list(n_restarts = 2L, n_iter = 120L)
    both <- list(
        tl.minigroups = list(),
        tl.kmeans = list(n_clusters = 3L),
        tl.pca_map = list(),
        tl.mds_map = list(),
        tl.tsne = quick,
        tl.neighbor_map = quick,
        tl.ssp = c(quick, list(perplexities = c(4, 5.5))),
        tl.sgi = c(quick, list(groupby = key("kmeans"), n_pcs = c(3L, 5L), key_added = "sgi")),
        tl.compare_scalings = list(label = "kind"),
        tl.purity = list(groupby = key("kmeans"), label = "kind", n_permutations = 19L),
        tl.associations = list(n_permutations = 19L),
        tl.stability = list(n_resamples = 10L),
        tl.map_quality = list(),
        tl.duplicates = list(max_distance = 0.3),
        tl.dbscan = list(basis = "pca_map", n_null = 0L),
        tl.enrichment = list(groupby = key("kmeans"), label = "kind"),
        tl.outliers = list(label = "kind"),
        tl.hierarchical = list(n_clusters = 3L),
        tl.compare_clusterings = list(label = "kind", n_clusters = 2:4),
        tl.consensus = list(n_null = 19L),
        tl.som = list(grid = c(3L, 2L), n_restarts = 2L),
        tl.som_metaclusters = list(n_clusters = 2L),
        get.map = list(color = "kind"),
        get.hulls = list(basis = "tsne", groupby = "kind"),
        get.colors = list(groupby = "kind"),
        get.sweep = list(key = key("ssp"), groupby = "kind"),
        get.som_annotation = list(color = "kind")
    )
    samplesOnly <- list(
        tl.filter_robustness = c(quick, list(label = "kind", cutoffs = c(1, 6.5))),
        get.robustness = list(),
        tl.design = list(label = "kind"),
        get.design = list(),
        tl.sample_qc = list(label = "kind"),
        get.sample_qc = list(),
        tl.variance_explained = list(columns = "kind", n_permutations = 19L),
        get.variance_explained = list(),
        tl.hidden_factors = list(label = "kind"),
        get.hidden_factors = list(),
        tl.survival = list(groupby = "kind", time = "months", event = "died"),
        get.survival = list(),
        tl.markers = list(groupby = "kind"),
        get.markers = list(),
        tl.contrasts = list(contrasts = "kind"),
        get.contrasts = list(),
        get.heatmap = list(),
        get.pca = list(color = "kind"),
        get.sample_distances = list(),
        get.similar_genes = list(gene = "g1"),
        get.gene_clusters = list(genes = "kind"),
        get.profiles = list(genes = "kind", groupby = "kind"),
        pp.remove_batch = list(batch = "kind", key_added = "corrected"),
        pp.select_variable = list(n_top = 9L),
        pp.select_expressed = list(cutoff = 7),
        pp.select_changing = list(min_fold = 2, min_delta = 7, floor = 1),
        pp.select_differential = list(label = "kind", n_top = 9L),
        pp.center = list(key_added = "centered"),
        pp.log2 = list(pseudocount = 20, layer = "centered", key_added = "logged", kind = "linear"),
        pp.normalize = list(kind = "linear", key_added = "normalized")
    )
    # Any other tool runs on the samples with its defaults, and so does its getter.
    public <- reference$public_functions()
    listed <- c(names(both), names(samplesOnly), "tl.som_assign", "tl.project")
    further <- setdiff(grep("^tl", public, value = TRUE), listed)
    further <- c(further, setdiff(intersect(sub("^tl", "get", further), public), listed))
    samplesOnly[further] <- list(list())
    last <- list(tl.som_assign = list(key_added = "assigned"))
    if (axis == "obs") {
        both <- c(both, samplesOnly)
        last <- c(last, list(
            tl.project = list(), get.projection = list(), pp.collapse_probes = list(by = "kind")
        ))
    }
    others <- c(names(both), names(samplesOnly), "get.projection")
    if (axis == "obs") others <- c(others, "get.som_portraits")
    tables <- setdiff(grep("^get", public, value = TRUE), others)
    c(both, lapply(stats::setNames(nm = tables), function(name) list()), last)
}

# Finds a value where the help says that it is, by the accessors that users have.
lookUp <- function(x, path) {
    if (path[1] == "value") {
        return(Reduce(`[[`, path[-1], x))
    }
    name <- path[3]
    found <- switch(path[2],
        assays = SummarizedExperiment::assay(x, name),
        obs = x[[name]],
        obsm = x[[name]] %||% SingleCellExperiment::reducedDim(x, sub("^X_", "", name)),
        var = ,
        varm = SummarizedExperiment::rowData(x)[[name]],
        obsp = as.matrix(SingleCellExperiment::colPair(x, name, asSparse = TRUE)),
        varp = as.matrix(SingleCellExperiment::rowPair(x, name, asSparse = TRUE)),
        uns = S4Vectors::metadata(x)[[name]]
    )
    Reduce(`[[`, path[-(1:3)], found)
}

plain <- function(values) {
    values <- if (is.factor(values)) as.character(values) else c(unclass(values))
    lapply(unname(values), function(value) {
        if (is.na(value)) NULL else if (is.character(value)) value else as.double(value)
    })
}

test_that("the analysis below uses every tool", {
    tools <- grep("^(pp|tl|get)", reference$public_functions(), value = TRUE)
    # These need several objects or real gene names, and have tests of their own.
    tested <- c("pp.combine", "pp.annotate_genes")
    expect_setequal(c(names(steps("obs")), names(steps("var")), tested), tools)
})

for (n_genes in c(36, 42)) {
    for (axis in c("obs", "var")) {
        test_that(sprintf("R and Python agree on %s of %d x 36 values", axis, n_genes), {
            x <- cohort(n_genes)
            outcome <- list(months = (1:36 * 7) %% 23 + 0.5, died = as.numeric(1:36 %% 4 > 0))
            for (name in names(outcome)) x[[name]] <- outcome[[name]]
            python <- reference$Session(
                SummarizedExperiment::assay(x),
                c(list(name = colnames(x), kind = as.character(x$kind)), outcome),
                list(name = rownames(x), kind = as.character(SummarizedExperiment::rowData(x)$kind))
            )
            calls <- steps(axis)
            for (name in names(calls)) {
                accepted <- names(reference$defaults(name))
                common <- list(axis = axis, rng = 7L)
                arguments <- c(calls[[name]], common[intersect(names(common), accepted)])
                expected <- python$call(name, reticulate::dict(arguments))
                names(arguments) <- inR(names(arguments))
                if (name %in% c("tl.project", "tl.som_assign")) arguments$reference <- x
                result <- suppressWarnings(quietly(do.call(rNames[[name]], c(list(x), arguments))))
                if (!startsWith(name, "get")) x <- result
                expect_gt(length(expected), 0, label = name)
                found <- lapply(strsplit(names(expected), "\t"), function(path) {
                    plain(lookUp(result, path))
                })
                expected <- lapply(expected, as.list)
                expect_identical(stats::setNames(found, names(expected)), expected, label = name)
            }
        })
    }
}

test_that("the metrics are Python's", {
    metrics <- reticulate::import("exprmap.metrics")
    for (values in list(cohort(36, class = "matrix"), cohort(class = "matrix"))) {
        expect_identical(unname(quietly(calculateDistances(values))), metrics$distances(t(values)))
        expect_identical(
            unname(quietly(calculateDistances(values, axis = "genes", metric = "manhattan"))),
            metrics$distances(values, metric = "manhattan")
        )
    }
    expect_equal(calculateDistances(values, values[42:1, 1:2]), 1 - stats::cor(values)[, 1:2])
    expect_error(calculateDistances(values, values[-1, ]), "same genes")
    groups <- rep(1:3, 14)
    expect_identical(calculateAValue(values[, 1:2], groups), metrics$a_value(values[, 1:2], groups))
    expect_identical(
        calculateAgreement(factor(groups), sort(groups))$ari,
        metrics$agreement(groups, sort(groups))$ari
    )
})
