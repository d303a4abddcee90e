"""The values that options take, and the options of JAX's that select nothing in xlafront.

`docs/options.md` lists each of these tables, and a test holds it to that.
"""

import enum
from typing import Any

GUARDS = tuple(
    f"transfer_guard_{way}" for way in ("host_to_device", "device_to_device", "device_to_host")
)


def _all(value: object, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


# These take effect, but decide nothing about a trace or an executable. They stay out of cache
# keys, so that watching for compilations causes none.
REPORTING: dict[str, Any] = {
    **_all(False, "log_compiles explain_cache_misses async_effects no_tracing"),
    **_all("all", "cuda_visible_devices rocm_visible_devices"),
    **dict.fromkeys(("transfer_guard", *GUARDS), "allow"),
    "traceback_filtering": "auto",
    "dump_ir_to": "",
    "compilation_cache_max_size": -1,
    "persistent_cache_min_compile_time_secs": 0.0,
    "persistent_cache_min_entry_size_bytes": 0,
}

# These tune or replace a part of JAX that xlafront does not have. Any value is accepted.
IDLE: dict[str, Any] = {
    **_all(
        False,
        "bcoo_cusparse_lowering check_vma compilation_cache_expect_pgle custom_jvp3 custom_vjp3 "
        "debug_leaked_clients_on_clear_backends disable_bwd_checks disable_vmap_shmap_error "
        "eager_constant_folding experimental_unsafe_xla_runtime_errors "
        "export_deserialize_expired_versions export_ignore_forward_compatibility "
        "jax2tf_associative_scan_reductions jax2tf_call_tf_canonicalize_symbol_names "
        "mosaic_allow_hlo pallas_tpu_pipeline_explicit_indices pallas_verbose_errors partitioning "
        "remat3 remat_barrier_no_cotangents remove_custom_partitioning_ptr_from_cache_key "
        "remove_size_one_mesh_axis_from_type scan3 share_binary_between_hosts "
        "threefry_gpu_kernel_lowering to_pallas use_cpp_shard_args use_emit_pipeline_primitive",
    ),
    **_all(
        True,
        "check_proxy_envs include_debug_info_in_dumps include_full_tracebacks_in_locations "
        "jax2tf_default_native_serialization mosaic_unzip_debug_locations mutable_array_checks "
        "pprint_use_color ragged_dot_use_ragged_dot_instruction raise_on_ppermute_sort_diff "
        "softmax_custom_jvp use_direct_linearize use_rgv3 use_shardy_partitioner "
        "use_simplified_jaxpr_constants",
    ),
    **_all(
        None,
        "cross_host_transfer_timeout_seconds cross_host_transfer_transfer_size "
        "hlo_source_file_canonicalization_regex source_url_schema use_hlo_logistic_lowering",
    ),
    **_all(0, "captured_constants_report_frames serialization_version xla_profile_version"),
    "captured_constants_warn_bytes": -1,
    "compiler_detailed_logging_min_ops": 10,
    "embedded_constants_max_bytes": 1024,
    "logging_level": "NOTSET",
    "oneapi_visible_devices": "all",
    "pallas_auto_assign_collective_ids": "no",
    "pallas_auto_assign_collective_ids_limit": 25,
    "persistent_cache_enable_xla_caches": "xla_gpu_per_fusion_autotune_cache_dir",
    "pgle_aggregation_percentile": 90,
    "pgle_profiling_runs": 3,
    "send_traceback_to_runtime": "off",
    "share_binary_between_hosts_timeout_ms": 1_200_000,
    "traceback_in_locations_limit": 100,
    "tracer_error_num_traceback_frames": 5,
}

# Any other value asks for a check, a report or a speed-up that xlafront does not make, and warns.
UNHEEDED: dict[str, Any] = {
    **_all(
        False,
        "check_static_indices compilation_cache_check_contents disallow_mesh_context_manager "
        "distributed_debug enable_pgle force_dcn_cross_host_transfers log_checkpoint_residuals "
        "no_execution pallas_enable_debug_checks pallas_poison_buffers "
        "raise_persistent_cache_errors thread_guard",
    ),
    **_all(True, "allow_f16_reductions auto_pcast compiler_enable_remat_pass"),
    "allowed_constants_max_bytes": -1,
    **_all("", "cross_host_transfer_socket_address cross_host_transport_addresses"),
    **{f"error_checking_behavior_{kind}": "ignore" for kind in ("divide", "nan", "oob")},
    "array_garbage_collection_guard": "allow",
    "cpu_collectives_implementation": "gloo",
    "cpu_get_global_topology_timeout_minutes": 5,
    "cpu_get_local_topology_timeout_minutes": 2,
    "debug_log_modules": "",
    "dump_ir_modes": "stablehlo",
    "legacy_prng_key": "allow",
    "use_magma": "auto",
}

# Any other value would change results, or where and how safely they are computed, and raises.
FIXED: dict[str, Any] = {
    "accurate_default_erfc": True,
    **_all(
        False,
        "accurate_logistic distributed_verify_secure_credentials enable_custom_prng "
        "high_dynamic_range_gumbel tanh_sech_jvp",
    ),
    **_all(
        True,
        "accurate_erf_inv cpu_flush_subnormals legacy_random_uniform sort_devices_by_process_index",
    ),
    **_all(
        None,
        "mtls_ca_file mtls_cert_file mtls_key_file mtls_peer_uri_prefix pjrt_client_create_options",
    ),
    **_all("", "backend_target mock_gpu_topology"),
    **_all(0, "mock_num_gpu_processes random_seed_offset"),
    "explicit_x64_dtypes": "warn",
    "export_calling_convention_version": 10,
    "random_normal_mode": "low",
}

ALIASES = dict.fromkeys(("xla_backend", "platform_name"), "platforms")
_WITHOUT_PREFIX = "check_vma", "eager_constant_folding", "mock_num_gpu_processes", "jax2tf_"
_EFFORTS = "UNKNOWN", "O0", "O1", "O2", "O3"
_CHOICES: dict[str, tuple[Any, ...]] = {
    "numpy_dtype_promotion": ("standard", "strict"),
    "numpy_rank_promotion": ("allow", "warn", "raise"),
    "traceback_filtering": ("auto", "off", "remove_frames", "quiet_remove_frames", "tracebackhide"),
    **dict.fromkeys(
        ("transfer_guard", *GUARDS),
        ("allow", "log", "disallow", "log_explicit", "disallow_explicit", None),
    ),
    "default_prng_impl": ("threefry2x32", "rbg", "unsafe_rbg"),
    "default_matmul_precision": (
        *(None, "default", "high", "highest"),
        *("bfloat16", "bfloat16_3x", "tensorfloat32", "float32"),
        *("F16_F16_F16", "F16_F16_F32", "BF16_BF16_BF16", "BF16_BF16_F32"),
        *("BF16_BF16_F32_X3", "BF16_BF16_F32_X6", "BF16_BF16_F32_X9"),
        *("TF32_TF32_F32", "TF32_TF32_F32_X3", "F32_F32_F32", "F64_F64_F64"),
    ),
    "optimization_level": _EFFORTS,
    "memory_fitting_level": _EFFORTS,
}
_TRUTH = _all(True, "1 true t yes y on") | _all(False, "0 false f no n off") | {"": False}


def jax_name(name: str) -> str:
    return name if name.startswith(_WITHOUT_PREFIX) else f"jax_{name}"


def parsed(name: str, value: Any, default: Any) -> Any:
    """A value that was given for an option, perhaps as text, in the type of its default."""
    if isinstance(value, enum.Enum):  # JAX has enums for some.
        value = value.name if value.name in _EFFORTS else value.name.lower()
    if isinstance(default, bool):
        truth = _TRUTH.get(value.lower()) if isinstance(value, str) else value
        if truth not in (True, False):
            raise ValueError(f"Option {name} takes True or False, not {value!r}.")
        return bool(truth)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise ValueError(f"Option {name} takes one of {_CHOICES[name]}, not {value!r}.")
    if not isinstance(default, (int, float)):
        return value
    try:
        return type(default)(value)
    except (TypeError, ValueError):
        raise ValueError(f"Option {name} takes a number, not {value!r}.") from None


def departs(value: Any, default: Any) -> bool:
    """Whether a value asks for something else than the default. None and "" ask for nothing."""
    return value not in (None, "") and str(value).lower() != str(default).lower()
