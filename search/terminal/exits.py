"""End a command with a plain message and the right status, where Python would show a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...spaces.errors import PodiumError


@contextmanager
def exiting_plainly() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(getattr(interrupt, "advice", "Stopped."), file=sys.stderr)
        sys.exit(getattr(interrupt, "exit_code", 130))
    except BrokenPipeError:  # such as `head` has read enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PodiumError, OSError) as error:
        from .text import printable

        print(f"podium: {printable(error)}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
