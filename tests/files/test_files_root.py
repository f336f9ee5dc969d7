import pytest

from evalgap.files import find_root
from evalgap.model import EvalgapError

CASES = {
    "config": ({".git/HEAD": "", "a/evalgap.toml": ""}, "a"),
    "config of Skout Scan": ({".git/HEAD": "", "a/agentguard.toml": ""}, "a"),
    "table in pyproject": ({".git/HEAD": "", "a/pyproject.toml": "[tool.evalgap]"}, "a"),
    "broken config": ({".git/HEAD": "", "a/evalgap.toml": "["}, "a"),
    "state": ({".git/HEAD": "", "a/.evalgap/decisions.jsonl": ""}, "a"),
    "git before pyproject": ({".git/HEAD": "", "a/pyproject.toml": "dependencies = ['evalgap']"}, ""),
    "git work tree": ({"a/.git": "gitdir: elsewhere", "pyproject.toml": ""}, "a"),
    "config outside the repository": ({"evalgap.toml": "", "a/.git/HEAD": ""}, "a"),
    "outermost pyproject": ({"pyproject.toml": "", "a/pyproject.toml": ""}, ""),
    "nothing": ({}, "a/b"),
    "excluded": ({"evalgap.toml": "exclude = ['a/**']"}, "a/b"),
    "ignored": ({".git/HEAD": "", "a/.gitignore": "b/"}, "a/b"),
    "in a virtualenv": ({".git/HEAD": "", "a/pyvenv.cfg": ""}, "a/b"),
}


@pytest.mark.parametrize("start", ["a/b", "a/b/tools.py"])
@pytest.mark.parametrize("name", CASES)
def test_root(name, start, write, tmp_path):
    files, root = CASES[name]
    write({"a/b/tools.py": "", **files})
    assert find_root(tmp_path / start) == tmp_path / root


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(EvalgapError, match="absent: no such file or folder"):
        find_root(tmp_path / "absent")
