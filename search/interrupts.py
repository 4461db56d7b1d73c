"""Turn Ctrl-C and SIGTERM into one `KeyboardInterrupt`, which cleaning up is then safe from."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    def __init__(
        self,
        signal_number: int = signal.SIGINT,
        advice: str = "Stopped. Finished models are kept; the same command resumes.",
    ) -> None:
        super().__init__()
        self.advice = advice
        self.exit_code = 128 + signal_number


class Interrupts:
    def __init__(self) -> None:
        self.received: int | None = None

    def arm(self) -> None:
        """Also called after Ray starts, since Ray puts in a SIGTERM handler of its own."""
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                signal.signal(number, self._handle)

    def check(self) -> None:
        """Raise the interrupt again, in case a library has swallowed it."""
        if self.received:
            raise Interrupted(self.received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    interrupts = Interrupts()
    interrupts.arm()
    try:
        yield interrupts
    except SystemExit:  # Ray's SIGTERM handler, in the seconds before it is replaced
        raise Interrupted(signal.SIGTERM) from None
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler)
        interrupts.check()
