import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PLACES = (
    "*.md",
    ".*.yaml",
    "docs/**/*.md",
    "analysis/**/*.py",
    "server/**/*.py",
    "editors/*/*.md",
    "editors/*/src/*.ts",
    "editors/nvim/**/*.lua",
)
BY_NAME = re.compile(
    r"(\b(pipx? install|pipx run|uv tool \w+|uv add|uvx)( -\S+)* [\"']?evalgap\b|evalgap\[\w+\])"
)


def test_nothing_tells_users_to_install_a_name_that_anyone_could_publish():
    files = [path for place in PLACES for path in PROJECT.glob(place)]
    assert PROJECT / "docs/ci.md" in files
    assert [path for path in files if BY_NAME.search(path.read_text(encoding="utf-8"))] == []
