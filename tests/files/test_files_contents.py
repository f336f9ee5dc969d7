import os
import pickle
import random
import shutil
from contextlib import suppress

import pytest

from evalgap.files import Contents, Disk, Unreadable
from evalgap.model import EvalgapError


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.py", b"\xef\xbb\xbfa = 1\r\n", "a = 1\r\n"),
        ("a.jsonl", b"\xef\xbb\xbf{}", "{}"),
        ("a.py", b"# coding: latin-1\n'\xe9'", "# coding: latin-1\n'é'"),
        ("a.md", "# coding: latin-1\né".encode(), "# coding: latin-1\né"),
    ],
)
def test_text_is_decoded(project, name, data, text):
    assert project({name: data}).text(name) == text


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"\n\n'\xe9'", 3, "not UTF-8 text"),
        (b"# coding: nothing", 1, "unknown encoding"),
        (b"# coding: hex", 1, "not a text encoding"),
    ],
)
def test_an_undecodable_file_is_named(project, data, line, cause):
    with pytest.raises(Unreadable) as raised:
        project({"a.py": data}).text("a.py")
    problem = pickle.loads(pickle.dumps(raised.value)).problem
    assert (problem.path, problem.line) == ("a.py", line)
    assert cause in problem.message


@pytest.mark.parametrize(("name", "limit"), [("a.py", 16), ("a.jsonl", 256)])
def test_a_file_past_the_limit_is_refused(project, tmp_path, name, limit):
    contents = project([name])
    os.truncate(tmp_path / name, (limit << 20) + 1)
    with pytest.raises(Unreadable, match=f"limit of {limit} MiB"):
        contents.text(name)


def test_nothing_outside_the_scope_is_read(write, tmp_path):
    write(["secret", "root/.venv/a.py"])
    for path in ("../secret", str(tmp_path / "secret"), ".venv/a.py"):
        with pytest.raises(Unreadable):
            Contents(Disk(tmp_path / "root")).text(path)


def test_only_a_different_text_is_a_change(project, write):
    contents = project({"a.py": "1"})
    assert contents.take_changes() == {"a.py"}
    contents.set_buffer("a.py", "\ufeff1")
    assert contents.take_changes() == set()
    contents.set_buffer("a.py", "2")
    assert contents.take_changes() == {"a.py"}
    write({"a.py": "2"})
    contents.refresh(["a.py"])
    assert contents.take_changes() == set()
    contents.set_buffer("a.py", None)
    write({"a.py": "2"})
    contents.refresh()
    assert contents.take_changes() == set()


def test_a_copy_for_a_worker_has_the_buffers_and_its_reads_are_followed(project, write):
    contents = project({"a.py": "saved", "b.py": "saved", ".gitignore": "*.log"}, exclude=["old"])
    contents.set_buffer("a.py", "typed")
    contents.take_changes()
    copy = pickle.loads(pickle.dumps(contents))
    assert (copy.text("a.py"), copy.text("b.py")) == ("typed", "saved")
    write({"b.py": "changed"})
    contents.refresh()
    assert contents.take_changes() == {"b.py"}


def test_an_edit_lists_nothing_and_a_refresh_only_the_folders_above(write, tmp_path):
    listed = []

    class Watched(Disk):
        def entries(self, folder):
            listed.append(folder)
            return super().entries(folder)

    write(["a/x.py", "a/deep/x.py", "b/x.py", "node_modules/x.py"])
    contents = Contents(Watched(tmp_path))
    paths = contents.paths
    assert sorted(listed) == ["", "a", "a/deep", "b"]
    listed.clear()
    contents.set_buffer("a/x.py", "1")
    assert contents.paths is paths
    assert listed == []
    contents.refresh(["a/x.py"])
    assert contents.paths is paths
    assert listed == ["", "a"]


def test_a_mended_config_is_followed(project, write):
    contents = project(["a.py", "b.py"])
    contents.take_changes()
    write({"evalgap.toml": "include = 'a.py'"})
    contents.refresh(["evalgap.toml"])
    with pytest.raises(EvalgapError):
        contents.take_changes()
    write({"evalgap.toml": "include = ['a.py']"})
    assert contents.take_changes() == {"b.py", "evalgap.toml"}
    assert contents.paths == ("a.py",)


@pytest.mark.parametrize("seed", range(12))
def test_after_any_changes_it_equals_a_fresh_look(seed, write, tmp_path):
    rng = random.Random(seed)
    folders = ["a", "a/b", "a/build", "build", "c"]
    texts = {
        "x.py": ["1", "22"],
        "y.py": ["1", "22"],
        "__init__.py": [""],
        "setup.py": [""],
        "pyvenv.cfg": [""],
        ".gitignore": ["b/", "x.py", "!x.py"],
        "evalgap.toml": ["exclude = ['a/b']", "include = ['**/x.py']", ""],
    }
    contents, buffers, before = Contents(Disk(tmp_path)), {}, {}
    for _ in range(120):
        name = rng.choice(["x.py", "y.py", *texts])
        path = f"{rng.choice(['', *folders])}/{name}".lstrip("/")
        action = rng.choice(["write", "write", "delete", "type", "remove folder"])
        if action == "type":
            buffers[path] = rng.choice([None, "1", "typed"])
            contents.set_buffer(path, buffers[path])
        else:
            if action == "write":
                write({path: rng.choice(texts[name])})
            elif action == "delete":
                with suppress(FileNotFoundError):
                    (tmp_path / path).unlink()
            else:
                path = rng.choice(folders)
                shutil.rmtree(tmp_path / path, ignore_errors=True)
            contents.refresh([path] if rng.random() < 0.9 else [path, ""])
        if rng.random() < 0.3:
            continue
        fresh = Contents(Disk(tmp_path))
        for path, text in buffers.items():
            fresh.set_buffer(path, text)
        now = {path: fresh.text(path) for path in fresh.paths}
        assert {path: contents.text(path) for path in contents.paths} == now
        assert contents.excluded == fresh.excluded
        assert contents.take_changes() >= {path for path, _ in before.items() ^ now.items()}
        before = now
