"""Working in several processes: exchanging host values, and noticing failures."""

from xlafront._src.api.parallel.assembly import (
    global_array_to_host_local_array as global_array_to_host_local_array,
    host_local_array_to_global_array as host_local_array_to_global_array,
)
from xlafront._src.api.parallel.multihost import (
    assert_equal as assert_equal,
    broadcast_one_to_all as broadcast_one_to_all,
    process_allgather as process_allgather,
    sync_global_devices as sync_global_devices,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.runtime.health import (
    ProcessFailureError as ProcessFailureError,
    live_devices as live_devices,
    reached_preemption_sync_point as reached_preemption_sync_point,
)

_publish(globals())
