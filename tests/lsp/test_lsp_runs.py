"""Evidence from `evalgap verify`, in the editor."""

import sys

import pytest
from scripted_editor import PROJECT, TOOLS, cli, write_files

LIBRARIES = {
    "langchain_core/tools.py": "def tool(function): return function\n",
    "sandbox.py": "def run(function, argument): return function(argument)\n",
}
TEST = """\
import sandbox
from app.tools import refund

open("ran", "w")

def test_refund():
    assert sandbox.run(refund, 5) == "refunded"
"""
LIMIT = 'raise PermissionError("needs approval")'


@pytest.mark.asyncio
async def test_the_server_runs_nothing_and_takes_up_evidence_while_it_holds(start, tmp_path, monkeypatch):
    write_files(tmp_path / "libraries", LIBRARIES)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    editor = await start(PROJECT | {"tests/test_tools.py": TEST})
    await editor.edit("app/tools.py")
    assert "evalgap verify" in editor.gaps()["refund"].message and not (editor.root / "ran").exists()

    cli("verify", "--observe-only", "--", sys.executable, "-m", "pytest", cwd=editor.root)
    (editor.root / "ran").unlink()
    await editor.until(lambda: LIMIT in editor.gaps() and "observed" in editor.gaps()[LIMIT].message)

    await editor.edit("app/tools.py", TOOLS.replace("1000", "1"))
    assert "observed" not in await editor.hover(LIMIT)
    await editor.edit("app/tools.py", TOOLS)
    assert "observed" in await editor.hover(LIMIT) and not (editor.root / "ran").exists()
