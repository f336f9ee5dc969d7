"""Writes a suggested eval to the user's files."""

import io
import os
import tokenize
from codecs import BOM_UTF8
from pathlib import Path
from typing import TYPE_CHECKING

from evalgap.files import Unreadable
from evalgap.model import EvalgapError
from evalgap.review.folder import replace_file
from evalgap.review.state import LOCK_SECONDS
from evalgap_server.project import Project

if TYPE_CHECKING:
    from evalgap.suggestions import Suggestion


class StaleSuggestion(EvalgapError):
    """The file is no longer the one that a suggestion was made for."""


def write_suggestion(project: Project, suggestion: "Suggestion") -> None:
    """Keeps the file's encoding, and refuses if it has changed since the suggestion was made."""
    from filelock import SoftFileLock, Timeout

    path, lock = project.root / suggestion.path, f"{suggestion.path}.lock"
    if os.path.realpath(path) != str(path):
        raise EvalgapError(f"Nothing was written: {suggestion.path} leads through a link.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # This kind of lock leaves no file behind.
        with SoftFileLock(project.root / lock, timeout=LOCK_SECONDS):
            if path.exists():
                _rewrite(project, suggestion)
            else:
                replace_file(path, suggestion.text.encode("utf-8", "backslashreplace"))
    except Timeout:
        raise EvalgapError(
            f"Nothing was written: {lock} exists. Delete it if no other evalgap is writing."
        ) from None
    except (OSError, SyntaxError, UnicodeError, Unreadable) as error:
        raise EvalgapError(f"Nothing was written to {suggestion.path}: {error}") from None


def _rewrite(project: Project, suggestion: "Suggestion") -> None:
    path = project.root / suggestion.path
    old = path.read_bytes()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(old).readline)
    if suggestion.creates_file or old.decode(encoding) != project.workspace.contents.text(suggestion.path):
        raise StaleSuggestion(f"Nothing was written: {suggestion.path} has changed, or is out of scope.")
    if not os.access(path, os.W_OK):
        raise EvalgapError(f"Nothing was written: {suggestion.path} is read-only.")
    try:
        _overwrite(path, suggestion.text.encode(encoding, "backslashreplace"))
    except BaseException:
        _overwrite(path, old)  # A full disk still has room for these.
        raise


def _overwrite(path: Path, data: bytes) -> None:
    """In place, since a file that replaced it would have neither its owner nor its hard links."""
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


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
