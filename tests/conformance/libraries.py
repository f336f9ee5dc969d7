"""The releases that the models are checked against, and virtualenvs that hold them."""

import os
import re
import subprocess
import sys

REQUIREMENTS = {
    "agent_framework": "agent-framework-core==1.26.0",
    "agno": "agno==3.1.10",
    "autogen": "autogen-agentchat==0.7.5 autogen-ext==0.7.5",
    "claude_sdk": "claude-agent-sdk==0.2.205",
    "crewai": "crewai==1.15.44",
    "deepagents": "deepagents==0.7.32",
    "dspy": "dspy==3.5.1",
    "fastmcp": "fastmcp==4.2.12",
    "google_adk": "google-adk==2.17.1",
    "langchain": "langchain==1.7.1",
    "langgraph": "langgraph==1.3.6",
    "livekit": "livekit-agents==1.8.10",
    "llama_index": "llama-index-core==0.14.26",
    "mcp": "mcp==2.4.1",
    "mcp_1": "mcp==1.30.0",
    "openai_agents": "openai-agents==0.30.0",
    "pydantic_ai": "pydantic-ai-slim[openai]==2.85.0",
    "raw_schemas": "openai==3.77.0 anthropic==2.25.0",
    "semantic_kernel": "semantic-kernel==1.45.0",
    "smolagents": "smolagents==1.26.0",
    "strands": "strands-agents==1.72.0",
}
BY_IMPORT = {
    "agents": "openai_agents",
    "anthropic": "raw_schemas",
    "openai": "raw_schemas",
    "autogen_agentchat": "autogen",
    "autogen_core": "autogen",
    "claude_agent_sdk": "claude_sdk",
    "google": "google_adk",
    "langchain_core": "langchain",
    "langgraph": "langchain",
    "pydantic_graph": "pydantic_ai",
    "workflows": "llama_index",
}
"""Where an import's name is not the library's key."""
EXTENSIONS = {
    "hypothesis": "hypothesis==6.179.0 hypothesis-jsonschema==0.23.3",
    "langchain_openai": "langchain-openai==1.8.11",
    "langgraph_supervisor": "langgraph-supervisor==0.0.31",
    "langgraph_swarm": "langgraph-swarm==0.1.0",
    "opentelemetry_sdk": "opentelemetry-sdk==1.45.2 opentelemetry-exporter-otlp-json-file==0.66b2",
    "langchain_tracers": "langsmith==0.18.5 langfuse==5.4.0 openinference-instrumentation-langchain==0.1.90",
    "openai_tracers": "openinference-instrumentation-openai-agents==2.6.0",
    "fastmcp_2": "fastmcp==2.14.7",
    "openai_agents_older": "openai-agents==0.17.8",
}
"""Older releases, and packages that cases and traced applications use, with no example of their own."""
RUNNER = ["pytest", "pytest-asyncio", "pytest-timeout"]
IMPORT = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)


def libraries_imported(files):
    text = "\n".join(files.values())
    imported = set(IMPORT.findall(text)) - {path.partition("/")[0] for path in files}
    names = {BY_IMPORT.get(name, name) for name in imported} & (REQUIREMENTS | EXTENSIONS).keys()
    is_first_mcp = "mcp.server.fastmcp" in text or "@server.call_tool()" in text
    return sorted("mcp_1" if name == "mcp" and is_first_mcp else name for name in names)


def environment(libraries, cache):
    """The interpreter of a virtualenv with these libraries, which is kept in pytest's cache."""
    folder = cache.mkdir("-".join(["conformance", *libraries]))
    uv, python = [sys.executable, "-m", "uv"], folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    wanted = [*RUNNER, *(each for name in libraries for each in (REQUIREMENTS | EXTENSIONS)[name].split())]
    if cache.get(key := f"conformance/{folder.name}", None) != wanted:
        subprocess.run([*uv, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [*uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, *wanted], check=True
        )
        cache.set(key, wanted)
    return python
