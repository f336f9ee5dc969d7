"""Which tests count, held against what pytest itself runs."""

import re
import subprocess
import sys
from textwrap import dedent

import pytest

from evalgap.files import Disk
from evalgap.model import Status
from evalgap.workspace import Workspace

TOOL = 'from langchain_core.tools import tool\n\n@tool\ndef {0}() -> str:\n    """Do."""\n    return "{0}"\n'
BODY = "from app import {0}; assert {0}.invoke({{}}) == '{0}'"
FILES = {
    "app.py": "".join(map(TOOL.format, ["plain", "marked", "method", "old", "paid"])),
    "tests/test_a.py": f"""\
        import os, pytest
        def test_plain(): {BODY.format("plain")}
        @pytest.mark.costly
        def test_marked(): {BODY.format("marked")}
        class TestIt:
            def test_method(self): {BODY.format("method")}
        """,
    "tests/before/test_b.py": f"def test_old(): {BODY.format('old')}",
    "evals/test_c.py": f"def test_paid(): {BODY.format('paid')}",
}
LIBRARY = "from types import SimpleNamespace\ntool = lambda run: SimpleNamespace(invoke=lambda given: run())"
IN_A = ("plain", "marked", "method")
ALL = (*IN_A, "old", "paid")


def ini(*lines):
    return {"pytest.ini": "\n".join(["[pytest]", *lines])}


def conftest(text):
    return {"conftest.py": "import os, pytest\n" + dedent(text)}


def hook(body):
    option = "def pytest_addoption(parser): parser.addoption('--all', action='store_true')\n"
    start = "def pytest_collection_modifyitems(config, items):\n    "
    return conftest(option + start + body.replace("\n", "\n    "))


def in_a(old, new):
    return {"tests/test_a.py": dedent(FILES["tests/test_a.py"]).replace(old, new)}


SKIP_COSTLY = (
    "for item in items:\n  if 'costly' in item.keywords: item.add_marker(pytest.mark.skip(reason='no'))"
)
CASES = [
    (ini("addopts = -q --ignore=docs"), {}),
    (ini("addopts = --ignore tests/test_a.py"), dict.fromkeys(IN_A, "off")),
    (ini("addopts =", "  --ignore=./evals/", "  --ignore-glob=*_b.py"), {"paid": "path", "old": "off"}),
    (ini("addopts = --ignore=tests/before"), {"old": "doubt"}),
    (ini("norecursedirs = evals befo*"), {"paid": "path", "old": "doubt"}),
    (ini("addopts = --deselect tests/test_a.py::TestIt"), {"method": "off"}),
    (ini("addopts = -m 'not costly'"), {"marked": "marker"}),
    (ini("addopts = -k 'not (PLAIN or evals)'"), {"plain": "off", "paid": "path"}),
    (ini("addopts = --collect-only"), dict.fromkeys(ALL, "off")),
    (ini("addopts = --basetemp evals/scratch -q tests"), {"paid": "path"}),
    (ini("testpaths = tests", "addopts = --ignore=tests"), {"paid": "path"}),
    (ini("testpaths = gone"), {}),
    (ini("python_files = test_[ac].py"), {"old": "off"}),
    (ini("python_functions = test_p test_*d", "python_classes = Check"), {"method": "off"}),
    (ini() | {"tox.ini": "[pytest]\ntestpaths = tests"}, {}),
    ({"tox.ini": "[pytest]\ntestpaths = t*s"}, {"paid": "path"}),
    ({"setup.cfg": "[tool:pytest]\ntestpaths = tests"}, {"paid": "path"}),
    ({"pytest.toml": "[pytest]\naddopts = ['-m', 'not costly']"}, {"marked": "marker"}),
    ({"pyproject.toml": "[tool.pytest]\ntestpaths = ['tests']"}, {"paid": "path"}),
    ({"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-o testpaths=tests'"}, {"paid": "path"}),
    (ini("testpaths = tests") | {"evalgap.toml": "include = ['**/*.py']"}, {"paid": "path"}),
    (
        conftest("collect_ignore = ['evals']\ncollect_ignore_glob = ['*_b.py']"),
        {"paid": "path", "old": "off"},
    ),
    (
        conftest("collect_ignore = []\nif not os.getenv('ALL'): collect_ignore.append('tests/before')"),
        {"old": "condition"},
    ),
    (hook(SKIP_COSTLY), {"marked": "off"}),
    (hook("if config.getoption('--all'): return\n" + SKIP_COSTLY), {"marked": "condition"}),
    (hook("items[:] = [each for each in items if not each.get_closest_marker('costly')]"), {"marked": "off"}),
    (hook("items.sort(key=lambda each: each.name)"), {}),
    (
        hook("for item in items:\n  if item.nodeid.startswith('evals/'): item.add_marker('paid')")
        | ini("addopts = -m 'not paid'"),
        {"paid": "marker"},
    ),
    (
        conftest(
            "def pytest_runtest_setup(item):\n"
            "  if list(item.iter_markers('costly')) and 'ALL' not in os.environ: pytest.skip()"
        ),
        {"marked": "condition"},
    ),
    (
        in_a("@pytest.mark.costly", "ON = os.getenv('ALL')\n@pytest.mark.skipif(not ON, reason='no')"),
        {"marked": "condition"},
    ),
    (in_a("@pytest.mark.costly", "@pytest.mark.skipif(os.name == 'none', reason='no')"), {}),
    (
        in_a("test_plain():", "test_plain():\n if not os.getenv('ALL'): pytest.skip()\n"),
        {"plain": "condition"},
    ),
    (
        in_a(
            "import os, pytest",
            "import os, pytest\nif not os.getenv('ALL'): pytest.skip(allow_module_level=True)",
        ),
        dict.fromkeys(IN_A, "condition"),
    ),
    (in_a("class TestIt:", "test_plain.__test__ = False\nclass TestIt:"), {"plain": "off"}),
    (in_a("class TestIt:", "class Base:\n  def __init__(self): ...\nclass TestIt(Base):"), {"method": "off"}),
    (
        in_a(
            "class TestIt:",
            "import abc\nclass TestIt(abc.ABC):\n    @abc.abstractmethod\n    def make(self): ...",
        ),
        {"method": "off"},
    ),
    (in_a("class TestIt:", "class It:\n    __test__ = True"), {}),
    (
        in_a(
            "def test_plain():",
            f"def make():\n  def check(): {BODY.format('plain')}\n"
            "  return check\ntest_plain = make()\ndef unused():",
        ),
        {},
    ),
    (
        {
            "tests/shared.py": FILES["tests/test_a.py"],
            "tests/test_a.py": "from shared import TestIt, test_plain",
        },
        {"marked": "off"},
    ),
    ({"tests/shared.py": FILES["tests/test_a.py"], "tests/test_a.py": "from shared import *"}, {}),
]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text) + "\n")


def left_out(workspace):
    """How each tool's test is left out of a plain run, if it is."""
    analysis, found = workspace.analyse(), {}
    for key, behavior in analysis.behaviors.items():
        assessment = analysis.assessments[key]
        if not behavior.unit_id:
            continue
        if assessment.status is not Status.COVERED:
            found[behavior.subject] = "off" if assessment.is_certain else "doubt"
        elif assessment.is_verified_only_on_request:
            assert "runs only on request" in assessment.reason
            found[behavior.subject] = assessment.evidence[0].eval.on_request
    return found


@pytest.mark.parametrize(("files", "expected"), CASES)
@pytest.mark.parametrize("read_everything", [True, False])
def test_which_tests_count(tmp_path, files, expected, read_everything):
    write(tmp_path, FILES | files)
    assert left_out(Workspace(Disk(tmp_path), read_everything=read_everything)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("files", "expected"), CASES)
def test_pytest_agrees(tmp_path, files, expected):
    write(tmp_path, FILES | files | {"langchain_core/tools.py": LIBRARY})
    command = [sys.executable, "-m", "pytest", "-rp", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True).stdout
    assert set(re.findall(r"(?m)^PASSED .*::test_(\w+)", output)) == set(ALL) - set(expected), output


def test_a_change_of_settings_is_followed(tmp_path):
    write(tmp_path, FILES | ini("testpaths = later"))
    workspace = Workspace(Disk(tmp_path))
    assert left_out(workspace) == {}
    for files, expected in [
        ({"later/test_d.py": ""}, dict.fromkeys(ALL, "path")),
        (ini(), {}),
        (hook(SKIP_COSTLY), {"marked": "off"}),
        (hook("if os.getenv('ALL'): return\n" + SKIP_COSTLY), {"marked": "condition"}),
    ]:
        write(tmp_path, files)
        workspace.refresh(files)
        assert left_out(workspace) == expected


@pytest.mark.parametrize(
    "files",
    [
        ini("addopts = -k '"),
        ini("addopts = -m 'a and ('"),
        {"pytest.ini": "pytest"},
        {"pytest.toml": "pytest = 1"},
    ],
)
def test_settings_that_cannot_be_read_leave_nothing_out(tmp_path, files):
    write(tmp_path, FILES | files)
    assert left_out(Workspace(Disk(tmp_path))) == {}


def test_a_hook_supplies_parameters(tmp_path):
    app = (
        TOOL.format("fine")
        .replace("fine()", "fine(days: int)")
        .replace("    return", "    if days > 3:\n        return 'late'\n    return")
    )
    generate = """
        def pytest_generate_tests(metafunc):
            if "days" in metafunc.fixturenames:
                metafunc.parametrize("days", [1])
        """
    test = "from app import fine\ndef test_it(days): assert fine.invoke({'days': days}) in ('late', 'fine')"
    write(tmp_path, {"app.py": app, "test_a.py": test} | conftest(generate))
    (finding,) = Workspace(Disk(tmp_path)).analyse().findings
    assert "late" in finding.message


def test_totals_leave_out_tests_that_are_switched_off(tmp_path):
    others = '''\
        import pytest, unittest
        SAMPLE = """
        def test_in_text(): ...
        """
        def test_twice(): ...
        def test_twice():
            def test_inner(): ...
        @pytest.fixture
        def test_data(): ...
        @pytest.mark.skip(reason="broken")
        def test_skipped(): ...
        @pytest.mark.skipif(NOT_TODAY, reason="perhaps")
        def test_perhaps(): ...
        class Helper:
            def test_connection(self): ...
        @unittest.skip("broken")
        class Old(unittest.TestCase):
            def test_old(self): ...
        '''
    files = FILES | ini("addopts = --ignore=tests/before -k 'not marked'") | {"tests/test_others.py": others}
    write(tmp_path, files)
    for read_everything in (True, False):
        counts = Workspace(Disk(tmp_path), read_everything=read_everything).analyse().eval_counts
        assert sum(sum(each.values()) for each in counts.values()) == len(
            ["plain", "method", "paid", "twice", "perhaps"]
        )
