"""Hover on a prompt names the evals that bear on it."""

import pytest

FILES = {
    "desk/texts.py": 'RULES = """\nConfirm before you act.\n"""\nBANNER = "Welcome to the desk"\n',
    "desk/clerk.py": '''
from agents import Agent, function_tool
from desk.texts import RULES

@function_tool
def find_order(number: str) -> str:
    """Look an order up."""
    return number

clerk = Agent(name="clerk", instructions=RULES, tools=[find_order])
idle = Agent(
    name="idle 🙂🙂🙂🙂🙂🙂🙂🙂", instructions="Do little"
)
''',
    "tests/test_clerk.py": """
from agents import Runner
from desk.clerk import clerk

def test_greets():
    assert Runner.run_sync(clerk, "hi").final_output == "hello"
""",
}


@pytest.mark.asyncio
async def test_a_prompt_and_a_description_name_their_evals(editor):
    for name, text in FILES.items():
        await editor.write(name, text)
        await editor.edit(name)
    on_prompt = await editor.hover("before you act", "desk/texts.py")
    assert "evalgap: instructions" in on_prompt and "clerk" in on_prompt and "test_greets" in on_prompt
    on_tool = await editor.hover("an order up", "desk/clerk.py")
    assert "seen to expect a call" in on_tool and "test_greets" in on_tool
    assert "No agent-level eval is seen to run it." in await editor.hover("little", "desk/clerk.py")
    assert await editor.hover("Welcome", "desk/texts.py") is None
