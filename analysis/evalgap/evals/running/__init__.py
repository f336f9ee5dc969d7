"""Interprets the evals in each Python file, in one process or several. Nothing is run for real."""
