"""After any edits, also while only the cache remembers it, an analysis equals a fresh one."""

import gc
import random
import re
import weakref
from functools import partial
from unittest.mock import Mock

import pytest
from test_cases import CASES, write_case

from evalgap.cache import Cache
from evalgap.evals import suite
from evalgap.evals.running import run_file as eval_files
from evalgap.files import Disk
from evalgap.model import Cancelled, Hurry
from evalgap.workspace import Workspace

EDITS = 8


def edited(rng, text):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    kind = rng.choice(["delete", "shift", "number", "word", "negate", "swap", "copy", "comment"])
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
    elif kind == "copy":
        blocks = re.split(r"(?<=\n)\n+(?=\S)", text)
        blocks.insert(rng.randrange(len(blocks) + 1), edited(rng, rng.choice(blocks)))
        return "\n".join(blocks)
    elif kind == "comment":
        lines[at] = rng.choice([f"# {lines[at]}", f"{lines[at]}  # {rng.choice(lines)}"])
    else:
        lines[at - 1], lines[at] = lines[at], lines[at - 1]
    return "\n".join(lines)


@pytest.mark.parametrize("files", CASES)
@pytest.mark.slow
def test_edits_give_what_a_fresh_scan_gives(tmp_path, monkeypatch, request, files):
    monkeypatch.setattr(suite, "CALLS_BETWEEN_POLLS", 1)
    rng = random.Random(request.node.callspec.id)
    write_case(tmp_path, files)
    originals = {path: (tmp_path / path).read_text(encoding="utf-8") for path in sorted(files)}
    read_everything = rng.random() < 0.5
    reopen = partial(
        Workspace, Disk(tmp_path), read_everything=read_everything, cache=Cache.for_root(tmp_path)
    )
    workspace = reopen()
    workspace.analyse()
    for _ in range(EDITS):
        workspace.store()
        path = rng.choice([each for each in originals if not each.endswith(".toml")])
        if rng.random() < 0.15:
            (tmp_path / path).unlink(missing_ok=True)
        else:
            text = originals[path] if rng.random() < 0.3 else edited(rng, originals[path])
            (tmp_path / path).write_text(text, encoding="utf-8")
        workspace.refresh([path])
        if rng.random() < 0.3:
            workspace = reopen()
        if rng.random() < 0.2:
            workspace.analyse(hurry=Hurry([path], seconds=-1))
        if rng.random() < 0.2:
            polls = iter(range(rng.randrange(rng.choice([3, 30]))))
            try:
                workspace.analyse(cancelled=lambda polls=polls: next(polls, None) is None)
            except Cancelled:
                continue
        assert workspace.analyse() == Workspace(Disk(tmp_path), read_everything=read_everything).analyse(), (
            path
        )


PROJECT = {
    "tools.py": """from langchain_core.tools import tool

LIMIT = 3

@tool
def one():
    return "a" * LIMIT

@tool
def two():
    return "b"
""",
    "conftest.py": """import pytest

@pytest.fixture
def letter():
    return "b"
""",
    "test_tools.py": """from tools import one, two

def test_one():
    assert one.func() == "aaa"

class TestTwo:
    def test_two(self, letter):
        assert two.func() == letter
""",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "redone"),
    [
        ("tools.py", '"a"', '"c"', ["test_one"]),
        ("tools.py", "= 3", "= 4", ["test_one"]),
        ("tools.py", "LIMIT = 3", "import os\nOTHER = [1]\nLIMIT = 3", []),
        ("tools.py", "LIMIT = 3", "@tool\ndef three():\n    pass\nLIMIT = 3", []),
        ("tools.py", "LIMIT = 3", "LIMIT = 3\nprint(LIMIT)", ["TestTwo.test_two", "test_one"]),
        ("conftest.py", '"b"', '"c"', ["TestTwo.test_two"]),
        ("conftest.py", "import pytest", "import pytest\n@pytest.fixture\ndef other(): ...", []),
        ("conftest.py", "fixture", "fixture(autouse=True)", ["TestTwo.test_two", "test_one"]),
        ("test_tools.py", "one, two", "LIMIT, one, two", []),
        ("test_tools.py", "TestTwo:", "TestTwo:\n    def test_new(self): ...\n", ["TestTwo.test_new"]),
    ],
)
def test_an_edit_redoes_only_the_evals_that_it_bears_on(tmp_path, monkeypatch, path, old, new, redone):
    for name, text in PROJECT.items():
        (tmp_path / name).write_text(text)
    workspace = Workspace(Disk(tmp_path))
    workspace.analyse()
    run_test = Mock(wraps=eval_files.run_test)
    monkeypatch.setattr(eval_files, "run_test", run_test)
    workspace.set_buffer(path, PROJECT[path].replace(old, new))
    workspace.analyse()
    assert sorted(call.args[2].name for call in run_test.call_args_list) == redone


REFUND = """from langchain_core.tools import tool

@tool
def refund(amount):
    if amount > 100:
        return "too much"
    return "refunded"
"""
SMALL = """from tools import refund

class TestRefund:
    def test_it(self):
        assert refund.func(1) == "refunded"
"""
LARGE = "\n    def {}(self):\n        assert refund.func(500) == 'too much'\n"


@pytest.mark.parametrize(("name", "use"), [("pay", "max([1, 2], key=pay)"), ("Order", "Order(amount=1)")])
def test_a_function_that_was_passed_over_is_read_once_it_calls_a_tool(tmp_path, name, use):
    app = """from typing import Annotated
from pydantic import AfterValidator, BaseModel
from tools import refund

def pay(amount):
    return dict({"amount": amount})

class Order(BaseModel):
    amount: Annotated[int, AfterValidator(pay)]
"""
    test = f"from app import {name}\n\ndef test_it():\n    assert {use}\n"
    write_case(tmp_path, {"tools.py": REFUND, "app.py": app, "test_app.py": test})
    workspace = Workspace(Disk(tmp_path), read_everything=True)
    before = workspace.analyse()
    (tmp_path / "app.py").write_text(app.replace("dict", "refund.invoke"))
    workspace.refresh(["app.py"])
    after = workspace.analyse()
    assert after == Workspace(Disk(tmp_path), read_everything=True).analyse()
    assert after.assessments != before.assessments


def test_a_repeated_change_of_the_import_path_redoes_nothing(tmp_path, monkeypatch):
    helper = "\ndef {}():\n    import sys\n    sys.path.insert(0, 'lib')\n"
    conftest = PROJECT["conftest.py"] + helper.format("first")
    write_case(tmp_path, {**PROJECT, "conftest.py": conftest})
    workspace = Workspace(Disk(tmp_path))
    workspace.analyse()
    monkeypatch.setattr(eval_files, "run_test", run_test := Mock(wraps=eval_files.run_test))
    workspace.set_buffer("conftest.py", conftest + helper.format("second"))
    workspace.analyse()
    run_test.assert_not_called()


def test_earlier_versions_of_a_file_are_let_go(tmp_path):
    test = """from langchain.agents import create_agent
from pydantic import BaseModel
from tools import refund

class Question(BaseModel):
    text: str

def test_any():
    reply = create_agent("gpt-5", [refund]).invoke({"messages": [Question(text="Refund 5").text]})
    assert "done" in reply["messages"][-1].content
"""
    write_case(tmp_path, {"tools.py": REFUND, "test_a.py": test})
    workspace, versions = Workspace(Disk(tmp_path)), weakref.WeakSet()
    for number in range(5):
        workspace.set_buffer("test_a.py", test.replace("Refund 5", f"Refund {number}"))
        workspace.analyse()
        versions.add(workspace.codebase.file("test_a.py"))
    gc.collect()
    assert len(versions) == 1


def test_a_long_eval_is_abandoned_at_any_point_and_leaves_nothing_behind(tmp_path):
    test = (
        """import tools

def test_many(monkeypatch):
    monkeypatch.setattr(tools, "LIMIT", 0)
"""
        + "    assert tools.one.func() == ''\n" * 10 * suite.CALLS_BETWEEN_POLLS
    )
    write_case(tmp_path, {**PROJECT, "test_many.py": test})
    workspace, polls = Workspace(Disk(tmp_path)), []
    expected = workspace.analyse(progress=lambda stage, *_: polls.append(stage))
    assert polls.count("Following evals") > 10
    workspace, polls = Workspace(Disk(tmp_path)), []
    with pytest.raises(Cancelled):
        workspace.analyse(lambda stage, *_: polls.append(stage), lambda: polls.count("Following evals") > 5)
    assert workspace.analyse() == expected


FAR_REACHING = {
    "a pasted test keeps its name": (
        {"tools.py": REFUND, "test_a.py": SMALL},
        ("test_a.py", SMALL, SMALL + LARGE.format("test_it")),
    ),
    "a base class gains a test": (
        {
            "tools.py": REFUND,
            "tests/base.py": SMALL,
            "tests/test_a.py": "import base\nclass TestA(base.TestRefund): ...",
        },
        ("tests/base.py", SMALL, SMALL + LARGE.format("test_large")),
    ),
    "a plugin's fixture becomes autouse": (
        {
            "tools.py": REFUND,
            "plugin.py": "import pytest\n@pytest.fixture\ndef stub(monkeypatch):\n"
            "    monkeypatch.setattr('tools.refund', lambda amount: 'refunded')\n",
            "conftest.py": "pytest_plugins = ['plugin']",
            "test_a.py": "import tools\ndef test():\n    assert tools.refund(1) == 'refunded'\n",
        },
        ("plugin.py", "fixture", "fixture(autouse=True)"),
    ),
    "a lambda comes before others": (
        {
            "tools.py": "from langchain_core.tools import Tool\n"
            "one = Tool(name='one', func=lambda q: 'a')\ntwo = Tool(name='two', func=lambda q: 'b')\n",
            "test_a.py": "from tools import two\ndef test():\n    assert two.func('q') == 'b'\n",
        },
        ("tools.py", "one =", "def best(key=lambda x: x): ...\none ="),
    ),
    "a decorator's file turns out to be agent code": (
        {
            "kit.py": "def tool(f):\n    return f\n",
            "tools.py": "import openai\n" + REFUND.replace("langchain_core.tools", "kit"),
        },
        ("kit.py", "def", "import openai\ndef"),
    ),
    "a docstring serves as instructions": (
        {
            "prompts.py": "def triage():\n    'Be kind.'\n",
            "team.py": "from agents import Agent\nfrom prompts import triage\n"
            "agent = Agent(name='a', instructions=triage.__doc__)\n",
        },
        ("prompts.py", "kind", "brief"),
    ),
    "a class's text gains a blank line": (
        {
            "texts.py": "class Texts:\n    DONE = '''a\nb'''\n",
            "tools.py": "from texts import Texts\n" + REFUND.replace('"refunded"', "Texts.DONE"),
            "test_a.py": "import os\nfrom tools import refund\n"
            "def test():\n    assert refund.func(int(os.environ['N'])) == 'a\\n\\nb'\n",
        },
        ("texts.py", "a\nb", "a\n\nb"),
    ),
}


@pytest.mark.parametrize(("files", "edit"), FAR_REACHING.values(), ids=FAR_REACHING)
def test_an_edit_reaches_what_depends_on_it_from_afar(tmp_path, files, edit):
    write_case(tmp_path, files)
    workspace = Workspace(Disk(tmp_path))
    before = workspace.analyse()
    path, old, new = edit
    (tmp_path / path).write_text(files[path].replace(old, new))
    workspace.refresh([path])
    assert before != workspace.analyse() == Workspace(Disk(tmp_path)).analyse()
