import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
from sample_repo import COMMAND, RAISE, TEST_OF_RAISE, UNIT


def places(findings):
    return [f"{each['path']}:{each['line']}" for each in findings]


def test_text_lists_the_worst_first_with_source_and_a_summary(repo):
    out = repo.ok("scan")
    assert 'raise ValueError("amount must be positive")' in out
    assert "def delete_invoice(name: str)" in out
    assert "1 eval," in out and "2 open findings" in out
    first, second = places(repo.json("scan")["findings"])
    assert out.index(first) < out.index(second)
    assert "\x1b" not in out


def test_text_counts_what_it_does_not_list(repo):
    out = repo.ok("scan", "--limit", "1")
    assert (RAISE in out) != (UNIT in out)
    assert "and 1 more finding" in out


def test_json_keeps_the_contract(repo):
    report = json.loads(repo.ok("scan", "--format", "json", "--no-save"))
    assert (report["schema_version"], report["complete"], report["problems"]) == (1, True, [])
    assert sorted(places(report["findings"])) == [RAISE, UNIT]
    behaviors = {each["id"]: each for each in report["behaviors"]}
    failure = behaviors[repo.finding("refund")["behavior_ids"][0]]
    assert (failure["type"], failure["line"], failure["end_line"]) == ("tool_failure", 10, 10)
    assert (failure["status"], failure["confidence"]) == ("partially_covered", "high")
    covered = next(b for b in behaviors.values() if b["subject"] == "refund" and b["status"] == "covered")
    assert {"eval": "test_refund", "path": "tests/test_tools.py"}.items() <= covered["evidence"][0].items()


@pytest.mark.parametrize(
    "command",
    ["scan --no-save", "doctor", "findings", "behaviors", "scopes", "metrics", f"explain {UNIT}", "review"],
)
def test_commands_that_only_look_write_nothing(repo, command):
    before = repo.snapshot()
    repo.ok(*command.split())
    assert repo.snapshot() == before
    assert not (repo.root / ".evalgap").exists()


def test_a_path_narrows_the_report_but_tests_elsewhere_still_count(repo):
    repo.write(TEST_OF_RAISE)
    assert repo.gaps("shop/tools.py") == ["delete_invoice"]
    assert repo.gaps("tests") == []
    assert "No agent behaviour is in tests" in repo.ok("scan", "tests")
    assert repo.gaps("--root", "shop") == ["delete_invoice", "refund"]


def test_a_scope_narrows_the_report_to_one_agent(repo):
    repo.edit("shop/agent.py", "clerk =", 'teller = create_agent("m", tools=[refund])\nclerk =')
    assert [each["selector"] for each in repo.json("scopes")["scopes"]] == [
        "shop/agent.py#teller",
        "shop/agent.py#clerk",
    ]
    assert repo.gaps("--scope", "teller") == repo.gaps("--scope", "shop/agent.py#teller") == ["refund"]
    assert repo.gaps("--scope", "clerk") == ["delete_invoice", "refund"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("scan nowhere", "nowhere: no such file"),
        ("doctor -r nowhere", "nowhere: no such file"),
        ("scan --root shop tests", "outside the root"),
        ("scan --scope nobody", "evalgap scopes"),
        ("scan --format xml", "invalid choice"),
        ("scan --exclude ../x", "outside the root"),
        ("scan -o nowhere/report.txt", "Cannot write"),
        ("explain zzzzzzzz", "No finding or behaviour"),
        ("explain a", "too short"),
        ("explain shop/tools.py:1", "no behaviour is there"),
        ("suggest shop/tools.py:11", "it is covered"),
        (f"feedback {RAISE} suppressed --feedback-reason other", "does not fit"),
        ("feedback shop/tools.py:11 suppressed", "it is covered"),
        ("import-skout", "no Skout Scan database"),
    ],
)
def test_mistakes_exit_2_and_name_the_cause(repo, command, complaint):
    ran = repo.run(*command.split())
    assert (ran.code, ran.out) == (2, "")
    assert complaint in ran.err


def test_nothing_understood_is_not_called_clean(repo):
    shutil.rmtree(repo.root / "shop")
    out = repo.ok("scan")
    assert "No agent code was recognised" in out and "0 open findings" not in out
    assert repo.json("doctor")["readiness"] == "inconclusive"
    assert repo.run("scan", "--fail-on", "low").code == 2
    assert not (repo.root / ".evalgap").exists()


def test_doctor_names_frameworks_evals_and_what_it_could_not_read(repo):
    assert repo.json("doctor")["readiness"] == "ready"
    repo.write({"tests/test_broken.py": "from shop.tools import refund\ndef test_x(:\n", "web/app.ts": ""})
    facts = repo.json("doctor", "--exclude", "docs/**")
    assert "LangChain" in facts["frameworks_detected"]
    assert facts["pytest_scenarios"] >= 1
    assert facts["cli_excludes"] == ["docs/**"]
    assert facts["unsupported_source_counts"] == {"TypeScript": 1}
    assert facts["readiness"] == "partially_assessable"
    assert "tests/test_broken.py:2" in repo.ok("doctor")


def test_doctor_does_not_call_a_notebook_of_evals_unread(repo):
    code = "from shop.tools import refund\nassert refund.invoke({'order_id': 'a', 'amount': 1}) == 'x'"
    for name, source in (("evals/check.ipynb", code), ("demo.ipynb", "print(1)")):
        repo.write({name: json.dumps({"cells": [{"cell_type": "code", "source": [source]}]}, indent=1)})
    facts = repo.json("doctor")
    assert facts["eval_counts"]["notebook"] == 1
    assert facts["unsupported_source_counts"] == {"Jupyter notebook": 1}


def test_explain_and_behaviors_name_the_evals(repo):
    assert "test_refund (tests/test_tools.py:4)" in repo.ok("explain", "shop/tools.py:11")
    assert "test_refund" in repo.ok("behaviors", "--status", "covered")
    finding = repo.finding("refund")
    assert repo.json("explain", RAISE) == repo.json("explain", finding["id"])
    assert finding["advice"] in repo.ok("explain", RAISE)


def test_the_id_that_is_printed_is_accepted(repo):
    short, _, place, *_ = repo.ok("findings").split()
    assert len(short) == 8
    assert place in repo.ok("explain", short)


def test_version(repo):
    assert repo.ok("--version") == f"{version('evalgap')}\n"


def test_a_closed_pipe_is_no_error_and_keeps_the_gates_verdict(repo):
    for arguments, code in (([], 0), (["--fail-on", "low"], 1)):
        reader, writer = os.pipe()
        os.close(reader)
        ran = subprocess.run([*COMMAND, "scan", *arguments], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (ran.returncode, ran.stderr) == (code, b"")


def test_scanned_code_that_shadows_our_imports_never_runs(repo):
    trap = f"open({str(repo.root / 'ran')!r}, 'w')"
    names = ("argparse", "json", "sqlite3", "evalgap", "pathspec", "pydantic", "multiprocessing", "conftest")
    repo.write({f"{name}.py": trap for name in names})
    ran = subprocess.run([*COMMAND, "scan", "--json"], capture_output=True, check=True)
    assert len(json.loads(ran.stdout)["findings"]) == 2
    assert not (repo.root / "ran").exists()


WATCHED = """
import os, sys
from evalgap_server.cli import main

def hook(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(("socket.", "subprocess.", "sqlite3.connect", "os.mkdir", "os.rename")):
        print("\\nDID", event, arguments[0], file=sys.stderr)

sys.addaudithook(hook)
main()
"""


def test_a_scan_opens_no_socket_and_writes_only_its_state(repo, cache_folder):
    ran = subprocess.run(
        [sys.executable, "-PBc", WATCHED, "scan"], capture_output=True, text=True, check=True
    )
    deeds = [
        line for line in ran.stderr.splitlines() if line.startswith("DID") and "connect/handle" not in line
    ]
    assert deeds and all(
        str(repo.root / ".evalgap") in each or str(cache_folder) in each for each in deeds
    ), deeds


def test_a_plain_scan_imports_no_heavy_library(repo):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "scan"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "evalgap.workspace" in imported
    assert not imported & {"pydantic", "rich", "libcst", "pygls", "yaml", "filelock", "mcp"}
