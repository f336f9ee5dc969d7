"""Writes a drafted test into a Python file, in that file's style."""
