"""How drafted evals run a part of a LangGraph graph. A state stands in for the steps before it."""

import re
from collections.abc import Mapping
from typing import Final

from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.langchain import BOUND_MODEL, LAMBDA, PIPED
from evalgap.frameworks.langchain import harness as langchain
from evalgap.frameworks.langchain.runnables import RUNNABLE
from evalgap.frameworks.langgraph.builder import (
    BRANCHES,
    BUILDER,
    NODE_OPTIONS,
    NODES,
    ROUTERS,
    SCHEMA,
    Successor,
)
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value, contents_of, present
from evalgap.interpreter.values.entities import External, Instance, Native, is_a, unwrapped

_IMPORTS: Final = """
import asyncio
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
"""
_HELPERS: Final = '''
THREAD = {"configurable": {"thread_id": "1"}}

class Unserialized:
    """Lets a checkpoint hold anything, such as a mock."""

    def dumps_typed(self, value):
        return "object", value

    def loads_typed(self, pair):
        return pair[1]

def compiled_from(builder, store=None):
    saver = InMemorySaver(serde=Unserialized())
    return builder.compile(checkpointer=saver, store=store or InMemoryStore())

def idle_from(graph, step):
    """The graph with its breakpoints. It starts at this step, and no step acts."""
    nodes = {}
    for name, node in graph.nodes.items():
        triggers = [START] if name == step else []
        idle = {"bound": RunnableLambda(lambda state: None), "triggers": triggers}
        nodes[name] = node.copy({**idle, "writers": node.writers[:1]})
    return graph.copy({"nodes": nodes, "checkpointer": InMemorySaver()})

def as_in_a_run(graph, context=None):
    """The thread, with what else a run gives its routers."""
    runtime = {"__pregel_runtime": Runtime(store=graph.store, context=context)}
    return {"configurable": THREAD["configurable"] | runtime}

def conversation(builder, step, state, outputs, context=None):
    """Only this step runs, so no tool does. Each call is answered from `outputs`."""
    alone = StateGraph(builder.state_schema, builder.context_schema)
    alone.add_node(step, builder.nodes[step].runnable).set_entry_point(step)
    graph = alone.compile(store=InMemoryStore())
    for _ in range(5):
        state = asyncio.run(graph.ainvoke(state, THREAD, context=context))
        calls = state["messages"][-1].tool_calls
        for call in calls:
            text = outputs.get(call["name"], "Done.")
            state["messages"].append(ToolMessage(text, tool_call_id=call["id"]))
        if not calls:
            break
    return state
'''
_AFTER: Final = """
compiled = compiled_from(BUILDER, store=STORE)
compiled.update_state(ROUTING, {}, as_node=SOURCE)
"""
_NEXT: Final = "assert compiled.get_state(THREAD).next == {}\n"
# The first assertion keeps any other step from running.
_STEP: Final = _NEXT.format("(STEP,)") + (
    "result = compiled.invoke(None, THREAD, interrupt_after='*', context=CONTEXT)\n"
)
_ENTER: Final = _AFTER.format("Command(goto=STEP, update=STATE)") + _STEP
_ALONE: Final = """
compiled = idle_from(AGENT, NAME)
updates = list(compiled.stream({}, THREAD))
"""
_LIVE: Final = """
result = conversation(BUILDER, STEP, STATE, OUTPUTS, context=CONTEXT)
called = tools_called(result)
"""
_BUILDS_A_MODEL: Final = re.compile(r"Chat[A-Z]\w+|AzureChatOpenAI|init_chat_model")


def _parts(vm: Machine, graph: Instance, source: str, step: str) -> Mapping[str, Value]:
    def entry(table: str, name: str) -> Value:
        return present(dict(containers.pairs_of(vm, graph.vars.get(table))).get(name))

    branches = [present(each) for each in containers.items_of(vm, graph.vars.get(BRANCHES, UNKNOWN))]
    routers = [
        each.router if type(each) is Successor else each
        for each in (option for branch in branches for option in vm.choices(branch))
        if source and getattr(each, "source", "") in (source, step, "")
    ]
    own = (entry(NODES, step) or UNKNOWN, entry(NODE_OPTIONS, step), entry(NODE_OPTIONS, "")) if step else ()
    schemas = (graph.vars.get(SCHEMA), graph.vars.get("context_schema"))
    return {"routers": tuple(routers), "step": own, "schema": schemas}


def _spellings(graph: Value) -> dict[str, str]:
    routers = filter(None, map(unwrapped, contents_of(getattr(graph, "vars", {}).get(ROUTERS))))
    taken = {each.arg for router in routers for each in router.definition.parameters}
    is_plain = taken.isdisjoint({"store", "runtime", "writer"})
    return {
        "BUILDER": "AGENT" if is_a(graph, BUILDER) else "AGENT.builder",
        "ROUTING": "THREAD" if is_plain else "as_in_a_run(compiled, context=CONTEXT)",
    }


def _is_of_model(callee: Value) -> bool:
    if type(callee) is not Native:
        name = callee.last if type(callee) is External else getattr(callee, "name", "")
        return name == "bind_tools" or (type(callee) is External and bool(_BUILDS_A_MODEL.fullmatch(name)))
    if not is_a(callee.this, BOUND_MODEL):
        return is_a(callee.this, RUNNABLE) or is_a(callee.this, LAMBDA)
    # A dict is a provider's own tool, which it runs itself.
    return PIPED not in callee.this.vars and Map not in map(type, contents_of(callee.this.vars["tools"]))


HARNESS: Final = Harness(
    langchain.IMPORTS + _IMPORTS,
    langchain.HELPERS + _HELPERS,
    dispatch=_AFTER.format("{'messages': [calling(NAME, ARGUMENTS)]}") + _STEP + langchain.DISPATCHED,
    pauses={
        "before": _ALONE + "assert updates == [{'__interrupt__': ()}]",
        "after": _ALONE + "assert updates == [{NAME: None}, {'__interrupt__': ()}]",
        "inside": _ENTER + "assert '__interrupt__' in result",
    },
    route=_AFTER.format("STATE") + _NEXT.format("TARGETS"),
    supplied=("store",),
    jump=_ENTER.replace("result = ", "") + _NEXT.format("TARGETS"),
    live=_LIVE,
    is_of_model=_is_of_model,
    answer=langchain.HARNESS.answer,
    mocks_any_tool=True,
    spellings=_spellings,
    context="context",
    context_class="context_schema",
    parts=_parts,
    data=("schema", "name", "metadata", "input_schema", "retry_policy"),
    any_model="MagicMock()",
    coroutines={"invoke": "ainvoke", "update_state": "aupdate_state"},
)
