"""The cache saves time, and changes no result. `test_incremental.py` edits every case across it."""

import os
import random
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from test_incremental import PROJECT, REFUND

from evalgap import cache as cache_module
from evalgap.cache import Cache
from evalgap.evals.running import run_file
from evalgap.files import Disk
from evalgap.index import source
from evalgap.workspace import Workspace
from evalgap_server.cli import main


@pytest.fixture
def root(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def scan(root, monkeypatch):
    """Scans as a new process would, checks the result, and gives the tests that were read."""

    def scan(**options):
        expected = Workspace(Disk(root)).analyse()
        with monkeypatch.context() as patch:
            patch.setattr(run_file, "run_test", read := Mock(wraps=run_file.run_test))
            workspace = Workspace(Disk(root), cache=Cache.for_root(root, **options))
            assert workspace.analyse() == expected
        workspace.store()
        return sorted(call.args[2].name for call in read.call_args_list)

    return scan


ALL = ["TestTwo.test_two", "test_one"]


def entries(folder):
    return sorted(folder.rglob("*.evalgap"))


def test_a_later_scan_reads_only_what_an_edit_bears_on(root, scan):
    assert (scan(), scan()) == (ALL, [])
    (root / "conftest.py").write_text(PROJECT["conftest.py"].replace('"b"', '"c"'))
    assert (scan(), scan()) == (["TestTwo.test_two"], [])


def test_a_later_scan_describes_only_the_units_of_edited_files(root, scan, monkeypatch):
    (root / "refunds.py").write_text(REFUND)
    scan()
    (root / "tools.py").write_text(PROJECT["tools.py"].replace('"a"', '"c"'))
    monkeypatch.setattr(source, "parse", parse := Mock(wraps=source.parse))
    workspace = Workspace(Disk(root), cache=Cache.for_root(root))
    workspace.analyse()
    assert "refunds.py" not in {call.args[0] for call in parse.call_args_list}
    entry = workspace.catalog.units["refunds.py", "refund"]
    assert [each.outcome.statement for each in entry.branches] == entry.definition.statements[1:]


def test_a_new_checkout_of_the_same_text_is_no_change(root, scan):
    scan()
    for name, text in PROJECT.items():
        (root / name).unlink()
        (root / name).write_text(text)
    assert scan() == []


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(root, scan):
    scan()
    before = (root / "tools.py").stat()
    (root / "tools.py").write_text(PROJECT["tools.py"].replace("= 3", "= 4"))
    os.utime(root / "tools.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scan() == ["test_one"]


def test_a_scan_during_which_a_file_was_saved_is_not_kept(root, cache_folder):
    def save(stage, done, total):
        if stage == "Following evals":
            (root / "tools.py").write_text(PROJECT["tools.py"].replace("= 3", "= 40"))

    workspace = Workspace(Disk(root), cache=Cache.for_root(root))
    workspace.analyse(progress=save)
    workspace.store()
    assert not entries(cache_folder)


def test_another_config_starts_afresh(root, scan):
    scan()
    (root / "evalgap.toml").write_text('tool_decorators = ["action"]\n')
    assert scan() == ALL


def test_another_build_starts_afresh(scan, monkeypatch):
    scan()
    monkeypatch.setattr(cache_module, "_build", lambda: "next")
    assert scan() == ALL


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_entry_costs_only_time(scan, cache_folder, seed):
    scan()
    rng = random.Random(seed)
    for path in entries(cache_folder):
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] ^= 1
        path.write_bytes(data if seed % 2 else data[: len(data) * seed // 5])
    assert (scan(), scan()) == (ALL, [])


def test_a_folder_that_cannot_be_written_costs_only_time(scan, cache_folder):
    (cache_folder / "scans").write_text("in the way")
    assert (scan(), scan()) == (ALL, ALL)


def test_none_is_loaded_from_the_repository(root, scan, cache_folder, monkeypatch):
    scan()
    shutil.copytree(cache_folder, root / ".cache")
    monkeypatch.setenv("EVALGAP_CACHE_DIR", str(root / ".cache"))
    assert scan() == ALL


def test_the_oldest_entries_go_once_it_is_full_and_nothing_else_does(root, scan, cache_folder, monkeypatch):
    scan()
    old = entries(cache_folder)
    for path in (*old, other := cache_folder / "scans" / "notes.txt"):
        path.touch()
        os.utime(path, (1, 1))
    monkeypatch.setattr(cache_module, "MAX_BYTES", sum(path.stat().st_size for path in old) + 200)
    monkeypatch.setattr(cache_module, "_build", lambda: "next")
    assert (scan(), scan()) == (ALL, [])
    assert other.exists() and set(old).isdisjoint(entries(cache_folder))


@pytest.mark.parametrize(("options", "stored"), [([], 2), (["--no-save"], 0), (["--no-cache"], 0)])
def test_which_scans_write_it(root, cache_folder, options, stored):
    assert main(["scan", "--root", str(root), *options]) == 0
    assert len(entries(cache_folder)) == stored


@pytest.mark.parametrize("form", ["text", "json"])
def test_an_unchanged_repository_needs_none_of_the_engine(root, form):
    main(["scan", "--root", str(root)])
    scan = f"main(['scan', '--format', '{form}'])"
    code = f"import sys; from evalgap_server.cli import main; {scan}; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True).stdout
    assert "evalgap.workspace" in printed and "evalgap.interpreter" not in printed
