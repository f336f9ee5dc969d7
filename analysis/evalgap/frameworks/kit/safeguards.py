"""Guardrails and approval steps that a library supplies. They have no code to verify, but can be lost."""

from __future__ import annotations

import re
from typing import Final

from evalgap.frameworks.kit.facts import GuardFact, Holder
from evalgap.frameworks.kit.tools import tools_in
from evalgap.interpreter import logic
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Map, Value
from evalgap.interpreter.values.entities import External, Instance
from evalgap.model import Safeguard

_GUARDING: Final = re.compile(r"guard|pii|moderat|injection|shield|armor|approval|limit|human", re.IGNORECASE)
_ASKING: Final = (
    "needs_approval",
    "require_approval",
    "requires_approval",
    "require_confirmation",
    "approval_mode",
)


def declare_library_guard(vm: Machine, setting: str, item: Value, holder: Holder | None) -> None:
    """Declares an item of an agent's setting, if it is a library's guardrail or a tool that asks first."""
    made_by = item.cls if type(item) is Instance else item
    if vm.is_eval or not holder or type(made_by) is not External:
        return
    options = item.vars if type(item) is Instance else {}
    if setting != "tools" and _GUARDING.search(f"{setting} {made_by.last}"):
        about = [each for each in options.get("args", ())[:1] if type(each) is str and each.isidentifier()]
        vm.facts.append(GuardFact(holder, Safeguard(made_by.last + "".join(f"({each!r})" for each in about))))
    if type(config := options.get("tool_config")) is Map:
        options = options | config.vars
    if setting == "tools" and any(_asks(vm, options.get(key)) for key in _ASKING):
        declare_approvals(vm, item, holder)


def declare_approvals(vm: Machine, tools: Value, holder: Holder | None) -> None:
    """Declares that a library asks a person before each of these tools."""
    if holder and not vm.is_eval:
        vm.facts.extend(
            GuardFact(holder, Safeguard(None, each.name)) for each in tools_in(vm, tools) if each.name
        )


def _asks(vm: Machine, flag: Value) -> bool:
    return flag not in ("never", "never_require") and logic.truth(vm, flag) is not False
