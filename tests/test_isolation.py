"""What an eval is seen to do never depends on which evals were followed before it."""

import random
from dataclasses import replace

import pytest
from test_cases import CASES, write_case

from evalgap.evals import suite
from evalgap.evals.running.run_file import run_file
from evalgap.files import Disk
from evalgap.workspace import Workspace

APP = {
    "config.py": """MODE = "live"
HOOKS = []
LIMITS = {"refund": 5}

def set_mode(mode):
    global MODE
    MODE = mode

def label(value=None):
    return "plain" if value is None else "bound"

class Settings:
    describe = label

    def __init__(self, **options):
        super().__init__(**options)

SETTINGS = Settings()
""",
    "server.py": "from config import set_mode\nset_mode('live')\nNAME = 'server'\n",
    "staging.py": "import config\nconfig.MODE = 'dry'\nconfig.LIMITS['refund'] = 0\nNAME = 'staging'\n",
    "plugin.py": "from config import HOOKS\nHOOKS.append('audit')\nNAME = 'plugin'\n",
    "tools.py": """from langchain_core.tools import tool
import config

@tool
def refund():
    if config.SETTINGS.describe() == "plain":
        return "unbound"
    if hasattr(config.SETTINGS, "frozen"):
        return "frozen"
    if config.MODE == "dry":
        return "dry"
    if "veto" in config.HOOKS:
        return "vetoed"
    if config.LIMITS["refund"] < 1:
        return "over"
    return "audited" if config.HOOKS else "paid"
""",
}
STEPS = [
    "monkeypatch.setattr(config, 'MODE', 'dry')",
    "monkeypatch.setitem(config.LIMITS, 'refund', 0)",
    "config.HOOKS.append('veto')",
    "if os.environ.get('DRY'): config.set_mode('dry')",
    "monkeypatch.setattr(config.Settings, 'describe', staticmethod(config.label))",
    "config.SETTINGS.__init__(**json.loads(os.environ['SETTINGS']))",
    "from server import NAME",
    "from staging import NAME",
    "from plugin import NAME",
]


def meddling_tests(seed):
    rng = random.Random(seed)
    header = "import json, os\nimport config\nfrom tools import refund\n\ndef test(monkeypatch):\n"
    bodies = ([*rng.sample(STEPS, rng.randrange(5)), "assert refund.func()"] for _ in range(8))
    tests = (header + "".join(f"    {line}\n" for line in body) for body in bodies)
    return pytest.param(APP | {f"test_{n}.py": text for n, text in enumerate(tests)}, id=f"meddling {seed}")


def traces(result):
    return [
        (each, replace(trace, dependencies=frozenset(trace.dependencies))) for each, trace in result.evals
    ]


@pytest.mark.parametrize("files", [*map(meddling_tests, range(20)), *CASES])
@pytest.mark.slow
def test_files_leave_the_same_traces_in_any_order_as_alone(tmp_path, monkeypatch, request, files):
    rng, alone, shuffled = random.Random(request.node.callspec.id), [], []

    def run_shuffled(modules, fresh_modules, focus, jobs, poll):
        # Twice, so that each file also comes after all the others, and after itself.
        for job in rng.sample(jobs, len(jobs)) * 2:
            result = run_file(modules, focus, job, {}, poll)
            shuffled.append(traces(result))
            alone.append(traces(run_file(fresh_modules(), focus, job, {}, poll)))
            yield result

    monkeypatch.setattr(suite, "run_all", run_shuffled)
    write_case(tmp_path, files)
    Workspace(Disk(tmp_path)).analyse()
    assert shuffled == alone
    assert shuffled or not any(path.startswith("test_") for path in files)
