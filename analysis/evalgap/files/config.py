"""The optional configuration of a root."""

from dataclasses import dataclass
from typing import Any

from evalgap.files.source import Source
from evalgap.model import EvalgapError

PYPROJECT = "pyproject.toml"
CONFIG_FILES = ("evalgap.toml", "agentguard.toml", PYPROJECT)
"""In order of precedence. Only the first that holds settings is read."""


@dataclass(frozen=True, slots=True)
class DatasetKeys:
    """What a project calls the fields of its dataset rows, besides the names known anyway."""

    input: tuple[str, ...] = ()
    expected_output: tuple[str, ...] = ()
    expected_tools: tuple[str, ...] = ()
    forbidden_tools: tuple[str, ...] = ()
    expected_route: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Config:
    path: str | None = None
    include: tuple[str, ...] = ()
    """Empty means every file."""
    exclude: tuple[str, ...] = ()
    tool_decorators: tuple[str, ...] = ()
    tool_base_classes: tuple[str, ...] = ()
    dataset_keys: DatasetKeys = DatasetKeys()


def load_config(source: Source) -> Config:
    for name in CONFIG_FILES:
        table = read_settings(source, name)
        if table == {}:
            return Config(name)
        if table is not None:
            # Importing pydantic takes longer than scanning a small project.
            from evalgap.files.schema import validate

            settings = validate(table, name, prefix=("tool", "evalgap") if name == PYPROJECT else ())
            return Config(name, dataset_keys=DatasetKeys(**settings.pop("dataset_keys")), **settings)
    return Config()


def read_settings(source: Source, name: str) -> object:
    """Our table in one of the config files, not yet validated, or None if there is none."""
    if source.stamp(name) is None:
        return None
    try:
        data = source.read(name)
    except OSError as error:
        raise EvalgapError(f"{name}: cannot be read: {error.strerror or error}") from None
    if name != PYPROJECT:
        return _parse_toml(name, data)
    if b"evalgap" not in data:
        return None
    try:
        tools = _parse_toml(name, data).get("tool")
    except EvalgapError:
        # A fault in a file that holds none of our settings is no reason to stop.
        if b"tool.evalgap" in data:
            raise
        return None
    return tools.get("evalgap") if isinstance(tools, dict) else None


def _parse_toml(name: str, data: bytes) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise EvalgapError(f"{name}: is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise EvalgapError(f"{name}: is not valid TOML: {error}") from None
