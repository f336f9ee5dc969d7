"""Finds and reads a repository's evals. Code ends in a `Trace` of what it did, and data in a `Dataset`."""
