"""Models of web frameworks and their test clients, which follow a request into the route that it names."""

from typing import Final

from evalgap.entry_points.web import (
    clients,
    dependencies,
    django,
    fastapi,
    flask,
    flask_helpers,
    mcp,
    requests,
    responses,
    routes,
    sockets,
    starlette,
)
from evalgap.interpreter.library import Library

LIBRARY: Final = Library.combined(
    module.LIBRARY
    for module in (
        clients,
        dependencies,
        django,
        fastapi,
        flask,
        flask_helpers,
        mcp,
        requests,
        responses,
        routes,
        sockets,
        starlette,
    )
)
