"""Decides when a signal may cut the reporter's work short."""

import contextlib
import signal
from collections.abc import Iterator


class Interrupts:
    """Once this is made, SIGINT, SIGTERM and SIGHUP end only what is inside `allowed`."""

    def __init__(self) -> None:
        self.came = self._raises = False
        # Not SIG_IGN, which the reporter's children would inherit.
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._handle)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """A signal raises `KeyboardInterrupt` in this block. If that gets here, it is dropped."""
        with contextlib.suppress(KeyboardInterrupt):
            try:
                self._raises = True
                yield
            finally:
                self._raises = False

    def _handle(self, number: int, frame: object) -> None:
        self.came = True
        if self._raises:
            raise KeyboardInterrupt
