"""A root's last result, as it applies to the text that the editor holds now."""

from dataclasses import dataclass, field

from lsprotocol import types
from pygls.workspace import PositionCodec

from evalgap.model import Span
from evalgap.review import Reviewed
from evalgap_server.lsp.documents import Documents
from evalgap_server.lsp.positions import Placer, line_start
from evalgap_server.lsp.settings import Settings
from evalgap_server.lsp.snapshot import Snapshot
from evalgap_server.lsp.uris import join, within


@dataclass(slots=True)
class View:
    """Good until the next message from the editor. Paths are relative to the root."""

    root: str
    snapshot: Snapshot
    settings: Settings
    documents: Documents
    codec: PositionCodec
    _placers: dict[str, Placer] = field(default_factory=dict)
    _uris: dict[str, str] = field(default_factory=dict)

    def paths(self) -> set[str]:
        """The files that hold a gap, or are open."""
        opened = (within(self.root, real) for real in self.documents.open)
        return {*self.snapshot.shown, *filter(None, opened)}

    def shown(self, path: str) -> list[Reviewed]:
        """Worst first."""
        least = self.settings.minimumSeverity.rank
        found = self.snapshot.shown.get(path, [])
        return [each for each in found if each.finding.severity.rank >= least] if least else found

    def current_text(self, path: str) -> str:
        document = self.documents.open.get(join(self.root, path))
        return document.text if document else self.snapshot.texts[path]

    def placer(self, path: str) -> Placer:
        if path not in self._placers:
            self._placers[path] = Placer(self.snapshot.texts[path], self.current_text(path), self.codec)
        return self._placers[path]

    def uri(self, path: str) -> str:
        if path not in self._uris:
            self._uris[path] = self.documents.uri(join(self.root, path))
        return self._uris[path]

    def location(self, span: Span) -> types.Location:
        """The start of its line."""
        return types.Location(self.uri(span.path), line_start(span.line))
