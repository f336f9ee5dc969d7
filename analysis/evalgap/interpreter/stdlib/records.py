"""Models of dataclasses, enums, typed dicts and pydantic's classes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Final

from evalgap.index.source import Dependency, ReadKind, last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions, calls, construction, containers, expressions, objects
from evalgap.interpreter.execution.annotations import calls_in
from evalgap.interpreter.library import Library
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import anything, new_dict
from evalgap.interpreter.stdlib.data import loads
from evalgap.interpreter.stdlib.field_rules import has_no_rules, rules_of
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    derived,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Field,
    Function,
    Instance,
    Native,
    Partial,
    Scope,
    class_attribute,
    is_a,
    own_lineage,
    unwrapped,
)
from evalgap.syntax import children_of

LIBRARY: Final = Library(is_harmless=True)
MODEL: Final = LIBRARY.define("pydantic:BaseModel", "sqlmodel:SQLModel", is_closed=True)
SETTINGS: Final = LIBRARY.define("pydantic_settings:BaseSettings", "pydantic:BaseSettings", base=MODEL)
NAMESPACE: Final = LIBRARY.define("types:SimpleNamespace", "argparse:Namespace", is_closed=True)
TYPED_DICT: Final = LIBRARY.define("typing:TypedDict", "typing_extensions:TypedDict")
NAMED_TUPLE: Final = LIBRARY.define("typing:NamedTuple", is_closed=True)
ENUM: Final = LIBRARY.define("enum:Enum", is_closed=True)
LIBRARY.define("enum:StrEnum", base=ENUM, is_closed=True)
LIBRARY.define("enum:IntEnum", base=ENUM, is_closed=True)
LIBRARY.constant(False, "typing:TYPE_CHECKING")

TYPED_DICT.static("__new__")(new_dict)


@LIBRARY.function("dataclasses:dataclass", "pydantic:dataclass", "attrs:define", "attrs:frozen")
def _dataclass(vm: Machine, call: Call) -> Value:
    cls = call.get(0)
    if type(cls) is Class and vm.heap.owns(cls):
        cls.is_record = True
        if _methods_marked(cls.node, "validator"):
            cls.vars["model_post_init"] = Native(
                lambda vm, call: doubt_hooks(vm, call.get(0), "validator"), is_harmless=True
            )
    return cls or Native(_dataclass, is_harmless=True)


@LIBRARY.function("dataclasses:field", "pydantic:Field", "pydantic:PrivateAttr", "attrs:field")
def _field(vm: Machine, call: Call) -> Value:
    default = call.get(0, "default", default=MISSING)
    is_positional = call.get(None, "init") is not False and call.get(None, "kw_only") is not True
    factory, is_dumped = call.get(None, "default_factory", "factory"), call.get(None, "exclude") is not True
    is_compared = call.get(None, "compare", "eq") is not False
    return Field(default, factory, call.get(None, "alias"), is_positional, is_dumped, is_compared)


@LIBRARY.function("pydantic:model_validator")
def _model_validator(vm: Machine, call: Call) -> Value:
    def mark(vm: Machine, inner: Call) -> Value:
        if call.get(None, "mode") == "after" and type(inner.get(0)) is Function:
            vm.heap.write(inner.get(0), "after", True)
        return inner.get(0)

    return Native(mark, is_harmless=True)


@lru_cache(maxsize=2_000)
def _methods_marked(node: ast.ClassDef, mark: str) -> list[str]:
    """Those with a decorator whose name ends so."""
    methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
    return [
        each.name for each in methods if any(last_name(one).endswith(mark) for one in each.decorator_list)
    ]


def _is_skipped(vm: Machine, hook: Function, call: Call) -> bool:
    """Whether all its fields keep their defaults, which pydantic does not validate unless it is told to."""
    marks = (each for each in hook.definition.node.decorator_list if last_name(each) == "field_validator")
    names = {getattr(name, "value", None) for each in marks for name in getattr(each, "args", ())}
    classes = own_lineage(call.this.cls)
    fields = {name for each in classes for name in each.fields}
    if not names or call.is_open or is_a(call.this, SETTINGS) or not names.isdisjoint(call.kwargs):
        return False
    files = [each.scope.module.file for each in classes]
    vm.dependencies.update(Dependency(ReadKind.TEXT, each.path) for each in files)
    return fields >= {*names, *call.kwargs} and not any("validate_default" in each.text for each in files)


def doubt_hooks(vm: Machine, this: Instance, kind: str, call: Call | None = None) -> None:
    """Of its validators and serializers, only one that sees the finished model is followed."""
    for cls in own_lineage(this.cls) if vm.is_eval else ():
        hooks = [cls.vars.get(each) for each in _methods_marked(cls.node, kind)]
        for hook in filter(None, map(unwrapped, hooks)):
            may_run_unit = vm.matters(hook.definition) and "after" not in hook.vars
            if may_run_unit and not (call and _is_skipped(vm, hook, call)):
                _doubt_hook(vm, hook, kind)
        for name, annotation in cls.fields.items():
            # What is given to a model is validated as it is converted.
            if not call or name not in call.kwargs:
                doubt_annotated(vm, annotation, cls.scope, kind)


def doubt_annotated(vm: Machine, annotation: ast.expr, scope: Scope, kind: str) -> bool:
    """For the validators or the serializers in an annotation. True if it has any."""
    hooks = [each for each in calls_in(vm, annotation, scope) if last_name(each.node).endswith(kind.title())]
    for node, where in hooks if vm.is_eval else ():
        for argument in (each for each in children_of(node) if each is not getattr(node, "func", None)):
            given = getattr(argument, "value", None) if type(argument) is ast.keyword else argument
            if isinstance(given, ast.Name | ast.Attribute | ast.Lambda):
                hook = unwrapped(vm.plain(expressions.evaluate(vm, given, where)))
                # Whether a function matters is known by its name.
                if hook and (type(given) is ast.Lambda or vm.matters(hook.definition)):
                    _doubt_hook(vm, hook, kind)
    return bool(hooks)


def _doubt_hook(vm: Machine, hook: Function, kind: str) -> None:
    vm.dependencies.add(hook.definition.dependency)
    reason = f"the {kind} `{hook.definition.node.name}` runs here, and is not followed"
    vm.doubt(reason, functions=frozenset([hook.definition.key]))


def _computed_fields(vm: Machine, this: Instance) -> Iterator[tuple[str, Value]]:
    for cls in own_lineage(this.cls):
        for name in _methods_marked(cls.node, "computed_field"):
            value = objects.get_attribute(vm, this, name)
            yield name, calls.call(vm, value, []) if type(value) is Partial else value


@SETTINGS.method("__init__")
def _settings(vm: Machine, call: Call) -> Value:
    construction.initialise(vm, Call(call.args, call.kwargs, call.this, is_open=True))


@MODEL.static("model_construct", "construct")
def _unvalidated(vm: Machine, call: Call) -> Value:
    this = vm.heap.new(Instance(call.this, {}, call.is_open))
    construction.initialise(vm, Call([], call.kwargs, this, call.is_open), validates=False)
    return this


@MODEL.static("model_validate", "parse_obj")
def _from_data(vm: Machine, call: Call) -> Value:
    if vm.visits and vm.scope and vm.scope.module.file.is_test and not vm.inside_unit:
        # The test fails if a result does not fit.
        assertions.may_depend_on(vm, call.args)

    def build(data: Value) -> Value:
        if isinstance(data, Instance):
            return data
        takes_only_mappings = all(has_no_rules(each.node) for each in own_lineage(call.this))
        if call.args and (data is None or type(data) in (str, int, Seq)) and takes_only_mappings:
            vm.throw(vm.error("pydantic.ValidationError", text.ANY_TEXT))
        given = Call([], {})
        expressions.spread_keywords(vm, data, given)
        return calls.invoke(vm, call.this, given)

    return vm.lift(build, call.get(0))


@MODEL.static("model_validate_json", "parse_raw")
def _from_json(vm: Machine, call: Call) -> Value:
    data = vm.lift(lambda source: loads(vm, Call([source], {})), call.get(0))
    return _from_data(vm, Call([data], {}, call.this))


MODEL.static("model_json_schema", "schema", "model_rebuild", "model_post_init")(anything)
MODEL.getter("model_fields", "model_fields_set", "model_extra", "model_config")(lambda vm, this: UNKNOWN)


def as_data(vm: Machine, value: Value, depth: int = 4, is_json: bool = False) -> Value:
    """Nested models as nested dicts."""
    inner = partial(as_data, vm, depth=depth - 1, is_json=is_json)
    if type(value) is Cases:
        return vm.lift(partial(inner, depth=depth), value)
    if is_json and type(value) is EnumMember:
        return value.vars["value"]
    if not depth:
        return value
    if type(value) is Seq:
        return vm.new_list(map(inner, value.items), value.kind)
    if type(value) is tuple:
        return (vm.new_list if is_json else tuple)(map(inner, value))
    if type(value) is Map and any(type(each) in (Instance, tuple) for each in value.vars.values()):
        return vm.new_dict({key: inner(entry) for key, entry in value.entries()})
    if type(value) is not Instance or type(value.cls) is not Class:
        return value
    names = {name: None for cls in reversed(own_lineage(value.cls)) for name in cls.fields}
    if any(rules_of(cls.scope.module.file, cls.node).keeps_extras for cls in own_lineage(value.cls)):
        extras = (name for name in value.vars if type(name) is str and name.isidentifier())
        names |= dict.fromkeys(extras)
    dumped = [name for name in names if getattr(class_attribute(value.cls, name), "is_dumped", True)]
    entries = {name: inner(objects.get_attribute(vm, value, name)) for name in dumped if name[0] != "_"}
    entries |= {name: inner(each) for name, each in _computed_fields(vm, value)}
    doubt_hooks(vm, value, "serializer")
    return vm.new_dict(entries | {OTHER_KEYS: Many(UNKNOWN)} if value.is_open else entries)


@MODEL.method("model_dump", "dict")
def _dump(vm: Machine, call: Call) -> Value:
    data = as_data(vm, call.this, is_json=call.get(None, "mode") == "json")
    if type(data) is Map and call.kwargs.keys() - {"mode", "indent"}:
        entries = {key: Many(present(entry)) for key, entry in data.entries()}
        return vm.new_dict(entries | {OTHER_KEYS: Many(UNKNOWN)} if call.get(None, "by_alias") else entries)
    return data


@MODEL.method("model_dump_json", "json")
def _dump_json(vm: Machine, call: Call) -> Value:
    return text.Encoded(_dump(vm, Call(call.args, call.kwargs | {"mode": "json"}, call.this)))


@LIBRARY.function("dataclasses:asdict")
def _as_dict(vm: Machine, call: Call) -> Value:
    return as_data(vm, call.get(0))


@MODEL.method("model_copy", "copy")
def _model_copy(vm: Machine, call: Call) -> Value:
    is_deep = call.get(None, "deep") is True
    changes = Call([construction.deep_copy_of(vm, call.this) if is_deep else call.this], {})
    expressions.spread_keywords(vm, call.get(None, "update"), changes)
    return _replace(vm, changes)


@LIBRARY.function("dataclasses:replace", lifts=True)
def _replace(vm: Machine, call: Call) -> Value:
    original = call.get(0)
    if type(original) is not Instance:
        return derived(original)
    kept = dict.fromkeys(original.vars, UNKNOWN) if call.is_open else original.vars
    copy = vm.heap.new(Instance(original.cls, kept | call.kwargs, original.is_open))
    if type(finish := class_attribute(copy.cls, "__post_init__")) is Function:
        calls.call(vm, finish, [copy])
    return copy


@NAMED_TUPLE.method("__iter__")
def _fields(vm: Machine, call: Call) -> Value:
    data = as_data(vm, call.this, 1)
    return vm.new_list(entry for _, entry in containers.pairs_of(vm, data))


@NAMED_TUPLE.method("__getitem__")
def _field_at(vm: Machine, call: Call) -> Value:
    return containers.get_item(vm, _fields(vm, call), call.get(0))


def _make_members(vm: Machine, cls: Class) -> None:
    by_value: dict[Value, EnumMember] = {}
    for name, value in list(cls.vars.items()):
        if type(value) is not Function and not name.startswith("_"):
            value = (
                name.lower()
                if type(value) is Unknown and "StrEnum" in [each.name for each in cls.mro]
                else value
            )
            member = vm.heap.new(EnumMember(cls, {"name": name, "value": value}))
            cls.vars[name] = by_value.setdefault(value, member) if type(value) in (str, int) else member


ENUM.on_subclass = _make_members


@ENUM.static("__new__")
def _member_for(vm: Machine, call: Call) -> Value:
    members = [each for each in getattr(call.this, "vars", {}).values() if type(each) is EnumMember]

    def find(value: Value) -> Value:
        if type(value) is EnumMember or not members:
            return value
        verdicts = [(each, logic.truth(vm, logic.equal(vm, each.vars["value"], value))) for each in members]
        if found := next((each for each, verdict in verdicts if verdict), None):
            return found
        if all(verdict is False for _, verdict in verdicts) and "_missing_" not in call.this.vars:
            vm.throw(vm.error("ValueError", text.concat([Many(value), f" is not a valid {call.this.name}"])))
        vm.risks += 1
        return UNKNOWN

    return vm.lift(find, call.get(0))
