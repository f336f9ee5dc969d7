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
)

FRAMEWORKS: Final = tuple(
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
