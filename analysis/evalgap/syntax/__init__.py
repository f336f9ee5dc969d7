"""Python source to the standard library's `ast`, whatever state the source is in."""

from evalgap.syntax.lines import split_lines
from evalgap.syntax.parser import Parsed, parse, parses

__all__ = ["Parsed", "parse", "parses", "split_lines"]
