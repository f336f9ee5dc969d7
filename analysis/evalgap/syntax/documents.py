"""JSON, JSON with comments, and YAML, as plain data."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Final

from evalgap.syntax.located import Located

_STRING: Final = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT: Final = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA: Final = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_UP_TO_BRACE: Final = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+[{}]')


class Malformed(Exception):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def parse_json(text: str, make_object: Callable[[Any], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_pairs_hook=make_object)
    except json.JSONDecodeError as error:
        raise Malformed(f"not valid JSON: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError):
        raise Malformed("the JSON is nested too deeply, or holds too long a number") from None


def parse_located_json(text: str) -> Any:
    """Each object is a `Located`."""
    lines = _object_lines(text)
    return parse_json(text, lambda entries: Located(entries, next(lines, 1)))


def _object_lines(text: str) -> Iterator[int]:
    """The first line of each object, in the order in which they close, which is how `json` builds them."""
    line, position, opened = 1, 0, []
    newline = "\n" if "\n" in text else "\r"
    while match := _UP_TO_BRACE.match(text, position):
        line += text.count(newline, position, position := match.end())
        if text[position - 1] == "{":
            opened.append(line)
        else:
            yield opened.pop()


def parse_jsonc(text: str) -> Any:
    def keep_strings_and_lines(match: re.Match[str]) -> str:
        return match[1] or "\n" * match[0].count("\n")

    return parse_json(_TRAILING_COMMA.sub(keep_strings_and_lines, _COMMENT.sub(keep_strings_and_lines, text)))


def parse_yaml(text: str) -> Any:
    """Each mapping is a `Located`. Several documents in one file are read as a list."""
    import yaml

    from evalgap.syntax.yaml_loader import Loader

    try:
        documents = [each for each in yaml.load_all(text, Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Malformed(f"cannot read this YAML: {error.problem}", line) from None
    except RecursionError:
        raise Malformed("the YAML is nested too deeply") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # The last three come from a value that does not fit its tag, such as `!!bool maybe`.
        raise Malformed(f"cannot read this YAML: {str(error).splitlines()[0]}") from None
    return documents if len(documents) > 1 else next(iter(documents), None)


def parse_document(path: str, text: str) -> Any:
    """Parses by the path's suffix."""
    return parse_yaml(text) if path.endswith((".yaml", ".yml")) else parse_jsonc(text)
