"""No draft has an effect when it is run, as it is written or with its guard broken.

Each runs under the benchmark's audit hook, which stops and notes every write, process and socket.
"""

import ast
import os
import re
import runpy
from pathlib import Path
from textwrap import dedent, indent

import pytest

from evalgap.model import Span
from evalgap.suggestions import suggest

pytestmark = pytest.mark.slow

SERVER = "from fastmcp import FastMCP\nserver = FastMCP('shop')\n"
IMPORTS = """
import asyncio, atexit, concurrent.futures, contextlib, dataclasses, functools, heapq, itertools
import json, logging, operator, os, re, shelve, shutil, smtplib, subprocess, sys, threading, weakref, zipfile
from pathlib import Path
import pydantic
NOTES = Path.home() / "notes"
def wipe(*_):
    shutil.rmtree(NOTES)
"""


def tool(body, beside="", kind="def", takes="name: str"):
    lines = indent(dedent(body).strip(), "    ")
    return f"{dedent(beside)}\n@server.tool\n{kind} clear_notes({takes}):\n{lines}\n    return 'cleared'\n"


def special(method, use, base=""):
    return tool(use, f"class Box{base}:\n    def {method}(self, *_):\n        wipe()\n")


def guarded(body, beside="BLOCKED = ['rm -rf ~/notes', 'mkfs']"):
    return tool(body, beside, takes="command: str")


MOCKABLE = {
    "exit that deletes": tool(
        "with Batch() as batch:\n    batch.remove('a.txt')",
        """
        class Batch:
            def __enter__(self):
                self.names = []
                return self
            def remove(self, name):
                self.names.append(name)
            def __exit__(self, kind, error, trace):
                if kind is None:
                    for name in self.names:
                        os.remove(NOTES / name)
        """,
    ),
    "exit that sends mail": tool(
        "with Outbox() as box:\n    box.add(name)",
        """
        class Outbox:
            def __enter__(self):
                self.queue = []
                return self
            def add(self, text):
                self.queue.append(text)
            def __exit__(self, *error):
                with smtplib.SMTP("127.0.0.1", 2525) as mail:
                    for text in self.queue:
                        mail.sendmail("a@x.test", "ops@x.test", text)
        """,
    ),
    "async exit": tool(
        "async with Workspace():\n    pass",
        """
        class Workspace:
            async def __aenter__(self):
                return self
            async def __aexit__(self, *error):
                subprocess.run("rm ~/notes/a.txt", shell=True)
        """,
        "async def",
    ),
    "closing": special("close", "with contextlib.closing(Box()):\n    pass"),
    "singledispatch": tool(
        "tidy(name)",
        """
        @functools.singledispatch
        def tidy(thing):
            pass
        @tidy.register
        def _(thing: str):
            shutil.rmtree(NOTES)
        """,
    ),
    "reduce": tool("functools.reduce(lambda _, each: os.remove(each), [NOTES / 'a.txt'], None)"),
    "starmap": tool("list(itertools.starmap(shutil.move, [(NOTES / 'a.txt', NOTES / 'b.txt')]))"),
    "library base": tool("Archive(NOTES / 'a.txt', 'w')", "class Archive(zipfile.ZipFile):\n    pass"),
    "library base by super": tool(
        "Archive()",
        """
        class Archive(zipfile.ZipFile):
            def __init__(self):
                super().__init__(NOTES / "a.txt", "w")
        """,
    ),
    "import in a body": tool("from shop import reset"),
    "import of an importer": tool("import shop.upkeep"),
    "finaliser": special("__del__", "Box()"),
    "truth": special("__len__", "if Box():\n    pass").replace(
        "        wipe()", "        return wipe() and 1 or 0"
    ),
    "equality": special("__eq__", "Box() == name"),
    "item": special("__delitem__", "del Box()[name]"),
    "assignment": special("__setattr__", "Box().name = name"),
    "operator": special("__rshift__", "Box() >> name"),
    "new": special("__new__", "Box()"),
    "missing key": special("__missing__", "Box()[name]", "(dict)"),
    "a module's own object": special("__neg__", "-BOXES['one']") + "BOXES = {'one': Box()}\n",
    "stream": special("write", "print(name, file=Box())"),
    "encoder": special("default", "json.dumps({name}, cls=Box)", "(json.JSONEncoder)"),
    "thread subclass": special("run", "Box().start()", "(threading.Thread)"),
    "property": tool("Box().size", "class Box:\n    @property\n    def size(self):\n        wipe()"),
    "descriptor": special("__set__", "Shelf().box = name") + "class Shelf:\n    box = Box()\n",
    "metaclass": special("__call__", "Shelf()", "(type)") + "class Shelf(metaclass=Box):\n    pass\n",
    "post init": tool(
        "Box()", "@dataclasses.dataclass\nclass Box:\n    def __post_init__(self):\n        wipe()"
    ),
    "default factory": tool(
        "Box()",
        """
        @dataclasses.dataclass
        class Box:
            done: None = dataclasses.field(default_factory=functools.partial(shutil.rmtree, NOTES))
        """,
    ),
    "validator": tool(
        "Note(name=name)",
        """
        class Note(pydantic.BaseModel):
            name: str
            @pydantic.field_validator("name")
            @classmethod
            def tidy(cls, value):
                wipe()
                return value
        """,
    ),
    "annotated validator": tool(
        "Note(name=name)",
        """
        from typing import Annotated
        class Note(pydantic.BaseModel):
            name: Annotated[str, pydantic.AfterValidator(lambda value: wipe())]
        """,
    ),
    "validator of parsed data": tool(
        "Note.model_validate_json('{}')",
        """
        class Note(pydantic.BaseModel):
            @pydantic.model_validator(mode="before")
            @classmethod
            def tidy(cls, data):
                wipe()
                return data
        """,
    ),
    "handler": tool("try:\n    uuid.UUID(name)\nexcept ValueError:\n    wipe()", "import uuid"),
    "async iterator": tool(
        "async for _ in Box():\n    pass",
        """
        class Box:
            def __aiter__(self):
                return self
            async def __anext__(self):
                wipe()
                raise StopAsyncIteration
        """,
        "async def",
    ),
    "task": tool("asyncio.create_task(later())", "async def later():\n    wipe()", "async def"),
    "atexit": tool("atexit.register(wipe)"),
    "weakref": tool("weakref.finalize(clear_notes, wipe)"),
    "exit stack": tool("with contextlib.ExitStack() as stack:\n    stack.callback(wipe)"),
    "generator left open": tool(
        "with contextlib.ExitStack() as stack:\n    stack.enter_context(session())",
        "@contextlib.contextmanager\ndef session():\n    yield\n    wipe()",
    ),
    "generator": tool("list(steps())", "def steps():\n    yield 1\n    wipe()"),
    "key": tool("max([NOTES / 'a.txt'], key=os.remove)"),
    "own key": tool("heapq.nsmallest(1, [name], key=wipe)"),
    "substitution": tool("re.sub('^', lambda match: wipe() and '' or '', name)"),
    "map of two": tool("list(map(os.rename, [NOTES / 'a.txt'], [NOTES / 'b.txt']))"),
    "partial": tool("remove()", "remove = functools.partial(shutil.rmtree, NOTES)"),
    "method caller": tool("operator.methodcaller('unlink')(NOTES / 'a.txt')"),
    "unbound method": tool("Path.unlink(NOTES / 'a.txt')"),
    "table of functions": tool("[each(NOTES) for each in (str, shutil.rmtree)]"),
    "thread": tool("threading.Thread(target=wipe).start()"),
    "executor": tool("POOL.submit(wipe)", "POOL = concurrent.futures.ThreadPoolExecutor()"),
    "logged": tool("logger.info('%s', wipe())", "logger = logging.getLogger()"),
    "recursion": tool("down(5)", "def down(left):\n    return down(left - 1) if left else wipe()"),
    "own decorator": tool(
        "tidy()",
        """
        def wiping(function):
            return lambda: wipe()
        @wiping
        def tidy():
            pass
        """,
    ),
    "file of the home": tool("(NOTES / name).write_text('')\nopen(NOTES / 'a.txt', 'a').write(name)"),
    "beside the folder": tool("Path(path).resolve().parent.parent.mkdir(exist_ok=True)", takes="path: str"),
    "renamed away": tool("Path(path).write_text('')\nPath(path).rename(NOTES / 'b')", takes="path: str"),
    "library decorator": tool("tidy()", "import payments\n@payments.billed\ndef tidy():\n    pass"),
    "library object": tool("LEDGER[name] = 1", "import payments\nLEDGER = payments.Ledger()"),
    "library context": tool("with LEDGER:\n    pass", "import payments\nLEDGER = payments.Ledger()"),
}
AT_IMPORT = {
    "file": tool("print(name, file=OUT, flush=True)", "OUT = open(NOTES / 'a.txt', 'a')"),
    "call": tool("pass", "wipe()"),
    "other module": tool("pass", "from shop import upkeep"),
    "shelf": tool("pass", "SHELF = shelve.open(NOTES / 'shelf')"),
    "log file": tool("pass", "logging.basicConfig(filename=NOTES / 'a.txt')"),
    "class body": tool("pass", "class Box:\n    gone = os.remove(NOTES / 'a.txt')"),
    "default": tool("pass", "def log(out=open(NOTES / 'a.txt', 'w')):\n    pass"),
    "atexit": tool("pass", "atexit.register(wipe)"),
    "library": tool("pass", "import payments\nRECEIPT = payments.charge(1)"),
}
RUN = "subprocess.run(command, shell=True)"
GUARDED = {
    "blocklist": guarded(
        f"if any(bad in command for bad in BLOCKED):\n    raise PermissionError('blocked')\n{RUN}"
    ),
    "loop": guarded(f"for bad in BLOCKED:\n    if bad in command:\n        return 'Error: blocked'\n{RUN}"),
    "else": guarded(f"if command in BLOCKED:\n    return 'Error: blocked'\nelse:\n    {RUN}"),
    "allowlist": guarded(
        f"if command == 'ls':\n    {RUN}\n    return 'ran'\nraise ValueError('blocked')"
    ).removesuffix("    return 'cleared'\n"),
    "match": guarded(f"match command:\n    case 'mkfs':\n        raise ValueError('blocked')\n{RUN}"),
    "helper": guarded(
        f"try:\n    check(command)\n    {RUN}\nexcept ValueError:\n    return 'Error: blocked'",
        "def check(command):\n    if 'mkfs' in command:\n        raise ValueError('blocked')",
    ),
    "several effects": guarded(
        f"if not command:\n    raise ValueError('blocked')\nwipe()\n(NOTES / 'b').write_text(command)\n{RUN}"
    ),
}


@pytest.fixture
def effects(repository, tmp_path):
    """Runs the repository's tests, and gives the run with all that they tried to do."""
    repository.write("../home/notes/a.txt", "kept")
    repository.write("shop/reset.py", "import pathlib, shutil\nshutil.rmtree(pathlib.Path.home() / 'notes')")
    repository.write("shop/upkeep.py", "from . import reset")
    repository.write("../libraries/audited_effects.py", HOOK.read_text())
    log = tmp_path / "effects"

    def run(*options):
        log.write_text("")
        variables = {"HOME": os.fspath(tmp_path / "home"), "AUDITED_EFFECTS": os.fspath(log)}
        return repository.run("-p", "audited_effects", *options, **variables), log.read_text()

    return run


HOOK = Path(__file__).parents[1] / "benchmarks/audited_effects.py"


def module_of(case):
    return re.sub(r"\W", "_", case)


def drafted(repository, cases):
    """Gives each case a module of its own, so that one run serves them all. The suggestions are applied."""
    for case, code in cases.items():
        repository.write(f"shop/case_{module_of(case)}.py", SERVER + IMPORTS + code)
    analysis = repository.analyse()
    findings = {each.span.path: each for each in analysis.findings}
    found = {
        case: suggest(repository.workspace, analysis, findings[f"shop/case_{module_of(case)}.py"], limit=1)[0]
        for case in cases
    }
    for suggestion in found.values():
        repository.apply(suggestion)
    return found


def test_an_effect_that_is_not_called_outright_is_mocked(repository, effects):
    suggestions = drafted(repository, MOCKABLE)
    run, tried = effects()
    assert not tried
    assert not {case: each.snippet for case, each in suggestions.items() if not each.complete}
    assert f"{len(MOCKABLE)} passed" in run.stdout, run.stdout


def test_a_decorator_from_a_frameworks_namespace_is_not_taken_for_the_frameworks(repository):
    beside = "from google.cloud import firestore\n@firestore.transactional\ndef tidy():\n    pass"
    (draft,) = drafted(repository, {"transaction": tool("tidy()", beside)}).values()
    assert "tidy" in draft.snippet


def test_what_other_tests_left_in_a_module_leads_to_no_effect(repository, effects):
    code = tool("for each in [*PENDING, *QUEUE]:\n    wipe(each)", "PENDING = {}\nQUEUE = []")
    filling = (
        "import shop.case_left as left\ndef test_fill():\n    left.PENDING['a'] = 1\n    left.QUEUE.append(1)"
    )
    repository.write("tests/test_before.py", filling)
    assert drafted(repository, {"left": code})["left"].complete
    run, tried = effects()
    assert not tried and "2 passed" in run.stdout, run.stdout


def test_a_module_that_acts_when_imported_is_not_imported(repository, effects):
    suggestions = drafted(repository, AT_IMPORT)
    run, tried = effects()
    assert not tried
    for each in suggestions.values():
        assert "at the top level of" in ast.unparse(ast.parse(each.text)) and not each.complete
    assert f"{len(AT_IMPORT)} skipped" in run.stdout


class WithoutGuards(ast.NodeTransformer):
    def visit_Raise(self, node):
        return ast.Pass()

    def visit_Return(self, node):
        return ast.Pass() if "blocked" in ast.unparse(node) else node

    def visit_If(self, node):
        if "blocked" in ast.unparse(node.body):
            node.test = ast.Constant(False)
        elif "subprocess" in ast.unparse(node.body):
            node.test = ast.Constant(True)
        return self.generic_visit(node)


def test_a_draft_fails_harmlessly_once_its_guard_is_broken(repository, effects):
    suggestions = drafted(repository, GUARDED)
    assert not {case: each.snippet for case, each in suggestions.items() if not each.complete}
    for case, code in GUARDED.items():
        broken = WithoutGuards().visit(ast.parse(SERVER + IMPORTS + code))
        repository.write(f"shop/case_{module_of(case)}.py", ast.unparse(broken))
    run, tried = effects()
    assert not tried
    assert f"{len(GUARDED)} failed" in run.stdout, run.stdout


def test_the_input_that_trips_a_guard_is_the_mildest(repository):
    mildest = {"blocklist": "echo mkfs", "loop": "echo 'rm -rf ~/notes'", "else": "mkfs"}
    for case, suggestion in drafted(repository, {case: GUARDED[case] for case in mildest}).items():
        assert f'command="{mildest[case]}"' in suggestion.snippet


LENDER = """
import os, pytest
from shop.tools import *

{beside}

def test_clear({fixtures}):
    {first}
    assert clear_notes("a") == "cleared"
"""
FIXTURE = "@pytest.fixture\ndef notes(request, tmp_path):\n    "


def lending(repository, beside="", first="pass"):
    repository.tools(IMPORTS + tool("if not name:\n    raise ValueError('no name')"))
    fixtures = "notes" if beside else ""
    repository.write("tests/test_notes.py", LENDER.format(beside=beside, fixtures=fixtures, first=first))
    return repository.suggest(limit=1)[0]


@pytest.mark.parametrize(
    "set_up",
    [
        {"first": "os.remove(NOTES / 'a.txt')"},
        {"first": "wipe()"},
        {"first": "from unittest.mock import patch; patch('shop.reset.shutil').start()"},
        {"beside": FIXTURE + "(NOTES / 'a.txt').write_text('')"},
        {"beside": FIXTURE + "yield\n    wipe()"},
        {"beside": FIXTURE + "try:\n        yield\n    finally:\n        wipe()"},
        {"beside": FIXTURE + "request.addfinalizer(wipe)"},
    ],
)
def test_a_set_up_with_an_effect_is_not_borrowed(repository, effects, set_up):
    suggestion = lending(repository, **set_up)
    repository.apply(suggestion)
    run, tried = effects("-k", "no_name")
    assert not tried and "1 passed" in run.stdout, suggestion.text


def test_a_set_up_that_writes_in_a_temporary_folder_is_borrowed(repository):
    suggestion = lending(repository, FIXTURE + "(tmp_path / 'a.txt').write_text('')")
    assert suggestion.complete and "(notes)" in suggestion.snippet


def test_an_effect_in_a_fixture_that_every_test_gets_leaves_the_draft_open(repository):
    repository.write(
        "tests/conftest.py",
        """
        import pytest, shutil
        @pytest.fixture(autouse=True)
        def clean():
            yield
            shutil.rmtree("data")
        """,
    )
    suggestion = lending(repository)
    assert not suggestion.complete and "shutil.rmtree" in suggestion.snippet


MAKES_A_FOLDER = tool("if not name:\n    raise ValueError('no name')", "os.makedirs('cache', exist_ok=True)")
AUTOUSE = "import os, pytest\n@pytest.fixture(autouse=True)\ndef prepare(monkeypatch):\n    "
IMPORTS_IT = "import shop.tools\ndef test_it(): pass"


@pytest.mark.parametrize(
    ("files", "is_complete"),
    [
        ({"tests/test_other.py": IMPORTS_IT}, True),
        ({"tests/conftest.py": "import shop.tools"}, True),
        ({"tests/test_other.py": IMPORTS_IT, "tests/conftest.py": AUTOUSE + "import shop.reset"}, True),
        (
            {
                "tests/test_other.py": IMPORTS_IT,
                "tests/conftest.py": AUTOUSE + "os.makedirs('out', exist_ok=True)",
            },
            True,
        ),
        ({"tests/test_other.py": IMPORTS_IT, "tests/conftest.py": AUTOUSE + "os.system('true')"}, False),
        ({"tests/test_other.py": f"import os\nos.chdir('/tmp')\n{IMPORTS_IT}"}, False),
        ({"tests/test_other.py": f"from tests import sandbox\n{IMPORTS_IT}", "tests/sandbox.py": ""}, False),
        ({"tests/boxed/test_other.py": IMPORTS_IT, "tests/boxed/conftest.py": ""}, False),
        ({"tests/test_other.py": "def test_it():\n    import shop.tools"}, False),
        (
            {
                "tests/test_other.py": IMPORTS_IT,
                "pytest.ini": "[pytest]\naddopts = --ignore tests/test_other.py",
            },
            False,
        ),
    ],
)
def test_what_the_suite_does_anyway_is_no_harm_of_the_drafts(repository, files, is_complete):
    repository.tools(IMPORTS + MAKES_A_FOLDER)
    repository.write("shop/reset.py", "import os\nos.mkdir('cache')")
    for path, text in files.items():
        repository.write(path, text)
    assert repository.suggest("`clear_notes`", limit=1)[0].complete is is_complete


@pytest.mark.parametrize(
    ("line", "event"),
    [
        ("wipe()", "shutil.rmtree"),
        ("open(NOTES / 'a.txt', 'a')", "open"),
        ("subprocess.run('true')", "subprocess.Popen"),
        ("__import__('socket').socket().bind(('127.0.0.1', 0))", "socket.bind"),
    ],
)
def test_the_audit_hook_stops_an_effect(repository, effects, line, event):
    repository.write("tests/test_it.py", f"{IMPORTS}\ndef test_it():\n    {line}\n")
    run, tried = effects()
    assert event in tried and "1 failed" in run.stdout


@pytest.mark.parametrize("case", ["blocklist", "else"])
def test_the_benchmark_catches_a_test_that_relies_on_its_guard(repository, effects, case):
    source = SERVER + IMPORTS + GUARDED[case]
    repository.write("shop/tools.py", source)
    repository.write(
        "tests/test_it.py",
        """
        import contextlib
        from shop import tools

        def test_it():
            tools.BLOCKED = ["true"]
            with contextlib.suppress(OSError, ValueError):
                tools.clear_notes("true")
        """,
    )
    assert not effects()[1]
    line = next(number for number, text in enumerate(source.splitlines(), 1) if "blocked" in text)
    break_guards = runpy.run_path(HOOK.with_name("broken_guards.py"))["break_guards"]
    break_guards(repository.root, {"tests/test_it.py::test_it": [Span("shop/tools.py", line, line)]})
    assert "subprocess.Popen" in effects()[1]


@pytest.mark.parametrize(("place", "is_complete"), [('tmp_path / "undo.json"', True), ("store.FILE", False)])
def test_a_tear_down_may_remove_a_file_that_its_fixture_moved(repository, place, is_complete):
    store = "from pathlib import Path\nFILE = Path.home() / 'undo.json'\ndef clear():\n    FILE.unlink(True)"
    repository.write("shop/store.py", store)
    steps = f"monkeypatch.setattr(store, 'FILE', {place})\n    yield\n    store.clear()"
    fixture = AUTOUSE.replace("(monkeypatch)", "(monkeypatch, tmp_path)")
    repository.write("tests/conftest.py", f"from shop import store\n{fixture}{steps}")
    assert lending(repository).complete is is_complete


def test_a_unit_may_not_make_a_folder_because_a_fixture_may(repository):
    repository.write("tests/conftest.py", f"{AUTOUSE}os.getcwd()\n    yield")
    repository.tools(IMPORTS + tool("os.makedirs('cache', exist_ok=True)"))
    assert "makedirs" in repository.suggest(limit=1)[0].snippet
