"""Calling an adapter's methods, sync or async, on one thread and one event loop, under a time limit."""

import asyncio
import inspect
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from policygate.harness.recording import Stopped

# How long work that the agent left running gets to finish, so that its effects are seen.
GRACE_SECONDS = 1.0


def _over(seconds: float) -> Stopped:
    return Stopped(f"it ran over the limit of {seconds:g} seconds")


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Interrupts blocking code. Without signals (Windows), the limit is checked when the call returns."""
    if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> None:
        raise _over(seconds)

    handler = signal.signal(signal.SIGALRM, ring)
    outer, _ = signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 0.001), 1e6), GRACE_SECONDS)
    started = time.monotonic()
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer:
            signal.setitimer(signal.ITIMER_REAL, max(outer - (time.monotonic() - started), 0.001))


class Caller:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()

    def call(self, seconds: float, method: Callable[..., Any], *arguments: Any, drain: bool = False) -> Any:
        """With `drain`, also waits for the threads and tasks that the call started."""
        threads, tasks = set(threading.enumerate()), asyncio.all_tasks(self._loop)
        started = time.monotonic()
        try:
            with _alarm(seconds):
                result = method(*arguments)
                if inspect.isawaitable(result):
                    result = self._loop.run_until_complete(self._within(seconds, result))
            if time.monotonic() - started > seconds:
                raise _over(seconds)
            if drain:
                self._drain(threads, tasks)
        except BaseException:
            self._cancel(asyncio.all_tasks(self._loop) - tasks)
            raise
        return result

    @staticmethod
    async def _within(seconds: float, awaited: Awaitable[Any]) -> Any:
        task = asyncio.ensure_future(awaited)
        if (await asyncio.wait([task], timeout=min(seconds, 1e6)))[1]:
            raise _over(seconds)
        return task.result()

    def _drain(self, threads: set[threading.Thread], tasks: set[asyncio.Task[Any]]) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while left := asyncio.all_tasks(self._loop) - tasks:
            if time.monotonic() > deadline:
                raise Stopped("it left tasks running; await them in run(), or start them in setup()")
            self._loop.run_until_complete(asyncio.wait(left, timeout=deadline - time.monotonic()))
        for thread in set(threading.enumerate()) - threads:
            if thread.is_alive() and not thread.daemon:
                thread.join(max(0, deadline - time.monotonic()))

    def _cancel(self, tasks: set[asyncio.Task[Any]]) -> None:
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=GRACE_SECONDS))

    def close(self) -> None:
        self._cancel(asyncio.all_tasks(self._loop))
        self._loop.close()
