import os
import random
import shutil
import subprocess

import pytest

from evalgap.files import Contents, Disk, Exclusion
from evalgap.model import EvalgapError

TREE = ["a.py", "docs/a.md", "src/a.py", "src/docs/b.py", "src/pkg/c.py"]


def test_default_scope(project):
    kept = ["config/a.yaml", "knowledge/a.txt", "output/a.py", "skills/a.md", "web/a.ts", "env/a.py"]
    kept += ["src/build/a.py", "dist/__init__.py", "web/package.json"]
    left_out = [".git/a", ".evalgap/a", "a/node_modules/a.py", "a.egg-info/a", "a/__pycache__/a.pyc"]
    left_out += ["build/lib/a.py", "web/dist/a.js", "py312/pyvenv.cfg", "py312/a.py", "c/conda-meta/a"]
    assert project(kept + left_out).paths == tuple(sorted(kept))


@pytest.mark.parametrize(("count", "is_left_out"), [(1, False), (5, True)])
def test_installed_packages_are_told_from_the_code_beside_them(project, count, is_left_out):
    own = ["lambda/handler.py", "lambda/utils/calls.py"]
    files = dict.fromkeys(own, "")
    for name in "abcde"[:count]:
        record = f"{name}/api.py,,\n{name}_extra.py,,\nutils/{name}.py,,\n"
        files |= {f"lambda/{name}-1.dist-info/RECORD": record, f"lambda/{name}/api.py": ""}
        files |= {f"lambda/{name}_extra.py": "", f"lambda/utils/{name}.py": ""}
    contents = project(files)
    read = [path for path in contents.paths if path.endswith(".py")]
    assert read == (own if is_left_out else sorted(path for path in files if path.endswith(".py")))
    assert ("lambda/a/" in contents.excluded) is is_left_out


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "src/a.py", "src/docs/b.py", "src/pkg/c.py"]),
        ("docs", ["docs/a.md"]),
        ("./docs/", ["docs/a.md"]),
        ("docs/**", ["docs/a.md"]),
        ("**/docs/**", ["docs/a.md", "src/docs/b.py"]),
        ("src/**/[ac].py", ["src/a.py", "src/pkg/c.py"]),
        ("**", TREE),
        ("A.py", []),
    ],
)
def test_globs_are_anchored_at_the_root(project, glob, matched):
    assert project(TREE, exclude=[glob]).paths == tuple(path for path in TREE if path not in matched)
    included = project({"evalgap.toml": f"include = ['{glob}']"}).paths
    assert [path for path in included if path in TREE] == matched


@pytest.mark.parametrize(("rule", "start"), [("*a" * 30 + "*b", "a" * 99), ("**/a/" * 30 + "b", "a/" * 99)])
def test_a_rule_with_many_stars_does_not_hang(project, rule, start):
    contents = project({".gitignore": rule, f"{start}b": "", f"{start}c": ""})
    assert contents.paths == (".gitignore", f"{start}c")


def test_exclusion_wins_and_include_hides_no_linked_file(project):
    config = "include = ['**/*.py']\nexclude = ['old/**']"
    contents = project({"agentguard.toml": config, "a.py": "", "old/b.py": "", "agents.yaml": "a: 1"})
    assert contents.paths == ("a.py",)
    assert "agents.yaml" not in contents
    assert contents.text("agents.yaml") == "a: 1"
    assert not contents.can_link("old/b.py")


def test_what_was_left_out_is_listed_with_its_reason(project):
    files = dict.fromkeys(["a/x", "b/x", "c.log", "e/pyvenv.cfg", "build/x", ".venv/x", "f.py"], "")
    files |= {"evalgap.toml": "exclude = ['a/**']\ninclude = ['*.py']", ".gitignore": "*.log"}
    contents = project(files, exclude=["b"])
    assert contents.excluded == {
        ".venv/": Exclusion.DEFAULT,
        "a/": Exclusion.CONFIG,
        "b/": Exclusion.COMMAND_LINE,
        "build/": Exclusion.BUILD_OUTPUT,
        "c.log": Exclusion.GITIGNORE,
        "e/": Exclusion.VIRTUALENV,
    }
    assert contents.skipped_counts == {"excluded": 6, "not_included": 2}
    assert contents.scope.effective_excludes[-2:] == ("a/**", "b")


def test_scope_of_paths_that_do_not_exist(project):
    contents = project({"a/.gitignore": "*.tmp", "env/pyvenv.cfg": ""})
    paths = ["a/new/b.py", "b.tmp", "a/new/b.tmp", "env/b.py", "new/.venv/b.py", "../b.py", "/b.py"]
    assert [path for path in paths if contents.in_scope(path)] == ["a/new/b.py", "b.tmp"]


def test_links_and_pipes_are_skipped_without_a_problem(project, tmp_path, symlink):
    contents = project(["real/a.py"])
    symlink(tmp_path / "folder", "real")
    symlink(tmp_path / "file.py", "real/a.py")
    if os.name == "posix":
        os.mkfifo(tmp_path / "pipe.py")
    assert contents.paths == ("real/a.py",)
    contents.refresh(["folder", "folder/a.py", "file.py", "pipe.py"])
    assert (contents.paths, contents.problems) == (("real/a.py",), ())


def test_an_unreadable_folder_is_a_problem(write, tmp_path):
    class Locked(Disk):
        def entries(self, folder):
            if folder == "locked":
                raise PermissionError(13, "Permission denied")
            return super().entries(folder)

    write(["a.py", "locked/b.py"])
    contents = Contents(Locked(tmp_path))
    assert contents.paths == ("a.py",)
    assert [(p.path, p.message) for p in contents.problems] == [
        ("locked", "Cannot list this folder: Permission denied")
    ]


def test_a_missing_root_is_an_error(tmp_path):
    with pytest.raises(EvalgapError, match="absent: Cannot list this folder"):
        _ = Contents(Disk(tmp_path / "absent")).paths


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_gitignore_files_mean_what_they_mean_to_git(project, write, tmp_path):
    folders = ["", "a/", "a/a/", "a/b/", "b/", "b/a/"]
    write([f"{folder}{name}" for folder in folders for name in ("x.py", "y.log", "#z", "é ")])
    rules = ["a", "a/", "/a", "a/*", "a/**", "a/**/", "**/a", "**/a/x.py", "a/**/x.py", "*", "*/", "**"]
    rules += ["*.log", "/*.py", "[xy].*", "?.py  ", "#z", "\\#z", "é\\ ", "b/a", "/*", "x\\", "/", ""]
    rules += ["*.*g", "*?*p*", "**/a/**/x.py", "**/*/**/a/**", "**/*a*/**/*.*y", "*[xy]*.*"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    rng = random.Random(3)
    for _ in range(150):
        ignores = {
            f"{folder}.gitignore": rng.choice(["\n", "\r\n"]).join(
                rng.choice(["", "", "!"]) + rule for rule in rng.sample(rules, rng.randrange(4))
            )
            for folder in ("", "a/", "b/a/")
        }
        contents = project(ignores)
        command = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        listed = subprocess.check_output(command, cwd=tmp_path).decode().split("\0")[:-1]
        assert contents.paths == tuple(sorted(listed)), ignores
