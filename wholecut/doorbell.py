"""Wakes other processes on this machine, so that the embedded parts need not poll."""

import os
import selectors
import uuid
from contextlib import suppress
from pathlib import Path


def ring(folder: Path) -> None:
    """Wake every `Doorbell` in `folder`. Best effort: each listener also has a timeout."""
    for pipe in folder.glob("*.bell"):
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            with suppress(OSError):
                pipe.unlink()  # nobody reads it: its process was killed
            continue
        with suppress(OSError):  # a full pipe has been rung already
            os.write(descriptor, b"!")
        os.close(descriptor)


class Doorbell:
    """A named pipe that remembers a ring until the next `wait`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / uuid.uuid4().hex
        os.mkfifo(draft)
        # Open for writing too, or the pipe would read as closed between rings.
        self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        # Named only now that it has a reader, or `ring` could clear it away.
        self._pipe = draft.rename(draft.with_suffix(".bell"))
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._descriptor, selectors.EVENT_READ)

    def wait(self, timeout_s: float) -> None:
        if self._selector.select(timeout_s):
            os.read(self._descriptor, 1 << 16)

    def close(self) -> None:
        self._pipe.unlink(missing_ok=True)
        self._selector.close()
        os.close(self._descriptor)
