"""Drafts the eval that closes a finding, ready to insert."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from evalgap.model import Analysis, EvalgapError, Finding, RealInputs
from evalgap.suggestions.available import Suggestion, agent_offers, offers, unit_test_title

if TYPE_CHECKING:
    from evalgap.suggestions.drafting import WorkspaceView

__all__ = ["Suggestion", "offers", "suggest"]


def suggest(
    workspace: WorkspaceView,
    analysis: Analysis,
    finding: Finding,
    real: RealInputs | None = None,
    limit: int | None = None,
) -> list[Suggestion]:
    """The preferred one first, and none that is already there. `analysis` is the workspace's latest."""
    from evalgap.interpreter.limits import failure
    from evalgap.runtime import with_room_to_work

    drafts = _drafts(workspace, analysis, finding, real or {})
    try:
        return with_room_to_work(lambda: list(islice(filter(None, drafts), limit)))
    except (EvalgapError, OSError):
        raise
    except Exception as error:
        problem = failure(finding.span.path, finding.span.line, error)
        raise EvalgapError(f"No eval could be drafted for {finding.span}: {problem.message}") from error


def _drafts(
    workspace: WorkspaceView, analysis: Analysis, finding: Finding, real: RealInputs
) -> Iterator[Suggestion | None]:
    from evalgap.suggestions.agents.drafting import AgentDrafting
    from evalgap.suggestions.drafting import Drafting

    title, of_agents = unit_test_title(analysis, finding), AgentDrafting(workspace, analysis)
    if title:
        yield Drafting(workspace, analysis, finding, real).suggestion(title)
    yield from (of_agents.suggestion(*each) for each in agent_offers(analysis, finding).items())
