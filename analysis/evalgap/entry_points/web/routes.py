"""The table of an application's routes: adding to it, and finding the route that a request names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple

from evalgap.entry_points.web import paths
from evalgap.entry_points.web.paths import HOLE, Fit
from evalgap.entry_points.web.requests import PATH
from evalgap.index.source import FunctionKey
from evalgap.interpreter import logic
from evalgap.interpreter.escapes import only_inspects, runnable_with
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, REGISTERED, Seq, Text, Unknown, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Instance,
    LibraryClass,
    Model,
    Native,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library(
    products={"_app", "route", "blueprint"},
    steering={"Route", "include_router", "register_blueprint", "call_next"},
)
ROUTE: Final = LibraryClass("Route")
INCLUSION: Final = LibraryClass("Inclusion")
"""A router's routes, under a prefix."""
OPTIONS: Final = hidden("options")
"""The keywords that a route, a router or an inclusion was declared with."""
PREFIX: Final = hidden("prefix")
WEBSOCKET: Final = "WEBSOCKET"
"""Taken for a method."""
VERBS: Final = ("get", "post", "put", "patch", "delete", "head", "options", "trace")
MAX_NESTING: Final = 8


class Candidate(NamedTuple):
    template: str
    route: Instance
    around: tuple[Instance, ...]
    """The routers and inclusions that it is in, outermost first."""

    @property
    def endpoint(self) -> Value:
        return self.route.vars["endpoint"]


class Routing(NamedTuple):
    """Where a request goes. With no route and no status, that could not be told."""

    found: Candidate | None = None
    parameters: dict[str, Value] | None = None
    status: int | None = None


def start_routing(vm: Machine, router: Instance, prefix: Value, options: dict[str, Value]) -> None:
    vm.heap.write(router, REGISTERED, vm.new_list(()))
    vm.heap.write(router, PREFIX, prefix)
    vm.heap.write(router, OPTIONS, vm.new_dict(dict(options)))


def register(vm: Machine, owner: Instance, entries: Sequence[Value], kind: str = REGISTERED) -> None:
    """Adds to one of an application's lists, in a way that other modules can too."""
    if type(owner.vars.get(kind)) is not Seq:
        vm.heap.write(owner, kind, vm.new_list(()))
    containers.extend(vm, owner.vars[kind], entries)


def registered(vm: Machine, owner: Instance, kind: str) -> list[Value]:
    return [present(item) for item in containers.items_of(vm, owner.vars.get(kind, ()))]


def new_route(
    vm: Machine, path: Value, endpoint: Value, methods: Value, options: dict[str, Value]
) -> Instance:
    """With no `methods`, it takes any."""
    state = {"path": path, "endpoint": endpoint, "methods": methods, OPTIONS: vm.new_dict(dict(options))}
    return vm.heap.new(Instance(ROUTE, state))


def include(vm: Machine, router: Value, prefix: Value, options: dict[str, Value]) -> Instance:
    return vm.heap.new(
        Instance(INCLUSION, {"router": router, PREFIX: prefix, OPTIONS: vm.new_dict(dict(options))})
    )


def option(holder: Instance, name: str, default: Value = None) -> Value:
    options = holder.vars.get(OPTIONS)
    return getattr(options, "vars", {}).get(name, default)


def decorator(add: Callable[[Machine, Call, Value], object]) -> Model:
    """The model of a method that takes options, and gives a decorator which registers a function."""

    def with_options(vm: Machine, call: Call) -> Value:
        def decorate(vm: Machine, inner: Call) -> Value:
            add(vm, call, inner.get(0))
            return inner.get(0)

        return Native(decorate)

    return with_options


def _candidates(
    vm: Machine, router: Instance, prefix: str, around: tuple[Instance, ...]
) -> Iterator[Candidate]:
    around = (*around, router)
    is_overridden = len(around) > 1 and option(around[-2], "url_prefix") is not None
    prefix += "" if is_overridden else _spelt(vm, router.vars.get(PREFIX))
    for entry in (each for item in registered(vm, router, REGISTERED) for each in vm.choices(item)):
        if is_a(entry, ROUTE):
            # A blueprint's prefix may end with the slash that its rules start with.
            yield Candidate((prefix + _spelt(vm, entry.vars["path"])).replace("//", "/"), entry, around)
            continue
        is_inclusion = is_a(entry, INCLUSION)
        inner_prefix = prefix + (_spelt(vm, entry.vars[PREFIX]) if is_inclusion else "")
        for inner in vm.choices(entry.vars["router"]) if is_inclusion else [entry]:
            if type(inner) is Instance and REGISTERED in inner.vars and len(around) < 2 * MAX_NESTING:
                yield from _candidates(vm, inner, inner_prefix, (*around, entry))
            else:
                yield Candidate(inner_prefix + HOLE, Instance(INCLUSION, {"endpoint": inner}), around)


def _spelt(vm: Machine, value: Value) -> str:
    return "" if value is None else paths.spelt(logic.simplest(vm.plain(value)))


def _takes(vm: Machine, route: Instance, method: Value) -> bool:
    methods = route.vars.get("methods")
    names = [vm.plain(present(each)) for each in containers.items_of(vm, methods)] if methods else []
    if not names or type(method) is not str or any(type(each) is not str for each in names):
        return True
    return method in map(str.upper, names)


def find_route(vm: Machine, app: Instance, request: Instance, in_order: bool) -> Routing:
    """`in_order` takes the first route that fits, and otherwise the one that fits most closely."""
    path, method = _spelt(vm, request.vars[PATH]), vm.plain(request.vars["method"])
    table = list(_candidates(vm, app, "", ()))
    known = [each for each in table if each.route.cls is ROUTE]
    fitting = _fitting(known, path, holes_span=False)
    taken = [(each, fit) for each, fit in fitting if _takes(vm, each.route, method)]
    says_something = HOLE not in path or path.strip(f"/{HOLE}")
    if taken and says_something:
        closest = max(fit.agreed for _, fit in taken)
        best = [(each, fit) for each, fit in taken if fit.agreed == closest]
        if in_order and HOLE not in path + taken[0][0].template:
            best = taken[:1]
        is_certain = type(method) is str and not any(HOLE in path + each.template for each, _ in best)
        if is_certain or len(best) == 1:
            return Routing(best[0][0], best[0][1].parameters)
        return _in_doubt(vm, request, [each for each, _ in best])
    possible = [each for each, _ in _fitting(table, path, holes_span=True) if _takes(vm, each.route, method)]
    other = paths.with_other_ending(path)
    if says_something and any(_takes(vm, each.route, method) for each, _ in _fitting(known, other, False)):
        return Routing(status=307)
    if possible:
        return _in_doubt(vm, request, possible)
    status = 405 if fitting else 404
    if vm.lenient and not any(str(status) in each.text for each in vm.stack[:1]):
        # The eval contradicts the reading, perhaps because a route was added in a way that was not seen.
        return _in_doubt(vm, request, [], lost=True)
    return Routing(status=status)


def _fitting(table: Sequence[Candidate], path: str, holes_span: bool) -> list[tuple[Candidate, Fit]]:
    return [(each, fit) for each in table if (fit := paths.fit(each.template, path, holes_span))]


def _in_doubt(vm: Machine, request: Instance, possible: Sequence[Candidate], lost: bool = False) -> Routing:
    given = [(each.endpoint, each.route.vars.get(OPTIONS)) for each in possible]
    lost = lost or any(type(each.endpoint) is Unknown and each.endpoint.lost for each in possible)
    doubt(vm, request, "which route takes it", given, lost)
    return Routing()


def doubt(vm: Machine, request: Instance, what: str, given: Sequence[Value], lost: bool = False) -> None:
    """A request may run what is given. If the way is `lost`, it may run whatever the eval leads to."""
    functions = runnable_with(given, vm.focus.watched).union(each.key for each in vm.stack[:1] if lost)
    path = _spelt(vm, request.vars["url"].vars["path"]).replace(HOLE, "…")
    target = f"`{path}`" if path.strip("/…") else "a URL that is not known"
    vm.doubt(f"a request is sent to {target} here, and {what} could not be worked out", functions=functions)


@LIBRARY.on_unmodelled.append
def _given_to_library(vm: Machine, callee: Value, call: Call) -> Value:
    """A library with no model that is given an application may add routes, for anything in that module."""
    app = call.get(0, "app")
    if type(app) is Instance and REGISTERED in app.vars and vm.scope:
        if type(callee) is External and only_inspects(callee.name):
            return MISSING
        others = [each for each in (*call.args, *call.kwargs.values()) if each is not app]
        here = vm.scope.definition.key if vm.scope.definition else FunctionKey(vm.scope.module.file.path, "")
        is_extension = not vm.scope.module.file.is_test and not runnable_with(others, vm.focus.watched)
        added = Unknown(holds=frozenset([here])) if is_extension else tuple(others)
        register(vm, app, [include(vm, added, "", {})])
    return MISSING


def path_for(vm: Machine, app: Value, call: Call) -> Value:
    """The path of the one route whose name the call gives, with its keywords for the parameters."""
    wanted = _spelt(vm, call.get(0)).rpartition(".")[2]
    templates = {
        each.template
        for each in (_candidates(vm, app, "", ()) if type(app) is Instance else ())
        if (function := unwrapped(each.endpoint))
        and wanted == (option(each.route, "name") or function.definition.node.name)
    }
    if len(templates) != 1 or call.is_open or call.kwargs.keys() != set(paths.parameter_names(*templates)):
        return Text()
    values = {name: _spelt(vm, objects.to_text(vm, value)) for name, value in call.kwargs.items()}
    return paths.filled(templates.pop(), values)


def routers_in(vm: Machine, app: Instance) -> list[Instance]:
    """An application, and the routers with routes that it includes."""
    around = (each for candidate in _candidates(vm, app, "", ()) for each in candidate.around)
    return [each for each in dict.fromkeys([app, *around]) if each.cls is not INCLUSION]
