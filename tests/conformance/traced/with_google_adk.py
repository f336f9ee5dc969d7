import asyncio
from contextlib import suppress

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
from shop import CALLS, cancel_order, check_stock, refund

REPLIES = []


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=Content(role="model", parts=[REPLIES.pop()]))


billing = Agent(name="billing", model=Scripted(model="m"), tools=[refund, check_stock, cancel_order])
returns = Agent(name="returns", model=Scripted(model="m"))
root_agent = Agent(name="triage", model=Scripted(model="m"), sub_agents=[billing, returns])


def run(callbacks):
    for name, arguments in CALLS:
        REPLIES[:] = [
            Part(text="Done"),
            Part.from_function_call(name=name, args=arguments),
            Part.from_function_call(name="transfer_to_agent", args={"agent_name": "billing"}),
        ]
        with suppress(ValueError):
            asyncio.run(InMemoryRunner(root_agent).run_debug("CANARY help", quiet=True))
