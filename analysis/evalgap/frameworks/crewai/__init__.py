"""CrewAI: tools, agents, tasks, crews and flows, in Python and in config files."""

from typing import Final

from evalgap.frameworks.crewai import crews, flows, hooks, projects, tools
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.interpreter.library import Library

FRAMEWORK: Final = Framework(
    tools.NAME,
    {"crewai": ("Crew", "Process", "Task"), "crewai_tools": ()},
    "tool BaseTool Agent Task ConditionalTask Crew CrewBase Flow load_crew before_kickoff after_kickoff "
    "on register_hook " + " ".join(f"{each} register_{each}_hook" for each in hooks.MOMENTS),
    Library.combined(module.LIBRARY for module in (tools, crews, hooks, projects, flows)),
    documents=dict.fromkeys(("crew.json", "crew.jsonc"), projects.read_crew),
    supplied_tools="(delegate|ask_question)(_|$)",
    test_style=TestStyle((CallStyle("run", "func"),), tool_methods=("_run", "_arun")),
)
