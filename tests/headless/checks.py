"""Needs what `tests/headless/run` installs, so a plain `pytest` does not collect it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from sample_repo import FILES, RAISE, TOOLS, UNIT, Repo

PROJECT = Path(__file__).parents[2]
CACHE = Path(os.environ["EVALGAP_HEADLESS"])
PROGRAMS = CACHE / "tools/bin"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = Repo(tmp_path.resolve() / "shop")
    repo.write(FILES)
    monkeypatch.chdir(repo.root)
    return repo


def run(program, *arguments, **options):
    return subprocess.run([PROGRAMS / program, *arguments], capture_output=True, text=True, **options)


def succeed(program, *arguments, **options):
    ran = run(program, *arguments, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_sarif_is_valid(repo):
    repo.commit()
    repo.ok("feedback", UNIT, "suppressed")
    repo.write({"d\u00e9j\u00e0 vu.py": b"\xff"})
    log = json.loads(repo.ok("scan", "--format", "sarif", "--baseline", "HEAD"))
    assert log["runs"][0]["invocations"][0]["toolExecutionNotifications"] and log["runs"][0]["results"]
    schema = (CACHE / "tools/package/lib/schemas/sarif-2.1.0-rtm.5.json").read_bytes()
    jsonschema.validate(log, json.loads(schema))


def test_the_documented_workflow_passes_actionlint_and_its_commands_work(repo):
    workflow = re.search(r"```yaml\n(name: .*?)```", (PROJECT / "docs/ci.md").read_text(), re.DOTALL)[1]
    succeed("actionlint", "-", input=workflow)
    repo.commit()
    (repo.root / "tests/test_tools.py").unlink()
    repo.commit()
    environment = os.environ | {"GITHUB_STEP_SUMMARY": "summary.md"}
    steps = re.findall(r"run: (evalgap .*)", workflow)
    assert [subprocess.run(step, shell=True, env=environment).returncode for step in steps] == [0, 1]
    assert "Regression" in repo.read("summary.md")


def test_the_pre_commit_hook(repo, tmp_path):
    hooks = Repo(tmp_path / "evalgap")
    for name in ("analysis", "server"):
        shutil.copytree(PROJECT / name, hooks.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(PROJECT / name, hooks.root)
    hooks.commit()
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")}
    repo.commit()
    assert "Passed" in succeed("pre-commit", "try-repo", hooks.root, env=environment)
    repo.git("rm", "tests/test_tools.py")
    ran = run("pre-commit", "try-repo", hooks.root, env=environment)
    assert ran.returncode == 1 and "Regression" in ran.stdout


def test_importing_skout_scans_decisions_on_crewai_tools(repo):
    shutil.rmtree(repo.root / "shop")
    shutil.copytree(PROJECT / "fixtures/crewai_travel/travel", repo.root / "travel")
    succeed("skout", "scan", ".")
    succeed("skout", "review", input="suppressed\n" * 50)
    imported = repo.json("import-skout")
    types = {each["id"]: each["type"] for each in repo.json("behaviors")["behaviors"]}
    tools = [each for each in imported["decisions"] if each["type"] == "tool_invocation"]
    assert "BookFlight" in {each["subject"] for each in tools}
    assert {types.get(each["behavior_id"]) for each in tools} == {"tool_invocation"}


def test_importing_a_database_that_skout_scan_wrote(repo):
    repo.write({"shop/tools.py": TOOLS + '\n\n@tool\ndef retired() -> int:\n    """Old."""\n    return 1\n'})
    (repo.root / "tests/test_tools.py").unlink()
    succeed("skout", "scan", ".")
    listed = json.loads(succeed("skout", "metrics", "--json"))["findings"]
    ids = {}
    for each in listed:
        ids.setdefault(each["behavior_type"], []).append(each["finding_id"])
    for finding in ids["tool_invocation"]:
        succeed("skout", "feedback", finding, "valid_later")
        succeed("skout", "feedback", finding, "suppressed", "--reason", "legacy")
    for finding in ids["tool_failure"]:
        succeed("skout", "feedback", finding, "not_relevant", "--feedback-reason", "implementation_detail")
    succeed("skout", "confirm-impact", ids["tool_failure"][0])
    database = (repo.root / ".agentguard/agentguard.db").read_bytes()

    repo.write(
        {**FILES, "shop/tools.py": TOOLS.replace('"amount must be positive"', "'amount must be positive'")}
    )
    out = repo.ok("import-skout")
    assert "Imported 4 decisions" in out and re.search(r"no match: shop/tools.py +retired", out)
    assert repo.gaps() == []
    assert repo.finding("refund")["decision"]["reason"] == "implementation_detail"
    assert repo.finding("delete_invoice")["decision"]["note"] == "legacy"
    assert sum(each["confirmed_impact"] for each in repo.json("metrics")["findings"]) == 1

    repo.ok("feedback", RAISE, "undo")
    assert "Imported 0 decisions" in repo.ok("import-skout")
    assert repo.gaps() == ["refund"]
    assert (repo.root / ".agentguard/agentguard.db").read_bytes() == database

    ours = repo.json("doctor"), repo.json("metrics")
    theirs = [json.loads(succeed("skout", command, "--json")) for command in ("doctor", "metrics")]
    assert theirs[0].keys() <= ours[0].keys()
    assert theirs[1]["findings"][0].keys() <= ours[1]["findings"][0].keys()
    for part in ("metrics", "breakdowns", "criteria"):
        assert theirs[1]["summary"][part][0].keys() == ours[1]["summary"][part][0].keys()
    for part in ("metrics", "criteria"):
        names = [{each["name"] for each in side[1]["summary"][part]} for side in (theirs, ours)]
        assert names[0] == names[1]
