"""Finds annotations, genes and stored maps in an AnnData by the names that users give."""
