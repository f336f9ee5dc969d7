import json
import pickle
import shutil

import pytest
from sample_repo import RAISE, TEST_OF_RAISE, TOOLS, UNIT

from evalgap.changes import Revision

pytestmark = pytest.mark.slow

GATE = ("scan", "--baseline", "HEAD", "--fail-on", "low")

NEW_TOOL = '''

@tool
def transfer_money(account: str, amount: int) -> str:
    """Pay money into an account."""
    if not account:
        raise ValueError("account is required")
    if amount > 1000:
        return "Error: over the daily limit"
    return f"sent {amount} to {account}"
'''


def baseline(repo):
    return repo.json("scan", "--baseline", "HEAD")["baseline"]


def test_the_story_of_a_pull_request(repo):
    repo.commit()
    assert repo.run("scan", "--no-save", "--fail-on", "low").code == 1
    assert repo.run(*GATE).code == 0

    repo.write({"shop/tools.py": TOOLS + NEW_TOOL})
    repo.edit("shop/agent.py", "delete_invoice", "delete_invoice, transfer_money")
    failed = repo.run(*GATE)
    assert failed.code == 1
    assert "`clerk`: gained tool `transfer_money`" in failed.out and "1 new gap" in failed.out
    assert "delete_invoice" not in failed.out

    repo.ok("suggest", repo.finding("transfer_money")["id"], "--write")
    assert repo.run(*GATE).code == 0

    repo.commit()
    repo.edit("tests/test_tools.py", '    assert result == "refunded 5.0 for a1"\n', "")
    failed = repo.run(*GATE)
    assert failed.code == 1
    assert "Regression: it was covered by test_refund" in failed.out

    repo.git("restore", ".")
    test = "from shop.tools import delete_invoice\ndef test_it():\n"
    repo.write({"tests/test_more.py": test + "    assert delete_invoice.func('a') == 'deleted a'\n"})
    passed = repo.run(*GATE)
    assert passed.code == 0 and "improved" in passed.out
    assert "delete_invoice" in repo.gaps()
    assert not (repo.root / ".evalgap").exists()


def test_the_gate_heeds_severity_decisions_and_ignores(repo):
    def gate(severity="low"):
        return repo.run("scan", "--fail-on", severity).code

    assert repo.finding("delete_invoice")["severity"] == "high"
    assert gate("high") == 1
    repo.ok("feedback", UNIT, "valid_later")
    repo.edit("shop/tools.py", 'positive")', 'positive")  # evalgap: ignore the gateway checks it')
    assert gate() == 1
    repo.ok("feedback", UNIT, "suppressed")
    assert gate() == 0
    tool = '@tool\ndef greet(name: str) -> str:\n    """Say hello."""\n    return f"hello {name}"\n'
    repo.write({"shop/tools.py": repo.read("shop/tools.py") + tool})
    assert (gate("low"), gate("medium")) == (1, 0)


def test_an_unreadable_file_stops_a_gate_from_passing(repo):
    repo.ok("feedback", RAISE, "suppressed")
    repo.ok("feedback", UNIT, "suppressed")
    repo.write({"shop/extra.py": "from langchain_core.tools import tool\n@tool\ndef broken(:\n"})
    ran = repo.run("scan", "--fail-on", "high", "--json")
    assert ran.code == 2 and "shop/extra.py:3" in ran.err
    assert json.loads(ran.out)["gate"]["result"] == "error"
    assert repo.run("scan").code == 0


def test_a_new_outcome_of_an_old_untested_tool_is_a_new_gap(repo):
    repo.commit()
    repo.edit(
        "shop/tools.py",
        "    os.remove",
        '    if ".." in name:\n        raise OSError("unsafe")\n    os.remove',
    )
    ran = repo.run(*GATE)
    assert ran.code == 1 and "New gap: raises OSError" in ran.out
    repo.ok("feedback", UNIT, "suppressed")
    assert repo.run(*GATE).code == 0


def test_a_deleted_test_is_a_regression(repo):
    repo.write(TEST_OF_RAISE)
    repo.commit()
    (repo.root / "tests/test_limits.py").unlink()
    (change,) = baseline(repo)["changes"]
    assert (change["delta"], change["before"], change["after"]) == (
        "regression",
        "covered",
        "partially_covered",
    )
    assert change["lost_evidence"][0]["eval"] == "test_refund_rejects_zero"
    assert repo.run(*GATE).code == 1
    assert repo.run(*GATE, "tests").code == 0


def test_moving_and_renaming_changes_nothing(repo):
    repo.commit()
    (repo.root / "shop/tools.py").rename(repo.root / "shop/actions.py")
    repo.rename("shop.tools", "shop.actions")
    repo.rename("amount", "total")
    repo.rename("clerk", "teller")
    assert (baseline(repo)["changes"], baseline(repo)["tool_changes"]) == ([], [])


def test_a_tool_that_an_agent_loses_is_named(repo):
    repo.commit()
    repo.edit("shop/agent.py", "[refund, ", "[")
    assert [(t["change"], t["agent"], t["tool"]) for t in baseline(repo)["tool_changes"]] == [
        ("removed", "clerk", "refund")
    ]


def test_mending_a_file_that_the_baseline_could_not_read_passes(repo):
    repo.write({"shop/tools.py": b"\xff" + TOOLS.encode()})
    repo.commit()
    repo.write({"shop/tools.py": TOOLS})
    assert "not comparable" in repo.ok(*GATE)


def test_the_baseline_runs_no_hook_or_filter_and_writes_nothing(repo):
    repo.write({".gitattributes": "*.py filter=trap diff=trap\n"})
    repo.commit()
    trap = f"touch '{repo.root / 'ran'}'"
    for key in ("filter.trap.smudge", "filter.trap.clean", "diff.trap.textconv", "core.fsmonitor"):
        repo.git("config", key, trap)
    repo.write({".git/hooks/post-checkout": f"#!/bin/sh\n{trap}\n"})
    (repo.root / ".git/hooks/post-checkout").chmod(0o755)
    before = repo.snapshot()
    repo.ok(*GATE)
    assert repo.snapshot() == before


def test_a_root_below_the_top_of_the_checkout(repo):
    repo.root = repo.root.parent
    repo.write({"shop/evalgap.toml": ""})
    repo.commit()
    repo.write({"shop/shop/tools.py": TOOLS + NEW_TOOL})
    ran = repo.run(*GATE, "--format", "github")
    assert ran.code == 1
    assert ran.out.count("::error") == ran.out.count("::error file=shop/shop/tools.py,line=24,") == 1


def test_a_revision_can_be_sent_to_a_worker_process(repo, symlink):
    repo.write({"d\u00e9j\u00e0 vu.py": "x = 1\n"})
    symlink(repo.root / "link.py", "shop/tools.py")
    repo.commit()
    with Revision(repo.root, "HEAD") as revision:
        assert revision.read("shop/tools.py") == TOOLS.encode()
        assert "link.py" not in dict(revision.entries(""))
        with pickle.loads(pickle.dumps(revision)) as copy:
            assert copy.read("d\u00e9j\u00e0 vu.py") == b"x = 1\n"


@pytest.mark.parametrize("name", ["nowhere", "--output=x", "HEAD:shop", "HEAD..HEAD", "^HEAD", ""])
def test_a_bad_revision(repo, name):
    repo.commit()
    ran = repo.run("scan", f"--baseline={name}")
    assert ran.code == 2 and "names no commit" in ran.err


def test_a_partial_clone_is_not_fetched_into(repo):
    repo.commit()
    repo.write({"shop/tools.py": TOOLS + NEW_TOOL})
    repo.commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    partial = repo.root.parent / "partial"
    repo.git("clone", "--quiet", "--filter=blob:none", repo.root.as_uri(), partial)
    before = repo.snapshot()
    ran = repo.run("scan", partial, "--baseline", "HEAD~1")
    assert ran.code == 2 and "lacks some files" in ran.err
    assert repo.snapshot() == before


def test_a_submodule_is_taken_as_unchanged(repo):
    repo.commit()
    repo.root = repo.root.parent
    repo.commit()
    assert "160000" in repo.git("ls-tree", "HEAD")
    assert repo.ok("scan", repo.root, *GATE[1:]).count("2 open findings") == 1


def test_a_shallow_clone_and_no_clone_at_all(repo, monkeypatch):
    repo.commit()
    repo.commit()
    shallow = repo.root.parent / "shallow"
    repo.git("clone", "--quiet", "--depth=1", repo.root.as_uri(), shallow)
    ran = repo.run("scan", shallow, "--baseline", "HEAD~1")
    assert ran.code == 2 and "shallow clone" in ran.err
    shutil.rmtree(shallow / ".git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repo.root.parent))
    assert "needs a git repository" in repo.run("scan", shallow, "--baseline", "HEAD").err


GUARDED = """\
from agents import Agent, GuardrailFunctionOutput, input_guardrail


@input_guardrail
def screen(context, agent, text):
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered="ignore" in text)


desk = Agent(name="desk", input_guardrails=[screen])
"""
NOTES = """\
import os

from langchain_core.tools import tool


@tool
def read_note(path: str) -> str:
    return open(path).read()
"""
HOSTED_EVAL = """\
from langsmith import evaluate

from shop.agent import clerk


def right_tools(outputs, reference_outputs):
    called = [call["name"] for message in outputs["messages"] for call in message.tool_calls]
    return called == reference_outputs["tools"]


def test_agent():
    evaluate(lambda inputs: clerk.invoke(inputs), data="support", evaluators=[right_tools])
"""
DECISIONS = ".evalgap/decisions.jsonl"


def remove_guardrail(repo):
    repo.write({"desk.py": GUARDED})
    repo.commit()
    repo.edit("desk.py", "[screen]", "[]")
    (found,) = (each for each in repo.json("scan", "--baseline", "HEAD")["findings"] if each["change"])
    return found


def run_a_shell(repo):
    repo.edit("notes.py", "    return", "    os.system(path)\n    return")


def forget_stakes(repo):
    """Leaves the decisions as they were stored before they held the stakes."""
    entry = json.loads(repo.read(DECISIONS))
    for target in entry["targets"]:
        del target["stakes"]
    repo.write({DECISIONS: json.dumps(entry) + "\n"})


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "markdown", "html"])
def test_a_removed_guardrail_is_a_finding_in_every_format(repo, form):
    found = remove_guardrail(repo)
    assert (found["code"], found["severity"], found["path"]) == ("removed-guardrail", "high", "desk.py")
    ran = repo.run(*GATE, "--format", form)
    assert ran.code == 1 and "lost its guardrail" in ran.out


def test_a_removed_guardrail_is_unwired_only_with_no_baseline(repo):
    remove_guardrail(repo)
    for options, is_listed in (((), True), (("--baseline", "HEAD"), False)):
        codes = [each["code"] for each in repo.json("scan", *options)["findings"]]
        assert ("unwired-guardrail" in codes) == is_listed


@pytest.mark.parametrize("options", [(), ("--baseline", "HEAD")])
def test_a_decision_accepts_a_removed_guardrail_once(repo, options):
    found = remove_guardrail(repo)
    assert "lost its guardrail" in repo.ok("explain", found["id"], "--baseline", "HEAD")
    repo.ok("feedback", found["id"][:8], "suppressed", "--note", "the gateway screens it", *options)
    passed = repo.ok(*GATE, "--format", "markdown")
    assert "`desk.py:9` desk is marked as suppressed (the gateway screens it)" in passed

    remove_guardrail(repo)
    assert repo.run(*GATE).code == 1


def test_a_decision_accepts_code_that_left_the_scope(repo):
    repo.commit()
    repo.write({"evalgap.toml": 'exclude = ["shop/tools.py"]\n'})
    news = [each for each in repo.json("scan", "--baseline", "HEAD")["findings"] if each["change"]]
    assert "left-scope" in {each["code"] for each in news}
    assert "shop/tools.py" in repo.run(*GATE, "--format", "html").out
    for each in news:
        repo.ok("feedback", each["id"], "not_relevant")
    assert repo.run(*GATE).code == 0


@pytest.mark.parametrize("stores_stakes", [True, False])
def test_a_decision_lapses_when_the_stakes_rise(repo, stores_stakes):
    repo.write({"notes.py": NOTES})
    repo.ok("feedback", "notes.py:7", "not_relevant")
    if not stores_stakes:
        forget_stakes(repo)
    repo.edit("notes.py", ".read()", ".read().strip()")
    assert "read_note" not in repo.gaps()
    run_a_shell(repo)
    assert "It was marked as not relevant" in repo.finding("read_note")["message"]
    assert "read_note" in repo.gaps()
    repo.ok("feedback", "notes.py:7", "suppressed")
    repo.edit("notes.py", ".strip()", "")
    assert "read_note" not in repo.gaps()


def test_a_decision_with_no_stakes_stored_holds_for_what_it_shows(repo):
    repo.ok("feedback", UNIT, "suppressed")
    forget_stakes(repo)
    repo.edit("shop/tools.py", "    os.remove(name)", "    os.remove(name.strip())")
    assert "delete_invoice" not in repo.gaps()


@pytest.mark.parametrize("options", [(), ("--baseline", "HEAD")])
def test_suggest_and_explain_find_what_only_a_comparison_gives(repo, options):
    code = "from agents import Agent\nagent = Agent(name='ops')\n"
    repo.write({"ops.py": code})
    repo.commit()
    repo.edit("ops.py", "name='ops'", "name='ops', instructions='Do as told.'")
    found = {each["code"]: each["id"] for each in repo.json("scan", "--baseline", "HEAD")["findings"]}
    assert "Add an eval that runs `ops`" in repo.run("suggest", found["unevaluated-change"], *options).out
    assert "unevaluated-change" in repo.run("explain", found["unevaluated-change"], *options).out


OPS = """
from agents import Agent, function_tool

@function_tool
def weather(city: str) -> str:
    "Tells the weather."
    return "sunny"

agent = Agent(name="ops", instructions="Be brief.", tools=[weather])
"""


@pytest.mark.parametrize("words", ["Be brief", "Tells the weather"])
def test_the_draft_for_an_unevaluated_change_closes_it(repo, words):
    def changes():
        found = repo.json("scan", "--baseline", "HEAD")
        gaps = [*found["findings"], *found["unconfirmed"]]
        return [each["id"] for each in gaps if each["code"] == "unevaluated-change"]

    repo.write({"ops.py": OPS})
    repo.commit()
    repo.edit("ops.py", words, f"{words} today")
    assert "That closes the finding" in repo.ok("suggest", *changes(), "--write")
    assert not changes()


def test_a_decision_that_was_taken_back_or_replaced_is_not_listed(repo):
    repo.write({"notes.py": NOTES})
    repo.commit()
    for classification in ("not_relevant", "undo", "valid_later", "suppressed"):
        repo.ok("feedback", "notes.py:7", classification)
    assert [each["decision"]["classification"] for each in baseline(repo)["new_decisions"]] == ["suppressed"]


def test_an_inline_ignore_is_listed_once_and_lapses_against_a_baseline(repo):
    repo.write({"notes.py": NOTES})
    repo.commit()
    repo.edit("notes.py", "@tool", "# evalgap: ignore it only reads\n@tool")
    (listed,) = baseline(repo)["new_decisions"]
    assert (listed["subject"], listed["line"], listed["decision"]["inline"]) == ("read_note", 6, True)
    repo.commit()
    assert baseline(repo)["new_decisions"] == []
    run_a_shell(repo)
    ran = repo.run(*GATE)
    assert ran.code == 1 and "give the comment a new reason" in ran.out
    repo.edit("notes.py", "it only reads", "it runs in a sandbox")
    assert "ignored by a comment (it runs in a sandbox)" in repo.ok(*GATE)


def test_unconfirmed_gaps_at_the_gate(repo):
    def unconfirmed_tool(name):
        tool = f'@tool\ndef {name}(name: str) -> str:\n    return f"hello {{name}}"\n'
        repo.write({"shop/tools.py": repo.read("shop/tools.py") + tool})
        repo.edit("shop/agent.py", "delete_invoice", f"{name}, delete_invoice")

    repo.write({"evals/test_hosted.py": HOSTED_EVAL})
    ran = repo.run("scan", "--no-save", "--fail-on", "high")
    assert ran.code == 1 and "unconfirmed gap" in ran.out and "To settle it" in ran.out
    repo.commit()
    assert repo.run(*GATE).code == 0

    unconfirmed_tool("greet")
    ran = repo.run(*GATE)
    assert ran.code == 1 and "0 new or regressed findings and 1 unconfirmed gap" in ran.out
    assert repo.run(*GATE[:-1], "medium").code == 0


def test_no_command_is_offered_that_lacks_the_baseline_of_its_finding(repo):
    repo.commit()
    repo.edit("tests/test_tools.py", "def test_refund", "import os, pytest\n@SKIP\ndef test_refund")
    repo.edit("tests/test_tools.py", "SKIP", 'pytest.mark.skipif(not os.getenv("KEY"), reason="paid")')
    out = repo.ok("scan", "--baseline", "HEAD")
    assert "lost-coverage" in out and "evalgap review" not in out
    page = repo.ok("scan", "--baseline", "HEAD", "--format", "html")
    lost = next(each for each in repo.json("scan", "--baseline", "HEAD")["findings"] if each["change"])
    assert f"evalgap feedback {lost['id'][:8]} valid_later --baseline" in page


def test_a_test_that_now_needs_a_key_is_a_regression_that_a_decision_accepts(repo):
    repo.commit()
    mark = '@pytest.mark.skipif(not os.getenv("SHOP_KEY"), reason="paid")\n'
    repo.edit("tests/test_tools.py", "def test_refund", f"import os, pytest\n{mark}def test_refund")
    gate = ("scan", "--baseline", "HEAD", "--fail-on", "low")
    ran = repo.run(*gate, "--json")
    assert ran.code == 1
    for each in json.loads(ran.out)["findings"]:
        if each["code"] == "lost-coverage":
            repo.ok("feedback", each["id"], "suppressed", "--note", "it runs nightly")
    repo.ok(*gate)
