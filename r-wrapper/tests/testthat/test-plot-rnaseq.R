checked <- quietly({
    x <- experiment("SingleCellExperiment")
    x$minute <- rep(c(0, 30), each = 2, times = 2)
    SummarizedExperiment::assay(x)[, 2] <- SummarizedExperiment::assay(x)[, 2] %/% 500L
    runSampleQC(x, "group")
})
sound <- quietly({
    x <- runMarkers(runNormalize(checked[, -2]), "group")
    runKmeans(runVarianceExplained(x, c("group", "sex"), seed = 1), 3, axis = "genes", seed = 1)
})

test_that("the quality plot rings the failed library in every panel", {
    layers <- drawn(plotSampleQC(checked), "GeomPoint")
    expect_equal(layers[[1]]$x[layers[[1]]$PANEL == 1], unname(colSums(countsOf(checked))))
    expect_identical(unique(layers[[2]]$y), -1)
    expect_equal(nrow(layers[[2]]), nlevels(layers[[1]]$PANEL))
})

test_that("plots take shapes, and split into facets by any annotation", {
    x <- quietly(runKmeans(runPcaMap(sound), 2, seed = 1))
    plots <- list(
        plotPca(x, "group", shape = "sex"),
        plotMap(x, "pca_map", "group", hulls = TRUE, names = TRUE, shape = "sex"),
        plotLandscape(x, "group", "kmeans", "pca_map", shape = "sex")
    )
    for (plot in plots) {
        points <- drawn(plot + ggplot2::facet_wrap(~sex), "GeomPoint")[[1]]
        sex <- as.integer(x$sex)[match(points$x, plot$layers[[which(vapply(
            plot$layers, function(layer) inherits(layer$geom, "GeomPoint"), NA
        ))[1]]]$data$x)]
        expect_identical(as.integer(points$PANEL), sex)
        expect_identical(points$shape, unname(.shapes[sex]))
    }
    bars <- drawn(plotPca(x, scree = TRUE), "GeomRect")[[1]]
    expect_equal(bars$ymax, getPca(x, part = "scree")$share)
    expect_equal(nrow(drawn(plotPca(x, loadings = 4), "GeomRect")[[1]]), 8)
})

test_that("heat maps have a cell for each value, under their annotation", {
    expect_equal(nrow(drawn(plotSampleDistances(sound, "group"), "GeomBlocks")[[1]]), 49)
    plot <- plotGeneHeatmap(sound, n_top = 3, annotations = "group")
    expect_equal(nrow(drawn(plot, "GeomBlocks")[[1]]), 6 * 7)
    colors <- getColors(sound, "group")$color
    expect_identical(drawn(plot, "GeomBlocks")[[2]]$fill, rep(colors, 3:4))
    plot <- plotConsensus(quietly(runConsensus(cohort(), n_null = 19, seed = 1)), "kind")
    expect_match(plot$labels$title, "^36 samples: 3 clusters")
    expect_equal(nrow(drawn(plot, "GeomBlocks")[[1]]), 36^2)
})

test_that("bars show the stored shares and fold changes", {
    bars <- drawn(plotVarianceExplained(sound), "GeomRect")[[1]]
    expect_equal(bars$xmax, getVarianceShares(sound)$share)
    bars <- drawn(plotMarkers(sound, n_top = 4), "GeomRect")[[1]]
    expect_setequal(bars$xmax, getMarkers(sound, n_top = 4)$log2_fold_change)
})

test_that("time courses have real time on the axis, and a line for each group", {
    som <- quietly(runSOM(sound, grid = c(2, 2), seed = 1))
    plots <- list(
        plotProfiles(sound, time = "minute", groupby = "group"),
        plotSOMProfiles(som, time = "minute", groupby = "group")
    )
    for (plot in plots) {
        lines <- do.call(rbind, drawn(plot, "GeomPath"))
        expect_length(unique(lines$colour), 2)
        expect_true("30" %in% ggplot2::layer_scales(plot)$x$get_labels())
    }
    expect_setequal(drawn(plots[[1]], "GeomPath")[[1]]$x, c(0, 30))
    expect_equal(nrow(drawn(plotProfiles(sound, groupby = "group"), "GeomPoint")[[1]]), 6)
})
