"""Runs the evals in one Python file: its tests, and what it asks an eval library to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from evalgap.blame import working_on
from evalgap.evals.formats.pytest.api import FIXTURES
from evalgap.evals.formats.pytest.collection import Item, collect, holds_tests, shared_code
from evalgap.evals.formats.pytest.doctests import doctests_in, doctests_run, run_doctest
from evalgap.evals.formats.pytest.idle import marked_if_idle, never_collected
from evalgap.evals.formats.pytest.listing import listed_tests
from evalgap.evals.formats.pytest.other_runners import unfollowed_tests
from evalgap.evals.formats.pytest.runner import run_test
from evalgap.evals.formats.pytest.session import MODULE_SET_UP, MODULE_TEAR_DOWN
from evalgap.evals.run_case import Deferred, run_case, stopped
from evalgap.evals.running.scripts import eval_of, is_script, loose_code, run_loose_code
from evalgap.evals.trace import Trace
from evalgap.index.source import WORD, Definition, Dependency, FunctionKey, ReadKind, SourceFile, first_line
from evalgap.interpreter import exploration
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.limits import failure
from evalgap.interpreter.machine import Focus, Machine
from evalgap.interpreter.values.entities import Class, Module
from evalgap.interpreter.visits import UnfollowedCall
from evalgap.model import Eval, Problem, ProblemKind, Span
from evalgap.reachability.symbols import names_using

Traced = tuple[Eval, Trace]


@dataclass(frozen=True, slots=True)
class Job:
    """A file to run."""

    path: str
    relevant: frozenset[str] | None
    """The names that it is given and that lead to a unit. A test that uses none is skipped. None runs all."""
    starters: frozenset[str] = frozenset()
    """The names by which it may start an eval library's runner."""
    has_code: bool = True
    has_doctests: bool = False


@dataclass(slots=True)
class FileResult:
    job: Job
    evals: list[Traced] = field(default_factory=list)
    tests: dict[str, Trace] = field(default_factory=dict)
    """The traces that depend on no position, by test name, for reuse after an edit."""
    problems: list[Problem] = field(default_factory=list)
    dependencies: set[Dependency] = field(default_factory=set)


def run_file(
    modules: Modules, focus: Focus, job: Job, reusable: dict[str, Trace], poll: Callable[[], None]
) -> FileResult:
    """Adds each new trace to `reusable` at once, so that it outlasts an interruption."""
    with working_on(job.path):
        result = FileResult(job, dependencies={Dependency(ReadKind.TEXT, job.path)})
        if job.has_code:
            _run_code(modules, focus, result, reusable, poll)
        if job.has_doctests:
            _run_doctests(modules, focus, result)
        return result


def _run_doctests(modules: Modules, focus: Focus, result: FileResult) -> None:
    path = result.job.path
    left_out = doctests_run(modules.codebase, path)
    for each in doctests_in(modules.codebase, path):
        start = partial(run_doctest, path, each)
        trace = _guarded(modules, focus, result, FunctionKey(path, ""), each.line, start)[0]
        span, on_request = Span(path, each.line, each.line), left_out.on_request if left_out else None
        result.evals.append((Eval(each.name, "doctest", span, on_request=on_request), trace))


def _run_code(
    modules: Modules,
    focus: Focus,
    result: FileResult,
    reusable: dict[str, Trace],
    poll: Callable[[], None],
) -> None:
    job = result.job
    with modules.run(focus) as vm:
        module = modules.load(vm, job.path)
        file, relevant = module.file, job.relevant
        names = None if relevant is None or job.starters else names_using(file, relevant)
        items = list(_wanted(vm, module, names)) if holds_tests(file) else []
        unfollowed = unfollowed_tests(vm, module) if file.is_test else set()
    result.dependencies |= vm.dependencies
    # It may import tests, and its classes may inherit them.
    result.dependencies.update(
        Dependency(ReadKind.TEXT, path) for path, each in vm.loaded.items() if each.file.is_test
    )
    result.problems += module.file.problems
    for item in items:
        poll()
        definition = item.function.definition
        span = replace(module.file.span(item.node_in(module.file)), end_column=0)
        if item.idle:
            unrun, deferred = _guarded(
                modules, focus, result, definition.key, span.line, partial(_test, job.path, item)
            )
            if unrun.calls or unrun.runs or deferred:
                result.evals.append((Eval(item.name, item.format, span), Trace(is_off=True, idle=item.idle)))
            continue
        trace = reusable.get(item.name)
        # Another function may have taken the name.
        if trace is None or definition.dependency not in trace.dependencies:
            trace, deferred = _guarded(
                modules, focus, result, definition.key, span.line, partial(_test, job.path, item)
            )
            result.evals += [(replace(each, on_request=trace.on_request), own) for each, own in deferred]
            if not deferred:
                result.tests[item.name] = reusable[item.name] = trace
        else:
            result.tests[item.name] = trace
        result.dependencies.update(trace.dependencies)
        result.evals.append((Eval(item.name, item.format, span, on_request=trace.on_request), trace))
    has_tests = bool(items) or (holds_tests(file) and bool(listed_tests(file)))
    code = loose_code(file, names, not has_tests and is_script(file, modules))
    if code or unfollowed or module.stop:
        start = partial(run_loose_code, file, code, has_tests)
        trace = _guarded(modules, focus, result, FunctionKey(file.path, ""), 1, start)[0]
        trace.doubts |= unfollowed
        if trace.calls or trace.runs or trace.doubts:
            result.evals.append((eval_of(file, code), trace))
    if job.starters:
        for key, line, begin in _entry_points(module, job.starters):
            result.evals += _guarded(modules, focus, result, key, line, begin)[1]
    # A function that starts a runner may be reached both by itself and from the script's main block.
    result.evals = [
        (replace(each, is_scripted=True) if trace.is_scripted else each, trace)
        for each, trace in dict(result.evals).items()
    ]


def _test(path: str, item: Item, vm: Machine) -> Trace:
    return run_test(vm, vm.modules.load(vm, path), item)


def _wanted(vm: Machine, module: Module, names: frozenset[str] | None) -> Iterator[Item]:
    file = module.file
    everywhere = [each.function.definition.words for each in module.vars.get(FIXTURES, ()) if each.autouse]
    everywhere += [each.words for each in map(file.find, (*MODULE_SET_UP, *MODULE_TEAR_DOWN)) if each]
    by_class: dict[Class, bool] = {}

    def class_leads(cls: Class, names: frozenset[str]) -> bool:
        if cls not in by_class:
            header = WORD.findall("\n".join(file.lines[first_line(cls.node) - 1 : cls.node.lineno]))
            shared = [header, *map(file.words_of, shared_code(cls))] if cls.scope.module is module else []
            by_class[cls] = not all(map(names.isdisjoint, shared))
        return by_class[cls]

    for item in (*map(marked_if_idle, collect(vm, module)), *never_collected(vm, module)):
        if (
            names is None
            or item.is_borrowed(file)
            or any(not names.isdisjoint(words) for words in everywhere)
            or not names.isdisjoint(item.function.definition.words - {item.function.definition.node.name})
            or any(class_leads(cls, names) for cls in item.classes)
        ):
            yield item


def _entry_points(
    module: Module, starters: frozenset[str]
) -> Iterator[tuple[FunctionKey, int, Callable[[Machine], object]]]:
    file, whole = module.file, FunctionKey(module.file.path, "")

    def top_level(vm: Machine) -> None:
        vm.facts += vm.modules.load(vm, file.path).facts
        exploration.run_block(vm, module, exploration.main_block(file))

    def function(definition: Definition, vm: Machine) -> None:
        vm.modules.load(vm, file.path)
        exploration.run_anyhow(vm, exploration.function_for(vm, module, definition))

    for definition in file.outermost:
        if not definition.is_case and not starters.isdisjoint(definition.words - {definition.node.name}):
            yield definition.key, definition.node.lineno, partial(function, definition)
    yield whole, 1, top_level


def _guarded(
    modules: Modules,
    focus: Focus,
    result: FileResult,
    key: FunctionKey,
    line: int,
    start: Callable[[Machine], object],
) -> tuple[Trace, list[Traced]]:
    """Runs something, then the cases that it deferred. A fault of ours leaves only this in doubt."""
    trace, deferred = Trace(), []
    with modules.run(focus) as vm:
        try:
            ends = vm.attempt(partial(start, vm))
            trace = ends[0][1] if ends and type(ends[0][1]) is Trace else trace
            for case in {each.eval: each for each in vm.facts if type(each) is Deferred}.values():
                deferred.append((case.eval, own := Trace()))
                vm.dependencies.add(Dependency(ReadKind.TEXT, case.eval.span.path))
                run_case(vm, case.version or ROOT, partial(case.run, vm), own, key)
                own.dependencies = tuple(vm.dependencies)
        except Exception as error:
            problem = failure(key.path, line, error)
            is_limit = problem.kind is ProblemKind.LIMIT
            vm.dependencies.add(Dependency(ReadKind.TEXT, key.path))
            trace.doubts.add(stopped(key, problem.message, is_limit))
            result.problems += [] if is_limit else [problem]
        trace.doubts.update(_cut_short(vm))
        # Closures keep the machine in a cycle. All that it wrote need not wait for the collector too.
        vm.restart(ROOT)
    trace.dependencies = tuple(map(_shared, vm.dependencies))
    result.dependencies |= vm.dependencies
    return trace, deferred


def _cut_short(vm: Machine) -> Iterator[UnfollowedCall]:
    """What a module did not get to define may have been the way to a unit."""
    for module in vm.loaded.values():
        if stop := module.stop:
            vm.dependencies.add(Dependency(ReadKind.TEXT, stop.path))
            rest = frozenset(each.key for each in module.file.outermost if each.node.lineno >= stop.line)
            yield UnfollowedCall(
                FunctionKey(stop.path, ""), stop.line, stop.message, functions=rest, is_limit=True
            )


def starters_in(file: SourceFile, packages: Mapping[str, str]) -> frozenset[str]:
    """The names by which this file may start a runner. The dataset itself may be imported from elsewhere."""
    return frozenset(
        name
        for package, names in packages.items()
        if package in file.packages or "eval" in file.path.lower()
        for name in names.split()
        if f"{name}(" in file.text
    )


@cache
def _shared(dependency: Dependency) -> Dependency:
    """One object for equal reads, of which a large suite makes millions."""
    return dependency
