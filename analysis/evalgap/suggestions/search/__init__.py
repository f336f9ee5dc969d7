"""Searches for a test that reaches an outcome, by mutating drafts and simulating each."""
