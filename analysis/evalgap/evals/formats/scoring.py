"""Helpers for the models of eval libraries, which tell how a score depends on what an agent did."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

from evalgap.evals.datasets.calls import calls_in
from evalgap.evals.datasets.grading import Grading, all_or_nothing
from evalgap.evals.datasets.rows import Case
from evalgap.evals.run_case import Deferred
from evalgap.evals.trace import IGNORES_ROWS, PASS_MARKS, READINGS, Reading
from evalgap.index.source import WORD, Dependency, FunctionKey, ReadKind
from evalgap.interpreter import exploration, logic
from evalgap.interpreter.execution import assertions, calls, containers, unawaited
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import locate
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    MISSING,
    UNKNOWN,
    Claim,
    Map,
    Seq,
    Unknown,
    Value,
    contents_of,
    derived,
    hidden,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Model,
    Pending,
    unwrapped,
)
from evalgap.interpreter.visits import AgentRun, Check
from evalgap.model import Eval, Span

MAX_FOLLOWED_CASES: Final = 50
"""Of one dataset. The rest are followed as one case of which nothing is known."""
LOOKS_AT_CALLS: Final = re.compile(r"tool_?call|trajectory|tools\b|tool_name")
_HAS_MORE: Final = hidden("has more arguments")
IN_A_FILE: Final = Unknown()
"""Stands for the expectations in a dataset file, which is read by itself."""


def to_data(vm: Machine, value: Value, depth: int = 7) -> Any:
    """A value as plain data, with `...` for whatever is not known."""
    value = logic.simplest(vm.plain(present(value)))
    if type(value) in CONSTANT_TYPES:
        return value
    if depth and type(value) in (Seq, tuple):
        return [to_data(vm, each, depth - 1) for each in contents_of(value)]
    if depth and type(value) in (Map, Instance):
        entries = value.vars.items()
        return {
            key: to_data(vm, each, depth - 1) for key, each in entries if each is not MISSING and each != ()
        }
    return ...


def _is_written_out(data: object) -> bool:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return data is not ... and all(map(_is_written_out, parts))


def elements(vm: Machine, value: Value) -> list[Value]:
    return [] if value is None else [vm.plain(present(each)) for each in containers.items_of(vm, value)]


def kind_of(value: Value) -> str:
    """The name of a library object's class. The repository's own objects have none."""
    cls = value.cls if isinstance(value, Instance) else None
    return cls.last if type(cls) is External else cls.name if type(cls) is LibraryClass else ""


def settings_of(value: Value) -> Call:
    """The arguments that an object was made with."""
    if not isinstance(value, Instance | Map):
        return Call([], {}, is_open=True)
    leading = value.vars.get("args", ()) if isinstance(value, Instance) else ()
    if type(leading) is not tuple:
        # A keyword or an attribute of that name has taken the place of the positional ones.
        return Call([], value.vars, is_open=True)
    return Call(list(leading), value.vars, is_open=value.vars.get(_HAS_MORE) is True)


def keep_arguments(vm: Machine, call: Call) -> Value:
    for name, value in {"args": tuple(call.args), _HAS_MORE: call.is_open, **call.kwargs}.items():
        vm.heap.write(call.this, name, value)


def unknown_option(given: Call, known: str) -> str:
    """A reason for doubt if there is an option besides these, since it may change what passes."""
    if given.is_open:
        return "the options given here are only known when the code runs"
    options = (key for key in given.kwargs if type(key) is str and key.isidentifier())
    unknown = sorted(set(options) - {"args", *known.split()})
    return f"what the option `{unknown[0]}` does is not known" if unknown else ""


def knows_options(vm: Machine, given: Call, known: str) -> bool:
    """Records the doubt if not."""
    if reason := unknown_option(given, known):
        doubt_score(vm, reason)
    return not reason


def doubt_score(vm: Machine, reason: str) -> None:
    """For a metric or runner of which it cannot be told what it requires."""
    vm.note(PASS_MARKS).append(0.0)
    assertions.verify(vm, UNKNOWN, Check.LOOSE)
    vm.doubt(reason, functions=_functions_offered(vm) | {visit.definition.key for visit in vm.visits})


def coroutine(model: Model) -> Model:
    """The model of an `async` runner, which does nothing if its result is dropped."""

    def start(vm: Machine, call: Call) -> Value:
        is_statement = type(vm.statement) is ast.Expr and vm.statement.value is vm.node
        if not (is_statement or unawaited.is_dropped(vm)):
            return model(vm, call)
        vm.note(PASS_MARKS).append(IGNORES_ROWS)
        return Pending(partial(model, vm, call))

    return start


def calls_match(
    vm: Machine, observed: Value, wanted: Value, exclusive: bool = False, grading: Grading = all_or_nothing
) -> Value:
    """Scores the calls observed against those wanted. Calls that are written out were made by no agent."""
    if wanted is None or wanted is IN_A_FILE or _is_written_out(to_data(vm, observed)):
        return UNKNOWN
    data, case = to_data(vm, wanted), Case("", 0)
    case.expect(calls_in(data))
    if _hides_a_name(data):
        doubt_tools(vm, "the tools that this eval expects are only known when it runs")
        exclusive = False
    names = [*(call.name for call in case.expected), *case.routes]
    graded = (
        replace(each, score_without=grading(len(names), names.count(each.name), not each.holds))
        for each in choices_were(vm, names, exclusive=exclusive).claims
    )
    return Unknown(claims=frozenset(graded))


def _hides_a_name(data: object) -> bool:
    if isinstance(data, list):
        return any(map(_hides_a_name, data))
    if isinstance(data, dict):
        is_message = "content" in data or "role" in data
        return any(
            _hides_a_name(data.get(key)) for key in (["tool_calls"] if is_message else ["name", "function"])
        )
    return data is ...


def doubt_tools(vm: Machine, reason: str, by_name: bool = False) -> None:
    """Of whatever a model was free to choose. The steps of a graph have been followed.

    Such a tool is in doubt only if the eval names it, unless `by_name`.
    """
    if by_name:
        vm.doubt(reason, names=frozenset(tools_offered(vm)))
    vm.doubt(reason, functions=_functions_offered(vm) - {visit.definition.key for visit in vm.visits})


def tools_offered(vm: Machine) -> set[str]:
    """The names of all that the agents which have run could choose."""
    return {name for run in vm.runs for name in run.names}


def _functions_offered(vm: Machine) -> frozenset[FunctionKey]:
    return frozenset(key for run in vm.runs for keys in run.names.values() for key in keys)


def mention(vm: Machine, names: Collection[str]) -> None:
    """For choices that a case speaks of, and is not seen to require."""
    for run in vm.runs:
        run.mentioned.update(names)


def trace_of_last_run(vm: Machine) -> Value:
    return Unknown(run=vm.runs[-1]) if vm.runs else UNKNOWN


def choices_were(
    vm: Machine, made: Collection[str], refused: Collection[str] = (), exclusive: bool = False
) -> Unknown:
    """That the agents that have run made these choices, and not those. If `exclusive`, no others either."""

    def runs_for(name: str) -> list[AgentRun]:
        # A name that none holds may be a sub-agent's, or be out of date. The matcher decides.
        return [run for run in vm.runs if name in run.names] or [run for run in vm.runs if run.agent][-1:]

    claims = {Claim(run, name) for name in made for run in runs_for(name)}
    for claim in claims:
        claim.run.mentioned.add(claim.name)
    claims |= {Claim(run, name, False) for name in refused for run in runs_for(name)}
    for run in vm.runs:
        if exclusive and (not made or not run.names.keys().isdisjoint(made)):
            claims |= {Claim(run, name, False) for name in run.names if name not in made}
    return Unknown(claims=frozenset(claims))


def judged(vm: Machine, output: Value) -> Value:
    """A verdict that depends on an output in a way that cannot be followed."""
    return vm.lift(lambda _: UNKNOWN, output)


def passing(score: Value, threshold: float) -> Value:
    return score.reaching(threshold) if type(score) is Unknown and score.claims else score


def require(vm: Machine, verdict: Value) -> None:
    """Takes a library's verdict to hold. One that claims nothing of the agent's choices pins nothing down."""
    verdict = passing(verdict, 1)
    assertions.verify(vm, verdict, Check.STRONG if derived(verdict).claims else Check.LOOSE)


def require_exactly(vm: Machine, comparison: Value) -> None:
    """Takes a comparison of an output with what a case expects to hold."""
    assertions.verify(vm, comparison, Check.STRONG)


def require_own(vm: Machine, function: Function, verdict: Value, output: Value) -> None:
    """A custom evaluator checks something only if it is seen to compare the output with something."""
    for key in ("score", "value"):
        if type(holder := vm.plain(verdict)) in (Map, Instance) and key in holder.vars:
            verdict = present(holder.vars[key])
    compares = derived(verdict).claims or any(
        isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.In)
        for node in ast.walk(function.definition.node)
    )
    is_flag = all(type(each) in (bool, Unknown) or each in (0, 1) for each in vm.choices(verdict))
    passed = logic.as_bool(vm, verdict) if is_flag else judged(vm, output)
    strength = Check.STRONG if is_flag else Check.LOOSE
    least = Check.LOOSE if any(run.mentioned for run in vm.runs) else Check.NONE
    assertions.verify(vm, passed, strength if compares else least)


def apply_scorer(vm: Machine, scorer: Value, given: Call, output: Value, data: object) -> None:
    """Gives a scorer those of the keywords that it takes. `data` is what the case expects."""
    place, function = (vm.scope, vm.node), unwrapped(scorer)
    if function is None or LOOKS_AT_CALLS.search(function.definition.text):
        if not _is_written_out(data):
            doubt_tools(vm, "what this case expects is only known when it runs", by_name=function is not None)
        for run in vm.runs:
            run.mentioned.update(run.names.keys() & WORD.findall(str(data)))
    if function is None:
        require(vm, judged(vm, output))
        return
    taken = {each.arg for each in function.definition.parameters}
    keywords = {
        key: each for key, each in given.kwargs.items() if key in taken or function.definition.node.args.kwarg
    }
    verdict = calls.finish(vm, calls.call(vm, scorer, given.args, keywords))
    vm.scope, vm.node = place
    require_own(vm, function, verdict, output)


def may_read(evaluator: Value, *words: str) -> bool:
    """Whether an evaluator of the repository's own may look at something that has one of these names."""
    if type(evaluator) is Function:
        return (
            not evaluator.definition.words.isdisjoint(words)
            or evaluator.definition.node.args.kwarg is not None
        )
    return not isinstance(evaluator, Instance) or type(evaluator.cls) is Class


def note_reading(vm: Machine, expectation: str, is_read: bool) -> None:
    vm.note(READINGS).append(Reading(expectation, is_read))


def note_dataset(vm: Machine, path: Value) -> str | None:
    """Ties the dataset in a file to the agents that this eval runs."""
    if found := locate(vm, path):
        vm.dependencies.add(Dependency(ReadKind.TEXT, found))
    return found


def defer(vm: Machine, source: Eval, run: Callable[[Machine], object], doubt: str = "") -> None:
    """With a reason for doubt, the case is followed and its checks earn nothing."""
    place = vm.scope, vm.node

    def run_case(vm: Machine) -> None:
        vm.scope, vm.node = place
        run(vm)
        if doubt:
            _withdraw_checks(vm)
            vm.scope, vm.node = place
            doubt_score(vm, doubt)

    vm.facts.append(Deferred(source, run_case, vm.heap.now if vm.is_eval else None))


def _withdraw_checks(vm: Machine) -> None:
    for visit in vm.visits:
        visit.cut_short = True
    for run in vm.runs:
        run.mentioned |= run.expected
        run.expected.clear()
        run.forbidden.clear()


def followed(cases: Sequence[Value], rest: Value) -> list[Value]:
    return [*cases[:MAX_FOLLOWED_CASES], rest] if len(cases) > MAX_FOLLOWED_CASES else list(cases)


def is_in_test(vm: Machine) -> bool:
    return any(each.is_case for each in vm.stack)


def reported(vm: Machine, format: str, verdict: Value) -> Value:
    """A score that a library hands back. A test has to assert it, while a script is run to see it."""
    if vm.runs and not is_in_test(vm):
        make_eval(vm, format)
        require(vm, verdict)
    return verdict


def make_eval(vm: Machine, format: str) -> None:
    """Makes an eval of the script, or of its function, that is under way. A test is one already."""
    if is_in_test(vm) or not vm.scope:
        return
    outermost = vm.stack[0] if vm.stack else None
    path = outermost.key.path if outermost else vm.scope.module.file.path
    if outermost and outermost.defaults.keys() >= {each.arg for each in outermost.parameters} - {"self"}:
        line, key = outermost.node.lineno, outermost.key
    else:
        line, key = 1, FunctionKey(path, "")
    source = Eval(key.symbol or posixpath.basename(path), format, Span(path, line, line))
    vm.facts.append(Deferred(source, partial(_run_again, key), None))


def _run_again(key: FunctionKey, vm: Machine) -> None:
    module = vm.modules.load(vm, key.path)
    if key.symbol and (definition := vm.codebase.definition(key)):
        exploration.run_anyhow(vm, exploration.function_for(vm, module, definition))
    else:
        exploration.run_block(vm, module, module.file.parsed.tree.body + exploration.main_block(module.file))
