"""Models of the ways into an application that tests take, such as a web client or a command line."""

import re
from typing import Final

from evalgap.entry_points import argparse, click, fire, langgraph_sdk, mcp_clients, rich, typer, web
from evalgap.entry_points.web import django
from evalgap.index.codebase import LinkWords
from evalgap.interpreter.library import Library

LIBRARY: Final = Library.combined(
    module.LIBRARY for module in (argparse, click, fire, langgraph_sdk, mcp_clients, rich, typer, web)
)
LINK_WORDS: Final = LinkWords(
    launchers=re.compile(r"Stdio|stdio_client|M(CP|cp)(Client|Tools)|^(AppTest|call_command)$"),
    lazy_loaders=("click", "rich_click", "typer"),
    route_includers=("include_router(", "register_blueprint("),
    tool_callers=("call_tool",),
    remote_clients=(langgraph_sdk.PACKAGE,),
    found_by_name={django.ROUTES: (*django.CLIENT_CLASSES, *django.CLIENT_NAMES)},
)
REGISTRATION: Final = re.compile(
    r"^@?([\w.]+)\.(get|post|put|patch|delete|websocket|\w*route|mount|middleware|on_event|before_\w*request"
    r"|add_url_rule|add_resource|include_router|register_blueprint|\w*errorhandler|exception_handler"
    r"|command|group|callback|add_command|add_typer)(?:\(|\r?$)",
    re.MULTILINE,
)
"""A top-level statement that adds a way into an application: the application's name, and the method."""
