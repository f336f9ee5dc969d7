"""Simulates a drafted test with the analysis's own interpreter. Nothing is run for real."""
