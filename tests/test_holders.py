"""Which agent holds which tool, which a case's comments cannot state."""

from evalgap.files import Disk
from evalgap.workspace import Workspace

SHARED_LIST = """
from agents import Agent, function_tool

@function_tool
def refund(amount: int) -> str:
    return "refunded"

tools = []
clerk = Agent(name="clerk", tools=tools)
manager = Agent(name="manager", tools=tools)
tools.append(refund)
"""


def test_a_tool_that_is_added_to_a_list_is_held_by_each_agent_that_was_given_the_list(tmp_path):
    (tmp_path / "app.py").write_text(SHARED_LIST)
    analysis = Workspace(Disk(tmp_path)).analyse()
    (refund,) = (each.id for each in analysis.behaviors.values() if each.subject == "refund" and each.unit_id)
    assert {each.name for each in analysis.agents if refund in each.behavior_ids} == {"clerk", "manager"}
