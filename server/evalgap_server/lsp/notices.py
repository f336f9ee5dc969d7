"""Messages and status about a whole root, such as a bad config. Diagnostics are for findings alone."""

from collections.abc import Sequence

from lsprotocol.types import MessageType

from evalgap.model import ProblemKind, Status
from evalgap.review import DECISIONS_PATH
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.snapshot import Snapshot
from evalgap_server.lsp.view import View


class Notices:
    """Says a thing once, and again only if it went away and came back."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._said: dict[object, Sequence[str]] = {}

    def say(self, topic: object, messages: Sequence[str], level: MessageType) -> None:
        for message in messages:
            if message not in self._said.get(topic, ()):
                self._editor.tell(message, level)
        self._said[topic] = messages

    def about(self, root: str, snapshot: Snapshot | None, fault: str) -> None:
        self.say((root, "fault"), [fault] if fault else [], MessageType.Error)
        if snapshot is None:
            return
        damage = [str(problem) for problem in snapshot.review.problems if problem.path == DECISIONS_PATH]
        self.say((root, "decisions"), damage[:1], MessageType.Warning)
        if snapshot.review.shown and not snapshot.analysis.eval_total:
            message = f"No evals were found in {root}, so nothing is verified. Start with the warnings."
            self.say((root, "no evals"), [message], MessageType.Info)


def status(
    views: Sequence[View], files: Sequence[tuple[View, str]], faults: list[str], scanning: bool
) -> dict[str, object]:
    """The parameters of `evalgap/status`."""
    analyses = [view.snapshot.analysis for view in views]
    statuses = [each.status for analysis in analyses for each in analysis.assessments.values()]
    kinds = [problem.kind for analysis in analyses for problem in analysis.problems]
    shown = [each for view, path in files for each in view.shown(path)]
    undecided = [finding for finding, decision in shown if not decision]
    return {
        "scanning": scanning,
        "gaps": sum(each.is_certain for each in undecided),
        "unconfirmed": sum(not each.is_certain for each in undecided),
        "deferred": len(shown) - len(undecided),
        "behaviors": len(statuses),
        "unavailable": statuses.count(Status.UNAVAILABLE),
        "unreadable": kinds.count(ProblemKind.UNREADABLE),
        "errors": faults,
    }
