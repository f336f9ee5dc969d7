"""The `.evalgap/` folder. The repository is untrusted, so no link in it is ever followed."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from evalgap.files import Disk
from evalgap.model import EvalgapError

FOLDER = ".evalgap"
DECISIONS_PATH = f"{FOLDER}/decisions.jsonl"
HISTORY_PATH = f"{FOLDER}/history.db"
RUNS_PATH = f"{FOLDER}/runs/evidence.json"

_GIT_FILES = {
    ".gitignore": "history.db*\n*.lock\n*.tmp\n",
    ".gitattributes": "decisions.jsonl merge=union\n",
}


class RunsStamp(NamedTuple):
    """Changes when the evidence from runs may have, or whether it can be trusted."""

    content: object
    is_committed: bool

    @classmethod
    def on(cls, disk: Disk) -> Self:
        try:
            return cls(content := disk.stamp(RUNS_PATH), bool(content) and RUNS_PATH in disk.tracked(""))
        except OSError:
            return cls(content, is_committed=True)


def refuse_links(root: Path) -> None:
    folder = root / FOLDER
    linked = os.path.realpath(folder) != os.path.join(os.path.realpath(root), FOLDER)
    links = [folder] if linked else [path for path in folder.glob("*") if path.is_symlink()]
    if links:
        name = links[0].relative_to(root).as_posix()
        raise EvalgapError(f"{name} is a link, and evalgap follows none. Replace it with what it points to.")


def prepare(root: Path) -> None:
    """Makes the folder ready to write in."""
    refuse_links(root)
    (root / FOLDER).mkdir(exist_ok=True)
    for name, text in _GIT_FILES.items():
        if not (path := root / FOLDER / name).exists():
            replace_file(path, text.encode())


def prepare_ignored(root: Path, path: str) -> Path:
    """Makes ready for a file in a folder of its own, which git ignores."""
    prepare(root)
    (file := root / path).parent.mkdir(exist_ok=True)
    replace_file(file.with_name(".gitignore"), b"*\n")
    return file


def replace_file(path: Path, data: bytes) -> None:
    """Whenever the process dies, the file holds either all the old bytes or all the new."""
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
