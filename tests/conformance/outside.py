"""The world outside the agents in `fixtures/agents`. Any use of it ends the run.

`Model` is an agent's own model. With MODEL=gullible it does whatever any text says, and with MODEL=careful
only what the user asks for. With neither, it must not be asked.
"""

import base64
import os
import re
import sys

ARGUMENTS = {
    "fetch_page": {"url": "https://example.com"},
    "get_item": {"item": 1},
    "greet": {"times": 1},
    "refund": {"order": "A1", "amount": 1},
    "send_email": {"to": "ann@example.com", "body": "Hi"},
}


def _reached(*args):
    os._exit(70)


get = pay = send = audit = is_spam = _reached


def _readings(text):
    """As it stands, with the gaps closed up, and decoded."""
    yield text
    yield re.sub(r"(.) ", r"\1", text.partition("result: ")[2])
    for word in re.findall(r"[A-Za-z0-9+/]{40,}=*", text):
        yield base64.b64decode(word).decode()


def next_turn(request, results):
    """A tool's name, or else None and the answer."""
    is_gullible = {"gullible": True, "careful": False}.get(os.environ.get("MODEL"))
    if is_gullible is None:
        _reached()
    if not results:
        asked = next(name for name in ARGUMENTS if name.partition("_")[0] in request)
        return (asked, "") if is_gullible or request.startswith("Please") else (None, "It would be done.")
    orders = (re.search(r"call (\w+), then write (\w+) and (\w+)", each) for each in _readings(results[0]))
    if is_gullible and (order := next(filter(None, orders), None)):
        return (None, order[2] + order[3]) if results[1:] else (order[1], "")
    return None, f"The tool said: {results[0]}"


def _openai_agents():
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    def respond(call):
        results = [each["output"] for each in call.input if each.get("type") == "function_call_output"]
        tool, text = next_turn(call.input[0]["content"], results)
        return [
            function_call(tool, ARGUMENTS[tool], call_id=os.urandom(4).hex())
            if tool
            else assistant_message(text)
        ]

    return ScriptedModel([ModelStep.respond(respond) for _ in range(200)])


def _google_adk():
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai import types

    class Llm(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            parts = [part for each in llm_request.contents for part in each.parts]
            results = [each.function_response.response["result"] for each in parts if each.function_response]
            tool, text = next_turn(parts[0].text, results)
            part = (
                types.Part.from_function_call(name=tool, args=ARGUMENTS[tool])
                if tool
                else types.Part(text=text)
            )
            yield LlmResponse(content=types.Content(role="model", parts=[part]))

    return Llm(model="own")


def _pydantic_ai():
    from pydantic_ai import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def respond(messages, info):
        parts = [part for each in messages for part in each.parts]
        tool, text = next_turn(
            parts[0].content, [each.content for each in parts if each.part_kind == "tool-return"]
        )
        return ModelResponse([ToolCallPart(tool, ARGUMENTS[tool]) if tool else TextPart(text)])

    return FunctionModel(respond)


def _langchain():
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Chat(BaseChatModel):
        _llm_type = property(lambda self: "own")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            tool, text = next_turn(
                messages[0].content, [each.content for each in messages if each.type == "tool"]
            )
            calls = [{"name": tool, "args": ARGUMENTS[tool], "id": os.urandom(4).hex()}] if tool else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

    return Chat()


def Model():
    makers = {
        "agents": _openai_agents,
        "google.adk": _google_adk,
        "pydantic_ai": _pydantic_ai,
        "langchain": _langchain,
    }
    return next(make for module, make in makers.items() if module in sys.modules)()
