import shutil
import subprocess

import pytest

from evalgap.changes.revision import Revision
from evalgap.files import Contents, Disk, Exclusion

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

IGNORED = {".gitignore": "*.jsonl\ndata/\n"}
TRACKED = ["a.jsonl", "build/admin.py", "data/deep/é.csv", f"data/{'long' * 40}.csv", "src/venv/make.py"]
UNTRACKED = ["b.jsonl", "build/lib/copy.py", "data/deep/big.csv", "data/other/c.csv", "src/venv/d.py"]
READ = tuple(sorted([*IGNORED, *TRACKED]))


def git(folder, command):
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *settings, *command.split()], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def commit(tmp_path, write):
    def commit(top="", root="", init="init"):
        write({root + name: IGNORED.get(name, "") for name in READ})
        for command in (init, "add --force .", "commit -m first"):
            git(tmp_path / top, command)
        write([root + name for name in UNTRACKED])
        return tmp_path / root

    return commit


@pytest.mark.parametrize("init", ["init", "init --object-format=sha256"])
@pytest.mark.parametrize(
    "command",
    [
        "status",
        "update-index --index-version 4",
        "update-index --split-index",
        "update-index --skip-worktree a.jsonl",
    ],
)
def test_what_git_tracks_is_read_from_any_kind_of_index_without_git(commit, monkeypatch, init, command):
    root = commit(init=init)
    git(root, command)
    monkeypatch.setenv("PATH", "")
    contents = Contents(Disk(root))
    assert (contents.paths, contents.problems) == (READ, ())
    assert contents.excluded["build/lib/"] is Exclusion.BUILD_OUTPUT
    assert contents.excluded["data/other/"] is Exclusion.GITIGNORE


@pytest.mark.parametrize("below", ["", "apps/shop/"])
def test_a_revision_and_the_disk_agree(commit, below):
    root = commit(root=below)
    with Revision(root, "HEAD") as revision:
        assert Contents(revision).paths == Contents(Disk(root)).paths == READ


def test_linked_work_trees_and_submodules(commit, tmp_path):
    library = commit("library/", "library/")
    git(library, "worktree add ../linked")
    assert Contents(Disk(tmp_path / "linked")).paths == READ
    git(tmp_path, "init app")
    git(tmp_path / "app", "submodule add ../library build")
    git(tmp_path / "app", "commit -m first")
    with Revision(tmp_path / "app", "HEAD") as revision:
        for source in (revision, Disk(tmp_path / "app")):
            assert Contents(source).paths == (".gitmodules", *(f"build/{path}" for path in READ))


def test_committed_dependencies_and_excludes_stay_out(commit, write):
    write(["node_modules/a.py", "env/pyvenv.cfg", "env/a.py", "venv/lib/site-packages/a.py"])
    assert Contents(Disk(commit()), exclude=["a.jsonl"]).paths == tuple(p for p in READ if p != "a.jsonl")


def test_a_change_of_the_index_is_followed(commit):
    root = commit()
    contents = Contents(Disk(root))
    contents.take_changes()
    git(root, "add --force data/other/c.csv")
    git(root, "rm --cached build/admin.py")
    contents.refresh([".git/index"])
    assert contents.take_changes() == {"data/other/c.csv", "build/admin.py"}
    assert contents.paths == Contents(Disk(root)).paths


def test_a_damaged_index_is_a_problem(commit):
    index = commit() / ".git/index"
    index.write_bytes(index.read_bytes()[:100])
    (problem,) = Contents(Disk(index.parents[1])).problems
    assert problem.message.startswith("Cannot tell which files git tracks")
