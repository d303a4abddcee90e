"""Timelines of a running program, for Perfetto and TensorBoard."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.debug.live_memory import (
    device_memory_profile as device_memory_profile,
    save_device_memory_profile as save_device_memory_profile,
)
from xlafront._src.debug.profiler import (
    ProfileData as ProfileData,
    ProfileEvent as ProfileEvent,
    ProfileLine as ProfileLine,
    ProfileOptions as ProfileOptions,
    ProfilePlane as ProfilePlane,
    ProfileSession as ProfileSession,
    StepTraceAnnotation as StepTraceAnnotation,
    TraceAnnotation as TraceAnnotation,
    annotate_function as annotate_function,
    export_profile_data as export_profile_data,
    start_trace as start_trace,
    stop_trace as stop_trace,
    trace as trace,
)

_publish(globals())
