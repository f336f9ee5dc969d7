"""The map: one offline page. Links and `:target` open the details, and a script adds search and keys."""

from evalgap_server.reports.html.page import render

__all__ = ["render"]
