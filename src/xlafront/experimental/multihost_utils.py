"""Exchanging host values between processes."""

from xlafront._src.api.multihost import broadcast_one_to_all, process_allgather, sync_global_devices
