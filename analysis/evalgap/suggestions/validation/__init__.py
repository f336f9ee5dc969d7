"""Checks that a draft is safe to run, and would work for real as it did in simulation."""
