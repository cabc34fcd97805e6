"""Shares a model's instances among the Python threads that call it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

from aot.errors import ToolError
from aot.runtime.instance import FailureError, Instance


class Seat:
    """An instance, for whoever holds `lock` and then finds it open."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.lock = threading.Lock()
        self.is_open = True


class Seats:
    """Starts with one instance, and adds more while all are busy, up to `most`."""

    def __init__(self, make_instance: Callable[[], Instance], most: int) -> None:
        self.first = Seat(make_instance())
        self._make_instance, self._most = make_instance, most
        self._all = [self.first]
        self._changing = threading.Lock()
        self._turn = 0

    def choose(self) -> Seat:
        """A seat that was free a moment ago, or else one to wait for."""
        for seat in self._all:
            if not seat.lock.locked():
                return seat
        with self._changing:
            if len(self._all) < self._most and self.first.is_open:
                with suppress(FailureError, ToolError):  # the call can still wait for its turn
                    self._all.append(Seat(self._make_instance()))
                    return self._all[-1]
            self._turn += 1
            return self._all[self._turn % len(self._all)]

    def close(self) -> None:
        """Waits for the calls that are running."""
        with self._changing:
            for seat in self._all:
                with seat.lock:
                    seat.is_open = False
                    seat.instance.close()
