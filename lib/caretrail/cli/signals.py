"""Signal handling for the command line. A library call leaves signals to its host."""

import atexit
import gc
import os
import signal
import sys
import threading


def _raise_interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not interrupt the cleanup
    raise KeyboardInterrupt


def _resend_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python discards an interrupt that is raised in a destructor or in a C callback, such as LLVM's."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        signal.signal(signal.SIGTERM, _raise_interrupt)
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(unraisable)


def install_signal_handlers() -> None:
    """Treat SIGTERM as Ctrl-C, so that a job that a scheduler stops removes its intermediates."""
    signal.signal(signal.SIGTERM, _raise_interrupt)
    sys.unraisablehook = _resend_interrupt
    atexit.register(gc.freeze)  # skips the collection at exit, which takes up to a second
