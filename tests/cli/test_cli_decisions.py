import json
import shutil
from pathlib import Path

import pytest
from sample_repo import RAISE, TOOLS, UNIT, Repo

from evalgap_server.wording import short_id

BOTH = ["delete_invoice", "refund"]
GUARD = '    if amount <= 0:\n        raise ValueError("amount must be positive")\n'


@pytest.mark.parametrize("classification", ["already_covered", "not_relevant", "suppressed"])
def test_three_classifications_hide_a_finding_until_undone(repo, classification):
    repo.ok("feedback", RAISE, classification, "--reason", "see the runbook")
    assert repo.gaps() == ["delete_invoice"]
    assert repo.finding("refund")["decision"]["note"] == "see the runbook"
    repo.ok("feedback", RAISE, "undo")
    assert repo.gaps() == BOTH
    assert repo.finding("refund")["decision"] is None


@pytest.mark.parametrize("classification", ["add_eval", "valid_later"])
def test_two_classifications_keep_it(repo, classification):
    repo.ok("feedback", RAISE, "suppressed")
    repo.ok("feedback", RAISE, classification)
    assert repo.gaps() == BOTH
    assert [f["subject"] for f in repo.json("findings", "--classification", classification)["findings"]] == [
        "refund"
    ]
    assert [f["subject"] for f in repo.json("findings", "--classification", "none")["findings"]] == [
        "delete_invoice"
    ]


def test_a_decision_on_a_unit_holds_for_the_outcomes_that_it_had(repo):
    repo.ok("feedback", UNIT, "suppressed")
    test = "from shop.tools import delete_invoice\ndef test_it():\n"
    repo.write({"tests/test_more.py": test + "    assert delete_invoice.func('a') == 'deleted a'\n"})
    assert repo.gaps() == ["refund"]


def test_a_decision_on_a_unit_does_not_hold_for_a_later_outcome(repo):
    repo.ok("feedback", UNIT, "suppressed")
    repo.edit(
        "shop/tools.py",
        "    os.remove",
        '    if ".." in name:\n        raise KeyError("unsafe")\n    os.remove',
    )
    assert repo.gaps() == BOTH
    assert "Not part of the decision" in repo.finding("delete_invoice")["message"]


def test_one_outcome_of_an_untested_unit_can_be_decided(repo):
    assert "no decision to undo" in repo.ok("feedback", UNIT, "undo")
    assert "one outcome" in repo.ok("feedback", "shop/tools.py:18", "not_relevant")
    assert repo.gaps() == BOTH
    test = "from shop.tools import delete_invoice\ndef test_it():\n"
    repo.write({"tests/test_more.py": test + "    assert delete_invoice.func('a') == 'deleted a'\n"})
    assert repo.gaps() == ["refund"]


def move(repo):
    (repo.root / "shop/tools.py").rename(repo.root / "shop/actions.py")
    repo.rename("shop.tools", "shop.actions")


def rename_functions(repo):
    repo.rename("delete_invoice", "drop_invoice")
    repo.rename("refund.", "repay.")
    for old in ("def refund", "import refund", ", refund", "[refund"):
        repo.rename(old, old.replace("refund", "repay"))


def rename_parameters(repo):
    repo.rename("amount", "total")
    repo.rename("name", "title")


EDITS = {
    "reformatted": lambda repo: repo.write(
        {"shop/tools.py": "\n\n" + TOOLS.replace('"', "'").replace("<= 0", "<=0")}
    ),
    "moved": move,
    "functions renamed": rename_functions,
    "parameters renamed": rename_parameters,
    "reworded": lambda repo: repo.rename("must be positive", "has to be above zero"),
    "moved and renamed": lambda repo: (move(repo), rename_functions(repo)),
    "moved and parameters renamed": lambda repo: (move(repo), rename_parameters(repo)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_decisions_follow_the_code_with_no_history(repo, edit):
    repo.ok("feedback", RAISE, "not_relevant")
    repo.ok("feedback", UNIT, "suppressed")
    (repo.root / ".evalgap/history.db").unlink()
    EDITS[edit](repo)
    report = repo.json("scan")
    assert (len(report["findings"]), len(report["hidden_findings"])) == (0, 2)
    repo.ok("feedback", report["hidden_findings"][0]["id"], "undo")
    assert len(repo.gaps()) == 1


def test_a_deleted_tools_decision_does_not_pass_to_its_twin(repo):
    tool = TOOLS[TOOLS.rindex("@tool") :]
    twin = tool.replace("delete_invoice", "delete_receipt")
    repo.write({"shop/tools.py": TOOLS + twin, "shop/old.py": TOOLS[: TOOLS.index("@tool")] + tool})
    repo.ok("feedback", UNIT, "suppressed")
    repo.write({"shop/tools.py": TOOLS.replace(tool, twin)})
    assert repo.gaps() == ["delete_invoice", "delete_receipt", "refund"]


def test_an_unrelated_tool_in_its_place_is_no_rename(repo):
    tool = '@tool\ndef {}(name: str) -> str:\n    """Do it."""\n    return os.{}(name)\n'
    repo.write({"shop/tools.py": TOOLS + tool.format("setting", "getenv")})
    repo.ok("feedback", "shop/tools.py:22", "suppressed")
    repo.commit()
    repo.write({"shop/tools.py": TOOLS + tool.format("run_command", "system")})
    assert "run_command" in repo.gaps()
    assert repo.run("scan", "--baseline", "HEAD", "--fail-on", "high").code == 1
    repo.write({"shop/tools.py": TOOLS + tool.format("variable", "getenv")})
    assert repo.gaps() == BOTH


def test_a_deleted_outcomes_decision_does_not_pass_to_another(repo):
    sibling = '    if amount <= -9:\n        raise ValueError("amount is absurd")\n'
    repo.edit("shop/tools.py", GUARD, sibling + GUARD)
    repo.ok("feedback", RAISE, "suppressed")
    repo.edit("shop/tools.py", sibling, "")
    assert repo.gaps() == BOTH
    repo.ok("feedback", RAISE, "suppressed")
    repo.edit(
        "shop/tools.py", GUARD, '    if len(order_id) > 9:\n        raise ValueError("no such order")\n'
    )
    assert repo.gaps() == BOTH


def test_decisions_merge_without_conflict_and_the_latest_wins(repo):
    repo.commit()
    repo.git("switch", "--quiet", "--create", "side")
    repo.ok("feedback", RAISE, "valid_later")
    repo.ok("feedback", UNIT, "suppressed")
    repo.commit()
    repo.git("switch", "--quiet", "main")
    repo.ok("feedback", RAISE, "not_relevant")
    repo.commit()
    repo.git("merge", "--quiet", "--no-edit", "side")
    assert "history.db" not in repo.git("ls-files") and not repo.git("status", "--porcelain")
    clone = Repo(repo.root.parent / "clone")
    repo.git("clone", "--quiet", ".", clone.root)
    assert clone.gaps(clone.root) == []


def test_a_new_decision_beats_one_from_a_clock_that_ran_ahead(repo):
    repo.ok("feedback", RAISE, "suppressed")
    line = json.loads(repo.read(".evalgap/decisions.jsonl")) | {"at": "2999-01-01T00:00:00Z"}
    repo.write({".evalgap/decisions.jsonl": json.dumps(line)})
    repo.ok("feedback", RAISE, "undo")
    assert repo.gaps() == BOTH


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ('positive")', 'positive")  # evalgap: ignore the gateway checks it', ["delete_invoice"]),
        (
            "        raise V",
            "        # evalgap: ignore -- the gateway checks it\n        raise V",
            ["delete_invoice"],
        ),
        ("(name: str) -> str:", "(name: str) -> str:  # noqa  # evalgap: ignore: on its way out", ["refund"]),
        ("@tool\ndef delete", "# evalgap: ignore (on its way out)\n@tool\ndef delete", ["refund"]),
        ("float) -> str:", "float) -> str:  # evalgap: ignore covers its outcomes", ["delete_invoice"]),
        ('invoice")', 'invoice")  # evalgap: ignore only this outcome', BOTH),
        ('positive")', 'positive")  # evalgap: ignore', BOTH),
        ('positive")', 'positive # evalgap: ignore in a string")', BOTH),
    ],
)
def test_inline_ignores(repo, old, new, left):
    repo.edit("shop/tools.py", old, new)
    assert repo.gaps() == left


def test_an_ignore_says_what_it_lacks_and_how_to_undo_it(repo):
    repo.edit("shop/tools.py", 'positive")', 'positive")  # evalgap: ignore')
    assert "until a reason follows" in repo.ok("scan")
    repo.edit("shop/tools.py", "ignore", "ignore legacy")
    assert "Delete the comment" in repo.run("feedback", RAISE, "undo").err


def worst_first(repo):
    return [each["subject"] for each in repo.json("findings")["findings"]]


def test_review_takes_piped_keys_words_reasons_and_notes(repo):
    first, second = worst_first(repo)
    out = repo.ok("review", typed="what\nc see staging\n9\n2\nnot_relevant\nimplementation_detail\n")
    assert "Saved 2 decisions" in out and "def delete_invoice" in out
    assert repo.finding(first)["decision"] == {
        "classification": "already_covered",
        "reason": "fixture_indirection",
        "note": "see staging",
        "inline": False,
    }
    assert repo.finding(second)["decision"]["reason"] == "implementation_detail"
    assert "No finding awaits" in repo.ok("review")


def test_review_keeps_each_answer_when_it_is_cut_short(repo):
    _, second = worst_first(repo)
    assert "1 finding still undecided" in repo.ok("review", typed="s\n")
    assert repo.gaps() == [second]


def test_review_skips_and_undoes(repo):
    first, _ = worst_first(repo)
    repo.ok("review", typed="s\nu\nk\ns\n")
    assert repo.gaps() == [first]


def test_review_writes_the_suggested_eval(repo):
    assert "closes the finding" in repo.ok("review", typed="w\nw\n")
    assert repo.gaps() == []


def test_suggest_shows_an_eval_and_writes_it_in_the_files_own_encoding(repo):
    original = b"\xef\xbb\xbf" + repo.read("tests/test_tools.py").replace("\n", "\r\n").encode()
    repo.write({"tests/test_tools.py": original})
    assert "pytest.raises(ValueError" in repo.ok("suggest", RAISE)
    assert (repo.root / "tests/test_tools.py").read_bytes() == original
    assert "closes the finding" in repo.ok("suggest", RAISE, "--write")
    written = (repo.root / "tests/test_tools.py").read_bytes()
    assert written.count(b"\xef\xbb\xbf") == 1 and written.count(b"\n") == written.count(b"\r\n") > 6
    assert repo.gaps() == ["delete_invoice"]


def test_suggest_never_writes_through_a_link(repo, symlink):
    outside = repo.root.parent / "outside"
    shutil.move(repo.root / "tests", outside)
    symlink(repo.root / "tests", outside)
    before = sorted(outside.iterdir()), (outside / "test_tools.py").read_bytes()
    repo.run("suggest", UNIT, "--write")
    assert (sorted(outside.iterdir()), (outside / "test_tools.py").read_bytes()) == before


def test_a_place_names_the_finding_that_scan_printed_there(repo):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/langgraph_support", repo.root, dirs_exist_ok=True)
    findings = repo.json("scan")["findings"]
    assert any((each["path"], each["line"]) == ("support/tools.py", 32) for each in findings)
    for left, each in reversed(list(enumerate(findings))):
        assert short_id(each["id"]) in repo.ok("feedback", f"{each['path']}:{each['line']}", "suppressed")
        assert len(repo.gaps()) == left


def test_feedback_asks_which_of_two_findings_on_a_line_is_meant(repo):
    desk = "from agents import Agent\na, b = Agent(name='a'), Agent(name='b')\n"
    repo.write({"desk.py": desk + "desk = Agent(name='desk', handoffs=[a, b])\n"})
    refusal = repo.run("feedback", "desk.py:3", "suppressed")
    assert refusal.code == 2 and "2 findings are at" in refusal.err
    assert not repo.json("findings", "--classification", "suppressed")["findings"]
