"""How every command starts and ends."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable

from ..dialects.diagnostics import Diagnostic, KernelWarning

_OBJECTS_PER_COLLECTION = 1_000_000


def _tune_for_one_command() -> None:
    # Imports and compiling make objects that last, so the collector would search them in vain.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # Nothing here calls BLAS, whose threads spin while NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(message, file=sys.stderr)


def run_command(body: Callable[[], None], *, owns_process: bool) -> int:
    """Gives the exit status. An error is one line on stderr, never a traceback."""
    if owns_process:
        _tune_for_one_command()
    # Python's handlers would wait for a compiled kernel to return, and then print a traceback.
    handlers = {
        number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGPIPE)
    }
    try:
        with warnings.catch_warnings(action="once", category=KernelWarning):
            warnings.showwarning = _show_warning
            body()
        sys.stdout.flush()
        return 0
    except Diagnostic as error:
        report = str(error)
    except MemoryError:
        report = "error: out of memory"
    except OSError as error:
        report = f"error: {error}"
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        report = f"error: internal: {error!r:.200}; set PYTHONDEVMODE=1 for the traceback"
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    print(report, file=sys.stderr)
    return 1
