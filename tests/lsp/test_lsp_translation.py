"""What is easier to reach without a running server."""

import ntpath
import random
import re
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pygls.uris
import pytest
from lsprotocol import types
from pygls.workspace import PositionCodec

from evalgap_server.lsp import uris
from evalgap_server.lsp.half_typed import breaks
from evalgap_server.lsp.positions import apply_change, text_edits


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///c%3A/My%20Code/t%C3%A9st.py", r"C:\My Code\tést.py"),
        ("file:///C:/My%20Code/tést.py", r"C:\My Code\tést.py"),
        ("file://server/share/a.py", r"\\server\share\a.py"),
    ],
)
def test_windows_uris(monkeypatch, uri, path):
    monkeypatch.setattr(pygls.uris, "IS_WIN", True)
    monkeypatch.setattr(uris, "Path", PureWindowsPath)
    monkeypatch.setattr(uris, "os", SimpleNamespace(path=ntpath))
    assert uris.local_path(uri) == PureWindowsPath(path)


@pytest.mark.parametrize(
    ("folder", "path", "relative"),
    [
        ("/a", "/a/b/c.py", "b/c.py"),
        ("/a", "/ab/c.py", None),
        ("/", "/c.py", "c.py"),
        ("C:/", "C:/c.py", "c.py"),
    ],
)
def test_paths_within_a_folder(folder, path, relative):
    assert uris.within(folder, path) == relative


def test_edits_turn_one_text_into_the_other():
    chance = random.Random(0)
    for _ in range(2000):
        before, after = (
            "".join(chance.choices(["a", "😋", "\n", "\r\n", "\r", "\f"], k=8)) for _ in range(2)
        )
        starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", before))]
        text = before
        for edit in reversed(text_edits(before, after, PositionCodec("utf-32"))):
            start, end = (starts[at.line] + at.character for at in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        assert text == after


@pytest.mark.parametrize(
    ("encoding", "line", "character", "expected"),
    [
        ("utf-8", 1, 5, "a\fb\r\né|😋c\rd"),
        ("utf-8", 1, 6, "a\fb\r\né😋|c\rd"),
        ("utf-16", 1, 3, "a\fb\r\né😋|c\rd"),
        ("utf-32", 1, 2, "a\fb\r\né😋|c\rd"),
        ("utf-16", 0, 99, "a\fb|\r\né😋c\rd"),
        ("utf-16", 2, 0, "a\fb\r\né😋c\r|d"),
        ("utf-16", 3, 0, "a\fb\r\né😋c\rd|"),
        ("utf-16", 99, 0, "a\fb\r\né😋c\rd|"),
    ],
)
def test_a_change_lands_where_the_editor_made_it(encoding, line, character, expected):
    at = types.Position(line, character)
    change = types.TextDocumentContentChangePartial(types.Range(at, at), "|")
    assert apply_change("a\fb\r\né😋c\rd", change, PositionCodec(encoding)) == expected


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("a.py", "x = 1", "x = (", True),
        ("a.py", "x = [", "x = (", False),
        ("a.jsonl", '{"a": 1}\n', '{"a": 1}\n{"a', True),
        ("a.jsonl", "bad\n", 'bad\n{"a": 1}\n', False),
        ("a.yaml", "a: 1", 'a: "', True),
        ("a.yaml", "a: 1", "a: !custom 2", False),
        ("a.json", "{}", "{", True),
        ("a.md", "", "(", False),
    ],
)
def test_half_typed_text_is_told_from_finished_text(path, before, after, expected):
    assert breaks(path, before, after) is expected
