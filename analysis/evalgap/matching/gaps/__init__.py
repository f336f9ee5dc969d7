"""Gaps that no single function shows: in approval steps, in safety, and in how evals and agents fit."""
