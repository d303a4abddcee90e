"""Decisions that several processes must take alike, made in the coordinator's store."""

import contextlib

from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import state

_PATIENCE_MS = 60_000


def _is_first_to_set(key: str, value: str) -> bool:
    try:
        state.cluster.peer.key_value_set(key, value)
    except xla.XlaRuntimeError as error:
        if "ALREADY_EXISTS" not in str(error):
            raise
        return False
    return True


def is_unanimous(question: str, agrees: bool, voters: int) -> bool:
    """Whether all of `voters` processes agree. Each gets the same answer, for the rest of the job.

    Only a process that agrees has to wait. If the others take too long, the answer is no.
    """
    peer, outcome = state.cluster.peer, f"xlafront/vote/{question}"
    if agrees:
        is_new = _is_first_to_set(f"{outcome}/by/{state.cluster.rank}", "yes")
        if is_new and peer.key_value_increment(f"{outcome}/count", 1) == voters:
            _is_first_to_set(outcome, "yes")
        with contextlib.suppress(xla.XlaRuntimeError):  # The wait has timed out.
            return peer.blocking_key_value_get(outcome, _PATIENCE_MS) == "yes"
    _is_first_to_set(outcome, "no")
    return peer.key_value_try_get(outcome) == "yes"
