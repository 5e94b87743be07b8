"""How every command starts and ends."""

import signal
import sys
from collections.abc import Callable

from ..dialects.diagnostics import Diagnostic


def run_command(body: Callable[[], None]) -> int:
    """Gives the exit status. An error is one line on stderr, never a traceback."""
    # Python's handlers would wait for a compiled kernel to return, and then print a traceback.
    handlers = {
        number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGPIPE)
    }
    try:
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
