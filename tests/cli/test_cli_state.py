"""Whatever happens to `.evalgap/`, results are still shown and no decision is lost."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sample_repo import COMMAND, RAISE, UNIT

from evalgap.review import State, history

DECISIONS, HISTORY = ".evalgap/decisions.jsonl", ".evalgap/history.db"
FORMAT_1 = Path(__file__).parents[2] / "fixtures/state/format_1"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"<<<<<<< HEAD", "merge marker"),
        (b'{"version": 1, "at": "20', "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "not a decision"),
        (b'{"version": 1, "classification": "maybe"}', "not a decision"),
        (b'{"version": 2}', "newer evalgap"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_reported_and_never_overwritten(repo, line, cause):
    repo.ok("feedback", RAISE, "suppressed")
    damaged = (repo.root / DECISIONS).read_bytes() + line + b"\n"
    repo.write({DECISIONS: damaged})
    report = repo.json("scan")
    assert [each["subject"] for each in report["findings"]] == ["delete_invoice"]
    assert [(p["path"], p["line"], cause in p["message"]) for p in report["problems"]] == [
        (DECISIONS, 2, True)
    ]
    refusal = repo.run("feedback", UNIT, "suppressed")
    assert refusal.code == 2 and cause in refusal.err
    assert repo.run("scan", "--fail-on", "high").code == 2
    assert (repo.root / DECISIONS).read_bytes() == damaged


def test_a_file_saved_by_a_windows_editor_reads_and_grows(repo):
    repo.ok("feedback", RAISE, "suppressed", "--note", "d\u00e9j\u00e0\u2028vu\n\ud800")
    repo.write({DECISIONS: b"\xef\xbb\xbf\r\n" + (repo.root / DECISIONS).read_bytes().rstrip()})
    repo.ok("feedback", UNIT, "suppressed")
    assert repo.gaps() == []
    assert repo.finding("refund")["decision"]["note"] == "d\u00e9j\u00e0\u2028vu\n\ud800"


def test_the_decisions_object_changes_only_with_the_file(repo):
    state = State(repo.root)
    empty = state.decisions()
    assert state.decisions() is empty
    repo.ok("feedback", RAISE, "suppressed")
    assert len(state.decisions().entries) == 1
    assert state.decisions() is state.decisions()


@pytest.mark.slow
def test_concurrent_writers_lose_nothing_and_repeat_nothing(repo):
    deciders = [[*COMMAND, "feedback", RAISE, "valid_later", "--note", str(n)] for n in range(4)]
    running = [
        subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in [*deciders, *[[*COMMAND, "scan"]] * 2]
    ]
    assert [each.wait() for each in running] == [0] * 6
    state = State(repo.root)
    assert sorted(each.note for each in state.decisions().entries) == list("0123")
    assert [each.event for each in state.history.read().events] == ["created"] * 2


KILLED_AT_NTH_FILE_OPERATION = """
import os, sys
from evalgap_server.cli import main

left = int(sys.argv.pop(1))

def hook(event, arguments):
    global left
    if event != "import" and arguments and ".evalgap" + os.sep in str(arguments[0]):
        left -= 1
        if left < 0:
            os._exit(9)

sys.addaudithook(hook)
sys.exit(main())
"""


@pytest.mark.slow
def test_being_killed_at_any_point_loses_no_decision(repo):
    repo.ok("feedback", RAISE, "suppressed")
    for step in range(50):
        arguments = [str(step), "feedback", UNIT, "suppressed"]
        code = subprocess.run(
            [sys.executable, "-P", "-c", KILLED_AT_NTH_FILE_OPERATION, *arguments]
        ).returncode
        report = repo.json("scan", "--no-save")
        assert report["problems"] == [] and "refund" in {
            each["subject"] for each in report["hidden_findings"]
        }
        if code != 9:
            break
    assert (code, report["findings"]) == (0, []) and step > 3


@pytest.mark.parametrize(
    "name", [".evalgap", DECISIONS, HISTORY, ".evalgap/.gitignore", ".evalgap/decisions.lock"]
)
def test_no_link_is_followed(repo, name, symlink):
    outside = repo.root.parent / "outside"
    outside.mkdir()
    (repo.root / name).parent.mkdir(exist_ok=True)
    symlink(repo.root / name, outside if name == ".evalgap" else outside / "file")
    scan = repo.run("scan")
    assert scan.code == 0 and RAISE in scan.out and "is a link" in scan.err
    assert repo.run("feedback", RAISE, "suppressed").code == 2
    assert list(outside.iterdir()) == []


def test_a_read_only_repository_still_gets_its_results(repo, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "mkdir", refuse)  # File modes would not stop root.
    scan = repo.run("scan")
    assert scan.code == 0 and RAISE in scan.out and "Read-only" in scan.err
    refusal = repo.run("feedback", RAISE, "suppressed")
    assert refusal.code == 2 and "Nothing was saved" in refusal.err


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda path: path.write_bytes(b"junk" * 99), "is damaged"), (newer, "newer evalgap")],
)
def test_an_unusable_history_is_left_alone(repo, damage, cause):
    repo.ok("scan")
    damage(repo.root / HISTORY)
    before = (repo.root / HISTORY).read_bytes()
    for command in ("scan", "findings"):
        ran = repo.run(command)
        assert ran.code == 0 and RAISE in ran.out and cause in ran.err
    repo.ok("feedback", RAISE, "suppressed")
    assert cause in repo.ok("doctor")
    assert repo.run("metrics").code == 2
    assert (repo.root / HISTORY).read_bytes() == before


def test_a_locked_history_delays_only_itself(repo, monkeypatch):
    repo.ok("scan")
    monkeypatch.setattr(history, "LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(repo.root / HISTORY)) as db:
        db.execute("BEGIN EXCLUSIVE")
        ran = repo.run("scan")
    assert ran.code == 0 and RAISE in ran.out and "locked" in ran.err


def test_empty_state_files_are_a_fresh_start(repo):
    repo.write({DECISIONS: "", HISTORY: ""})
    assert repo.run("scan").err == ""
    assert repo.json("metrics")["summary"]["scan_count"] == 1


def test_state_of_format_1_opens_whole(repo):
    (repo.root / ".evalgap").mkdir()
    shutil.copy(FORMAT_1 / "decisions.jsonl", repo.root / DECISIONS)
    with closing(sqlite3.connect(repo.root / HISTORY)) as db:
        db.executescript((FORMAT_1 / "history.sql").read_text())
    assert repo.json("scan")["problems"] == []
    assert repo.finding("refund")["decision"]["classification"] == "valid_later"
    assert repo.finding("refund")["reopened"]
    assert repo.finding("delete_invoice")["decision"] == {
        "classification": "not_relevant",
        "reason": "intentionally_uncovered",
        "note": "On its way out.",
        "inline": False,
    }
    remembered = {each["subject"]: each for each in repo.json("metrics")["findings"]}
    assert remembered["refund"]["observed_resolution"] and remembered["refund"]["confirmed_impact"]
    assert len(remembered) == 2
