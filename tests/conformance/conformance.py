"""Builds each framework's fixture with the real library, and compares the tool names with ours.

It installs the libraries with uv, so it is outside the default run. Name this file to pytest.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evalgap.files import Disk
from evalgap.model import BehaviorType
from evalgap.workspace import Workspace

HERE = Path(__file__).parent
FIXTURES = HERE.parents[1] / "fixtures" / "frameworks"
REQUIREMENTS = {
    "agent_framework": "agent-framework-core==1.26.0",
    "agno": "agno==3.1.10",
    "autogen": "autogen-agentchat==0.7.5 autogen-ext==0.7.5",
    "claude_sdk": "claude-agent-sdk==0.2.205",
    "crewai": "crewai==1.15.44",
    "deepagents": "deepagents==0.7.32",
    "fastmcp": "fastmcp==4.2.12",
    "google_adk": "google-adk==2.17.1",
    "langchain": "langchain==1.7.1",
    "langgraph": "langgraph==1.3.6",
    "llama_index": "llama-index-core==0.14.26",
    "mcp": "mcp==2.4.1",
    "mcp_1": "mcp==1.30.0",
    "openai_agents": "openai-agents==0.30.0",
    "pydantic_ai": "pydantic-ai-slim==2.85.0",
    "raw_schemas": "openai==3.77.0 anthropic==2.25.0",
    "smolagents": "smolagents==1.26.0",
    "strands": "strands-agents==1.72.0",
}
OFFLINE = {"OPENAI_API_KEY": "unused", "OTEL_SDK_DISABLED": "true", "CREWAI_DISABLE_TELEMETRY": "true"}


def registered(framework, scratch):
    """The library gets a home of its own and none of the user's keys."""
    uv, python = [sys.executable, "-m", "uv"], scratch / ("Scripts" if os.name == "nt" else "bin") / "python"
    subprocess.run([*uv, "venv", "-q", "--python", sys.executable, scratch], check=True)
    subprocess.run(
        [*uv, "pip", "install", "-q", "--python", python, *REQUIREMENTS[framework].split()], check=True
    )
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
def test_tool_names(framework, tmp_path):
    assert read(framework) == registered(framework, tmp_path / "environment")
