"""Google's Agent Development Kit."""

from typing import Final

from evalgap.frameworks.google_adk import agents, configs, tools, workflows
from evalgap.frameworks.kit.framework import Framework
from evalgap.semantics.library import Library

FRAMEWORK: Final = Framework(
    tools.NAME,
    {"google": ()},
    "Agent LlmAgent BaseAgent SequentialAgent ParallelAgent LoopAgent Workflow FunctionTool "
    "LongRunningFunctionTool BaseTool BasePlugin OpenAPIToolset sub_agents",
    Library.combined(module.LIBRARY for module in (tools, agents, workflows)),
    documents={"root_agent.yaml": configs.read_agent},
)
