"""Models of library functions that run or wrap code, and of those that do nothing that matters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Final

from evalgap.interpreter.execution import (
    assertions,
    calls,
    containers,
    handlers,
    objects,
    stores,
    unawaited,
)
from evalgap.interpreter.idle import Idle, losing_failures
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine, Note
from evalgap.interpreter.stdlib.builtins import anything, nothing, wrapper_of
from evalgap.interpreter.stdlib.patches import APPLIED, undo
from evalgap.interpreter.values import (
    AROUND,
    LOST,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Stateful,
    Text,
    Unknown,
    Value,
    hidden,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Manager,
    Native,
    Partial,
    Pending,
    class_attribute,
    unwrapped,
)
from evalgap.interpreter.visits import Check

LIBRARY: Final = Library(is_harmless=True)
LOGGER: Final = LIBRARY.define("logging:Logger")
LOOP: Final = LIBRARY.define("asyncio:AbstractEventLoop", "asyncio:Runner")
TASK_GROUP: Final = LIBRARY.define("asyncio:TaskGroup")
EXECUTOR: Final = LIBRARY.define("concurrent:ThreadPoolExecutor", "concurrent:ProcessPoolExecutor")
FUTURE: Final = LIBRARY.define("concurrent:Future")
THREAD: Final = LIBRARY.define("threading:Thread")
STACK: Final = LIBRARY.define("contextlib:ExitStack", "contextlib:AsyncExitStack")
VARIABLE: Final = LIBRARY.define("contextvars:ContextVar")
THREADS_CAN_FAIL: Final = hidden("threads can fail")
"""Set in `patched` by a runner that fails an eval if one of its threads raises."""
_ON_EXIT: Final = hidden("on exit")
_SHARED: Final = hidden("shared")
_IN_TASK: Final = Idle(
    "asserts in a task whose result nobody asks for, so it cannot fail",
    "Await the task, or ask for its result.",
)
_IN_THREAD: Final = Idle(
    "asserts in another thread, where a failure is only a warning", "Assert after the thread has ended."
)

LOGGER.method("debug", "info", "warning", "error", "exception", "critical", "setLevel")(nothing)
LIBRARY.function(*(f"logging:{level}" for level in ("debug", "info", "warning", "error", "exception")))(
    nothing
)
LIBRARY.function("warnings:warn")(nothing)
LIBRARY.function("time:time", "time:perf_counter", "time:monotonic")(anything)
SLEEPS: Final = Note(list[Value])
"""How long each sleep so far was, for the models of time limits."""


@LIBRARY.function("time:sleep", "asyncio:sleep")
def _sleep(vm: Machine, call: Call) -> Value:
    vm.note(SLEEPS).append(vm.plain(call.get(0, "delay")))
    return call.get(1, "result")


@LIBRARY.function("logging:getLogger", "structlog:get_logger")
def _logger(vm: Machine, call: Call) -> Value:
    return vm.new_instance(LOGGER)


@LIBRARY.function("uuid:uuid4", "secrets:token_hex")
def _fresh_id(vm: Machine, call: Call) -> Value:
    return Text()


@LIBRARY.function(
    "abc:abstractmethod", "typing:final", "typing:override", "importlib:reload", "inspect:unwrap"
)
def identity(vm: Machine, call: Call) -> Value:
    return call.get(0)


@LIBRARY.function("typing:cast")
def _cast(vm: Machine, call: Call) -> Value:
    return call.get(1)


@LIBRARY.function("functools:lru_cache", "functools:cache")
def _cached(vm: Machine, call: Call) -> Value:
    """All that is remembered is the objects that it makes for known arguments, as callers share those."""
    function = call.get(0)
    if not unwrapped(function) and type(function) is not Class:
        return Native(lambda vm, inner: _remembering(vm, inner.get(0)), is_harmless=True)
    return _remembering(vm, function)


def _remembering(vm: Machine, function: Value) -> Value:
    if type(function) is not Function or function.vars:
        return function

    def look_up(vm: Machine, call: Call) -> Value:
        key = containers.key_of(vm, (*call.args, *call.kwargs.items()))
        results = vm.choices(wrapper.vars[_SHARED])[0]
        if (result := results.vars.get(key, MISSING)) is MISSING:
            result = calls.invoke(vm, function, call)
            if isinstance(result, Stateful) and key is not OTHER_KEYS and not call.is_open:
                vm.heap.write(results, key, result)
        return present(result)

    def clear(vm: Machine, _: Call | None = None) -> None:
        vm.heap.write(wrapper, _SHARED, vm.new_dict({}))

    wrapper = wrapper_of(vm, function, look_up)
    vm.heap.write(wrapper, "cache_clear", Native(clear, is_harmless=True))
    clear(vm)
    return wrapper


@LIBRARY.function("functools:partial")
def _partial(vm: Machine, call: Call) -> Value:
    return vm.heap.new(Partial(call.get(0), tuple(call.args[1:]), call.kwargs, call.is_open))


@LIBRARY.function("functools:update_wrapper")
def _update_wrapper(vm: Machine, call: Call) -> Value:
    stores.set_attribute(vm, call.get(0), "__wrapped__", call.get(1))
    return call.get(0)


@LIBRARY.function("functools:wraps")
def _wraps(vm: Machine, call: Call) -> Value:
    return Native(
        lambda vm, inner: _update_wrapper(vm, Call([inner.get(0), call.get(0)], {})), is_harmless=True
    )


@LIBRARY.function("inspect:iscoroutinefunction", "asyncio:iscoroutinefunction", lifts=True)
def _is_async(vm: Machine, call: Call) -> Value:
    target = call.get(0)
    while type(target) is Partial:
        target = target.target
    return target.definition.is_coroutine if type(target) is Function else UNKNOWN


@LIBRARY.function("inspect:isawaitable", "inspect:iscoroutine", "asyncio:iscoroutine", lifts=True)
def _is_awaitable(vm: Machine, call: Call) -> Value:
    return UNKNOWN if type(call.get(0)) is Unknown else type(call.get(0)) is Pending


@LIBRARY.function("asyncio:run", "asyncio:wait_for", "asyncio:shield")
@LOOP.method("run_until_complete", "run")
def _await(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    return calls.finish(vm, call.get(0))


@LIBRARY.function("asyncio:create_task", "asyncio:ensure_future", "asyncio:run_coroutine_threadsafe")
@LOOP.method("create_task")
def _task(vm: Machine, call: Call) -> Value:
    return _in_background(vm, lambda: calls.finish(vm, call.get(0)))


@TASK_GROUP.method("create_task")
def _task_of_group(vm: Machine, call: Call) -> Value:
    return future_of(vm, lambda: calls.finish(vm, call.get(0)))


def _in_background(vm: Machine, action: Callable[[], Value]) -> Value:
    """A task's failure reaches only those who ask for its result."""
    is_lost = (
        (unawaited.is_dropped(vm) or unawaited.is_only_waited_for(vm))
        and vm.scope
        and "all_tasks" not in vm.scope.module.file.text
    )
    with losing_failures(vm, _IN_TASK) if is_lost else nullcontext():
        return future_of(vm, action)


def future_of(vm: Machine, action: Callable[[], Value]) -> Value:
    """Runs the work now, and keeps its result or its exception for whoever asks."""
    future = vm.new_instance(FUTURE, value=MISSING, error=MISSING)
    handlers.converting(
        vm, lambda: vm.heap.write(future, "value", action()), partial(vm.heap.write, future, "error")
    )
    return future


@FUTURE.method("result", "__await__")
def _result(vm: Machine, call: Call) -> Value:
    value, error = call.this.vars.get("value", UNKNOWN), call.this.vars.get("error", MISSING)
    vm.risks += 1
    arms: list[Callable[[], Value]] = [] if error is MISSING else [lambda: vm.throw(error)]
    return vm.fork(arms if value is MISSING else [*arms, lambda: value])


FUTURE.method("cancel", "cancelled", "done")(anything)


@FUTURE.method("add_done_callback")
def _when_done(vm: Machine, call: Call) -> Value:
    """When it runs is not known, and its failure is only logged."""
    with losing_failures(vm, _IN_TASK):
        vm.maybe(lambda: future_of(vm, lambda: calls.call(vm, call.get(0, "fn"), [call.this])))


@FUTURE.method("exception")
def _exception(vm: Machine, call: Call) -> Value:
    return handlers.converting(vm, lambda: vm.lift(lambda _: None, _result(vm, call)), lambda error: error)


@LIBRARY.function("asyncio:gather")
def _gather(vm: Machine, call: Call) -> Value:
    def one(item: Value) -> Value:
        if type(item) is Many:
            return Many(vm.fork([lambda: one(item.value), lambda: UNKNOWN]))
        if call.get(None, "return_exceptions"):
            return handlers.converting(vm, lambda: calls.finish(vm, item), lambda error: error)
        return calls.finish(vm, item)

    is_lost = call.get(None, "return_exceptions") is True and unawaited.is_dropped(vm, once_awaited=True)
    with losing_failures(vm, _IN_TASK) if is_lost else nullcontext():
        return vm.new_list([one(item) for item in (*call.args, *call.spread)])


@LIBRARY.function("asyncio:to_thread", "anyio:run", "anyio:run_sync")
def run_now(vm: Machine, call: Call) -> Value:
    return calls.finish(
        vm, calls.invoke(vm, call.get(0), Call(call.args[1:], call.kwargs, None, call.is_open))
    )


@LOOP.method("run_in_executor")
def _in_executor(vm: Machine, call: Call) -> Value:
    return _in_background(vm, lambda: run_now(vm, Call(call.args[1:], {})))


@LIBRARY.function("asyncio:get_event_loop", "asyncio:new_event_loop", "asyncio:get_running_loop")
def _loop(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    return vm.new_instance(LOOP)


@EXECUTOR.method("submit")
def _submit(vm: Machine, call: Call) -> Value:
    return _in_background(vm, lambda: run_now(vm, call))


@THREAD.method("start")
def _start(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    arguments = [present(item) for item in containers.items_of(vm, state.get("args", ()))]
    target, given = state.get("target"), Call(arguments, {}, None, "kwargs" in state)
    if class_attribute(call.this.cls, "run") is not MISSING:
        target, given = objects.get_attribute(vm, call.this, "run"), Call([], {})
    written = unwrapped(target)
    if THREADS_CAN_FAIL in vm.patched.vars or not (written and written.definition.file.is_test):
        checks: AbstractContextManager[None] = nullcontext()
    elif "except" in written.definition.words or "excepthook" in written.definition.file.text:
        # It may pass the failure on.
        checks = assertions.limited(vm, Check.LOOSE)
    else:
        checks = losing_failures(vm, _IN_THREAD)
    with checks:
        future_of(vm, lambda: calls.invoke(vm, target, given))


@VARIABLE.method("get")
def _variable(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return state["value"] if "value" in state else call.get(0, default=state.get("default", UNKNOWN))


@VARIABLE.method("set")
def _set_variable(vm: Machine, call: Call) -> Value:
    before = _variable(vm, Call([], {}, call.this))
    vm.heap.write(call.this, "value", call.get(0))
    return vm.new_instance(VARIABLE, value=before)


@VARIABLE.method("reset")
def _reset_variable(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "value", objects.get_attribute(vm, call.get(0), "value"))


@LIBRARY.function("contextlib:contextmanager", "contextlib:asynccontextmanager")
def _context_manager(vm: Machine, call: Call) -> Value:
    generator = call.get(0)
    if type(generator) is not Function:
        return generator

    def manager(vm: Machine, inner: Call) -> Value:
        def around(block: Callable[[Value], None]) -> None:
            depth, entered = len(vm.stack), []

            def resume(value: Value) -> None:
                # The block belongs to the caller, which may well use this manager again.
                entered.append(True)
                own = vm.stack[depth:]
                del vm.stack[depth:]
                try:
                    block(value)
                finally:
                    vm.stack[depth:] = own

            calls.enter(vm, generator, inner, resume)
            if not entered:
                block(LOST)

        return Manager(around)

    return wrapper_of(vm, generator, manager)


@LIBRARY.function("contextlib:nullcontext")
def _null_context(vm: Machine, call: Call) -> Value:
    return Manager(lambda block: block(call.get(0)))


def _closing(method: str, vm: Machine, call: Call) -> Value:
    thing = call.get(0, "thing")

    def close() -> None:
        if class_attribute(getattr(vm.plain(thing), "cls", None), method) is not MISSING:
            calls.finish(vm, calls.call_method(vm, thing, method))

    return Manager(lambda block: handlers.protect(vm, lambda: block(thing), close))


LIBRARY.function("contextlib:closing")(partial(_closing, "close"))
LIBRARY.function("contextlib:aclosing")(partial(_closing, "aclose"))


@LIBRARY.function("contextlib:suppress")
def _suppress(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        swallows = handlers.catches(vm, tuple(call.args), vm.error("AssertionError"))
        with losing_failures(vm, handlers.SWALLOWED) if swallows else nullcontext():
            handlers.catching(vm, lambda: block(None), tuple(call.args), None)

    return Manager(around)


def enter_context(vm: Machine, call: Call) -> Value:
    """Enters a context manager and never leaves it."""
    start = len(vm.jumps)
    vm.attempt(lambda: handlers.manage(vm, call.get(0), lambda value: vm.jump(JumpKind.SUSPEND, value, None)))
    return vm.meet([(jump.version, jump.value) for jump in vm.take(start, JumpKind.SUSPEND)])


@STACK.method("enter_context", "enter_async_context")
def _enter_on_stack(vm: Machine, call: Call) -> Value:
    """Of what leaving the manager does, only the end of its patches is followed."""
    first = len(vm.note(APPLIED))
    value = enter_context(vm, call)
    for patcher in vm.note(APPLIED)[first:]:
        _push(vm, Call([Native(undo, patcher, is_harmless=True)], {}, call.this))
    return value


@STACK.method("callback", "push_async_callback")
def _push(vm: Machine, call: Call) -> Value:
    callback = vm.heap.new(Partial(call.get(0), tuple(call.args[1:]), call.kwargs, call.is_open))
    vm.heap.write(call.this, _ON_EXIT, (callback, *_callbacks(vm, call.this)))
    return call.get(0)


def _callbacks(vm: Machine, stack: Value) -> Sequence[Value]:
    return containers.items_of(vm, stack.vars.get(_ON_EXIT, ()))


@STACK.method("pop_all")
def _pop_all(vm: Machine, call: Call) -> Value:
    moved = vm.new_instance(STACK, **{_ON_EXIT: tuple(_callbacks(vm, call.this))})
    vm.heap.write(call.this, _ON_EXIT, ())
    return moved


@STACK.method("close", "aclose")
def _unwind(vm: Machine, call: Call) -> Value:
    for callback in _callbacks(vm, _pop_all(vm, call)):
        run = partial(run_now, vm, Call([present(callback)], {}))
        vm.fork([run, lambda: None] if type(callback) is Many else [run])


@STACK.method(AROUND)
def _within_stack(vm: Machine, call: Call) -> Value:
    return Manager(lambda block: handlers.protect(vm, lambda: block(call.this), lambda: _unwind(vm, call)))
