"""evalgap's front ends: the command line, the language server, the MCP server and the reports."""
