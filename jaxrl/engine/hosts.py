"""Several processes on one sweep. They share a folder and meet at barriers; no array passes between them."""

import itertools
from typing import Any, NamedTuple

import jax
from jax._src import distributed  # JAX has no public barrier that works without device collectives

from jaxrl.core.errors import InputError

WAIT_MILLISECONDS = 30 * 24 * 3600 * 1000  # a dead peer ends the wait through JAX's heartbeat, not through this

_meetings = itertools.count()  # every process holds the same meetings in the same order


class PeerError(InputError):
    """Another process of the sweep has failed."""


class Hosts(NamedTuple):
    index: int
    total: int

    @classmethod
    def current(cls) -> "Hosts":
        return cls(jax.process_index(), jax.process_count()) if jax.distributed.is_initialized() else cls(0, 1)

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def owns(self, position: int) -> bool:
        return position % self.total == self.index

    def meet(self) -> None:
        """Wait for every process. If one has abandoned the sweep, raise its reason."""
        if self.total > 1:
            meeting = self._announce("")
            for host in range(self.total):
                if reason := _client().blocking_key_value_get(f"{meeting}/{host}", WAIT_MILLISECONDS)[1:]:
                    raise PeerError(f"Process {host} stopped: {reason}")

    def abandon(self, reason: str) -> None:
        """Answer the next meeting with a reason, so that the others do not wait for ever."""
        if self.total > 1:
            self._announce(reason)

    def _announce(self, reason: str) -> str:
        meeting = f"jaxrl/{next(_meetings)}"
        _client().key_value_set(f"{meeting}/{self.index}", f"!{reason}")
        return meeting


def _client() -> Any:
    return distributed.global_state.client
