"""Writes out a model, a type or a setting as code, with each name replaced by what it stands for."""

from __future__ import annotations

import ast
from collections.abc import Callable

from evalgap.changes.profiles.holes import OR, is_worded, literal, own_name, shown
from evalgap.changes.profiles.origins import LOOKUPS, Foreign, Tracer
from evalgap.changes.profiles.prose import ProseWriter, hole_for
from evalgap.changes.profiles.settings import is_plumbing, is_secret
from evalgap.changes.profiles.sources import CALLABLES, Source, keywords_of, name_of
from evalgap.index.source import last_name

Write = Callable[[Source], str]


class Writer(ProseWriter):
    """`skips` tells the items that a setting leaves out."""

    def __init__(self, tracer: Tracer, skips: Callable[[Source], bool] = lambda source: False) -> None:
        super().__init__(tracer)
        self._skips = skips

    def code(self, source: Source) -> str:
        texts = {self._once(self._code, each): each for each in self._origins(source)}
        blanks = [text for text in texts if not is_worded(text)]
        worded = [
            self._if(each) * (len(texts) > 1) + text for text, each in texts.items() if text not in blanks
        ]
        return OR.join([*blanks[:1], *worded])

    def setting(self, source: Source) -> str:
        """As `code`, with a list's items on lines of their own, and without looking into functions."""
        origins = self._origins(source)
        if isinstance(source.node, ast.Call) and self._tracer.callees(source):
            return own_name(f"{last_name(source.node)}(…)")
        if all(isinstance(each.node, ast.List | ast.Tuple) for each in origins):
            items = (each.part(item) for each in origins for item in getattr(each.node, "elts", ()))
            return "\n".join(filter(None, (self._once(self.setting, each) for each in items)))
        if any(map(self._skips, origins)):
            return ""
        first, *others = origins
        if isinstance(first.node, ast.ClassDef):
            return own_name(first.node.name)
        if isinstance(first.node, ast.Call) and not others and first.scope.call is None:
            return self._call(first, first.node, lambda each: self._once(self.setting, each))
        is_plain = not others or all(isinstance(each.node, ast.Constant) for each in others)
        return self.code(source) if is_plain and first.scope.call is None else hole_for(source)

    def field(self, name: str, where: Source, annotation: ast.expr | None, default: ast.expr | None) -> str:
        kind = f": {self.code(where.part(annotation))}" if annotation else ""
        return f"{name}{kind}" + (f" = {self.code(where.part(default))}" if default else "")

    def _other(self, source: Source) -> str:
        return self._fields(source) if isinstance(source.node, ast.ClassDef) else hole_for(source)

    def _code(self, source: Source) -> str:
        def listed(nodes: list[ast.expr], between: str = ", ") -> str:
            return between.join(self.code(source.part(each)) for each in nodes)

        match node := source.node:
            case ast.Constant(value):
                self._note(source)
                return "…" if value is ... or is_secret(str(value)) else literal(str(value)) or "''"
            case ast.JoinedStr():
                return self._prose(source)
            case Foreign(name):
                return name.lower() if name in ("List", "Dict", "Set", "Tuple") else name
            case ast.Call():
                return self._call(source, node, self.code)
            case ast.Dict():
                return f"{{{', '.join(self._keywords(source, self.code))}}}"
            case ast.List(items) | ast.Set(items):
                return f"[{listed(items)}]"
            case ast.Tuple(items):
                return listed(items)
            case ast.Subscript(generic, argument) if last_name(generic) == "Optional":
                return f"{listed([argument])} | None"
            case ast.Subscript(generic, ast.Tuple(items)) if last_name(generic) == "Union":
                return listed(items, " | ")
            case ast.Subscript(generic, argument) if self._is_a_type(source.part(generic)):
                return f"{listed([generic])}[{listed([argument])}]"
            case ast.BinOp(left, operator, right):
                return listed([left, right], ast.unparse(ast.BinOp(ast.Name(""), operator, ast.Name(""))))
            case ast.UnaryOp(_, ast.Constant()):
                return ast.unparse(node)
        return own_name(name_of(node) or "a function") if isinstance(node, CALLABLES) else self._other(source)

    def _is_a_type(self, source: Source) -> bool:
        first = self._tracer.origins(source)[0].node
        return isinstance(first, Foreign) and first.id != "environ"

    def _call(self, source: Source, call: ast.Call, write: Write) -> str:
        self._note(source)
        name = self._callee(source, call, write)
        if not name:
            return hole_for(source)
        arguments = [*(write(source.part(each)) for each in call.args), *self._keywords(source, write)]
        if not is_worded(name):
            # The repository's own class says what it is. Only what is written out adds to that.
            arguments = [each for each in arguments if is_worded(each.partition("=")[2] or each)]
        listed = ", ".join(filter(None, arguments))
        return f"{name}({listed})" if listed or is_worded(name) else own_name(f"{shown(name)}()")

    def _callee(self, source: Source, call: ast.Call, write: Write) -> str:
        """Empty if the call's result is known only at run time."""
        callee = self._tracer.origins(source.part(call.func))[0].node
        if last_name(call) in (*LOOKUPS, "SecretStr"):
            return ""
        if isinstance(callee, Foreign | ast.ClassDef):
            return callee.id if isinstance(callee, Foreign) else own_name(callee.name)
        owner = write(source.part(call.func.value)) if isinstance(call.func, ast.Attribute) else ""
        return f"{owner}.{last_name(call)}" if is_worded(owner) else ""

    def _keywords(self, source: Source, write: Write) -> list[str]:
        # In a schema, `api_key` may well be the name of an argument.
        kept = (
            (key, value)
            for key, value in self._tracer.entries(source)
            if not is_plumbing(key)
            or (isinstance(value.node, ast.Dict) and "type" in keywords_of(value.node))
        )
        written = {
            key + self._if(value): f"{self._if(value)}{key}={write(value._replace(condition=None))}"
            for key, value in kept
        }
        return [written[key] for key in sorted(written)]

    def _fields(self, cls: Source) -> str:
        """A class as a model is shown it: its docstring and fields, with those of its bases."""
        self._note(cls)
        lines: dict[str, str] = {}
        for each in reversed(self._tracer.lineage(cls)):
            assert isinstance(each.node, ast.ClassDef)
            body = Source(each.node, self._tracer.inside(each))
            lines[""] = literal(ast.get_docstring(each.node) or "")
            for statement in each.node.body:
                match statement:
                    case ast.AnnAssign(ast.Name(name), annotation, default):
                        lines[name] = self.field(name, body, annotation, default)
                    case ast.Assign([ast.Name(name)], value) if not name.startswith("model_"):
                        lines[name] = self.code(body.part(value))
        listed = filter(None, (text for name, text in lines.items() if not name.startswith("_")))
        return "\n".join([f"{own_name(name_of(cls.node))}(", *listed, ")"])
