"""Runs the pages in `pull_requests/`. Each `##` heading is one pull request, gated at medium severity.

Files are given as in `tests/cases/`. Those under `after/` make the second commit, where an empty one is
deleted. `Gate: fails` or `Gate: passes` may be followed by "words" that the pull request's comment must hold.
"""

import re
import shlex
from pathlib import Path

import pytest
from sample_repo import Repo

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"^```\w* +(\S+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXPECTATION = re.compile(r"^Gate: (.*)$", re.MULTILINE)


def read_cases():
    for page in sorted((Path(__file__).parent / "pull_requests").glob("*.md")):
        shared, *sections = re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for section in sections:
            files = dict(BLOCK.findall(shared) + BLOCK.findall(section))
            (expectation,) = EXPECTATION.findall(section)
            yield pytest.param(files, expectation, id=f"{page.stem}: {section.splitlines()[0]}")


@pytest.mark.parametrize(("files", "expectation"), list(read_cases()))
def test_pull_request(repo, monkeypatch, files, expectation):
    repo = Repo(repo.root.with_name("project"))
    repo.write({path: text for path, text in files.items() if not path.startswith("after/")})
    monkeypatch.chdir(repo.root)
    repo.commit()
    change = {path.removeprefix("after/"): text for path, text in files.items() if path.startswith("after/")}
    repo.write(change)
    for path in (path for path, text in change.items() if not text):
        (repo.root / path).unlink()
    repo.git("add", "--all", "--force")
    repo.commit()

    ran = repo.run("scan", "--baseline", "HEAD^", "--fail-on", "medium", "--format", "markdown")
    result, *words = shlex.split(expectation)
    assert ran.code == ("passes", "fails").index(result), ran.out
    assert [each for each in words if each not in ran.out] == [], ran.out
