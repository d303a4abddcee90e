# Checks for GPUs and TPUs. Each downloads a gigabyte or more, so `make test` runs none of them.
.PHONY: compile-accelerators compile-cuda compile-tpu gpu bench-h100 bench-llama

compile-accelerators: compile-cuda compile-tpu

compile-cuda: .venv-cuda/.ready
	.venv-cuda/bin/python tools/compile_for_accelerators.py h100:4 $(ARGS)

# libtpu can contact a cloud metadata address, so it gets a network namespace of its own.
compile-tpu: .venv-tpu/.ready
	unshare -rn .venv-tpu/bin/python tools/compile_for_accelerators.py v5e:2x2 $(ARGS)

# Compiles programs and the operation table for an H100 on both frontends, and needs no GPU.
bench-h100: .venv-cuda/.ready .venv-cuda-jax/.ready
	PYTHONPATH=benchmarks .venv-cuda/bin/python -m h100 --jax .venv-cuda-jax/bin/python $(ARGS)

# Compiles a model of 7 billion parameters for eight H100s on both frontends, and needs no GPU.
bench-llama: .venv-cuda/.ready .venv-cuda-jax/.ready
	.venv-cuda/bin/python benchmarks/llama_7b.py --jax .venv-cuda-jax/bin/python $(ARGS)

# Needs an NVIDIA GPU. Each half has a time limit, and the benchmark runs even if a test fails.
GPU_ENV = JAX_PLATFORMS=cuda,cpu XLA_PYTHON_CLIENT_PREALLOCATE=false
gpu: .venv-cuda/.ready .venv-cuda-jax/.ready
	status=0; \
	$(GPU_ENV) XLAFRONT_DEFAULT_MATMUL_PRECISION=highest OMP_NUM_THREADS=1 timeout 330 \
		.venv-cuda/bin/python -m pytest -q -n auto --maxprocesses 16 --dist worksteal \
		-m "not cpu" $(GPU_TESTS) || status=1; \
	$(GPU_ENV) timeout 260 .venv-cuda/bin/python benchmarks/run.py --rounds 1 \
		--jax .venv-cuda-jax/bin/python $(GPU_ROWS) || status=1; \
	exit $$status

# The other folders test the CPU's lowerings and kernels, or need several devices.
GPU_TESTS ?= $(addprefix tests/, accelerator base compat control core debug examples library memory \
	run storage transforms ops/test_windows.py runtime/test_platforms.py \
	$(patsubst tests/%,%,$(wildcard tests/api/*.py)) \
	values/test_aliasing.py values/test_promotion.py values/test_trees.py)
GPU_ROWS ?= differentiate "few small" un-jitted "ordered print" demo \
	"function, one array" "function, 100 leaves" "transformer step, 2" \
	"cold first result, 12-layer transformer" "warm first result with import, 12"

.venv-cuda/.ready .venv-tpu/.ready: .venv-%/.ready: pyproject.toml
	$(NEWEST_PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q -e '.[$*,dev]'
	touch $@

.venv-cuda-jax/.ready: .venv-cuda/.ready
	$(NEWEST_PYTHON) -m venv .venv-cuda-jax
	version=$$(.venv-cuda/bin/python -c 'import jaxlib.version as v; print(v.__version__)'); \
	.venv-cuda-jax/bin/python -m pip install -q "jax[cuda13]==$$version" autograd equinox scipy
	touch $@
