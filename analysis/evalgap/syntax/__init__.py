"""Parses Python source to the standard library's `ast`, even if it is broken, and JSON and YAML to data."""

from evalgap.syntax.identifiers import split_camel_case
from evalgap.syntax.lines import split_lines
from evalgap.syntax.nodes import children_of, nodes_in
from evalgap.syntax.parser import Parsed, parse, parses

__all__ = ["Parsed", "children_of", "nodes_in", "parse", "parses", "split_camel_case", "split_lines"]
