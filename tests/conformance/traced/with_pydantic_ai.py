from contextlib import suppress

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from shop import CALLS, cancel_order, check_stock, refund

clerk = Agent(name="clerk", tools=[refund, check_stock, cancel_order])


def run(callbacks):
    Agent.instrument_all()
    for call in CALLS:
        replies = [TextPart("Done"), ToolCallPart(*call)]
        model = FunctionModel(lambda *_, replies=replies: ModelResponse([replies.pop()]))
        with suppress(ValueError):
            clerk.run_sync("CANARY help", model=model)
