import errno
import json
import os
import subprocess

import pytest
from sample_repo import COMMAND, RAISE, TOOLS

from evalgap_server.cli import suggest
from evalgap_server.writing import write_suggestion

TESTS = "tests/test_tools.py"
CITIES = ["paris", "rome", "oslo"]


@pytest.mark.parametrize("has_tests", [True, False])
@pytest.mark.slow
def test_parallel_writers_keep_each_others_tests(repo, has_tests):
    names = [f"city_{letter}" for letter in "abcd"]
    tool = '\n\n@tool\ndef {0}(name: str) -> str:\n    """Say it."""\n    return "{0}"\n'
    repo.write({"shop/tools.py": TOOLS + "".join(map(tool.format, names))})
    if not has_tests:
        (repo.root / TESTS).unlink()
    commands = [[*COMMAND, "suggest", repo.finding(name)["id"], "--write"] for name in names]
    for writer in [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in commands]:
        assert "closes the finding" in writer.communicate()[0]
    assert set(repo.gaps()).isdisjoint(names)


def test_an_eval_is_drafted_again_if_its_file_changes_first(repo, monkeypatch):
    def edit_first(project):
        monkeypatch.setattr(suggest, "keep_history", lambda project: None)
        repo.write({TESTS: repo.read(TESTS) + "\n\ndef test_other():\n    assert refund\n"})

    monkeypatch.setattr(suggest, "keep_history", edit_first)
    assert "closes the finding" in repo.ok("suggest", RAISE, "--write")
    assert "def test_other" in repo.read(TESTS)


def test_the_file_keeps_its_identity(repo):
    """Its owner, mode and hard links all belong to the inode."""
    os.link(repo.root / TESTS, repo.root / "linked.txt")
    before = repo.snapshot()
    repo.ok("suggest", RAISE, "--write")
    assert repo.snapshot().keys() == before.keys()
    assert (repo.root / TESTS).samefile(repo.root / "linked.txt")
    assert "pytest.raises" in repo.read("linked.txt")


def test_a_failed_write_leaves_the_old_text(repo, monkeypatch):
    def fail_once(descriptor):
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        raise OSError(errno.ENOSPC, "No space left on device")

    before = repo.read(TESTS)
    monkeypatch.setenv("EVALGAP_NO_CACHE", "1")  # Saving the cache would take the one failure.
    monkeypatch.setattr(os, "fsync", fail_once)
    assert "No space left" in repo.run("suggest", RAISE, "--write").err
    assert repo.read(TESTS) == before


@pytest.mark.parametrize(
    ("setting", "written"),
    [
        (f"addopts = --ignore={TESTS}", "tests/test_tools_shop.py"),
        ("python_files = check_*.py", "tests/check_tools_shop.py"),
    ],
)
def test_an_eval_goes_in_a_file_that_pytest_collects(repo, setting, written):
    repo.write({"pytest.ini": f"[pytest]\n{setting}"})
    assert repo.ok("suggest", RAISE, "--write").startswith(f"Wrote {written}:")
    assert "refund" not in repo.gaps()


def with_cities(repo):
    tool = '\n\n@tool\ndef {0}(name: str) -> str:\n    """Say it."""\n    return "{0}"\n'
    repo.write(
        {"shop/cities.py": "from langchain_core.tools import tool\n" + "".join(map(tool.format, CITIES))}
    )


def test_all_findings_at_a_severity_are_drafted_for(repo):
    with_cities(repo)
    before = repo.read(TESTS)
    assert "def test_paris_" in repo.ok("suggest", "--all")
    assert "test_paris" not in repo.ok("suggest", "--all", "--severity", "high")
    assert repo.read(TESTS) == before
    drafts = json.loads(repo.ok("suggest", "--all", "--write", "--json"))["drafts"]
    assert all(each["written"] == each["suggestion"]["complete"] for each in drafts)
    assert set(repo.gaps()).isdisjoint(CITIES)


def test_cancelling_keeps_what_was_written(repo, monkeypatch):
    def cancel_after_one(project, suggestion):
        if (repo.root / "tests/test_cities.py").exists():
            raise KeyboardInterrupt
        write_suggestion(project, suggestion)

    with_cities(repo)
    with monkeypatch.context() as patched:
        patched.setattr(suggest, "write_suggestion", cancel_after_one)
        run = repo.run("suggest", "--all", "--write")
    assert run.code == 130 and "not reached" in run.out
    assert repo.read("tests/test_cities.py").count("def test_") == 1
    repo.ok("suggest", "--all", "--write")
    assert repo.read("tests/test_cities.py").count("def test_") == len(CITIES)


@pytest.mark.parametrize(
    "options", [["--all", "--real-text"], ["--all", "--pick", "2"], [RAISE, "--severity", "low"]]
)
def test_options_for_one_draft_and_for_all_do_not_mix(repo, options):
    run = repo.run("suggest", "--write", *options)
    assert run.code == 2 and "--all" in run.err
