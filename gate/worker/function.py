"""Loading the user's function, calling it, and turning what comes back into a reply."""

from __future__ import annotations

import copy
import inspect
import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .channel import Message, encode
from .faults import describe
from .loading import load
from .plain import plain
from .watch import Watch

if TYPE_CHECKING:
    from .replay import Replay


class UserFunction:
    def __init__(
        self, settings: Message, watch: Watch, function: Callable[..., Any], replay: Replay | None
    ) -> None:
        self._function = function
        self._replay = replay
        self._reset = load(settings["reset"]) if settings["reset"] else None
        self._params = settings["params"]
        self._root = settings["watch"]
        self.watch = watch
        self.hint = ""
        """What to add to the message of an exception."""
        self.limit: int = settings["limit"]
        self.is_async = inspect.iscoroutinefunction(self._function)

    def call(self, request: Message, wait: Callable[[Any], Any]) -> bytes:
        """`wait` runs an awaitable to its end."""

        def finished(result: Any) -> Any:
            return wait(result) if inspect.isawaitable(result) else result

        self._insert_tape(request)
        try:
            if self._reset:
                finished(self._reset())
            started = time.perf_counter()
            return self._reply(request, finished(self._start(request)), started)
        except BaseException as error:
            return self._failure(request, error)

    async def call_async(self, request: Message) -> bytes:
        self._insert_tape(request)
        try:
            if self._reset and inspect.isawaitable(resetting := self._reset()):
                await resetting
            started = time.perf_counter()
            return self._reply(request, await self._start(request), started)
        except BaseException as error:
            return self._failure(request, error)

    def _insert_tape(self, request: Message) -> None:
        if self._replay:
            self._replay.start(request)

    def _eject_tape(self) -> Message:
        return self._replay.finish() if self._replay else {}

    def _start(self, request: Message) -> Any:
        return self._function(*request["arguments"], **copy.deepcopy(self._params))

    def _reply(self, request: Message, result: Any, started: float) -> bytes:
        latency_ms = 1000 * (time.perf_counter() - started)
        taped = self._eject_tape()
        if "error" in taped:
            return self._error(request, taped["error"])
        try:
            body = json.dumps(result, default=plain, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            message = f"its result is not JSON: {error}. Return the output, or a mapping with `output`"
            return self._error(request, {"kind": "crash", "message": message})
        if len(body) > self.limit:
            return self._error(request, too_large(self.limit))
        rest = encode({"id": request["id"], "latency_ms": latency_ms, **taped, **self.watch.news()})
        return b'{"result":%b,%b' % (body.encode(), rest[1:])

    def _failure(self, request: Message, error: BaseException) -> bytes:
        fault = self._eject_tape().get("error") or describe(error, self._root)
        return self._error(request, {**fault, "message": fault["message"] + self.hint})

    def _error(self, request: Message, error: Message) -> bytes:
        return encode({"id": request["id"], "error": error, **self.watch.news()})


def too_large(limit: int) -> Message:
    return {"kind": "crash", "message": f"its result is over the limit of {limit // 2**20} MB"}
