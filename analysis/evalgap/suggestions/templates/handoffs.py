"""The template of a test for a handoff. The model decides on it, so the request is left open."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from evalgap.frameworks import framework_named
from evalgap.index.codebase import Codebase
from evalgap.model import Agent, Analysis, Behavior
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.nodes import filled, literal, ref, skip_mark, with_own_imports
from evalgap.suggestions.output.writer import add_tests
from evalgap.suggestions.seeds.placement import file_for_tests_of
from evalgap.suggestions.simulation.simulator import Simulator

if TYPE_CHECKING:
    from evalgap.suggestions.drafting import WorkspaceView


def handoff_test(
    project: WorkspaceView, analysis: Analysis, title: str, behavior: Behavior
) -> Suggestion | None:
    codebase, simulator = project.codebase, Simulator(project.codebase)
    holders = (each for each in analysis.agents if behavior.id in each.behavior_ids)
    agent = next((each for each in holders if each.name == behavior.subject), None)
    origin = agent.span.path if agent else behavior.span.path
    path = file_for_tests_of(codebase, origin)
    file = codebase.file(path) if path in codebase else None
    name = "_".join(
        re.findall(r"[a-z\d]+", f"test {behavior.subject} hands off to {behavior.action}".lower())
    )
    if not project.contents.in_scope(path) or (file and (file.problems or file.find(name))):
        return None
    module = simulator.module_name(origin, path)
    todo = f"TODO: a request on which {behavior.subject} {behavior.description}"
    template = framework_named(behavior.framework).test_style.check_handoff
    assert template
    imported = ref(module, agent.symbol) if agent and _can_import(codebase, agent, module) else literal(...)
    body = filled(template, AGENT=imported, REQUEST=literal(todo), TARGET=literal(behavior.action))
    marks = [skip_mark("TODO: write the request. It calls the real model and the real tools.")]
    test = ast.FunctionDef(name, ast.arguments([], [], None, [], [], None, []), body, marks, None, lineno=0)
    tests, imports = with_own_imports(*simulator.linked(path, [test]))
    written = add_tests(file.text if file else "", (), tests, imports)
    return written and Suggestion(title, path, written.text, not file, written.snippet, written.line, False)


def _can_import(codebase: Codebase, agent: Agent, module: str) -> bool:
    if agent.span.path not in codebase:
        return False
    is_global = re.search(rf"(?m)^{re.escape(agent.symbol)}\b.*=", codebase.file(agent.span.path).text)
    return bool(is_global) and all(each.isidentifier() for each in (agent.symbol, *module.split(".")))
