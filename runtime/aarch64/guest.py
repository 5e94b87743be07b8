"""The emulated process, which calls a few functions on request. This module does not import xDSL.

A request is five words on its standard input: a `Function` and four arguments. The answer is one
word on its standard output. Larger data passes through a file that both processes hold open.
"""

import os
import select
import struct
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import IO

from ...dialects.diagnostics import Fault

REQUEST = struct.Struct("<5q")
ANSWER = struct.Struct("<q")
_POLL_SECONDS = 0.05
# Nobody emulates for speed, so the heap always holds garbage.
_ENVIRONMENT = {"MALLOC_PERTURB_": "165"}


class Function(IntEnum):
    """Named by their symbols."""

    malloc = 0
    free = 1
    pread = 2
    pwrite = 3
    t81_entry = 4


class GuestCrash(RuntimeError):
    """Compiled code never ends its process, so this is a bug in the compiler or the emulator."""


def _stop(process: subprocess.Popen[bytes], exchange: IO[bytes]) -> None:
    with process, exchange:
        process.kill()


class Guest:
    """One thread may use it at a time. The process ends with this object."""

    def __init__(self, emulator: Sequence[str], executable: int) -> None:
        command = [*emulator, f"/proc/self/fd/{executable}"]
        exchange = tempfile.TemporaryFile()  # noqa: SIM115
        self._exchange, pipe = exchange.fileno(), subprocess.PIPE
        self._process = subprocess.Popen(
            command,
            0,
            stdin=pipe,
            stdout=pipe,
            pass_fds=[self._exchange, executable],
            env=_ENVIRONMENT,
        )
        weakref.finalize(self, _stop, self._process, exchange)

    def call(
        self, function: Function, *arguments: int, cancelled: Callable[[], object] = bool
    ) -> int:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write(REQUEST.pack(function, *arguments, *[0] * (4 - len(arguments))))
        poll = select.poll()
        poll.register(answers, select.POLLIN)
        try:
            while not poll.poll(1000 * _POLL_SECONDS):
                if cancelled():
                    raise Fault("cancelled", "the run was cancelled")
        except BaseException:
            self._process.kill()
            raise
        if not (answer := answers.read(ANSWER.size)):
            raise GuestCrash(f"the emulator ended with status {self._process.wait()}")
        return ANSWER.unpack(answer)[0]

    def write(self, address: int, data: memoryview) -> None:
        self._in_pieces(len(data), lambda at: os.pwrite(self._exchange, data[at:], at))
        self._copy(Function.pread, address, len(data))

    def read(self, address: int, data: memoryview) -> None:
        self._copy(Function.pwrite, address, len(data))
        self._in_pieces(len(data), lambda at: os.preadv(self._exchange, [data[at:]], at))

    def _copy(self, function: Function, address: int, size: int) -> None:
        file = self._exchange
        self._in_pieces(size, lambda at: self.call(function, file, address + at, size - at, at))

    @staticmethod
    def _in_pieces(size: int, move: Callable[[int], int]) -> None:
        """One system call moves at most 2 GiB."""
        done = 0
        while done < size:
            if (moved := move(done)) <= 0:
                raise GuestCrash(f"only {done} of {size} bytes reached the other process")
            done += moved
