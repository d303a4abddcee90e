"""Exchanging host values between processes."""

from xlafront._src.api.parallel.multihost import (
    broadcast_one_to_all as broadcast_one_to_all,
    process_allgather as process_allgather,
    sync_global_devices as sync_global_devices,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
