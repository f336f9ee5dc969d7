"""Models of agent frameworks: what their calls register, run and return. One module for each."""

from typing import Final

from evalgap.frameworks import generic
from evalgap.frameworks.kit.exports import exported_below
from evalgap.frameworks.kit.framework import Framework

# The generic one is last, so that it is asked only about what the others leave.
FRAMEWORKS: Final = tuple(
    sorted(exported_below(__name__, __path__, Framework), key=lambda each: each is generic.FRAMEWORK)
)
TEST_STYLES: Final = tuple(each.test_style for each in FRAMEWORKS)
HANDOFF_TOOLS: Final = {tool: key for each in FRAMEWORKS for tool, key in each.handoff_tools.items()}


def framework_named(name: str) -> Framework:
    """By the name that its units, behaviours and agents carry."""
    return next(each for each in FRAMEWORKS if each.name == name)
