"""The interface that each framework's module implements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evalgap.frameworks.kit.testing import TestStyle
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Module


@dataclass(frozen=True, slots=True)
class FirstAgentRule:
    """That some of an agent's guardrails run only if a run starts at that agent."""

    agent_class: str
    setting: str
    reason: str
    """The rule, as a clause."""
    handoff_names: tuple[str, ...]
    """The settings and functions that make an agent the target of a handoff."""
    starting_word: str
    """Source that starts a run."""
    resuming_words: tuple[str, ...]
    """Source by which the agent that ended one run may start the next."""


@dataclass(frozen=True, slots=True)
class HandoffSign:
    """A method of the library whose arguments show a handoff, for `evalgap verify` to watch."""

    module: str
    method: str
    source: str
    """The way from an argument to the name of the agent that hands off, such as `event.author`."""
    target: str


@dataclass(frozen=True, slots=True)
class Framework:
    name: str
    packages: Mapping[str, Sequence[str]]
    """Its import names. With each, names in its `__init__.py` by which a vendored copy is recognised."""
    words: str
    """Names, separated by spaces, of which code that declares something must use one."""
    library: Library
    on_module: Callable[[Machine, Module], None] | None = None
    """Finds what a module declares by convention, with no call."""
    documents: Mapping[str, Callable[[Machine, str], None]] = field(default_factory=dict)
    """Readers of the files that declare agents with no Python, by file name."""
    has_common_name: bool = False
    """Whether many projects have a package of their own with this framework's import name."""
    project_files: tuple[str, ...] = ()
    """File names that mark the folder of a project."""
    instruction_files: tuple[str, ...] = ()
    """Files in the root that it may give the model, though no code names them."""
    supplied_tools: str = ""
    """A pattern for the names of the tools and routes that it, or its model's provider, adds by itself."""
    handoff_tools: Mapping[str, str] = field(default_factory=dict)
    """The tools that it supplies for handoffs, each with the argument that names the target."""
    handoff_sign: HandoffSign | None = None
    tool_sources: tuple[str, ...] = ()
    """Words in an agent's file that show it to get tools when it runs. Case is ignored."""
    member_settings: tuple[str, ...] = ()
    """The arguments that give an agent other agents."""
    served_tool_sources: tuple[str, ...] = ()
    """Words in a server's project that show it to get, rename or drop tools when it runs."""
    guardrail_makers: tuple[str, ...] = ()
    """The decorators and classes that make a guardrail of a function, and attach it to nothing."""
    first_agent_rule: FirstAgentRule | None = None
    raises_on_unmapped_route: bool = False
    """Whether a router's label that is not in its map is an error. Otherwise it ends the run."""
    calls_every_tool: tuple[str, ...] = ()
    """Pieces of source that choose a fake model which calls each tool that it is offered."""
    test_style: TestStyle = field(default_factory=TestStyle)
