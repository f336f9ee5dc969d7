"""An MCP server that lets a coding agent find and close gaps. It only reads."""

from evalgap_server.mcp.server import create_server

__all__ = ["create_server"]
