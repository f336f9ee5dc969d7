"""A gap in doubt keeps its finding's identity, and every interface shows it."""

import pytest
from mcp import Client, StdioServerParameters
from sample_repo import COMMAND, UNIT

DOUBT = {
    "tests/test_sandboxed.py": """\
        from vendor_testing import run_in_sandbox

        from shop.tools import delete_invoice


        def test_deletes():
            assert run_in_sandbox(delete_invoice, name="a") == "deleted a"
        """
}


def test_it_has_the_id_code_and_severity_of_its_finding(repo):
    certain = repo.finding("delete_invoice")
    repo.write(DOUBT)
    report = repo.json("scan", "--no-save")
    [gap] = report["unconfirmed"]
    assert [each["subject"] for each in report["findings"]] == ["refund"]
    for key in ("id", "code", "severity", "behavior_ids"):
        assert gap[key] == certain[key]
    assert certain["doubt"] is None and report["summary"]["unconfirmed"] == 1
    assert [(each["path"], each["line"]) for each in gap["doubt"]["problems"]] == [(*DOUBT, 7)]
    assert gap["message"].endswith(f"{gap['doubt']['reason']} {gap['doubt']['remedy']}")
    assert repo.json("findings", "--unconfirmed")["unconfirmed"] == [gap]
    assert [each["subject"] for each in repo.json("findings")["findings"]] == ["refund"]


def test_what_a_short_list_leaves_out_is_not_called_a_finding(repo):
    repo.write(DOUBT)
    repo.write({"shop/more.py": repo.read("shop/tools.py")})
    for form in ("text", "markdown"):
        assert "... and 3 more gaps." in repo.ok("scan", "--limit", "1", "--format", form)


def test_a_decision_carries_over_in_both_directions(repo):
    repo.write(DOUBT)
    repo.ok("feedback", UNIT, "not_relevant")
    report = repo.json("scan")
    assert report["unconfirmed"] == [] and report["hidden_findings"][0]["doubt"]

    (repo.root / next(iter(DOUBT))).unlink()
    report = repo.json("scan")
    assert [(each["subject"], each["doubt"]) for each in report["hidden_findings"]] == [
        ("delete_invoice", None)
    ]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_reports_name_the_doubt_and_what_would_settle_it(repo, format):
    repo.write(DOUBT)
    out = repo.ok("scan", "--no-save", "--format", format)
    assert "high, unconfirmed" in out and "run_in_sandbox" in out and "To settle it" in out


def test_the_terminal_only_counts_those_below_high(repo):
    repo.write(DOUBT)
    repo.rename("delete_invoice", "find_invoice")
    repo.edit("shop/tools.py", "os.remove(name)", "os.stat(name)")
    repo.edit("shop/tools.py", "Delete an", "Find an")
    out = repo.ok("scan", "--no-save")
    assert "1 unconfirmed" in out and "find_invoice" not in out
    assert "find_invoice" in repo.ok("findings", "--unconfirmed")


@pytest.mark.asyncio
async def test_a_coding_agent_hears_of_it(repo):
    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], cwd=repo.root)
    async with Client(server) as client:
        assert (await client.call_tool("list_gaps", {})).structured_content["unconfirmed"] == []
        repo.write(DOUBT)
        expected = repo.json("scan", "--no-save")["unconfirmed"]
        assert (await client.call_tool("list_gaps", {})).structured_content["unconfirmed"] == expected
        rescan = (await client.call_tool("rescan", {})).structured_content
        assert (rescan["resolved"], rescan["new_unconfirmed"]) == ([], expected)


def test_doctor_names_a_library_that_is_given_an_agent(repo):
    assert repo.json("doctor")["readiness"] == "ready"
    repo.edit("shop/agent.py", "clerk =", "import switchboard\n\nclerk =")
    repo.write({"shop/agent.py": repo.read("shop/agent.py") + "line = switchboard.connect(clerk)\n"})
    facts = repo.json("doctor")
    assert facts["unknown_libraries"] == {"switchboard": "shop/agent.py"}
    assert (facts["modelled_libraries"], facts["readiness"]) == (
        ["langchain", "langchain_core"],
        "partially_assessable",
    )
    assert "switchboard, given agent code in shop/agent.py" in repo.ok("doctor")


def test_doctor_tells_a_framework_from_its_neighbours_in_a_namespace(repo):
    repo.write({"shop/orders.py": "from google.cloud import firestore\nfrom livekit import api\n"})
    assert repo.json("doctor")["modelled_libraries"] == ["langchain", "langchain_core"]
    repo.write({"shop/voice.py": "from google import adk\nfrom livekit.agents import llm\n"})
    assert {"google.adk", "livekit.agents"} < set(repo.json("doctor")["modelled_libraries"])
