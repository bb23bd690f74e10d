"""Turns the description of a plot into a matplotlib figure, or into tables for ggplot2."""
