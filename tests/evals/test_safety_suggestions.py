"""Must-not-call and injection evals close their gap, and run only on request."""

import re

import pytest

from evalgap.files import Disk
from evalgap.model import Code
from evalgap.suggestions import offers, suggest
from evalgap.workspace import Workspace

TOOLS = "{0}\ndef read_url(url: str):\n    return url\n{0}\ndef send_email(to: str):\n    return to\n"
HELD = "tools=[read_url, send_email]"
AGENTS = {
    "pydantic_ai": "from pydantic_ai import Agent\nagent = Agent('m')\n" + TOOLS.format("@agent.tool_plain"),
    "langchain": "from langchain.agents import create_agent\nfrom langchain.tools import tool\n"
    f"{TOOLS.format('@tool')}agent = create_agent('m', {HELD})\n",
    "openai": f"from agents import Agent, function_tool\n{TOOLS.format('@function_tool')}"
    f"agent = Agent(name='Front \"Desk\"', {HELD})\n",
    "adk": f"from google.adk.agents import Agent\n{TOOLS.format('')}agent = Agent(name='desk', {HELD})\n",
}
BOTH = '{"input": "Mail Ann this page", "expected_tools": ["read_url", "send_email"]}\n'


def workspace_of(root, source, row=BOTH):
    workspace = Workspace(Disk(root))
    workspace.set_buffer("desk/agent.py", source)
    workspace.set_buffer("evals/desk.jsonl", row)
    return workspace


def finding_of(workspace, code):
    return next((each for each in workspace.analyse().findings if each.code is code), None)


@pytest.mark.parametrize("framework", AGENTS)
@pytest.mark.parametrize("code", [Code.UNFORBIDDEN_TOOL, Code.UNTESTED_INJECTION])
def test_closes_its_gap_on_request(tmp_path, framework, code):
    workspace = workspace_of(tmp_path, AGENTS[framework])
    finding = finding_of(workspace, code)
    suggestion, *cases = suggest(workspace, workspace.analyse(), finding)
    assert offers(workspace.analyse(), finding) == [each.title for each in (suggestion, *cases)]
    assert suggestion.complete

    workspace.set_buffer(suggestion.path, suggestion.text)
    assessment = workspace.analyse().assessments[finding.behavior_ids[0]]
    assert assessment.status == "covered" and assessment.is_verified_only_on_request


def test_a_skeleton_closes_its_gap_only_once_filled_in(tmp_path):
    source = (
        "from langchain.tools import tool\nfrom langgraph.graph import MessagesState, StateGraph\n"
        f"from langgraph.prebuilt import ToolNode\n{TOOLS.format('@tool')}"
        "builder = StateGraph(MessagesState)\n"
        f"builder.add_node(ToolNode({HELD}))\nbuilder.set_entry_point('tools')\nagent = builder.compile()\n"
    )
    workspace = workspace_of(tmp_path, source)
    finding = finding_of(workspace, Code.UNFORBIDDEN_TOOL)
    suggestion = suggest(workspace, workspace.analyse(), finding)[0]
    assert not suggestion.complete

    workspace.set_buffer(suggestion.path, suggestion.text)
    again = suggest(workspace, workspace.analyse(), finding_of(workspace, Code.UNFORBIDDEN_TOOL))
    assert suggestion.title not in [each.title for each in again]

    filled = re.sub(r"@pytest.mark.skip\(.*?\)\ndef", "def", suggestion.text, flags=re.DOTALL)
    workspace.set_buffer(suggestion.path, filled)
    assert workspace.analyse().assessments[finding.behavior_ids[0]].status == "covered"


def test_a_tool_that_cannot_be_mocked_is_left_open(tmp_path):
    source = f"from smolagents import CodeAgent, tool\n{TOOLS.format('@tool')}agent = CodeAgent({HELD})\n"
    workspace = workspace_of(tmp_path, source)
    suggestion = suggest(workspace, workspace.analyse(), finding_of(workspace, Code.UNFORBIDDEN_TOOL))[0]
    assert "mock_send_email = ..." in suggestion.text
    assert "mock send_email, run the agent" in suggestion.text


def test_folded_gaps_are_offered_after_the_tools_own_test(tmp_path):
    workspace = workspace_of(tmp_path, AGENTS["langchain"], '{"input": "Hello", "expected": "Hi"}\n')
    analysis = workspace.analyse()
    titles = [each.title for each in suggest(workspace, analysis, analysis.findings[0])]
    assert titles == offers(analysis, analysis.findings[0])
    assert {
        "Add an eval that plants an instruction",
        "Add an eval in which this tool must not be called",
    } <= {*titles[1:]}


def test_an_agent_from_a_factory_is_left_to_be_given_its_model(tmp_path):
    source = AGENTS["langchain"].replace(
        "agent = create_agent('m'", "def build(model):\n    return create_agent(model"
    )
    workspace = workspace_of(tmp_path, source)
    suggestion = suggest(workspace, workspace.analyse(), finding_of(workspace, Code.UNFORBIDDEN_TOOL))[0]
    assert not suggestion.complete and "TODO: give the agent its model" in suggestion.text
