import pytest
from sample_repo import RAISE, TEST_OF_RAISE, TOOLS, UNIT

from evalgap.files import Disk
from evalgap.review import State
from evalgap.workspace import Workspace


def events(repo):
    return [each.event for each in State(repo.root).history.read().events]


def test_a_finding_is_resolved_reopened_and_no_longer_observed(repo):
    repo.ok("scan")
    repo.write(TEST_OF_RAISE)
    assert "1 resolved" in repo.run("scan").err
    assert repo.finding("refund")["resolved_by"].startswith("test_refund_rejects_zero")
    assert len(repo.json("findings")["findings"]) == 1

    (repo.root / "tests/test_limits.py").unlink()
    assert "1 reopened" in repo.run("scan").err
    assert [each["subject"] for each in repo.json("findings", "--state", "reopened")["findings"]] == [
        "refund"
    ]

    repo.write({"shop/tools.py": TOOLS[: TOOLS.rindex("@tool")]})
    repo.rename("delete_invoice, ", "")
    repo.rename(", delete_invoice", "")
    repo.ok("scan")
    assert repo.finding("delete_invoice")["state"] == "no_longer_observed"
    assert events(repo) == ["created", "created", "resolved", "reopened", "no_longer_observed"]


def test_a_finding_keeps_its_history_when_its_code_moves(repo):
    repo.ok("scan")
    first_seen = repo.finding("refund")["first_seen"]
    (repo.root / "shop/tools.py").rename(repo.root / "shop/actions.py")
    repo.rename("shop.tools", "shop.actions")
    repo.ok("scan")
    assert events(repo) == ["created", "created"]
    assert repo.finding("refund")["first_seen"] == first_seen


@pytest.mark.parametrize("narrowing", ["--exclude shop/**", "--exclude tests/**", "tests", "--scope clerk"])
def test_a_narrowed_scan_changes_no_state(repo, narrowing):
    repo.ok("scan")
    repo.write(TEST_OF_RAISE)
    repo.ok("scan")
    repo.ok("scan", *narrowing.split())
    assert events(repo) == ["created", "created", "resolved"]


@pytest.mark.parametrize("broken", ["shop/tools.py", "tests/test_limits.py"])
def test_a_doubtful_scan_changes_no_state(repo, broken):
    repo.ok("scan")
    repo.write(TEST_OF_RAISE)
    repo.ok("scan")
    repo.write({broken: b"\xff\xfe" + repo.read(broken).encode()})
    assert not repo.json("scan")["complete"]
    assert events(repo) == ["created", "created", "resolved"]


def test_an_editor_writes_only_once_there_is_state_and_something_changed(repo):
    state = State(repo.root)

    def save():
        state.record_save(Workspace(Disk(repo.root)).analyse())

    save()
    assert not state.exists
    repo.ok("scan")
    before = repo.snapshot()
    save()
    assert repo.snapshot() == before
    repo.write(TEST_OF_RAISE)
    save()
    assert events(repo)[-1] == "resolved"


def rates(repo):
    return {m["name"]: (m["numerator"], m["denominator"]) for m in repo.json("metrics")["summary"]["metrics"]}


def test_metrics(repo):
    assert {m["rate"] for m in repo.json("metrics")["summary"]["metrics"]} == {None}
    repo.ok("scan")
    repo.ok("feedback", RAISE, "add_eval")
    repo.ok("feedback", UNIT, "suppressed")
    assert rates(repo)["valid_gap_rate"] == (1, 1)
    assert rates(repo)["observed_resolution_rate"] == (0, 0)

    repo.ok("feedback", UNIT, "already_covered", "--feedback-reason", "alias_or_wrapper")
    resolved = repo.finding("refund")["id"]
    repo.write(TEST_OF_RAISE)
    repo.ok("scan")
    repo.ok("confirm-impact", resolved, "--note", "It caught a bug.")
    assert set(rates(repo).values()) == {(1, 2)}

    summary = repo.json("metrics")["summary"]
    assert (summary["finding_count"], summary["reviewed_finding_count"], summary["scan_count"]) == (2, 2, 2)
    assert {each["name"]: each["status"] for each in summary["criteria"]} == {
        "repositories_evaluated": "not_yet",
        "valid_high_confidence_findings": "not_yet",
        "confirmed_impact": "pass",
        "false_positive_rate": "not_yet",
        "repeat_scan_evidence": "pass",
        "resolution_impact_examples": "pass",
    }
    assert "alias_or_wrapper" in repo.ok("metrics", "--breakdown", "rejection_reason")
    assert "tool_failure" in repo.ok("metrics") and "tool_failure" not in repo.ok(
        "metrics", "--breakdown", "none"
    )
