"""Finds the behaviours of an AI agent that no eval verifies, without running anything."""

__version__ = "0.1.0"
