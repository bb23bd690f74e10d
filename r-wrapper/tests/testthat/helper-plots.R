# Renders the plot, which must raise no warning, and gives the data of the layers with this geom.
drawn <- function(plot, geom) {
    expect_s3_class(plot, "ggplot")
    withr::local_pdf(NULL)
    expect_warning(print(plot), NA)
    matches <- vapply(plot$layers, function(layer) class(layer$geom)[1] == geom, NA)
    ggplot2::ggplot_build(plot)$data[matches]
}
