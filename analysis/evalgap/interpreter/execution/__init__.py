"""Executes statements and evaluates expressions. These modules call each other, as the grammar nests."""
