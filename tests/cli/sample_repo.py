"""A repository to run commands in, as a user would."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from textwrap import dedent
from typing import NamedTuple
from unittest.mock import patch

from evalgap_server.cli import main

COMMAND = [sys.executable, "-m", "evalgap_server"]

TOOLS = '''\
import os

from langchain_core.tools import tool


@tool
def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    if amount <= 0:
        raise ValueError("amount must be positive")
    return f"refunded {amount} for {order_id}"


@tool
def delete_invoice(name: str) -> str:
    """Delete an invoice."""
    if not name:
        raise KeyError("no such invoice")
    os.remove(name)
    return f"deleted {name}"
'''

FILES = {
    "pyproject.toml": '[project]\nname = "shop"\n',
    "shop/__init__.py": "",
    "shop/tools.py": TOOLS,
    "shop/agent.py": """\
        from langchain.agents import create_agent

        from shop.tools import delete_invoice, refund

        clerk = create_agent("openai:gpt-5", tools=[refund, delete_invoice])
        """,
    "tests/test_tools.py": """\
        from shop.tools import refund


        def test_refund():
            result = refund.invoke({"order_id": "a1", "amount": 5})
            assert result == "refunded 5.0 for a1"
        """,
}

RAISE = "shop/tools.py:10"
"""The untested `raise` of the tested tool."""
UNIT = "shop/tools.py:15"
"""The untested tool."""

TEST_OF_RAISE = {
    "tests/test_limits.py": """\
        import pytest

        from shop.tools import refund


        def test_refund_rejects_zero():
            with pytest.raises(ValueError, match="positive"):
                refund.invoke({"order_id": "a1", "amount": 0})
        """
}


class Ran(NamedTuple):
    code: int
    out: str
    err: str


class Repo:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write({name: self.read(name).replace(old, new).encode()})

    def rename(self, old, new):
        """Replaces a text in every Python file."""
        for path in self.root.rglob("*.py"):
            path.write_text(path.read_text().replace(old, new))

    def snapshot(self):
        return {path: path.read_bytes() for path in self.root.parent.rglob("*") if path.is_file()}

    def run(self, *arguments, typed=""):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", io.StringIO(typed)):
            try:
                code = main([str(each) for each in arguments])
            except SystemExit as stop:
                code = stop.code
        assert "Traceback" not in err.getvalue(), err.getvalue()
        return Ran(code, out.getvalue(), err.getvalue())

    def ok(self, *arguments, typed=""):
        ran = self.run(*arguments, typed=typed)
        assert ran.code == 0, ran
        return ran.out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def gaps(self, *arguments):
        """The subjects of the open findings."""
        return sorted(each["subject"] for each in self.json("scan", "--no-save", *arguments)["findings"])

    def finding(self, subject):
        (found,) = (each for each in self.json("findings", "--all")["findings"] if each["subject"] == subject)
        return found

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *identity, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.root, env=environment, text=True)

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")
