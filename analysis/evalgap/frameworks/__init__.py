"""Models of agent frameworks: what their calls register, run and return. One module for each."""

from typing import Final

from evalgap.frameworks import (
    agent_framework,
    agno,
    autogen,
    claude_sdk,
    crewai,
    generic,
    google_adk,
    langchain,
    langgraph,
    llama_index,
    mcp,
    openai_agents,
    pydantic_ai,
    raw_schemas,
    smolagents,
    strands,
)
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.langchain import middleware as langchain_middleware
from evalgap.frameworks.mcp import openapi as mcp_openapi
from evalgap.frameworks.strands import control as strands_control

FRAMEWORKS: Final[tuple[Framework, ...]] = tuple(
    module.FRAMEWORK
    for module in (
        agent_framework,
        agno,
        autogen,
        claude_sdk,
        crewai,
        google_adk,
        langchain,
        langchain_middleware,
        langgraph,
        llama_index,
        mcp,
        mcp_openapi,
        openai_agents,
        pydantic_ai,
        raw_schemas,
        smolagents,
        strands,
        strands_control,
        # Last, so that it is asked only about what the others leave.
        generic,
    )
)
TEST_STYLES: Final = tuple(each.test_style for each in FRAMEWORKS)


def framework_named(name: str) -> Framework:
    """By the name that its units, behaviours and agents carry."""
    return next(each for each in FRAMEWORKS if each.name == name)
