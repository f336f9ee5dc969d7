"""Writes a suggested eval to the user's files."""

import io
import os
import tokenize
from codecs import BOM_UTF8
from typing import TYPE_CHECKING

from evalgap.files import Unreadable
from evalgap.model import EvalgapError
from evalgap.review.folder import replace_file
from evalgap_server.reports.project import Project

if TYPE_CHECKING:
    from evalgap.suggestions import Suggestion


def write_suggestion(project: Project, suggestion: "Suggestion") -> None:
    """Keeps the file's encoding, and refuses if it has changed since the suggestion was made."""
    path = project.root / suggestion.path
    if os.path.realpath(path) != str(path):
        raise EvalgapError(f"Nothing was written: {suggestion.path} leads through a link.")
    try:
        encoding = "utf-8"
        if path.exists():
            data = path.read_bytes()
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            contents = project.workspace.contents
            if suggestion.creates_file or data.decode(encoding) != contents.text(suggestion.path):
                raise EvalgapError(f"Nothing was written: {suggestion.path} has changed, or is out of scope.")
            if not os.access(path, os.W_OK):
                raise EvalgapError(f"Nothing was written: {suggestion.path} is read-only.")
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, suggestion.text.encode(encoding, "backslashreplace"))
    except (OSError, SyntaxError, UnicodeError, Unreadable) as error:
        raise EvalgapError(f"Nothing was written to {suggestion.path}: {error}") from None


def diff(project: Project, suggestion: "Suggestion") -> str:
    """A unified diff that `git apply` or `patch -p1` takes at the root."""
    from difflib import unified_diff

    path = suggestion.path
    contents, old, new = project.workspace.contents, "", suggestion.text
    if not suggestion.creates_file:
        mark = "\ufeff" if contents.source.read(path, 3).startswith(BOM_UTF8) else ""
        old, new = mark + contents.text(path), mark + new
    before, after = (io.StringIO(text, newline="\n").readlines() for text in (old, new))
    lines = unified_diff(before, after, "/dev/null" if suggestion.creates_file else f"a/{path}", f"b/{path}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
