"""How tests of a framework's tools and agents are written. Drafted evals are built from these."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from evalgap.interpreter.values.entities import LibraryClass


class CallStyle(NamedTuple):
    """How a test calls a tool, so that the body's own result or exception comes back."""

    attribute: str = ""
    """The method or attribute to call. With none, the tool itself is called."""
    if_async: str = ""
    as_mapping: bool = False
    """Whether it takes the arguments as one dict, and validates them."""


DIRECT: Final = CallStyle()


class Template(NamedTuple):
    """Python source, in which each name in capitals is filled in."""

    code: str
    imports: tuple[str, ...] = ()
    """The import statements that it needs."""


class BodyPatch(NamedTuple):
    """Where a decorated tool keeps its body, for `patch.object` to replace."""

    decorators: tuple[str, ...]
    owner: str
    """An expression of TOOL, or else of AGENT and the tool's NAME."""
    attribute: str
    is_awaited: bool = False
    """Whether it is a coroutine function, whatever the body is."""
    is_sync_only: bool = False


@dataclass(frozen=True, slots=True)
class TestStyle:
    call_styles: tuple[CallStyle, ...] = (DIRECT,)
    """For a tool that the framework has wrapped, the best first."""
    lends_tools: bool = False
    """Whether other frameworks take its tools too, which are then called in its styles."""
    run_agent: Template | None = None
    """An expression that runs AGENT on REQUEST."""
    answer: str = "RESULT"
    """The agent's last words, in the RESULT of a run."""
    check_handoff: Template | None = None
    """Statements that run AGENT on REQUEST, and assert that TARGET took over."""
    run_node: Template | None = None
    """Statements that make NODE the only step, NAME, of a graph of STATE. The last one runs it on INPUT."""
    run_async_node: Template | None = None
    body_patch: BodyPatch | None = None
    tool_methods: tuple[str, ...] = ()
    """The methods of a tool class that are looked up on each call, and so can be patched."""
    intercept_tools: Template | None = None
    """In place of patches: statements, then a context manager in which AGENT calls `mocks[name]`."""
    intercepted_result: str = "VALUE"
    """What such a mock returns for the text VALUE."""
    examples: Mapping[str, Template] = field(default_factory=dict)
    """A value of each of its types, by the type's name. It may hold the string TEXT."""
    tool_call_message: Template | None = None
    """A model's message whose `tool_calls` are CALLS."""
    pure_modules: tuple[str, ...] = ()
    """Its modules that only make data, so that a test may really call them."""
    model_class: LibraryClass | None = None
    """The base of its language models. Its own fakes of one, and a test's, call no service."""
    versioned_results: LibraryClass | None = None
    """A class whose methods' results change shape between versions, so that a test checks only effects."""
