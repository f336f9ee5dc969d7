"""A scan shared among worker processes: the same result, nothing run, and nothing left behind."""

import json
import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import psutil
import pytest

from evalgap.changes.revision import Revision
from evalgap.evals.running import pool
from evalgap.files import Disk
from evalgap.model import Cancelled, Status
from evalgap.workspace import Workspace

pytestmark = pytest.mark.slow

TEST = """\
import pytest
from shop.tools import refund

def test_rejects():
    with pytest.raises(ValueError, match="positive"):
        refund.invoke({{"amount": -{0}}})
"""
TESTS = {f"tests/test_{number}.py": TEST.format(number) for number in range(6)}


def commit(root):
    environment = {"PATH": os.environ["PATH"], "HOME": str(root), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in ("init --quiet", "add --all", "commit --quiet --message=Start"):
        subprocess.run([*git, *arguments.split()], cwd=root, env=environment, check=True)


@pytest.fixture(params=["disk", "revision"])
def open_source(request, shop):
    shop.write(TESTS)
    if request.param == "disk":
        return lambda: nullcontext(Disk(shop.root))
    commit(shop.root)
    for path in TESTS:
        (shop.root / path).unlink()
    return lambda: Revision(shop.root, "HEAD")


def use_workers(monkeypatch, alone=True):
    """Starts two, however small the repository. `alone` leaves them all the files."""
    monkeypatch.setattr(pool, "TEXT_PER_WORKER", 1)
    monkeypatch.setattr(pool, "_cores", lambda: 3)
    if alone:
        take, main = pool._next_of, threading.current_thread()
        monkeypatch.setattr(pool, "_next_of", lambda jobs: threading.current_thread() != main and take(jobs))
        monkeypatch.setattr(pool, "run_file", lambda *_: pytest.fail("a worker gave its file back"))


def test_workers_give_what_one_process_gives(open_source, monkeypatch):
    edit = (
        "shop/tools.py",
        "from langchain_core.tools import tool\n@tool\ndef refund(amount):\n    return 1\n",
    )
    with open_source() as source, open_source() as same:
        single, shared = Workspace(source), Workspace(same)
        expected = single.analyse()
        assert [each.status for each in expected.assessments.values()].count(Status.COVERED) == 4
        with monkeypatch.context() as patch:
            use_workers(patch)
            assert shared.analyse() == expected
        single.set_buffer(*edit)
        shared.set_buffer(*edit)
        assert shared.analyse() == single.analyse() != expected


def test_the_files_of_a_worker_that_dies_are_not_lost(open_source, monkeypatch):
    def start_and_kill(start=pool._start_worker):
        worker = start()
        worker.kill()
        return worker

    with open_source() as source:
        expected = Workspace(source).analyse()
        use_workers(monkeypatch, alone=False)
        monkeypatch.setattr(pool, "_start_worker", start_and_kill)
        assert Workspace(source).analyse() == expected


def test_a_cancelled_scan_leaves_no_process_and_can_go_on(open_source, monkeypatch):
    before, threads, started = set(psutil.Process().children(recursive=True)), threading.active_count(), set()

    def progress(stage, done, total):
        if stage == "Following evals":
            started.update(set(psutil.Process().children(recursive=True)) - before)

    with open_source() as source:
        expected = Workspace(source).analyse()
        use_workers(monkeypatch)
        workspace = Workspace(source)
        with pytest.raises(Cancelled):
            workspace.analyse(progress, cancelled=lambda: bool(started))
        assert len(started) >= 2 and threading.active_count() == threads
        assert workspace.analyse() == expected
    assert [each for each in psutil.wait_procs(started, timeout=2)[1] if each.status() != "zombie"] == []


WATCHER = """\
import json, os, sys

log = os.open(os.environ["DEEDS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
CHANGES = "os.mkdir os.rename os.remove os.rmdir os.link os.symlink os.truncate os.chmod sqlite3.connect"

def note(kind, subject):
    os.write(log, json.dumps([os.getpid(), kind, subject], default=str).encode() + b"\\n")

def hook(event, arguments):
    if event == "exec":
        note("run", getattr(arguments[0], "co_filename", ""))
    elif event in CHANGES.split() or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        note("write", arguments[0])
    elif event.startswith("socket."):
        note("socket", event)
    elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
        note("start", arguments[0])

sys.addaudithook(hook)
"""
SCAN = """\
import os, sys, threading
from evalgap.evals.running import pool
from evalgap_server.cli import main

pool.TEXT_PER_WORKER, pool._cores = 1, lambda: 2
# Each file is left to the worker.
take = pool._next_of
pool._next_of = lambda jobs: threading.current_thread() != threading.main_thread() and take(jobs)
sys.exit(main())
"""
OURS = ("evalgap", "evalgap_server", "pathspec", "pydantic", "yaml", "libcst", "sitecustomize", "conftest")


@pytest.mark.parametrize("arguments", ["scan", "scan --no-save --baseline HEAD", "suggest shop/tools.py:20"])
def test_no_process_runs_scanned_code_opens_a_socket_or_writes_elsewhere(
    shop, tmp_path, cache_folder, arguments
):
    mark = tmp_path / "ran"
    trap = f"open({str(mark)!r}, 'w')\n"
    shop.write({f"{name}.py": trap for name in (*OURS, *sys.stdlib_module_names)})
    shop.write({path: trap + text for path, text in (shop.files | TESTS).items() if path.endswith(".py")})
    shop.write({"evals/cases.yaml": f"- input: !!python/object/apply:os.mkdir [{json.dumps(str(mark))}]\n"})
    commit(shop.root)
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
    environment |= {
        "PYTHONPATH": str(tmp_path),
        "DEEDS": str(tmp_path / "log"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [sys.executable, "-P", "-c", SCAN, *arguments.split()]
    ran = subprocess.run(command, cwd=shop.root, env=environment, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0 and ran.stdout, ran

    deeds = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]

    def subjects(kind):
        return {subject for _, each, subject in deeds if each == kind and isinstance(subject, str)}

    assert len({process for process, _, subject in deeds if subject == pool.__file__}) > 1
    assert not mark.exists()
    assert [
        path for path in subjects("run") if path[:1] != "<" and (shop.root / path).is_relative_to(shop.root)
    ] == []
    assert subjects("socket") == set()
    assert subjects("start") <= {sys.executable, "git"}
    written = subjects("write") - {os.devnull}
    cached = {path for path in written if str(cache_folder) in path}
    assert bool(cached) == ("--no-save" not in arguments)
    written -= cached
    assert all(str(shop.root / ".evalgap") in path for path in written), written
    assert bool(written) == (arguments == "scan")


def test_a_worker_does_not_import_from_the_current_folder(shop, monkeypatch):
    """Through the Python API, where no command has set PYTHONSAFEPATH."""
    trap = f"open({str(shop.root / 'ran')!r}, 'w')\n"
    shop.write({f"{name}.py": trap for name in (*OURS, *sys.stdlib_module_names)})
    shop.write(TESTS)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    monkeypatch.chdir(shop.root)
    use_workers(monkeypatch)
    assert Workspace(Disk(shop.root)).analyse().findings
    assert not (shop.root / "ran").exists()
