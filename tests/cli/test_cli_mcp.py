import subprocess

import pytest
from mcp import Client, StdioServerParameters
from sample_repo import COMMAND, RAISE


@pytest.mark.asyncio
async def test_an_agent_closes_a_gap_through_a_real_client(repo):
    as_on_windows = repo.read("tests/test_tools.py").replace("\n", "\r\n").rstrip().encode("utf-8-sig")
    repo.write({"tests/test_tools.py": as_on_windows})
    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], cwd=repo.root)
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.structured_content

        tools = (await client.list_tools()).tools
        assert {each.name for each in tools} == {
            "list_gaps",
            "explain_gap",
            "suggest_eval",
            "rescan",
            "what_changed",
        }

        listed = await call("list_gaps")
        assert listed["gaps"] == repo.json("scan", "--no-save")["findings"]
        assert (await call("list_gaps", path="tests"))["gaps"] == []
        gap = next(each["id"] for each in listed["gaps"] if each["subject"] == "refund")

        explanation = await call("explain_gap", gap=RAISE)
        assert explanation["finding"]["id"] == gap and "must be positive" in explanation["source"]

        best = (await call("suggest_eval", gap=gap))["suggestions"][0]
        subprocess.run(["git", "apply"], input=best["diff"].encode(), check=True)
        rescan = await call("rescan")
        assert (rescan["resolved"], rescan["new_gaps"], rescan["summary"]["open_findings"]) == ([gap], [], 1)

        repo.commit()
        repo.edit(
            "shop/tools.py", "order_id: str, amount: float", "order_id: str, amount: float, note: str = ''"
        )
        changed = await call("what_changed")
        assert [(each["name"], each["aspect"]) for each in changed["agent_changes"]] == [
            ("refund", "arguments")
        ]
        assert [each["code"] for each in changed["unverified"]] == ["unevaluated-change"]
        assert "tests/test_tools.py::test_refund" in changed["pytest_ids"]
        gap = changed["unverified"][0]["id"]
        assert (await call("explain_gap", gap=gap))["finding"]["id"] == gap
        assert "must call `refund`" in (await call("suggest_eval", gap=gap))["advice"]

        for tool, arguments, cause in (
            ("what_changed", {"baseline": "--nothing"}, "names no commit"),
            ("explain_gap", {"gap": "zzzzzzzz"}, "No finding"),
            ("list_gaps", {"path": ".."}, "no such file"),
        ):
            refusal = await client.call_tool(tool, arguments)
            assert refusal.is_error and cause in refusal.content[0].text
    assert not (repo.root / ".evalgap").exists()
