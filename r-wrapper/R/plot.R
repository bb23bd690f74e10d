# Builds a ggplot from a plot's description, which Python's pl/_render/ggplot.py makes.

#' @import ggplot2
#' @importFrom rlang .data
NULL

.muted <- "#6b6b6b"
.grey <- "#c9c9c9"
# Points in one unit of ggplot2's sizes of markers and lines.
.pointsPerSize <- 2.13

# What the generated plot functions do.
.plot <- function(name, frame) {
    arguments <- .prepare(.argumentsIn(frame))
    .refuseGivenValues(arguments)
    if (is.numeric(arguments[["size"]])) arguments$size <- (.pointsPerSize * arguments$size)^2
    if (length(arguments[["cmap"]]) > 1) arguments$cmap <- alpha(arguments$cmap, 1)
    chart <- .decode(.callPython(name, .encodeArguments(name, arguments))[["value"]])
    # An array of one value arrives marked with I(), which would keep it out of ggplot2's scales.
    chart <- rapply(chart, unclass, "AsIs", how = "replace")
    # A ggplot has one title for each axis, so a PCA's small panels take the samples' place.
    if (name == "pl.pca") chart <- chart[["below"]] %||% chart
    .ggplot(chart, arguments[["x"]])
}

.ggplot <- function(chart, x) {
    layers <- lapply(chart$layers, function(layer) {
        if (!is.null(layer$table[["name"]])) {
            layer$table <- .withAnnotation(layer$table, x, chart$items)
        }
        layer
    })
    layers <- lapply(layers, .upright, chart$y)
    taken <- .scaleAesthetics(layers)
    # The samples or genes are the plot's data, for the layers that users add.
    items <- Find(function(layer) layer$type == "Points" && "name" %in% names(layer$table), layers)
    ggplot(items$table, if (is.null(items)) aes() else aes(.data$x, .data$y)) +
        lapply(layers, .layer, taken) +
        .groupLegend(chart$groups, taken[["groups"]], .typesOn("groups", layers)) +
        .gradientLegend(chart$gradient, taken[["gradient"]]) +
        .keyLegend(chart$keys) +
        .theme(chart) +
        .frame(chart, layers) +
        labs(
            title = .orNull(chart$title), x = .orNull(chart$x_title), y = .orNull(chart$y_title),
            caption = .orNull(paste(strwrap(chart$note, 95), collapse = "\n"))
        )
}

.orNull <- function(text) if (nzchar(text)) text

# Adds the items' annotation to a table that names them, for facets and further layers.
.withAnnotation <- function(table, x, axis) {
    isPlain <- function(column) is.atomic(column) && is.null(dim(column))
    columns <- Filter(isPlain, .getParts(x)[[axis]])
    rows <- match(table$name, make.unique(.itemNames(x, axis)))
    for (name in setdiff(names(columns), names(table))) table[[name]] <- columns[[name]][rows]
    table
}

# -1 for an axis that runs from the top down, whose places are negated as in scale_y_reverse().
.direction <- function(scale) if (isTRUE(scale$limits[1] > scale$limits[2])) -1 else 1

.upright <- function(layer, scales) {
    direction <- vapply(scales, .direction, 0)[layer$table$.panel]
    for (name in intersect(c("y", "ymin", "ymax"), names(layer$table))) {
        layer$table[[name]] <- direction * layer$table[[name]]
    }
    layer
}

# The x and y scales, the coordinates and any facets.
.frame <- function(chart, layers) {
    xs <- chart$x
    ys <- chart$y
    isAlike <- c(x = length(unique(xs)) == 1, y = length(unique(ys)) == 1)
    hasLimits <- c(!is.null(xs[[1]]$limits), !is.null(ys[[1]]$limits))
    isFree <- chart$is_grid & !c(chart$share_x, chart$share_y) & !(isAlike & hasLimits)
    window <- NULL
    if (chart$equal && !hasLimits[1]) {
        windows <- lapply(seq_along(xs), .window, layers, if (chart$is_grid) 1 else 0.75)
        window <- windows[[1]]
        if (chart$is_grid) {
            xs <- Map(function(scale, ends) replace(scale, "limits", ends["x"]), xs, windows)
            ys <- Map(function(scale, ends) replace(scale, "limits", ends["y"]), ys, windows)
        }
    }
    scales <- list(
        x = lapply(xs[c(TRUE, rep(isFree[1], length(xs) - 1))], .scale, "x", chart$top),
        y = lapply(ys[c(TRUE, rep(isFree[2], length(ys) - 1))], .scale, "y")
    )
    aspect <- chart$size[2] / chart$size[1]
    list(
        scales$x[[1]],
        scales$y[[1]],
        if (chart$is_grid) .facets(chart, scales, isFree),
        if (chart$equal && any(isFree)) theme(aspect.ratio = 1),
        if (chart$equal && !any(isFree)) coord_equal(xlim = window$x, ylim = window$y),
        if (!chart$equal) coord_cartesian(clip = "off", default = TRUE),
        # A figure that was meant to be low and wide, such as one of three bars, stays so.
        if (aspect < 0.45 && !(chart$equal || chart$is_grid || chart$fitted)) {
            theme(aspect.ratio = aspect)
        }
    )
}

# The ends of a map's axes. A long, thin map would leave no room for its title and names.
.window <- function(panel, layers, leastAspect) {
    ranges <- lapply(c(x = "x", y = "y"), function(side) {
        places <- lapply(layers, function(layer) layer$table[[side]][layer$table$.panel == panel])
        range(unlist(places), na.rm = TRUE)
    })
    spans <- vapply(ranges, diff, 0)
    spans <- 1.06 * pmax(spans, leastAspect * max(spans), 1e-9)
    Map(function(ends, span) mean(ends) + c(-0.5, 0.5) * span, ranges, spans)
}

.scale <- function(scale, side, top = NULL) {
    direction <- .direction(scale)
    breaks <- if (!is.null(scale$ticks)) {
        if (length(scale$ticks)) direction * scale$ticks
    } else if (scale$format == "whole") {
        .wholeBreaks
    } else {
        waiver()
    }
    labels <- switch(scale$format,
        percent = function(shares) paste0(signif(100 * shares, 6), "%"),
        short = .abbreviated,
        waiver()
    )
    second <- if (length(top$ticks)) dup_axis(~., top$title, top$ticks, top$labels)
    continuous <- if (side == "x") scale_x_continuous else scale_y_continuous
    continuous(
        breaks = breaks, labels = scale$labels %||% labels,
        n.breaks = if (inherits(breaks, "waiver")) scale$n_ticks,
        limits = if (!is.null(scale$limits)) direction * scale$limits,
        expand = expansion(if (is.null(scale$limits)) scale$margin else 0),
        oob = function(places, ...) places,
        trans = if (scale$format == "log") "log10" else "identity",
        position = if (side == "x") "bottom" else if (scale$opposite) "right" else "left",
        guide = guide_axis(check.overlap = is.null(scale$labels)),
        sec.axis = second %||% waiver()
    )
}

.wholeBreaks <- function(limits) Filter(function(at) at == round(at), pretty(limits))

.abbreviated <- function(numbers) {
    steps <- pmin(2, pmax(0, floor(log10(abs(numbers)) / 3)))
    paste0(signif(numbers / 1000^steps, 6), c("", "k", "M")[steps + 1])
}

# facet_wrap(), but each panel may have its own ticks and limits, and each column its own width.
.facets <- function(chart, scales, isFree) {
    headings <- chart$headings
    wrap <- facet_wrap(
        vars(panel = factor(.data$.panel, seq_along(headings))),
        ncol = if (!chart$wraps) chart$n_columns, drop = FALSE,
        scales = c("fixed", "free_x", "free_y", "free")[1 + isFree[1] + 2 * isFree[2]],
        labeller = as_labeller(function(panel) headings[as.integer(panel)])
    )
    ggproto(NULL, wrap,
        init_scales = function(layout, x_scale = NULL, y_scale = NULL, params) {
            usual <- FacetWrap$init_scales(layout, x_scale, y_scale, params)
            for (side in intersect(names(usual), c("x", "y")[isFree])) {
                usual[[side]][-1] <- lapply(scales[[side]][-1], function(scale) scale$clone())
            }
            usual
        },
        draw_panels = function(self, ...) {
            table <- ggproto_parent(wrap, self)$draw_panels(...)
            if (length(chart$widths)) {
                table$widths[panel_cols(table)$l] <- unit(unlist(chart$widths), "null")
                table$heights[panel_rows(table)$t] <- unit(chart$size[2] - 0.8, "null")
                table$respect <- TRUE
            }
            table
        }
    )
}

.theme <- function(chart) {
    x <- chart$x[[1]]
    y <- chart$y[[1]]
    line <- function(isShown) {
        if (isShown) element_line(colour = .muted, linewidth = 0.3) else element_blank()
    }
    justified <- if (chart$title_style == "center") 0.5 else 0
    theme_classic(base_size = 10) + theme(
        axis.line.x = line(x$line), axis.ticks.x = line(x$tick_marks),
        axis.line.y = line(y$line), axis.ticks.y = line(y$tick_marks),
        axis.text.x = element_text(size = x$size),
        axis.text.x.bottom = if (x$angle > 0) {
            element_text(angle = x$angle, hjust = 1, vjust = if (x$angle == 90) 0.5 else 1)
        },
        axis.text.y = element_text(size = y$size, face = if (y$italic) "italic"),
        legend.position = if (identical(chart$legend_at, "below")) "bottom" else "right",
        legend.justification = c(1, 1),
        legend.box.spacing = unit(8 + chart$overhang[1], "pt"),
        legend.key.size = unit(0.85, "lines"),
        legend.text = element_text(size = 7.5),
        legend.title = element_text(size = 8.5, margin = margin(b = 3)),
        panel.spacing = unit(if (x$line) 9 else 3, "pt"),
        plot.margin = margin(5, 5, 5 + chart$overhang[2], if (chart$fitted) 14 else 5),
        plot.title = element_text(size = 11, hjust = justified),
        plot.caption = element_text(hjust = 0, size = 7.5, colour = chart$note_color),
        plot.caption.position = "plot",
        strip.background = element_blank(),
        strip.clip = "off",
        strip.text = element_text(
            size = chart$heading_size, hjust = if (chart$is_grid) justified,
            margin = margin(2, 0, 3, 0),
            face = if (chart$title_style == "italic") "italic"
        )
    )
}
