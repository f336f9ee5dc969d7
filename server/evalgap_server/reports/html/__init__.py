"""The map: one offline page with no script. Links and `:target` open the details."""

from evalgap_server.reports.html.page import render

__all__ = ["render"]
