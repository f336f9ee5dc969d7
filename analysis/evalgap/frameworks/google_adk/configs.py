"""ADK agents that are written in YAML."""

from __future__ import annotations

import posixpath

from evalgap.frameworks.google_adk.agents import AGENT, BASE_AGENT
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.configs import at_word, imported, read_config
from evalgap.frameworks.kit.tools import name_of
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value


def read_agent(vm: Machine, path: str, above: tuple[str, ...] = ()) -> Value:
    """An agent written in YAML, with those that it refers to."""
    config = UNKNOWN if path in above else read_config(vm, path)
    if type(config) is not Map:
        return UNKNOWN

    def resolve(entry: Value) -> Value:
        fields = entry.vars if type(entry) is Map else {}
        if relative := name_of(vm, fields.get("config_path")):
            return read_agent(
                vm, posixpath.normpath(posixpath.join(posixpath.dirname(path), relative)), (*above, path)
            )
        module, _, name = (name_of(vm, fields.get("code", fields.get("name"))) or "").rpartition(".")
        return imported(vm, path, module or "google.adk.tools", name) if name else UNKNOWN

    settings = {key: value for key, value in config.entries() if type(key) is str}
    for key in [each for each in settings if each == "tools" or each.endswith("_callbacks")]:
        settings[key.replace("_callbacks", "_callback")] = vm.new_list(
            map(resolve, each_of(vm, settings[key]))
        )
    below = [(entry, resolve(entry)) for entry in each_of(vm, settings.pop("sub_agents", None))]
    cls = AGENT if settings.get("agent_class") in (None, "LlmAgent") else BASE_AGENT
    with at_word(vm, path, "name"):
        agent = calls.call(vm, cls, [], settings)
    for entry, inner in below:
        with at_word(vm, path, getattr(entry, "vars", {}).get("config_path")):
            containers.extend(vm, agent.vars["sub_agents"], [inner])
    return agent
