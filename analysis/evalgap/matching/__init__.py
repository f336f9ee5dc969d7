"""Matches evals to behaviours: gives each behaviour a status, and turns the certain gaps into findings."""
