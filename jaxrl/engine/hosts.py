"""Several processes on one sweep. They share a folder and meet at barriers; no array passes between them."""

import contextlib
import itertools
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.core.errors import InputError

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.005, 1.0
PREEMPTION_KEY, NOTE_SECONDS = "RECEIVED_PREEMPTION_NOTICE", 10.0

_sweeps = itertools.count()  # every process makes the same calls in the same order


class PeerError(InputError):
    """Another process of the sweep has failed."""


class Hosts(NamedTuple):
    number: int
    total: int

    @classmethod
    def current(cls) -> "Hosts":
        return cls(jax.process_index(), jax.process_count()) if jax.distributed.is_initialized() else cls(0, 1)

    @property
    def is_first(self) -> bool:
        return self.number == 0

    def owns(self, position: int) -> bool:
        return position % self.total == self.number

    def share(self, items: np.ndarray, turn: int) -> np.ndarray:
        """This host's part of `items`. Where they do not divide evenly, `turn` decides which hosts get more."""
        return np.array_split(items, self.total)[(self.number - turn) % self.total]


def _client() -> Any:
    from jax._src import distributed  # JAX has no public barrier that works without device collectives

    return distributed.global_state.client


class Meetings:
    """The barriers of one sweep. A process that dies without a word ends the wait through JAX's heartbeat."""

    def __init__(self) -> None:
        self.hosts = Hosts.current()
        self._client = _client() if jax.distributed.is_initialized() else None
        self._sweep = f"jaxrl/{next(_sweeps)}" if self._client else ""
        self._numbers, self._checked_at = itertools.count(), 0.0
        self._may_have_missed_sigterm = False

    def meet(self, check_stop: Callable[[], None] = lambda: None) -> None:
        """Wait for every process. `check_stop` is called meanwhile, and may raise to give up."""
        if self._client:
            meeting, pause = f"{self._sweep}/{next(self._numbers)}", FIRST_POLL_SECONDS
            self._client.key_value_set(f"{meeting}/{self.hosts.number}", "here")
            while len(self._client.key_value_dir_get(meeting)) < self.hosts.total:
                check_stop()
                self.check_peers()
                time.sleep(pause := min(1.5 * pause, LONGEST_POLL_SECONDS))

    def hear_first(self, numbers: np.ndarray) -> np.ndarray:
        """Meet, and return the whole numbers that the first process has brought."""
        if not self._client:
            return numbers
        key = f"{self._sweep}/said-{next(self._numbers)}"
        if self.hosts.is_first:
            self._client.key_value_set(key, zlib.compress(numbers.astype("<i8").tobytes()).hex())
        self.meet()
        return np.frombuffer(zlib.decompress(bytes.fromhex(self._client.key_value_try_get(key))), "<i8")

    def take_back_sigterm(self) -> None:
        """`jax.distributed` only takes note of SIGTERM. Undo that, and act on any that it has already swallowed."""
        if self._client and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
            self._may_have_missed_sigterm = True
            self._repeat_sigterm()

    def _repeat_sigterm(self) -> None:
        """JAX's note of the signal can come a second late, so one look is not enough."""
        if not (self._client and self._may_have_missed_sigterm):
            return
        try:
            self._client.key_value_try_get(PREEMPTION_KEY)
        except jax.errors.JaxRuntimeError:  # there is none
            return
        self._may_have_missed_sigterm = False
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # the first process has gone already
            self._let_all_read_the_note()
        signal.raise_signal(signal.SIGTERM)

    def _let_all_read_the_note(self) -> None:
        """The note is kept by the first process, so that one stays until the others have read it."""
        assert self._client
        readers, deadline = f"{self._sweep}/signalled", time.monotonic() + NOTE_SECONDS
        self._client.key_value_set(f"{readers}/{self.hosts.number}", "read")
        while self.hosts.is_first and time.monotonic() < deadline:
            if len(self._client.key_value_dir_get(readers)) == self.hosts.total:
                return
            time.sleep(FIRST_POLL_SECONDS)

    def check_peers(self) -> None:
        """Raise the reason of any process that has left the sweep."""
        if self._client and time.monotonic() - self._checked_at >= LONGEST_POLL_SECONDS:
            self._checked_at = time.monotonic()
            self._repeat_sigterm()
            for _, reason in self._client.key_value_dir_get(f"{self._sweep}/left"):
                raise PeerError(reason)

    @contextlib.contextmanager
    def attending(self) -> Iterator[None]:
        """Pass a failure here on to the other processes, which would otherwise wait for this one."""
        try:
            yield
        except BaseException as error:
            if self._client and not isinstance(error, PeerError):
                reason = f"Process {self.hosts.number} stopped: {str(error) or 'it was interrupted.'}"
                self._client.key_value_set(f"{self._sweep}/left/{self.hosts.number}", reason)
            raise
