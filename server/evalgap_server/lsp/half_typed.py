"""Tells a buffer that is being typed from one that is ready to analyse."""

import json
from pathlib import PurePosixPath

from evalgap.syntax import parses, split_lines


def breaks(path: str, before: str, after: str) -> bool:
    """Whether an edit makes unreadable what could be read."""
    suffix = PurePosixPath(path).suffix
    if suffix == ".jsonl":
        new_rows = set(split_lines(after)).difference(split_lines(before))
        return not all(map(_is_json, new_rows))
    readable = _READERS.get(suffix)
    return readable is not None and not readable(after) and readable(before)


def _is_json(text: str) -> bool:
    try:
        json.loads(text.strip() or "null")
    except (ValueError, RecursionError):
        return False
    return True


def _is_yaml(text: str) -> bool:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except (yaml.YAMLError, ValueError):
        return False
    return True


_READERS = {".py": parses, ".json": _is_json, ".yaml": _is_yaml, ".yml": _is_yaml}
