"""Prints the names of the tools that a real library registers for its fixture.

Runs in the library's own environment, as `python registered.py FIXTURE_FOLDER`.
"""

import asyncio
import importlib
import inspect
import json
import sys
from pathlib import Path
from unittest.mock import MagicMock


def langchain(app):
    return app.agent.nodes["tools"].bound.tools_by_name


def deepagents(app):
    from deepagents import create_deep_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    built_in = create_deep_agent(GenericFakeChatModel(messages=iter([]))).nodes["tools"].bound.tools_by_name
    return langchain(app).keys() - built_in


def langgraph(app):
    return app.tools.tools_by_name


def crewai(app):
    from crewai.utilities.string_utils import sanitize_tool_name

    return [sanitize_tool_name(each.name) for each in app.agent.tools]


def pydantic_ai(app):
    from pydantic_ai.models.test import TestModel

    app.agent.run_sync("hello", model=(model := TestModel(call_tools=[])))
    return [each.name for each in model.last_model_request_parameters.function_tools]


async def mcp(app):
    return [each.name for each in await app.server.list_tools()]


mcp_1 = fastmcp = mcp


def strands(app):
    return app.build(MagicMock(stateful=False)).tool_names


def openai_agents(app):
    from agents import Agent, handoff

    handoffs = [handoff(each) if isinstance(each, Agent) else each for each in app.agent.handoffs]
    return [each.name for each in app.agent.tools] + [each.tool_name for each in handoffs]


async def google_adk(app):
    return [each.name for each in await app.root_agent.canonical_tools()]


def agno(app):
    from agno.tools import Function, Toolkit

    tools = [Function.from_callable(each) if inspect.isfunction(each) else each for each in app.agent.tools]
    return [name for each in tools for name in (each.functions if isinstance(each, Toolkit) else [each.name])]


async def claude_sdk(app):
    """The command-line program adds the prefix, so only the rest comes from the library."""
    from mcp import Client

    names = []
    for key, server in app.options.mcp_servers.items():
        async with Client(server["instance"]) as client:
            names += [f"mcp__{key}__{each.name}" for each in (await client.list_tools()).tools]
    return names


def livekit(app):
    return [each.info.name for each in app.agent.tools]


def semantic_kernel(app):
    return [each.name for each in app.agent.kernel.get_full_list_of_function_metadata()]


def dspy(app):
    return app.agent.tools.keys() - {"submit"}


def smolagents(app):
    return app.agent.tools.keys() - {"final_answer"}


def llama_index(app):
    return [each.metadata.name for each in app.agent.tools]


def autogen(app):
    return [each.name for each in (*app.agent._tools, *app.agent._handoff_tools)]


def agent_framework(app):
    return [each.name for each in app.build(MagicMock()).default_options["tools"]]


def raw_schemas(app):
    return [app.track.to_dict()["name"], *(each["function"]["name"] for each in app.SCHEMAS)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    sys.path.insert(0, str(folder))
    names = globals()[folder.name](importlib.import_module("app"))
    print(json.dumps(sorted(asyncio.run(names) if inspect.iscoroutine(names) else names)))
