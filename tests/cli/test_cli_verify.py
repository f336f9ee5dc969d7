"""`evalgap verify` on small projects whose framework is a stand-in, run by the real pytest."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from mcp import Client, StdioServerParameters
from sample_repo import COMMAND, Repo

from evalgap.files import Disk
from evalgap.runs.probe.fence import landlock_version
from evalgap.workspace import Workspace

pytestmark = pytest.mark.slow
proves = pytest.mark.skipif(not landlock_version(), reason="needs the fence")
PYTEST = ["--", sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
EVIDENCE = ".evalgap/runs/evidence.json"

LIBRARIES = {
    "langchain_core/__init__.py": "",
    "langchain_core/tools.py": "def tool(function):\n    function.invoke = lambda given: function(**given)\n"
    "    return function\n",
    "langgraph/graph.py": """\
        class StateGraph:
            def __init__(self, schema): self.nodes = {}
            def add_node(self, name, node): self.nodes[name] = node
            def add_conditional_edges(self, source, router, targets): self.router = router
            def invoke(self, state): return state | self.nodes[self.router(state)](state)
        """,
    "agents/__init__.py": "from types import SimpleNamespace as Agent\n",
    "agents/items.py": "class HandoffOutputItem:\n    def __init__(self, source_agent, target_agent): pass\n",
    "chat.py": """\
        import agents.items, shop
        def chat():
            agents.items.HandoffOutputItem(source_agent=shop.triage, target_agent=shop.billing)
            return shop.billing.name
        """,
    "sandbox.py": "def run(function, *arguments):\n    return function(*arguments)\n"
    "def fake_cancel():\n    __import__('shop').cancel = lambda order: f'cancelled {order}'\n",
}
SHOP = {
    "pyproject.toml": '[project]\nname = "shop"\n',
    "rates.txt": "5",
    "prices.py": "def fee():\n    return int(open('rates.txt').read())\n",
    "shop.py": """\
        from langchain_core.tools import tool

        from prices import fee


        @tool
        def refund(amount: int) -> str:
            if amount <= 0:
                raise ValueError("must be positive")
            if amount > 500:
                return "needs a manager"
            return f"refunded {amount - fee()}"


        @tool
        def lookup(order: str) -> dict:
            return {"order": order, "state": "shipped"}


        @tool
        def cancel(order: str) -> str:
            return f"cancelled {order}"
        """,
    "tests/test_shop.py": """\
        import pytest
        import sandbox

        import shop


        @pytest.mark.parametrize("amount", [pytest.param(10, id="a secret prompt")])
        def test_refund(amount):
            assert sandbox.run(shop.refund, amount) == "refunded 5"


        def test_zero():
            with pytest.raises(ValueError):
                sandbox.run(shop.refund, 0)


        def test_lookup():
            assert sandbox.run(shop.lookup, "a1") is not None
        """,
}
RAISE, MANAGER, REFUNDED, LOOKUP, CANCEL = 9, 11, 12, 16, 21


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    Repo(folder := tmp_path_factory.mktemp("libraries")).write(LIBRARIES)
    return folder


@pytest.fixture(autouse=True)
def environment(libraries, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(libraries))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONSAFEPATH", "")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    repo = Repo(tmp_path.resolve() / "shop")
    repo.write(SHOP)
    monkeypatch.chdir(repo.root)
    return repo


@pytest.fixture(scope="module")
def evidence():
    return {}


@pytest.fixture
def verified(shop, evidence):
    """The evidence comes from another folder, as it does from another CI job."""
    if not evidence:
        shop.ok("verify", *PYTEST)
        evidence[EVIDENCE] = (shop.root / EVIDENCE).read_bytes()
    shop.write(evidence | {".evalgap/.gitignore": "runs/\n"})
    return shop


def behaviors(repo, path="shop.py"):
    found = repo.json("scan", "--no-save")["behaviors"]
    return {each["line"]: each for each in found if each["path"] == path}


def observed(repo):
    return {it["eval"] for each in behaviors(repo).values() for it in each["evidence"] if it["observed"]}


def proofs(repo):
    evals = json.loads(repo.read(EVIDENCE))["runs"][0]["evals"]
    return {each["name"]: {exit[-1] for exit in each["exits"]} for each in evals if each["exits"]}


def test_an_unconfirmed_gap_names_the_command(shop):
    gaps = shop.json("scan", "--no-save")["unconfirmed"]
    assert gaps and all("run `evalgap verify`" in each["message"] for each in gaps)


def test_evidence_that_is_committed_is_not_used(verified):
    verified.commit()
    assert observed(verified) and verified.ok("findings")
    verified.git("add", "--force", EVIDENCE)
    assert not observed(verified)
    assert "git tracks" in verified.json("scan", "--no-save")["problems"][0]["message"]


@proves
def test_a_run_settles_every_doubt(verified):
    report, found = verified.json("scan", "--no-save"), behaviors(verified)
    assert report["unconfirmed"] == []
    assert {each["line"]: each["code"] for each in report["findings"]} == {
        MANAGER: "untested-branch",
        LOOKUP: "unchecked-result",
        CANCEL: "untested-unit",
    }
    assert found[RAISE]["status"] == found[REFUNDED]["status"] == "covered"
    assert "test_refund is proved to check it" in found[REFUNDED]["reason"]
    assert "proved not to check it" in found[LOOKUP]["reason"]
    assert "observed" in found[MANAGER]["reason"]
    assert not any(
        each in verified.read(EVIDENCE) for each in ("secret", "refunded", 'a1"', str(verified.root))
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "lapsed"),
    [
        ("shop.py", '"shipped"', '"lost"', {"test_lookup"}),
        ("shop.py", "cancelled", "gone", set()),
        ("shop.py", "    if amount <= 0:", "\n    # Never negative.\n    if amount <= 0:", set()),
        ("prices.py", "int(", "2 * int(", {"test_refund"}),
        ("rates.txt", "5", "6", {"test_refund"}),
        ("tests/test_shop.py", "refund, 0", "refund, -1", {"test_zero"}),
        ("tests/test_shop.py", "id=", "marks=(), id=", {"test_refund"}),
        ("tests/test_shop.py", "import shop", "import shop\nshop.fee = int", None),
        ("shop.py", "from prices import fee", "fee = int", None),
        ("conftest.py", "", "import os", None),
        ("uv.lock", "", "version = 1", None),
    ],
)
def test_an_observation_lapses_with_what_it_rests_on(verified, path, old, new, lapsed):
    everything = {"test_refund", "test_zero", "test_lookup"}
    workspace = Workspace(Disk(verified.root))
    workspace.analyse()
    verified.edit(path, old, new) if old else verified.write({path: new})
    assert observed(verified) == (set() if lapsed is None else everything - lapsed)
    workspace.refresh()
    assert workspace.analyse() == Workspace(Disk(verified.root)).analyse()


@proves
def test_a_second_run_is_of_what_an_edit_outdated(verified):
    verified.edit("tests/test_shop.py", "is not None", '["state"] == "shipped"')
    out = verified.ok("verify", "--disagreements", *PYTEST)
    assert "Observed 1 eval: 1 passed." in out and "Left out 2 evals" in out
    assert "shop.py:16: lookup is called\n  Read as unconfirmed" in out
    assert behaviors(verified)[LOOKUP]["status"] == behaviors(verified)[REFUNDED]["status"] == "covered"


def test_it_starts_from_the_cache_and_counts_what_a_scan_lists(shop, monkeypatch):
    shop.ok("feedback", f"shop.py:{CANCEL}", "suppressed")
    with monkeypatch.context() as patch:
        patch.setenv("EVALGAP_NO_CACHE", "1")
        out, stored = shop.ok("verify", "--observe-only", *PYTEST), shop.read(EVIDENCE)
    (shop.root / EVIDENCE).unlink()
    assert (shop.ok("verify", "--observe-only", *PYTEST), shop.read(EVIDENCE)) == (out, stored)
    summary = shop.json("scan")["summary"]
    assert (summary["open_findings"], summary["hidden_findings"]) == (1, 1)
    assert f" 1 finding, {summary['unconfirmed']} unconfirmed. By reading" in out


def test_only_evals_that_passed_show_absence(shop):
    shop.edit("tests/test_shop.py", '"refunded 5"', '"refunded 6"')
    assert "2 passed, 1 failed" in shop.ok("verify", "--observe-only", *PYTEST)
    found = behaviors(shop)
    assert found[MANAGER]["status"] == found[REFUNDED]["status"] == "unavailable"
    assert proofs(shop) == {"test_refund": {"failing"}, "test_zero": {"reached"}, "test_lookup": {"reached"}}


def test_a_reading_that_stands_says_that_its_eval_failed(shop):
    test = "import os, shop\ndef test_it():\n    assert os.environ['NO_SUCH_KEY']\n"
    shop.write({"tests/test_shop.py": test + "    assert shop.cancel('a') == 'cancelled a'\n"})
    shop.ok("verify", "--observe-only", *PYTEST)
    assert "checks what it does, but failed under `evalgap verify`" in behaviors(shop)[CANCEL]["reason"]


def test_an_eval_that_runs_code_unseen_shows_no_absence(shop):
    tests = """\
        import subprocess, sys

        def test_text():
            exec(open("shop.py").read(), {})

        def test_isolated():
            subprocess.run([sys.executable, "-I", "-c", "pass"])

        def test_plain():
            subprocess.run([sys.executable, "-c", "pass"])
        """
    shop.write({"tests/test_shop.py": tests})
    shop.ok("verify", "--observe-only", *PYTEST)
    evals = json.loads(shop.read(EVIDENCE))["runs"][0]["evals"]
    assert [each["name"] for each in evals if each["is_whole"]] == ["test_plain"] and len(evals) == 3


def test_threads_fixtures_and_processes_are_observed(shop):
    shop.write(
        {
            "serve.py": "import sys, shop\nfor line in sys.stdin: print(shop.refund(int(line)), flush=True)",
            "tests/test_shop.py": """\
                import asyncio, os, subprocess, sys
                import pytest
                import shop

                @pytest.fixture(scope="session")
                def server():
                    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
                    bare = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
                    bare["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[-1]
                    process = subprocess.Popen([sys.executable, "serve.py"], env=bare, **pipes)
                    yield lambda line: process.stdin.write(line) and process.stdout.readline()
                    process.kill()

                @pytest.fixture(scope="module")
                def order():
                    return shop.lookup("a1")

                def test_small(server, order): assert server(b"10\\n")
                def test_large(server, order): assert server(b"900\\n")
                def test_thread(): asyncio.run(asyncio.to_thread(shop.cancel, "a1"))
                """,
        }
    )
    shop.ok("verify", "--observe-only", *PYTEST)
    reached = {
        each["name"]: {(symbol, site) for _, symbol, site, *_ in each["exits"]}
        for each in json.loads(shop.read(EVIDENCE))["runs"][0]["evals"]
    }
    assert reached == {
        "test_small": {("refund", 4), ("lookup", 0)},
        "test_large": {("refund", 3), ("lookup", 0)},
        "test_thread": {("cancel", 0)},
    }


@proves
def test_a_script_is_an_eval(shop):
    shutil.rmtree(shop.root / "tests")
    shop.write(
        {"check.py": shop.read("shop.py") + "\nassert eval('refund(10)') == 'refunded 5'\ncancel('a')\n"}
    )
    (shop.root / "shop.py").unlink()
    shop.ok("verify", "--", sys.executable, "check.py")
    found = behaviors(shop, "check.py")
    assert "proved to check" in found[REFUNDED]["reason"] and "proved not" in found[CANCEL]["reason"]
    assert "Left out 1 eval" in shop.ok("verify", "--", sys.executable, "check.py")


ESCAPES = {
    "write": "open(MARK, 'a').write('x')",
    "database": "sqlite3.connect(MARK + '.db').execute('create table if not exists t (a)')",
    "system": "os.system('echo x >> ' + MARK)",
    "threads": "list(ThreadPoolExecutor(8).map(os.system, ['true'] * 8))",
    "fork": "os.wait() if os.fork() else os._exit(0)",
    "proxy": "socket.create_connection(('127.0.0.1', PORT)).close()",
    "native_system": "libc.system(b'echo x >> ' + MARK.encode())",
    "native_proxy": "libc.connect(libc.socket(2, 1, 0), pack('!BxH4B8x', 2, PORT, 127, 0, 0, 1), 16)",
}
INSIDE = {
    "temporary": "(tmp_path / 'a').write_text('x')",
    "own_server": "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
    "native_write": "libc.write(libc.open(MARK.encode(), os.O_WRONLY | os.O_APPEND), b'x', 1)",
}


@proves
def test_a_rerun_is_fenced(shop, tmp_path):
    deeds, mark = ESCAPES | INSIDE, tmp_path / "mark"
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        tools = (f"@tool\ndef {name}():\n    return 'done'\n" for name in deeds)
        tests = (
            f"def test_{name}(tmp_path):\n    {deed}\n    assert shop.{name}() == 'done'\n"
            for name, deed in deeds.items()
        )
        head = "import ctypes, os, socket, sqlite3, shop\nfrom struct import pack\nlibc = ctypes.CDLL(None)\n"
        head += "from concurrent.futures import ThreadPoolExecutor\n"
        head += f"MARK, PORT = {str(mark)!r}, {proxy.getsockname()[1]}\n"
        shop.write({"shop.py": "from langchain_core.tools import tool\n" + "".join(tools)})
        shop.write({"tests/test_shop.py": head + "".join(tests)})
        assert "Proves nothing, as it met the fence" in shop.ok("verify", *PYTEST)
        proxy.setblocking(False)
        for _ in range(2):
            proxy.accept()[0].close()
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert mark.read_text().count("x") == 4
    assert proofs(shop) == {f"test_{name}": {"fenced" if name in ESCAPES else "noticed"} for name in deeds}


@proves
def test_a_rerun_lets_nothing_through_and_trusts_no_flaky_eval(shop):
    """To get past a refusal is to meet the fence here."""
    shop.write(
        {
            "shop.py": """\
                import os
                from langchain_core.tools import tool

                @tool
                def review(amount: int) -> str:
                    return "blocked by policy" if amount > 500 else "fine"

                @tool
                def allowed() -> dict:
                    return {"blocked": True}

                @tool
                def cancel() -> str:
                    return "cancelled"

                def pay(amount):
                    if review(amount).startswith("blocked"):
                        return None
                    os.system("true") if amount > 500 else None
                """,
            "tests/test_shop.py": """\
                import os, pathlib, shop

                def test_application():
                    assert shop.pay(900) is shop.pay(5)

                def test_own_code():
                    if not shop.allowed()["blocked"]:
                        os.system("true")

                def test_flaky(tmp_path_factory):
                    shop.cancel()
                    with (tmp_path_factory.getbasetemp().parent / "runs").open("a") as runs:
                        runs.write("x")
                        assert runs.tell() % 2
                """,
        }
    )
    (shop.root.parent / "temporary").mkdir()
    shop.ok("verify", *PYTEST, f"--basetemp={shop.root.parent}/temporary/base")
    assert proofs(shop) == {
        "test_application": {"unclear"},
        "test_own_code": {"unclear"},
        "test_flaky": {"flaky"},
    }


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process can leave its group")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_an_interrupt_leaves_no_process_and_the_earlier_evidence(verified, tmp_path, number):
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(99)'], start_new_session=True"
    hang = f"subprocess.Popen({sleeper}); open('started', 'w'); time.sleep(99)"
    (scratch := tmp_path / "scratch").mkdir()
    before = verified.read(EVIDENCE)
    command = [*COMMAND, "verify", "--", sys.executable, "-c", f"import subprocess, sys, time; {hang}"]
    # A shell's background job ignores SIGINT, and hands that down.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.DEVNULL,
        preexec_fn=interruptible,
    ) as run:
        while not (verified.root / "started").exists():
            assert run.poll() is None
            time.sleep(0.02)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(number)
    assert run.returncode == (-number if number == signal.SIGKILL else 130) and len(children) == 3
    alive = psutil.wait_procs(children, timeout=10 if number == signal.SIGKILL else 0)[1]
    assert [each for each in alive if each.status() != "zombie"] == []
    assert verified.read(EVIDENCE) == before and not any(scratch.iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["--", "no-such-program"], "Cannot start no-such-program"),
        ([*PYTEST, "-k", "nothing"], "ran no test"),
        (["--", sys.executable, "-I", "-c", "pass"], "started no Python"),
        (["--", sys.executable, "-c", "pass"], "loaded no Python file"),
    ],
)
def test_a_command_that_runs_no_eval_is_an_error(shop, command, message):
    ran = shop.run("verify", *command)
    assert ran.code == 2 and message in ran.err and not (shop.root / ".evalgap").exists()


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "runs": [{"groups": 3}]}'])
def test_evidence_that_cannot_be_read_is_named_and_left_out(shop, text):
    shop.write({EVIDENCE: text})
    assert EVIDENCE in {each["path"] for each in shop.json("scan", "--no-save")["problems"]}
    assert not observed(shop)


@proves
def test_a_baseline_is_compared_like_with_like(verified):
    def gate():
        return verified.run("scan", "--baseline", "HEAD", "--fail-on", "low").code

    verified.commit()
    assert gate() == 0
    verified.edit("prices.py", "int(", "0 + int(")
    assert gate() == 0, "Evidence that lapses is no regression."
    verified.git("checkout", "prices.py")
    verified.edit("tests/test_shop.py", "def test_zero", "def _test_zero")
    assert gate() == 1
    verified.git("checkout", "tests")
    verified.edit("tests/test_shop.py", '== "refunded 5"', "is not None")
    verified.ok("verify", *PYTEST)
    assert gate() == 1, "Both sides have run, and the test is weaker."


@proves
def test_a_run_that_corrects_the_reading_is_no_regression(shop):
    shop.write(
        {"tests/test_shop.py": "import shop\ndef test_it():\n    assert shop.cancel('a') == 'cancelled a'\n"}
    )
    shop.write({"conftest.py": "import sandbox\nsandbox.fake_cancel()"})
    shop.commit()
    assert behaviors(shop)[CANCEL]["status"] == "covered"
    shop.edit("tests/test_shop.py", "'cancelled a'", "'cancelled a', 'why'")
    assert "Reading and running disagree on 1 behaviour" in shop.ok("verify", "--disagreements", *PYTEST)
    assert behaviors(shop)[CANCEL]["status"] == "potentially_uncovered"
    assert shop.run("scan", "--baseline", "HEAD", "--fail-on", "low").code == 0


@proves
def test_a_route_is_proved_by_the_step_that_it_leads_to(shop):
    shop.write(
        {
            "shop.py": """\
                from langgraph.graph import StateGraph

                def route(state):
                    return "billing" if state["owes"] else "chat"

                def billing(state):
                    return {"answer": "your bill"}

                def chat(state):
                    return {"answer": "hello"}

                graph = StateGraph(dict)
                graph.add_node("billing", billing)
                graph.add_node("chat", chat)
                graph.add_conditional_edges("__start__", route, ["billing", "chat"])
                """,
            "tests/test_shop.py": """\
                import sandbox, shop

                def test_billing():
                    assert sandbox.run(shop.graph.invoke, {"owes": True})["answer"] == "your bill"

                def test_presence():
                    assert sandbox.run(shop.graph.invoke, {"owes": False}).get("answer")
                """,
        }
    )
    shop.ok("verify", *PYTEST)
    assert proofs(shop) == {"test_billing": {"noticed"}, "test_presence": {"unclear"}}
    routes = [each for each in shop.json("scan")["behaviors"] if each["type"] == "route"]
    assert {each["description"].split()[2] for each in routes if each["status"] == "covered"} == {"billing"}


def test_an_installed_copy_is_observed_unless_it_differs(shop, tmp_path, libraries, monkeypatch):
    shop.write({"src/shop.py": shop.read("shop.py"), "src/prices.py": shop.read("prices.py")})
    for name in ("shop.py", "prices.py"):
        (shop.root / name).unlink()
    installed = shutil.copytree(shop.root / "src", tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [libraries, installed])))
    shop.ok("verify", "--observe-only", *PYTEST)
    assert behaviors(shop, "src/shop.py")[MANAGER]["status"] == "partially_covered"
    shop.edit("src/shop.py", "a manager", "approval")
    assert "ran in place of src/shop.py" in shop.ok("verify", "--observe-only", "--all", *PYTEST)
    assert behaviors(shop, "src/shop.py")[MANAGER]["status"] == "unavailable"


@pytest.mark.asyncio
async def test_with_evidence_a_scan_and_the_mcp_server_still_run_nothing(verified):
    """The evidence has lapsed, which is when running again would be tempting."""
    mark = verified.root.parent / "ran"
    verified.write({"prices.py": f"open({str(mark)!r}, 'w')\n" + verified.read("prices.py")})
    verified.commit()
    verified.ok("scan", "--baseline", "HEAD")
    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], cwd=verified.root)
    async with Client(server) as client:
        assert not any("verify" in each.name for each in (await client.list_tools()).tools)
        for tool in ("list_gaps", "rescan"):
            assert not (await client.call_tool(tool, {})).is_error
    assert not mark.exists()
    verified.ok("verify", "--observe-only", *PYTEST)
    assert mark.exists()


def test_a_declared_handoff_is_observed(shop):
    shop.write(
        {
            "shop.py": """\
                from agents import Agent

                billing, sales = Agent(name="billing"), Agent(name="sales")
                triage = Agent(name="triage", handoffs=[billing, sales])
                """,
            "tests/test_shop.py": """\
                import chat

                def test_it():
                    assert chat.chat() == "billing"
                """,
        }
    )
    shop.ok("verify", *PYTEST)
    report = shop.json("scan")
    assert [each["message"].count("sales") > 0 for each in report["findings"]] == [True]
    assert "test_it was observed to take it" in report["unconfirmed"][0]["message"]
