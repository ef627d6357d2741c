"""The loop that steps the scheduler, and tells the HTTP process what is new."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue

from ..lm import Request, Scheduler
from .messages import Add, Cancel, Update

# In seconds. An update for each token would take the HTTP process longer than the step.
_UPDATE_INTERVAL = 0.04
_NOTHING_TO_DRAW = "the model's logits hold NaN or +inf, or ban every token"

_log = logging.getLogger(__name__)


@dataclass
class _Reply:
    id: int
    request: Request
    sent: int = 0  # How many of its tokens the HTTP process has.


class Engine:
    """Only `run`'s thread steps and sends. The others put their news in its inbox."""

    def __init__(self, scheduler: Scheduler, connection: Connection) -> None:
        self._scheduler = scheduler
        self._connection = connection
        self._inbox: SimpleQueue[_Reply | Cancel | Update | None] = SimpleQueue()
        self._replies: dict[Request, _Reply] = {}
        self._outbox: list[Update] = []
        self._is_connected = True
        self._due = 0.0  # When every reply next gets an update.

    def run(self) -> None:
        """Serves until the HTTP process has gone."""
        threading.Thread(target=self._receive, daemon=True).start()
        with suppress(ConnectionError):
            while self._is_connected:
                # On Windows, only a wait that ends hears Ctrl+C.
                with suppress(Empty):
                    self._take(self._inbox.get(timeout=0.2))
                self._send()
                if self._replies:
                    self._step_until_idle()
        for request in self._replies:
            self._scheduler.cancel(request)

    def _receive(self) -> None:
        with ThreadPoolExecutor() as compilers, suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                if isinstance(message, Cancel):
                    self._inbox.put(message)
                elif message.has_grammar:
                    compilers.submit(self._add, message)  # A grammar may take long.
                else:
                    self._add(message)
        self._inbox.put(None)

    def _add(self, add: Add) -> None:
        try:
            request = self._scheduler.add(
                add.prompt, add.params, add.max_new_tokens, **add.options
            )
            self._inbox.put(_Reply(add.id, request))
        except (TypeError, ValueError) as error:
            self._inbox.put(Update(add.id, "refused", str(error)))
        except Exception as error:
            _log.exception("A request could not be added.")
            self._inbox.put(Update(add.id, "error", repr(error)))

    def _step_until_idle(self) -> None:
        with self._scheduler.on_device():
            while self._replies and self._is_connected:
                self._step()
                for _ in range(self._inbox.qsize()):
                    self._take(self._inbox.get())
                self._send()

    def _take(self, message: _Reply | Cancel | Update | None) -> None:
        if isinstance(message, _Reply):
            self._replies[message.request] = message
            self._report(message)
        elif isinstance(message, Cancel):
            for reply in list(self._replies.values()):
                if reply.id == message.id:
                    self._end(reply, "cancelled")
        elif isinstance(message, Update):
            self._outbox.append(message)
        else:
            self._is_connected = False

    def _step(self) -> None:
        try:
            advanced = self._scheduler.step_on_device()
        except Exception as error:
            _log.exception("A step failed.")
            # To try them again could fail forever. Those behind them get their turn.
            batch = islice(self._replies.values(), self._scheduler.batcher.max_batch)
            for failed in list(batch):
                self._end(failed, "error", f"{type(error).__name__}: {error}")
            return
        is_due = time.monotonic() >= self._due
        if is_due:
            self._due = time.monotonic() + _UPDATE_INTERVAL
        for request in advanced:
            reply = self._replies.get(request)  # A new one may still be in the inbox.
            if reply and (is_due or request.finish_reason or not reply.sent):
                self._report(reply)

    def _report(self, reply: _Reply) -> None:
        request = reply.request
        reason = request.finish_reason
        if reason == "error":
            why = request.grammar and request.grammar.error
            self._end(reply, reason, why or _NOTHING_TO_DRAW)
            return
        tokens = request.ids_after(reply.sent)
        logprobs = request.logprobs_after(reply.sent)
        reply.sent += len(tokens)
        self._outbox.append(Update(reply.id, reason, "", tokens, logprobs))
        if reason:
            del self._replies[request]

    def _end(self, reply: _Reply, reason: str, why: str = "") -> None:
        self._scheduler.cancel(reply.request)
        self._outbox.append(Update(reply.id, reason, why))
        del self._replies[reply.request]

    def _send(self) -> None:
        if self._outbox:
            self._connection.send(self._outbox)
            self._outbox = []
