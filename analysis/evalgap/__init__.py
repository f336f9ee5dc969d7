"""Finds the behaviours of an AI agent that no eval verifies, without running anything."""
