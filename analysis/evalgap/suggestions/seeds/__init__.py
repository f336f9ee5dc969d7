"""Seeds: the first drafts, from which the search starts."""
