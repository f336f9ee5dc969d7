"""How drafted sweeps call the operations of a FastMCP server that is made from an OpenAPI document."""

from typing import Final

from evalgap.frameworks.kit.agents import TOOLS
from evalgap.frameworks.kit.testing import Harness

_IMPORTS: Final = """
import asyncio
from unittest.mock import patch
import pytest
from hypothesis_jsonschema import from_schema
"""
_HELPERS: Final = '''
class Built(BaseException):
    """Stops a call once its request is ready."""

def call_offline(operation, arguments):
    unsent = patch.object(operation._client, "send", side_effect=Built)
    with unsent, pytest.raises(Built):
        asyncio.run(operation.run(arguments))
'''
_SWEEP: Final = """
operation = asyncio.run(AGENT.get_tool(NAME))
call_offline(operation, data.draw(from_schema(operation.parameters)))
"""
HARNESS: Final = Harness(
    _IMPORTS,
    _HELPERS,
    sweep=_SWEEP,
    # The server is not started, so neither its lifespan nor its middleware runs.
    parts=lambda vm, server, *_: {TOOLS: server.vars.get(TOOLS)},
    harmless="OpenAPIProvider",
)
