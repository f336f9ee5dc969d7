"""Findings as diagnostics, and keeping the editor's copy of them up to date."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lsprotocol import types

from evalgap.model import Finding, Severity
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.uris import join
from evalgap_server.lsp.view import View

SOURCE = "evalgap"
MOST_RELATED = 3


def diagnostics(view: View, path: str, in_hover: bool) -> Iterator[types.Diagnostic]:
    """One that the editor puts above the hover leaves its links to that, so that the advice stays in view."""
    underlined = set()
    for finding, decision in view.shown(path):
        if (place := view.placer(path).range(finding.span)) is None:
            continue
        main = view.snapshot.analysis.behaviors[finding.behavior_ids[0]]
        unit = main.unit_id or main.subject
        is_worst = unit not in underlined or finding.severity is Severity.HIGH
        wanted = {"all": True, "worst": is_worst, "none": False}[view.settings.underline]
        underline = wanted and not decision
        if underline:
            underlined.add(unit)
        message = finding.message if finding.is_certain else f"Unconfirmed: {finding.message}"
        yield types.Diagnostic(
            place,
            f"{message} ({decision})" if decision else message,
            severity=_loudness(finding) if underline else types.DiagnosticSeverity.Hint,
            code=finding.code.value,
            source=SOURCE,
            related_information=None if in_hover else _related(view, finding) or None,
            data={
                "finding_id": finding.id,
                "severity": finding.severity.value,
                "certain": finding.is_certain,
            },
        )


def _loudness(finding: Finding) -> types.DiagnosticSeverity:
    is_quiet = finding.severity is Severity.LOW or not finding.is_certain
    return types.DiagnosticSeverity.Information if is_quiet else types.DiagnosticSeverity.Warning


def _related(view: View, finding: Finding) -> list[types.DiagnosticRelatedInformation]:
    return [
        types.DiagnosticRelatedInformation(view.location(each.eval.span), f"{each.eval.name} {each.note}")
        for each in finding.closest[:MOST_RELATED]
    ]


class _Sent(NamedTuple):
    made_from: object
    uri: str
    diagnostics: list[types.Diagnostic]


class Publisher:
    """Remembers what the editor has, so that it sends only what changed and can clear what went."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._sent: dict[str, _Sent] = {}
        self._owed: set[str] = set()

    def publish(self, files: Iterable[tuple[View, str]]) -> None:
        """Leaves the editor with the diagnostics of these files, and no others."""
        leftover = set(self._sent)
        for view, path in files:
            real = join(view.root, path)
            leftover.discard(real)
            self._update(real, view, path)
        for real in leftover:
            self._clear(self._sent.pop(real))

    def owe(self, real: str) -> None:
        """Has a file's diagnostics sent even if unchanged: editors forget them on opening or closing it."""
        self._owed.add(real)

    def _update(self, real: str, view: View, path: str) -> None:
        made_from = (
            view.shown(path),
            view.snapshot.texts.get(path),
            view.documents.open.get(real),
            view.settings,
        )
        before = self._sent.get(real)
        is_owed = real in self._owed
        if before and before.made_from == made_from and not is_owed:
            return
        self._owed.discard(real)
        found = list(diagnostics(view, path, self._editor.hovers_diagnostics))
        now = self._sent[real] = _Sent(made_from, view.uri(path), found)
        if before and before.uri != now.uri:
            # First, since to the editor the two spellings may be one file.
            self._clear(before)
            before = None
        if is_owed or now.diagnostics != (before.diagnostics if before else []):
            self._editor.publish(now.uri, now.diagnostics)

    def _clear(self, sent: _Sent) -> None:
        if sent.diagnostics:
            self._editor.publish(sent.uri, [])
