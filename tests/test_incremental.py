"""After any edits, a workspace's analysis equals a fresh one's."""

import random
import re

import pytest
from test_cases import CASES, write_case

from evalgap.files import Disk
from evalgap.model import Cancelled
from evalgap.workspace import Workspace

EDITS = 8


def edited(rng, text):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    kind = rng.choice(["delete", "shift", "number", "word", "negate", "swap"])
    if kind == "delete":
        del lines[at]
    elif kind == "shift":
        lines.insert(at, "")
    elif kind == "number":
        return re.sub(r"\b\d+\b", lambda match: rng.choice([match[0], "0", "1000"]), text)
    elif kind == "word":
        return text.replace(word := rng.choice(re.findall(r"\w{4,}", text) or ["x"]), f"{word}2")
    elif kind == "negate":
        return text.replace(" if ", " if not ", 1).replace("==", "!=", 1)
    else:
        lines[at - 1], lines[at] = lines[at], lines[at - 1]
    return "\n".join(lines)


@pytest.mark.parametrize("files", CASES)
def test_edits_give_what_a_fresh_scan_gives(tmp_path, request, files):
    rng = random.Random(request.node.callspec.id)
    write_case(tmp_path, files)
    originals = {path: (tmp_path / path).read_text(encoding="utf-8") for path in sorted(files)}
    read_everything = rng.random() < 0.5
    workspace = Workspace(Disk(tmp_path), read_everything=read_everything)
    workspace.analyse()
    for _ in range(EDITS):
        path = rng.choice([each for each in originals if not each.endswith(".toml")])
        if rng.random() < 0.15:
            (tmp_path / path).unlink(missing_ok=True)
        else:
            text = originals[path] if rng.random() < 0.3 else edited(rng, originals[path])
            (tmp_path / path).write_text(text, encoding="utf-8")
        workspace.refresh([path])
        if rng.random() < 0.2:
            polls = iter(range(rng.randrange(3)))
            try:
                workspace.analyse(cancelled=lambda polls=polls: next(polls, None) is None)
            except Cancelled:
                continue
        assert workspace.analyse() == Workspace(Disk(tmp_path), read_everything=read_everything).analyse(), (
            path
        )


def test_an_edit_to_one_tool_leaves_the_evals_of_another_alone(tmp_path):
    tool = "@tool\ndef {0}():\n    return '{1}'\n"
    source = "from langchain_core.tools import tool\n" + tool.format("one", "a") + tool.format("two", "b")
    (tmp_path / "tools.py").write_text(source)
    for name in ("one", "two"):
        (tmp_path / f"test_{name}.py").write_text(
            f"from tools import {name}\ndef test():\n    assert {name}.func()\n"
        )
    workspace = Workspace(Disk(tmp_path))
    workspace.analyse()
    workspace.set_buffer("tools.py", "import os\nLIMIT = 3\n" + source.replace("return 'a'", "return LIMIT"))
    totals = set()
    workspace.analyse(lambda stage, done, total: totals.add(total) if stage == "Following evals" else None)
    assert totals == {1}
