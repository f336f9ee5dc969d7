"""Imports what the real tracing libraries emit, and compares each count with what Python saw happen.

It installs the libraries with uv, so it is outside the default run. Name this file to pytest.
"""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from libraries import environment

from evalgap.files import Disk
from evalgap.model import BehaviorType
from evalgap.usage import USAGE_PATH, Usage
from evalgap.usage.importing import forget_exports, import_exports
from evalgap.workspace import Workspace

TRACED = Path(__file__).parent / "traced"
APPLICATIONS = {
    # The libraries to install, how many exports they leave, and the handoffs that the script makes.
    "langgraph": (["langchain", "opentelemetry_sdk", "langchain_tracers"], 6, {}),
    "pydantic_ai": (["pydantic_ai", "opentelemetry_sdk"], 2, {}),
    "google_adk": (["google_adk", "opentelemetry_sdk"], 2, {"billing": 13}),
    "openai_agents": (["openai_agents", "opentelemetry_sdk", "openai_tracers"], 3, {"Billing desk": 13}),
}
WITH_CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}


def record(name, python, folder):
    """The libraries get a home of their own and none of the user's keys."""
    folder.mkdir()
    variables = WITH_CONTENT | {"HOME": str(folder.parent), "PATH": os.defpath}
    subprocess.run([python, "-B", TRACED / "record.py", f"with_{name}", folder], env=variables, check=True)
    truth = json.loads((folder / "truth.json").read_text())
    return truth, sorted(each for each in folder.iterdir() if each.name != "truth.json")


def expected_counts(analysis, truth, handoffs):
    counts = Counter()
    for behavior in analysis.behaviors.values():
        if behavior.type is BehaviorType.HANDOFF:
            counts[behavior.id] = handoffs.get(behavior.action, 0)
        elif behavior.unit_id:
            lines = range(behavior.span.line, behavior.span.end_line + 1)
            counts[behavior.id] = sum(
                truth.get(f"{behavior.span.path}:{behavior.symbol}:{n}", 0) for n in lines
            )
    return +counts


@pytest.mark.parametrize("name", APPLICATIONS)
def test_counts(name, tmp_path, cache):
    libraries, number_of_exports, handoffs = APPLICATIONS[name]
    truth, exports = record(name, environment(libraries, cache), tmp_path / "exports")
    assert len(exports) == number_of_exports
    (root := tmp_path / "application").mkdir()
    for file in ("shop.py", f"with_{name}.py"):
        shutil.copy(TRACED / file, root)
    workspace = Workspace(Disk(root))
    analysis = workspace.analyse()
    expected = expected_counts(analysis, truth, handoffs)
    assert len(expected) >= 13

    def counts_from(*paths):
        forget_exports(root, [])
        read = import_exports(root, analysis, workspace.catalog, paths)
        assert not [problem for each in read for problem in each.problems]
        assert b"CANARY" in paths[0].read_bytes() and b"CANARY" not in (root / USAGE_PATH).read_bytes()
        tally = Usage(root).tally(analysis)
        assert not tally.unknown_tools and not tally.untied
        return {key: n for key, n in tally.behaviors.items() if analysis.behaviors[key].type != "agent"}

    for export in exports:
        assert counts_from(export) == expected, export.name
    for tracer in {each.name.partition(".")[0] for each in exports}:
        assert counts_from(*(each for each in exports if each.name.startswith(tracer))) == expected, tracer
