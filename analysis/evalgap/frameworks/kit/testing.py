"""How tests of a framework's tools and agents are written. Drafted evals are built from these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Instance, LibraryClass


class Releases(NamedTuple):
    """Past releases of a distribution."""

    distribution: str
    module: str
    """What code that uses it imports."""
    since: tuple[int, ...]
    before: tuple[int, ...]


class CallStyle(NamedTuple):
    """How a test calls a tool, so that the body's own result or exception comes back."""

    attribute: str = ""
    """The method or attribute to call. With none, the tool itself is called."""
    if_async: str = ""
    as_mapping: bool = False
    """Whether it takes the arguments as one dict, and validates them."""
    decorator: str = ""
    """If given, it is the only style for a function that has this decorator, and is for no other."""
    releases: Releases | None = None
    """If given, it is only for a project that is held to one of these."""
    by_position: bool = False
    """Whether it has its own names for the parameters."""
    then: str = ""
    """The source of one more argument, after the unit's own."""
    context: str = ""
    """If given, it is a coroutine that takes a context, of a type with this in its name, and then JSON."""


DIRECT: Final = CallStyle()


class Template(NamedTuple):
    """Python source, in which each name in capitals is filled in."""

    code: str
    imports: tuple[str, ...] = ()
    """The import statements that it needs."""


@dataclass(frozen=True, slots=True)
class Harness:
    """How a test runs a real agent, with a scripted model or with its own.

    Each script is the source of a test's body, in which the names in capitals are filled in. Its last
    assertions are the checks. A keyword that is given None is left out.
    """

    imports: str
    """Those that the helpers and scripts need."""
    helpers: str
    """Functions and classes. A test file gets those that its tests name, and every fixture."""
    dispatch: str = ""
    """The model calls the tool NAME with ARGUMENTS, and is told a result that holds TEXT."""
    handoff: str = ""
    """The model hands off to TARGET, by the tool NAME, in an AGENT that is SOURCE or its team."""
    delegation: str = ""
    """The model gives a task to TARGET, which has no tool of its own."""
    pauses: Mapping[str, str] = field(default_factory=dict)
    """The run waits for a person `before` or `after` the tool or step NAME, or `inside` the STEP."""
    trips: Mapping[str, str] = field(default_factory=dict)
    """By the setting or method that holds it, a guardrail answers with REFUSAL.

    What it refuses is the request TEXT, the model's OUTPUT, a call of NAME with ARGUMENTS, or a result TEXT.
    A key that goes on with a function's name is for a guardrail that returns what that function gives.
    """
    hook_arguments: Mapping[str, str] = field(default_factory=dict)
    """By a guardrail's parameter, the source of a value in the shape that it is given."""
    route: str = ""
    """Once SOURCE has written STATE, the steps that come next are TARGETS."""
    supplied: tuple[str, ...] = ()
    """The parameters of a step that a script can give it, by their names in capitals."""
    jump: str = ""
    """STEP follows SOURCE, runs on STATE, and itself picks TARGETS."""
    live: str = ""
    """Its own model answers REQUEST, and no tool runs: each gives its entry in OUTPUTS.

    It leaves the names of the tools that were `called`. In a graph only the STEP runs, from STATE.
    """
    is_of_model: Callable[[Value], bool] = lambda callee: False
    """Whether a call by that step only prepares its model or asks it, and so is not to be mocked."""
    answer: str = ""
    """The agent's last words in that run, as text."""
    mocks_any_tool: bool = False
    """Whether that run can give a result for a tool whose code is not the repository's."""
    fits: Callable[[Instance], bool] = lambda agent: True
    """Whether the scripts can run this agent."""
    spellings: Callable[[Value], Mapping[str, str]] = lambda agent: {}
    """More names in capitals, where what they stand for depends on the agent."""
    parts: Callable[[Machine, Instance, str, str], Mapping[str, Value]] = lambda vm, agent, *_: agent.vars
    """By setting, all that may take part in a run, given the SOURCE and STEP of a graph's script."""
    replaced: tuple[str, ...] = ()
    """The attributes, of the agent or its parts, that take no part in a script's run."""
    data: tuple[str, ...] = ()
    """Those in which a library's object, or a value that is not known, does nothing."""
    harmless: str = ""
    """A pattern for the names of the other library classes whose objects an agent may hold."""
    switches: Mapping[str, str] = field(default_factory=dict)
    """The settings that a test may turn off, each with the source of the value that does it."""
    on_handoff: tuple[str, ...] = ()
    """The attributes of a handoff that run only if it is taken. If there are any, its target runs too."""
    members: str = ""
    """The setting that holds a team's agents, any of which may run."""
    context: str = ""
    """The attribute by which a tool or hook gets at CONTEXT."""
    context_class: str = ""
    """The setting that names the class of CONTEXT."""
    any_context: Callable[[str], str] = lambda code: "MagicMock()"
    """The source of a CONTEXT for code that is not seen to need a certain one."""
    any_model: str = "'unused'"
    """What to give a factory that takes a model."""
    coroutines: Mapping[str, str] = field(default_factory=dict)
    """The methods to call in place of these, if some of the agent's code is async."""
    retry_errors: tuple[str, ...] = ()
    """The exceptions whose message goes to the model, and that do not end the run."""
    sweep: str = ""
    """The API operation NAME is called with each of the `arguments` that `data` draws, and sends nothing."""


@dataclass(frozen=True, slots=True)
class TestStyle:
    call_styles: tuple[CallStyle, ...] = (DIRECT,)
    """For a tool that the framework has wrapped, the best first."""
    lends_tools: bool = False
    """Whether other frameworks take its tools too, which are then called in its styles."""
    run_agent: Template | None = None
    """An expression that runs AGENT on REQUEST, for a framework with no `harness`."""
    answer: str = "RESULT"
    """The agent's last words, in the RESULT of a run."""
    harness: Harness | None = None
    run_node: Template | None = None
    """Statements that make NODE the only step, NAME, of a graph of STATE. The last one runs it on INPUT."""
    run_async_node: Template | None = None
    in_graph: tuple[Template, ...] = ()
    """Where the FUNCTION that was added to a GRAPH under a LABEL may be. A runnable holds it there."""
    runnable: CallStyle = DIRECT
    """How to call the function that such a runnable holds."""
    builders: tuple[LibraryClass, ...] = ()
    """The classes whose methods only put a graph together."""
    required: Mapping[LibraryClass, tuple[str, ...]] = field(default_factory=dict)
    """The texts that a base class's constructor must be given."""
    tool_bodies: Mapping[str, str] = field(default_factory=dict)
    """By decorator, the attribute in which a tool keeps its function, for `patch.object` to replace."""
    tool_methods: tuple[str, ...] = ()
    """The methods of a tool class that are looked up on each call, and so can be patched."""
    examples: Mapping[str, Template] = field(default_factory=dict)
    """A value of each of its types, by `name` or `package:name`. It may hold the string TEXT."""
    tool_call_message: Template | None = None
    """A model's message whose `tool_calls` are CALLS."""
    pure_modules: tuple[str, ...] = ()
    """Its modules that only make data, so that a test may really call them."""
    copiers: tuple[str, ...] = ()
    """As `Class.method`, those that only copy an object with some of its fields changed."""
    model_class: LibraryClass | None = None
    """The base of its language models. Its own fakes of one, and a test's, call no service."""
    versioned_results: LibraryClass | None = None
    """A class whose methods' results change shape between versions, so that a test checks only effects."""
