"""`evalgap review`: one undecided finding at a time. Each answer is one line, so answers can be piped."""

import sys
from argparse import Namespace
from collections import deque
from collections.abc import Mapping

from evalgap.model import EvalgapError
from evalgap.review import Classification, Reason, Reviewed
from evalgap_server.cli.console import complain, emit, styler_for
from evalgap_server.cli.decide import decide
from evalgap_server.cli.opening import keep_history, least_severity, open_report
from evalgap_server.cli.suggest import add_eval, draft
from evalgap_server.project import Project
from evalgap_server.reports import text
from evalgap_server.wording import count

_KEYS = {
    "a": "add_eval",
    "l": "valid_later",
    "c": "already_covered",
    "n": "not_relevant",
    "s": "suppressed",
    "w": "write",
    "k": "skip",
    "u": "undo",
    "q": "quit",
}


def review(options: Namespace) -> None:
    report = open_report(options)
    waiting = report.undecided(least_severity(options))
    if not waiting:
        emit(report.notice if not report.behaviors and report.notice else "No finding awaits a decision.")
        return
    walk = _Walk(report.project, waiting)
    try:
        walk.run()
    finally:
        if walk.decided:
            keep_history(walk.project)
        left = len(waiting) - len(walk.decided) - walk.closed
        emit("", f"Saved {count(len(walk.decided), 'decision')}. {count(left, 'finding')} still undecided.")


class _Walk:
    def __init__(self, project: Project, waiting: list[str]) -> None:
        self.project = project
        self.decided: list[str] = []
        self.closed = 0
        self._waiting = deque(waiting)
        self._numbers = {
            finding_id: f"{number}/{len(waiting)}" for number, finding_id in enumerate(waiting, 1)
        }
        self._styler = styler_for(project.root)

    def run(self) -> None:
        while self._waiting:
            if reviewed := self.project.findings.get(self._waiting.popleft()):
                self._consider(reviewed)
            else:
                self.closed += 1

    def _consider(self, reviewed: Reviewed) -> None:
        finding, styler = reviewed.finding, self._styler
        emit("", styler(f"Finding {self._numbers[finding.id]}", "bold"))
        emit(*text.explanation(self.project, self.project.main_behavior(finding), styler), "")
        offered = self.project.suggestions(finding)
        if offered:
            emit(*draft(offered[0], styler), "")
        missing = {"write": not offered, "undo": not self.decided}
        choice, note = self._choose({key: word for key, word in _KEYS.items() if not missing.get(word)})
        if choice == "quit":
            self._waiting.clear()
        elif choice == "undo":
            last = self.decided.pop()
            if undone := self.project.findings.get(last):
                emit(styler(decide(self.project, undone, None, None, "")))
            self._waiting.extendleft((finding.id, last))
        elif choice == "write":
            try:
                self.project, outcome = add_eval(self.project, finding, offered[0], styler)
            except EvalgapError as error:
                complain(str(error))
                self.project = self.project.rescanned()
                self._waiting.appendleft(finding.id)
                return
            if finding.id not in self.project.findings:
                self.closed += 1
            emit(outcome)
        elif choice != "skip":
            classification = Classification(choice)
            reason = self._reason(classification)
            emit(styler(decide(self.project, reviewed, classification, reason, note)))
            self.decided.append(finding.id)

    def _list(self, choices: Mapping[str, str]) -> None:
        emit("  ".join(f"{self._styler(f'[{key}]', 'bold')} {word}" for key, word in choices.items()))

    def _choose(self, choices: dict[str, str]) -> tuple[str, str]:
        """A key or its word, then an optional note."""
        self._list(choices)
        while (answer := _ask("Key, and a note if you like: ")) is not None:
            word, _, note = answer.partition(" ")
            if (choice := choices.get(word.lower(), word.lower())) in choices.values():
                return choice, note.strip()
            emit(f"Answer with one of {', '.join(choices)}.")
        return "quit", ""

    def _reason(self, classification: Classification) -> Reason | None:
        if not classification.reasons:
            return None
        choices = {str(number): reason for number, reason in enumerate(classification.reasons, start=1)}
        self._list(choices)
        while answer := _ask("Reason, or Enter for none: "):
            if answer in choices or answer in choices.values():
                return choices.get(answer) or Reason(answer)
            emit(f"Answer with a number from 1 to {len(choices)}, or with nothing.")
        return None


def _ask(prompt: str) -> str | None:
    """None when the input has ended."""
    emit(prompt, end="")
    line = sys.stdin.readline()
    if not (line and sys.stdin.isatty()):
        emit("")
    return line.lstrip("\ufeff").strip() if line else None
