"""File access: the root, its configuration, the files in scope, and their text under open buffers."""

from evalgap.files.config import CONFIG_FILES, Config, DatasetKeys
from evalgap.files.contents import Contents, Unreadable
from evalgap.files.notebooks import NOTEBOOK
from evalgap.files.root import STATE_FOLDER, find_root
from evalgap.files.scope import DEFAULT_EXCLUDES, PROJECT_FILES, Exclusion, FileScope
from evalgap.files.source import Disk, FolderEntry, Source

__all__ = [
    "CONFIG_FILES",
    "DEFAULT_EXCLUDES",
    "NOTEBOOK",
    "PROJECT_FILES",
    "STATE_FOLDER",
    "Config",
    "Contents",
    "DatasetKeys",
    "Disk",
    "Exclusion",
    "FileScope",
    "FolderEntry",
    "Source",
    "Unreadable",
    "find_root",
]
