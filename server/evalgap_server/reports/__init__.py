"""The report of a scan, and a renderer for each format. Nothing here prints."""
