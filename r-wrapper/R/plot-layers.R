# The layers and legends of a described plot.

# matplotlib's letters for the shapes. Only those from 21 on have a fill.
.shapes <- c(o = 21, "^" = 24, s = 22, D = 23, v = 25, "." = 21, x = 4, "|" = 124, none = 32)

.typesOn <- function(scale, layers) {
    vapply(Filter(function(layer) layer$mapped == scale, layers), `[[`, "", "type")
}

# Gives the gradient and the groups an aesthetic each, so that one plot can have both.
.scaleAesthetics <- function(layers) {
    shaded <- .typesOn("gradient", layers)
    hasLines <- "Lines" %in% .typesOn("groups", layers)
    if (if (length(shaded)) !"Points" %in% shaded else hasLines) {
        c(groups = "colour", gradient = "fill")
    } else {
        c(groups = "fill", gradient = "colour")
    }
}

.layer <- function(layer, taken) {
    table <- layer$table
    width <- layer$linewidth / .pointsPerSize
    # `own` is the aesthetic that takes the marks' colour, and `looks` holds a value for each mark.
    own <- if (layer$type %in% c("Lines", "Rule", "Text", "Names")) "colour" else "fill"
    looks <- list(alpha = table$.alpha)
    looks[[own]] <- table[[".color"]]
    if (own == "fill") looks$colour <- as.character(table$.edge)
    places <- intersect(c("x", "y", "xmin", "xmax", "ymin", "ymax"), names(table))
    mapping <- lapply(stats::setNames(nm = places), as.name)
    mapping$group <- if (is.null(table[[".piece"]])) 1 else quote(.data$.piece)
    params <- list(linewidth = width)
    switch(layer$type,
        Points = {
            geom <- GeomPoint
            looks$shape <- .shapeNumbers(table$.shape)
            looks$size <- sqrt(table$.size) / .pointsPerSize
            params <- list(stroke = 0.7 * layer$linewidth)
        },
        Bars = geom <- GeomRect,
        Areas = geom <- GeomPolygon,
        Cells = geom <- if (all(table$.edge == "#00000000")) .blockGeom() else GeomRect,
        Lines = {
            geom <- GeomPath
            params <- c(params, linetype = layer$dash, lineend = "round")
        },
        Rule = {
            geom <- if (places == "x") GeomVline else GeomHline
            names(mapping)[1] <- paste0(places, "intercept")
            params$linetype <- layer$dash
        },
        {
            mapping$label <- quote(.data$.text)
            looks$size <- table$.size / .pt
            params <- .textParams(layer)
            geom <- if (is.null(params$max.overlaps)) GeomText else ggrepel::GeomTextRepel
        }
    )
    # ggplot2's alpha would replace that of the colours, and make the inside of a ring black.
    if (identical(unique(looks$alpha), 1)) looks$alpha <- NULL
    scaled <- if (nzchar(layer$mapped)) taken[[layer$mapped]]
    if (!identical(scaled, own) && layer$type != "Points") scaled <- NULL
    if (!is.null(scaled)) {
        looks[c(own, scaled)] <- NULL
        mapping[[scaled]] <- quote(.data$value)
        if (scaled != own) mapping$fill <- quote(after_scale(.data$colour))
    }
    for (name in names(looks)) {
        if (all(looks[[name]] == looks[[name]][1], na.rm = TRUE)) {
            params[[name]] <- looks[[name]][1]
        } else {
            # An aesthetic that has no scale carries each mark's value through any facets.
            carrier <- paste0("own_", name)
            table[[paste0(".", carrier)]] <- looks[[name]]
            mapping[[carrier]] <- as.name(paste0(".", carrier))
            mapping[[name]] <- call("after_scale", as.name(carrier))
        }
    }
    # A colour bar needs a layer that shows it. All other legends have layers of their own.
    shown <- stats::setNames(taken %in% scaled & names(taken) == "gradient", taken)
    ggplot2::layer(
        geom, "identity", table, do.call(aes, mapping), "identity", c(params, na.rm = TRUE),
        inherit.aes = FALSE, check.aes = FALSE, check.param = FALSE,
        show.legend = if (any(shown)) c(shown, alpha = FALSE) else FALSE
    )
}

.shapeNumbers <- function(letters) {
    if (!all(letters %in% names(.shapes))) .fail("`shape` can show 5 classes, and this has more.")
    unname(.shapes[letters])
}

.textParams <- function(layer) {
    if (layer$type == "Text") {
        hjust <- c(left = 0, center = 0.5, right = 1)[[layer$align]]
        list(hjust = hjust, angle = layer$angle, fontface = if (layer$bold) "bold" else "plain")
    } else if (layer$if_room) {
        list(vjust = -0.6, check_overlap = TRUE)
    } else {
        list(
            bg.colour = "white", bg.r = 0.1, point.size = 2, segment.size = 0.2, max.overlaps = Inf,
            box.padding = unit(0.2, "lines"), point.padding = unit(0, "lines"),
            min.segment.length = unit(0.3, "lines"), seed = 1
        )
    }
}

# geom_raster(), for cells in blocks that have gaps between them.
.blockGeom <- function() {
    ggproto("GeomBlocks", GeomRect, draw_panel = function(data, panel_params, coord) {
        data <- coord$transform(data, panel_params)
        blocks <- lapply(unname(split(data, data$group)), function(block) {
            x <- range(block$xmin, block$xmax)
            y <- range(block$ymin, block$ymax)
            fills <- block$fill[order(block$xmin, -block$ymin)]
            grid::rasterGrob(
                matrix(fills, length(unique(block$ymin))), mean(x), mean(y), diff(x), diff(y),
                interpolate = FALSE
            )
        })
        do.call(grid::grobTree, blocks)
    })
}

# A layer that draws nothing but its legend.
.legendLayer <- function(geom, aesthetic, entries, look = list()) {
    mapping <- stats::setNames(list(quote(.data$entry)), aesthetic)
    ggplot2::layer(
        ggproto("GeomLegend", GeomBlank, draw_key = geom$draw_key, default_aes = geom$default_aes),
        "identity", data.frame(entry = entries), do.call(aes, mapping), "identity", look,
        inherit.aes = FALSE, check.aes = FALSE
    )
}

.groupLegend <- function(groups, aesthetic, types) {
    if (is.null(groups)) {
        return(NULL)
    }
    isRound <- "Points" %in% types
    shapes <- if (aesthetic == "fill") c(22, 21) else c(15, 16)
    look <- list(shape = shapes[1 + isRound], size = if (isRound) 2.8 else 4, stroke = 0)
    guide <- guide_legend(ncol = ceiling(length(groups$names) / 22), order = 1)
    list(
        .legendLayer(GeomPoint, aesthetic, groups$names, look),
        .legendTitle(groups$title, aesthetic),
        # By position, as a group may be named "".
        scale_discrete_manual(
            aesthetic,
            values = groups$colors, limits = groups$names,
            labels = function(names) groups$labels[match(names, groups$names)], na.value = .grey,
            guide = if (groups$has_legend) guide else "none"
        )
    )
}

# Apart from the scale, the title stays when a user adds a scale of their own.
.legendTitle <- function(title, aesthetic) {
    title <- paste(strwrap(title, 18), collapse = "\n")
    do.call(labs, stats::setNames(list(.orNull(title)), aesthetic))
}

.gradientLegend <- function(gradient, aesthetic) {
    if (!is.null(gradient)) {
        scale <- scale_fill_gradientn(
            colours = gradient$cmap, limits = gradient$limits, na.value = gradient$missing,
            breaks = if (gradient$whole) .wholeBreaks else waiver(), aesthetics = aesthetic,
            oob = function(values, range) pmin(pmax(values, range[1]), range[2]),
            guide = if (gradient$has_legend) guide_colourbar(order = 2) else "none"
        )
        list(scale, .legendTitle(gradient$title, aesthetic))
    }
}

# The entries of labelled layers, each a marker or a line. They take the scale of the alpha.
.keyLegend <- function(keys) {
    if (!NROW(keys)) {
        return(NULL)
    }
    isLine <- keys$dash != "blank"
    look <- list(
        shape = .shapeNumbers(keys$shape), linetype = keys$dash, fill = keys$fill, size = 2.8,
        colour = ifelse(isLine, keys$fill, keys$edge), alpha = NA
    )
    list(
        .legendLayer(GeomPoint, "alpha", keys$label),
        if (any(isLine)) .legendLayer(GeomPath, "alpha", keys$label),
        scale_alpha_manual(
            NULL,
            values = rep(1, nrow(keys)), limits = keys$label,
            guide = guide_legend(order = 3, override.aes = look)
        )
    )
}
