import json
import pickle
import shutil

import pytest
from sample_repo import RAISE, TEST_OF_RAISE, TOOLS, UNIT

from evalgap.changes import Revision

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
    assert "clerk gained transfer_money" in failed.out and "1 new gap" in failed.out
    assert "delete_invoice" not in failed.out

    repo.ok("suggest", repo.finding("transfer_money")["id"], "--write")
    assert repo.run(*GATE).code == 0

    repo.commit()
    repo.edit("tests/test_tools.py", '    assert result == "refunded 5 for a1"\n', "")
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


def test_a_revision_can_be_sent_to_a_worker_process(repo):
    repo.write({"d\u00e9j\u00e0 vu.py": "x = 1\n"})
    (repo.root / "link.py").symlink_to("shop/tools.py")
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
