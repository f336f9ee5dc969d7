"""Datasets, whatever their format: the files, their rows, and an index of the names in them."""
