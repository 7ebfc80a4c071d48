"""Give a child process each signal that was meant for the program, exactly once.

The child shares our process group, so that it can read the terminal and be suspended. A
signal to the group, such as Ctrl-C, therefore reaches it unaided, while one sent to this
process alone must be passed on. A handler can't tell the two apart, so a third process in
the group, the witness, is asked whether it got the signal too.

The witness also kills the child if this process is killed, which no handler could do.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import ExitStack, suppress

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_CTRL_C_ON_WINDOWS = 0xC000013A
_WITNESS = """
import os, signal, sys
child = int(sys.stdin.readline() or sys.exit())
for line in sys.stdin:
    got_it = int(line) in signal.sigpending()
    if got_it:
        signal.sigwait([int(line)])
    print(int(got_it), flush=True)
os.kill(child, signal.SIGKILL)
"""


class SignalRelay(ExitStack):
    """Enter it, start the child, call `watch`, and then call `pass_on` now and again."""

    def __init__(self) -> None:
        super().__init__()
        self._received: deque[int] = deque()
        self._witness: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> SignalRelay:
        names = ("SIGINT", "SIGBREAK") if sys.platform == "win32" else _NAMES
        numbers = [getattr(signal, name) for name in names]
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                # Leave an ignored signal alone, as under nohup, so that the child ignores it too.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    previous = signal.signal(number, self._receive)
                    self.callback(signal.signal, number, previous)
        # On Windows, the console itself signals every process.
        if sys.platform != "win32":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
            try:  # the witness inherits the mask, so its signals stay pending
                self._witness = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _WITNESS],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self.enter_context(self._witness)
            self.callback(self._witness.kill)
        return self

    def watch(self, child: subprocess.Popen[bytes]) -> None:
        self._tell_witness(child.pid)

    def pass_on(self, child: subprocess.Popen[bytes]) -> None:
        while self._received and self._witness and self._witness.stdout:
            number = self._received.popleft()
            self._tell_witness(number)
            if self._witness.stdout.readline().strip() != b"1":
                child.send_signal(number)

    def _receive(self, number: int, frame: object) -> None:
        self._received.append(number)

    def _tell_witness(self, number: int) -> None:
        if self._witness and self._witness.stdin:
            with suppress(OSError):
                self._witness.stdin.write(b"%d\n" % number)


def leave_no_core_file() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def die_of(number: int) -> None:
    """End this process as the child ended, so that a shell or a scheduler sees the same."""
    if sys.platform != "win32":
        leave_no_core_file()  # a core file would overwrite the child's
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def death_of(status: int) -> str | None:
    """What killed a process that ended with `status`, or None if it exited."""
    if status < 0:
        with suppress(ValueError):
            return signal.Signals(-status).name
        return f"signal {-status}"
    if status == _CTRL_C_ON_WINDOWS:
        return "SIGINT"
    # Windows reports a crash as a status of its own, such as 0xC0000005.
    return f"exception 0x{status:08X}" if status >> 30 == 3 else None


def failure_of_status(status: int) -> str | None:
    """How a process that ended with `status` went wrong, as the rest of a sentence."""
    if death := death_of(status):
        return f"was killed by {death}"
    return f"exited with status {status}" if status else None
