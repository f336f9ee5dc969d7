import json

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from shop import CALLS, cancel_order, check_stock, refund


class Scripted(Model):
    def __init__(self, *calls):
        text = ResponseOutputText(type="output_text", text="Done", annotations=[])
        self.replies = [
            ResponseFunctionToolCall(
                type="function_call", call_id=name, name=name, arguments=json.dumps(given)
            )
            for name, given in calls
        ] + [
            ResponseOutputMessage(
                id="1", type="message", role="assistant", status="completed", content=[text]
            )
        ]

    async def get_response(self, *_, **__):
        return ModelResponse([self.replies.pop(0)], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


billing = Agent(
    name="Billing desk",
    tools=[function_tool(refund), function_tool(check_stock), function_tool(cancel_order)],
)
returns = Agent(name="Returns")
triage = Agent(name="Triage", handoffs=[billing, returns])


def run(callbacks):
    for call in CALLS:
        model = Scripted(("transfer_to_billing_desk", {}), call)
        Runner.run_sync(triage, "CANARY help", run_config=RunConfig(model=model))
