"""JSON, JSON with comments, and YAML, as plain data."""

import json
import re
from typing import Any, Final

_STRING: Final = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT: Final = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA: Final = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class Malformed(Exception):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Malformed(f"not valid JSON: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError):
        raise Malformed("the JSON is nested too deeply, or holds too long a number") from None


def parse_jsonc(text: str) -> Any:
    def keep_strings_and_lines(match: re.Match[str]) -> str:
        return match[1] or "\n" * match[0].count("\n")

    return parse_json(_TRAILING_COMMA.sub(keep_strings_and_lines, _COMMENT.sub(keep_strings_and_lines, text)))


def parse_yaml(text: str) -> Any:
    """Aliases stay shared, so whoever walks the result must bound the walk."""
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Malformed(f"not valid YAML: {error.problem}", line) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Malformed(f"not valid YAML: {type(error).__name__}") from None


def parse_document(path: str, text: str) -> Any:
    """Parses by the path's suffix."""
    return parse_yaml(text) if path.endswith((".yaml", ".yml")) else parse_jsonc(text)
