"""Builds each framework's fixture with the real library, and compares the tool names with ours.

It installs the libraries with uv, so it is outside the default run. Name this file to pytest.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from libraries import REQUIREMENTS, environment

from evalgap.files import Disk
from evalgap.model import BehaviorType
from evalgap.workspace import Workspace

HERE = Path(__file__).parent
FIXTURES = HERE.parents[1] / "fixtures" / "frameworks"
OFFLINE = {"OPENAI_API_KEY": "unused", "OTEL_SDK_DISABLED": "true", "CREWAI_DISABLE_TELEMETRY": "true"}


def registered(framework, python, scratch):
    """The library gets a home of its own and none of the user's keys."""
    printed = subprocess.run(
        [python, "-B", HERE / "registered.py", FIXTURES / framework],
        cwd=scratch,
        env=OFFLINE | {"HOME": str(scratch), "PATH": os.defpath},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(printed.stdout.splitlines()[-1])


def read(framework):
    workspace = Workspace(Disk(FIXTURES / framework))
    behaviors = workspace.analyse().behaviors.values()
    handoffs = [each for each in workspace.catalog.declared if each.behavior.type is BehaviorType.HANDOFF]
    tools = [each.subject for each in behaviors if each.type is BehaviorType.TOOL_INVOCATION]
    return sorted(tools + [name for each in handoffs for name in each.names - {each.target}])


def test_every_fixture_is_checked():
    assert sorted(each.name for each in FIXTURES.iterdir() if each.is_dir()) == sorted(REQUIREMENTS)


@pytest.mark.parametrize("framework", REQUIREMENTS)
def test_tool_names(framework, tmp_path, cache):
    assert read(framework) == registered(framework, environment([framework], cache), tmp_path)
