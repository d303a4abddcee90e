"""Logging or refusing the transfers that `transfer_guard` names.

Callers test `ever_used.transfer_guard` first, so that a program without guards pays for no more.
"""

import contextlib

from xlafront._src.base.config import ever_used, local, override, reporting
from xlafront._src.base.source import describe, user_source
from xlafront._src.base.stats import logger
from xlafront._src.runtime.xla import XlaRuntimeError

TO_DEVICE, BETWEEN_DEVICES, TO_HOST = "host_to_device", "device_to_device", "device_to_host"
_REMEDIES = {TO_DEVICE: "device_put", BETWEEN_DEVICES: "device_put", TO_HOST: "device_get"}
_NOTHING = contextlib.nullcontext()


def explicitly() -> contextlib.AbstractContextManager[None]:
    """A context for the transfers that the user has asked for by name."""
    return override(transfers_are_explicit=True) if ever_used.transfer_guard else _NOTHING


def guard_transfer(direction: str, what: object) -> None:
    level = reporting(f"transfer_guard_{direction}")
    is_explicit = local.overrides.get("transfers_are_explicit", False)
    if level == "allow" or (is_explicit and not level.endswith("_explicit")):
        return
    event = f"{direction.replace('_', '-')} transfer: {what}, at {describe(user_source())}."
    if level.startswith("log"):
        logger.warning("%s", event)
        return
    remedy = "" if is_explicit else f" To make it explicit, use {_REMEDIES[direction]}."
    raise XlaRuntimeError(f"INVALID_ARGUMENT: Disallowed {event}{remedy}")
