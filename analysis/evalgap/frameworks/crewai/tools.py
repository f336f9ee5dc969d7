"""CrewAI's tools."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import read_tool_options
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.schemas import schema_of
from evalgap.frameworks.kit.tool_calls import call_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    adopt,
    body_of,
    class_tool,
    declare_tools,
    decorator,
    name_of,
    shown_name,
)
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.values import Unknown, Value
from evalgap.interpreter.values.entities import Call, Class, External

NAME: Final = "CrewAI"
LONGEST_NAME: Final = 64
LIBRARY: Final = Library()
BASE_TOOL: Final = LIBRARY.define("crewai:BaseTool", "crewai_tools:BaseTool", base=MODEL)
FUNCTION_TOOL: Final = LIBRARY.define("crewai:Tool", base=BASE_TOOL)
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "role goal backstory tools agent agents tasks manager_agent process config guardrail* human_input "
    "condition allow_* *_template *knowledge* embedder planning* reasoning* respect_context_window use_* "
    "multimodal inject_date date_format code_execution_mode expected_output async_execution output_* "
    "markdown create_directory input_files artifact* share_crew prompt_file skills security_config "
    "tool_failure_policy result_as_answer *_kickoff_callbacks inputs apps mcps",
    callbacks="*callback callbacks",
)


def public_name(name: str) -> str:
    """The name as the model sees it."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"[^a-z0-9]+", "_", split.lower()).strip("_")[:LONGEST_NAME]


class_tool(BASE_TOOL, NAME, "_run", "_arun", rename=public_name)


def _wrap(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    tool = vm.new_instance(FUNCTION_TOOL, func=function, name=shown_name(vm, function, name))
    declare_tools(vm, tool, NAME)
    read_tool_options(vm, tool, options.kwargs, NAME)
    return tool


LIBRARY.function("crewai.tools:tool", "crewai_tools:tool")(decorator(_wrap))


@FUNCTION_TOOL.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    name = name_of(vm, call.this.vars.get("name"))
    return [Tool(name and public_name(name), call.this.vars.get("func"), call.this)]


def _run(order: tuple[str, ...], vm: Machine, call: Call, validates: bool = True) -> Value:
    body = body_of(vm, call.this, order) or Unknown(lost=True)
    schema = schema_of(vm, call.this) if validates else None
    given = replace(call, this=None, kwargs=dict(call.kwargs))
    return call_tool(vm, body, given, schema=schema, may_not_convert=True)


BASE_TOOL.method("run")(partial(_run, ("_run", "func")))
BASE_TOOL.method("arun")(partial(_run, ("_arun", "func")))
FUNCTION_TOOL.method("_run")(partial(_run, ("func",), validates=False))


def _on_class(vm: Machine, cls: Class) -> None:
    """A subclass of one of the tools in `crewai_tools`."""
    if BASE_TOOL not in cls.mro and any(
        type(base) is External and base.name.startswith("crewai_tools.") and base.name.endswith("Tool")
        for base in cls.mro
    ):
        adopt(vm, cls, BASE_TOOL)


LIBRARY.on_class.append(_on_class)
