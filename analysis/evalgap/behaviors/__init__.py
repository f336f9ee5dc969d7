"""Finds an agent's behaviours in the repository's code, and lists them in a catalogue."""
