"""One result, and a renderer for each format. Nothing here prints."""
