"""Fills the parameters of a FastAPI route: from the request, and by calling its dependencies."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Final

from evalgap.entry_points.web import fields, requests, responses, validation
from evalgap.entry_points.web.parameters import DECLARED, Parameter, is_enum, is_record, parameters_of
from evalgap.entry_points.web.paths import parameter_names
from evalgap.entry_points.web.requests import BODY, CONNECTION, FORM
from evalgap.entry_points.web.responses import HTTP_ERROR, RESPONSE, TASKS
from evalgap.interpreter.execution import calls, containers, handlers, objects, suspension
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Map, Seq, Value, join, present
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Function,
    Instance,
    LibraryClass,
    Native,
    is_a,
    lineage_of,
    unwrapped,
)

LIBRARY: Final = Library()
INVALID: Final = LIBRARY.define("fastapi:RequestValidationError", base=HTTP_ERROR, is_closed=True)
SCHEME: Final = LibraryClass("SecurityBase")
CREDENTIALS: Final = LIBRARY.define("fastapi:HTTPAuthorizationCredentials")
PASSWORD_FLOW: Final = LIBRARY.define("fastapi:OAuth2PasswordBearer", base=SCHEME)
_CARRIERS: Final = {"Query": "query_params", "Header": "headers", "Cookie": "cookies", "Form": FORM}
_SENT_IN_QUERY: Final = ("", "str", "int", "float", "bool", "literal")
MAX_DEPTH: Final = 12

for _kind in ("HTTPBearer", "APIKeyHeader"):
    LIBRARY.define(f"fastapi:{_kind}", base=SCHEME)
INVALID.method("errors")(lambda vm, call: UNKNOWN)
INVALID.getter("body")(lambda vm, this: UNKNOWN)


@LIBRARY.function("fastapi:Depends", "fastapi:Security")
def _depends(vm: Machine, call: Call) -> Value:
    return vm.new_instance(DECLARED, source="Depends", dependency=call.get(0, "dependency"))


def _declare(source: str, vm: Machine, call: Call) -> Value:
    factory = call.get(None, "default_factory")
    default = calls.call(vm, factory, []) if factory else call.get(0, "default", default=MISSING)
    return vm.new_instance(DECLARED, **call.kwargs | {"source": source, "default": default})


for _kind in (*_CARRIERS, "Path", "Body", "File"):
    LIBRARY.function(f"fastapi:{_kind}")(partial(_declare, _kind))


@SCHEME.method("__call__")
def _credentials(vm: Machine, call: Call) -> Value:
    options, headers = call.this.vars, objects.get_attribute(vm, call.get(0, "request"), "headers")
    sent = fields.entry_of(vm, headers, options.get("name", "authorization"))
    is_optional = options.get("auto_error") is False
    if sent is MISSING and not is_optional:
        # 401 or 403, by FastAPI's version.
        responses.refuse(vm, UNKNOWN)
    if sent is MISSING or "name" in options:
        return fields.or_default(sent, None)
    scheme, _, token = sent.partition(" ") if type(sent) is str else (UNKNOWN, None, UNKNOWN)
    is_bare = is_a(call.this, PASSWORD_FLOW)
    given = token if is_bare else vm.new_instance(CREDENTIALS, scheme=scheme, credentials=token)
    return join([given, None]) if type(sent) is Many and is_optional else given


@dataclass(slots=True)
class Solver:
    """For one request."""

    vm: Machine
    app: Instance
    request: Instance
    template: str
    response: Instance
    """Takes the status, headers and cookies that the route's code sets."""
    tasks: Instance
    _solved: dict[Value, Value] = field(default_factory=dict)
    _paused: dict[Function, Native] = field(default_factory=dict)
    _is_invalid: bool = False

    def arguments(self, endpoint: Value) -> Call:
        """Raises what FastAPI does if they are not valid."""
        call = self._arguments(endpoint, 0)
        if self._is_invalid:
            self._refuse()
        return call

    def dependency(self, wanted: Value, depth: int = 0) -> Value:
        wanted = self.vm.plain(wanted)
        if wanted not in self._solved:
            overrides = getattr(self.app.vars.get("dependency_overrides"), "vars", {})
            # An object as a key cannot be told from others, but it is no function.
            entry = overrides.get(containers.key_of(self.vm, wanted), MISSING)
            provider = fields.or_default(entry, wanted)
            self._solved[wanted] = self.vm.each(provider, partial(self._provide, depth))
        return self._solved[wanted]

    def _provide(self, depth: int, provider: Value) -> Value:
        vm = self.vm
        if depth > MAX_DEPTH or type(provider) is External:
            return UNKNOWN
        call = Call([self.request], {}) if is_a(provider, SCHEME) else self._arguments(provider, depth)
        if self._is_invalid:
            return UNKNOWN
        if type(provider) is Function and provider.definition.is_generator:
            return self._up_to_yield(provider, call)
        result, function = calls.finish(vm, calls.invoke(vm, provider, call)), unwrapped(provider)
        has_yielded = function and function.definition.is_generator and type(result) is Seq
        return containers.get_item(vm, result, 0) if has_yielded else result

    def _up_to_yield(self, provider: Function, call: Call) -> Value:
        return suspension.up_to_yield(self.vm, provider, call, partial(self._paused.__setitem__, provider))

    def clean_up(self) -> None:
        """Runs what the dependencies do after they yield."""
        for rest in reversed(self._paused.values()):
            calls.call(self.vm, rest, [])

    def _arguments(self, target: Value, depth: int) -> Call:
        sources = [(each, self._source(each)) for each in parameters_of(self.vm, target)]
        bodies = [each for each, source in sources if source == "Body"]
        is_whole_body = len(bodies) == 1 and not bodies[0].declared.get("embed")
        call = Call([], {})
        for parameter, source in sources:
            if source == "Depends":
                value = self.dependency(parameter.declared["dependency"] or parameter.cls, depth + 1)
            elif (value := self._supplied(parameter)) is None:
                sent = (
                    self._body(parameter, is_whole_body)
                    if source == "Body"
                    else self._text(parameter, source)
                )
                value = self._validated(sent, parameter)
            call.kwargs[parameter.name] = value
        return call

    def _supplied(self, parameter: Parameter) -> Value:
        supplies = {CONNECTION: self.request, RESPONSE: self.response, TASKS: self.tasks}
        return next((each for cls, each in supplies.items() if cls in lineage_of(parameter.cls)), None)

    def _source(self, parameter: Parameter) -> Value:
        if source := parameter.declared.get("source"):
            return source
        if parameter.name in parameter_names(self.template):
            return "Path"
        if is_record(parameter.cls) or parameter.type_name in ("dict", "list"):
            return "Body"
        return "Query" if parameter.type_name in _SENT_IN_QUERY or is_enum(parameter.cls) else None

    def _text(self, parameter: Parameter, source: Value) -> Value:
        """What was sent as text: the value, a `Many` if it may be absent, or `MISSING`."""
        name = parameter.name.replace("_", "-") if source == "Header" else parameter.name
        name = parameter.declared.get("alias") or name
        if source in _CARRIERS and not is_record(parameter.cls):
            sent = fields.entry_of(self.vm, self.request.vars[_CARRIERS[source]], name)
        else:
            sent = self.request.vars["path_params"].vars.get(name, UNKNOWN)
        value = validation.from_text(present(sent), parameter)
        return Many(value) if type(sent) is Many else value

    def _body(self, parameter: Parameter, is_whole: bool) -> Value:
        vm = self.vm
        if self.request.vars[BODY] == b"":
            return MISSING
        data = handlers.converting(vm, partial(requests.json_of, vm, self.request), self._refuse)
        name = parameter.declared.get("alias") or parameter.name
        return data if is_whole else containers.entry_of(vm, data, name) if type(data) is Map else UNKNOWN

    def _validated(self, sent: Value, parameter: Parameter) -> Value:
        vm, default = self.vm, parameter.default
        if validation.is_refused(vm, present(sent), parameter):
            self._is_invalid |= type(sent) is not Many
            return UNKNOWN
        if sent is MISSING:
            return default
        value = handlers.converting(vm, partial(validation.built, vm, present(sent), parameter), self._refuse)
        return join([value, default]) if type(sent) is Many and default is not MISSING else value

    def _refuse(self, cause: Value = None) -> None:
        responses.refuse(self.vm, 422, cls=INVALID)
