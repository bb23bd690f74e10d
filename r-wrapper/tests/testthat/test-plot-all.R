analysed <- local({
    set.seed(1)
    x <- cohort(n_genes = 60, n_samples = 45)
    x$odd <- c("alpha[1]", "a^2 $x$", NA)[x$kind]
    x$dose <- seq_len(ncol(x)) / 2
    x$wrong <- replace(x$kind, 1, "d")
    quietly({
        x <- runSSP(runMinigroups(runPcaMap(x)), perplexities = c(4, 8), n_restarts = 1)
        x <- runOutliers(runDBSCAN(x, "pca_map", n_null = 0), "wrong")
        x <- runStability(runMapQuality(x, "pca_map"), n_resamples = 5)
        x <- runPurity(x, "dbscan", "wrong", n_permutations = 19)
        x <- runAssociations(x, "dbscan", columns = c("kind", "dose"), n_permutations = 99)
        x <- runHierarchical(runEnrichment(x, "dbscan", "wrong"), 3, basis = "pca_map")
        x <- runCompareClusterings(x, "kind", "pca_map", c("dbscan", "kmeans"), n_clusters = 2:4)
        x <- runFilterRobustness(x, "kind", cutoffs = c(1, 2), n_restarts = 1)
        x <- runSOMMetaclusters(runSOM(x, grid = c(2, 3)), 3)
        runSOM(x, grid = c(2, 2), axis = "samples", topology = "hexagonal")
    })
})

test_that("a map has the stored points, in their groups' colours", {
    x <- analysed
    S4Vectors::metadata(x)$kind_colors <- c("#110000", "#002200", "#000033")
    points <- drawn(plotMap(x, "pca_map", "kind"), "GeomPoint")[[1]]
    expect_equal(cbind(points$x, points$y), unname(SingleCellExperiment::reducedDim(x, "pca_map")))
    expect_identical(points$fill, S4Vectors::metadata(x)$kind_colors[x$kind])
})

test_that("a searched map shows its groups and setting by default", {
    plot <- plotMap(analysed, "ssp")
    expect_match(plot$labels$title, "^t-SNE-SSP: perplexity [48], A = ")
    expect_equal(drawn(plot, "GeomPolygon")[[1]]$x, getHulls(analysed, "ssp", "minigroup")$x)
})

test_that("users' text stays text, and missing labels are grey", {
    plot <- plotMap(analysed, "pca_map", "odd", labels = TRUE, names = "s2")
    expect_setequal(drawn(plot, "GeomTextRepel")[[1]]$label, c("alpha[1]", "a^2 $x$", "s2", ""))
    expect_equal(sum(drawn(plot, "GeomPoint")[[1]]$fill == .grey), 15)
    expect_error(plotMap(analysed, "pca_map", names = "nobody"), "not on the map: 'nobody'")
    expect_error(plotMap(analysed, "pca_mab"), "Did you mean 'pca_map'")
})

test_that("120 groups get names in place of a legend, and a colour each", {
    x <- cohort(n_samples = 120)
    x$id <- factor(colnames(x))
    plot <- plotMap(quietly(runPcaMap(x)), "pca_map", "id")
    expect_length(unique(drawn(plot, "GeomPoint")[[1]]$fill), 120)
    expect_identical(plot$scales$get_scales("fill")$guide, "none")
})

test_that("maps of label-chosen genes say so, in every class", {
    for (class in containerClasses) {
        x <- quietly(runSelectDifferential(cohort(class = class), "kind", n_top = 10))
        x <- quietly(runPcaMap(runPcaMap(x, name = "plain"), subset_row = "differential"))
        expect_match(plotMap(x, "pca_map")$labels$caption, "chosen by the label 'kind'")
        expect_match(plotMaps(x, c("plain", "pca_map"))$labels$caption, "chosen by the label")
        expect_null(plotMap(x, "plain")$labels$caption)
    }
})

test_that("a gene map is found by its short name", {
    x <- quietly(runPcaMap(cohort(), axis = "genes"))
    plot <- plotMap(x, "pca_map", "kind")
    expect_equal(nrow(drawn(plot, "GeomPoint")[[1]]), nrow(x))
    expect_match(plot$labels$x, "^PC 1 \\(\\d+%\\)$")
})

test_that("panels mix labels and numbers", {
    plot <- plotMaps(analysed, c("pca_map", "ssp"), c("odd", "dose", "g1"), hulls = "kind")
    panels <- unlist(lapply(drawn(plot, "GeomPoint"), `[[`, "PANEL"))
    expect_equal(as.vector(table(panels)), rep(45, 6))
    expect_length(drawn(plotMaps(analysed, c("pca_map", "ssp")), "GeomPoint"), 2)
})

test_that("trees join neighbours, fainter with less support", {
    edges <- getEdges(analysed, "ssp")
    lines <- drawn(plotNeighborTrees(analysed, "ssp", "kind"), "GeomPath")[[1]]
    expect_equal(lines$x, as.vector(rbind(edges$x, edges$x_end)))
    expect_equal(lines$alpha[c(TRUE, FALSE)], 0.12 + 0.73 * edges$support)
    names <- drawn(plotNeighborTrees(analysed, "ssp", names = "s1"), "GeomTextRepel")[[1]]$label
    mates <- colnames(analysed)[analysed$minigroup == analysed$minigroup[1]]
    expect_setequal(names, c(mates, ""))
})

test_that("a crowded map writes the names that have room, and all that are listed", {
    x <- quietly(runPcaMap(cohort(n_genes = 30, n_samples = 153)))
    plot <- plotMap(x, "pca_map", names = TRUE)
    expect_setequal(drawn(plot, "GeomText")[[1]]$label, colnames(x))
    expect_true(plot$layers[[2]]$geom_params$check_overlap)
    listed <- drawn(plotMap(x, "pca_map", names = c("s1", "s2")), "GeomTextRepel")[[1]]
    expect_setequal(listed$label, c("s1", "s2", ""))
})

test_that("the landscape rings the mislabelled sample", {
    plot <- plotLandscape(analysed, names = TRUE)
    expect_equal(drawn(plot, "GeomPoint")[[2]]$x, getMap(analysed, "pca_map")$x[1])
    expect_true("s1" %in% drawn(plot, "GeomTextRepel")[[1]]$label)
    expect_match(plot$labels$title, "^45 samples: 3 clusters")
    expect_length(drawn(plotLandscape(analysed, "dose"), "GeomPoint"), 1)
    expect_error(plotLandscape(analysed, outliers = "dose"), "column of TRUE and FALSE")
})

test_that("each sample is drawn at its score, and the flagged one is named", {
    plot <- plotOutliers(analysed)
    expect_equal(drawn(plot, "GeomPoint")[[1]]$x, rev(getOutliers(analysed, part = "all")$score))
    expect_identical(drawn(plot, "GeomText")[[1]]$label, "s1 -> a")
    expect_error(plotOutliers(quietly(runOutliers(analysed, "wrong", method = "vote"))), "vote")
})

test_that("a tree of label-chosen genes says so", {
    x <- quietly(runSelectDifferential(cohort(), "kind", n_top = 10))
    x <- quietly(runHierarchical(x, 3, subset_row = "differential"))
    expect_match(plotDendrogram(x)$labels$caption, "^Genes were chosen by the label 'kind', so")
    expect_null(plotDendrogram(analysed)$labels$caption)
})

test_that("map quality and projection draw their items", {
    expect_equal(nrow(drawn(plotMapQuality(analysed, score = "continuity"), "GeomPoint")[[1]]), 45)
    expect_error(plotMapQuality(analysed, score = "kl"), "`score` cannot be 'kl'")
    for (labels in list("kind", NULL)) {
        new <- quietly(runProject(cohort(60, 6), analysed, "pca_map", labels = labels))
        placed <- drawn(plotProjection(new, analysed), "GeomPoint")[[2]]
        expect_equal(placed$x, getProjection(new)$x)
    }
    remade <- quietly(runPcaMap(analysed, scale = "zscore"))
    expect_error(plotProjection(new, remade), "not the one on which")
})

test_that("searches mark the chosen setting", {
    marks <- drawn(plotSweep(analysed), "GeomPoint")[[2]]
    expect_equal(marks$x, S4Vectors::metadata(analysed)$ssp$params$perplexity)
    chosen <- drawn(plotDBSCANSearch(analysed), "GeomVline")[[1]]
    expect_equal(10^chosen$xintercept, S4Vectors::metadata(analysed)$dbscan$eps)
})

test_that("bars have the heights of their tables", {
    bars <- drawn(plotPurity(analysed), "GeomRect")[[1]]
    expect_equal(as.vector(tapply(bars$ymax, bars$xmin, max)), getPurity(analysed)$size)
    bars <- drawn(plotStability(analysed), "GeomRect")[[1]]
    expect_equal(bars$ymax, getStability(analysed)$support)
    bars <- drawn(plotAssociations(analysed), "GeomRect")[[1]]
    expect_equal(bars$xmax, pmax(getAssociations(analysed)$strength, 0))
})

test_that("heat maps star the enriched pairs and colour the strays", {
    cells <- drawn(plotEnrichment(analysed), "GeomText")[[1]]
    expect_identical(sort(cells$label), c("1", "14*", "15*", "15*"))
    expect_identical(cells$colour[cells$label == "1"], "#c1272d")
    for (by in c("cutoff", "cluster")) {
        cells <- drawn(plotRobustness(analysed, by = by), "GeomRect")[[1]]
        expect_equal(sum(cells$fill != "#fafafa"), 6)
    }
})

test_that("compared clusterings have a panel and a ring each", {
    points <- drawn(plotClusterings(analysed), "GeomPoint")[[1]]
    expect_equal(as.vector(table(points$PANEL)), rep(45, 4))
    points <- do.call(rbind, drawn(plotDaviesBouldin(analysed), "GeomPoint"))
    rings <- points[points$fill == "#00000000", ]
    expect_equal(rings$x[order(rings$PANEL)], getClusterings(analysed)$n_clusters)
})

test_that("trees have all their branches and links", {
    lines <- getDendrogram(analysed)
    branches <- drawn(plotDendrogram(analysed, "odd", space = "map"), "GeomPath")[[1]]
    expect_equal(branches$y[c(FALSE, TRUE)], lines$height_end[lines$space == "map"])
    links <- drawn(plotTanglegram(analysed), "GeomPath")[[3]]
    expect_equal(-links$y[links$x == 0.32], getTanglegram(analysed)$position_map)
    expect_error(plotTanglegram(quietly(runHierarchical(cohort(), 3))), "no tree on a map")
})

test_that("SOM grids show their nodes", {
    cells <- getSOMCells(analysed, "gene_som")
    plot <- plotSOMCounts(analysed, "gene_som")
    expect_identical(drawn(plot, "GeomText")[[1]]$label, as.character(cells$size))
    beside <- as.matrix(stats::dist(cells[c("x", "y")])) == 1
    parted <- outer(cells$metacluster, cells$metacluster, "!=")
    expect_equal(nrow(drawn(plot, "GeomPath")[[1]]), sum(beside & parted))
    expect_equal(nrow(drawn(plotSOMUmatrix(analysed), "GeomPolygon")[[1]]), 4 * 6)
    pies <- drawn(plotSOMAnnotation(analysed, "odd"), "GeomPolygon")[[2]]
    expect_equal(max(pies$group), sum(getSOMAnnotation(analysed, "odd")$count > 0))
    expect_length(drawn(plotSOMAnnotation(analysed, "dose"), "GeomPolygon"), 1)
    curve <- drawn(plotSOMTraining(analysed), "GeomPoint")[[1]]
    expect_equal(curve$y, getSOMTraining(analysed)$error)
})

test_that("SOM profiles and portraits have the stored levels", {
    table <- getSOMProfiles(analysed, "gene_som")
    table <- table[!is.na(table$mean), ]
    for (groupby in list(NULL, "odd")) {
        lines <- drawn(plotSOMProfiles(analysed, "gene_som", groupby), "GeomPath")
        # Each row of nodes stands on a whole number.
        heights <- unlist(lapply(lines, `[[`, "y")) %% 1
        expect_equal(stats::cor(sort(heights), sort(table$mean)), 1)
    }
    expect_equal(nlevels(drawn(plotSOMPortraits(analysed, "kind"), "GeomPolygon")[[1]]$PANEL), 3)
    expect_error(plotSOMPortraits(analysed, limit = -1), "`limit` must be")
})

test_that("results without clusters or labels still draw", {
    x <- cohort(class = "ExpressionSet")
    x$unknown <- factor(NA)
    x <- suppressWarnings(quietly(runDBSCAN(runPcaMap(x), "pca_map", eps = 1e-6, n_null = 0)))
    expect_match(plotLandscape(x)$labels$title, "no clusters")
    expect_setequal(drawn(plotLandscape(x), "GeomPoint")[[1]]$fill, .grey)
    expect_setequal(drawn(plotMap(x, "pca_map", "unknown", TRUE), "GeomPoint")[[1]]$fill, .grey)
    expect_length(drawn(plotDBSCANSearch(x), "GeomPath"), 2)
})

test_that("gene sets are shaded by their p-values", {
    x <- quietly(runKmeans(cohort(), 3, axis = "genes"))
    sets <- split(rownames(x), SummarizedExperiment::rowData(x)$kind)
    plot <- plotEnrichment(quietly(runEnrichment(x, "gene_kmeans", gene_sets = sets)))
    expect_identical(drawn(plot, "GeomText")[[1]]$label, rep("14*", 3))
    expect_identical(plot$labels$y, "Gene set")
})

test_that("a user's colours keep the legend's title, and names follow their items into facets", {
    plot <- plotMap(analysed, "pca_map", "kind", names = "s2") +
        ggplot2::facet_wrap(~kind)
    plot <- suppressMessages(plot + ggplot2::scale_fill_manual(values = c("red", "tan", "blue")))
    expect_setequal(drawn(plot, "GeomPoint")[[1]]$fill, c("red", "tan", "blue"))
    expect_identical(plot$labels$fill, "kind")
    names <- drawn(plot, "GeomTextRepel")[[1]]
    expect_equal(as.integer(names$PANEL[names$label == "s2"]), 2)
})

test_that("a heat map may have one gene, in R's colours", {
    plot <- plotGeneHeatmap(analysed, "g1", cmap = c("grey100", "grey0"), scale = "none")
    fills <- drawn(plot, "GeomBlocks")[[1]]$fill
    expect_length(fills, 45)
    expect_identical(range(fills), c("#000000", "#FFFFFF"))
})
