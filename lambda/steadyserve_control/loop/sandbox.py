"""A process for users' policies. Only a process can be stopped whatever its code does, even under a bare except."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

_Result = TypeVar("_Result")


class PolicyError(ValueError):
    """The policy raised an error, took too long, or gave an answer that cannot be used."""


class PolicyLostError(PolicyError):
    """The policy had to be stopped, or ended its process."""


def complaint(error: BaseException) -> str:
    return str(error) if isinstance(error, ValueError) else repr(error)


class Sandbox:
    """It starts when it is first needed, and again after it had to be stopped."""

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, limit_s: float, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Return what ``function`` returns in the process. Raise ``PolicyError`` for anything else."""
        _, connection = self._running = self._running or _start()
        try:
            connection.send((function, arguments))
            answer = connection.recv() if connection.poll(limit_s) else None
        except (EOFError, OSError):
            self.close()
            raise PolicyLostError("the policy ended its process, or ran out of memory") from None
        if answer is None:
            self.close()
            raise PolicyLostError(f"the policy took more than {limit_s:g} s")
        failure, result = answer
        if failure is not None:
            raise PolicyError(failure)
        return cast(_Result, result)

    def close(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.join()
            connection.close()


def _start() -> tuple[BaseProcess, Connection]:
    # Imported here, so that a controller of built-in policies starts without it. Lambda allows no pool or queue.
    import multiprocessing

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, ours))
    process.start()
    theirs.close()
    return process, ours


def _serve(connection: Connection, other_end: Connection) -> None:
    other_end.close()  # Or the process would outlive a controller that is killed.
    while True:
        function, arguments = connection.recv()
        try:
            answer: tuple[str | None, object] = None, function(*arguments)
        except BaseException as error:
            answer = complaint(error), None
        sys.stdout.flush()
        connection.send(answer)
