"""DSPy: tools, the modules that call them in a loop, and the language model in its settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, define_agent
from evalgap.frameworks.kit.agents import keep_settings
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.frameworks.kit.tool_calls import call_tool
from evalgap.frameworks.kit.tools import define_tool
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Manager, Model

NAME: Final = "DSPy"
LIBRARY: Final = Library()
TOOL: Final = LIBRARY.define("dspy:Tool")
MODULE: Final = LIBRARY.define("dspy:Module")
AGENT: Final = LIBRARY.define("dspy:ReAct", "dspy:ReActV2", "dspy:CodeAct", base=MODULE)
FAKE: Final = LIBRARY.define("dspy:DummyLM")
SETTINGS: Final = Instance(LibraryClass("Settings"), {"lm": None}, is_open=True)
LIBRARY.constant(SETTINGS, "dspy:settings")
KNOWN[NAME] = KnownOptions(LIBRARY, "signature tools interpreter")


define_tool(TOOL, NAME, "func", (0, 1))
TOOL.method("__call__", "acall")(lambda vm, call: call_tool(vm, call.this.vars.get("func"), call))
FAKE.method("__init__")(lambda vm, call: keep_settings(vm, call.this, {"answers": call.get(0, "answers")}))


@LIBRARY.function("dspy:configure")
def _configure(vm: Machine, call: Call) -> Value:
    vm.heap.write(SETTINGS, "lm", call.get(None, "lm", default=SETTINGS.vars["lm"]))


@LIBRARY.function("dspy:context")
def _context(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        outer = SETTINGS.vars["lm"]
        _configure(vm, call)
        block(None)
        vm.heap.write(SETTINGS, "lm", outer)

    return Manager(around)


SETTINGS.cls.methods |= {"configure": _configure, "context": _context}


def _calling(method: str) -> Model:
    return lambda vm, call: calls.invoke(vm, objects.get_attribute(vm, call.this, method), call)


MODULE.method("__call__")(_calling("forward"))
MODULE.method("acall")(_calling("aforward"))
MODULE.method("__init__")(lambda vm, call: None)
MODULE.method("set_lm")(lambda vm, call: vm.heap.write(call.this, "lm", call.get(0, "lm")))
MODULE.entry_points = ("forward", "aforward")

define_agent(AGENT, AgentSpec(NAME, positional="signature tools", model="lm"))
AGENT.method("forward", "aforward")(
    lambda vm, call: run_team(
        vm, call.this, "", model=call.this.vars.get("lm") or SETTINGS.vars["lm"] or UNKNOWN
    )
)

FRAMEWORK: Final = Framework(
    NAME,
    {"dspy": ()},
    "Tool ReAct ReActV2 CodeAct",
    LIBRARY,
    supplied_tools="(finish|submit)$",
    test_style=TestStyle(call_styles=(CallStyle("func"),)),
)
