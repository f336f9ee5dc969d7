"""Evals that run a real agent: of its wiring, with a scripted model, and of its own model's choices."""
