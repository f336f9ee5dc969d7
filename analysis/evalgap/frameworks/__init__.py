"""Models of agent frameworks: what their calls register, run and return. One module for each."""

from typing import Final

from evalgap.frameworks import crewai, generic, langchain, langgraph, mcp, pydantic_ai, strands

FRAMEWORKS: Final = tuple(
    module.FRAMEWORK
    for module in (
        crewai,
        langchain,
        langgraph,
        mcp,
        pydantic_ai,
        strands,
        # Last, so that it is asked only about what the others leave.
        generic,
    )
)
