"""The files that are made to take an eval. One whose eval is thrown away unsaved is removed again."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from evalgap.model import EvalgapError


class NewFiles:
    def __init__(self) -> None:
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def prepare(self, path: Path, touch: bool) -> None:
        """Neovim does not make the folder of a file that it is asked to create."""
        try:
            if not path.exists():
                self._files.add(path)
            elif path.stat().st_size:
                raise EvalgapError(f"Nothing was added: {path} exists, but is excluded or cannot be read.")
            self._folders.update(takewhile(lambda folder: not folder.exists(), path.parents))
            path.parent.mkdir(parents=True, exist_ok=True)
            if touch:
                path.touch()
        except OSError as error:
            raise EvalgapError(f"Nothing was added: cannot create {path}: {error.strerror}.") from None

    def discard(self, path: Path) -> None:
        """Removes a file of ours if it is empty, and the folders of ours that this leaves empty."""
        if path not in self._files:
            return
        self._files.remove(path)
        with suppress(OSError):
            if path.exists() and not path.stat().st_size:
                path.unlink()
            for folder in takewhile(self._folders.__contains__, path.parents):
                folder.rmdir()

    def discard_all(self) -> None:
        for path in list(self._files):
            self.discard(path)
