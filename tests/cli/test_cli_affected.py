"""`evalgap affected`: what each kind of change selects, and that pytest takes the output as it is."""

import os
import shlex
import subprocess
import sys
from hashlib import sha256
from textwrap import dedent

import pytest
from sample_repo import Repo

pytestmark = pytest.mark.slow

FILES = {
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "README.md": "A shop. Its prompt is in support.md.",
    "shop/__init__.py": "",
    "shop/prompts/support.md": "Be kind. {% include 'tone.md' %}",
    "shop/prompts/tone.md": "Be brief.",
    "shop/rules.py": 'RULES = "Confirm first."\nUNUSED = 1\n',
    "shop/ledger.py": """
        def post(amount):
            return amount

        def escalate(amount):
            return "ask a manager"

        def total(amounts):
            return sum(amounts)
    """,
    "shop/tools.py": '''
        from agents import function_tool

        from shop import ledger

        @function_tool
        def refund(amount: int) -> str:
            """Refund an order."""
            if amount > 500:
                return ledger.escalate(amount)
            return f"refunded {ledger.post(amount)}"

        @function_tool
        def track(number: str) -> str:
            """Find a parcel."""
            return "on its way"
    ''',
    "shop/team.py": """
        from pathlib import Path

        from agents import Agent

        from shop.rules import RULES
        from shop.tools import refund, track

        PROMPT = (Path(__file__).parent / "prompts" / "support.md").read_text()
        billing = Agent(name="billing", model="gpt-5", instructions=RULES, tools=[refund])
        support = Agent(name="support", instructions=PROMPT, tools=[track])
    """,
    "tests/conftest.py": """
        import pytest

        @pytest.fixture
        def question():
            return "Where is it?"
    """,
    "tests/test_team.py": """
        from agents import Runner

        from shop.team import billing, support

        def test_billing():
            assert Runner.run_sync(billing, "Refund 5").final_output

        class TestSupport:
            def test_parcel(self, question):
                assert "way" in Runner.run_sync(support, question).final_output

            def test_greeting(self):
                assert "Hello" in Runner.run_sync(support, "Hi").final_output
    """,
    "tests/test_ledger.py": """
        from shop.ledger import total

        def test_total():
            assert total([1]) == 1
    """,
}
BILLING, SUPPORT = {"test_billing"}, {"test_parcel", "test_greeting"}
ALL, NONE = BILLING | SUPPORT, set()


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    repo = Repo(tmp_path.resolve() / "shop")
    repo.write(FILES)
    repo.commit()
    monkeypatch.chdir(repo.root)
    return repo


def selected(repo):
    return {each["id"].split("::")[-1] for each in repo.json("affected", "--baseline", "HEAD")["tests"]}


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("shop/tools.py", "on its way", "lost", SUPPORT),
        ("shop/tools.py", "Refund an order.", "Never call this.", BILLING),
        ("shop/tools.py", "number: str", "number: str, postcode: str", SUPPORT),
        ("shop/ledger.py", "ask a manager", "fine", BILLING),
        ("shop/ledger.py", "def post", "def book", BILLING),
        ("shop/ledger.py", "sum(amounts)", "0", NONE),
        ("shop/rules.py", "Confirm first.", "Just act.", BILLING),
        ("shop/rules.py", "UNUSED = 1", "UNUSED = 2", NONE),
        ("shop/rules.py", "UNUSED = 1", "UNUSED = open('missing')", ALL),
        ("shop/rules.py", "UNUSED = 1", "import os\nos.environ['MODE'] = 'live'", ALL),
        ("shop/rules.py", "RULES =", "POLICY =", ALL),
        ("shop/rules.py", "UNUSED = 1", "def broken(:", ALL),
        ("shop/team.py", "gpt-5", "gpt-5-nano", BILLING),
        ("shop/team.py", "tools=[track]", "tools=[]", SUPPORT),
        (
            "shop/team.py",
            'name="billing", model="gpt-5",',
            "\n  model='gpt-5',  # Best.\n name='billing',",
            NONE,
        ),
        ("shop/tools.py", "    if amount > 500:", "    # Large.\n\n    if (amount>500):", NONE),
        ("shop/prompts/support.md", "kind", "rude", SUPPORT),
        ("shop/prompts/tone.md", "brief", "wordy", SUPPORT),
        ("README.md", "A shop", "The shop", NONE),
        ("tests/conftest.py", "Where", "When", {"test_parcel"}),
        ("tests/conftest.py", "fixture", "fixture(autouse=True)", ALL),
        ("tests/test_team.py", '"Hi"', '"Hey"', {"test_greeting"}),
        ("tests/test_team.py", "def test_billing", "def test_money", {"test_money"}),
        ("pyproject.toml", "[tool", '[project]\ndependencies = ["openai-agents>=1"]\n[tool', ALL),
        ("pyproject.toml", "[tool", "# Tests.\n[tool", NONE),
    ],
)
def test_an_edit_selects_the_evals_that_it_could_alter(shop, path, old, new, expected):
    shop.edit(path, old, new)
    assert selected(shop) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("shop/ledger.py", ALL),
        ("shop/prompts/support.md", SUPPORT),
        ("tests/conftest.py", ALL),
        ("tests/test_ledger.py", NONE),
    ],
)
def test_a_deleted_file_selects_what_needed_it(shop, path, expected):
    (shop.root / path).unlink()
    assert selected(shop) == expected


@pytest.mark.parametrize(("path", "why"), [("uv.lock", "what is installed"), ("weights.bin", "is not known")])
def test_a_dependency_or_a_file_with_no_known_reader_selects_all_and_says_why(shop, path, why):
    shop.write({path: "new"})
    ran = shop.run("affected", "--baseline", "HEAD")
    assert ran.out.splitlines() == [
        "tests/test_team.py::test_billing",
        "tests/test_team.py::TestSupport::test_parcel",
        "tests/test_team.py::TestSupport::test_greeting",
    ]
    assert f"all: {path} changed" in ran.err
    assert why in ran.err
    assert "Tests of other code (1 here)" in ran.err


def test_datasets_are_listed_only_under_json(shop):
    shop.write({"evals/cases.jsonl": '{"input": "Refund 5", "expected_tools": ["refund"]}\n'})
    shop.commit()
    assert shop.json("affected", "--baseline", "HEAD")["datasets"] == []
    shop.edit("shop/rules.py", "Confirm first.", "Just act.")
    (dataset,) = shop.json("affected", "--baseline", "HEAD")["datasets"]
    assert (dataset["path"], dataset["reason"]) == ("evals/cases.jsonl", "`RULES` in shop/rules.py changed")
    assert shop.ok("affected", "--baseline", "HEAD") == "tests/test_team.py::test_billing\n"


STAND_IN = "def function_tool(function):\n    return function\n"
TEST = """
    import pytest
    from tools import track

    @pytest.mark.parametrize("number", ["a b", "[*]"])
    def test_track(number):
        assert track(number)
"""


@pytest.fixture
def runnable(tmp_path, monkeypatch):
    """Its tests can really run, and one of them fails if it does."""
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    (tmp_path / "agents.py").write_text(STAND_IN)
    repo = Repo(tmp_path.resolve() / "shop")
    repo.write({
        "pytest.ini": f"[pytest]\npythonpath = . {tmp_path.as_posix()}\n",
        "tools.py": "import agents\n@agents.function_tool\ndef track(number): return 'sent'\n",
        "tests/conftest.py": "def pytest_addoption(parser): parser.addoption('--live', action='count')\n",
        "tests/test_costly.py": "import agents\ndef test_costly(): assert not agents\n",
        "tests/test_plain.py": TEST,
        "tests/my evals/test_space*.py": TEST,
        "tests/odd/[v2]/test_brackets.py": TEST,
    })  # fmt: skip
    repo.commit()
    monkeypatch.chdir(repo.root)
    return repo


def run_pytest(repo, arguments):
    command = f"{shlex.quote(sys.executable)} -m pytest -q {arguments}"
    variables = {"IDS": repo.ok("affected", "--baseline", "HEAD"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(["sh", "-c", command], env=os.environ | variables, capture_output=True, text=True)


needs_shell = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell and its file names")


@needs_shell
@pytest.mark.parametrize("options", ["", "--live -m evals", "--import-mode=importlib"])
def test_pytest_runs_nothing_and_succeeds_when_nothing_is_affected(runnable, options):
    ran = run_pytest(runnable, f"{options} $IDS")
    assert (ran.returncode, "no tests" in ran.stdout) == (0, True), ran


@needs_shell
def test_the_empty_list_hides_no_failure_of_other_tests(runnable):
    assert run_pytest(runnable, "tests/test_costly.py $IDS").returncode == 1


@needs_shell
@pytest.mark.parametrize(
    ("folder", "options"), [(".", "$IDS"), ("tests/odd", "--rootdir=.. $IDS"), (".", "@../ids")]
)
def test_pytest_takes_the_ids_whatever_their_characters(runnable, monkeypatch, folder, options):
    runnable.edit("tools.py", "sent", "shipped")
    monkeypatch.chdir(folder)
    assert runnable.ok("affected", "--baseline", "HEAD", "-o", runnable.root.parent / "ids") == ""
    ran = run_pytest(runnable, options)
    assert (ran.returncode, "6 passed" in ran.stdout) == (0, True), ran


SERVER = {
    "server.py": "from mcp.server.fastmcp import FastMCP\n\napp = FastMCP('shop')\n",
    "orders.py": """
        from server import app

        @app.tool()
        def cancel(order: str) -> str:
            return "cancelled"

        @app.tool()
        def find(order: str) -> str:
            return cancel(order) if order == "late" else "found"

        @app.tool()
        def count() -> int:
            return 7
    """,
    "hooks.py": "import tracing\n\n@tracing.on_call\ndef audit(call):\n    return 'allowed'\n",
    "tests/test_orders.py": """
        import orders
        from server import app

        def test_count():
            assert app.name and orders.count() == 7

        def test_find():
            assert orders.find("new") == "found"

        def test_cancel():
            assert orders.cancel("never run")

        def test_cancel():
            assert orders.cancel("new") == "cancelled"

        def test_unknown_runner():
            import harness, hooks
            assert harness.evaluate(app)
    """,
    "evals/test_deployed.py": "import httpx\n\ndef test_deployed():\n    assert httpx.post(URL).json()\n",
}
ANY_TOOL = {"test_unknown_runner", "test_deployed"}


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("orders.py", "return 7", "return 8", {"test_count", *ANY_TOOL}),
        ("orders.py", '"cancelled"', '"kept"', {"test_cancel", "test_find", *ANY_TOOL}),
        ("orders.py", "@app.tool()\ndef count", "def count", {"test_count", *ANY_TOOL}),
        ("hooks.py", "allowed", "refused", ANY_TOOL),
    ],
)
def test_a_registered_tool_selects_what_asks_for_it_and_what_is_in_doubt(shop, path, old, new, expected):
    shop.write(SERVER)
    shop.commit()
    shop.edit(path, old, new)
    assert selected(shop) == expected


def test_the_file_for_the_output_is_no_change(shop):
    shop.write({"ids.txt": "From an earlier run."})
    shop.ok("affected", "--baseline", "HEAD", "-o", "ids.txt")
    assert "test_team" not in shop.read("ids.txt")
    shop.write({"ids.txt": ""})
    assert selected(shop) == NONE


TRACED = """
    from agents import add_trace_processor

    class Tracer:
        def on_span_start(self, span):
            print("{}")

    tracer = Tracer()
    add_trace_processor(tracer)
"""
INDIRECT = {
    "a global hook that is deleted": (
        {"shop/__init__.py": "import tracing\n@tracing.on_call\ndef audit(call): return 1\n"},
        {"shop/__init__.py": "import tracing\nLEVEL = tracing.INFO\n"},
        ALL,
    ),
    "an import for its effects that is deleted": (
        {"shop/__init__.py": "import tracing\n"},
        {"shop/__init__.py": ""},
        ALL,
    ),
    "a factory that also sets the environment": (
        {"shop/rules.py": "import os\ndef load(): os.environ['MODE'] = 'a'\nRULES = load()\n"},
        {"shop/rules.py": "import os\ndef load(): os.environ['MODE'] = 'b'\nRULES = load()\n"},
        ALL,
    ),
    "a prompt whose name is worked out": (
        {
            "shop/rules.py": "def RULES(run, agent): return open(f'{agent.name}.md').read()\n",
            "billing.md": "a",
        },
        {"billing.md": "b"},
        BILLING,
    ),
    "a module that is imported by name": (
        {
            "shop/rules.py": "def RULES(*_): return __import__('shop.late').TEXT\n",
            "shop/late.py": "TEXT = 'a'",
        },
        {"shop/late.py": "TEXT = 'b'"},
        BILLING,
    ),
    "code behind a module that scans leave out": (
        {"evalgap.toml": "exclude = ['shop/ledger.py']", "shop/bank.py": "def pay(): return 1"},
        {"shop/bank.py": "def pay(): return 2"},
        {*ALL, "test_total"},
    ),
    "a fixture that overrides what another asks for": (
        {
            "tests/conftest.py": "import pytest\n@pytest.fixture\ndef question(topic): return topic\n",
            "tests/inner/conftest.py": "import pytest\n@pytest.fixture\ndef topic(): return 'a'\n",
            "tests/inner/test_more.py": "import mcp\ndef test_more(question): mcp.ask(question)\n",
        },
        {"tests/inner/conftest.py": "import pytest\n@pytest.fixture\ndef topic(): return 'b'\n"},
        {"test_more"},
    ),
    "the instructions of an agent that no eval runs": (
        {"shop/team.py": f"{dedent(FILES['shop/team.py'])}sales = Agent(name='s', instructions='Sell it.')"},
        {"shop/team.py": f"{dedent(FILES['shop/team.py'])}sales = Agent(name='s', instructions='Give it.')"},
        NONE,
    ),
    "an import that a signature still needs": (
        {"shop/__init__.py": "from typing import Any\ndef unused(thing: Any): ...\n"},
        {"shop/__init__.py": "def unused(thing: Any): ...\n"},
        ALL,
    ),
    "a tracer that a library is given": (
        {"shop/__init__.py": TRACED.format("started")},
        {"shop/__init__.py": TRACED.format("begun")},
        {*ALL, "test_total"},
    ),
    "a fixture that only a plug-in asks for": (
        {"conftest.py": "import pytest\n@pytest.fixture\ndef vcr_config(): return {'record_mode': 'none'}"},
        {"conftest.py": "import pytest\n@pytest.fixture\ndef vcr_config(): return {'record_mode': 'all'}"},
        ALL,
    ),
    "annotations that are no longer postponed": (
        {"shop/__init__.py": "from __future__ import annotations\ndef unused(thing: Later): ...\n"},
        {"shop/__init__.py": "def unused(thing: Later): ...\n"},
        ALL,
    ),
    "a heading in a YAML file that is named like a setting": (
        {"shop/environment.yaml": "prompt: |\n  # Be kind\n"},
        {"shop/environment.yaml": "prompt: |\n  # Be rude\n"},
        ALL,
    ),
    "a file that may skip itself": (
        {"tests/test_more.py": "import pytest, mcp\npytest.importorskip('x')\ndef test_a(): mcp.f(1)\n"},
        {"tests/test_more.py": "import pytest, mcp\npytest.importorskip('x')\ndef test_a(): mcp.f(2)\n"},
        {"tests/test_more.py"},
    ),
}


READ = "import rag\ndef RULES(run, agent, folder={!r}): return rag.index(folder)\n"


@pytest.mark.parametrize(
    ("path", "others", "expected"),
    [
        ("docs/refunds.md", {}, NONE),
        ("docs/tools/refunds.md", {"shop/rules.py": READ.format("tools")}, NONE),
        ("docs/refunds.md", {".github/workflows/docs.yml": "working-directory: docs"}, NONE),
        ("README.md", {"shop/app.toml": 'readme = "README.md"'}, NONE),
        ("CLAUDE.md", {}, NONE),
        ("docs/refunds.md", {"shop/rules.py": READ.format("./docs")}, BILLING),
        ("docs/kb/refunds.md", {"shop/app.yaml": "corpus: docs/kb\n"}, ALL),
        ("persona.md", {".env.example": "PROMPT_FILE=persona.md"}, ALL),
        ("shop/docs/refunds.md", {}, ALL),
        ("shop/docs/search.py", {"evalgap.toml": "exclude = ['shop/docs']"}, ALL),
        ("shop/SECURITY_REVIEW.txt", {}, ALL),
        ("CLAUDE.md", {"shop/coder.py": "import claude_agent_sdk"}, ALL),
        ("shop/prompts/requirements_analyst.txt", {}, ALL),
    ],
)
def test_a_prompt_is_not_taken_for_a_manual(shop, path, others, expected):
    shop.write({path: "# Be kind\nAsk for the order", **others})
    shop.commit()
    shop.edit(path, "kind", "rude")
    assert selected(shop) == expected


def test_a_file_in_git_lfs_is_compared_by_its_hash_whatever_its_size(shop, monkeypatch):
    monkeypatch.setattr("evalgap.files.source.MAX_DATA_MIB", 1)
    weights = bytes(2 << 20)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(weights).hexdigest()}\n"
    shop.write({"weights.bin": pointer})
    shop.commit()
    shop.write({"weights.bin": weights})
    assert selected(shop) == NONE
    shop.write({"weights.bin": weights + b"."})
    assert selected(shop) == ALL


@pytest.mark.parametrize("padding", [0, 200_000])
def test_code_that_a_config_names_is_followed_whatever_its_size(shop, padding):
    rules = "import plugins\ndef RULES(run, agent): return plugins.load('steps.json')\n"
    steps = f'{{"first": "shop.ledger:total", "notes": "{"." * padding}"}}'
    shop.write({"shop/rules.py": rules, "shop/steps.json": steps})
    shop.commit()
    shop.edit("shop/ledger.py", "sum(amounts)", "0")
    assert selected(shop) == BILLING


def test_a_comment_among_requirements_selects_nothing(shop):
    shop.write({"requirements.txt": "# Old\n-r base.txt\nopenai-agents[voice]>=1\nrich\n"})
    shop.commit()
    shop.edit("requirements.txt", "Old", "New")
    assert selected(shop) == NONE


@pytest.mark.parametrize("name", INDIRECT)
def test_a_change_that_no_eval_names_is_followed(shop, name):
    before, after, expected = INDIRECT[name]
    shop.write(before)
    shop.commit()
    shop.write(after)
    assert selected(shop) == expected


@pytest.mark.parametrize(
    ("path", "expected"), [("uv.lock", ALL), ("other/uv.lock", NONE), ("other/app.py", NONE)]
)
def test_outside_the_root_only_what_it_rests_on_counts(tmp_path, monkeypatch, path, expected):
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    repo = Repo(tmp_path.resolve())
    repo.write({f"service/{name}": text for name, text in FILES.items()} | {path: "old = 1"})
    repo.commit()
    repo.write({path: "new = 1"})
    found = repo.json("affected", "--root", repo.root / "service", "--baseline", "HEAD")
    assert {each["name"].split(".")[-1] for each in found["tests"]} == expected
