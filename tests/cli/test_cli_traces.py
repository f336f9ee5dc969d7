"""`evalgap import-traces`, and what the other commands make of it."""

import base64
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest

from evalgap.usage import USAGE_PATH, store

sys.path.append(str(Path(__file__).parents[1] / "usage"))
from spans import genai, langfuse, langsmith, lines, openai_agents, otlp

SECRET = "CANARY of a customer"
REFUSED = "ValueError: amount must be positive"


def refunds(paid, refused, made=genai):
    good = [
        made("refund", {"order_id": SECRET, "amount": 5}, f"refunded 5 for {SECRET}") for _ in range(paid)
    ]
    return good + [
        made("refund", {"order_id": SECRET, "amount": -7.25}, error=REFUSED) for _ in range(refused)
    ]


def deletions(number):
    return [genai("delete_invoice", {"name": SECRET}, f"deleted {SECRET}") for _ in range(number)]


def export(repo, name, *records):
    (path := repo.root.parent / name).write_text(lines(*records))
    return path


def usage(repo):
    behaviors = repo.json("scan", "--no-save")["behaviors"]
    return {each["line"]: each["usage"]["calls"] for each in behaviors if "usage" in each}


def test_findings_are_ordered_by_use_and_say_so(repo):
    assert [each["subject"] for each in repo.json("scan")["findings"]] == ["delete_invoice", "refund"]
    repo.ok("import-traces", export(repo, "t.jsonl", otlp(*refunds(2369, 31), *deletions(1))))
    report = repo.json("scan")
    assert [each["subject"] for each in report["findings"]] == ["refund", "delete_invoice"]
    assert report["findings"][1]["message"].endswith("It was called once in the imported traces.")
    assert usage(repo) == {7: 2400, 10: 31, 11: 2369, 15: 1, 20: 1}
    jsonschema.validate(
        report, json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())
    )
    for format in ("text", "json", "sarif", "github", "markdown", "html"):
        assert "happened 31 times in 2,400 calls" in repo.ok("scan", "--format", format).replace("%2C", ",")
    assert "happened 2,369 times in 2,400 calls" in repo.ok("explain", "shop/tools.py:11")


def test_use_never_outranks_severity(repo):
    repo.write({"shop/info.py": "from langchain_core.tools import tool\n@tool\ndef hours():\n    return 9\n"})
    repo.ok("import-traces", export(repo, "t.jsonl", *(genai("hours") for _ in range(50))))
    assert repo.json("scan")["findings"][-1]["subject"] == "hours"


@pytest.mark.parametrize("made", [lambda *a, **k: otlp(genai(*a, **k)), langsmith, langfuse, openai_agents])
def test_a_trace_covers_nothing_even_among_the_evals(repo, made):
    def verdicts():
        report = repo.json("scan", "--no-save")
        gaps = sorted((each["id"], each["severity"]) for each in report["findings"])
        return gaps, [(each["id"], each["status"], each["confidence"]) for each in report["behaviors"]]

    before = verdicts()
    calls = [*refunds(2, 2, made), made("delete_invoice", {"name": "a"}, "deleted a")]
    repo.write({"evals/traces.jsonl": lines(*calls)})
    repo.ok("import-traces", "evals/traces.jsonl")
    assert usage(repo)[10] == 2
    assert verdicts() == before
    assert repo.run("scan", "--fail-on", "high").code == 1


def test_a_call_counts_once(repo):
    calls = refunds(6, 0)
    first = export(repo, "monday.jsonl", *calls[:3])
    assert "3 new calls" in repo.ok("import-traces", first, first)
    assert "0 new calls" in repo.ok("import-traces", first, shutil.copy(first, first.with_name("copy.json")))
    assert "1 new call." in repo.ok("import-traces", export(repo, "monday.jsonl", *calls[:4]))
    as_protobuf_prints = [
        each | {key: base64.b64encode(bytes.fromhex(each[key])).decode() for key in ("traceId", "spanId")}
        for each in calls[2:5]
    ]
    assert "1 new call." in repo.ok("import-traces", export(repo, "week.jsonl", otlp(*as_protobuf_prints)))
    assert "1 new call." in repo.ok("import-traces", export(repo, "monday.jsonl", calls[5]))
    assert usage(repo) == {7: 6, 11: 6}


def test_it_says_when_no_content_was_recorded(repo):
    failed = genai("refund", error="Exception: ")
    assert "Does your tracer record" in repo.ok("import-traces", export(repo, "a.jsonl", failed))
    assert "Does your tracer record" not in repo.ok("import-traces", export(repo, "b.jsonl", *refunds(1, 0)))


def test_calls_with_no_id_count_once_too(repo):
    alike = [{"run_type": "tool", "name": "refund"}] * 3
    repo.ok("import-traces", export(repo, "a.jsonl", *alike), export(repo, "b.jsonl", *alike, alike[0]))
    assert usage(repo)[7] == 4


def test_forgetting(repo):
    calls = refunds(4, 0)
    first, second = export(repo, "a.jsonl", *calls[:3]), export(repo, "b.jsonl", *calls[2:])
    repo.ok("import-traces", first, second)
    assert str(first) in repo.ok("import-traces")
    first.unlink()
    assert "Forgot 2 calls." in repo.ok("import-traces", "--forget", first)
    assert usage(repo) == {7: 2, 11: 2}
    assert "was not imported" in repo.run("import-traces", "--forget", first).err
    assert "Forgot 2 calls." in repo.ok("import-traces", "--forget")
    assert usage(repo) == {} and not (repo.root / USAGE_PATH).exists()


def test_tools_that_the_code_lacks_are_listed_until_it_has_them(repo):
    path = export(repo, "t.jsonl", genai("hours"), genai("hours"), genai("(merged tools)"), genai(SECRET))
    assert "2      hours" in repo.ok("import-traces", path)
    assert repo.json("import-traces")["unknown_tools"] == [
        {"name": "hours", "calls": 2},
        {"name": None, "calls": 1},
    ]
    repo.write({"shop/info.py": "from langchain_core.tools import tool\n@tool\ndef hours():\n    return 9\n"})
    assert usage(repo) == {3: 2}
    assert "hours" not in str(repo.json("import-traces")["unknown_tools"])


def test_counts_follow_edits(repo):
    path = export(repo, "t.jsonl", *refunds(3, 2), *deletions(1))
    repo.ok("import-traces", path)
    repo.rename("delete_invoice", "drop_invoice")
    repo.rename("amount must be positive", "too small")
    repo.rename("shop.tools", "shop.money")
    (repo.root / "shop/tools.py").rename(repo.root / "shop/money.py")
    assert usage(repo) == {7: 5, 10: 2, 11: 3, 15: 1, 20: 1}
    repo.edit(
        "shop/money.py",
        'if amount <= 0:\n        raise ValueError("too small")',
        "if frozen():\n        return 0",
    )
    assert 10 not in usage(repo) and usage(repo)[7] == 5
    repo.write({"shop/money.py": repo.read("shop/money.py").rpartition("@tool")[0], "shop/agent.py": ""})
    assert repo.json("import-traces")["unknown_tools"] == [{"name": "delete_invoice", "calls": 1}]


def test_nothing_that_a_user_wrote_is_stored_or_printed(repo):
    path = export(repo, "t.jsonl", *refunds(1, 1), *refunds(1, 1, langsmith), *deletions(1), genai(SECRET))
    path.write_text(f'{path.read_text()}{{"input": "{SECRET}", oops\n')
    repo.commit()
    printed = [repo.run("import-traces", path), repo.run("scan", "--json")]
    assert "t.jsonl:7: This is not valid JSON" in printed[0].err
    stored = b"".join(data for file, data in repo.snapshot().items() if file != path)
    assert b"CANARY" not in stored and b"7.25" not in stored and "CANARY" not in str(printed)
    assert "usage" not in repo.git("status", "--porcelain", "--untracked-files=all")


@pytest.mark.parametrize(
    "data", [b"", b"name,input\nrefund,5\n", b"\n\x8a\x01\x12\x00PAR1", b'{"cases": []}']
)
def test_a_file_with_no_span_is_an_error_and_changes_nothing(repo, data):
    repo.ok("import-traces", export(repo, "t.jsonl", *refunds(1, 0)))
    (other := repo.root.parent / "other").write_bytes(data)
    before = repo.snapshot()
    ran = repo.run("import-traces", other)
    assert (ran.code, repo.snapshot()) == (2, before) and "holds no span" in ran.err
    assert "no such file" in repo.run("import-traces", "missing.json").err


def test_an_interrupted_import_changes_nothing(repo, monkeypatch):
    repo.ok("import-traces", export(repo, "t.jsonl", *refunds(1, 0)))
    more = export(repo, "u.jsonl", *refunds(5, 0))
    before = repo.snapshot()

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(store.Store, "recount", interrupt)
    assert repo.run("import-traces", more).code == 130
    repo.ok("scan", "--no-save")
    assert repo.snapshot() == before


@pytest.mark.parametrize("fault", ["damaged", "newer", "link"])
def test_a_store_that_cannot_be_read_costs_only_the_counts(repo, fault, symlink):
    path, stored = export(repo, "t.jsonl", *refunds(1, 0)), repo.root / USAGE_PATH
    repo.ok("import-traces", path)
    if fault == "damaged":
        stored.write_text("no database" * 50)
    elif fault == "link":
        symlink(stored, stored.rename(repo.root.parent / "elsewhere.db"))
    else:
        with closing(sqlite3.connect(stored)) as db:
            db.execute("PRAGMA user_version = 2")
    before, scan = stored.read_bytes(), repo.run("scan", "--fail-on", "high")
    assert scan.code == 1 and fault in scan.out and "`refund`" in scan.out
    assert repo.run("import-traces", path).code == 2 and stored.read_bytes() == before
    if fault != "link":
        repo.ok("import-traces", "--forget")
        repo.ok("import-traces", path)


SCREEN = """\
    from langchain_core.tools import tool


    @tool
    def screen(note: str, author: str, account: int, amount: float) -> str:
        "Screen a request."
        if "lawyer" in note and amount > 500:
            return "held"
        return "passed"
"""


def test_a_draft_takes_only_what_its_condition_needs(repo):
    repo.write({"shop/screen.py": SCREEN})
    given = {"note": "my \"lawyer\"\n''' CANARY", "author": "Ada Secret", "account": 424242, "amount": 912.5}
    path = export(repo, "t.jsonl", *refunds(1, 0), genai("screen", given, "held"))
    repo.ok("import-traces", path)
    plain, asked = (repo.ok("suggest", "shop/screen.py:8", *flag) for flag in ([], ["--real-text"]))
    assert "912.5" in plain and "CANARY" not in plain
    assert "912.5" in asked and "CANARY" in asked
    assert "Secret" not in plain + asked and "424242" not in plain + asked
    assert repo.run("suggest", "shop/tools.py:18", "--real-text").code == 2
    path.write_text("")
    assert "912.5" not in repo.ok("suggest", "shop/screen.py:8")
    repo.ok("import-traces", export(repo, "t.jsonl", genai("screen", given, "held")))
    assert "closes the finding" in repo.ok("suggest", "shop/screen.py:8", "--real-text", "--write")
    holders = [file.name for file, data in repo.snapshot().items() if b"CANARY" in data]
    assert sorted(holders) == ["t.jsonl", "test_screen.py"]


@pytest.mark.asyncio
async def test_coding_agents_get_the_counts(repo):
    from mcp import Client

    from evalgap_server.mcp.server import create_server

    repo.ok("import-traces", export(repo, "t.jsonl", *refunds(1, 2)))
    async with Client(create_server(repo.root)) as client:
        [first, _] = (await client.call_tool("list_gaps", {})).structured_content["gaps"]
        explained = (await client.call_tool("explain_gap", {"gap": first["id"]})).structured_content
    assert first["message"].endswith("It happened 2 times in 3 calls.")
    assert explained["behavior"]["usage"] == {"calls": 2}
