"""An index of the repository's Python files: their functions, their imports, and what an edit changes."""
