"""How drafted evals run a part of a LangGraph graph. A state stands in for the steps before it."""

from collections.abc import Mapping
from typing import Final

from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.langchain import harness as langchain
from evalgap.frameworks.langgraph.builder import BRANCHES, BUILDER, NODE_OPTIONS, NODES, SCHEMA, Successor
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, present
from evalgap.interpreter.values.entities import Instance, is_a

_IMPORTS: Final = """
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
"""
_HELPERS: Final = '''
THREAD = {"configurable": {"thread_id": "1"}}

def idle_from(graph, step):
    """The graph with its breakpoints. It starts at this step, and no step acts."""
    nodes = {}
    for name, node in graph.nodes.items():
        triggers = [START] if name == step else []
        idle = {"bound": RunnableLambda(lambda state: None), "triggers": triggers}
        nodes[name] = node.copy({**idle, "writers": node.writers[:1]})
    return graph.copy({"nodes": nodes, "checkpointer": InMemorySaver()})
'''
_AFTER: Final = """
compiled = BUILDER.compile(checkpointer=InMemorySaver(), store=InMemoryStore())
compiled.update_state(THREAD, {}, as_node=SOURCE)
"""
_NEXT: Final = "assert compiled.get_state(THREAD).next == {}\n"
# The first assertion keeps any other step from running.
_STEP: Final = _NEXT.format("(STEP,)") + "result = compiled.invoke(None, THREAD, interrupt_after='*')\n"
_ENTER: Final = _AFTER.format("Command(goto=STEP, update=STATE)") + _STEP
_ALONE: Final = """
compiled = idle_from(AGENT, NAME)
updates = list(compiled.stream({}, THREAD))
"""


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
    return {"routers": tuple(routers), "step": own, "schema": graph.vars.get(SCHEMA)}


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
    only_in_a_run=("store", "runtime", "writer"),
    jump=_ENTER.replace("result = ", "") + _NEXT.format("TARGETS"),
    spellings=lambda graph: {"BUILDER": "AGENT" if is_a(graph, BUILDER) else "AGENT.builder"},
    parts=_parts,
    data=("schema", "name", "metadata", "input_schema", "retry_policy"),
    any_model="MagicMock()",
    coroutines={"invoke": "ainvoke", "update_state": "aupdate_state"},
)
