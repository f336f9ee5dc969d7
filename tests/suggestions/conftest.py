import os
import subprocess
import sys
from textwrap import dedent

import pytest

from evalgap.files import Disk
from evalgap.model import BehaviorType, Status
from evalgap.suggestions import suggest
from evalgap.workspace import Workspace

HEADER = 'from fastmcp import FastMCP\n\nserver = FastMCP("shop")\n'
# What the tools import, outside the scanned root. Any real use of `payments` fails the run.
LIBRARIES = {
    "fastmcp.py": """
        class FastMCP:
            def __init__(self, name): pass
            def tool(self, function): return function
    """,
    "payments.py": """
        import os
        class DeclinedError(Exception): pass
        class Client:
            def charge(self, *args): os._exit(70)
        class Session:
            def __init__(self): os._exit(70)
        class Ledger:
            def __setitem__(self, *args): os._exit(70)
            def __enter__(self): os._exit(70)
            def __exit__(self, *args): pass
        def billed(function): return charge
        def charge(*args): os._exit(70)
        async def refund(*args): os._exit(70)
    """,
}


class Repository:
    def __init__(self, folder):
        self.root, self.libraries = folder / "root", folder / "libraries"
        for name, text in LIBRARIES.items():
            self.write(f"../libraries/{name}", text)
        self.write("shop/__init__.py", "")
        self.workspace = Workspace(Disk(self.root))

    def write(self, path, text):
        file = (self.root / path).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(dedent(text).lstrip("\n").encode())

    def tools(self, text):
        self.write("shop/tools.py", HEADER + dedent(text))

    def analyse(self):
        self.workspace.refresh()
        return self.workspace.analyse()

    def finding(self, words=""):
        return next(each for each in self.analyse().findings if words in each.message)

    def suggest(self, words="", limit=None):
        return suggest(self.workspace, self.analyse(), self.finding(words), limit=limit)

    def apply(self, suggestion):
        (self.root / suggestion.path).parent.mkdir(exist_ok=True)
        (self.root / suggestion.path).write_bytes(suggestion.text.encode())

    def run(self, *options, **variables):
        environment = os.environ | {
            **variables,
            "PYTHONPATH": os.pathsep.join([str(self.root), str(self.libraries)]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def close(self, words=""):
        """Applies the preferred suggestion, which must pass and cover what its finding names."""
        finding, suggestion = self.finding(words), self.suggest(words, limit=1)[0]
        assert suggestion.complete, suggestion.snippet
        self.apply(suggestion)
        run = self.run()
        assert run.returncode == 0 and "skipped" not in run.stdout, suggestion.text + run.stdout
        analysis = self.analyse()
        own = [
            each
            for each in finding.behavior_ids
            if analysis.behaviors[each].type is not BehaviorType.RESTRAINT
        ]
        assert {analysis.assessments[each].status for each in own} == {Status.COVERED}
        return suggestion


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)
