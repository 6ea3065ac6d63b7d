"""Starts a command whose Python processes multiply with `tuned`, and records their products.

Nothing here imports NumPy before the command starts: that would double a short program's time.
"""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from tuner.errors import UsageError
from tuner.startup import sitecustomize
from tuner.text import counted

if TYPE_CHECKING:
    from tuned.recording import Recording

_STARTUP_FOLDER = Path(sitecustomize.__file__).resolve().parent
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_KEYBOARD_SIGNALS, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run(command: Sequence[str], *, mode: str = "accurate") -> NoReturn:
    """Become `command`, which so gets this process's streams, signals and exit status."""
    environment = _environment_for(command, mode)
    _flush_streams()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)


class Run(NamedTuple):
    """A program that has ended: with this `status`, or by the signal that is minus it."""

    status: int
    seconds: float
    recording: "Recording"
    was_reached: bool


def record(command: Sequence[str], output: Path, *, mode: str = "accurate") -> int:
    """Run `command`, write the problems that it multiplied to a file, and return its status."""
    return watch(command, output, mode=mode).status


def watch(command: Sequence[str], output: Path | None = None, *, mode: str = "accurate") -> Run:
    """Run `command` and record its products, however it ends.

    `output` gets them as a workload file, but an earlier one is not replaced by an empty list.
    """
    environment = _environment_for(command, mode)
    if output:
        _require_writable(output)
    with tempfile.TemporaryDirectory(prefix="tune-record-", ignore_cleanup_errors=True) as folder:
        start = time.monotonic()
        with _running(command, environment | {sitecustomize.RECORD_VARIABLE: folder}) as child:
            from _tuned_engine import RECORDING_BYTES
            from tuned.recording import Recording

            status = child.wait()
        seconds = time.monotonic() - start
        tables = [path.read_bytes() for path in Path(folder).iterdir()]
    recording = Recording(table for table in tables if len(table) == RECORDING_BYTES)
    run = Run(status, seconds, recording, was_reached=bool(tables))
    if output:
        _write(run, output)
    return run


def why_empty(run: Run) -> str:
    """Why a run gave no problem to tune."""
    if omissions := _omissions(run.recording, listed=0):
        return f"there is nothing to tune in the program's {omissions}"
    if run.was_reached:
        return "the program made no products"
    return "no Python process of the program loaded NumPy with tuned"


def _write(run: Run, output: Path) -> None:
    from tuner.workload import MOST_ROWS, write_workload

    rows = run.recording.workload()[:MOST_ROWS]
    is_kept = not rows and output.exists()
    if not is_kept:
        write_workload(output, rows)
    if not rows:
        state = "is unchanged" if is_kept else "is empty"
        warnings.warn(f"{output} {state}: {why_empty(run)}", stacklevel=1)
    elif omissions := _omissions(run.recording, listed=sum(row["calls"] for row in rows)):
        warnings.warn(f"{output} leaves out {omissions}", stacklevel=1)


def exit_like(status: int) -> NoReturn:
    """End this process as a child with that status ended: by the same signal, if it was one."""
    if status < 0:
        _flush_streams()
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _omissions(recording: "Recording", listed: int) -> str:
    """Counts the calls that are not among the `listed` ones, by cause. Empty if there are none."""
    causes: Counter[str] = Counter()
    total = recording.dropped
    for call in recording:
        total += call.calls
        if call.can_be_tuned:
            continue
        if call.taken and not call.layout_a:
            causes["had too many indices to list"] += call.calls
        elif not call.layout_a:
            causes[f"went to NumPy because {call.reason}"] += call.calls
        else:
            causes["had an empty operand"] += call.calls
    left_out = total - listed
    causes["were dropped to make room for costlier products"] = left_out - causes.total()
    details = "; ".join(f"{calls:,} {cause}" for cause, calls in causes.most_common() if calls)
    return f"{counted(left_out, 'call')} ({details})" if left_out else ""


def _flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()


def _environment_for(command: Sequence[str], mode: str) -> dict[str, str]:
    if not command:
        raise UsageError("give a command after --, such as: python app.py")
    if not shutil.which(command[0]):
        cause = "it is not an executable file" if Path(command[0]).exists() else "it was not found"
        raise UsageError(f"cannot run {command[0]!r}: {cause}")
    if option := _isolating_option(command):
        raise UsageError(
            f"Python's {option} keeps tuned from loading: drop it, "
            "or call tuned.enable() in the program"
        )
    paths = filter(None, [str(_STARTUP_FOLDER), os.environ.get("PYTHONPATH")])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        sitecustomize.MODE_VARIABLE: mode,
    }


def _isolating_option(command: Sequence[str]) -> str | None:
    """The interpreter's option, if any, that makes it skip PYTHONPATH or `sitecustomize`."""
    if not re.fullmatch(r"python[\d.]*t?", Path(command[0]).name):
        return None
    words = iter(command[1:])
    for word in words:
        if isolating := re.match(r"-[^-cmWX]*?([EIS])", word):
            return f"-{isolating[1]}"
        if not re.match(r"-.", word) or re.match(r"-[^-WX]*[cm]", word):
            break  # the rest belongs to the program
        if re.fullmatch(r"-[^-WX]*[WX]", word):
            next(words, None)
    return None


def _require_writable(output: Path) -> None:
    """Fail before the program runs, not after."""
    try:
        if output.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if output.is_file() or not output.exists():
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from error


@contextmanager
def _running(
    command: Sequence[str], environment: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command, and pass this process's signals on to it during the block."""
    child: subprocess.Popen[bytes] | None = None
    early_signals = []

    def pass_on(number: int, _frame: FrameType | None) -> None:
        if child is None:
            early_signals.append(number)
        elif number not in _KEYBOARD_SIGNALS or not _terminal_signals_us():
            child.send_signal(number)

    # A signal that is ignored, as under nohup, must stay so for the child.
    handlers = {
        number: signal.signal(number, pass_on)
        for number in _PASSED_ON
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early_signals:
            child.send_signal(number)
        yield child
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _terminal_signals_us() -> bool:
    """If so, Ctrl-C has reached the child too, and must not reach it twice."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
