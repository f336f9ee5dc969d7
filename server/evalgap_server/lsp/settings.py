"""The settings that the user gives in the editor."""

from dataclasses import asdict, dataclass
from typing import Literal

from evalgap.model import Severity

SECTION = "evalgap"


@dataclass(frozen=True, slots=True)
class Settings:
    # Named as editors spell them.
    minimumSeverity: Severity = Severity.LOW
    underline: Literal["all", "worst", "none"] = "all"
    codeLens: bool = True


def read_settings(sent: object) -> tuple[Settings, list[str]]:
    """The settings, bare or under our section, and their faults. A bad value gives way to its default."""
    if isinstance(sent, dict):
        sent = sent.get(SECTION, sent)
    defaults = asdict(Settings())
    values = {key: sent[key] for key in defaults if key in sent} if isinstance(sent, dict) else {}
    # VS Code always sends the defaults, and pydantic takes longer to import than a small scan.
    if defaults | values == defaults:
        return Settings(), []

    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(Settings)
    try:
        return adapter.validate_python(values), []
    except ValidationError as error:
        faults = {str(fault["loc"][0]): fault["msg"] for fault in error.errors()}
    valid = {key: value for key, value in values.items() if key not in faults}
    messages = [f"The setting {SECTION}.{key} is ignored. {why}." for key, why in faults.items()]
    return adapter.validate_python(valid), messages
