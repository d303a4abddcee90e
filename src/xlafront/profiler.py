"""Timelines of a running program, for Perfetto and TensorBoard."""

from xlafront._src.debug.profiler import (
    ProfileOptions,
    StepTraceAnnotation,
    TraceAnnotation,
    annotate_function,
    start_trace,
    stop_trace,
    trace,
)
